/* The primitive forms. The real and the imaginary part of h are applied apart, so that one pass
 * gives the values of a steering vector and of its conjugate. */

#ifdef VEC_FEW_REGISTERS
#define FORM_COLUMNS 1
#else
#define FORM_COLUMNS 2
#endif

typedef struct {
    const float *a, *h;
    float *even, *odd;
    ptrdiff_t a_across;
    int size;
} form_layout;

/* Adds width columns of h, from first on, for height vectors of rows, the last of n floats. */
INLINE void form_tile(const form_layout *f, int row, int height, int n, int first, int width) {
    const float *const own = f->a + first * f->a_across + row;
    const ptrdiff_t h_across = 2 * (ptrdiff_t)f->size;
    const float *a = own, *h = f->h + first * (h_across + 2);
    vec re[VEC_TILE][FORM_COLUMNS], im[VEC_TILE][FORM_COLUMNS];
    UNROLL for (int k = 0; k < width;
                k++, a += f->a_across, h += 2) { /* the block on the diagonal */
        UNROLL for (int i = 0; i < height; i++) {
            const vec x = vec_load(a + i * VEC_FLOATS, i == height - 1 ? n : VEC_FLOATS);
            re[i][k] = vec_mul(x, vec_splat(h[k * h_across] / 2));
            im[i][k] = vec_splat(0);
            UNROLL for (int j = 0; j < k; j++) {
                re[i][j] = vec_fma_scalar(x, h[j * h_across], re[i][j]);
                im[i][j] = vec_fma_scalar(x, h[j * h_across + 1], im[i][j]);
            }
        }
    }
    for (int k = f->size - first - width; k > 0; k--, a += f->a_across, h += 2) {
        UNROLL for (int i = 0; i < height; i++) {
            const vec x = vec_load(a + i * VEC_FLOATS, i == height - 1 ? n : VEC_FLOATS);
            UNROLL for (int j = 0; j < width; j++) {
                re[i][j] = vec_fma_scalar(x, h[j * h_across], re[i][j]);
                im[i][j] = vec_fma_scalar(x, h[j * h_across + 1], im[i][j]);
            }
        }
    }
    UNROLL for (int i = 0; i < height; i++) {
        const int at = row + i * VEC_FLOATS, count = i == height - 1 ? n : VEC_FLOATS;
        vec even = vec_load(f->even + at, count), odd = vec_load(f->odd + at, count);
        UNROLL for (int j = 0; j < width; j++) {
            const vec x = vec_load(own + j * f->a_across + i * VEC_FLOATS, count);
            even = vec_fma(re[i][j], x, even);
            odd = vec_fma(im[i][j], vec_turn(x, 0), odd);
        }
        vec_store(f->even + at, even, count);
        vec_store(f->odd + at, odd, count);
    }
}

INLINE void form_rows(const form_layout *f, int row, int height, int n) {
    int first = 0;
    for (; first + FORM_COLUMNS <= f->size; first += FORM_COLUMNS) {
        form_tile(f, row, height, n, first, FORM_COLUMNS);
    }
    if (first < f->size) {
        form_tile(f, row, height, n, first, 1);
    }
}

VEC_FUNCTION static void forms(int rows, int size, const doa_complex *a, const doa_complex *h,
                               doa_complex *even, doa_complex *odd) {
    const form_layout f = {(const float *)a, (const float *)h,    (float *)even,
                           (float *)odd,     2 * (ptrdiff_t)rows, size};
    int row = 0;
    for (; 2 * rows - row >= VEC_TILE * VEC_FLOATS; row += VEC_TILE * VEC_FLOATS) {
        form_rows(&f, row, VEC_TILE, VEC_FLOATS);
    }
    for (; row < 2 * rows; row += VEC_FLOATS) {
        const int whole = 2 * rows - row >= VEC_FLOATS || VEC_FLOATS == 2;
        form_rows(&f, row, 1, whole ? VEC_FLOATS : 2 * rows - row);
    }
}
