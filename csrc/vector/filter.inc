/* The demodulator's inner loop, on the vector type of primitives.inc. It is a real product whose
 * fixed layout saves a scalar processor a third of the instructions that the general one takes. */

#define FILTER_ROWS 6
#define FILTER_VECTORS (TILE_COLUMNS / 2)

#ifdef __GNUC__
#define UNROLL_ROWS _Pragma("GCC unroll 6")
#else
#define UNROLL_ROWS
#endif

/* One tile, in registers: rows by vectors, the last of n floats. */
INLINE void filter_tile(const doa_filter_block *f, int row, int rows, int at, int vectors, int n) {
    const ptrdiff_t width = f->width, tap_step = f->rows;
    const float *x = f->inputs + at, *taps = f->taps + row;
    float *out = f->sums + row * width + at;
    const float *from = out + f->shift * width;
    vec sums[FILTER_ROWS][FILTER_VECTORS];

    UNROLL_ROWS for (int j = 0; j < rows; j++, from += width) {
        UNROLL for (int i = 0; i < vectors; i++) {
            sums[j][i] = vec_load(from + i * VEC_FLOATS, i == vectors - 1 ? n : VEC_FLOATS);
        }
    }
    for (int k = f->depth; k > 0; k--, x += width, taps += tap_step) {
        vec inputs[FILTER_VECTORS];
        UNROLL for (int i = 0; i < vectors; i++) {
            inputs[i] = vec_load(x + i * VEC_FLOATS, i == vectors - 1 ? n : VEC_FLOATS);
        }
        UNROLL_ROWS for (int j = 0; j < rows; j++) {
            UNROLL for (int i = 0; i < vectors; i++) {
                sums[j][i] = vec_fma_scalar(inputs[i], taps[j], sums[j][i]);
            }
        }
    }
    UNROLL_ROWS for (int j = 0; j < rows; j++, out += width) {
        UNROLL for (int i = 0; i < vectors; i++) {
            vec_store(out + i * VEC_FLOATS, sums[j][i], i == vectors - 1 ? n : VEC_FLOATS);
        }
    }
}

INLINE void filter_rows(const doa_filter_block *f, int row, int rows) {
    int at = 0;
    for (; f->width - at >= FILTER_VECTORS * VEC_FLOATS; at += FILTER_VECTORS * VEC_FLOATS) {
        filter_tile(f, row, rows, at, FILTER_VECTORS, VEC_FLOATS);
    }
    if (FILTER_VECTORS > 1 && f->width - at > VEC_FLOATS) {
        filter_tile(f, row, rows, at, FILTER_VECTORS, f->width - at - VEC_FLOATS);
    } else if (at < f->width) {
        filter_tile(f, row, rows, at, 1, f->width - at);
    }
}

VEC_FUNCTION static void filter(const doa_filter_block *block) {
    const doa_filter_block f = *block; /* a copy, which the stores cannot alias */
    int row = 0;
    for (; row + FILTER_ROWS <= f.rows; row += FILTER_ROWS) {
        filter_rows(&f, row, FILTER_ROWS);
    }
    for (; row < f.rows; row++) {
        filter_rows(&f, row, 1);
    }
}
