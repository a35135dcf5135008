// All that differs between processors. x86.h and arm.h each give:
//
//   Floats, Ints       vectors of LANES numbers, which take C's operators
//   all ... odds_twice the few operations that C has no operator for
//   load_halves        BLOCK_SIDES vectors of an attention cache, of the ATTENTION_SIDES in a tile
//   depth_of           how many inputs of one output lie side by side in the weights; 0: no such format
//   tile_rows          how many rows of SIDES sums fit the registers
//   store_turn         rounds TURN inputs to 16 bits, in the order that multiply_turn reads
//   multiply_turn      adds each row's next TURN products to its sums, and steps the pointers on
//   total_of           those sums as floats. Sums of integers are exact, and so the same everywhere.
#pragma once

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

// A product's inner loop takes this many inputs at a time. A core reads four streams from memory
// half again as fast as one, so the weights for each quarter of them lie in a plane of their own.
#define TURN 16
#define PLANES 4
#define MOST_TILE_ROWS 8

enum { FLOAT, INT16, INT8, FLOAT16 };

#ifdef __aarch64__
#include "arm.h"
#else
#include "x86.h"
#endif

typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE Floats load(const float *from) { return *(const Unaligned *)from; }
INLINE void store(float *to, Floats values) { *(Unaligned *)to = values; }

// As many floats as are left, and then zeros.
INLINE Floats load_some(const float *from, int left) {
    if (__builtin_expect(left >= LANES, 1)) return load(from);
    float some[LANES] = {0};
    memcpy(some, from, left * sizeof(float));
    return load(some);
}

INLINE void store_some(float *to, Floats values, int left) {
    if (__builtin_expect(left >= LANES, 1)) return store(to, values);
    float some[LANES];
    store(some, values);
    memcpy(to, some, left * sizeof(float));
}

// For -80 to 80, right to three parts in a million.
INLINE Floats exponential_within(Floats x) {
    // Adding this leaves a whole number in the lowest bits, ready to be a float's exponent.
    const Floats magic = all(0x1.8p23f + 127);
    Floats whole = fused(x, all(1.44269504f), magic);
    Floats rest = fused(whole - magic, all(-0.69314718f), x);
    Floats series = fused(all(1.0f / 120), rest, all(1.0f / 24));
    series = fused(series, rest, all(1.0f / 6));
    series = fused(series, rest, all(0.5f));
    series = fused(series, rest, all(1));
    series = fused(series, rest, all(1));
    return series * (Floats)((Ints)whole << 23);
}

INLINE Floats exponential(Floats x) { return exponential_within(at_most(at_least(x, all(-80)), all(80))); }
