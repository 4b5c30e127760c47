/* The primitives, written once over the vector type that the including file defines:
 *
 *   vec, VEC_FLOATS      a register, and how many floats it holds (an even number)
 *   VEC_TILE             how many registers of a column a product keeps at once, 1 to 3
 *   VEC_WIDE             optional: spends code on more shapes of tile, to hide the FMA's latency
 *   VEC_FEW_REGISTERS, VEC_HAS_COMPLEX_FMA   optional; see below
 *   VEC_FUNCTION         attributes for every function; VEC_TABLE, the name of the table
 *   vec_load(p, n), vec_store(p, v, n)   the first n floats; a load zeroes the rest
 *   vec_splat(x), vec_pair(re, im), vec_add, vec_sub, vec_mul, vec_fma(a, b, c) = a b + c
 *   vec_fma_scalar(a, x, c), vec_round(a), vec_turn(a, back) = j a or -j a, vec_sum(a)
 *   vec_sums(re, im)     optional: both sums at once
 */

#ifdef __GNUC__
#define INLINE VEC_FUNCTION __attribute__((always_inline)) static inline
#define UNROLL _Pragma("GCC unroll 4")
#else
#define INLINE static inline
#define UNROLL
#endif

#ifdef VEC_FEW_REGISTERS
#define TILE_COLUMNS 2
#else
#define TILE_COLUMNS 4
#endif

#ifndef VEC_HAS_COMPLEX_FMA
/* c + a z for the complex number at z, or for its conjugate. */
INLINE vec vec_fma_complex(vec a, const float *z, int conjugate, vec c) {
    return vec_fma_scalar(vec_turn(a, conjugate), z[1], vec_fma_scalar(a, z[0], c));
}

/* A running sum of conj(a) b. */
typedef struct {
    vec re, im;
} vec_dot;

INLINE vec_dot vec_dot_zero(void) {
    return (vec_dot){vec_splat(0), vec_splat(0)};
}

INLINE vec_dot vec_dot_add(vec a, vec b, vec_dot sum) {
    return (vec_dot){vec_fma(a, b, sum.re), vec_fma(a, vec_turn(b, 1), sum.im)};
}

INLINE doa_complex vec_dot_total(vec_dot sum) {
#ifdef vec_sums
    return vec_sums(sum.re, sum.im);
#else
    return (doa_complex){vec_sum(sum.re), vec_sum(sum.im)};
#endif
}
#endif

/* Where a strip of columns of a product lies, in floats. */
typedef struct {
    const float *a, *b, *add;
    float *c;
    ptrdiff_t a_across, b_down, b_across, c_across;
    int depth;
    float scale;
} strip_layout;

/* One tile of a product, in registers: height vectors, the last of n floats, by width columns. */
INLINE void tile(const strip_layout *s, doa_product_kind kind, int row, int height, int n,
                 int width) {
    const float *a = s->a + row, *b = s->b;
    vec sums[VEC_TILE][TILE_COLUMNS];
    UNROLL for (int j = 0; j < width; j++) {
        UNROLL for (int i = 0; i < height; i++) {
            sums[i][j] = vec_splat(0);
        }
    }
    int k = s->depth;
    do {
        vec plain[VEC_TILE];
        UNROLL for (int i = 0; i < height; i++) {
            plain[i] = vec_load(a + i * VEC_FLOATS, i == height - 1 ? n : VEC_FLOATS);
        }
        UNROLL for (int j = 0; j < width; j++) {
            const float *z = b + j * s->b_across;
            UNROLL for (int i = 0; i < height; i++) {
                sums[i][j] =
                    kind == DOA_PRODUCT_REAL
                        ? vec_fma_scalar(plain[i], *z, sums[i][j])
                        : vec_fma_complex(plain[i], z, kind == DOA_PRODUCT_CONJUGATE, sums[i][j]);
            }
        }
        a += s->a_across;
        b += s->b_down;
    } while (--k > 0);
    UNROLL for (int j = 0; j < width; j++) {
        UNROLL for (int i = 0; i < height; i++) {
            const ptrdiff_t at = j * s->c_across + row + i * VEC_FLOATS;
            const int count = i == height - 1 ? n : VEC_FLOATS;
            const vec base = s->add ? vec_load(s->add + at, count) : vec_splat(0);
            vec_store(s->c + at, vec_fma_scalar(sums[i][j], s->scale, base), count);
        }
    }
}

INLINE void strip(const doa_product *p, doa_product_kind kind, int column, int width) {
    const int floats = kind == DOA_PRODUCT_REAL ? 1 : 2, end = floats * p->rows;
    const ptrdiff_t b_across = floats * (ptrdiff_t)p->b_across,
                    c_across = floats * (ptrdiff_t)p->c_across;
    const strip_layout s = {p->a,
                            (const float *)p->b + column * b_across,
                            p->add ? (const float *)p->add + column * c_across : NULL,
                            (float *)p->c + column * c_across,
                            floats * (ptrdiff_t)p->a_across,
                            floats * (ptrdiff_t)p->b_down,
                            b_across,
                            c_across,
                            p->depth,
                            p->scale};
    int row = p->lower ? floats * column / VEC_FLOATS * VEC_FLOATS : 0;
    /* A microcontroller's flash is worth more than the speed of an odd last column. */
    const int tall = (width > 1 && VEC_TILE > 1) || VEC_TILE > 2 || VEC_FLOATS > 4;
    for (; tall && end - row >= VEC_TILE * VEC_FLOATS; row += VEC_TILE * VEC_FLOATS) {
        tile(&s, kind, row, VEC_TILE, VEC_FLOATS, width);
    }
#if VEC_TILE > 2
    if (end - row > VEC_FLOATS) {
        tile(&s, kind, row, 2, end - row < 2 * VEC_FLOATS ? end - row - VEC_FLOATS : VEC_FLOATS,
             width);
        row += 2 * VEC_FLOATS;
    }
#endif
    for (; row < end; row += VEC_FLOATS) {
        const int whole = end - row >= VEC_FLOATS || floats == VEC_FLOATS;
        tile(&s, kind, row, 1, whole ? VEC_FLOATS : end - row, width);
    }
}

INLINE void strips(const doa_product *p, doa_product_kind kind) {
    int column = 0;
    for (; column + TILE_COLUMNS <= p->columns; column += TILE_COLUMNS) {
        strip(p, kind, column, TILE_COLUMNS);
    }
#ifdef VEC_WIDE
    if (p->columns - column == 3) {
        strip(p, kind, column, 3);
        return;
    }
    if (p->columns - column == 2) {
        strip(p, kind, column, 2);
        return;
    }
#endif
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

INLINE void inner_step(int count, ptrdiff_t a_step, const float *a, const float *b, int n,
                       vec_dot *sums) {
    const vec shared = vec_load(b, n);
    UNROLL for (int i = 0; i < count; i++) {
        sums[i] = vec_dot_add(vec_load(a + i * a_step, n), shared, sums[i]);
    }
}

/* c[i] = a_i^H b for count columns a_i, which share the loads of b. */
INLINE void inner_group(int count, int floats, const float *a, const float *b, doa_complex *c) {
    vec_dot sums[4];
    UNROLL for (int i = 0; i < count; i++) {
        sums[i] = vec_dot_zero();
    }
    EACH_VECTOR(floats, inner_step(count, floats, a + at, b + at, n, sums));
    UNROLL for (int i = 0; i < count; i++) {
        c[i] = vec_dot_total(sums[i]);
    }
}

VEC_FUNCTION static void inner(int rows, int columns, int depth, const doa_complex *a,
                               const doa_complex *b, doa_complex *c, int c_across, int lower) {
    for (ptrdiff_t j = 0; j < columns; j++, b += depth, c += c_across) {
        ptrdiff_t i = lower ? j : 0;
#ifdef VEC_WIDE
        for (; i + 4 <= rows; i += 4) {
            inner_group(4, 2 * depth, (const float *)(a + i * depth), (const float *)b, c + i);
        }
#endif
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

VEC_FUNCTION static void accumulate(int count, const doa_complex *a, doa_complex *sums) {
    const float *x = (const float *)a;
    float *y = (float *)sums;
    EACH_VECTOR(2 * count, vec_store(y + at, vec_add(vec_load(x + at, n), vec_load(y + at, n)), n));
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
#include "vector/forms.inc"

const doa_vector VEC_TABLE = {multiply, inner, dots,  accumulate, row_dots,
                              forms,    steer, slope, filter};
