//! Loads and stores, next to guard pages. The builder lowers most of them alike for every target, the interpreter
//! included, so they are checked against plain copies.

use fastrand::Rng;
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Builder, Cache, Int, MAX_VECTOR_BYTES};

use crate::guarded::{Edge, Guarded};
use crate::pressure::Pressure;
use crate::settings;
use crate::subject::{Subject, address, displacement, edge_integers, for_each_subject, pointer};

const TYPES: [Type; 6] = [Type::U8, Type::F16, Type::I32, Type::F32, Type::U64, Type::F64];
/// In elements: a broadcast, contiguous lanes, steps that are loaded whole and shuffled, and steps that are gathered.
const KNOWN_STEPS: [i64; 12] = [0, 1, -1, 2, -2, 3, -3, 4, 7, 16, -16, 33];
const RUN_TIME_STEPS: [i64; 4] = [0, 1, -1, 5];

#[derive(Clone, Copy, Debug)]
enum Number {
    Known(i64),
    AtRunTime(i64),
}

impl Number {
    fn value(self) -> i64 {
        let (Self::Known(value) | Self::AtRunTime(value)) = self;
        value
    }

    fn int(self, b: &mut Builder, word: usize) -> Int {
        if let Self::Known(value) = self { Int::Known(value) } else { b.argument(word) }
    }
}

#[derive(Clone, Copy, Debug)]
struct Access {
    ty: Type,
    lanes: usize,
    /// In bytes.
    step: Number,
    /// One that comes at run time is tried with every count.
    tail: Option<Number>,
    /// From the base register to the first element.
    offset: Number,
    is_store: bool,
}

impl Access {
    fn check(self, subject: Subject, rng: &mut Rng, memory: &mut Guarded) {
        let Self { ty, lanes, .. } = self;
        let (size, step) = (ty.size(), self.step.value());
        let kernel = subject.compile(self, Pressure::random(subject, rng), |b| {
            let (base, packed) = (address(b, 0, 0), address(b, 1, 0));
            let (offset, step) = (self.offset.int(b, 2), self.step.int(b, 3));
            let count = self.tail.map(|count| count.int(b, 4));
            let (at, tail) = (b.offset(base, offset), count.map(|count| b.tail(count, lanes)));
            if self.is_store {
                let value = b.load_whole(packed, ty, lanes);
                b.store(at, step, value, tail.as_ref());
            } else {
                b.prefetch(at, Cache::L1);
                b.prefetch(at, Cache::L2);
                let value = b.load(at, step, ty, lanes, tail.as_ref());
                b.store_whole(packed, value);
            }
        });

        let counts = match self.tail {
            None => lanes..=lanes,
            Some(Number::Known(count)) => count as usize..=count as usize,
            Some(Number::AtRunTime(_)) => 0..=lanes - 1,
        };
        for (count, edge) in counts.flat_map(|count| [(count, Edge::Start), (count, Edge::End)]) {
            let elements = if step == 0 && !self.is_store { count.max(1) } else { count };
            let span = elements.checked_sub(1).map_or(0, |steps| steps * step.unsigned_abs() as usize + size);
            let first = if step < 0 { span as i64 - size as i64 } else { 0 };
            let (strided, mut packed) = (memory.at(edge, span), [0; MAX_VECTOR_BYTES]);
            rng.fill(strided);
            rng.fill(&mut packed);

            let (mut expected_strided, mut expected_packed) = (strided.to_vec(), packed);
            for lane in 0..count {
                let in_strided = &mut expected_strided[(first + lane as i64 * step) as usize..][..size];
                let in_packed = &mut expected_packed[lane * size..][..size];
                if self.is_store {
                    in_strided.copy_from_slice(in_packed)
                } else {
                    in_packed.copy_from_slice(in_strided)
                }
            }
            let base = (pointer(strided) + first).wrapping_sub(self.offset.value());
            // SAFETY: `strided` spans the active lanes, and `packed` holds a vector.
            unsafe { kernel.run(&[base, pointer(&mut packed), self.offset.value(), step, count as i64]) };
            assert_eq!(strided, expected_strided, "{count} lanes at {edge:?}");
            assert_eq!(packed[..count * size], expected_packed[..count * size], "{count} lanes at {edge:?}");
        }
    }
}

fn check_steps_and_tails(name: &str, is_store: bool) {
    let mut memory = Guarded::new(64 * MAX_VECTOR_BYTES);
    for_each_subject(name, |subject, rng| {
        let mut accesses = Vec::new();
        for (ty, lanes) in TYPES.into_iter().flat_map(|ty| subject.lane_counts(ty.size()).map(move |lanes| (ty, lanes)))
        {
            let bytes = |step: i64| step * ty.size() as i64;
            let steps = KNOWN_STEPS.map(bytes).map(Number::Known).into_iter();
            for step in steps.chain(RUN_TIME_STEPS.map(bytes).map(Number::AtRunTime)) {
                let tails = (0..lanes as i64).map(Number::Known).chain([Number::AtRunTime(0)]);
                for tail in tails.map(Some).chain([None]) {
                    accesses.push(Access { ty, lanes, step, tail, offset: Number::Known(displacement(rng)), is_store });
                }
            }
        }
        settings::sample(rng, accesses).into_iter().for_each(|access| access.check(subject, rng, &mut memory));
    });
}

#[test]
fn loads_at_every_step_and_tail() {
    check_steps_and_tails("loads", false);
}

#[test]
fn stores_at_every_step_and_tail() {
    check_steps_and_tails("stores", true);
}

#[test]
fn offsets_of_every_size() {
    let mut memory = Guarded::new(64 * MAX_VECTOR_BYTES);
    for_each_subject("offsets", |subject, rng| {
        let offsets = edge_integers().into_iter().filter(|offset| offset.unsigned_abs() < 1 << 56);
        let offsets = offsets.flat_map(|offset| [Number::Known(offset), Number::AtRunTime(offset)]);
        let grid = offsets.flat_map(|offset| [0, 1, -2, 33].map(|step| (offset, step)));
        for ((offset, step), is_store) in settings::sample(rng, grid.flat_map(|case| [(case, false), (case, true)])) {
            let ty = rng.choice(TYPES).unwrap();
            let lanes = rng.choice(subject.lane_counts(ty.size()).collect::<Vec<_>>()).unwrap();
            let (step, tail) = (Number::Known(step * ty.size() as i64), rng.bool().then_some(Number::AtRunTime(0)));
            Access { ty, lanes, step, tail, offset, is_store }.check(subject, rng, &mut memory);
        }
    });
}

#[test]
fn steps_beyond_32_bits() {
    const STEP: usize = (1 << 32) + 8;
    let mut memory = Guarded::new(STEP + 8);
    let far = memory.at(Edge::End, STEP + 8);
    for_each_subject("far steps", |subject, rng| {
        for step in
            [STEP as i64, -(STEP as i64)].into_iter().flat_map(|step| [Number::Known(step), Number::AtRunTime(step)])
        {
            let kernel = subject.compile(step, Pressure::random(subject, rng), |b| {
                let (at, step) = (address(b, 0, 0), step.int(b, 1));
                let pair = b.load(at, step, Type::U64, 2, None);
                let swapped = b.shuffle(pair, pair, 2, |lane| Some((0, 1 - lane)));
                b.store(at, step, swapped, None);
            });
            let [low, high] = [(); 2].map(|()| rng.u64(..).to_le_bytes());
            far[..8].copy_from_slice(&low);
            far[STEP..].copy_from_slice(&high);
            // SAFETY: the two lanes are the two ends of `far`.
            unsafe { kernel.run(&[pointer(far) - step.value().min(0), step.value()]) };
            assert_eq!([&far[..8], &far[STEP..]], [high, low]);
        }
    });
}
