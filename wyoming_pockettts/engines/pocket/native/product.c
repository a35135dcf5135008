// out = after(before(a) @ weights + bias) + b, over one row of `a` or, in a convolution, several.
//
// Inputs are rounded to 16 bits with a scale per row, so an outlier or a loud neighbour costs nothing.
#include <math.h>

#include "kernel.h"

// A rounded row's Euclidean length. A column of weights has at most 64,000, or 256 in 16-bit
// floats, so by the Cauchy-Schwarz inequality their sum fits 32 bits, or a 16-bit float.
#define ROW_LENGTH(format) ((format) == FLOAT16 ? 128.0f : 32000.0f)
#define LINE 64
#define TASK_ROWS 96
#define TASK_INPUTS 8192
#define TASK_MULTIPLIES (1 << 20)
#define TASK_WEIGHTS (1 << 15)
#define AT_ONCE (TURN / LANES)

INLINE Floats activate(int function, Floats x) {
    switch (function) {
    case ELU:
        return at_least(exponential_within(at_most(at_least(x, all(-80)), all(0))) - all(1), x);
    case SILU:
        return x / (all(1) + exponential(-x));
    case GELU:
        return x / (all(1) + exponential(x * fused(x * x, all(-0.07135482f), all(-1.59576912f))));
    }
    return x;
}

// Prepared rows are kept in `c`, after those of the last call that a convolution still needs.
// Each is padded to whole turns and followed by its scale.
INLINE int padded_inputs(const Op *op) { return divide_up(op->a.width, TURN) * TURN; }
INLINE int kept_rows(const Op *op) { return (op->taps - 1) * op->dilation; }
INLINE int rows_per_preparation(const Op *op) { return divide_up(TASK_INPUTS, padded_inputs(op)); }

// Returns the sum of their squares.
INLINE float activate_row(int function, const float *x, float *values, int count) {
    Floats squares = all(0);
    for (int i = 0; i < count; i += TURN)
        UNROLLED for (int j = 0; j < TURN; j += LANES) {
            Floats v = activate(function, load(x + i + j));
            store(values + i + j, v);
            squares = fused(v, v, squares);
        }
    return sum_of(squares);
}

INLINE void round_row(int format, const float *values, float gain, float *rounded, int count) {
    for (int i = 0; i < count; i += TURN) {
        Floats turn[AT_ONCE];
        UNROLLED for (int j = 0; j < AT_ONCE; j++) turn[j] = load(values + i + j * LANES) * all(gain);
        store_turn(format, rounded + i / 2, turn);
    }
}

// It goes over all its rows at each stage, so that a short row need not wait for its square root.
static void prepare(const Call *call, int index) {
    const Op *op = call->op;
    const int width = op->a.width, padded = padded_inputs(op), format = op->format, before = op->before;
    const int top = index * rows_per_preparation(op);
    const int rows = least(rows_per_preparation(op), rows_of(call, &op->a) - top);
    const int64_t x_stride = op->a.stride, stride = op->c.stride;
    const float *first = row_of(call, &op->a, top);
    float *prepared = row_of(call, &op->c, kept_rows(op) + top), scales[rows];
    _Alignas(LINE) float buffer[rows][padded];
    for (int r = 0; r < rows; r++) {
        const float *x = first + r * x_stride;
        float *values = format == FLOAT ? prepared + r * stride : buffer[r];
        if (width < padded) x = memcpy(memset(values, 0, padded * sizeof(float)), x, width * sizeof(float));
        scales[r] = before == ELU    ? activate_row(ELU, x, values, padded)
                    : before == SILU ? activate_row(SILU, x, values, padded)
                                     : activate_row(NOTHING, x, values, padded);
    }
    for (int r = 0; r < rows; r++) scales[r] = sqrtf(scales[r] + 1e-30f) * (1 / ROW_LENGTH(format));
    for (int r = 0; r < rows; r++, prepared += stride) {
        prepared[stride - 1] = format == FLOAT ? 1 : scales[r];
        if (format == INT8) round_row(INT8, buffer[r], 1 / scales[r], prepared, padded);
        else if (format == INT16) round_row(INT16, buffer[r], 1 / scales[r], prepared, padded);
        else if (format == FLOAT16) round_row(FLOAT16, buffer[r], 1 / scales[r], prepared, padded);
    }
}

// A few rows times one panel, which is [taps][inputs / depth][PANEL][depth].
typedef struct {
    const float *x;
    const char *weights;  // In the first plane.
    int64_t ahead, lag;   // What is so many bytes ahead is fetched meanwhile. It shrinks by `lag` a turn.
    int64_t stride, tap_stride, taps, turns, plane_bytes;
    Floats sums[MOST_TILE_ROWS][SIDES];
} Tile;

INLINE int quarter_bytes(int format) {
    return TURN / PLANES * PANEL * (format == FLOAT ? 4 : format == INT8 ? 1 : 2);
}

INLINE void multiply(const int format, const int rows, Tile *tile) {
    if (!depth_of(format) || rows > tile_rows(format)) return;
    const int64_t stride = tile->stride, lag = tile->lag;
    const char *planes[PLANES], *x[MOST_TILE_ROWS];
    int64_t ahead = tile->ahead;
    UNROLLED for (int i = 0; i < PLANES; i++) planes[i] = tile->weights + i * tile->plane_bytes;
    for (int tap = 0; tap < tile->taps; tap++) {
        const float *first = tile->x + tap * tile->tap_stride;
        Ints sums[MOST_TILE_ROWS][SIDES];
        UNROLLED for (int r = 0; r < rows; r++) x[r] = (const char *)(first + r * stride);
        UNROLLED for (int i = 0; i < MOST_TILE_ROWS * SIDES; i++) sums[i / SIDES][i % SIDES] = (Ints){0};
        int64_t turns = tile->turns;
        do {
            // Wider weights have several tiles, which share the fetching.
            UNROLLED for (int i = 0; i < PLANES; i++)
                UNROLLED for (int at = 0; at < quarter_bytes(INT8); at += LINE)
                    __builtin_prefetch(planes[i] + ahead + at, 0, 2);
            multiply_turn(format, rows, sums, x, planes);
            ahead -= lag;
        } while (--turns);
        UNROLLED for (int r = 0; r < rows; r++) {
            Floats scale = all(first[(r + 1) * stride - 1]), *totals = tile->sums[r];
            if (tap) {
                UNROLLED for (int side = 0; side < SIDES; side++)
                    totals[side] = fused(total_of(format, sums, r, side), scale, totals[side]);
            } else {
                UNROLLED for (int side = 0; side < SIDES; side++)
                    totals[side] = total_of(format, sums, r, side) * scale;
            }
        }
    }
    tile->ahead = ahead + (planes[0] - tile->weights);
}

// One function for each format and number of rows, so that the sums stay in registers.
#define DEFINE(format, rows) \
    static void multiply_##format##_##rows(Tile *tile) { multiply(format, rows, tile); }
#define NAME(format, rows) multiply_##format##_##rows,
#define EACH_SIZE(DO, format) \
    DO(format, 1) DO(format, 2) DO(format, 3) DO(format, 4) DO(format, 5) DO(format, 6) DO(format, 7) DO(format, 8)
EACH_SIZE(DEFINE, FLOAT) EACH_SIZE(DEFINE, INT16) EACH_SIZE(DEFINE, INT8) EACH_SIZE(DEFINE, FLOAT16)
static void (*const MULTIPLY[][MOST_TILE_ROWS])(Tile *) = {
    {EACH_SIZE(NAME, FLOAT)}, {EACH_SIZE(NAME, INT16)}, {EACH_SIZE(NAME, INT8)}, {EACH_SIZE(NAME, FLOAT16)}};

// `columns` is how many of the panel's are real.
INLINE void finish(const int after, const int columns, const Call *call, const Tile *tile, int row, int rows,
                   int column) {
    const Op *op = call->op;
    const int64_t stride = op->out.stride, added_stride = op->b.stride;
    float *out = row_of(call, &op->out, row) + column;
    const float *added = op->b.width ? row_of(call, &op->b, row) + column : NULL;
    Floats scales[SIDES], bias[SIDES];
    UNROLLED for (int side = 0; side < SIDES; side++) {
        scales[side] = load((const float *)(call->weights + op->scales) + column + side * LANES);
        bias[side] = load((const float *)(call->weights + op->bias) + column + side * LANES);
    }
    for (int r = 0; r < rows; r++)
        UNROLLED for (int side = 0; side < SIDES; side++) {
            int at = side * LANES, left = columns - at;
            if (left <= 0) break;
            Floats v = activate(after, fused(tile->sums[r][side], scales[side], bias[side]));
            if (added) v += load_some(added + r * added_stride + at, left);
            store_some(out + r * stride + at, v, left);
        }
}

INLINE int panels_per_task(const Call *call) {
    const Op *op = call->op;
    int weights = op->taps * padded_inputs(op) * PANEL;
    int rows = least(rows_of(call, &op->a), TASK_ROWS);
    return divide_up(rows <= MOST_TILE_ROWS ? TASK_WEIGHTS : TASK_MULTIPLIES / rows, weights);
}

INLINE int tasks_across(const Call *call) {
    return divide_up(call->op->out.width, PANEL * panels_per_task(call));
}

static void multiply_panels(const Call *call, int index) {
    const Op *op = call->op;
    int across = tasks_across(call), count = panels_per_task(call), panels = divide_up(op->out.width, PANEL);
    int top = index / across * TASK_ROWS, rows = least(TASK_ROWS, rows_of(call, &op->a) - top);
    int first = index % across * count, end = least(first + count, panels);
    int tiles = divide_up(rows, tile_rows(op->format)), quarter = quarter_bytes(op->format);
    Tile tile;
    tile.stride = op->c.stride;
    tile.tap_stride = op->dilation * op->c.stride;
    tile.taps = op->taps;
    tile.turns = padded_inputs(op) / TURN;
    tile.lag = quarter - divide_up(quarter, tiles);
    int64_t panel_bytes = op->taps * tile.turns * quarter;
    tile.plane_bytes = panel_bytes * panels;
    for (int panel = first; panel < end; panel++) {
        int column = panel * PANEL, columns = op->out.width - column;
        tile.weights = call->weights + op->weights + panel * panel_bytes;
        tile.ahead = tiles > 1 ? panel_bytes : 24 * LINE;
        for (int i = 0, row = top, height; i < tiles; i++, row += height) {
            height = rows / tiles + (i < rows % tiles);
            tile.x = row_of(call, &op->c, row);
            for (int r = 0; r < height; r++) __builtin_prefetch(row_of(call, &op->out, row + r) + column);
            MULTIPLY[op->format][height - 1](&tile);
            if (columns < PANEL) finish(op->after, columns, call, &tile, row, height, column);
            else if (op->after == GELU) finish(GELU, PANEL, call, &tile, row, height, column);
            else finish(NOTHING, PANEL, call, &tile, row, height, column);
        }
    }
}

// A single output, such as the audio itself, would leave most of a panel empty. Its weights are
// floats, as [taps][inputs].
static void multiply_column(const Call *call, int index) {
    const Op *op = call->op;
    const int padded = padded_inputs(op), end = least((index + 1) * TASK_ROWS, rows_of(call, &op->a));
    const float bias = *(const float *)(call->weights + op->bias);
    for (int row = index * TASK_ROWS; row < end; row++) {
        const float *weights = (const float *)(call->weights + op->weights), *x = row_of(call, &op->c, row);
        Floats sums = all(0);
        for (int tap = 0; tap < op->taps; tap++, weights += padded, x += op->dilation * op->c.stride)
            for (int i = 0; i < padded; i += TURN)
                UNROLLED for (int j = 0; j < TURN; j += LANES)
                    sums = fused(load(x + i + j), load(weights + i + j), sums);
        float y = activate(op->after, all(sum_of(sums) + bias))[0];
        *row_of(call, &op->out, row) = op->b.width ? y + *row_of(call, &op->b, row) : y;
    }
}

// A convolution is of one piece only.
void product(const Call *call) {
    const Op *op = call->op;
    int rows = rows_of(call, &op->a), down = divide_up(rows, TASK_ROWS);
    size_t kept_bytes = kept_rows(op) * op->c.stride * sizeof(float);
    char *state = call->pieces[0].states + op->state;
    spread(call, prepare, divide_up(rows, rows_per_preparation(op)));
    if (kept_bytes) {
        memcpy(row_of(call, &op->c, 0), state, kept_bytes);
        memcpy(state, row_of(call, &op->c, rows), kept_bytes);
    }
    if (op->out.width == 1) spread(call, multiply_column, down);
    else spread(call, multiply_panels, down * tasks_across(call));
}
