//! The 2D reducer and the accumulator against plain loops, bit for bit, in buffers that meet a guard page.

use fastrand::Rng;
use foldsmith::{Accumulate, DType, Input, Op, Output, Reduce2d, Target};

use crate::case::Case;
use crate::support::compare::first_difference;
use crate::support::data::Data;
use crate::support::guarded::{Edge, Guarded};
use crate::support::{allocations, settings};

const OPS: [Op; 3] = [Op::Sum, Op::Min, Op::Max];

fn type_pairs() -> Vec<(DType, DType)> {
    DType::ALL
        .iter()
        .map(|&dtype| (dtype, dtype))
        .chain([DType::F16, DType::BF16, DType::F8E4M3FN, DType::F8E5M2].map(|dtype| (dtype, DType::F32)))
        .collect()
}

impl Case {
    /// With room for tiles of up to this size.
    fn new(rng: &mut Rng, op: Op, types: (DType, DType), sources: usize, tile: [usize; 2], target: Target) -> Self {
        let row_steps = [tile[1] + rng.usize(..3), tile[1] + rng.usize(..3)];
        let distance = tile[0] * row_steps[0] + rng.usize(..3);
        Self { op, from: types.0, to: types.1, sources, distance, row_steps, accumulate: rng.bool(), target }
    }

    /// Checks what `run(sources, destination)` does to one tile.
    fn check_with(&self, rng: &mut Rng, [rows, columns]: [usize; 2], data: Data, run: impl FnOnce(Input, Output)) {
        let lens = self.lens(rows, columns);
        let sources = data.generate(rng, self.from, lens[0], self.sources);
        let before = data.generate(rng, self.to, lens[1], self.sources);
        let edge = if rng.usize(..4) == 0 { Edge::Start } else { Edge::End };
        let (mut input, mut output) = (Guarded::new(sources.len()), Guarded::new(before.len()));
        let (input, output) = (input.at(edge, sources.len()), output.at(edge, before.len()));
        input.copy_from_slice(&sources);
        output.copy_from_slice(&before);
        settings::with_context(&(self, rows, columns, data, edge), || {
            run(Input::from_bytes(self.from, input), Output::from_bytes(self.to, output));
            let expected = self.expected(&sources, &before, rows, columns);
            assert_eq!(first_difference(self.to, output, &expected), None, "the first wrong element");
        });
    }

    fn check(&self, rng: &mut Rng, tiles: impl IntoIterator<Item = [usize; 2]>) {
        let reducer = self.describe().compile().unwrap();
        assert_eq!(reducer.target(), self.target);
        for tile in tiles {
            let data = if rng.bool() { Data::Ordinary } else { *rng.choice(Data::ALL).unwrap() };
            self.check_with(rng, tile, data, |input, output| reducer.run(input, output, tile[0], tile[1]).unwrap());
        }
    }
}

fn for_each_kind(mut visit: impl FnMut(Op, (DType, DType), Target)) {
    for target in settings::targets() {
        type_pairs().into_iter().for_each(|types| OPS.into_iter().for_each(|op| visit(op, types, target)));
    }
}

#[test]
fn every_type_reducer_and_tail() {
    let rng = &mut settings::rng("every_type_reducer_and_tail");
    for_each_kind(|op, types, target| {
        let grid = [1, 2, 5, 8, 9, 16, 27].into_iter().flat_map(|count| [(count, false), (count, true)]);
        for (sources, accumulate) in settings::sample(rng, grid) {
            let case = Case { accumulate, ..Case::new(rng, op, types, sources, [3, 170], target) };
            let mut tiles = settings::sample(rng, (1..=170).map(|columns| [1 + columns % 3, columns]));
            tiles.truncate(if target == Target::Interpreter { 2 } else { 16 });
            case.check(rng, tiles.into_iter().chain([[0, 0], [0, 9], [3, 0], [2, 1]]));
        }
    });
}

/// Where they end at a guard page, their starts take many places in a cache line.
#[test]
fn long_rows_start_anywhere_in_a_line() {
    let rng = &mut settings::rng("long_rows_start_anywhere_in_a_line");
    for_each_kind(|op, types, target| {
        let tiles = settings::sample(rng, (510..580).step_by(5).map(|columns| [1, columns]));
        Case::new(rng, op, types, 2, [1, 580], target).check(rng, tiles);
    });
}

#[test]
fn many_sources_over_tiles_of_several_pieces() {
    let rng = &mut settings::rng("many_sources_over_tiles_of_several_pieces");
    for_each_kind(|op, types, target| {
        let mut shapes = vec![(17, [2, 16_500 / types.0.size()]), (10, [300, 5]), (4096, [1, 19]), (65_536, [1, 2])];
        if target == Target::Interpreter {
            shapes = vec![shapes[rng.usize(..3)]];
        }
        for (sources, tile) in settings::sample(rng, shapes) {
            Case::new(rng, op, types, sources, tile, target).check(rng, [tile]);
        }
    });
}

#[test]
fn sources_may_overlap_or_interleave() {
    let rng = &mut settings::rng("sources_may_overlap_or_interleave");
    for target in settings::targets() {
        for (distance, row_step) in [(0, 40), (1, 0), (37, 37 * 11)] {
            let case = Case::new(rng, Op::Sum, (DType::F32, DType::F32), 11, [4, 37], target);
            Case { distance, row_steps: [row_step, 37], ..case }.check(rng, [[4, 37]]);
        }
    }
}

#[test]
fn accumulates_every_type_and_length() {
    let rng = &mut settings::rng("accumulates_every_type_and_length");
    for target in settings::targets() {
        for types in type_pairs() {
            let accumulator = Accumulate::new(types.0).output_dtype(types.1).target(target).compile().unwrap();
            let case = Case { accumulate: true, ..Case::new(rng, Op::Sum, types, 1, [1, 170], target) };
            for len in 0..=170 {
                let data = Data::ALL[len % Data::ALL.len()];
                case.check_with(rng, [1, len], data, |input, output| accumulator.run(input, output).unwrap());
            }
        }
    }
}

#[test]
fn a_lone_negative_zero_is_copied() {
    for target in settings::targets() {
        let mut copy = [1f32];
        Reduce2d::new(Op::Sum, DType::F32).target(target).compile().unwrap().run(&[-0f32], &mut copy, 1, 1).unwrap();
        assert_eq!(copy[0].to_bits(), (-0f32).to_bits());
    }
}

#[test]
fn steps_beyond_32_bits() {
    if !settings::runs_huge("steps beyond 32 bits") {
        return;
    }
    const COLUMNS: usize = 175;
    let (near, far) = ((1 << 31) - 40, (1 << 32) + 5);
    for (count, distance, row_step) in [(2, near, 200), (2, far, 200), (2, 200, far), (10, (1 << 29) + 3, 200)] {
        let (source_len, destination_len) = ((count - 1) * distance + row_step + COLUMNS, row_step + COLUMNS);
        let (mut sources, mut destination) = (Guarded::new(source_len), Guarded::new(destination_len));
        let (sources, destination) = (sources.at(Edge::End, source_len), destination.at(Edge::End, destination_len));
        let value = |source: usize, row: usize, column: usize| (source * 7 + row * 3 + column) as u8;
        let points = || (0..2).flat_map(|row| (0..COLUMNS).map(move |column| (row, column)));
        for (row, column) in points() {
            (0..count).for_each(|s| sources[s * distance + row * row_step + column] = value(s, row, column));
        }
        for target in settings::targets() {
            points().for_each(|(row, column)| destination[row * row_step + column] = 1);
            let reduce = Reduce2d::new(Op::Sum, DType::U8).sources(count, distance).row_steps(row_step, row_step);
            reduce
                .accumulate(true)
                .target(target)
                .compile()
                .unwrap()
                .run(&*sources, &mut *destination, 2, COLUMNS)
                .unwrap();
            for (row, column) in points() {
                let expected = (0..count).fold(1u8, |sum, source| sum.wrapping_add(value(source, row, column)));
                assert_eq!(destination[row * row_step + column], expected, "{target} {distance} {row_step}");
            }
        }
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn ignores_the_callers_float_mode() {
    use crate::support::float_mode::{ODD_MODES, within};

    let rng = &mut settings::rng("ignores_the_callers_float_mode");
    for target in settings::targets() {
        for &(_, mode) in ODD_MODES {
            for (dtype, sources, data) in
                [(DType::F32, 3, Data::Tiny), (DType::F64, 20, Data::Ordinary), (DType::F16, 9, Data::Tiny)]
            {
                let case = Case::new(rng, Op::Sum, (dtype, dtype), sources, [2, 45], target);
                case.check_with(rng, [2, 45], data, |input, output| {
                    within(mode, || case.describe().compile().unwrap().run(input, output, 2, 45).unwrap());
                });
            }
        }
    }
}

#[test]
fn generated_code_runs_without_allocating() {
    for target in settings::compiled_targets() {
        let accumulator = Accumulate::new(DType::F32).target(target).compile().unwrap();
        let reducer = Reduce2d::new(Op::Sum, DType::F32).sources(20, 64).target(target).compile().unwrap();
        let (sources, mut sums) = ([1f32; 20 * 64], [0f32; 64]);
        let allocations = allocations::count(|| {
            reducer.run(&sources, &mut sums, 1, 64).unwrap();
            accumulator.run(&sources[..64], &mut sums).unwrap();
        });
        assert_eq!((allocations, sums), (0, [21.; 64]));
    }
}
