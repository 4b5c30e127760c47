/* The primitives, written once over the vector type that the including file defines:
 *
 *   vec, VEC_FLOATS      a register, and how many floats it holds (an even number)
 *   VEC_TILE             how many registers of a column a product keeps at once, 1 to 3
 *   VEC_FUNCTION         attributes for every function; VEC_TABLE, the name of the table
 *   vec_load(p, n), vec_store(p, v, n)   the first n floats; a load zeroes the rest
 *   vec_splat(x), vec_pair(re, im), vec_add, vec_sub, vec_mul, vec_fma(a, b, c) = a b + c
 *   vec_fma_scalar(a, x, c), vec_round(a), vec_turn(a, back) = j a or -j a, vec_sum(a)
 */

#ifdef __GNUC__
#define INLINE VEC_FUNCTION __attribute__((always_inline)) static inline
#define UNROLL _Pragma("GCC unroll 4")
#else
#define INLINE static inline
#define UNROLL
#endif

#define TILE_COLUMNS 4

#ifndef VEC_HAS_COMPLEX_FMA
/* c + a z for the complex number at z, or for its conjugate. */
INLINE vec vec_fma_complex(vec a, const float *z, int conjugate, vec c) {
    return vec_fma_scalar(vec_turn(a, conjugate), z[1], vec_fma_scalar(a, z[0], c));
}
#endif

/* One tile of a product, in registers: height vectors, the last of n floats, by width columns. */
INLINE void tile(const doa_product *p, doa_product_kind kind, int row, int column, int height,
                 int n, int width) {
    const ptrdiff_t floats = kind == DOA_PRODUCT_REAL ? 1 : 2;
    const ptrdiff_t a_step = floats * p->a_across, c_step = floats * p->c_across;
    const ptrdiff_t b_down = floats * p->b_down, b_across = floats * p->b_across;
    const float *a = (const float *)p->a + row, *b = (const float *)p->b + column * b_across;
    vec sums[VEC_TILE][TILE_COLUMNS];

    UNROLL for (int j = 0; j < width; j++) {
        UNROLL for (int i = 0; i < height; i++) {
            sums[i][j] = vec_splat(0);
        }
    }
    for (int k = p->depth; k > 0; k--, a += a_step, b += b_down) {
        vec plain[VEC_TILE];
        UNROLL for (int i = 0; i < height; i++) {
            plain[i] = vec_load(a + i * VEC_FLOATS, i == height - 1 ? n : VEC_FLOATS);
        }
        UNROLL for (int j = 0; j < width; j++) {
            UNROLL for (int i = 0; i < height; i++) {
                sums[i][j] = kind == DOA_PRODUCT_REAL
                                 ? vec_fma_scalar(plain[i], b[j * b_across], sums[i][j])
                                 : vec_fma_complex(plain[i], b + j * b_across,
                                                   kind == DOA_PRODUCT_CONJUGATE, sums[i][j]);
            }
        }
    }
    const float scale = p->scale, *add = (const float *)p->add;
    float *c = (float *)p->c;
    UNROLL for (int j = 0; j < width; j++) {
        UNROLL for (int i = 0; i < height; i++) {
            const ptrdiff_t at = (column + j) * c_step + row + i * VEC_FLOATS;
            const int count = i == height - 1 ? n : VEC_FLOATS;
            const vec base = add ? vec_load(add + at, count) : vec_splat(0);
            vec_store(c + at, vec_fma_scalar(sums[i][j], scale, base), count);
        }
    }
}

INLINE void strip(const doa_product *p, doa_product_kind kind, int column, int width) {
    const int floats = kind == DOA_PRODUCT_REAL ? 1 : 2, end = floats * p->rows;
    int row = p->lower ? floats * column / VEC_FLOATS * VEC_FLOATS : 0;
    for (; end - row >= VEC_TILE * VEC_FLOATS; row += VEC_TILE * VEC_FLOATS) {
        tile(p, kind, row, column, VEC_TILE, VEC_FLOATS, width);
    }
#if VEC_TILE > 2
    if (end - row > VEC_FLOATS) {
        const int n = end - row < 2 * VEC_FLOATS ? end - row - VEC_FLOATS : VEC_FLOATS;
        tile(p, kind, row, column, 2, n, width);
        row += 2 * VEC_FLOATS;
    }
#endif
    for (; row < end; row += VEC_FLOATS) {
        const int whole = end - row >= VEC_FLOATS || floats == VEC_FLOATS;
        tile(p, kind, row, column, 1, whole ? VEC_FLOATS : end - row, width);
    }
}

INLINE void strips(const doa_product *p, doa_product_kind kind) {
    int column = 0;
    for (; column + TILE_COLUMNS <= p->columns; column += TILE_COLUMNS) {
        strip(p, kind, column, TILE_COLUMNS);
    }
    for (; column < p->columns; column++) {
        strip(p, kind, column, 1);
    }
}

VEC_FUNCTION static void multiply(const doa_product *product) {
    if (product->kind == DOA_PRODUCT_COMPLEX) {
        strips(product, DOA_PRODUCT_COMPLEX);
    } else if (product->kind == DOA_PRODUCT_CONJUGATE) {
        strips(product, DOA_PRODUCT_CONJUGATE);
    } else {
        strips(product, DOA_PRODUCT_REAL);
    }
}

/* Runs the statement for each whole vector of a column of floats, then for what is left. */
#define EACH_VECTOR(floats, statement)                                                             \
    do {                                                                                           \
        int at = 0;                                                                                \
        for (const int n = VEC_FLOATS; at + n <= (floats); at += n) {                              \
            statement;                                                                             \
        }                                                                                          \
        if (VEC_FLOATS > 2 && at < (floats)) {                                                     \
            const int n = (floats)-at;                                                             \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

INLINE void inner_step(int count, ptrdiff_t a_step, const float *a, const float *b, int n, vec *re,
                       vec *im) {
    const vec plain = vec_load(b, n), turned = vec_turn(plain, 1);
    UNROLL for (int i = 0; i < count; i++) {
        const vec other = vec_load(a + i * a_step, n);
        re[i] = vec_fma(other, plain, re[i]);
        im[i] = vec_fma(other, turned, im[i]);
    }
}

/* c[i] = a_i^H b for count columns a_i, which share the loads of b. */
INLINE void inner_group(int count, int floats, const float *a, const float *b, doa_complex *c) {
    vec re[2], im[2];
    UNROLL for (int i = 0; i < count; i++) {
        re[i] = im[i] = vec_splat(0);
    }
    EACH_VECTOR(floats, inner_step(count, floats, a + at, b + at, n, re, im));
    UNROLL for (int i = 0; i < count; i++) {
        c[i].re = vec_sum(re[i]);
        c[i].im = vec_sum(im[i]);
    }
}

VEC_FUNCTION static void inner(int rows, int columns, int depth, const doa_complex *a,
                               const doa_complex *b, doa_complex *c, int c_across, int lower) {
    for (ptrdiff_t j = 0; j < columns; j++, b += depth, c += c_across) {
        ptrdiff_t i = lower ? j : 0;
        for (; i + 2 <= rows; i += 2) {
            inner_group(2, 2 * depth, (const float *)(a + i * depth), (const float *)b, c + i);
        }
        if (i < rows) {
            inner_group(1, 2 * depth, (const float *)(a + i * depth), (const float *)b, c + i);
        }
    }
}

VEC_FUNCTION static void dots(int columns, int depth, const doa_complex *a, const doa_complex *b,
                              float *sums) {
    for (int j = 0; j < columns; j++, a += depth, b += depth) {
        const float *x = (const float *)a, *y = (const float *)b;
        vec sum = vec_splat(0);
        EACH_VECTOR(2 * depth, sum = vec_fma(vec_load(x + at, n), vec_load(y + at, n), sum));
        sums[j] = vec_sum(sum);
    }
}

INLINE void row_dot(int columns, ptrdiff_t step, const float *a, const float *b, float *sums,
                    int n) {
    vec sum = vec_load(sums, n);
    for (int j = 0; j < columns; j++, a += step, b += step) {
        sum = vec_fma(vec_load(a, n), vec_load(b, n), sum);
    }
    vec_store(sums, sum, n);
}

VEC_FUNCTION static void row_dots(int rows, int columns, const doa_complex *a, const doa_complex *b,
                                  doa_complex *sums) {
    EACH_VECTOR(2 * rows, row_dot(columns, 2 * (ptrdiff_t)rows, (const float *)a + at,
                                  (const float *)b + at, (float *)sums + at, n));
}

INLINE vec project(const doa_places *places, const vec onto[3], int at, int n) {
    vec sum = vec_mul(vec_load((const float *)places->axis[0] + at, n), onto[0]);
    sum = vec_fma(vec_load((const float *)places->axis[1] + at, n), onto[1], sum);
    return vec_fma(vec_load((const float *)places->axis[2] + at, n), onto[2], sum);
}

/* A cosine is a sine a quarter cycle on, so one odd polynomial fills both lanes. On half a cycle
 * either way, sin 2 pi x = x (1/4 - x^2) P(x^2) within 1.1e-7, with P fitted by least squares. */
INLINE vec phasor(vec cycles) {
    const vec shifted = vec_add(cycles, vec_pair(0.25f, 0));
    const vec x = vec_sub(shifted, vec_round(shifted)), square = vec_mul(x, x);
    vec p = vec_fma(vec_splat(12.2359303f), square, vec_splat(-38.12418f));
    p = vec_fma(p, square, vec_splat(67.0440121f));
    p = vec_fma(p, square, vec_splat(-64.8346855f));
    p = vec_fma(p, square, vec_splat(25.1327304f));
    return vec_mul(vec_mul(x, vec_sub(vec_splat(0.25f), square)), p);
}

VEC_FUNCTION static void steer(const doa_places *places, const doa_places *waves, doa_complex *a) {
    const doa_places own = *places, all = *waves; /* copies, which the stores cannot alias */
    for (int j = 0; j < all.count; j++, a += own.count) {
        const vec onto[3] = {vec_splat(all.axis[0][j].re), vec_splat(all.axis[1][j].re),
                             vec_splat(all.axis[2][j].re)};
        EACH_VECTOR(2 * own.count,
                    vec_store((float *)a + at, phasor(project(&own, onto, at, n)), n));
    }
}

VEC_FUNCTION static void slope(const doa_places *places, const float change[3],
                               const doa_complex *a, doa_complex *d) {
    const doa_places own = *places;
    const vec onto[3] = {vec_splat(change[0]), vec_splat(change[1]), vec_splat(change[2])};
    EACH_VECTOR(2 * own.count, vec_store((float *)d + at,
                                         vec_mul(project(&own, onto, at, n),
                                                 vec_turn(vec_load((const float *)a + at, n), 0)),
                                         n));
}

#include "vector/filter.inc"

const doa_vector VEC_TABLE = {multiply, inner, dots, row_dots, steer, slope, filter};
