//! Reductions at memory speed, with the same bits on every CPU, NVIDIA GPU, thread count, batch size and memory layout.
//!
//! Describe a problem with [`Reduce`], compile it once, and run the [`Kernel`] as often as you like:
//!
//! ```
//! use foldsmith::{DType, Op, Reduce};
//!
//! let kernel = Reduce::new(Op::Sum, DType::F32, &[2, 3]).axes(&[0]).compile()?;
//! let mut sums = [0f32; 3];
//! kernel.run(&[1f32, 2., 3., 10., 20., 30.], &mut sums)?;
//! assert_eq!(sums, [11., 22., 33.]);
//! # Ok::<(), foldsmith::Error>(())
//! ```
//!
//! [`Fuse`] computes expressions before and after reductions in the same pass over memory; [`Softmax`], [`Norm`],
//! [`CrossEntropy`], [`NormGradient`] and [`ReductionGradient`] build such expressions. Matrix products are fused
//! reductions too ([`Fuse::matmul`]), and [`Attention`] is made of those. [`SegmentReduce`] and [`Spmv`]
//! reduce rows of unequal length, and [`ReduceMany`] each tensor of a list. A [`Shard`] reduces one part of an array
//! that is spread over machines or arrives as a stream.
//!
//! # Features
//! - `cranelift`: [`Target::Cranelift`], for CPUs that no other code generator suits.
//! - `cuda`, `wgpu`: [`Target::Cuda`] and [`Target::Wgpu`], with the modules `cuda` and `webgpu`.
//! - `gpu`: GPU kernels as source, which is all that [`Target::Hip`] has, and [`Target::GpuInterpreter`], with no driver. `cuda` and `wgpu` imply it.
//! - `ndarray`: `ArrayReduce`, for the arrays and views of ndarray 0.17.
//! - `rayon`: `rayon::ThreadPool` implements [`Pool`].
//! - `disassembly`: [`Explanation::disassembly`] has the machine code.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("foldsmith needs a little-endian host with 64-bit addresses");

#[cfg(feature = "ndarray")]
mod arrays;
mod attention;
mod balance;
mod buffer;
mod cache;
mod cpu;
#[cfg(feature = "gpu")]
mod device;
mod dtype;
mod error;
mod executable;
mod explanation;
mod float8;
mod fuse;
#[cfg_attr(not(feature = "gpu"), path = "gpu/absent.rs")]
mod gpu;
mod inspect;
mod lazy;
mod names;
mod op;
mod partials;
mod pool;
mod process;
mod program;
mod ranges;
mod scratch;
mod segments;
mod settings;
mod shards;
mod stderr;
mod sync;
mod target;
mod tensor;
mod topk;

#[cfg(feature = "ndarray")]
pub use arrays::ArrayReduce;
pub use attention::Attention;
pub use balance::{Assignment, Balance, Balancer};
pub use buffer::{Input, Output};
pub use cache::{CacheStats, cache_stats, set_cache_capacity};
#[cfg(feature = "cuda")]
pub use device::cuda;
#[cfg(feature = "wgpu")]
pub use device::webgpu;
#[cfg(feature = "gpu")]
pub use device::{Argument, Export, ExportCall, ExportedLaunch, GpuCall};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind};
pub use explanation::{Arithmetic, Explanation};
pub use float8::{f8e4m3fn, f8e5m2};
pub use fuse::{
    CrossEntropy, Expr, Fuse, FusedCall, FusedKernel, Norm, NormGradient, Reducer, ReductionGradient, Softmax,
};
pub use half::{bf16, f16};
pub use op::Op;
pub use partials::{Accumulate, Accumulator, GroupReduce, GroupReducer, GroupRun, Reduce2d, Reducer2d, Tiling};
pub use pool::{Crew, Pool, default_threads};
pub use program::Order;
pub use ranges::{CopyRanges, RangeCall, RangeCopier, RangeRequest, Ranges};
#[cfg(feature = "gpu")]
pub use segments::DeviceSegments;
pub use segments::{ManyCall, ManyKernel, ReduceMany, SegmentCall, SegmentKernel, SegmentReduce, Segments, Spmv};
pub use shards::{Shard, ShardState};
pub use target::Target;
pub use tensor::{Call, Kernel, Reduce};
pub use topk::TopK;

/// Makes the manual's examples run as tests. Those for a GPU are functions, which are only compiled.
#[cfg(all(doctest, feature = "cuda", feature = "wgpu", feature = "ndarray"))]
mod manual {
    macro_rules! pages {
        ($($page:ident)*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }
    pages!(rust fusion layers products segments topk gpu export partials embedding shards);

    #[doc = include_str!("../README.md")]
    mod readme {}
}
