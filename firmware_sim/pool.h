/* Memory that is handed out from the front. */
#ifndef POOL_H
#define POOL_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *start;
    size_t bytes;
} pool;

/* Gives memory at a multiple of eight bytes, or null, which also empties the pool. */
static inline void *pool_take(pool *from, size_t bytes) {
    const size_t skip = (0u - (uintptr_t)from->start) % 8;
    if (from->bytes < skip || from->bytes - skip < bytes) {
        from->bytes = 0;
        return NULL;
    }
    uint8_t *taken = from->start + skip;
    from->start = taken + bytes;
    from->bytes -= skip + bytes;
    return taken;
}

#endif
