// The way in, and the operations that are too small to share between threads.
#include <math.h>
#include <string.h>

#include "kernel.h"

static void norm(const Call *call) {
    const Op *op = call->op;
    const float *scales = (const float *)(call->weights + op->scales);
    const float *bias = (const float *)(call->weights + op->bias);
    int width = op->a.width;
    for (int row = 0; row < rows_of(call, &op->a); row++) {
        const float *x = row_of(call, &op->a, row);
        float *out = row_of(call, &op->out, row);
        __m256 sums = all(0), squares = all(0);
        for (int i = 0; i < width; i += 8) sums += load(x + i, width - i);
        __m256 mean = all(sum_of(sums) / width);
        for (int i = 0; i < width; i += 8) {
            __m256 v = _mm256_and_ps(load(x + i, width - i) - mean, (__m256)first_lanes(width - i));
            squares = _mm256_fmadd_ps(v, v, squares);
        }
        __m256 gain = all(1 / sqrtf(sum_of(squares) / width + (float)op->epsilon));
        for (int i = 0; i < width; i += 8) {
            int left = width - i;
            __m256 v = (load(x + i, left) - mean) * gain;
            store(out + i, _mm256_fmadd_ps(v, load(scales + i, left), load(bias + i, left)), left);
        }
    }
}

static void multiply_add(const Call *call) {
    const Op *op = call->op;
    for (int row = 0; row < rows_of(call, &op->a); row++) {
        const float *a = row_of(call, &op->a, row), *b = row_of(call, &op->b, row);
        const float *c = row_of(call, &op->c, row);
        float *out = row_of(call, &op->out, row);
        for (int i = 0, left = op->a.width; left > 0; i += 8, left -= 8)
            store(out + i, _mm256_fmadd_ps(load(a + i, left), load(b + i, left), load(c + i, left)), left);
    }
}

static void last_rows(const Call *call) {
    const Op *op = call->op;
    for (int piece = 0, end = 0; piece < call->piece_count; piece++) {
        end += call->pieces[piece].rows;
        memcpy(row_of(call, &op->out, piece), row_of(call, &op->a, end - 1), op->a.width * sizeof(float));
    }
}

EXPORT void run(Threads *threads, const Op *ops, int op_count, const char *weights, float *scratch,
                const Piece *pieces, int piece_count) {
    static void (*const OPERATIONS[])(const Call *) = {product, norm, multiply_add, attend, last_rows};
    Call call = {threads, ops, weights, scratch, pieces, piece_count, 0};
    for (int i = 0; i < piece_count; i++) call.input_rows += pieces[i].rows;
    enter();
    for (; call.op < ops + op_count; call.op++) OPERATIONS[call.op->kind](&call);
    leave();
}

// The only function that may be called on any processor.
EXPORT __attribute__((target("no-avx"))) int is_supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
