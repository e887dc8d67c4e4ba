// HIP on an NVIDIA GPU. Every move among lanes is a shuffle here.
typedef uint2 bytes8;
typedef uint4 bytes16;

template <class To, class From> FOLDSMITH_DEVICE To as(From value) {
  To same_bits;
  memcpy(&same_bits, &value, sizeof value);
  return same_bits;
}

FOLDSMITH_DEVICE void check_options() {}

FOLDSMITH_DEVICE u32 thread() { return threadIdx.x; }
FOLDSMITH_DEVICE u32 group() { return blockIdx.x; }
FOLDSMITH_DEVICE void barrier() { __syncthreads(); }
FOLDSMITH_DEVICE u32 count(bytes4 *counter) { return atomicAdd(counter, 1u); }
FOLDSMITH_DEVICE void keep_least(bytes4 *least, u32 value) { atomicMin(least, value); }

FOLDSMITH_DEVICE u32 shuffle(u32 value, u32 lane) { return __shfl_sync(~0u, value, lane); }
FOLDSMITH_DEVICE u32 shuffle_or(u32 value, u32 lane, u32 otherwise) {
  u32 moved = shuffle(value, lane);
  return lane < 32 && thread() / 32 * 32 + lane < THREADS ? moved : otherwise;
}
FOLDSMITH_DEVICE u32 in_quad(u32 pattern, u32 lane) { return (lane & ~3u) | (pattern >> 2 * (lane & 3) & 3); }
template <u32 PATTERN> FOLDSMITH_DEVICE u32 swizzle(u32 value) {
  u32 lane = thread() % 32, masked = (((lane & PATTERN) | PATTERN >> 5) ^ PATTERN >> 10) % 32;
  return shuffle_or(value, PATTERN >> 15 ? in_quad(PATTERN, lane) : masked, 0);
}
template <u32 PATTERN, u32 ROWS, u32 BANKS, bool BOUND_CONTROL> FOLDSMITH_DEVICE u32 dpp(u32 value, u32 old) {
  u32 lane = thread() % 32, place = lane % 16, amount = PATTERN % 16, source = in_quad(PATTERN, place);
  switch (PATTERN / 16) {
    case 0x10: source = place + amount; break;
    case 0x11: source = place - amount; break;
    case 0x12: source = (place - amount) % 16; break;
    case 0x14: source = place ^ 15 >> amount; break;
    case 0x15: source = amount; break;
    case 0x16: source = place ^ amount; break;
  }
  u32 moved = shuffle_or(value, source < 16 ? lane - place + source : 32, BOUND_CONTROL ? 0 : old);
  return ROWS >> lane / 16 & BANKS >> place / 4 & 1 ? moved : old;
}
FOLDSMITH_DEVICE u64 ballot(bool holds) { return __ballot_sync(~0u, holds); }
FOLDSMITH_DEVICE bool any_thread(bool holds) { return __syncthreads_or(holds); }

// These are never contracted.
FOLDSMITH_DEVICE f32 multiply(f32 a, f32 b) { return __fmul_rn(a, b); }
FOLDSMITH_DEVICE f64 multiply(f64 a, f64 b) { return __dmul_rn(a, b); }
template <class Float> FOLDSMITH_DEVICE Float fused(Float a, Float b, Float c) { return fma(a, b, c); }
template <class Float> FOLDSMITH_DEVICE Float root(Float a) { return sqrt(a); }
template <class Float> FOLDSMITH_DEVICE Float magnitude(Float a) { return fabs(a); }
template <class Float> FOLDSMITH_DEVICE Float minimum(Float a, Float b) { return a != a || b != b ? a + b : fmin(a, b); }
template <class Float> FOLDSMITH_DEVICE Float maximum(Float a, Float b) { return a != a || b != b ? a + b : fmax(a, b); }

FOLDSMITH_DEVICE f32 from_half(u32 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(bits)));
  return value;
}
FOLDSMITH_DEVICE u32 to_half(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
