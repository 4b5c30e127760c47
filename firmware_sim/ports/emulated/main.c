/* The application on an emulated board. If QEMU's semihosting argument names a file, the board has
 * an ADC, which plays that file from a timer's interrupt. */
#include <string.h>

#include "emulated.h"
#include "player.h"

#define MOST_BLOCKS_AHEAD 2               /* that are played while the application is busy */
#define SHORTEST_PERIOD (TIMER_HZ / 2000) /* that leaves the main loop time to run */
#define LONGEST_PERIOD 0xFFFFFFu          /* that every timer can count */

/* From the linker script. */
extern uint8_t data_image[], data_start[], data_end[], bss_start[], bss_end[];
extern uint8_t pool_start[], pool_end[];

static uintptr_t played;
static device_listener *volatile listener;
static volatile int blocks_ahead;

int player_read(void *bytes, size_t count) {
    return SEMIHOSTING(SYS_READ, played, (uintptr_t)bytes, count) == 0;
}

/* An emulated core has no true speed, and its clock runs on while the host does not read. So the
 * ADC waits for an application that has fallen behind, or the computer's load would lose samples.
 */
void timer_interrupt(void) {
    if (listener && blocks_ahead < MOST_BLOCKS_AHEAD) {
        blocks_ahead++;
        player_play(listener);
    }
}

static void start(device_listener *to) {
    doa_adc adc;
    SEMIHOSTING(SYS_SEEK, played, 0);
    const uint64_t block = player_open(&adc);
    uint64_t ticks = block * TIMER_HZ * (adc.divider ? adc.divider : 1) / adc.sample_rate;
    ticks = ticks > SHORTEST_PERIOD ? ticks : SHORTEST_PERIOD;
    listener = to;
    timer_start(ticks < LONGEST_PERIOD ? (uint32_t)ticks : LONGEST_PERIOD);
}

static void stop(void) {
    timer_stop();
    listener = NULL;
}

static int poll_link(int idle) {
    if (idle && listener && !link_has_input()) {
        blocks_ahead = 0;
        board_sleep();
    }
    return link_has_input();
}

static int open_played(doa_adc *adc) {
    char path[1024] = "";
    if (SEMIHOSTING(SYS_GET_CMDLINE, (uintptr_t)path, sizeof path) != 0) {
        return 0;
    }
    played = SEMIHOSTING(SYS_OPEN, (uintptr_t)path, FOR_READING, strlen(path));
    return played != (uintptr_t)-1 && player_open(adc);
}

void emulated_main(void) {
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    port_adc adc = {.start = start, .stop = stop, .poll = poll_link};
    const int has_adc = open_played(&adc.samples);
    device_run(&(port_description){.name = BOARD_NAME,
                                   .clock_hz = COUNTER_HZ,
                                   .receive_room = link_start(),
                                   .part_bytes = 4096,
                                   .reply_bytes = 32768,
                                   .memory = pool_start,
                                   .memory_bytes = (size_t)(pool_end - pool_start),
                                   .adc = has_adc ? &adc : NULL});
    board_reset();
}
