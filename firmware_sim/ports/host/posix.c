/* The simulator's line on a POSIX system. */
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

#include "line.h"
#include "port.h"

static int input = STDIN_FILENO, output = STDOUT_FILENO;

/* What arrives while a reply is going out, as a UART's interrupt would keep it. Without this, the
 * host and the device could each wait for the other to read. */
static uint8_t early[2 * RECEIVE_ROOM];
static size_t early_start, early_end;

static int should_retry(ssize_t result) {
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

int line_has_input(void) {
    return early_start < early_end || poll(&(struct pollfd){input, POLLIN, 0}, 1, 0) > 0;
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
    return (uint32_t)now.tv_sec * CLOCK_HZ + (uint32_t)now.tv_nsec / (1000000000u / CLOCK_HZ);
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

int line_open(int is_standard) {
    if (!is_standard) {
        input = output = open_terminal();
    }
    return input >= 0 && fcntl(input, F_SETFL, O_NONBLOCK) == 0;
}

FILE *line_open_played(void) {
    const char *path = getenv("PYDOA_ADC");
    return path ? fopen(path, "rb") : NULL;
}
