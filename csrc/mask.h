#ifndef DOA_MASK_H
#define DOA_MASK_H

#include "doa/common.h"

static inline int doa_mask_has(const doa_mask *mask, int member) {
    return (int)(mask->words[member / 32] >> (member % 32) & 1u);
}

static inline void doa_mask_add(doa_mask *mask, int member) {
    mask->words[member / 32] |= (uint32_t)1 << (member % 32);
}

#endif
