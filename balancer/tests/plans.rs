//! Tensor plans, judged by their model: who gets which work, and how much scratch that takes.

mod workloads;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use foldsmith_balancer::{BLOCK, Machine, Plan, Schedule, for_each_box};
use workloads::{Case, table, traits};

const MIB: usize = 1 << 20;
/// Elements for each thread that are plenty: tens of microseconds of work.
const AMPLE: usize = 1 << 17;
/// How much more than an even share the busiest thread may get.
const IMBALANCE: f64 = 1.5;

fn machine(threads: usize) -> Machine {
    Machine { threads, vector_bytes: 32 }
}

fn shape(case: &Case) -> Vec<usize> {
    case.axes.iter().map(|axis| axis.len).collect()
}

fn elements(case: &Case) -> usize {
    case.axes.iter().map(|axis| axis.len).product()
}

/// Up to 2^32 elements, row-major or transposed.
fn random_case(rng: &mut Rng) -> Case {
    let weights: Vec<f64> = (0..rng.usize(1..=5)).map(|_| rng.f64()).collect();
    let bits = rng.f64() * 32.0 / weights.iter().sum::<f64>();
    let shape: Vec<usize> = weights.iter().map(|weight| (weight * bits).exp2() as usize).collect();
    let reduced: Vec<usize> = (0..shape.len()).filter(|_| rng.bool()).collect();
    let op = rng.choice(["sum", "l2", "max", "argmax", "mean_var", "logsumexp"]).unwrap();
    let mut case = Case::new(op, traits(op, rng.choice(["f16", "f32", "f64"]).unwrap()), &shape, &reduced);
    case.memory_order = rng.u8(..4) == 0;
    if rng.u8(..3) == 0 {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        order.into_iter().fold(1, |stride, axis| {
            case.axes[axis].stride = Some(if rng.u8(..4) == 0 { -stride } else { stride });
            stride * shape[axis] as isize
        });
    }
    case
}

fn table_plans() -> impl Iterator<Item = (Case, Machine)> {
    table().into_iter().flat_map(|case| (1..=512).map(move |threads| (case.clone(), machine(threads))))
}

fn random_plans() -> impl Iterator<Item = (Case, Machine)> {
    let mut rng = Rng::with_seed(0);
    (0..10_000).map(move |_| {
        let threads = (rng.f64() * 9.0).exp2().round() as usize;
        (random_case(&mut rng), Machine { threads, vector_bytes: 16 << rng.u8(..3) })
    })
}

fn label(case: &Case, machine: Machine) -> String {
    let reduced: Vec<_> = (0..case.axes.len()).filter(|&axis| case.axes[axis].reduced).collect();
    let strides: Vec<_> = case.axes.iter().filter_map(|axis| axis.stride).collect();
    let (name, bytes, order) = (case.name, case.traits.element.word_bytes, case.memory_order);
    format!(
        "{name} of {bytes}-byte {:?} over {reduced:?}, strides {strides:?}, memory order {order}, {machine:?}",
        shape(case)
    )
}

fn tasks(schedule: &Schedule) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    (0..schedule.tasks()).map(|task| schedule.task(task))
}

/// The busiest thread's part of a phase, if no thread takes over another's slices.
fn largest_share(schedule: &Schedule) -> f64 {
    let work = |(results, units): (Range<usize>, Range<usize>)| {
        results.len() * (schedule.run_len.min(units.end * schedule.unit) - units.start * schedule.unit)
    };
    let mut of_threads = vec![0; schedule.balance.threads()];
    tasks(schedule).enumerate().for_each(|(number, task)| of_threads[number / schedule.slices] += work(task));
    of_threads.into_iter().max().unwrap() as f64 / (schedule.results * schedule.run_len) as f64
}

/// Panics with the worst of the cases whose measure is over `limit`.
fn assert_at_most(limit: f64, measures: impl Iterator<Item = (f64, Case, Machine)>) {
    let mut measures: Vec<_> = measures.collect();
    let total = measures.len();
    assert!(total > 1000, "only {total} cases count");
    measures.retain(|(measure, ..)| *measure > limit);
    measures.sort_by(|a, b| b.0.total_cmp(&a.0));
    let count = measures.len();
    measures.dedup_by(|a, b| a.1.axes == b.1.axes);
    let worst: Vec<_> = measures
        .iter()
        .take(12)
        .map(|(measure, case, machine)| format!("{measure:.2}: {}", label(case, *machine)))
        .collect();
    assert!(count == 0, "{count} of {total} are over {limit}:\n{}", worst.join("\n"));
}

fn assert_balanced(plans: impl Iterator<Item = (Case, Machine)>) {
    let ample = plans.filter(|(case, machine)| elements(case) >= AMPLE * machine.threads);
    let imbalance = |(case, machine): (Case, Machine)| {
        // The first phase reads the whole input, and a second one only a few states.
        let schedule = case.plan(machine).phases[0].schedule(&shape(&case));
        (largest_share(&schedule) * machine.threads as f64, case, machine)
    };
    assert_at_most(IMBALANCE, ample.map(imbalance));
}

#[test]
fn the_table_is_balanced_on_1_to_512_threads() {
    assert_balanced(table_plans());
}

#[test]
fn random_problems_are_balanced() {
    assert_balanced(random_plans());
}

#[test]
fn scratch_is_within_a_mebibyte_a_thread_or_two_percent_of_the_input() {
    let part_of_limit = |(case, machine): (Case, Machine)| {
        let plan = case.plan(machine);
        assert!((1..=machine.threads).contains(&plan.threads), "{}", label(&case, machine));
        let limit = (plan.threads * MIB).max(elements(&case) * case.traits.element.word_bytes / 50);
        (plan.scratch_bytes() as f64 / limit as f64, case, machine)
    };
    assert_at_most(1.0, table_plans().chain(random_plans()).map(part_of_limit));
}

fn assert_tiles(mut ranges: Vec<Range<usize>>, len: usize, label: &str) {
    ranges.sort_by_key(|range| range.start);
    let next = |end: usize, range: &Range<usize>| (range.start == end && !range.is_empty()).then_some(range.end);
    assert_eq!(ranges.iter().try_fold(0, next), Some(len), "{ranges:?} in {label}");
}

/// Every unit of every result has one owner, units are aligned subtrees, and their states fit what was booked.
fn assert_sound(case: &Case, plan: &Plan, shape: &[usize], label: &str) {
    let kept = case.axes.iter().zip(shape).filter(|(axis, _)| !axis.reduced);
    let schedules: Vec<_> = plan.phases.iter().map(|phase| phase.schedule(shape)).collect();
    assert_eq!(
        schedules[0].dims.iter().map(|dim| dim.len as usize).product::<usize>(),
        shape.iter().product(),
        "{label}"
    );
    assert_eq!(schedules[schedules.len() - 1].results, kept.map(|(_, len)| len).product(), "{label}");

    for (phase, schedule) in plan.phases.iter().zip(&schedules) {
        assert!(schedule.balance.threads() <= plan.threads, "{label}");
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        tasks(schedule)
            .for_each(|(results, units)| groups.entry((results.start, results.end)).or_default().push(units));
        assert_tiles(groups.keys().map(|&(start, end)| start..end).collect(), schedule.results, label);
        groups.into_values().for_each(|units| assert_tiles(units, schedule.run_len.div_ceil(schedule.unit), label));

        for (tier, tile) in phase.tiers.iter().zip(&schedule.tiles) {
            assert!(case.traits.exact || tier.block == BLOCK, "{label}");
            assert!(is_subtree(tile.chunk, tier.block), "{label}");
        }
        assert!(is_subtree(schedule.unit, phase.outermost().block), "{label}");
        if schedule.balance.threads_per_group > 1 {
            let partials = case.traits.state.words * schedule.partials_pitch;
            assert!(phase.may_split && plan.partials_offset + partials <= plan.scratch_bytes(), "{label}");
        }
    }
}

fn is_subtree(elements: usize, block: usize) -> bool {
    elements.is_multiple_of(block) && (elements / block).is_power_of_two()
}

#[test]
fn work_is_covered_once_and_split_only_at_subtrees() {
    for (case, machine) in table_plans().chain(random_plans()) {
        assert_sound(&case, &case.plan(machine), &shape(&case), &label(&case, machine));
    }
}

#[test]
fn a_dynamic_plan_is_sound_for_smaller_shapes() {
    let mut rng = Rng::with_seed(1);
    for (mut case, machine) in random_plans() {
        case.axes.iter_mut().for_each(|axis| axis.dynamic = rng.bool());
        let plan = case.plan(machine);
        let smaller = case
            .axes
            .iter()
            .map(|axis| if axis.dynamic { (axis.len as f64).powf(rng.f64()) as usize } else { axis.len });
        for shape in [smaller.collect(), shape(&case)] {
            assert_sound(&case, &plan, &shape, &format!("{shape:?} of {:?}, {}", case.axes, label(&case, machine)));
        }
    }
}

/// Threads that share the columns of a narrow matrix fetch each other's cache lines, and are slower than one thread.
#[test]
fn threads_share_the_rows_of_a_narrow_matrix() {
    let kinds = [
        ("max", "f16", [2000, 512]),
        ("max", "f32", [2000, 200]),
        ("sum", "f32", [2000, 256]),
        ("argmax", "u8", [8000, 128]),
    ];
    for (op, dtype, [least_rows, columns]) in kinds {
        for shape in (least_rows..4 * least_rows).step_by(50).map(|rows| [rows, columns]) {
            let plan = Case::new(op, traits(op, dtype), &shape, &[0]).plan(machine(2));
            let balance = plan.phases[0].schedule(&shape).balance;
            assert_eq!((balance.groups, balance.threads_per_group), (1, 2), "{op} of {dtype} {shape:?}");
        }
    }
}

#[test]
fn small_problems_stay_on_one_thread() {
    let small = random_plans().filter(|(case, _)| elements(case) <= 256);
    assert_at_most(1.0, small.map(|(case, machine)| (case.plan(machine).threads as f64, case, machine)));
    for (shape, reduced) in [([1, 4096], 1), ([64, 64], 1), ([64, 64], 0)] {
        assert_eq!(
            Case::new("sum", traits("sum", "f32"), &shape, &[reduced]).plan(machine(512)).threads,
            1,
            "{shape:?}"
        );
    }
}

/// The lengths and input steps of the first phase's loops.
fn loops(op: &str, shape: &[usize], strides: &[isize], reduced: &[usize], memory_order: bool) -> Vec<(isize, isize)> {
    let mut case = Case { memory_order, ..Case::new("loops", traits(op, "f32"), shape, reduced) };
    case.axes.iter_mut().zip(strides).for_each(|(axis, &stride)| axis.stride = Some(stride));
    case.plan(machine(1)).phases[0].dims.iter().map(|dim| dim.at(shape)).map(|dim| (dim.len, dim.input)).collect()
}

#[test]
fn neighbours_fuse_and_axes_of_length_one_vanish() {
    assert_eq!(loops("sum", &[4, 5, 6, 7], &[], &[2, 3], false), [(20, 42), (42, 1)]);
    assert_eq!(loops("sum", &[4, 5, 6, 7], &[], &[0, 1], false), [(42, 1), (20, 42)]);
    assert_eq!(loops("sum", &[1, 4, 1, 5, 1], &[9, 5, 9, 1, 9], &[1, 2, 3], false), [(20, 1)]);
    assert_eq!(loops("sum", &[4, 5], &[], &[], false), [(20, 1), (1, 1)]);
    assert_eq!(loops("sum", &[4, 5], &[8, 1], &[0, 1], false), [(4, 8), (5, 1)]);
}

#[test]
fn reduced_axes_move_only_where_the_bits_allow() {
    let transposed = |op, memory_order| loops(op, &[4, 5], &[1, 4], &[0, 1], memory_order);
    assert_eq!(transposed("sum", false), [(4, 1), (5, 4)]);
    assert_eq!(transposed("sum", true), [(20, 1)]);
    assert_eq!(transposed("max", false), [(20, 1)]);
    assert_eq!(loops("argmax", &[40, 5], &[1, 40], &[0, 1], false), [(5, 40), (40, 1)]);

    let reversed = |op| loops(op, &[4, 50], &[-50, -1], &[1], false);
    assert_eq!(reversed("sum"), [(4, 50), (50, -1)]);
    assert_eq!(reversed("max"), [(4, 50), (50, 1)]);
    assert_eq!(reversed("argmax"), [(4, 50), (50, -1)]);
}

#[test]
fn a_kept_axis_ends_a_run_even_at_length_one() {
    let runs = |op, shape: &[usize]| -> Vec<usize> {
        let plan = Case::new("runs", traits(op, "f32"), shape, &[0, 2, 3]).plan(machine(1));
        let schedules = plan.phases.iter().map(|phase| (phase, phase.schedule(shape).dims));
        schedules.flat_map(|(phase, dims)| phase.tiers.iter().map(move |tier| tier.run_len(&dims))).collect()
    };
    assert_eq!(runs("sum", &[16, 8, 5, 7]), [35, 16]);
    assert_eq!(runs("sum", &[16, 1, 5, 7]), [35, 16]);
    assert_eq!(runs("sum", &[16, 1 << 20, 5, 7]), [35, 16]);
    assert_eq!(runs("max", &[16, 1, 5, 7]), [560]);
}

#[test]
fn boxes_hold_exactly_the_positions_in_order() {
    for lens in [&[][..], &[1], &[7], &[3, 4], &[2, 1, 5], &[3, 3, 3], &[2, 3, 2, 3]] {
        let len: usize = lens.iter().product();
        for positions in (0..=len).flat_map(|end| (0..=end).map(move |start| start..end)) {
            let (mut found, mut boxes) = (Vec::new(), 0);
            for_each_box(lens, positions.clone(), |extent| {
                assert!(extent.iter().zip(lens).all(|(range, &len)| !range.is_empty() && range.end <= len));
                let inward = |outer: Vec<usize>, (range, len): (&Range<usize>, &usize)| {
                    outer.into_iter().flat_map(|outer| range.clone().map(move |inner| outer * len + inner)).collect()
                };
                found.extend(extent.iter().zip(lens).fold(vec![0], inward));
                boxes += 1;
            });
            assert_eq!(found, positions.clone().collect::<Vec<_>>(), "in {lens:?}");
            assert!(boxes <= (2 * lens.len()).max(1), "{boxes} boxes for {positions:?} in {lens:?}");
        }
    }
}
