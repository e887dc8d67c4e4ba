//! Kernels as source, for a runtime that launches them itself.

use foldsmith_gpu::{Binding, Launch, ptx};
use foldsmith_targets::DefaultFloatMode;

use super::{TensorCode, backend};
use crate::error::ensure;
use crate::tensor::Geometry;
use crate::{Error, Reduce, Target};

/// The result of [`Reduce::export`].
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

/// What a kernel is given. Inputs and outputs must start at a multiple of 16 bytes, and scratch at one of 256.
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
        let _mode = DefaultFloatMode::enter();
        let geometry = Geometry::new(self)?;
        geometry.check_has_a_result(geometry.sizes(&geometry.bounds))?;
        let target = Target::demanded_or_best(self.target)?;
        ensure!(
            matches!(target, Target::Cuda | Target::Wgpu),
            Target,
            "only cuda and wgpu have source to export, not {target}"
        );
        let code = TensorCode::plan(&geometry, self.order, target);
        let export = |launch: &Launch| {
            let (kernel, source) = backend::source(target, &launch.shader);
            let buffers = launch.buffers.iter().map(|&Binding { memory, offset, bytes }| match memory {
                0 => Argument::Input(0),
                _ if memory <= code.output_count() => Argument::Output(memory - 1),
                _ => Argument::Scratch { offset, bytes },
            });
            let numbers = kernel.parameters.iter().zip(&launch.parameters);
            let numbers = numbers
                .map(|(ty, &bits)| if ty.size() == 8 { Argument::Bits64(bits) } else { Argument::Bits32(bits as u32) });
            ExportedLaunch {
                source: source.expect("both targets have source"),
                entry: ptx::ENTRY.to_owned(),
                workgroups: launch.workgroups,
                threads: kernel.threads,
                arguments: buffers.chain(numbers).collect(),
            }
        };
        let launches = code.launches(&geometry.bounds, [0; 2])?.iter().map(export).collect();
        Ok(Export { launches, scratch_bytes: code.aligned_scratch_bytes })
    }
}
