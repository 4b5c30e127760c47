/* Which primitives run on this processor. */
#include "vector/vector.h"

doa_backend doa_backend_best(void) {
#if defined(DOA_HAVE_X86)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        return DOA_BACKEND_PORTABLE;
    }
    return __builtin_cpu_supports("avx512f") ? DOA_BACKEND_AVX512 : DOA_BACKEND_AVX2;
#elif defined(DOA_HAVE_NEON)
    return DOA_BACKEND_NEON;
#elif defined(DOA_HAVE_HELIUM)
    return DOA_BACKEND_HELIUM;
#else
    return DOA_BACKEND_PORTABLE;
#endif
}

const doa_vector *doa_vector_for(doa_backend backend) {
    const doa_backend best = doa_backend_best();
    if (DOA_SMALL && backend != DOA_BACKEND_BEST && backend != best) {
        return NULL;
    }
    switch (DOA_SMALL || backend == DOA_BACKEND_BEST ? best : backend) {
    case DOA_BACKEND_PORTABLE:
        return &doa_vector_portable;
#if defined(DOA_HAVE_X86)
    case DOA_BACKEND_AVX2:
        return best != DOA_BACKEND_PORTABLE ? &doa_vector_avx2 : NULL;
    case DOA_BACKEND_AVX512:
        return best == DOA_BACKEND_AVX512 ? &doa_vector_avx512 : NULL;
#elif defined(DOA_HAVE_NEON)
    case DOA_BACKEND_NEON:
        return &doa_vector_neon;
#elif defined(DOA_HAVE_HELIUM)
    case DOA_BACKEND_HELIUM:
        return &doa_vector_helium;
#endif
    default:
        return NULL;
    }
}

int doa_backend_available(doa_backend backend) {
    return doa_vector_for(backend) != NULL;
}
