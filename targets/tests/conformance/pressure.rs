//! Values that only take up room, so that those under test get high registers or none.

use std::sync::LazyLock;

use fastrand::Rng;
use foldsmith_jit::scalar::{Compare, Type};
use foldsmith_jit::vector::{Address, Builder, Capabilities, Class, Int, MAX_VECTOR_BYTES, Value};

use crate::subject::{Subject, address, pointer, store_int};

/// The ballast's arguments follow those of a test's body.
const SOURCE_WORD: usize = 12;
const SINK_WORD: usize = 13;
const SCRAP_WORD: usize = 14;
const FIRST_INT_WORD: usize = 15;
/// More than any target has.
const INTEGER_REGISTERS: usize = 33;
const MASK_REGISTERS: usize = 17;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = vec![0; 1 << 17];
    Rng::with_seed(1).fill(&mut bytes);
    bytes
});

/// How many values of each class are alive.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pressure {
    pub ints: usize,
    pub vectors: usize,
    pub masks: usize,
}

impl Pressure {
    /// Anything from no values to a few more than there are registers.
    pub fn random(subject: Subject, rng: &mut Rng) -> Self {
        if !subject.has_registers() {
            return Self::default();
        }
        let Capabilities { vector_registers, mask_registers, .. } = subject.capabilities;
        let ints = rng.choice([INTEGER_REGISTERS / 3, INTEGER_REGISTERS]).unwrap();
        let masks = if mask_registers { MASK_REGISTERS } else { 1 };
        Self { ints: rng.usize(..=ints), vectors: rng.usize(..=vector_registers), masks: rng.usize(..=masks) }
    }

    /// Calls `run` with `words` and the ballast's arguments, and checks what the ballast stored.
    pub fn around(self, capabilities: Capabilities, words: &[i64], run: impl FnOnce(&[i64])) {
        assert!(words.len() <= SOURCE_WORD);
        let bytes = capabilities.vector_bytes;
        let ints = (1..=self.ints as i64).map(|number| number.wrapping_mul(0x0123_4567_89ab_cdef));
        let mut expected = NOISE[..(self.vectors + self.masks) * bytes].to_vec();
        for (number, mask) in expected.chunks_mut(bytes).enumerate().skip(self.vectors) {
            for lane in mask.chunks_mut(mask_type(number).size()) {
                lane.fill(if lane[lane.len() - 1] >= 0x80 { 0xff } else { 0 });
            }
        }
        expected.extend(ints.clone().enumerate().flat_map(|(number, int)| (int + increment(number)).to_le_bytes()));

        let (mut sink, mut scrap) = (vec![0x5a; expected.len()], [0u8; MAX_VECTOR_BYTES]);
        let mut arguments = words.to_vec();
        arguments.resize(SOURCE_WORD, 0);
        arguments.extend([NOISE.as_ptr().expose_provenance() as i64, pointer(&mut sink), pointer(&mut scrap)]);
        arguments.extend(ints);
        run(&arguments);
        let damage = sink.iter().zip(&expected).position(|(found, expected)| found != expected);
        assert_eq!(damage, None, "a value that was only kept alive has changed, at this byte of its output");
    }
}

fn mask_type(number: usize) -> Type {
    Type::integer(1 << (number % 4), true)
}

/// A plain argument is loaded again instead of being spilled, so every other integer is a sum.
fn increment(number: usize) -> i64 {
    number as i64 % 2
}

/// Loads a mask from lanes that are negative where it is set.
pub fn load_mask(b: &mut Builder, at: Address, ty: Type, lanes: usize) -> Value {
    let signs = b.load_whole(at, ty, lanes);
    let zeros = b.pattern(signs, 0);
    b.compare(Compare::Lt, signs, zeros)
}

/// Stores a vector, or a mask as lanes of all ones or all zeros.
pub fn store(b: &mut Builder, at: Address, mut value: Value) {
    if value.reg.class == Class::Mask {
        let [ones, zeros] = [u64::MAX, 0].map(|bits| b.pattern(value, bits));
        value = b.select(value, ones, zeros);
    }
    b.store_whole(at, value);
}

pub struct Ballast {
    ints: Vec<Int>,
    values: Vec<Value>,
}

impl Ballast {
    pub fn load(b: &mut Builder, pressure: Pressure) -> Self {
        let int = |number| {
            let argument = b.argument(FIRST_INT_WORD + number);
            b.add(argument, Int::Known(increment(number)))
        };
        let ints = (0..pressure.ints).map(int).collect();
        let value = |number| {
            let source = address(b, SOURCE_WORD, 0);
            let (at, ty) = (b.offset(source, number * b.lanes_of(1)), mask_type(number));
            let lanes = b.lanes_of(ty.size());
            if number < pressure.vectors { b.load_whole(at, ty, lanes) } else { load_mask(b, at, ty, lanes) }
        };
        Self { ints, values: (0..pressure.vectors + pressure.masks).map(value).collect() }
    }

    pub fn store(self, b: &mut Builder) {
        let mut at = address(b, SINK_WORD, 0);
        for value in self.values {
            store(b, at, value);
            at = b.offset(at, b.lanes_of(1));
        }
        self.ints.into_iter().enumerate().for_each(|(number, int)| store_int(b, at, number, int));
    }
}

/// Fills every vector and mask register for a moment. Whatever lives across that is cheaper to spill than these are.
pub fn squeeze(b: &mut Builder) {
    let masks = if b.capabilities.mask_registers { MASK_REGISTERS } else { 0 };
    let ballast = Ballast::load(b, Pressure { ints: 0, vectors: b.capabilities.vector_registers + 1, masks });
    let scrap = address(b, SCRAP_WORD, 0);
    ballast.values.into_iter().for_each(|value| store(b, scrap, value));
}
