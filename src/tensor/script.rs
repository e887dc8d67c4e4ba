//! A small problem's kernel calls, recorded when it is compiled. Replaying them is quicker than the walk that made them.

use std::sync::{Mutex, PoisonError};

use foldsmith_jit::loops::Arguments;
use foldsmith_targets::Module;

use super::code::Places;
use super::recipe::KernelId;

/// While recording, the bits of an address from this one up tell which buffer it is in.
const TAG_SHIFT: u32 = 60;
const MOST_CALLS: usize = 16;

/// Stands in for the module during one walk.
#[derive(Default)]
pub(super) struct Recorder(Mutex<Vec<(KernelId, Arguments)>>);

pub(super) struct Script(Vec<(KernelId, Arguments)>);

impl Recorder {
    /// What the walk is to be given in place of real addresses.
    pub const PLACES: Places =
        Places { input: 1 << TAG_SHIFT, outputs: [2 << TAG_SHIFT; 2], totals: 3 << TAG_SHIFT, scratch: 4 << TAG_SHIFT };

    pub fn record(&self, kernel: KernelId, arguments: &Arguments) {
        let mut calls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if calls.len() <= MOST_CALLS {
            calls.push((kernel, arguments.clone()));
        }
    }

    /// The script, unless it is so long that the walk hardly counts beside its calls.
    pub fn finish(self) -> Option<Script> {
        let calls = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        (calls.len() <= MOST_CALLS).then_some(Script(calls))
    }
}

impl Script {
    /// # Safety
    /// As for the walk that was recorded, with these places.
    #[inline]
    pub unsafe fn replay(&self, module: &Module, places: &Places) {
        let starts = [0, places.input, places.outputs[0], places.totals, places.scratch, 0, 0, 0];
        for (kernel, recorded) in &self.0 {
            let mut arguments = recorded.clone();
            arguments.relocate(|base| starts[(base >> TAG_SHIFT) as usize & 7] + (base & ((1 << TAG_SHIFT) - 1)));
            // SAFETY: this is a call that the walk would make.
            unsafe { module.call(*kernel, arguments.words()) };
        }
    }
}
