// The vector layer for NEON, and for NEON with dot products and 16-bit floats, as on a Pi 5.
#pragma once

#include <arm_neon.h>
#include <sys/auxv.h>

#define LANES 4
#define SIDES 4
#define ATTENTION_SIDES 4
#define BLOCK_SIDES 4
#define ANY_PROCESSOR

#ifdef __ARM_FEATURE_DOTPROD
#define HAS_DOT 1
#define IS_SUPPORTED (!(~getauxval(AT_HWCAP) & (HWCAP_ASIMDDP | HWCAP_ASIMDHP)))
#else
#define HAS_DOT 0
#define IS_SUPPORTED 1
#endif

typedef float32x4_t Floats;
typedef int32x4_t Ints;

INLINE int depth_of(int format) { return format == FLOAT16 ? HAS_DOT : HAS_DOT && format == INT8 ? 4 : 1; }
INLINE int tile_rows(int format) { return format == FLOAT16 ? 8 : HAS_DOT && format == INT8 ? 3 : 6; }
INLINE void relax(void) { __asm__ volatile("isb"); }

INLINE Floats all(float value) { return vdupq_n_f32(value); }
INLINE Floats at_least(Floats x, Floats limit) { return vmaxnmq_f32(x, limit); }
INLINE Floats at_most(Floats x, Floats limit) { return vminnmq_f32(x, limit); }
INLINE Floats fused(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE void store_halves(uint16_t *to, Floats x) { vst1_u16(to, (uint16x4_t)vcvt_f16_f32(x)); }
INLINE float sum_of(Floats x) { return vaddvq_f32(x); }
INLINE Floats swap_pairs(Floats x) { return vrev64q_f32(x); }
INLINE Floats evens_twice(Floats x) { return vtrn1q_f32(x, x); }
INLINE Floats odds_twice(Floats x) { return vtrn2q_f32(x, x); }

INLINE void load_halves(Floats to[BLOCK_SIDES], const uint16_t *from) {
    UNROLLED for (int i = 0; i < BLOCK_SIDES; i += 2) {
        float16x8_t eight = (float16x8_t)vld1q_u16(from + i * LANES);
        to[i] = vcvt_f32_f16(vget_low_f16(eight));
        to[i + 1] = vcvt_high_f32_f16(eight);
    }
}

// Dot products take bytes, so for them an input is 256 * high + low: 16 lows, then 16 highs.
INLINE void store_turn(int format, float *to, const Floats x[TURN / LANES]) {
    int16x8_t eights[2];
    UNROLLED for (int i = 0; i < 2; i++) {
        Floats a = x[2 * i], b = x[2 * i + 1];
        eights[i] = format == FLOAT16 ? (int16x8_t)vcvt_high_f16_f32(vcvt_f16_f32(a), b)
                                      : vuzp1q_s16((int16x8_t)vcvtnq_s32_f32(a), (int16x8_t)vcvtnq_s32_f32(b));
    }
    if (HAS_DOT && format == INT8) {
        int8x16_t lows = vuzp1q_s8((int8x16_t)eights[0], (int8x16_t)eights[1]);
        eights[1] = (int16x8_t)vrshrn_high_n_s16(vrshrn_n_s16(eights[0], 8), eights[1], 8);
        eights[0] = (int16x8_t)lows;
    }
    UNROLLED for (int i = 0; i < 2; i++) vst1q_f32(to + 4 * i, (Floats)eights[i]);
}

// Multiplies by one lane of `inputs`. Unlike an intrinsic, it takes the lane from an unrolled loop,
// and keeps its place, so that the compiler needs no more registers than there are. A lane of 16 bits
// must be in one of the first 16 registers, which is what "x" asks for.
#define BY_LANE(instruction, sums, weights, inputs, lane) \
    __asm__ volatile(instruction "[%3]" : "+w"(sums) : "w"(weights), inputs, "i"(lane))

// These load and step on in one instruction, which compilers do not find for a dozen pointers.
INLINE Floats next_one(const char **from) {
    Floats one;
    __asm__ volatile("ldr %q0, [%1], #16" : "=w"(one), "+r"(*from) : : "memory");
    return one;
}

INLINE void next_two(Floats two[2], const char **from) {
    __asm__ volatile("ldp %q0, %q1, [%2], #32" : "=w"(two[0]), "=w"(two[1]), "+r"(*from) : : "memory");
}

INLINE void multiply_floats(int rows, Ints sums[][SIDES], const char *x[], const char *planes[]) {
    Floats inputs[MOST_TILE_ROWS], weights[2];
    UNROLLED for (int plane = 0; plane < PLANES; plane++) {
        UNROLLED for (int r = 0; r < rows; r++) inputs[r] = next_one(&x[r]);
        UNROLLED for (int i = 0; i < 8; i++) {
            next_two(weights, &planes[plane]);
            UNROLLED for (int r = 0; r < rows; r++)
                UNROLLED for (int j = 0; j < 2; j++)
                    BY_LANE("fmla %0.4s, %1.4s, %2.s", sums[r][i % 2 * 2 + j], weights[j], "w"(inputs[r]), i / 2);
        }
    }
}

// A row has two rows of sums, for its lows and its highs.
INLINE void multiply_bytes(int rows, Ints sums[][SIDES], const char *x[], const char *planes[]) {
    Floats inputs[MOST_TILE_ROWS], weights[2];
    UNROLLED for (int r = 0; r < rows; r++) next_two(inputs + 2 * r, &x[r]);
    UNROLLED for (int i = 0; i < 2 * PLANES; i++) {
        next_two(weights, &planes[i / 2]);
        UNROLLED for (int r = 0; r < 2 * rows; r++)
            UNROLLED for (int j = 0; j < 2; j++)
                BY_LANE("sdot %0.4s, %1.16b, %2.4b", sums[r][i % 2 * 2 + j], weights[j], "w"(inputs[r]), i / 2);
    }
}

INLINE void multiply_turn(int format, int rows, Ints sums[][SIDES], const char *x[], const char *planes[]) {
    if (format == FLOAT) return multiply_floats(rows, sums, x, planes);
    if (HAS_DOT && format == INT8) return multiply_bytes(rows, sums, x, planes);
    Floats inputs[MOST_TILE_ROWS], weights[2];
    UNROLLED for (int i = 0; i < TURN; i++) {
        if (i % 8 == 0) {
            UNROLLED for (int r = 0; r < rows; r++) inputs[r] = next_one(&x[r]);
        }
        if (format == INT8) {
            int8x16_t bytes = (int8x16_t)next_one(&planes[i / 4]);
            weights[0] = (Floats)vmovl_s8(vget_low_s8(bytes));
            weights[1] = (Floats)vmovl_high_s8(bytes);
        } else {
            next_two(weights, &planes[i / 4]);
        }
        UNROLLED for (int j = 0; j < 2; j++)
            UNROLLED for (int r = 0; r < rows; r++)
                if (HAS_DOT && format == FLOAT16) {
                    BY_LANE("fmla %0.8h, %1.8h, %2.h", sums[r][j], weights[j], "x"(inputs[r]), i % 8);
                } else {
                    BY_LANE("smlal %0.4s, %1.4h, %2.h", sums[r][2 * j], weights[j], "x"(inputs[r]), i % 8);
                    BY_LANE("smlal2 %0.4s, %1.8h, %2.h", sums[r][2 * j + 1], weights[j], "x"(inputs[r]), i % 8);
                }
    }
}

INLINE Floats total_of(int format, Ints sums[][SIDES], int row, int side) {
    if (format == FLOAT) return (Floats)sums[row][side];
    if (format == FLOAT16) {
        float16x8_t eight = (float16x8_t)sums[row][side / 2];
        return side % 2 ? vcvt_high_f32_f16(eight) : vcvt_f32_f16(vget_low_f16(eight));
    }
    if (HAS_DOT && format == INT8)
        return vcvtq_f32_s32(vmlaq_n_s32(sums[2 * row][side], sums[2 * row + 1][side], 256));
    return vcvtq_f32_s32(sums[row][side]);
}
