//! A small problem's steps, recorded when it is compiled. Replaying them is quicker than the walk that made them.

use std::sync::{Mutex, PoisonError};

use foldsmith_balancer::tuning::SCRIPTED_STEPS;
use foldsmith_jit::loops::{Arguments, Stream};
use foldsmith_targets::Module;

use super::code::Places;
use super::recipe::KernelId;
use super::walk::Ramp;
use crate::scales::Scales;

/// While recording, the bits of an address from this one up tell which buffer it is in.
const TAG_SHIFT: u32 = 60;

/// Something that a walk does to memory.
#[expect(clippy::large_enum_variant, reason = "most steps are calls")]
pub(super) enum Step {
    Call(KernelId, Arguments),
    Fill(Ramp),
    /// The next `steps` are a retry, and are skipped if this tile of its context has no scale but 1.
    Retry {
        scales: Scales,
        context: Stream,
        tile: [usize; 2],
        steps: usize,
    },
}

/// Stands in for the module during one walk.
#[derive(Default)]
pub(super) struct Recorder(Mutex<Vec<Step>>);

pub(super) struct Script(Vec<Step>);

impl Recorder {
    /// What the walk is to be given in place of real addresses.
    pub const PLACES: Places =
        Places { input: 1 << TAG_SHIFT, outputs: [2 << TAG_SHIFT; 2], totals: 3 << TAG_SHIFT, scratch: 4 << TAG_SHIFT };

    pub fn record(&self, step: Step) {
        let mut steps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if steps.len() <= SCRIPTED_STEPS {
            steps.push(step);
        }
    }

    /// Records what `fold` does as the steps of a retry.
    pub fn record_retry(&self, scales: &Scales, context: Stream, tile: [usize; 2], fold: impl FnOnce()) {
        let recorded = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let first = recorded().len();
        fold();
        let mut all = recorded();
        let steps = all.len() - first;
        if steps > 0 {
            all.insert(first, Step::Retry { scales: scales.clone(), context, tile, steps });
        }
    }

    /// The script, unless it is too long to keep.
    pub fn finish(self) -> Option<Script> {
        let steps = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        (steps.len() <= SCRIPTED_STEPS).then_some(Script(steps))
    }
}

impl Script {
    /// # Safety
    /// As for the walk that was recorded, with these places.
    #[inline]
    pub unsafe fn replay(&self, module: &Module, places: &Places) {
        let starts = [0, places.input, places.outputs[0], places.totals, places.scratch, 0, 0, 0];
        let moved = |base: i64| starts[(base >> TAG_SHIFT) as usize & 7] + (base & ((1 << TAG_SHIFT) - 1));
        let mut remaining = self.0.iter();
        while let Some(step) = remaining.next() {
            // SAFETY: this is a step that the walk would take.
            unsafe {
                match step {
                    Step::Call(kernel, arguments) => module.call(*kernel, arguments.relocated(moved).words()),
                    Step::Fill(ramp) => ramp.write(moved(ramp.start)),
                    Step::Retry { scales, context, tile, steps } => {
                        if scales.are_one(Stream { base: moved(context.base), ..*context }, *tile) {
                            remaining.nth(steps - 1);
                        }
                    }
                }
            }
        }
    }
}
