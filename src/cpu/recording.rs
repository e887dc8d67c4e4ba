//! The steps of a small call, recorded from one walk. Replaying them is several times quicker than walking again.

use std::hash::BuildHasher;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use foldsmith_balancer::tuning::RECORDED_STEPS;
use foldsmith_jit::loops::{Stream, base_words};
use foldsmith_targets::Module;
use rustc_hash::FxBuildHasher;

use super::walk::Ramp;
use super::{Addresses, KernelId, Scales};
use crate::buffer::Region;
use crate::dtype::DType;
use crate::program::PerAxis;
use crate::program::limits::BUFFERS;

/// While recording, the bits of an address from this one up tell which memory it is in. 0 is for what is no address.
const TAG_SHIFT: u32 = 58;
const UNIFORMS_TAG: usize = 1;
const SCRATCH_TAG: usize = 2;
const FIRST_BUFFER_TAG: usize = 3;

const LINE_WORDS: usize = 8;
/// The most arguments of one call that are recorded.
const CALL_LINES: usize = 32;
/// Room for all steps together.
const MOST_LINES: usize = 6 * RECORDED_STEPS;
const MOST_ADDRESSES: usize = 6 * RECORDED_STEPS;

/// Arguments are copied in whole cache lines. A kernel's load from a store that crossed two lines would stall.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([i64; LINE_WORDS]);

/// An address that was recorded: an offset into one of a call's memories.
#[derive(Clone, Copy)]
struct Relative {
    tag: usize,
    offset: i64,
}

/// Something that a walk does to memory.
enum Step {
    /// With its share of the recording's `arguments` and `addresses`.
    Call {
        kernel: KernelId,
        arguments: Range<usize>,
        addresses: Range<usize>,
    },
    Fill(Ramp),
    /// The next `steps` are a retry, and are skipped if this tile of its context has no scale but 1.
    Retry {
        scales: Scales,
        context: Stream,
        tile: [usize; 2],
        steps: usize,
    },
}

/// No vector grows beyond the room that it starts with, so recording allocates nothing.
#[derive(Default)]
pub(super) struct RecordedCalls {
    steps: Vec<Step>,
    arguments: Vec<Line>,
    /// The addresses among the arguments, each after its position in its call's arguments.
    addresses: Vec<(usize, Relative)>,
    /// Whether the steps are all of a walk.
    is_complete: bool,
}

/// Stands in for the module during one walk.
pub(super) struct Recorder(Mutex<RecordedCalls>);

/// For a program with dynamic axes: the recording for the shape that its calls have lately had. A decoder, for one,
/// runs a kernel with the same length in every layer. No thread ever waits for it; one that finds it busy walks.
pub(super) struct RecentShape {
    /// A hash of the shape of the last call that walked.
    last_walked: AtomicU64,
    recording: RwLock<ShapeRecording>,
}

pub(super) struct ShapeRecording {
    shape: PerAxis<usize>,
    pub calls: RecordedCalls,
}

impl Relative {
    fn of(tagged: i64) -> Self {
        Self { tag: (tagged >> TAG_SHIFT) as usize, offset: tagged & ((1 << TAG_SHIFT) - 1) }
    }
}

impl Recorder {
    /// What the walk is to be given in place of real addresses.
    pub const ADDRESSES: Addresses<'static> = Addresses {
        uniforms: (UNIFORMS_TAG as i64) << TAG_SHIFT,
        scratch: (SCRATCH_TAG as i64) << TAG_SHIFT,
        buffers: &{
            let (mut tagged, mut buffer) = ([(0, Region { dtype: DType::U8, address: 0, bytes: 0 }); BUFFERS], 0);
            while buffer < BUFFERS {
                tagged[buffer].1.address = (FIRST_BUFFER_TAG + buffer) << TAG_SHIFT;
                buffer += 1;
            }
            tagged
        },
    };

    fn calls(&self) -> MutexGuard<'_, RecordedCalls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn call(&self, kernel: KernelId, words: &[i64]) {
        let mut calls = self.calls();
        let bases = base_words(words.len()).map(|word| (word, Relative::of(words[word])));
        let bases = bases.filter(|(_, address)| address.tag != 0);
        let arguments = calls.arguments.len()..calls.arguments.len() + words.len().div_ceil(LINE_WORDS);
        let addresses = calls.addresses.len()..calls.addresses.len() + bases.clone().count();
        calls.is_complete &=
            arguments.len() <= CALL_LINES && arguments.end <= MOST_LINES && addresses.end <= MOST_ADDRESSES;
        if calls.push(Step::Call { kernel, arguments, addresses }) {
            let line = |words: &[i64]| Line(std::array::from_fn(|word| words.get(word).copied().unwrap_or(0)));
            calls.arguments.extend(words.chunks(LINE_WORDS).map(line));
            calls.addresses.extend(bases);
        }
    }

    pub fn fill(&self, ramp: Ramp) {
        self.calls().push(Step::Fill(ramp));
    }

    /// Records what `fold` does as the steps of a retry.
    pub fn retry(&self, scales: &Scales, context: Stream, tile: [usize; 2], fold: impl FnOnce()) {
        let position = self.calls().steps.len();
        self.calls().push(Step::Retry { scales: scales.clone(), context, tile, steps: 0 });
        fold();
        let all = &mut self.calls().steps;
        if let Some([Step::Retry { steps, .. }, skipped @ ..]) = all.get_mut(position..) {
            *steps = skipped.len();
        }
    }

    /// For a walk that would use threads, or let the data choose its steps, and so cannot be replayed.
    pub fn give_up(&self) {
        self.calls().is_complete = false;
    }
}

impl RecordedCalls {
    fn with_room() -> Self {
        Self {
            steps: Vec::with_capacity(RECORDED_STEPS),
            arguments: Vec::with_capacity(MOST_LINES),
            addresses: Vec::with_capacity(MOST_ADDRESSES),
            is_complete: false,
        }
    }

    /// The steps that `walk` reports, unless they cannot be replayed or are too many to keep.
    pub fn of(walk: impl FnOnce(&Recorder)) -> Option<Self> {
        let mut calls = Self::with_room();
        calls.record(walk);
        calls.steps.shrink_to_fit();
        calls.arguments.shrink_to_fit();
        calls.addresses.shrink_to_fit();
        calls.is_complete.then_some(calls)
    }

    fn record(&mut self, walk: impl FnOnce(&Recorder)) {
        self.steps.clear();
        self.arguments.clear();
        self.addresses.clear();
        self.is_complete = true;
        let recorder = Recorder(Mutex::new(mem::take(self)));
        walk(&recorder);
        *self = recorder.0.into_inner().unwrap_or_else(PoisonError::into_inner);
    }

    /// Returns whether the step was kept.
    fn push(&mut self, step: Step) -> bool {
        self.is_complete &= self.steps.len() < RECORDED_STEPS;
        self.steps.extend(self.is_complete.then_some(step));
        self.is_complete
    }

    /// # Safety
    /// As for the walk that was recorded, with these addresses.
    #[inline(always)]
    pub unsafe fn replay(&self, module: &Module, at: Addresses) {
        let mut starts = [0; FIRST_BUFFER_TAG + BUFFERS];
        [starts[UNIFORMS_TAG], starts[SCRATCH_TAG]] = [at.uniforms, at.scratch];
        starts[FIRST_BUFFER_TAG..].iter_mut().zip(at.buffers).for_each(|(start, (_, own))| *start = own.address as i64);
        let resolve = |address: Relative| starts[address.tag] + address.offset;
        let mut room = [const { MaybeUninit::<Line>::uninit() }; CALL_LINES];
        let mut remaining = self.steps.as_slice();
        while let Some(step) = remaining.split_off_first() {
            // SAFETY: this is a step that the walk would take.
            unsafe {
                match *step {
                    Step::Call { kernel, ref arguments, ref addresses } => {
                        let words = copy_to(&mut room, &self.arguments[arguments.clone()]);
                        self.addresses[addresses.clone()].iter().for_each(|&(word, own)| words[word] = resolve(own));
                        module.call(kernel, words);
                    }
                    Step::Fill(ref ramp) => ramp.write(resolve(Relative::of(ramp.start))),
                    Step::Retry { ref scales, context, tile, steps } => {
                        if scales.are_one(Stream { base: resolve(Relative::of(context.base)), ..context }, tile) {
                            remaining = &remaining[steps..];
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn copy_to<'a>(room: &'a mut [MaybeUninit<Line>], lines: &[Line]) -> &'a mut [i64] {
    for (place, line) in room[..lines.len()].iter_mut().zip(lines) {
        place.write(*line);
        // Keeps the loop from becoming a call of `memcpy`, which costs more than so few lines do.
        compiler_fence(Release);
    }
    // SAFETY: those lines have been written, and a line is nothing but its words.
    unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), lines.len() * LINE_WORDS) }
}

impl RecentShape {
    pub fn new() -> Self {
        let recording = ShapeRecording { shape: PerAxis::new(), calls: RecordedCalls::with_room() };
        Self { last_walked: AtomicU64::new(0), recording: RwLock::new(recording) }
    }

    /// The recording for `shape`, if there is one. Otherwise `walk` makes one for later calls, provided that the last
    /// call to walk had this shape too.
    #[inline]
    pub fn find(&self, shape: &[usize], walk: impl FnOnce(&Recorder)) -> Option<RwLockReadGuard<'_, ShapeRecording>> {
        let recording = self.recording.try_read().ok()?;
        if recording.shape.iter().eq(shape) {
            return recording.calls.is_complete.then_some(recording);
        }
        drop(recording);
        let hash = FxBuildHasher.hash_one(shape);
        if self.last_walked.swap(hash, Relaxed) == hash {
            let mut recording = self.recording.try_write().ok()?;
            recording.shape = shape.iter().copied().collect();
            recording.calls.record(walk);
        }
        None
    }
}
