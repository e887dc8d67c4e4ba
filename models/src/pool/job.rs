//! Work that is shaped like a kernel's.

use std::panic;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicUsize;

use super::parts::Parts;
use crate::Error;
use crate::rig::Buffer;

type Task<'a> = &'a (dyn Fn() + Sync);

/// Two parts, each of which copies the input to its own output through its seat's scratch.
#[derive(Default)]
pub struct Job {
    input: Buffer,
    scratch: [Buffer; 2],
    outputs: [Buffer; 2],
}

/// What the parts do besides.
#[derive(Clone, Copy, PartialEq)]
pub enum Twist {
    None,
    /// Each waits for the other to start, so the job ends only if a second thread is woken and joins it.
    NeedsHelp,
    /// The second part panics.
    Panics,
}

impl Job {
    pub fn run(&self, input: usize, twist: Twist, dispatch: impl FnOnce(Task<'_>)) -> Result<(), Error> {
        self.input.write(input);
        let (parts, started) = (Parts::new(2, 2), AtomicUsize::new(0));
        let part = |seat: usize, number: usize| {
            self.scratch[seat].write(self.input.read());
            self.outputs[number].write(self.scratch[seat].read());
            if twist == Twist::NeedsHelp {
                started.fetch_add(1, Relaxed);
                while started.load(Relaxed) < 2 {
                    loom::thread::yield_now();
                }
            }
            if twist == Twist::Panics && number == 1 {
                panic::resume_unwind(Box::new("on purpose"));
            }
        };
        dispatch(&|| parts.work(part));
        parts.finish()
    }

    pub fn assert_outputs_are(&self, expected: usize) {
        assert_eq!(self.outputs.each_ref().map(Buffer::read), [expected; 2]);
    }
}
