typedef u32 __attribute__((ext_vector_type(2), may_alias)) bytes8;
typedef u32 __attribute__((ext_vector_type(4), may_alias)) bytes16;

template <class To, class From> FOLDSMITH_DEVICE To as(From value) { return __builtin_bit_cast(To, value); }

FOLDSMITH_DEVICE u32 thread() { return __builtin_amdgcn_workitem_id_x(); }
FOLDSMITH_DEVICE u32 group() { return __builtin_amdgcn_workgroup_id_x(); }
FOLDSMITH_DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}
FOLDSMITH_DEVICE u32 count(bytes4 *counter) { return __hip_atomic_fetch_add(counter, 1u, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
FOLDSMITH_DEVICE void keep_least(bytes4 *least, u32 value) { __hip_atomic_fetch_min(least, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

FOLDSMITH_DEVICE u32 shuffle(u32 value, u32 lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, value); }
template <u32 PATTERN> FOLDSMITH_DEVICE u32 swizzle(u32 value) { return __builtin_amdgcn_ds_swizzle(value, PATTERN); }
template <u32 PATTERN, u32 ROWS, u32 BANKS, bool BOUND_CONTROL> FOLDSMITH_DEVICE u32 dpp(u32 value, u32 old) {
  // Where no lane can keep it, a constant lets the compiler fold the move into its user.
  if (ROWS == 15 && BANKS == 15 && BOUND_CONTROL) old = 0;
  return __builtin_amdgcn_update_dpp(i32(old), i32(value), PATTERN, ROWS, BANKS, BOUND_CONTROL);
}
#if FOLDSMITH_WAVEFRONT == 64
FOLDSMITH_DEVICE u64 ballot(bool holds) { return __builtin_amdgcn_ballot_w64(holds); }
#else
FOLDSMITH_DEVICE u64 ballot(bool holds) { return __builtin_amdgcn_ballot_w32(holds); }
#endif
FOLDSMITH_DEVICE bool any_thread(bool holds) {
  constexpr u32 WAVEFRONTS = (THREADS + FOLDSMITH_WAVEFRONT - 1) / FOLDSMITH_WAVEFRONT;
  FOLDSMITH_SHARED u32 votes[WAVEFRONTS];
  u32 vote = ballot(holds) != 0;
  if (thread() % FOLDSMITH_WAVEFRONT == 0) votes[thread() / FOLDSMITH_WAVEFRONT] = vote;
  barrier();
  for (u32 wavefront = 0; wavefront < WAVEFRONTS; wavefront++) vote |= votes[wavefront];
  barrier();
  return vote;
}

template <class Float> FOLDSMITH_DEVICE Float multiply(Float a, Float b) { return a * b; }
template <class Float> FOLDSMITH_DEVICE Float fused(Float a, Float b, Float c) { return __builtin_elementwise_fma(a, b, c); }
template <class Float> FOLDSMITH_DEVICE Float root(Float a) { return __builtin_elementwise_sqrt(a); }
template <class Float> FOLDSMITH_DEVICE Float magnitude(Float a) { return __builtin_elementwise_abs(a); }
// In these a NaN wins, and -0 is below +0. Clang 19 has no built-in function for them.
__attribute__((device)) f32 minimum(f32, f32) __asm("llvm.minimum.f32");
__attribute__((device)) f64 minimum(f64, f64) __asm("llvm.minimum.f64");
__attribute__((device)) f32 maximum(f32, f32) __asm("llvm.maximum.f32");
__attribute__((device)) f64 maximum(f64, f64) __asm("llvm.maximum.f64");

FOLDSMITH_DEVICE f32 from_half(u32 bits) { return as<_Float16>(u16(bits)); }
FOLDSMITH_DEVICE u32 to_half(f32 value) {
  // This keeps the compiler from merging the conversion with a product before it, which would round differently.
  __asm("" : "+v"(value));
  return as<u16>(_Float16(value));
}

// No macro tells of these two options. Without them, this function compiles to nothing.
FOLDSMITH_DEVICE void check_options() {
  // The compiler refuses a ballot of 32 lanes under -mwavefrontsize64.
  ballot(true);
  if (__builtin_canonicalizef(as<f32>(1u)) == 0) __builtin_trap(); // subnormals are flushed
}
