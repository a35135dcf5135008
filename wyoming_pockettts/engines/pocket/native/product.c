// out = after(before(a) @ weights + bias) + b, over one row of `a` or, in a convolution, several.
//
// Inputs are rounded to 16 bits with a scale per row, so an outlier or a loud neighbour costs
// nothing. With AVX2 that multiplies as fast as 8 bits do, and twice as fast as floats.
#include <math.h>
#include <string.h>

#include "kernel.h"

// A rounded row's Euclidean length. A column of weights has at most 64,000, so by the
// Cauchy-Schwarz inequality their product fits 32 bits.
#define ROW_LENGTH 32000.0f
#define LINE 64
#define PLANES 4
#define TILE_ROWS 6
#define TASK_ROWS 96
#define TASK_INPUTS 8192
#define TASK_MULTIPLIES (1 << 20)
#define TASK_WEIGHTS (1 << 15)

typedef int32_t Sums __attribute__((vector_size(32)));

INLINE __m256 activate(int function, __m256 x) {
    switch (function) {
    case ELU:
        return _mm256_max_ps(exponential(_mm256_min_ps(all(0), x)) - all(1), x);
    case SILU:
        return x / (all(1) + exponential(-x));
    case GELU:
        return x / (all(1) + exponential(x * _mm256_fmadd_ps(x * x, all(-0.07135482f), all(-1.59576912f))));
    }
    return x;
}

// Prepared rows are kept in `c`, after those of the last call that a convolution still needs.
// Each is padded to a multiple of 16 inputs and followed by its scale.
INLINE int padded_inputs(const Op *op) { return divide_up(op->a.width, 16) * 16; }
INLINE int kept_rows(const Op *op) { return (op->taps - 1) * op->dilation; }
INLINE int rows_per_preparation(const Op *op) { return divide_up(TASK_INPUTS, op->a.width); }

INLINE void prepare_row(int before, const Op *op, const float *x, float *prepared) {
    int width = op->a.width, padded = padded_inputs(op);
    float buffer[padded], *values = op->format == FLOAT ? prepared : buffer;
    __m256 squares = all(0);
    for (int i = 0; i < padded; i += 8) {
        __m256 v = activate(before, load(x + i, width - i));
        _mm256_storeu_ps(values + i, v);
        squares = _mm256_fmadd_ps(v, v, squares);
    }
    float scale = op->format == FLOAT ? 1 : sqrtf(sum_of(squares) + 1e-30f) * (1 / ROW_LENGTH);
    prepared[op->c.stride - 1] = scale;
    if (op->format == FLOAT) return;
    __m256 gain = all(1 / scale);
    for (int i = 0; i < padded; i += 8) {
        __m256i whole = _mm256_cvtps_epi32(_mm256_loadu_ps(values + i) * gain);
        __m128i low = _mm256_castsi256_si128(whole), high = _mm256_extracti128_si256(whole, 1);
        _mm_storeu_si128((__m128i *)(prepared + i / 2), _mm_packs_epi32(low, high));
    }
}

static void prepare(const Call *call, int index) {
    const Op *op = call->op;
    int count = rows_per_preparation(op), end = least((index + 1) * count, rows_of(call, &op->a));
    for (int row = index * count; row < end; row++) {
        const float *x = row_of(call, &op->a, row);
        float *prepared = row_of(call, &op->c, kept_rows(op) + row);
        if (op->before == ELU) prepare_row(ELU, op, x, prepared);
        else if (op->before == SILU) prepare_row(SILU, op, x, prepared);
        else prepare_row(NOTHING, op, x, prepared);
    }
}

// A few rows times one panel, which is [taps][inputs][PANEL] floats, or else
// [taps][inputs / 2][PANEL][2] integers. A core reads four streams from memory half again as fast
// as one, so a matrix's cache lines are dealt out to four planes in turn.
typedef struct {
    const float *x;
    const char *weights, *ahead;  // In the first plane. What is ahead is fetched meanwhile.
    int64_t stride, tap_stride, taps, steps, plane_bytes, ahead_step;
    __m256 sums[TILE_ROWS][2];
} Tile;

INLINE int steps_per_line(int format) { return format == INT8 ? 2 : 1; }

// `x` is one float or two integers of each row.
INLINE void step(const int format, const int rows, Sums sums[][2], const float *x, int64_t stride,
                 const __m128i *weights) {
    __m256i sides[2];
    UNROLLED for (int side = 0; side < 2; side++)
        sides[side] = format == INT8 ? _mm256_cvtepi8_epi16(weights[side]) : ((const __m256i *)weights)[side];
    UNROLLED for (int r = 0; r < rows; r++) {
        __m256 inputs = _mm256_broadcast_ss(x + r * stride);
        UNROLLED for (int side = 0; side < 2; side++)
            if (format == FLOAT)
                sums[r][side] = (Sums)_mm256_fmadd_ps(inputs, (__m256)sides[side], (__m256)sums[r][side]);
            else
                sums[r][side] += (Sums)_mm256_madd_epi16((__m256i)inputs, sides[side]);
        // All sixteen registers are in use: this keeps the compiler from needing more.
        __asm__ volatile("" : "+x"(sums[r][0]), "+x"(sums[r][1]));
    }
}

INLINE void multiply(const int format, const int rows, Tile *tile) {
    const char *weights = tile->weights, *ahead = tile->ahead;
    const int64_t stride = tile->stride, ahead_step = tile->ahead_step, plane_bytes = tile->plane_bytes;
    for (int tap = 0; tap < tile->taps; tap++) {
        const float *first = tile->x + tap * tile->tap_stride, *end = first + tile->steps;
        Sums sums[TILE_ROWS][2] = {0};
        for (const float *x = first; x < end; weights += LINE, ahead += ahead_step)
            UNROLLED for (int plane = 0; plane < PLANES; plane++) {
                _mm_prefetch(ahead + plane * plane_bytes, _MM_HINT_T1);
                const __m128i *line = (const __m128i *)(weights + plane * plane_bytes);
                UNROLLED for (int i = 0; i < steps_per_line(format); i++)
                    step(format, rows, sums, x++, stride, line + 2 * i);
            }
        UNROLLED for (int i = 0; i < 2 * rows; i++) {
            int r = i / 2, side = i % 2;
            __m256 sum = (__m256)sums[r][side];
            if (format != FLOAT) sum = _mm256_cvtepi32_ps((__m256i)sum);
            __m256 scale = _mm256_broadcast_ss(first + (r + 1) * stride - 1);
            __m256 *total = &tile->sums[r][side];
            *total = tap ? _mm256_fmadd_ps(sum, scale, *total) : _mm256_mul_ps(sum, scale);
        }
    }
    tile->ahead = ahead;
}

// One function for each format and number of rows, so that the sums stay in registers.
#define DEFINE(format, rows) \
    static void multiply_##format##_##rows(Tile *tile) { multiply(format, rows, tile); }
#define NAME(format, rows) multiply_##format##_##rows,
#define EACH_SIZE(DO, format) \
    DO(format, 1) DO(format, 2) DO(format, 3) DO(format, 4) DO(format, 5) DO(format, 6)
EACH_SIZE(DEFINE, FLOAT) EACH_SIZE(DEFINE, INT16) EACH_SIZE(DEFINE, INT8)
static void (*const MULTIPLY[][TILE_ROWS])(Tile *) = {
    {EACH_SIZE(NAME, FLOAT)}, {EACH_SIZE(NAME, INT16)}, {EACH_SIZE(NAME, INT8)}};

INLINE void finish(const Call *call, const Tile *tile, int row, int rows, int panel) {
    const Op *op = call->op;
    const int64_t stride = op->out.stride, added_stride = op->b.stride, after = op->after;
    for (int side = 0; side < 2; side++) {
        int column = panel * PANEL + 8 * side, left = op->out.width - column;
        __m256 scales = _mm256_load_ps((const float *)(call->weights + op->scales) + column);
        __m256 bias = _mm256_load_ps((const float *)(call->weights + op->bias) + column);
        float *out = row_of(call, &op->out, row) + column;
        const float *added = op->b.width ? row_of(call, &op->b, row) + column : NULL;
        for (int r = 0; r < rows && left > 0; r++) {
            __m256 v = _mm256_fmadd_ps(tile->sums[r][side], scales, bias);
            if (after) v = activate(after, v);
            if (added) v += load(added + r * added_stride, left);
            store(out + r * stride, v, left);
        }
    }
}

INLINE int panels_per_task(const Call *call) {
    const Op *op = call->op;
    int weights = op->taps * padded_inputs(op) * PANEL;
    int rows = least(rows_of(call, &op->a), TASK_ROWS);
    return divide_up(rows <= TILE_ROWS ? TASK_WEIGHTS : TASK_MULTIPLIES / rows, weights);
}

INLINE int tasks_across(const Call *call) {
    return divide_up(call->op->out.width, PANEL * panels_per_task(call));
}

static void multiply_panels(const Call *call, int index) {
    const Op *op = call->op;
    int across = tasks_across(call), count = panels_per_task(call);
    int top = index / across * TASK_ROWS, rows = least(TASK_ROWS, rows_of(call, &op->a) - top);
    int first = index % across * count, end = least(first + count, divide_up(op->out.width, PANEL));
    int tiles = divide_up(rows, TILE_ROWS), size = divide_up(rows, tiles);
    Tile tile;
    tile.stride = op->c.stride;
    tile.tap_stride = op->dilation * op->c.stride;
    tile.taps = op->taps;
    tile.steps = padded_inputs(op) / (op->format == FLOAT ? 1 : 2);
    tile.ahead_step = divide_up(LINE, tiles);
    int64_t panel_bytes = op->taps * tile.steps / steps_per_line(op->format) * LINE / PLANES;
    tile.plane_bytes = panel_bytes * divide_up(op->out.width, PANEL);
    for (int panel = first; panel < end; panel++) {
        tile.weights = call->weights + op->weights + panel * panel_bytes;
        tile.ahead = tile.weights + (tiles > 1 ? panel_bytes : 12 * LINE);
        for (int row = top; row < top + rows; row += size) {
            int height = least(size, top + rows - row);
            tile.x = row_of(call, &op->c, row);
            for (int r = 0; r < height; r++)
                _mm_prefetch(row_of(call, &op->out, row + r) + panel * PANEL, _MM_HINT_T0);
            MULTIPLY[op->format][height - 1](&tile);
            finish(call, &tile, row, height, panel);
        }
    }
}

// A convolution is of one piece only.
void product(const Call *call) {
    const Op *op = call->op;
    int rows = rows_of(call, &op->a);
    size_t kept_bytes = kept_rows(op) * op->c.stride * sizeof(float);
    char *state = call->pieces[0].states + op->state;
    spread(call, prepare, divide_up(rows, rows_per_preparation(op)));
    if (kept_bytes) {
        memcpy(row_of(call, &op->c, 0), state, kept_bytes);
        memcpy(state, row_of(call, &op->c, rows), kept_bytes);
    }
    spread(call, multiply_panels, divide_up(rows, TASK_ROWS) * tasks_across(call));
}
