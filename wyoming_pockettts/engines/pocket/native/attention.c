// Causal attention. `a` holds queries, keys and values, and `b` each row's cosines and sines.
#include <math.h>

#include "kernel.h"

#define TILE_ROWS 4
#define TILE_COLUMNS (ATTENTION_SIDES * LANES)
#define LARGEST_HALF 65504.0f

// One key head of one piece.
typedef struct {
    const Op *op;
    const Piece *piece;
    int size, index;
} Head;

INLINE uint16_t *keys_of(const Head *head, int64_t block) {
    const Op *op = head->op;
    const Piece *piece = head->piece;
    int is_shared = block < piece->shared_blocks;
    if (!is_shared) block = (uint32_t)(block - piece->shared_blocks) % (uint32_t)piece->own_blocks;
    int64_t at = (block * op->layers + op->layer) * op->key_heads + head->index;
    return (is_shared ? piece->shared : piece->own) + at * 2 * BLOCK * head->size;
}

INLINE Floats rotated(const float *pairs, const float *turns) {
    static const float SIGNS[] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
    Floats x = load(pairs), turn = load(turns);
    return fused(x, evens_twice(turn), swap_pairs(x) * odds_twice(turn) * load(SIGNS));
}

// What is too large for a 16-bit float would become infinite.
INLINE Floats limited(Floats x) { return at_most(at_least(x, all(-LARGEST_HALF)), all(LARGEST_HALF)); }

static void remember(const Head *head, int64_t position, const float *key, const float *value,
                     const float *turns) {
    int size = head->size, lane = position % BLOCK;
    uint16_t *keys = keys_of(head, position / BLOCK), *values = keys + (BLOCK + lane) * size;
    for (int i = 0; i < size; i += LANES) {
        uint16_t halves[LANES];
        store_halves(halves, limited(rotated(key + i, turns + i)));
        UNROLLED for (int j = 0; j < LANES; j++) keys[(i + j) * BLOCK + lane] = halves[j];
        store_halves(values + i, limited(load(value + i)));
    }
}

typedef Floats Tile[TILE_ROWS][ATTENTION_SIDES];

// sums += x[rows][depth] @ sides[depth], where each side is one vector's worth of columns.
INLINE void accumulate(const int rows, Tile sums, const float *x, int64_t x_stride,
                       const uint16_t *const sides[], int64_t side_stride, int64_t depth) {
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < depth; k++) {
        Floats columns[ATTENTION_SIDES];
        UNROLLED for (int side = 0; side < ATTENTION_SIDES; side += BLOCK_SIDES)
            load_halves(columns + side, sides[side] + k * side_stride);
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int side = 0; side < ATTENTION_SIDES; side++)
                sums[r][side] = fused(all(x[r * x_stride + k]), columns[side], sums[r][side]);
    }
}

// Scores from `first` to `last` become weights that sum to one, and the others become zero.
static void soften(float *scores, int count, int first, int last) {
    for (int i = 0; i < first; i++) scores[i] = -INFINITY;
    for (int i = last + 1; i < count; i++) scores[i] = -INFINITY;
    Floats peaks = all(-INFINITY), total = all(0);
    for (int i = 0; i < count; i += LANES) peaks = at_least(load(scores + i), peaks);
    float peak = peaks[0];
    UNROLLED for (int i = 1; i < LANES; i++) peak = peaks[i] > peak ? peaks[i] : peak;
    for (int i = 0; i < count; i += LANES) {
        Floats below = load(scores + i) - all(peak);
        Floats weights = (Floats)((Ints)exponential_within(at_least(below, all(-50))) & (below >= all(-50)));
        store(scores + i, weights);
        total += weights;
    }
    Floats share = all(1 / sum_of(total));
    for (int i = 0; i < count; i += LANES) store(scores + i, load(scores + i) * share);
}

INLINE int oldest_seen(const Op *op, int position) {
    return op->window ? most(0, position - op->window + 1) : 0;
}

// Past the last column, a tile's sides repeat it.
INLINE int column_of(int start, int side, int columns) {
    int is_whole = TILE_COLUMNS <= BLOCK;
    return is_whole ? start + side * LANES : least(start + side * LANES, columns - LANES);
}

// A cache is used again without being cleared. So the scores of positions that are not written yet
// are replaced, and their values are never read: even times zero, a NaN would spread.
INLINE void attend_rows(const int rows, const Call *call, const Head *head, int column, int row,
                        int position) {
    const Op *op = call->op;
    int size = head->size, first = oldest_seen(op, position) / BLOCK, written = position + rows - first * BLOCK;
    int blocks = divide_up(written, BLOCK), count = blocks * BLOCK;
    float queries[rows][size], scores[rows][count], *out = row_of(call, &op->out, row) + column;
    const uint16_t *keys[blocks], *sides[ATTENTION_SIDES];
    Floats scale = all(1 / sqrtf(size));
    for (int r = 0; r < rows; r++) {
        const float *query = row_of(call, &op->a, row + r) + column, *turns = row_of(call, &op->b, row + r);
        for (int i = 0; i < size; i += LANES) store(queries[r] + i, rotated(query + i, turns + i) * scale);
    }
    for (int block = 0; block < blocks; block++) keys[block] = keys_of(head, first + block);
    for (int start = 0; start < count; start += TILE_COLUMNS) {
        Tile sums = {0};
        UNROLLED for (int side = 0; side < ATTENTION_SIDES; side++) {
            unsigned at = column_of(start, side, count);
            sides[side] = keys[at / BLOCK] + (TILE_COLUMNS == BLOCK ? side * LANES : (int)(at % BLOCK));
            // One row's cache comes from memory. The values are fetched while the keys are used.
            if (rows == 1 && at % BLOCK == 0)
                for (int i = 0; i < BLOCK * size; i += 32) __builtin_prefetch(sides[side] + BLOCK * size + i);
        }
        for (int i = 0; i < size; i += BLOCK) {
            accumulate(rows, sums, queries[0] + i, size, sides, BLOCK, BLOCK);
            UNROLLED for (int side = 0; side < ATTENTION_SIDES; side++) sides[side] += BLOCK * BLOCK;
        }
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int side = 0; side < ATTENTION_SIDES; side++)
                store(scores[r] + column_of(start, side, count), sums[r][side]);
    }
    for (int r = 0; r < rows; r++)
        soften(scores[r], count, oldest_seen(op, position + r) - first * BLOCK, position + r - first * BLOCK);
    for (int start = 0; start < size; start += TILE_COLUMNS) {
        Tile sums = {0};
        for (int block = 0; block < blocks; block++) {
            UNROLLED for (int side = 0; side < ATTENTION_SIDES; side++)
                sides[side] = keys[block] + BLOCK * size + column_of(start, side, size);
            const float *weights = scores[0] + block * BLOCK;
            if (block < blocks - 1) accumulate(rows, sums, weights, count, sides, size, BLOCK);
            else accumulate(rows, sums, weights, count, sides, size, written - block * BLOCK);
        }
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int side = 0; side < ATTENTION_SIDES; side++)
                store(out + r * op->out.stride + column_of(start, side, size), sums[r][side]);
    }
}

// Neighbouring tasks share a head, and so find their voice in the processor's cache.
static void attend_head(const Call *call, int index) {
    const Op *op = call->op;
    const Piece *piece = call->pieces + index % call->piece_count;
    Head head = {op, piece, op->out.width / op->heads, index / call->piece_count};
    int top = 0, rows = piece->rows * op->a.rate, position = piece->position * op->a.rate;
    for (const Piece *earlier = call->pieces; earlier < piece; earlier++) top += earlier->rows * op->a.rate;
    for (int r = 0; r < rows; r++) {
        const float *key = row_of(call, &op->a, top + r) + (op->heads + head.index) * head.size;
        remember(&head, position + r, key, key + op->key_heads * head.size, row_of(call, &op->b, top + r));
    }
    int group = op->heads / op->key_heads;
    for (int query = head.index * group; query < (head.index + 1) * group; query++) {
        int r = 0, column = query * head.size;
        for (; r + TILE_ROWS <= rows; r += TILE_ROWS)
            attend_rows(TILE_ROWS, call, &head, column, top + r, position + r);
        for (; r < rows; r++) attend_rows(1, call, &head, column, top + r, position + r);
    }
}

void attend(const Call *call) { spread(call, attend_head, call->op->key_heads * call->piece_count); }
