//! Kernels as source, for a runtime that launches them itself.

use foldsmith_gpu::{Binding, Launch, ptx};

use crate::error::{ensure, error};
use crate::gpu::{PlannedCall, backend};
use crate::{Error, Target};

/// The least size of a binding in WGSL, and what the size of each is a multiple of.
const LARGEST_ACCESS: usize = 16;

/// The source and the launches of one call. [`Reduce::export`](crate::Reduce::export) and its kin return it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// To be run in this order, each seeing what those before it wrote.
    pub launches: Vec<ExportedLaunch>,
    /// The working memory that they share, with any contents.
    pub scratch_bytes: usize,
}

/// One kernel, and how to launch it. `docs/export.md` says how each language takes its arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportedLaunch {
    /// A module of PTX, HIP or WGSL.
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
        /// Its first byte: a multiple of 256 for WGSL, and for any `Reduce` or `Fuse`.
        offset: usize,
        /// Its size.
        bytes: usize,
    },
    /// A number of 32 bits.
    Bits32(u32),
    /// A number of 64 bits.
    Bits64(u64),
    /// An input from some byte on. A [`Reduce`](crate::Reduce) or a [`Fuse`](crate::Fuse) never has this.
    #[non_exhaustive]
    InputFrom {
        /// The input's position.
        position: usize,
        /// That byte. For WGSL, it is a multiple of 256.
        offset: usize,
    },
    /// The same for an output.
    #[non_exhaustive]
    OutputFrom {
        /// The output's position.
        position: usize,
        /// That byte.
        offset: usize,
    },
}

fn has_no_source(target: Target) -> Error {
    error!(Target, "only cuda, hip and wgpu have source to export, not {target}")
}

/// The target that the caller or the environment names, if it has source.
pub(super) fn exported_target(named: Option<Target>) -> Result<Target, Error> {
    match Target::demanded_or_best(named)? {
        target @ (Target::Cuda | Target::Hip | Target::Wgpu) => Ok(target),
        target => Err(has_no_source(target)),
    }
}

impl Export {
    pub(super) fn of(call: &PlannedCall, target: Target) -> Result<Self, Error> {
        let launches: Vec<_> =
            call.launches.iter().map(|launch| ExportedLaunch::of(launch, call, target)).collect::<Result<_, _>>()?;
        let end =
            |argument: &Argument| if let Argument::Scratch { offset, bytes } = argument { offset + bytes } else { 0 };
        let scratch_bytes =
            launches.iter().flat_map(|launch| &launch.arguments).map(end).fold(call.scratch_bytes, usize::max);
        Ok(Self { launches, scratch_bytes })
    }
}

impl ExportedLaunch {
    fn of(launch: &Launch, call: &PlannedCall, target: Target) -> Result<Self, Error> {
        let (backend, capabilities) = (backend(target), backend(target).capabilities());
        let kernel = launch.shader.build(capabilities.subgroups);
        let (threads, limit) = (launch.workgroups * kernel.threads, capabilities.most_threads_in_launch);
        ensure!(threads <= limit, Shape, "a launch takes {threads} threads, and the limit of {target} is {limit}");

        // A buffer that the target cannot bind at its start is bound earlier, and the kernel is told how much to skip.
        let skips: Vec<usize> = launch.buffers.iter().map(|own| own.offset % capabilities.binding_alignment).collect();
        let buffer = |(&Binding { memory, offset, bytes }, skip): (&Binding, &usize)| {
            let (offset, bytes) = (offset - skip, (skip + bytes).max(1).next_multiple_of(LARGEST_ACCESS));
            match memory.checked_sub(call.inputs) {
                None if offset == 0 => Argument::Input(memory),
                None => Argument::InputFrom { position: memory, offset },
                Some(position) if position == call.outputs => Argument::Scratch { offset, bytes },
                Some(position) if offset == 0 => Argument::Output(position),
                Some(position) => Argument::OutputFrom { position, offset },
            }
        };
        let numbers = kernel.parameters.iter().zip(&launch.parameters);
        let numbers = numbers
            .map(|(ty, &bits)| if ty.size() == 8 { Argument::Bits64(bits) } else { Argument::Bits32(bits as u32) });
        let skipped_units = skips.iter().zip(&kernel.buffers).filter(|&(&skip, _)| skip > 0);
        let skipped_units = skipped_units.map(|(skip, buffer)| Argument::Bits32((skip / buffer.unit) as u32));

        let source = backend.source(&|subgroups| launch.shader.build(subgroups), &skips);
        Ok(Self {
            source: source.ok_or_else(|| has_no_source(target))?.1,
            entry: ptx::ENTRY.to_owned(),
            workgroups: launch.workgroups,
            threads: kernel.threads,
            arguments: launch.buffers.iter().zip(&skips).map(buffer).chain(numbers).chain(skipped_units).collect(),
        })
    }
}
