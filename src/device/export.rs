//! Kernels as source, for a runtime that launches them itself.

use std::fmt;

use foldsmith_gpu::{Binding, Launch, ptx};
use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;

use crate::dtype::scalar_of;
use crate::error::error;
use crate::executable::Lowered;
use crate::gpu::{GpuCode, backend};
use crate::program::UniformValues;
use crate::{Element, Error, Fuse, Reduce, Target};

/// The result of [`Reduce::export`] or [`Fuse::export`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// To be run in this order, each seeing what those before it wrote.
    pub launches: Vec<ExportedLaunch>,
    /// The working memory that they share, with any contents.
    pub scratch_bytes: usize,
}

/// One kernel, and how to launch it. `docs/gpu.md` says how each language takes its arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportedLaunch {
    /// A module of PTX or WGSL.
    pub source: String,
    /// The kernel's name in it.
    pub entry: String,
    /// The workgroups, or blocks.
    pub workgroups: usize,
    /// The threads in each.
    pub threads: usize,
    /// The buffers, and then the numbers.
    pub arguments: Vec<Argument>,
}

/// One argument of an exported kernel. Inputs and outputs must start at a multiple of 16 bytes, and scratch at one of 256.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// The input at this position.
    Input(usize),
    /// The output at this position.
    Output(usize),
    /// A part of the scratch.
    #[non_exhaustive]
    Scratch {
        /// Its first byte: a multiple of 256.
        offset: usize,
        /// Its size.
        bytes: usize,
    },
    /// A number of 32 bits.
    Bits32(u32),
    /// A number of 64 bits.
    Bits64(u64),
}

impl Reduce {
    /// The source and the launches for the target, [`Target::Cuda`] or [`Target::Wgpu`], which need not run here.
    /// Dynamic axes are at their bounds.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit, or the target is another.
    pub fn export(&self) -> Result<Export, Error> {
        self.export_call().export()
    }

    /// Starts the export of a call that gives lengths for the dynamic axes.
    pub fn export_call(&self) -> ExportCall<'_> {
        ExportCall { description: Description::Reduce(self), shape: None, scalars: Vec::new() }
    }
}

impl Fuse {
    /// As [`Reduce::export`], for a description without scalars.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self) -> Result<Export, Error> {
        self.export_call().export()
    }

    /// Starts the export of a call with scalars, or with a shape of its own. All calls have the same source, and differ
    /// in their numbers and their workgroups.
    pub fn export_call(&self) -> ExportCall<'_> {
        ExportCall { description: Description::Fuse(self), shape: None, scalars: Vec::new() }
    }
}

/// A builder for the export of one call of a [`Reduce`] or a [`Fuse`].
#[must_use = "nothing happens before `export`"]
pub struct ExportCall<'a> {
    description: Description<'a>,
    shape: Option<&'a [usize]>,
    scalars: Vec<Scalar>,
}

#[derive(Debug)]
enum Description<'a> {
    Reduce(&'a Reduce),
    Fuse(&'a Fuse),
}

impl<'a> ExportCall<'a> {
    /// Adds the next scalar.
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(scalar_of(value));
        self
    }

    /// As [`FusedCall::shape`](crate::FusedCall::shape).
    pub fn shape(self, shape: &'a [usize]) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// The source and the launches.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit, its target has no source, or a scalar or the shape does not
    /// fit it.
    pub fn export(self) -> Result<Export, Error> {
        let lower = || match self.description {
            Description::Reduce(reduce) => reduce.lower(),
            Description::Fuse(fuse) => fuse.lower(),
        };
        export(lower, self.shape, &self.scalars)
    }
}

impl fmt::Debug for ExportCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExportCall")
            .field("description", &self.description)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

fn export(
    lower: impl FnOnce() -> Result<Lowered, Error>,
    shape: Option<&[usize]>,
    scalars: &[Scalar],
) -> Result<Export, Error> {
    let _mode = DefaultFloatMode::enter();
    let (Lowered { program, signature, .. }, target) = Lowered::at_bounds(lower)?;
    let has_no_source = || error!(Target, "only cuda and wgpu have source to export, not {target}");
    if !matches!(target, Target::Cuda | Target::Wgpu) {
        return Err(has_no_source());
    }
    let (shape, mut uniforms) = (signature.check_shape(shape)?, UniformValues::new());
    signature.compute_uniforms(scalars, shape, &mut uniforms)?;

    let (code, backend) = (GpuCode::plan(&program, &signature, target), backend(target));
    let buffer = |&Binding { memory, offset, bytes }: &Binding| match memory {
        _ if memory < signature.inputs => Argument::Input(memory),
        _ if memory < signature.arrays.len() => Argument::Output(memory - signature.inputs),
        _ => Argument::Scratch { offset, bytes },
    };
    let export = |launch: &Launch| {
        let kernel = launch.shader.build(backend.capabilities().subgroups);
        let numbers = kernel.parameters.iter().zip(&launch.parameters);
        let numbers = numbers
            .map(|(ty, &bits)| if ty.size() == 8 { Argument::Bits64(bits) } else { Argument::Bits32(bits as u32) });
        Ok(ExportedLaunch {
            source: backend.source(&kernel).ok_or_else(has_no_source)?.1,
            entry: ptx::ENTRY.to_owned(),
            workgroups: launch.workgroups,
            threads: kernel.threads,
            arguments: launch.buffers.iter().map(buffer).chain(numbers).collect(),
        })
    };
    let launches =
        code.launches(shape, GpuCode::ALIGNED, &uniforms)?.iter().map(export).collect::<Result<_, Error>>()?;
    Ok(Export { launches, scratch_bytes: code.aligned_scratch_bytes })
}
