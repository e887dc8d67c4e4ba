//! Checks an operation on vectors against the interpreter, wherever its operands come from.

use std::rc::Rc;

use fastrand::Rng;
use foldsmith_jit::scalar::{Scalar, Type};
use foldsmith_jit::vector::{Builder, MAX_VECTOR_BYTES, Value};

use crate::guarded::{Edge, Guarded};
use crate::pressure::{Pressure, load_mask, squeeze, store};
use crate::subject::{Kernel, Subject, address, displacement, for_each_subject, pointer};
use crate::{settings, values};

/// The arguments point to up to three operands, then to the result, then to copies of the operands that are kept.
const RESULT_WORD: usize = 3;
const BUFFERS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub ty: Type,
    pub lanes: usize,
    pub is_mask: bool,
}

impl Shape {
    pub fn vector(ty: Type, lanes: usize) -> Self {
        Self { ty, lanes, is_mask: false }
    }

    pub fn mask(ty: Type, lanes: usize) -> Self {
        Self { ty: ty.signed(), lanes, is_mask: true }
    }

    fn bytes(self) -> usize {
        self.ty.size() * self.lanes
    }

    fn edges(self) -> Vec<u64> {
        if self.is_mask { vec![0, self.ty.all_ones()] } else { values::edges(self.ty) }
    }

    fn random(self, rng: &mut Rng) -> u64 {
        if self.is_mask { u64::from(rng.bool()) * self.ty.all_ones() } else { values::random(self.ty, rng) }
    }
}

type Build = dyn Fn(&mut Builder, &[Value]) -> Value;

#[derive(Clone)]
pub struct Operation {
    pub name: String,
    pub operands: Vec<Shape>,
    pub result: Shape,
    /// Whether it only moves or masks bits. Then it has no edge values, and even NaNs must keep their bits.
    pub is_bitwise: bool,
    pub unspecified_lanes: Vec<usize>,
    pub build: Rc<Build>,
}

impl Operation {
    pub fn new(
        name: String,
        operands: &[Shape],
        result: Shape,
        build: impl Fn(&mut Builder, &[Value]) -> Value + 'static,
    ) -> Self {
        Self {
            name,
            operands: operands.to_vec(),
            result,
            is_bitwise: false,
            unspecified_lanes: Vec::new(),
            build: Rc::new(build),
        }
    }

    pub fn bitwise(self, is_bitwise: bool) -> Self {
        Self { is_bitwise, ..self }
    }
}

/// Where one operand comes from. The others are loaded.
#[derive(Clone, Copy, Debug)]
enum Source {
    /// It is loaded last, so that a target can fuse the load.
    Load,
    Spilled,
    Constant(u64),
    /// A constant that gets no register, and so is fetched again just before its use.
    SpilledConstant(u64),
    /// The same register as this earlier operand.
    Alias(usize),
    /// The first operand's register, as are all operands of its shape.
    AllAlike,
}

#[derive(Clone, Copy, Debug)]
struct Placement {
    position: usize,
    source: Source,
    /// The operands that are still needed afterwards, so that the result cannot take their registers.
    kept: [bool; 3],
    displacement: i64,
}

impl Placement {
    const PLAIN: Self = Self { position: 0, source: Source::Load, kept: [false; 3], displacement: 0 };

    /// The operand whose register the one at `position` shares.
    fn original(self, operands: &[Shape], position: usize) -> Option<usize> {
        match self.source {
            Source::Alias(original) if position == self.position => Some(original),
            Source::AllAlike if position > 0 && operands[position] == operands[0] => Some(0),
            _ => None,
        }
    }

    fn constant(self, position: usize) -> Option<u64> {
        let (Source::Constant(bits) | Source::SpilledConstant(bits)) = self.source else { return None };
        (position == self.position).then_some(bits)
    }
}

/// Checks the operations that `list` makes for each subject.
pub fn check_all(name: &str, list: impl Fn(Subject, &mut Rng) -> Vec<Operation>) {
    let mut buffers = [(); BUFFERS].map(|()| Guarded::new(MAX_VECTOR_BYTES));
    for_each_subject(name, |subject, rng| {
        let operations = list(subject, rng);
        assert!(!operations.is_empty());
        for operation in settings::sample(rng, operations) {
            operation.check(subject, rng, &mut buffers);
        }
    });
}

impl Operation {
    fn check(&self, subject: Subject, rng: &mut Rng, buffers: &mut [Guarded; BUFFERS]) {
        let reference = self.compile(Subject::reference(), Placement::PLAIN, Pressure::default());
        let mut compare = |placement: Placement, pressure, rows: Vec<Vec<Vec<u64>>>| {
            let kernel = self.compile(subject, placement, pressure);
            for row in rows {
                let expected = self.run(&reference, Placement::PLAIN, &row, buffers);
                let found = self.run(&kernel, placement, &row, buffers);
                assert!(found == expected, "operands {row:x?}\n   found {found:x?}\nexpected {expected:x?}");
            }
        };
        if !self.is_bitwise {
            compare(Placement::PLAIN, Pressure::default(), self.edge_rows(rng));
        }
        for placement in self.placements(subject, rng) {
            let rows = (0..8usize.div_ceil(self.result.lanes)).map(|_| self.random_row(placement, rng)).collect();
            compare(placement, Pressure::random(subject, rng), rows);
        }
    }

    fn placements(&self, subject: Subject, rng: &mut Rng) -> Vec<Placement> {
        let mut sources = Vec::new();
        for (position, &shape) in self.operands.iter().enumerate() {
            let aliases = (0..position).filter(|&other| self.operands[other] == shape).map(Source::Alias);
            let mut own: Vec<_> = aliases.chain([Source::Load]).collect();
            own.extend((!shape.is_mask).then(|| Source::Constant(rng.choice(shape.edges()).unwrap())));
            if subject.has_registers() {
                own.push(Source::Spilled);
                own.extend((!shape.is_mask).then(|| Source::SpilledConstant(shape.random(rng))));
            }
            sources.extend(own.into_iter().map(|source| (position, source)));
        }
        sources.extend((self.operands.len() == 3).then_some((0, Source::AllAlike)));
        let place = |(position, source)| Placement {
            position,
            source,
            kept: [(); 3].map(|()| rng.u8(..3) == 0),
            displacement: displacement(rng),
        };
        sources.into_iter().map(place).collect()
    }

    /// Every combination of the first two operands' edge values, and then as many random ones, dealt into vectors.
    fn edge_rows(&self, rng: &mut Rng) -> Vec<Vec<Vec<u64>>> {
        let edges: Vec<_> = self.operands.iter().map(|shape| shape.edges()).collect();
        let mut tuples: Vec<Vec<u64>> = edges[0].iter().map(|&bits| vec![bits]).collect();
        match edges.get(1) {
            None => tuples.extend(values::rounding_edges(self.operands[0].ty).into_iter().map(|bits| vec![bits])),
            Some(second) => tuples = tuples.iter().flat_map(|a| second.iter().map(|&b| vec![a[0], b])).collect(),
        }
        for third in edges.iter().skip(2) {
            tuples.iter_mut().for_each(|tuple| tuple.push(*rng.choice(third).unwrap()));
        }
        let lanes = self.result.lanes;
        let count = (tuples.len() + 32).next_multiple_of(lanes);
        tuples.resize_with(count, || self.operands.iter().map(|shape| shape.random(rng)).collect());
        rng.shuffle(&mut tuples);
        let operand = |row: &[Vec<u64>], position: usize| row.iter().map(|tuple| tuple[position]).collect();
        tuples.chunks(lanes).map(|row| (0..edges.len()).map(|position| operand(row, position)).collect()).collect()
    }

    fn random_row(&self, placement: Placement, rng: &mut Rng) -> Vec<Vec<u64>> {
        let mut row: Vec<Vec<u64>> = Vec::new();
        for (position, shape) in self.operands.iter().enumerate() {
            let edges = shape.edges();
            let lane = |_| if self.is_bitwise || rng.bool() { shape.random(rng) } else { *rng.choice(&edges).unwrap() };
            row.push(match (placement.original(&self.operands, position), placement.constant(position)) {
                (Some(original), _) => row[original].clone(),
                (_, Some(bits)) => vec![bits; shape.lanes],
                _ => (0..shape.lanes).map(lane).collect(),
            });
        }
        row
    }

    fn compile(&self, subject: Subject, placement: Placement, pressure: Pressure) -> Kernel {
        subject.compile((&self.name, &self.operands, placement), pressure, |b| {
            let addresses: Vec<_> = (0..BUFFERS).map(|word| address(b, word, placement.displacement)).collect();
            let mut order: Vec<_> = (0..self.operands.len()).collect();
            match placement.source {
                Source::Load => order.sort_by_key(|&position| position == placement.position),
                Source::Spilled | Source::SpilledConstant(_) => {
                    order.sort_by_key(|&position| position != placement.position)
                }
                _ => {}
            }
            let mut operands = vec![None; order.len()];
            for position in order {
                let Shape { ty, lanes, is_mask } = self.operands[position];
                operands[position] = match (placement.original(&self.operands, position), placement.constant(position))
                {
                    (Some(original), _) => operands[original],
                    (_, Some(bits)) => Some(b.constant(Scalar::from_bits(ty, bits), lanes)),
                    _ if is_mask => Some(load_mask(b, addresses[position], ty, lanes)),
                    _ => Some(b.load_whole(addresses[position], ty, lanes)),
                };
                if position == placement.position
                    && matches!(placement.source, Source::Spilled | Source::SpilledConstant(_))
                {
                    squeeze(b);
                }
            }
            let operands: Vec<Value> = operands.into_iter().flatten().collect();
            let result = (self.build)(b, &operands);
            assert_eq!((result.ty.size(), result.lanes), (self.result.ty.size(), self.result.lanes), "{}", self.name);
            store(b, addresses[RESULT_WORD], result);
            for position in (0..operands.len()).filter(|&position| placement.kept[position]) {
                store(b, addresses[RESULT_WORD + 1 + position], operands[position]);
            }
        })
    }

    /// The result's lanes, with what is unspecified made equal. Every buffer ends at a guard page.
    fn run(
        &self,
        kernel: &Kernel,
        placement: Placement,
        row: &[Vec<u64>],
        buffers: &mut [Guarded; BUFFERS],
    ) -> Vec<u64> {
        let mut words = [0; BUFFERS];
        let mut prepare = |word: usize, shape: Shape, lanes: &[u64]| {
            let bytes = buffers[word].at(Edge::End, shape.bytes());
            bytes.fill(0x5a);
            values::write(shape.ty, lanes.iter().copied(), bytes);
            words[word] = pointer(bytes);
        };
        prepare(RESULT_WORD, self.result, &[]);
        for (position, (&shape, lanes)) in self.operands.iter().zip(row).enumerate() {
            prepare(position, shape, lanes);
            prepare(RESULT_WORD + 1 + position, shape, &[]);
        }
        // SAFETY: each word points to a buffer of the shape that the kernel accesses there.
        unsafe { kernel.run(&words) };

        let mut read = |word: usize, shape: Shape| values::read(shape.ty, buffers[word].at(Edge::End, shape.bytes()));
        for (position, &shape) in self.operands.iter().enumerate().filter(|&(position, _)| placement.kept[position]) {
            assert_eq!(read(RESULT_WORD + 1 + position, shape), row[position], "operand {position} has changed");
        }
        let (ty, mut lanes) = (self.result.ty, read(RESULT_WORD, self.result));
        if ty.is_float() && !self.is_bitwise {
            lanes
                .iter_mut()
                .filter(|bits| **bits & !ty.sign_bit() > ty.infinity())
                .for_each(|nan| *nan = ty.canonical_nan());
        }
        self.unspecified_lanes.iter().for_each(|&lane| lanes[lane] = 0);
        lanes
    }
}
