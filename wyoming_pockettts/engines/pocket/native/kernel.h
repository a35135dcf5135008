// Runs a program that build/program.py wrote, with AVX2. layout.py mirrors these types.
//
// Each row's result comes from the same operations in the same order, whatever rows are beside it
// and whichever thread computes it, so that one seed always gives the same bytes.
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

// Weights are packed in panels of this many outputs, and caches in blocks of this many positions.
#define PANEL 16

enum { PRODUCT, NORM, MULTIPLY_ADD, ATTEND, LAST_ROWS };
enum { FLOAT, INT16, INT8 };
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
// with keys as [size][PANEL] and values as [PANEL][size]. It starts with its voice's blocks,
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
INLINE __m256 all(float value) { return _mm256_set1_ps(value); }

INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// Eight floats, or as many as are left and then zeros.
INLINE __m256 load(const float *from, int left) {
    return left >= 8 ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(left));
}

INLINE void store(float *to, __m256 values, int left) {
    if (left >= 8) _mm256_storeu_ps(to, values);
    else for (int i = 0; i < left; i++) to[i] = values[i];
}

INLINE float sum_of(__m256 values) {
    __m128 half = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

// Right to three parts in a million.
INLINE __m256 exponential(__m256 x) {
    x = _mm256_min_ps(all(80), _mm256_max_ps(all(-80), x));
    __m256i whole = _mm256_cvtps_epi32(x * all(1.44269504f));
    __m256 rest = _mm256_fnmadd_ps(_mm256_cvtepi32_ps(whole), all(0.69314718f), x);
    __m256 series = _mm256_fmadd_ps(all(1.0f / 120), rest, all(1.0f / 24));
    series = _mm256_fmadd_ps(series, rest, all(1.0f / 6));
    series = _mm256_fmadd_ps(series, rest, all(0.5f));
    series = _mm256_fmadd_ps(series, rest, all(1));
    series = _mm256_fmadd_ps(series, rest, all(1));
    return series * (__m256)_mm256_slli_epi32(_mm256_add_epi32(whole, _mm256_set1_epi32(127)), 23);
}
