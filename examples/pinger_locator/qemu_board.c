/* QEMU's Cortex-M4F board, mps2-an386. It has no ADC, so a timer's handler reads the blocks from
 * the file adc.raw through the debugger, at the rate at which a DMA handler would get them. */
#include <string.h>

#include "board.h"
#include "sonar.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000u)
#define UART_IS_FULL (REGISTER(0x40004004u) & 1)
#define UART_CONTROL REGISTER(0x40004008u)
#define UART_DIVIDER REGISTER(0x40004010u)
#define TIMER_CONTROL REGISTER(0xE000E010u)
#define TIMER_RELOAD REGISTER(0xE000E014u)
#define FPU_ACCESS REGISTER(0xE000ED88u)

#define CLOCK_HZ 25000000u
#define BLOCK 64 /* samples of each channel */

extern uint32_t stack_top[]; /* from qemu_board.ld */
extern uint8_t data_image[], data_start[], data_end[], bss_end[];

int main(void);
void reset(void);

static int16_t block[BLOCK * DOA_EXPORT_CHANNELS];
static uintptr_t file;
static volatile int is_sampling;

enum { OPEN = 1, READ = 6, EXIT = 32 };

static uintptr_t ask_debugger(uintptr_t service, uintptr_t a, uintptr_t b, uintptr_t c) {
    const uintptr_t arguments[] = {a, b, c};
    register uintptr_t answer __asm__("r0") = service;
    register const uintptr_t *list __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(answer) : "r"(list) : "memory");
    return answer;
}

static void end(int status) {
    (void)ask_debugger(EXIT, 0x20026u, (uintptr_t)status, 0);
}

static void fault(void) {
    end(2);
}

static void tick(void) {
    if (is_sampling) {
        const size_t bytes =
            sizeof block - ask_debugger(READ, file, (uintptr_t)block, sizeof block);
        locator_take(block, bytes / (sizeof block / BLOCK));
        is_sampling = bytes == sizeof block;
    }
}

void board_start(void) {
    file = ask_debugger(OPEN, (uintptr_t) "adc.raw", 1, strlen("adc.raw"));
    if (file == (uintptr_t)-1) {
        board_print("There is no file adc.raw to play.\r\n");
        end(1);
    }
    is_sampling = 1;
    TIMER_RELOAD = (uint32_t)(BLOCK * (float)CLOCK_HZ / doa_export_config.sample_rate) - 1;
    TIMER_CONTROL = 7;
}

int board_wait(void) {
    __asm__ volatile("wfi" ::: "memory");
    return is_sampling;
}

void board_print(const char *text) {
    for (; *text; text++) {
        while (UART_IS_FULL) {
        }
        UART_DATA = (uint8_t)*text;
    }
}

void reset(void) {
    FPU_ACCESS |= 0xFu << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(bss_end - data_end));
    UART_DIVIDER = CLOCK_HZ / 115200;
    UART_CONTROL = 1;
    end(main());
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {reset, fault, fault, [14] = tick}};
