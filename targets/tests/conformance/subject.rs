//! What is under test, and how a program is built and run on it.

use std::fmt;

use fastrand::Rng;
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Address, Builder, Capabilities, Int, Program};
use foldsmith_targets::{Isa, Module, Runnable};

use crate::pressure::{Ballast, Pressure};
use crate::settings;

/// Numbers at the edges of the fields that instruction sets have for immediates and offsets.
pub fn edge_integers() -> Vec<i64> {
    let powers = [0, 1, 3, 7, 8, 11, 12, 15, 16, 24, 31, 32, 48, 63].map(|bits| 1i64 << bits);
    let near = powers.into_iter().flat_map(|power| [-1, 0, 1].map(|delta| power.wrapping_add(delta)));
    let mut edges: Vec<i64> = near.flat_map(|value| [value, value.wrapping_neg()]).collect();
    edges.extend([0xff_f000, 0x00ff_00ff_00ff_00ff, 0x1234_5678_9abc_def0]);
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// An offset that fits the IR's instructions, though perhaps not the machine's.
pub fn displacement(rng: &mut Rng) -> i64 {
    let edges =
        [0, 0, 0, 1, 16, 64, 127, 128, 255, 256, 448, 512, 4095, 4096, 8128, 8192, 32760, 65520, 65536, 1 << 30];
    rng.choice(edges).unwrap() * if rng.bool() { 1 } else { -1 }
}

/// The address in a word of the arguments, reached as a base register plus `displacement`.
pub fn address(b: &mut Builder, word: usize, displacement: i64) -> Address {
    let pointer = b.argument(word);
    let base = b.add(pointer, Int::Known(-displacement));
    let base = b.in_register(base);
    b.offset(base, Int::Known(displacement))
}

/// Integers reach memory only by way of a vector.
pub fn store_int(b: &mut Builder, at: Address, index: usize, value: Int) {
    let in_register = b.in_register(value);
    let (vector, at) = (b.splat(in_register.into(), Type::I64, 1), b.offset(at, 8 * index));
    b.store_whole(at, vector);
}

pub fn pointer<T>(buffer: &mut [T]) -> i64 {
    buffer.as_mut_ptr().expose_provenance() as i64
}

#[derive(Clone, Copy, Debug)]
pub struct Subject {
    target: Runnable,
    pub capabilities: Capabilities,
}

/// Runs `test` on each chosen target, with a generator that depends only on the seed and on `name`.
///
/// The interpreter stands in for the poorest targets of each width: it gets every expansion that there is.
pub fn for_each_subject(name: &str, mut test: impl FnMut(Subject, &mut Rng)) {
    for target in settings::targets() {
        let own = target.isa().capabilities();
        let poor =
            |(vector_bytes, mask_registers)| Capabilities { vector_bytes, mask_registers, native: |_, _| false, ..own };
        let variants = match target.isa() {
            Isa::Interpreter => [(16, false), (32, true), (64, false)].map(poor).into_iter().chain([own]).collect(),
            _ => vec![own],
        };
        for capabilities in variants {
            let mix = |mut rng: Rng, byte: u8| Rng::with_seed(rng.u64(..) ^ u64::from(byte));
            test(Subject { target, capabilities }, &mut name.bytes().fold(Rng::with_seed(settings::seed()), mix));
        }
    }
}

impl Subject {
    /// The interpreter with every operation, which defines the IR.
    pub fn reference() -> Self {
        Self { target: Isa::Interpreter.runnable().unwrap(), capabilities: Isa::Interpreter.capabilities() }
    }

    pub fn has_registers(self) -> bool {
        self.target.isa() != Isa::Interpreter
    }

    /// Every number of lanes that a vector of elements of `size` bytes can have.
    pub fn lane_counts(self, size: usize) -> impl Iterator<Item = usize> + Clone {
        (0..=(self.capabilities.vector_bytes / size).ilog2()).map(|power| 1 << power)
    }

    /// Compiles `body`, with other values that are alive all through it.
    pub fn compile(self, case: impl fmt::Debug, pressure: Pressure, body: impl FnOnce(&mut Builder)) -> Kernel {
        let mut b = Builder::new(self.capabilities);
        let ballast = Ballast::load(&mut b, pressure);
        body(&mut b);
        ballast.store(&mut b);
        let source = Source { subject: self, case: format!("{case:?}"), pressure, program: b.finish() };
        settings::trace(&source);
        Kernel { module: Module::new(self.target, vec![source.program.clone()]).unwrap(), source }
    }
}

pub struct Kernel {
    module: Module,
    source: Source,
}

impl Kernel {
    /// Runs the kernel, and checks that the values around its body are unharmed.
    ///
    /// # Safety
    /// `words` must be the arguments of the body, and point to the memory that it accesses.
    pub unsafe fn run(&self, words: &[i64]) {
        let Source { subject, pressure, .. } = self.source;
        // SAFETY: the caller vouches for the body's words, and `around` for those of the ballast.
        pressure.around(subject.capabilities, words, |arguments| unsafe { self.module.call(0, arguments) });
    }
}

/// Prints itself if the test fails while it lives.
struct Source {
    subject: Subject,
    case: String,
    pressure: Pressure,
    program: Program,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Capabilities { vector_bytes, mask_registers, .. } = self.subject.capabilities;
        writeln!(
            f,
            "{:?} with vectors of {vector_bytes} bytes, mask registers: {mask_registers}",
            self.subject.target.isa()
        )?;
        write!(f, "{}\n{:?}\n{}", self.case, self.pressure, self.program)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "with FOLDSMITH_TEST_SEED={} FOLDSMITH_TEST_SCALE={} on {self}",
                settings::seed(),
                settings::scale()
            );
        }
    }
}
