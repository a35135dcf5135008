// The way in, and the operations that are too small to share between threads.
#include <math.h>

#include "kernel.h"

static void norm(const Call *call) {
    const Op *op = call->op;
    const float *scales = (const float *)(call->weights + op->scales);
    const float *bias = (const float *)(call->weights + op->bias);
    int width = op->a.width;
    for (int row = 0; row < rows_of(call, &op->a); row++) {
        const float *x = row_of(call, &op->a, row);
        float *out = row_of(call, &op->out, row);
        Floats sums = all(0), squares = all(0);
        for (int i = 0; i < width; i += LANES) sums += load_some(x + i, width - i);
        Floats mean = all(sum_of(sums) / width);
        for (int i = 0; i < width; i += LANES) store_some(out + i, load_some(x + i, width - i) - mean, width - i);
        for (int i = 0; i < width; i += LANES) {
            Floats v = load_some(out + i, width - i);
            squares = fused(v, v, squares);
        }
        Floats gain = all(1 / sqrtf(sum_of(squares) / width + (float)op->epsilon));
        for (int i = 0, left = width; left > 0; i += LANES, left -= LANES) {
            Floats v = load_some(out + i, left) * gain;
            store_some(out + i, fused(v, load_some(scales + i, left), load_some(bias + i, left)), left);
        }
    }
}

static void multiply_add(const Call *call) {
    const Op *op = call->op;
    for (int row = 0; row < rows_of(call, &op->a); row++) {
        const float *a = row_of(call, &op->a, row), *b = row_of(call, &op->b, row);
        const float *c = row_of(call, &op->c, row);
        float *out = row_of(call, &op->out, row);
        for (int i = 0, left = op->a.width; left > 0; i += LANES, left -= LANES)
            store_some(out + i, fused(load_some(a + i, left), load_some(b + i, left), load_some(c + i, left)), left);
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
EXPORT ANY_PROCESSOR int is_supported(void) { return IS_SUPPORTED; }

// How the weights must be packed. product.c explains it.
EXPORT int panel(void) { return PANEL; }
EXPORT int depth(int format) { return depth_of(format); }
