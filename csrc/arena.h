/* Carves arrays out of the caller's memory. An arena over no memory only adds up the size, so one
 * layout function serves both to ask for a size and to initialise. */
#ifndef DOA_ARENA_H
#define DOA_ARENA_H

#include <stddef.h>
#include <stdint.h>

#define DOA_ARENA_START 64 /* a cache line, and the widest vector */
#define DOA_ARENA_STEP 8

typedef struct {
    unsigned char *base;
    size_t used;
} doa_arena;

static inline doa_arena doa_arena_over(void *memory) {
    doa_arena arena = {(unsigned char *)memory, 0};
    if (memory) {
        arena.base += (0u - (uintptr_t)memory) % DOA_ARENA_START;
    }
    return arena;
}

static inline void *doa_arena_take(doa_arena *arena, size_t count, size_t element_bytes) {
    void *start = arena->base ? arena->base + arena->used : NULL;
    arena->used += (count * element_bytes + DOA_ARENA_STEP - 1) / DOA_ARENA_STEP * DOA_ARENA_STEP;
    return start;
}

#define DOA_TAKE(arena, count, type) ((type *)doa_arena_take(arena, (size_t)(count), sizeof(type)))

/* What the caller must provide, wherever the memory starts. */
static inline size_t doa_arena_bytes(const doa_arena *arena) {
    return arena->used + DOA_ARENA_START - 1;
}

/* A struct with pointers takes a fixed reservation, so that sizes are the same on every target. */
#define DOA_FITS(type, bytes) typedef char type##_fits[sizeof(type) <= (bytes) ? 1 : -1]

#endif
