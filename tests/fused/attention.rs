//! Attention and its gradients, against the reference.

use fastrand::Rng;
use foldsmith::{Attention, DType, ErrorKind, FusedCall, Input, Output, Target};

use crate::array::{Array, Placed};
use crate::case::UNTOUCHED;
use crate::products::{promises_dots, quick_targets};
use crate::support::data::pick;
use crate::support::guarded::Edge;
use crate::support::reference::products::{Mask, Query, add_to_gradient};
use crate::support::reference::{Real, Value};
use crate::support::settings::{compiled_targets, rng, runs_huge, scaled, targets, with_context};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pattern {
    /// Each sequence of the batch is padded on both sides.
    Padding,
    /// Each query sees the last keys up to its own.
    Sliding,
    Holes,
}

#[derive(Clone, Debug)]
struct Case {
    /// The batch, the key heads, the heads of a group, the queries, the keys, and the widths of a key and of a value.
    lens: [usize; 7],
    dtype: DType,
    causal: Option<isize>,
    mask: Option<(DType, Pattern)>,
    threads: usize,
    has_gradients: bool,
    seed: u64,
}

/// An array with its values in row-major order, and its bytes.
struct Filled {
    array: Array,
    values: Vec<f64>,
    bytes: Vec<u8>,
}

impl Filled {
    fn new(rng: &mut Rng, dtype: DType, shape: &[usize], mut value: impl FnMut(&mut Rng, usize) -> f64) -> Self {
        let array = Array::of_shape(rng, dtype, shape);
        let (mut bytes, mut values, size) = (vec![0xff; array.bytes()], Vec::new(), dtype.size());
        for (index, offset) in array.view.offsets().into_iter().enumerate() {
            let bits = Value::Float(value(rng, index)).to_bits(dtype);
            bytes[offset * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
            values.push(Value::from_bits(dtype, bits).to_f64());
        }
        Self { array, values, bytes }
    }

    fn rows<A: Real>(&self) -> Vec<Vec<A>> {
        self.values
            .chunks(self.array.view.shape[3].max(1))
            .map(|row| row.iter().map(|&value| A::of(value)).collect())
            .collect()
    }
}

fn lowest(dtype: DType) -> f64 {
    if dtype == DType::F16 { -65504.0 } else { f32::MIN.into() }
}

impl Case {
    fn draw(rng: &mut Rng, most_points: usize) -> Self {
        let lens = loop {
            let (most_queries, most_keys) = (pick(rng, &[1, 1, 6, 70, 600]), pick(rng, &[40, 600, 1300]));
            let [width, value_width] = [(); 2].map(|()| pick(rng, &[1, 5, 16, 40, 64]));
            let lens = [
                rng.usize(1..3),
                rng.usize(1..3),
                pick(rng, &[1, 1, 3, 4]),
                rng.usize(1..=most_queries),
                rng.usize(1..most_keys),
                width,
                value_width,
            ];
            if lens[..5].iter().product::<usize>() * (width + value_width + 30) <= most_points {
                break lens;
            }
        };
        let (aligned, pattern) = (
            lens[4] as isize - lens[3] as isize,
            pick(rng, &[Pattern::Padding, Pattern::Padding, Pattern::Sliding, Pattern::Holes]),
        );
        Self {
            lens,
            dtype: pick(rng, &[DType::F32, DType::F32, DType::BF16, DType::F64]),
            causal: pick(rng, &[None, Some(0), Some(aligned), Some(aligned), Some(-2)]),
            mask: pick(rng, &[None, None, Some(DType::Bool), Some(DType::Bool), Some(DType::F32), Some(DType::F16)])
                .map(|dtype| (dtype, pattern)),
            threads: pick(rng, &[1, 2, 5]),
            has_gradients: rng.bool(),
            seed: rng.u64(..),
        }
    }

    /// The query, the key, the value and any mask. Padding holds NaN, unless the mask is added to it.
    fn inputs(&self, rng: &mut Rng) -> Vec<Filled> {
        let [batch, key_heads, group, queries, keys, width, value_width] = self.lens;
        let kept: Vec<_> = (0..batch).map(|_| rng.usize(..=keys / 2)..keys - rng.usize(..=keys / 4)).collect();
        let mut inputs = vec![Filled::new(rng, self.dtype, &[batch, key_heads * group, queries, width], |rng, _| {
            rng.f64() * 2.0 - 1.0
        })];
        for width in [width, value_width] {
            inputs.push(Filled::new(rng, self.dtype, &[batch, key_heads, keys, width], |rng, index| {
                let is_padding = !kept[index / width / keys / key_heads].contains(&(index / width % keys));
                if is_padding && self.mask == Some((DType::Bool, Pattern::Padding)) {
                    f64::NAN
                } else {
                    rng.f64() * 2.0 - 1.0
                }
            }));
        }
        let Some((dtype, pattern)) = self.mask else { return inputs };
        let (reach, hidden) = (rng.usize(1..=keys), pick(rng, &[lowest(dtype), f64::NEG_INFINITY]));
        let shape = match pattern {
            Pattern::Padding => [batch, 1, 1, keys],
            Pattern::Sliding => [1, 1, queries, keys],
            Pattern::Holes => [batch, key_heads * group, queries, keys],
        };
        inputs.push(Filled::new(rng, dtype, &shape, |rng, index| {
            let (row, key) = (index / keys, index % keys);
            let is_kept = match pattern {
                Pattern::Padding => kept[row].contains(&key),
                Pattern::Sliding => (row + keys).checked_sub(queries + key).is_some_and(|behind| behind < reach),
                Pattern::Holes => rng.u8(..3) > 0 && row % 7 != 3,
            };
            if dtype == DType::Bool {
                f64::from(is_kept)
            } else if is_kept {
                rng.f64()
            } else {
                hidden
            }
        }));
        inputs
    }

    /// The output, and with the output and `upstream` the three gradients instead, each in row-major order.
    fn expected<A: Real>(&self, inputs: &[Filled], forward: Option<[&Filled; 2]>) -> Vec<Vec<A>> {
        let [batch, key_heads, group, queries, keys, width, value_width] = self.lens;
        let [all_queries, all_keys, all_values] = [0, 1, 2].map(|input| inputs[input].rows::<A>());
        let (masks, forward) = (inputs.get(3).map(Filled::rows::<A>), forward.map(|both| both.map(Filled::rows::<A>)));
        let mut results = vec![Vec::new(); if forward.is_some() { 3 } else { 1 }];
        for key_head in 0..batch * key_heads {
            let [own_keys, own_values] = [&all_keys, &all_values].map(|rows| &rows[key_head * keys..][..keys]);
            let mut sums = [width, value_width].map(|width| vec![vec![A::of(0.0); width]; keys]);
            for head in key_head * group..(key_head + 1) * group {
                let mut terms = [Vec::new(), Vec::new()];
                for (position, row) in (head * queries..(head + 1) * queries).enumerate() {
                    let mask = match (self.mask.filter(|_| keys > 0), &masks) {
                        (Some((dtype, pattern)), Some(masks)) => {
                            let own = &masks[[key_head / key_heads, position, row][pattern as usize]];
                            match dtype {
                                DType::Bool => Mask::Keeps(own.iter().map(|&keeps| keeps != A::of(0.0)).collect()),
                                _ => Mask::Bias(own.clone(), A::of(lowest(dtype))),
                            }
                        }
                        _ => Mask::None,
                    };
                    let limit = self
                        .causal
                        .map_or(keys, |offset| (position as isize + offset + 1).clamp(0, keys as isize) as usize);
                    let query = Query {
                        query: &all_queries[row],
                        keys: own_keys,
                        values: own_values,
                        mask,
                        limit,
                        scale: A::of(0.3),
                    };
                    let probabilities = query.probabilities();
                    let Some([outputs, upstream]) = &forward else {
                        results[0].extend(query.weighted(&probabilities, own_values, value_width));
                        continue;
                    };
                    let of_scores = query.score_gradients(&probabilities, &outputs[row], &upstream[row]);
                    results[0].extend(query.weighted(&of_scores, own_keys, width));
                    terms[0].push((of_scores, all_queries[row].clone(), query.window().end));
                    terms[1].push((probabilities, upstream[row].clone(), query.window().end));
                }
                sums.iter_mut().zip(&terms).for_each(|(sum, terms)| add_to_gradient(sum, terms));
            }
            results.iter_mut().skip(1).zip(sums).for_each(|(all, sum)| all.extend(sum.concat()));
        }
        results
    }

    fn check(&self, targets: &[Target]) {
        let rng = &mut Rng::with_seed(self.seed);
        let mut inputs = self.inputs(rng);
        let shapes = [0, 1, 2].map(|input| inputs[input].array.view.shape.clone());
        let output_shape = [&shapes[0][..3], &shapes[2][3..]].concat();
        let mut attention = Attention::new(self.dtype, &shapes[0], &shapes[1], &shapes[2]).threads(self.threads);
        attention = self.causal.into_iter().fold(attention, Attention::causal);
        attention =
            inputs.get(3).into_iter().fold(attention, |own, mask| own.mask(mask.array.dtype, &mask.array.view.shape));
        let expected = |inputs: &[Filled], forward: Option<[&Filled; 2]>| -> Vec<Vec<f64>> {
            let widened = |values: Vec<f32>| values.into_iter().map(f64::from).collect();
            match self.dtype {
                DType::F64 => self.expected::<f64>(inputs, forward),
                _ => self.expected::<f32>(inputs, forward).into_iter().map(widened).collect(),
            }
        };

        let output = expected(&inputs, None);
        self.run(rng, attention.clone(), &inputs, std::slice::from_ref(&output_shape), &output, targets);
        if self.has_gradients {
            let output = Filled::new(rng, self.dtype, &output_shape, |_, index| output[0][index]);
            let upstream = Filled::new(rng, self.dtype, &output_shape, |rng, _| rng.f64() - 0.5);
            let gradients = expected(&inputs, Some([&output, &upstream]));
            inputs.extend([output, upstream]);
            self.run(rng, attention.gradients(), &inputs, &shapes, &gradients, targets);
        }
    }

    fn run(
        &self,
        rng: &mut Rng,
        attention: Attention,
        inputs: &[Filled],
        shapes: &[Vec<usize>],
        expected: &[Vec<f64>],
        targets: &[Target],
    ) {
        let outputs: Vec<Array> = shapes.iter().map(|shape| Array::of_shape(rng, self.dtype, shape)).collect();
        let arrays = inputs.iter().map(|input| &input.array).chain(&outputs).enumerate();
        let attention = arrays.fold(attention, |own, (position, array)| own.strides(position, &array.view.strides));
        for &target in targets.iter().filter(|&&target| promises_dots(target, self.dtype)) {
            with_context(&(target, self, &attention), || {
                let (kernel, edge) =
                    (attention.clone().target(target).compile().unwrap(), pick(rng, &[Edge::Start, Edge::End]));
                let mut read: Vec<Placed> = inputs.iter().map(|input| Placed::new(edge, &input.bytes)).collect();
                let mut written: Vec<Placed> =
                    outputs.iter().map(|output| Placed::new(edge, &vec![UNTOUCHED; output.bytes()])).collect();
                let mut scratch =
                    Placed::new(Edge::End, &vec![0xff; if target.is_gpu() { 0 } else { kernel.scratch_bytes() }]);
                let read = read
                    .iter_mut()
                    .zip(inputs)
                    .map(|(placed, input)| Input::from_bytes(input.array.dtype, placed.bytes()));
                let call = read.fold(kernel.call(), FusedCall::input).scalar(0.3f64);
                let call = written
                    .iter_mut()
                    .fold(call, |call, placed| call.output(Output::from_bytes(self.dtype, placed.bytes())));
                if target.is_gpu() { call } else { call.scratch(scratch.bytes()) }.run().unwrap();
                for (number, ((output, placed), expected)) in outputs.iter().zip(&mut written).zip(expected).enumerate()
                {
                    let bits: Vec<u64> =
                        expected.iter().map(|&value| Value::Float(value).to_bits(self.dtype)).collect();
                    output.assert_holds(&format!("output {number}"), placed.bytes(), None, &bits);
                }
            });
        }
    }
}

/// The reference sees one query and its window at a time. So agreeing with it shows that a query's bits depend neither
/// on the other queries nor on the padding.
#[test]
fn random_attention_has_the_bits_of_its_formula() {
    let mut rng = rng("attention");
    for _ in 0..scaled(20) {
        Case::draw(&mut rng, 30_000).check(&targets());
    }
    for _ in 0..scaled(60) {
        Case::draw(&mut rng, scaled(3_000_000)).check(&quick_targets());
    }
}

#[test]
fn long_prefills_take_several_chunks_and_threads() {
    let plain = Case {
        lens: [2, 2, 2, 600, 1100, 8, 8],
        dtype: DType::F32,
        causal: Some(500),
        mask: None,
        threads: 2,
        has_gradients: true,
        seed: 1,
    };
    let masks = [None, Some((DType::Bool, Pattern::Padding)), Some((DType::F32, Pattern::Sliding))];
    for mask in masks.into_iter().filter(|mask| runs_huge(&format!("a long prefill with the mask {mask:?}"))) {
        Case { mask, ..plain.clone() }.check(&compiled_targets());
    }
}

#[test]
fn empty_axes() {
    for empty in [0, 3, 4] {
        let mut case = Case {
            lens: [2, 1, 2, 3, 20, 4, 4],
            dtype: DType::F32,
            causal: Some(0),
            mask: None,
            threads: 1,
            has_gradients: true,
            seed: 2,
        };
        case.lens[empty] = 0;
        case.check(&targets());
    }
}

#[test]
fn memory_grows_with_the_sequence_and_not_with_its_square() {
    for target in quick_targets() {
        for describe in [|own: Attention| own, Attention::gradients] {
            let [short, long] = [1 << 15, 1 << 16].map(|len| {
                let attention = Attention::new(DType::F32, &[len, 16], &[len, 16], &[len, 16]).causal(0).threads(1);
                describe(attention).target(target).compile().unwrap().scratch_bytes()
            });
            assert!(long <= 2 * short + short / 8 && long < 1 << 29, "{target}: {short} and {long} bytes");
        }
    }
}

#[test]
fn mistakes_are_named() {
    let shape = [2, 4, 3, 8];
    let with_key = |key: &[usize]| Attention::new(DType::F32, &shape, key, key);
    let plain = || with_key(&shape);
    for (attention, kind, words) in [
        (with_key(&[2, 3, 5, 8]), ErrorKind::Shape, "must divide"),
        (with_key(&[2, 0, 5, 8]), ErrorKind::Shape, "must divide"),
        (with_key(&[1, 4, 5, 8]), ErrorKind::Shape, "same batch"),
        (with_key(&[2, 4, 5, 7]), ErrorKind::Shape, "same last axis"),
        (with_key(&[5, 8]), ErrorKind::Shape, "2, 3 or 4 axes"),
        (with_key(&[2, 4, 1 << 31, 8]), ErrorKind::Shape, "limit"),
        (Attention::new(DType::F32, &shape, &shape, &[2, 4, 9, 8]), ErrorKind::Shape, "only in their last axis"),
        (Attention::new(DType::I32, &shape, &shape, &shape), ErrorKind::Type, "floats"),
        (plain().mask(DType::I32, &[3]), ErrorKind::Type, "bools or floats"),
        (plain().mask(DType::Bool, &[3, 4]), ErrorKind::Shape, "does not broadcast"),
        (plain().strides(4, &[1; 4]), ErrorKind::Argument, "buffer 4"),
        (plain().strides(3, &[1; 4]), ErrorKind::Shape, "overlap"),
    ] {
        let error = attention.compile().unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}
