#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#define MOST_SWEEPS 8

/* Clears element (q, p) by turning columns p and q, and then rows, through the smaller angle. */
static void rotate_pair(int size, doa_complex *matrix, doa_complex *vectors, int p, int q) {
    doa_complex *a = matrix + p * size, *b = matrix + q * size;
    const float first = a[p].re, second = b[q].re, half = (first - second) / 2;
    const float square = c_norm(a[q]), radius = sqrtf(half * half + square);
    const float reach = fabsf(half) + radius, scale = 1 / sqrtf(2 * radius * reach);
    const float c = reach * scale, rise = half < 0 ? -square / reach : square / reach;
    const doa_complex s = c_scale(a[q], half < 0 ? -scale : scale);
    for (int i = 0; i < size; i++) {
        const doa_complex x = vectors[p * size + i], y = vectors[q * size + i];
        vectors[p * size + i] = c_add(c_scale(x, c), c_mul(y, s));
        vectors[q * size + i] = c_sub(c_scale(y, c), c_mul_conj(x, s));
        if (i != p && i != q) {
            const doa_complex turned = c_add(c_scale(a[i], c), c_mul(b[i], s));
            const doa_complex other = c_sub(c_scale(b[i], c), c_mul_conj(a[i], s));
            matrix[i * size + p] = c_conj(a[i] = turned);
            matrix[i * size + q] = c_conj(b[i] = other);
        }
    }
    a[p].re = first + rise;
    b[q].re = second - rise;
    a[q] = b[p] = c_make(0, 0);
}

static void exchange(int count, doa_complex *a, doa_complex *b, int step) {
    for (int i = 0; i < count * step; i += step) {
        const doa_complex element = a[i];
        a[i] = b[i];
        b[i] = element;
    }
}

void doa_diagonalise(int size, doa_complex *matrix, float negligible, doa_complex *vectors) {
    memset(vectors, 0, sizeof *vectors * (size_t)(size * size));
    for (int i = 0; i < size; i++) {
        vectors[i * size + i].re = 1;
    }
    for (int sweep = 0, turned = 1; turned && sweep < MOST_SWEEPS; sweep++) {
        turned = 0;
        for (int gap = size - 1; gap > 0;
             gap--) { /* neighbours in this order seldom share a column */
            for (int p = 0, q = gap; q < size; p++, q++) {
                const float product = fabsf(matrix[p * size + p].re * matrix[q * size + q].re);
                if (c_norm(matrix[p * size + q]) > negligible * product + 1e-30f) {
                    rotate_pair(size, matrix, vectors, p, q);
                    turned = 1;
                }
            }
        }
    }
    for (int i = 0; i < size; i++) {
        int largest = i;
        for (int j = i + 1; j < size; j++) {
            largest = matrix[j * size + j].re > matrix[largest * size + largest].re ? j : largest;
        }
        if (largest != i) {
            exchange(size, vectors + i * size, vectors + largest * size, 1);
            exchange(size, matrix + i * size, matrix + largest * size, 1);
            exchange(size, matrix + i, matrix + largest, size);
        }
    }
}
