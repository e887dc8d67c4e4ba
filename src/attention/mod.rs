//! Attention and its gradients: matrix products and a softmax, run on a bounded chunk of the scores at a time.
//!
//! [`Attention`] only records what the user asks for. `checked` validates that, `forward` and `backward` list the steps,
//! and `steps` compiles those into a sequence.

mod backward;
mod checked;
mod forward;
mod steps;
mod view;

use std::sync::Arc;

use smallvec::SmallVec;

use crate::cache::{Cache, Holds, OnMiss};
use crate::executable::Executable;
use crate::target::Purpose;
use crate::{DType, Error, FusedKernel, Target};

static KERNELS: Cache<Attention, FusedKernel> = Cache::new(Holds::Problems);

/// Describes `softmax(scale * query * key^T) * value`. `docs/products.md` defines its bits, which are the same for a query
/// in prefill and in decode, and with any padding on either side of its keys.
///
/// The kernel's inputs are the query, the key, the value and any mask. Its one scalar is the scale, an f64.
///
/// ```
/// use foldsmith::{Attention, DType};
///
/// // One head with two queries and two keys. The first query sees only the first key.
/// let kernel = Attention::new(DType::F32, &[2, 1], &[2, 1], &[2, 1]).causal(0).compile()?;
/// let mut output = [0f32; 2];
/// kernel.call().input(&[1f32, 1.]).input(&[3f32, 3.]).input(&[10f32, 20.]).scalar(1f64).output(&mut output).run()?;
/// assert_eq!(output, [10., 15.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Attention {
    dtype: DType,
    /// Of the query, the key and the value.
    shapes: [SmallVec<[usize; 4]>; 3],
    mask: Option<(DType, SmallVec<[usize; 4]>)>,
    /// The strides that were given, each with the position of its buffer.
    strides: SmallVec<[(usize, SmallVec<[isize; 4]>); 4]>,
    causal: Option<isize>,
    is_gradient: bool,
    threads: Option<usize>,
    pub(crate) target: Option<Target>,
}

impl Attention {
    /// Creates a description for floats of one type. The shapes are `[batch, heads, queries, D]`,
    /// `[batch, key_heads, keys, D]` and `[batch, key_heads, keys, E]`, and the output's is `[batch, heads, queries, E]`.
    /// All three may lack the batch, or the heads too.
    ///
    /// `key_heads` must divide `heads`. Neighbouring heads then share a key head, as in grouped-query attention.
    pub fn new(dtype: DType, query: &[usize], key: &[usize], value: &[usize]) -> Self {
        let (shapes, strides) = ([query, key, value].map(SmallVec::from_slice), SmallVec::new());
        Self { dtype, shapes, mask: None, strides, causal: None, is_gradient: false, threads: None, target: None }
    }

    /// Lets query `i` see only the keys up to `i + offset`. With a cache of earlier keys, `offset` is `keys - queries`.
    pub fn causal(self, offset: isize) -> Self {
        Self { causal: Some(offset), ..self }
    }

    /// Adds a fourth input, which broadcasts to `[batch, heads, queries, keys]`. A mask of bools keeps the keys where it
    /// is true, and one of floats is added to the scaled scores. A query that keeps no key has an output of 0.
    pub fn mask(self, dtype: DType, shape: &[usize]) -> Self {
        Self { mask: Some((dtype, SmallVec::from_slice(shape))), ..self }
    }

    /// Describes the backward pass instead. Its kernel has two further inputs: the output of the forward pass, and the
    /// gradient with respect to that. Its outputs are the gradients with respect to the query, the key and the value.
    pub fn gradients(self) -> Self {
        Self { is_gradient: true, ..self }
    }

    /// Sets the strides of the kernel's buffer at `position`, which counts its inputs and then its outputs. They mean
    /// the same as in [`Reduce::strides`](crate::Reduce::strides). The default is row-major.
    pub fn strides(mut self, position: usize, strides: &[isize]) -> Self {
        self.strides.retain(|(own, _)| *own != position);
        self.strides.push((position, SmallVec::from_slice(strides)));
        self
    }

    /// Sets the most threads that a call may use, like [`Reduce::threads`](crate::Reduce::threads).
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Checks the description, plans its steps and generates their code, or finds the kernel in the cache.
    ///
    /// # Errors
    /// If the shapes or types do not suit each other, or the target does not run on this machine.
    pub fn compile(&self) -> Result<FusedKernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// As [`Fuse::compile_via`](crate::Fuse::compile_via).
    #[doc(hidden)]
    pub fn compile_via(&self, on_miss: OnMiss<'_, FusedKernel>) -> Result<FusedKernel, Error> {
        KERNELS.get_or_compile(self, on_miss, |own| {
            own.executable(Purpose::Run).map(|code| FusedKernel::of(Arc::new(code)))
        })
    }

    pub(crate) fn executable(&self, purpose: Purpose) -> Result<Executable, Error> {
        self.checked()?.build(purpose)
    }
}
