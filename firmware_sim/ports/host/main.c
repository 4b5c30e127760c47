/* The simulator: the device application as a process. It makes a pseudo-terminal and prints its
 * path or, given "-", speaks on standard input and output. PYDOA_ADC names a file for its ADC. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "line.h"
#include "player.h"

#define MEMORY_BYTES (1024u << 20) /* address space: only the pages in use cost memory */

static FILE *played;
static device_listener *listener;

int player_read(void *bytes, size_t count) {
    return fread(bytes, 1, count, played) == count;
}

static void start(device_listener *to) {
    doa_adc same;
    listener = to;
    if (fseek(played, 0, SEEK_SET) != 0 || !player_open(&same)) {
        device_hear_end(listener);
    }
}

static void stop(void) {
    listener = NULL;
}

/* A block comes whenever the application is idle, so the file plays as fast as the host reads, and
 * nothing is lost however busy this computer is. */
static int poll_line(int idle) {
    if (idle && listener) {
        player_play(listener);
    }
    return line_has_input();
}

uint32_t port_stack_used(void) {
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && strcmp(argv[1], "-") != 0)) {
        (void)fputs("usage: pydoa-sim [-]\n", stderr);
        return 2;
    }
    port_adc adc = {.start = start, .stop = stop, .poll = poll_line};
    played = line_open_played();
    if (getenv("PYDOA_ADC") && !(played && player_open(&adc.samples))) {
        (void)fputs("pydoa-sim: PYDOA_ADC names no file of samples that can be played\n", stderr);
        return 1;
    }
    void *memory = malloc(MEMORY_BYTES);
    const int ready = memory && line_open(argc == 2);
    if (ready) {
        device_run(&(port_description){.name = "simulator",
                                       .clock_hz = CLOCK_HZ,
                                       .receive_room = RECEIVE_ROOM,
                                       .part_bytes = 64u << 10,
                                       .reply_bytes = 1u << 20,
                                       .memory = memory,
                                       .memory_bytes = MEMORY_BYTES,
                                       .adc = played ? &adc : NULL});
    } else {
        perror("pydoa-sim");
    }
    free(memory);
    return !ready;
}
