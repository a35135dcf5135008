// Causal attention. `a` holds queries, keys and values, and `b` each row's cosines and sines.
#include <math.h>

#include "kernel.h"

#define TILE_ROWS 4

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
    return (is_shared ? piece->shared : piece->own) + at * 2 * PANEL * head->size;
}

INLINE __m256 rotated(const float *pairs, const float *turns) {
    __m256 x = _mm256_loadu_ps(pairs), turn = _mm256_loadu_ps(turns);
    __m256 crossed = _mm256_permute_ps(x, 0xB1) * _mm256_movehdup_ps(turn);
    return _mm256_fmaddsub_ps(x, _mm256_moveldup_ps(turn), crossed);
}

static void remember(const Head *head, int64_t position, const float *key, const float *value,
                     const float *turns) {
    int size = head->size, lane = position % PANEL;
    uint16_t *keys = keys_of(head, position / PANEL), *values = keys + (PANEL + lane) * size;
    for (int i = 0; i < size; i += 8) {
        uint16_t halves[8];
        _mm_storeu_si128((__m128i *)halves, _mm256_cvtps_ph(rotated(key + i, turns + i), 0));
        for (int j = 0; j < 8; j++) keys[(i + j) * PANEL + lane] = halves[j];
        _mm_storeu_si128((__m128i *)(values + i), _mm256_cvtps_ph(_mm256_loadu_ps(value + i), 0));
    }
}

// sums[rows][PANEL] += x[rows][depth] @ halves[depth][PANEL], each with its own stride.
INLINE void accumulate(const int rows, float *sums, int sums_stride, const float *x, int x_stride,
                       const uint16_t *halves, int halves_stride, int depth, const char *ahead) {
    __m256 part[TILE_ROWS][2];
    UNROLLED for (int i = 0; i < 2 * rows; i++)
        part[i / 2][i % 2] = _mm256_loadu_ps(sums + i / 2 * sums_stride + i % 2 * 8);
    for (int k = 0; k < depth; k++, halves += halves_stride) {
        if (rows == 1) _mm_prefetch(ahead + 32 * k, _MM_HINT_T0);
        __m256 left = _mm256_cvtph_ps(_mm_load_si128((const __m128i *)halves));
        __m256 right = _mm256_cvtph_ps(_mm_load_si128((const __m128i *)halves + 1));
        UNROLLED for (int r = 0; r < rows; r++) {
            __m256 factor = _mm256_broadcast_ss(x + r * x_stride + k);
            part[r][0] = _mm256_fmadd_ps(factor, left, part[r][0]);
            part[r][1] = _mm256_fmadd_ps(factor, right, part[r][1]);
        }
    }
    UNROLLED for (int i = 0; i < 2 * rows; i++)
        _mm256_storeu_ps(sums + i / 2 * sums_stride + i % 2 * 8, part[i / 2][i % 2]);
}

// Scores from `first` to `last` become weights that sum to one, and the others become zero.
static void soften(float *scores, int count, int first, int last) {
    for (int i = 0; i < first; i++) scores[i] = -INFINITY;
    for (int i = last + 1; i < count; i++) scores[i] = -INFINITY;
    __m256 peaks = all(-INFINITY), total = all(0);
    for (int i = 0; i < count; i += 8) peaks = _mm256_max_ps(peaks, _mm256_loadu_ps(scores + i));
    float peak = peaks[0];
    for (int i = 1; i < 8; i++) peak = peaks[i] > peak ? peaks[i] : peak;
    for (int i = 0; i < count; i += 8) {
        __m256 below = _mm256_loadu_ps(scores + i) - all(peak);
        __m256 weights = _mm256_andnot_ps(_mm256_cmp_ps(below, all(-50), _CMP_LT_OQ), exponential(below));
        _mm256_storeu_ps(scores + i, weights);
        total += weights;
    }
    __m256 share = all(1 / sum_of(total));
    for (int i = 0; i < count; i += 8) _mm256_storeu_ps(scores + i, _mm256_loadu_ps(scores + i) * share);
}

INLINE int oldest_seen(const Op *op, int position) {
    return op->window ? most(0, position - op->window + 1) : 0;
}

INLINE void attend_rows(const int rows, const Call *call, const Head *head, int column, int row,
                        int position) {
    const Op *op = call->op;
    int size = head->size, first = oldest_seen(op, position) / PANEL;
    int blocks = (position + rows - 1) / PANEL + 1 - first, count = blocks * PANEL;
    float queries[rows][size], scores[rows][count], *out = row_of(call, &op->out, row) + column;
    __m256 scale = all(1 / sqrtf(size));
    for (int r = 0; r < rows; r++) {
        const float *query = row_of(call, &op->a, row + r) + column, *turns = row_of(call, &op->b, row + r);
        for (int i = 0; i < size; i += 8) {
            _mm256_storeu_ps(queries[r] + i, rotated(query + i, turns + i) * scale);
            _mm256_storeu_ps(out + r * op->out.stride + i, all(0));
        }
        for (int i = 0; i < count; i += 8) _mm256_storeu_ps(scores[r] + i, all(0));
    }
    uint16_t *keys[blocks + 1];
    for (int block = 0; block < blocks; block++) keys[block] = keys_of(head, first + block);
    keys[blocks] = keys[0] + PANEL * size;
    for (int block = 0; block < blocks; block++)
        accumulate(rows, scores[0] + block * PANEL, count, queries[0], size, keys[block], PANEL, size,
                   (const char *)keys[block + 1]);
    for (int r = 0; r < rows; r++)
        soften(scores[r], count, oldest_seen(op, position + r) - first * PANEL, position + r - first * PANEL);
    for (int block = 0; block < blocks; block++)
        for (int i = 0; i < size; i += PANEL)
            accumulate(rows, out + i, op->out.stride, scores[0] + block * PANEL, count,
                       keys[block] + PANEL * size + i, size, PANEL,
                       (const char *)(keys[block + 1] + PANEL * (size + i)));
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
