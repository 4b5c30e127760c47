/* The simulator's line on Windows: a pair of pipes, which the host always drains. */
#include "line.h"

#ifdef _WIN32
#include <errno.h>
#include <stdlib.h>
#include <windows.h>

#include "port.h"

FILE *line_open_played(void) {
    const wchar_t *path = _wgetenv(L"PYDOA_ADC"); /* which the code page may not be able to spell */
    return path ? _wfopen(path, L"rb") : NULL;
}

int line_open(int is_standard) {
    errno = ENOSYS; /* there are no pseudo-terminals */
    return is_standard;
}

int line_has_input(void) {
    DWORD waiting = 0;
    return !PeekNamedPipe(GetStdHandle(STD_INPUT_HANDLE), NULL, 0, NULL, &waiting, NULL) ||
           waiting > 0;
}

size_t port_read(uint8_t *bytes, size_t capacity) {
    DWORD count = 0;
    return ReadFile(GetStdHandle(STD_INPUT_HANDLE), bytes, (DWORD)capacity, &count, NULL) ? count
                                                                                          : 0;
}

void port_write(const uint8_t *bytes, size_t count) {
    DWORD written = 0;
    while (count > 0 &&
           WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), bytes, (DWORD)count, &written, NULL)) {
        bytes += written;
        count -= written;
    }
}

uint32_t port_clock(void) {
    LARGE_INTEGER now, hz;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&hz);
    return (uint32_t)(now.QuadPart / hz.QuadPart * CLOCK_HZ +
                      now.QuadPart % hz.QuadPart * CLOCK_HZ / hz.QuadPart);
}
#endif
