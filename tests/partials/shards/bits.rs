//! However an array is cut, reduced and merged, it finishes with the bits of `Reduce`.

use std::ops::Range;

use fastrand::Rng;
use foldsmith::{DType, Input, Op, Reduce, Shard, ShardState, Target};

use super::array::{Array, cpu_targets, fast_targets, finished, problem};
use crate::support::data::{Data, ORDERED, pick, with_each_type};
use crate::support::float_mode::{ODD_MODES, within};
use crate::support::guarded::{Edge, Guarded};
use crate::support::pools::Serial;
use crate::support::reference::{Problem, View};
use crate::support::settings::{rng, runs_huge, sample, scaled, with_context};

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

/// Kept axes outside, an outermost run of up to three axes, and kept axes and further runs inside.
fn random_shape(rng: &mut Rng, budget: usize) -> (Vec<usize>, Vec<isize>) {
    let pattern = pick(rng, &["R", "Rk", "kR", "kRk", "Rr", "Rrr", "kRrk", "Rkr", "Rrkr", "kRkrr", "Rkrkr", "kkRkk"]);
    let mut room = budget / 600;
    let mut shape = vec![1; pattern.len()];
    let mut others: Vec<usize> = (0..shape.len()).filter(|&axis| pattern.as_bytes()[axis] != b'R').collect();
    rng.shuffle(&mut others);
    for axis in others {
        shape[axis] = pick(rng, &[1, 2, 3, 3, 5, 8, 17, 40, 70]).min(room.max(1));
        room /= shape[axis];
    }
    let most = budget / shape.iter().product::<usize>();
    let few = pick(rng, &[1, 2, 31, 511, 512, 513, 1024, 1536]).min(most);
    shape[pattern.find('R').unwrap()] = if rng.usize(..4) == 0 { few } else { rng.usize(most / 2..=most) };
    (shape, (0..).zip(pattern.bytes()).filter(|&(_, kind)| kind != b'k').map(|(axis, _)| axis).collect())
}

/// Row-major, or else with axes permuted, padded, reversed and broadcast.
fn random_layout(rng: &mut Rng, view: &mut View) {
    if rng.bool() {
        return;
    }
    let (mut order, mut step): (Vec<usize>, isize) = ((0..view.shape.len()).collect(), pick(rng, &[1, 1, 2]));
    rng.shuffle(&mut order);
    for axis in order {
        view.strides[axis] = step * pick(rng, &[1, 1, 1, 1, 1, -1, -1, 0]);
        step = step * view.shape[axis] as isize + pick(rng, &[0, 0, 1]);
    }
}

/// `None` if the reducer does not take the type.
fn random_array(rng: &mut Rng, op: Op, dtype: DType, budget: usize) -> Option<Array> {
    let (shape, axes) = random_shape(rng, budget);
    let mut problem = Problem { correction: pick(rng, &[0.0, 1.0]), ..problem(op, dtype, &shape, &axes) };
    problem.result_type()?;
    random_layout(rng, &mut problem.input);
    let named = Problem { named_result: Some(pick(rng, DType::ALL)), ..problem.clone() };
    let problem = if rng.usize(..3) == 0 && named.result_type().is_some() { named } else { problem };
    let telling = if op == Op::Prod { Data::Factors } else { Data::Ordinary };
    let data = if rng.bool() { telling } else { pick(rng, Data::ALL) };
    Some(Array::random(rng, problem, data))
}

/// Cuts anywhere, at the edges of blocks, and close to each other or in the same place.
fn random_cuts(rng: &mut Rng, rows: usize) -> Vec<Range<usize>> {
    let mut cuts = vec![0, rows];
    for _ in 0..rng.usize(..5) {
        let (anywhere, near) = (rng.usize(..=rows), pick(rng, &cuts) + rng.usize(..3));
        cuts.push(pick(rng, &[anywhere, anywhere, anywhere / 512 * 512, near]).min(rows));
    }
    cuts.sort_unstable();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn through_storage(rng: &mut Rng, state: ShardState) -> ShardState {
    match rng.usize(..4) {
        0 => ShardState::from_bytes(&state.to_bytes().unwrap()).unwrap(),
        1 => state.to_arrays().and_then(|(header, payload)| ShardState::from_arrays(&header, &payload)).unwrap(),
        _ => state,
    }
}

fn check(rng: &mut Rng, array: &Array, targets: &[Target]) {
    let cuts = random_cuts(rng, array.rows());
    with_context(&(array, &cuts), || {
        let reduce = |rows: &Range<usize>| array.state_on(rows.clone(), pick(rng, targets), pick(rng, &[1, 2, 3, 8]));
        let mut states: Vec<ShardState> = cuts.iter().map(reduce).collect();
        while states.len() > 1 {
            let [mut into, other] = [(); 2].map(|()| states.swap_remove(rng.usize(..states.len())));
            into.merge(&other).unwrap();
            states.push(through_storage(rng, into));
        }
        assert_eq!(finished(&states[0]), array.expected());
        let uncut = array.state_on(0..array.rows(), pick(rng, targets), 1);
        assert!(states[0].to_bytes() == uncut.to_bytes(), "the stored state depends on the cuts, a target or a plan");
    });
}

/// The chosen GPU targets, or else the interpreter.
#[cfg(feature = "gpu")]
fn gpu_targets() -> Vec<Target> {
    let chosen: Vec<Target> =
        crate::support::settings::targets().into_iter().filter(|target| target.is_gpu()).collect();
    if chosen.is_empty() { vec![Target::GpuInterpreter] } else { chosen }
}

/// Reduces each shard on each GPU, compares its stored state with a CPU's, and finishes them all together.
#[cfg(feature = "gpu")]
fn check_on_gpus(array: &Array, cuts: &[Range<usize>]) {
    for target in gpu_targets() {
        with_context(&(array, cuts, target), || {
            let mut merged = array.state(0..0);
            for rows in cuts {
                let state = array.state_on(rows.clone(), target, 1);
                assert!(state.to_bytes() == array.state(rows.clone()).to_bytes(), "rows {rows:?} differ from a CPU's");
                merged.merge(&state).unwrap();
            }
            assert_eq!(finished(&merged), array.expected());
        });
    }
}

#[cfg(feature = "gpu")]
#[test]
fn a_gpu_stores_the_bytes_of_a_cpu_for_every_reducer() {
    let rng = &mut rng("shards on a GPU");
    for &op in Op::ALL {
        for _ in 0..scaled(2) {
            let with_any_type = || {
                let dtype = pick(rng, DType::ALL);
                random_array(rng, op, dtype, 6000)
            };
            let array = std::iter::repeat_with(with_any_type).flatten().next().unwrap();
            check_on_gpus(&array, &random_cuts(rng, array.rows()));
        }
    }
}

/// Their states hold a key of the element's own width.
#[cfg(feature = "gpu")]
#[test]
fn a_gpu_searches_narrow_elements() {
    let rng = &mut rng("searches on a GPU");
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size() < 4) {
        for (shape, axes) in [(&[5000][..], &[0][..]), (&[700, 5], &[0]), (&[9, 3, 40], &[0, 2])] {
            let (op, data) = (pick(rng, &[Op::ArgMin, Op::ArgMax]), pick(rng, Data::ALL));
            check_on_gpus(&Array::random(rng, problem(op, dtype, shape, axes), data), &[0..3, 3..shape[0]]);
        }
    }
}

/// The outermost run has two axes that do not step as one, and its subtrees start and end within rows.
#[cfg(feature = "gpu")]
#[test]
fn a_gpu_packs_subtrees_that_are_no_slice() {
    let rng = &mut rng("packed shards on a GPU");
    for op in [Op::Sum, Op::MeanVar, Op::Prod] {
        for axes in [&[0, 1][..], &[0, 1, 3]] {
            let mut problem = problem(op, DType::F32, &[300, 7, 2, 2], axes);
            problem.input.strides = vec![4, -1200, 2, 1];
            check_on_gpus(&Array::random(rng, problem, Data::Factors), &[0..50, 50..300]);
        }
    }
}

/// Its blocks start wherever a cut leaves them in the rows.
#[test]
fn a_run_that_is_packed_in_bands() {
    if !runs_huge("shards of a run in bands") {
        return;
    }
    let rng = &mut rng("shards in bands");
    for op in [Op::Sum, Op::MeanVar, Op::LogSumExp] {
        for (shape, strides) in [([40, 3, 3001], [1, 40, 120]), ([6, 5, 20_011], [100_055, 1, 5])] {
            let mut problem = problem(op, DType::F32, &shape, &[0, 1, 2]);
            problem.input.strides = strides.to_vec();
            let array = Array::random(rng, problem, Data::Ordinary);
            check(rng, &array, &fast_targets());
        }
    }
}

#[test]
fn every_reducer_and_type() {
    let rng = &mut rng("shards of every reducer and type");
    for (op, dtype) in sample(rng, with_each_type(Op::ALL)) {
        if let Some(array) = random_array(rng, op, dtype, 6000) {
            check(rng, &array, &cpu_targets());
        }
    }
}

#[test]
fn any_axes_strides_and_cuts() {
    let rng = &mut rng("shards of any shape");
    for _ in 0..scaled(250) {
        let op = if rng.usize(..6) == 0 { pick(rng, &[Op::ArgMax, Op::ArgMin]) } else { pick(rng, &ORDERED) };
        let (dtype, budget) = (pick(rng, &FLOATS), pick(rng, &[20_000, 100_000]));
        let array = random_array(rng, op, dtype, budget).unwrap();
        check(rng, &array, &fast_targets());
    }
}

#[test]
fn large_shards_in_each_kind_of_plan() {
    if !runs_huge("shards of a million elements") {
        return;
    }
    let rng = &mut rng("large shards");
    let shapes: [(&[usize], &[isize]); 7] = [
        (&[1_200_001], &[0]),
        (&[300_001, 3], &[0]),
        (&[1700, 700], &[0]),
        (&[70, 9000], &[1]),
        (&[3, 300_000], &[0, 1]),
        (&[2100, 2, 130], &[0, 2]),
        (&[9000, 40, 2], &[0, 2]),
    ];
    for (shape, axes) in shapes {
        let mut array = Array::random(rng, problem(Op::Sum, DType::F32, shape, axes), Data::Ordinary);
        for op in [Op::Sum, Op::MeanVar, Op::LogSumExp, Op::ArgMax] {
            array.problem.op = op;
            check(rng, &array, &fast_targets());
        }
    }
}

#[test]
fn a_stream_can_be_finished_after_any_chunk() {
    let rng = &mut rng("streams");
    for op in sample(rng, [Op::Sum, Op::MeanVar, Op::LogSumExp, Op::ArgMin]) {
        for (inner, axes) in [(&[3][..], &[0][..]), (&[2, 3], &[0, 2])] {
            let shaped = |rows: usize| problem(op, DType::F32, &[&[rows], inner].concat(), axes);
            let array = Array::random(rng, shaped(3000), Data::Ordinary);
            let mut state = array.state(0..0);
            while state.end() < array.rows() {
                let end = array.rows().min(state.end() + pick(rng, &[1, 1, 7, 100, 512, 700]));
                let (chunk, bytes) = array.part(state.end()..end);
                state.append(&chunk, Input::from_bytes(DType::F32, bytes)).unwrap();
                let so_far = Array { problem: shaped(end), bytes: array.bytes.clone() };
                with_context(&so_far, || assert_eq!(finished(&state), so_far.expected()));
            }
        }
    }
}

#[test]
fn a_state_has_one_entry_for_each_largest_subtree() {
    let array = Array::random(&mut rng("entries"), problem(Op::Sum, DType::F32, &[33_000], &[0]), Data::Ordinary);
    let floats = |state: &ShardState| state.to_arrays().unwrap().1.len() / 4;
    // 12 elements, subtrees of 1, 2, 4 and 2 blocks, and the lanes of 80 elements.
    assert_eq!(floats(&array.state(500..5200)), 12 + 4 + 32);
    let mut state = array.state(0..0);
    for blocks in 1..=64usize {
        let start = (blocks - 1) * 512;
        state.merge(&array.state(start + 300..start + 512)).unwrap();
        state.merge(&array.state(start..start + 300)).unwrap();
        assert_eq!(floats(&state), blocks.count_ones() as usize);
    }
}

#[test]
fn far_offsets_keep_their_indices_and_alignment() {
    let (far, elements) = (1usize << 40, [1f32, 9., 3., 9.]);
    let mut state = Shard::new(&Reduce::new(Op::ArgMax, DType::F32, &[2, 2]), far).reduce(&elements).unwrap();
    let (_, payload) = state.to_arrays().unwrap();
    assert_eq!(payload[8..], (2 * far as i64 + 1).to_le_bytes());
    state.append(&Reduce::new(Op::ArgMax, DType::F32, &[1, 2]), &[0f32, 10.]).unwrap();
    assert_eq!(state.to_arrays().unwrap().1[8..], (2 * far as i64 + 5).to_le_bytes());

    let ones = Reduce::new(Op::Sum, DType::F32, &[2048]).strides(&[0]);
    let (_, payload) = Shard::new(&ones, far - 512).reduce(&[1f32]).unwrap().to_arrays().unwrap();
    assert_eq!(payload, [512f32, 1024., 512.].map(f32::to_le_bytes).concat());
}

#[test]
fn arrays_without_elements_finish_as_reduce_does() {
    let shapes: [(&[usize], &[isize]); 4] =
        [(&[0, 3], &[0]), (&[700, 0], &[0]), (&[9, 0], &[0, 1]), (&[9, 2, 0], &[0, 2])];
    for (shape, axes) in shapes {
        for op in [Op::Sum, Op::Max, Op::MeanVar, Op::LogSumExp] {
            let array = Array { problem: problem(op, DType::F32, shape, axes), bytes: Vec::new() };
            check(&mut rng("no elements"), &array, &cpu_targets());
        }
    }
}

#[test]
fn a_shard_reads_nothing_beside_its_elements() {
    let (rng, mut pages) = (&mut rng("guarded shards"), Guarded::new(1 << 20));
    for _ in 0..scaled(40) {
        let (op, dtype) = (pick(rng, &ORDERED), pick(rng, &FLOATS));
        let array = random_array(rng, op, dtype, 10_000).unwrap();
        let rows = rng.usize(..=array.rows() / 3)..array.rows();
        let (reduce, bytes) = array.part(rows.clone());
        let guarded = pages.at(pick(rng, &[Edge::Start, Edge::End]), bytes.len());
        guarded.copy_from_slice(bytes);
        let reduce = reduce.target(pick(rng, &fast_targets()));
        let state = Shard::new(&reduce, rows.start).reduce(Input::from_bytes(dtype, guarded)).unwrap();
        with_context(&array, || assert!(state.to_bytes() == array.state(rows).to_bytes()));
    }
}

#[test]
fn a_shard_shares_one_row_among_the_threads_of_a_pool() {
    let array = Array::random(&mut rng("pool"), problem(Op::LogSumExp, DType::F64, &[300_000], &[0]), Data::Ordinary);
    let ((reduce, bytes), pool) = (array.part(77..300_000), Serial::new());
    let reduce = reduce.threads(4).target(fast_targets()[0]);
    let mut state = Shard::new(&reduce, 77).pool(&pool).reduce(Input::from_bytes(DType::F64, bytes)).unwrap();
    assert!(pool.uses() > 0);
    state.merge(&array.state(0..77)).unwrap();
    assert_eq!(finished(&state), array.expected());
}

#[test]
fn the_callers_floating_point_mode_changes_nothing() {
    let rng = &mut rng("modes");
    for (op, data) in [(Op::Sum, Data::Tiny), (Op::MeanVar, Data::Ordinary)] {
        let array = Array::random(rng, problem(op, DType::F32, &[2100, 2], &[0]), data);
        for &(name, mode) in ODD_MODES {
            let results = within(mode, || {
                let mut state = array.state(0..700);
                state.merge(&array.state(700..2100)).unwrap();
                finished(&state)
            });
            assert_eq!(results, array.expected(), "{name}");
        }
    }
}
