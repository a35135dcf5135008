// The vector layer for SSE4, AVX2, AVX2 with VNNI and AVX-512. The compiler's flags say which.
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#if defined(__AVX512VNNI__)
#define LANES 16
#define V(name) _mm512_##name
typedef __m512i Register;
#elif defined(__AVX2__)
#define LANES 8
#define V(name) _mm256_##name
typedef __m256i Register;
#else
#define LANES 4
#define V(name) _mm_##name
typedef __m128i Register;
#endif

#define SIDES 2
#define ATTENTION_SIDES (LANES == 16 ? 4 : 2)
#define BLOCK_SIDES (LANES == 16 ? 1 : 2)
#define ANY_PROCESSOR __attribute__((target("no-avx")))

// A virtual machine may have any mix of these. Before GCC 11, HAS does not know F16C.
#define HAS __builtin_cpu_supports
#define HAS_F16C ({ unsigned a, b, c, d; __cpuid(1, a, b, c, d); c & bit_F16C; })
#define HAS_AVX2_SET (HAS("avx2") && HAS("fma") && HAS_F16C)

#if defined(__AVX512VNNI__)
#define IS_SUPPORTED (HAS_AVX2_SET && HAS("avx512bw") && HAS("avx512vnni"))
#elif defined(__AVXVNNI__)
#define IS_SUPPORTED (HAS_AVX2_SET && HAS("avxvnni"))
#elif defined(__AVX2__)
#define IS_SUPPORTED HAS_AVX2_SET
#else
#define IS_SUPPORTED HAS("sse4.2")
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

INLINE int depth_of(int format) { return format == FLOAT16 ? 0 : format == FLOAT ? 1 : 2; }
INLINE int tile_rows(int format) { return LANES == 16 ? 8 : 6; }
INLINE void relax(void) { _mm_pause(); }

INLINE Floats all(float value) { return V(set1_ps)(value); }
INLINE Floats at_least(Floats x, Floats limit) { return V(max_ps)(x, limit); }
INLINE Floats at_most(Floats x, Floats limit) { return V(min_ps)(x, limit); }

#if LANES == 4

INLINE Floats fused(Floats a, Floats b, Floats c) { return a * b + c; }
INLINE Register widened(const char *bytes) { return _mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)bytes)); }

// These processors cannot convert 16-bit floats, so the bits are moved and the exponent is scaled.
INLINE Floats from_halves(const uint16_t *from) {
    Ints bits = (Ints)_mm_cvtepi16_epi32(_mm_loadl_epi64((const void *)from)) << 13;
    return (Floats)(bits & (int32_t)0x8FFFE000) * 0x1p112f;
}

INLINE void store_halves(uint16_t *to, Floats x) {
    Ints bits = (Ints)(x * 0x1p-112f), size = bits & INT32_MAX;
    Register halves = (Register)((size + 0xFFF + (size >> 13 & 1)) >> 13 | (bits >> 16 & 0x8000));
    _mm_storel_epi64((void *)to, _mm_packus_epi32(halves, halves));
}

INLINE float sum_of(Floats x) {
    x += _mm_movehl_ps(x, x);
    return x[0] + x[1];
}

#elif LANES == 8

INLINE Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Register widened(const char *bytes) { return _mm256_cvtepi8_epi16(*(const __m128i *)bytes); }
INLINE Floats from_halves(const uint16_t *from) { return _mm256_cvtph_ps(*(const __m128i *)from); }
INLINE void store_halves(uint16_t *to, Floats x) { _mm_storeu_si128((void *)to, _mm256_cvtps_ph(x, 0)); }

INLINE float sum_of(Floats x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

#else

INLINE Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Register widened(const char *bytes) { return _mm512_cvtepi8_epi16(*(const __m256i *)bytes); }
INLINE Floats from_halves(const uint16_t *from) { return _mm512_cvtph_ps(*(const __m256i *)from); }
INLINE void store_halves(uint16_t *to, Floats x) { _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(x, 0)); }
INLINE float sum_of(Floats x) { return _mm512_reduce_add_ps(x); }

#endif

INLINE void load_halves(Floats to[BLOCK_SIDES], const uint16_t *from) {
    UNROLLED for (int i = 0; i < BLOCK_SIDES; i++) to[i] = from_halves(from + i * LANES);
}

INLINE Floats swap_pairs(Floats x) { return V(shuffle_ps)(x, x, 0xB1); }
INLINE Floats evens_twice(Floats x) { return V(moveldup_ps)(x); }
INLINE Floats odds_twice(Floats x) { return V(movehdup_ps)(x); }

INLINE void store_turn(int format, float *to, const Floats x[TURN / LANES]) {
#if LANES == 16
    _mm256_storeu_si256((void *)to, _mm512_cvtsepi32_epi16(_mm512_cvtps_epi32(x[0])));
#else
    UNROLLED for (int i = 0; i < TURN / LANES; i += 2) {
        Register packed = V(packs_epi32)(V(cvtps_epi32)(x[i]), V(cvtps_epi32)(x[i + 1]));
#if LANES == 8
        packed = _mm256_permute4x64_epi64(packed, 0xD8);
#endif
        memcpy(to + i * LANES / 2, &packed, sizeof packed);
    }
#endif
}

INLINE Ints add_pair_products(Ints sums, Register a, Register b) {
#if defined(__AVX512VNNI__)
    // As an intrinsic, GCC 12 copies the sums from one register to another at every step.
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    return sums + (Ints)V(madd_epi16)(a, b);
#endif
}

INLINE void multiply_turn(int format, int rows, Ints sums[][SIDES], const char *x[], const char *planes[]) {
    const int steps = TURN / depth_of(format), side_bytes = (format == INT8 ? 2 : 4) * LANES;
    UNROLLED for (int step = 0; step < steps; step++) {
        const char **weights = &planes[step * PLANES / steps];
        Register sides[SIDES];
        UNROLLED for (int side = 0; side < SIDES; side++, *weights += side_bytes)
            sides[side] = format == INT8 ? widened(*weights) : *(const Register *)*weights;
        UNROLLED for (int r = 0; r < rows; r++) {
            Floats inputs = all(*(const float *)x[r]);  // One float, or two integers.
            x[r] += sizeof(float);
            UNROLLED for (int side = 0; side < SIDES; side++)
                sums[r][side] = format == FLOAT
                                    ? (Ints)fused(inputs, (Floats)sides[side], (Floats)sums[r][side])
                                    : add_pair_products(sums[r][side], (Register)inputs, sides[side]);
            // Nearly all registers are in use: this keeps the compiler from needing more.
            __asm__ volatile("" : "+v"(sums[r][0]), "+v"(sums[r][1]));
        }
    }
}

INLINE Floats total_of(int format, Ints sums[][SIDES], int row, int side) {
    return format == FLOAT ? (Floats)sums[row][side] : (Floats)V(cvtepi32_ps)((Register)sums[row][side]);
}
