#ifdef __CUDACC__
#define FOLDSMITH_DEVICE __device__ __forceinline__
#define FOLDSMITH_KERNEL __global__ __launch_bounds__(THREADS)
#define FOLDSMITH_SHARED __shared__ __align__(16)
#define FOLDSMITH_WAVEFRONT 32
#else
#define FOLDSMITH_DEVICE __attribute__((device, always_inline)) inline
#define FOLDSMITH_KERNEL __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS)))
#define FOLDSMITH_SHARED __attribute__((shared, aligned(16)))
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define FOLDSMITH_WAVEFRONT 32
#elif defined(__GFX9__) || !defined(__HIP_DEVICE_COMPILE__)
#define FOLDSMITH_WAVEFRONT 64
#else
#error "foldsmith does not know this architecture's wavefronts"
#endif
#if __clang_major__ < 19
#error "foldsmith's kernels need clang 19, which ROCm has from 6.4 on"
#endif
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "fast math would change the bits of foldsmith's results"
#endif
#pragma clang fp contract(off)
#endif
