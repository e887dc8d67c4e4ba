//! A small call's steps, recorded when it is compiled. Replaying them is quicker than the walk that made them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldsmith_balancer::tuning::RECORDED_STEPS;
use foldsmith_jit::loops::{ARGUMENT_WORDS, STREAM_WORDS, Stream, relocate_streams};
use foldsmith_targets::Module;

use super::walk::{Ramp, WideArguments};
use super::{Addresses, KernelId, Scales};
use crate::buffer::Region;
use crate::dtype::DType;
use crate::program::limits::BUFFERS;

/// While recording, the bits of an address from this one up tell which memory it is in. 0 is for what is no address.
const TAG_SHIFT: u32 = 58;
const FIRST_BUFFER_TAG: usize = 3;

/// Something that a walk does to memory.
pub(super) enum Step {
    /// With the usual arguments, and any further streams.
    Call(KernelId, Box<[i64; ARGUMENT_WORDS]>, Box<[[i64; STREAM_WORDS]]>),
    Fill(Ramp),
    /// The next `steps` are a retry, and are skipped if this tile of its context has no scale but 1.
    Retry {
        scales: Scales,
        context: Stream,
        tile: [usize; 2],
        steps: usize,
    },
}

impl Step {
    pub fn call(kernel: KernelId, words: &[i64]) -> Self {
        let (usual, further) = words.split_first_chunk().expect("every kernel takes the usual arguments");
        Self::Call(kernel, Box::new(*usual), further.as_chunks().0.into())
    }
}

/// Stands in for the module during one walk.
#[derive(Default)]
pub(super) struct Recorder(Mutex<Vec<Step>>);

pub(super) struct RecordedCalls(Vec<Step>);

impl Recorder {
    /// What the walk is to be given in place of real addresses.
    pub const ADDRESSES: Addresses<'static> = Addresses {
        uniforms: 1 << TAG_SHIFT,
        scratch: 2 << TAG_SHIFT,
        buffers: &{
            let (mut tagged, mut buffer) = ([(0, Region { dtype: DType::U8, address: 0, bytes: 0 }); BUFFERS], 0);
            while buffer < BUFFERS {
                tagged[buffer].1.address = (FIRST_BUFFER_TAG + buffer) << TAG_SHIFT;
                buffer += 1;
            }
            tagged
        },
    };

    fn steps(&self) -> MutexGuard<'_, Vec<Step>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, step: Step) {
        let mut steps = self.steps();
        if steps.len() <= RECORDED_STEPS {
            steps.push(step);
        }
    }

    /// Records what `fold` does as the steps of a retry.
    pub fn record_retry(&self, scales: &Scales, context: Stream, tile: [usize; 2], fold: impl FnOnce()) {
        let first = self.steps().len();
        fold();
        let mut all = self.steps();
        let steps = all.len() - first;
        if steps > 0 {
            all.insert(first, Step::Retry { scales: scales.clone(), context, tile, steps });
        }
    }

    /// The steps, unless they are too many to keep.
    pub fn finish(self) -> Option<RecordedCalls> {
        let steps = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        (steps.len() <= RECORDED_STEPS).then_some(RecordedCalls(steps))
    }
}

impl RecordedCalls {
    /// # Safety
    /// As for the walk that was recorded, with these addresses.
    #[inline(always)]
    pub unsafe fn replay(&self, module: &Module, at: Addresses) {
        let mut starts = [0; 1 << (i64::BITS - 1 - TAG_SHIFT)];
        [starts[1], starts[2]] = [at.uniforms, at.scratch];
        starts[FIRST_BUFFER_TAG..]
            .iter_mut()
            .zip(at.buffers)
            .for_each(|(start, (_, buffer))| *start = buffer.address as i64);
        let moved = |base: i64| starts[(base >> TAG_SHIFT) as usize % starts.len()] + (base & ((1 << TAG_SHIFT) - 1));
        let (mut remaining, mut arguments) = (self.0.iter(), WideArguments::new());
        while let Some(step) = remaining.next() {
            // SAFETY: this is a step that the walk would take.
            unsafe {
                match step {
                    Step::Call(kernel, usual, further) => {
                        // Copies of a known size are inlined.
                        arguments.clear();
                        arguments.try_extend_from_slice(&**usual).expect("there is room");
                        relocate_streams(&mut arguments[..ARGUMENT_WORDS], moved);
                        for &[base, ref rest @ ..] in further {
                            arguments.push(moved(base));
                            arguments.try_extend_from_slice(rest).expect("they were recorded from such a block");
                        }
                        module.call(*kernel, &arguments);
                    }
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
