/* What CMSIS-DSP needs of CMSIS-Core, which its Python source package leaves out. Each name maps
 * to the instruction that CMSIS-Core gives it. */
#include <arm_acle.h>
#include <stdint.h>

#define __ALIGNED(bytes) __attribute__((aligned(bytes)))
#define __ASM __asm__
#define __STATIC_INLINE static inline
#define __STATIC_FORCEINLINE static inline __attribute__((always_inline))
#define __WEAK __attribute__((weak))

#define __CLZ __builtin_clz
#define __QADD __qadd
#define __QSUB __qsub
#define __SMLAD __smlad
#define __SMLALD __smlald
#define __SMUAD __smuad
#define __SSAT __ssat
#define __SXTB16 __sxtb16
#define __ROR(word, bits) ((uint32_t)(word) >> (bits) | (uint32_t)(word) << (32 - (bits)))
