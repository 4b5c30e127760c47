/* The simulator: the device application as a POSIX process. It makes a pseudo-terminal and prints
 * its path or, given "-", speaks on standard input and output. */
#define _XOPEN_SOURCE 700 /* NOLINT: the name is POSIX's */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "port.h"

#define MEMORY_BYTES (1024u << 20) /* address space: only the pages in use cost memory */
#define RECEIVE_ROOM (256u << 10)

static int input = STDIN_FILENO, output = STDOUT_FILENO;

/* What arrives while a reply is going out, as a UART's interrupt would keep it. Without this, the
 * host and the device could each wait for the other to read. */
static uint8_t early[2 * RECEIVE_ROOM];
static size_t early_start, early_end;

static int should_retry(ssize_t result) {
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

size_t port_read(uint8_t *bytes, size_t capacity) {
    if (early_start < early_end) {
        const size_t count =
            early_end - early_start < capacity ? early_end - early_start : capacity;
        memcpy(bytes, early + early_start, count);
        early_start += count;
        return count;
    }
    early_start = early_end = 0;
    ssize_t count;
    while (should_retry(count = read(input, bytes, capacity))) {
        poll(&(struct pollfd){input, POLLIN, 0}, 1, -1);
    }
    return count > 0 ? (size_t)count : 0;
}

void port_write(const uint8_t *bytes, size_t count) {
    while (count > 0) {
        const ssize_t written = write(output, bytes, count);
        if (written >= 0) {
            bytes += written;
            count -= (size_t)written;
            continue;
        }
        if (!should_retry(written)) {
            return;
        }
        struct pollfd ends[2] = {{output, POLLOUT, 0}, {input, POLLIN, 0}};
        poll(ends, early_end < sizeof early ? 2 : 1, -1);
        if (ends[0].revents & POLLHUP) {
            return;
        }
        const ssize_t arrived = read(input, early + early_end, sizeof early - early_end);
        early_end += arrived > 0 ? (size_t)arrived : 0;
    }
}

uint32_t port_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 10000000u + (uint32_t)now.tv_nsec / 100u;
}

uint32_t port_stack_used(void) {
    return 0;
}

/* Keeps the far end open too, so that one host can follow another. */
static int open_terminal(void) {
    const int near = posix_openpt(O_RDWR | O_NOCTTY);
    const char *path = near < 0 || grantpt(near) || unlockpt(near) ? NULL : ptsname(near);
    const int far = path ? open(path, O_RDWR | O_NOCTTY) : -1;
    struct termios raw;
    if (far < 0 || tcgetattr(far, &raw)) {
        return -1;
    }
    raw.c_iflag = raw.c_oflag = raw.c_lflag = 0;
    return tcsetattr(far, TCSANOW, &raw) || puts(path) < 0 || fflush(stdout) ? -1 : near;
}

int main(int argc, char **argv) {
    if (argc == 1) {
        input = output = open_terminal();
    } else if (argc != 2 || strcmp(argv[1], "-") != 0) {
        (void)fputs("usage: pydoa-sim [-]\n", stderr);
        return 2;
    }
    void *memory = malloc(MEMORY_BYTES);
    const int ready = memory && input >= 0 && fcntl(input, F_SETFL, O_NONBLOCK) == 0;
    if (ready) {
        device_run(&(port_description){.name = "simulator",
                                       .clock_hz = 10000000,
                                       .receive_room = RECEIVE_ROOM,
                                       .part_bytes = 64u << 10,
                                       .reply_bytes = 1u << 20,
                                       .memory = memory,
                                       .memory_bytes = MEMORY_BYTES});
    } else {
        perror("pydoa-sim");
    }
    free(memory);
    return !ready;
}
