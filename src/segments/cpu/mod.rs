//! Segments on a CPU: small kernels, and a walk over the blocks that calls them.

mod kernels;
mod memory;
mod walk;

use std::sync::Arc;

use foldsmith_balancer::tuning::{FEATURE_TILE, MOST_SLICES, WAKING_ENTRIES};
use foldsmith_jit::scalar::Type;
use foldsmith_targets::Module;
use kernels::Kernels;
pub(super) use memory::Memory;
use walk::Walk;

use super::{CheckedSegmentReduce, Numbers, Segments};
use crate::buffer::Region;
use crate::explanation::Listing;
use crate::pool::run_parts;
use crate::target::check_this_thread;
use crate::{Error, Pool, Target};

pub(super) struct CpuCode {
    kernels: Kernels,
    module: Arc<Module>,
    target: Target,
}

impl CpuCode {
    pub fn compile(
        definition: &CheckedSegmentReduce,
        variant: usize,
        lookups: [Option<Type>; 2],
        target: Target,
    ) -> Result<Self, Error> {
        let (kernels, list) =
            Kernels::new(&definition.variants[variant], &definition.own(lookups), definition.features);
        Ok(Self { kernels, module: list.compile(target, &definition.label)?, target })
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn explain(definition: &CheckedSegmentReduce, segments: &Segments, target: Target) -> Result<Listing, Error> {
        let (lookups, memory) = (segments.lookup_types(), Memory::new(definition, segments));
        let (_, list) = Kernels::new(&definition.variants[0], &definition.own(lookups), definition.features);
        let plan = format!("{}threads: {}\nscratch: {} bytes", segments.explain(), memory.threads, memory.bytes());
        let vectors = if definition.features == 1 { "along each row" } else { "across the features" };
        let reasons = vec![format!("Vectors lie {vectors}."), "Threads share the blocks by their entries.".to_owned()];
        Ok(Listing { plan, reasons, ..list.listing(target.isa()?) })
    }

    /// Gives the documented bits if this thread is in the default floating-point mode.
    ///
    /// # Safety
    /// The code must be for the definition and the segments' lookups, and `memory` for both. The buffers must be those
    /// that the definition wants. Others must leave them and the memory alone until this returns.
    pub unsafe fn run(
        &self,
        definition: &CheckedSegmentReduce,
        segments: &Segments,
        buffers: &[Region],
        numbers: &Numbers,
        memory: Memory,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let (analysis, threads, lookups) = (segments.analysis(), memory.threads, definition.own(segments.lookups()));
        let tiles = definition.features.div_ceil(FEATURE_TILE);
        let shares = if threads > 1 { (threads * MOST_SLICES).div_ceil(tiles) } else { 1 };
        let walk = |seat: usize, tile: usize| Walk {
            code: self,
            ragged: &definition.variants[0],
            starts: &analysis.starts,
            lookups: &lookups,
            buffers,
            numbers,
            room: memory.of_seat(seat),
            features: definition.features,
            tile: tile * FEATURE_TILE..definition.features.min((tile + 1) * FEATURE_TILE),
        };
        let is_suited = || self.module.target().suits_this_thread();
        run_parts(pool, [threads, shares * tiles], memory.work >= WAKING_ENTRIES, is_suited, |seat, part| {
            // SAFETY: the caller's promise. No two parts have a result or a slot in common.
            unsafe { walk(seat, part % tiles).reduce(analysis.share(part / tiles, shares)) }
        })?;
        for level in &analysis.merges {
            let threads = threads.min(level.len().div_ceil(WAKING_ENTRIES / 64));
            let share = level.len().div_ceil(threads);
            run_parts(pool, [threads, level.len().div_ceil(share)], false, is_suited, |seat, part| {
                let blocks = level.chunks(share).nth(part).expect("there is a share for each part");
                // SAFETY: as above, and the slots were written before this level.
                (0..tiles).for_each(|tile| unsafe { walk(seat, tile).merge(blocks) });
            })?;
        }
        Ok(())
    }
}
