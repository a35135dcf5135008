// Runs a program that build/program.py wrote. library.py mirrors these types.
//
// Each row's result comes from the same operations in the same order, whatever rows are beside it
// and whichever thread computes it, so that one seed always gives the same bytes.
#pragma once

#include "vectors.h"

#define EXPORT __attribute__((visibility("default")))

// Weights are packed in panels of this many outputs, and caches in blocks of this many positions.
#define PANEL (SIDES * LANES)
#define BLOCK 16

enum { PRODUCT, NORM, MULTIPLY_ADD, ATTEND, LAST_ROWS };
enum { NOTHING, ELU, SILU, GELU };

// Rows of floats in the scratch memory. A width of 0 means that there are none.
typedef struct {
    int64_t offset;  // Per row of the program's input.
    int64_t column, stride, width;
    int64_t rate;  // Rows per row of the program's input, or 0 for one row per piece.
} View;

typedef struct {
    int64_t kind;
    View out, a, b, c;
    int64_t weights, scales, bias;  // Bytes into the program's weights.
    int64_t format, before, after, taps, dilation;
    int64_t state;  // Bytes into a piece's states.
    int64_t layer, layers, heads, key_heads, window;
    double epsilon;
} Op;

// One piece of speech. Its cache is [blocks][layers][key heads][keys, values] in 16-bit floats,
// with keys as [size][BLOCK] and values as [BLOCK][size]. It starts with its voice's blocks,
// which all pieces share, and goes on in a ring of its own.
typedef struct {
    uint16_t *shared, *own;
    char *states;
    int64_t shared_blocks, own_blocks;
    int64_t position, rows;  // Counted in rows of the program's input.
} Piece;

typedef struct Threads Threads;

// One operation under way.
typedef struct {
    Threads *threads;
    const Op *op;
    const char *weights;
    float *scratch;
    const Piece *pieces;
    int64_t piece_count, input_rows;
} Call;

typedef void Task(const Call *call, int index);

// Between `enter` and `leave`, `spread` returns when tasks 0 to count - 1 are done.
void enter(void);
void leave(void);
void spread(const Call *call, Task *task, int count);
void product(const Call *call);
void attend(const Call *call);

INLINE float *row_of(const Call *call, const View *view, int64_t row) {
    return call->scratch + view->offset * call->input_rows + view->column + row * view->stride;
}

INLINE int rows_of(const Call *call, const View *view) {
    return view->rate ? view->rate * call->input_rows : call->piece_count;
}

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }
INLINE int divide_up(int a, int b) { return (a + b - 1) / b; }
