/* Counts that one context writes and another reads, such as a handler and the main loop. What was
 * written before a store is seen by whoever loads its value. */
#ifndef DOA_HANDOVER_H
#define DOA_HANDOVER_H

#include <stdint.h>

#if defined(__GNUC__)
static inline void doa_barrier(void) {
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
}
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L && !defined(__STDC_NO_ATOMICS__)
#include <stdatomic.h>
static inline void doa_barrier(void) {
    atomic_thread_fence(memory_order_acq_rel);
}
#else
static inline void doa_do_nothing(void) {}

/* No compiler may move an access across a call that it cannot see into. That is enough on one
 * core, and on x86, which keeps loads and stores in this order by itself. */
static inline void doa_barrier(void) {
    void (*volatile unknown)(void) = doa_do_nothing;
    unknown();
}
#endif

static inline uint32_t doa_acquire(const uint32_t *count) {
    const uint32_t value = *(const volatile uint32_t *)count;
    doa_barrier();
    return value;
}

static inline void doa_release(uint32_t *count, uint32_t value) {
    doa_barrier();
    *(volatile uint32_t *)count = value;
}

#endif
