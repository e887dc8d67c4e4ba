//! Brings both sides' values to a thread, a stage at a time, and steps its folds through them.

use foldsmith_balancer::contraction::WindowLoop;
use foldsmith_balancer::{BLOCK, LANES};
use foldsmith_jit::scalar::{Scalar, Type};

use super::lines::{Line, Loaded, Loop};
use super::{Contract, Job};
use crate::ir::{Packet, Tuple, Value, Variable};

const SIDES: [Loop; 2] = [Loop::M, Loop::N];

/// Where a stage starts.
#[derive(Clone, Copy)]
struct Position<'b> {
    /// The first element of the workgroup's blocks.
    block: Value<'b>,
    /// How many lanes each thread has finished there, as a `U32`.
    turn: Value<'b>,
    /// How many steps of this lane.
    step: Value<'b>,
}

/// For each side: for each of the thread's points along it, the values of each of its adjacent lanes.
type StepValues<'b> = [Vec<Vec<Tuple<'b>>>; 2];

pub(super) struct Stages<'a, 'b> {
    job: &'a Job<'a, 'b>,
    /// No row has an element from here on.
    end: Value<'b>,
    /// Each of the thread's rows has all elements before this.
    common_end: Value<'b>,
    source: Source<'a, 'b>,
}

enum Source<'a, 'b> {
    /// The lines of each side that the thread loads in each step, and whether they lie along `k`.
    Operands([(Vec<Line<'a, 'b>>, bool); 2]),
    Shared(Box<SharedStages<'a, 'b>>),
}

/// Two halves of workgroup memory. The next stage is loaded while one is read, and is then stored in the other.
///
/// A half holds each word of each side in a plane of its own. A plane has a row for each step and member, and a column for
/// each point of the tile's side.
struct SharedStages<'a, 'b> {
    /// Where the half that is being read starts.
    current: Variable<'b>,
    half: usize,
    sides: [SharedSide<'a, 'b>; 2],
}

struct SharedSide<'a, 'b> {
    /// Values of the side's types, which tell how words become values.
    like: Packet<'b>,
    /// Where its first plane starts in a half.
    start: usize,
    /// The points of the tile along the side.
    len: usize,
    is_along_k: bool,
    /// The points in each line that a thread copies.
    width: usize,
    copies: Vec<Copy<'a, 'b>>,
    /// The steps from a copy to its repetition. Repeating keeps few addresses in registers.
    period: usize,
}

/// A line that the thread copies into each stage, once in each period.
struct Copy<'a, 'b> {
    line: Line<'a, 'b>,
    /// How far along `k` it lies from the stage's first element.
    distance: Value<'b>,
    /// Where it goes in a plane.
    place: Value<'b>,
    /// False in the threads for which a small stage has no line left.
    exists: Value<'b>,
}

impl<'a, 'b> Stages<'a, 'b> {
    /// Prepares to read the elements from `first` to `end`.
    pub fn start(job: &'a Job<'a, 'b>, first: Value<'b>, end: Value<'b>) -> Self {
        let source = if job.spec.layout.is_staged {
            Source::Shared(Box::new(SharedStages::new(job)))
        } else {
            Source::Operands([0, 1].map(|side| Self::own_lines(job, side)))
        };
        let mut stages = Self { job, end, common_end: end, source };
        stages.common_end = stages.row_ends().into_iter().fold(end, Value::min);
        if let Source::Shared(shared) = &stages.source {
            let zero = job.b.thread().number(0);
            let loaded = stages.load_copies(shared, Position { block: first, turn: zero, step: first.number(0) });
            shared.store(job, &loaded, zero);
        }
        stages
    }

    /// Where the half of workgroup memory starts that holds no stage.
    pub fn free_memory(&self) -> Value<'b> {
        match &self.source {
            Source::Operands(_) => self.job.b.thread().number(0),
            Source::Shared(shared) => shared.current.get() ^ shared.half,
        }
    }

    fn own_lines(job: &'a Job<'a, 'b>, side: usize) -> (Vec<Line<'a, 'b>>, bool) {
        let (spec, matrices) = (job.spec, &job.opened.matrices);
        let (results, vector) = (spec.layout.results[side], spec.layout.vector);
        let line = |result: usize, along: Loop, len: usize| {
            let mut first = job.corner;
            first[side] = first[side] + job.place(side, job.team[side], job.member.number(result)).resize(spec.index);
            matrices.line(&spec.sides[side], &job.matrix.1, first, along, len)
        };
        if spec.lie_along_k[side] {
            ((0..results).map(|result| line(result, Loop::K, vector)).collect(), true)
        } else {
            (vec![line(0, SIDES[side], results)], false)
        }
    }

    /// Where each of the thread's rows ends. It is empty unless they have windows.
    fn row_ends(&self) -> Tuple<'b> {
        let job = self.job;
        let rows = if let Some((WindowLoop::K, ..)) = job.spec.window { job.spec.layout.results[0] } else { 0 };
        let row = |result| job.corner[0] + job.place(0, job.team[0], job.member.number(result)).resize(job.spec.index);
        (0..rows).map(|result| job.window(row(result))[1]).collect()
    }

    /// The first element of a stage, which is that of the first member.
    fn first_element(&self, at: Position<'b>) -> Value<'b> {
        let layout = &self.job.spec.layout;
        // Lanes take turns in the order of their reversed bits, which makes folding by halves a binary counter.
        let bit = |bit: u8| ((at.turn >> bit) & 1) * ((LANES / 2) >> bit);
        let lane = (0..layout.turns().ilog2() as u8).map(bit).fold(at.turn.number(0), |lane, bit| lane + bit);
        at.block + at.step * LANES + lane.resize(at.block.ty())
    }

    /// The folds of the thread's elements in one turn of the block that starts at `block`.
    pub fn fold_lane(&self, block: Value<'b>, turn: Value<'b>) -> Tuple<'b> {
        let (b, Contract { layout, reducer, .. }) = (self.job.b, self.job.spec);
        let identity =
            b.constants(&reducer.passes[0].identity).repeat(layout.results[0] * layout.results[1] * layout.vector);
        let (len, folds) = ((self.end.max(block) - block).min(BLOCK), b.variables(&identity));
        let run_stage = |step: Value<'b>, before: &[Value<'b>]| {
            let next_step = step + layout.steps;
            let ends_lane = next_step.eq(layout.steps * layout.stages) | len.le(next_step * LANES);
            self.run_stage(Position { block, turn, step }, ends_lane, before, &folds);
            ends_lane
        };
        if layout.is_staged {
            // A loop would copy every fold from register to register, which costs as much as two steps.
            run_stage(block.number(0), &identity);
            for step in (1..layout.stages).map(|stage| block.number(stage * layout.steps)) {
                b.when((step * LANES).lt(len), || _ = run_stage(step, &Variable::get_all(&folds)));
            }
        } else {
            let step = b.variable(block.number(0));
            b.repeat_until(|| {
                let ends_lane = run_stage(step.get(), &Variable::get_all(&folds));
                step.set(step.get() + layout.steps);
                ends_lane
            });
        }
        Variable::get_all(&folds)
    }

    /// Steps the folds `before` through the stage at `at`, and leaves them in `folds`.
    fn run_stage(&self, at: Position<'b>, ends_lane: Value<'b>, before: &[Value<'b>], folds: &[Variable<'b>]) {
        let (b, layout) = (self.job.b, &self.job.spec.layout);
        let (block, member) = self.job.member.div_rem(layout.members);
        let k = self.first_element(at) + (block * BLOCK + member * layout.vector).resize(at.block.ty());
        let is_whole = (k + ((layout.steps - 1) * LANES + layout.vector)).le(self.common_end);
        match &self.source {
            Source::Operands(lines) => {
                let step =
                    |is_guarded| Variable::set_all(folds, &self.step_from_operands(lines, k, before, is_guarded));
                b.branch(is_whole, || step(false), || step(true));
            }
            Source::Shared(shared) => {
                let ends_block = ends_lane & at.turn.eq(layout.turns() - 1);
                let next = Position {
                    block: ends_block.select(at.block + BLOCK, at.block),
                    turn: ends_lane.select((at.turn + 1) & (layout.turns() - 1), at.turn),
                    step: ends_lane.select(at.step.number(0), at.step + layout.steps),
                };
                let loaded = self.load_copies(shared, next);
                b.issue_loads();
                self.step_from_shared(shared, k, is_whole, before, folds);
                let other = shared.current.get() ^ shared.half;
                shared.store(self.job, &loaded, other);
                shared.current.set(other);
            }
        }
    }

    fn step_from_operands(
        &self,
        lines: &[(Vec<Line<'a, 'b>>, bool); 2],
        k: Value<'b>,
        folds: &[Value<'b>],
        is_guarded: bool,
    ) -> Tuple<'b> {
        let (b, layout, matrices) = (self.job.b, &self.job.spec.layout, &self.job.opened.matrices);
        let exists = |further: usize| b.truth(!is_guarded) | (k + further).lt(self.end);
        let load = |side: usize, step: usize| -> Vec<Loaded<'b>> {
            match &lines[side] {
                (lines, true) => lines.iter().map(|line| matrices.load(line, k, step * LANES, exists)).collect(),
                (lines, false) => {
                    (0..layout.vector).map(|lane| matrices.load(&lines[0], k, step * LANES + lane, exists)).collect()
                }
            }
        };
        let values = |side: usize, loaded: &[Loaded<'b>]| {
            let value = |result: usize, lane: usize| match &lines[side] {
                (lines, true) => matrices.evaluate(&lines[result], &loaded[result], lane, &[]),
                (lines, false) => matrices.evaluate(&lines[0], &loaded[lane], result, &[]),
            };
            (0..layout.results[side])
                .map(|result| (0..layout.vector).map(|lane| value(result, lane)).collect())
                .collect()
        };
        // The side of `n` comes from memory, so all its loads are put in flight. The few rows come from the cache.
        let of_n: Vec<_> = (0..layout.steps).map(|step| load(1, step)).collect();
        b.issue_loads();
        let mut stepped = folds.to_vec();
        for (step, of_n) in of_n.iter().enumerate() {
            let values = [values(0, &load(0, step)), values(1, of_n)];
            stepped = self.step(&stepped, &values, is_guarded.then(|| k + step * LANES));
        }
        stepped
    }

    fn step_from_shared(
        &self,
        shared: &SharedStages<'a, 'b>,
        k: Value<'b>,
        is_whole: Value<'b>,
        before: &[Value<'b>],
        folds: &[Variable<'b>],
    ) {
        let (b, job, steps) = (self.job.b, self.job, self.job.spec.layout.steps);
        let (half, zero) = (shared.current.get(), job.member.number(0));
        let all_steps = || {
            let step = |folds: Tuple<'b>, step| self.step(&folds, &shared.values(job, half, zero, step), None);
            Variable::set_all(folds, &(0..steps).fold(before.to_vec(), step));
        };
        let steps_that_exist = || {
            Variable::set_all(folds, before);
            let step = b.variable(zero);
            let element = || k + (step.get() * LANES).resize(k.ty());
            b.repeat_while(
                || step.get().lt(steps) & element().lt(self.end),
                || {
                    let is_ragged = matches!(job.spec.window, Some((WindowLoop::K, ..)));
                    let values = shared.values(job, half, step.get(), 0);
                    Variable::set_all(folds, &self.step(&Variable::get_all(folds), &values, is_ragged.then(element)));
                    step.set(step.get() + 1);
                },
            );
        };
        b.branch(is_whole, all_steps, steps_that_exist);
    }

    /// One step of every fold. If the index `k` of the first lane's element is given, rows that lack an element skip it.
    fn step(&self, folds: &[Value<'b>], [of_m, of_n]: &StepValues<'b>, k: Option<Value<'b>>) -> Tuple<'b> {
        let (b, pass) = (self.job.b, &self.job.spec.reducer.passes[0]);
        let (ends, words) = (k.map(|_| self.row_ends()).unwrap_or_default(), pass.identity.len());
        let mut folds = folds.to_vec();
        let (rows, columns) = (of_m.len(), of_n.len());
        // Going to and fro, each step shares a register with the one before, which spares conflicts between their banks.
        let place =
            |column: usize, along: usize| (if column.is_multiple_of(2) { along } else { rows - 1 - along }, column);
        for (row, column) in (0..columns).flat_map(|column| (0..rows).map(move |along| place(column, along))) {
            let end = ends.get(row).map_or(self.end, |&own| own.min(self.end));
            for (lane, (of_m, of_n)) in of_m[row].iter().zip(&of_n[column]).enumerate() {
                let fold =
                    &mut folds[((row * columns + column) * self.job.spec.layout.vector + lane) * words..][..words];
                let exists = k.map_or(b.truth(true), |k| (k + lane).lt(end));
                fold.copy_from_slice(&exists.select_all(&b.call(&pass.step, &[fold, &of_m[..], of_n].concat()), fold));
            }
        }
        folds
    }

    /// Starts to load the thread's share of the stage at `at`.
    fn load_copies(&self, shared: &SharedStages<'a, 'b>, at: Position<'b>) -> [Vec<Loaded<'b>>; 2] {
        let (first, matrices) = (self.first_element(at), &self.job.opened.matrices);
        let load = |(copy, step): (&Copy<'a, 'b>, usize)| {
            let k = first + copy.distance;
            matrices.load(&copy.line, k, step * LANES, |further| copy.exists & (k + further).lt(self.end))
        };
        shared.sides.each_ref().map(|side| side.all_copies(self.job.spec.layout.steps).map(load).collect())
    }
}

impl<'a, 'b> SharedStages<'a, 'b> {
    fn new(job: &'a Job<'a, 'b>) -> Self {
        let (b, layout) = (job.b, &job.spec.layout);
        let of_m = SharedSide::new(job, 0, 0);
        let size = |side: &SharedSide| side.like.words.len() * side.len * layout.members * layout.steps;
        let of_n = SharedSide::new(job, 1, size(&of_m));
        let half = (size(&of_m) + size(&of_n)).max(super::Exchange::words(job.spec)).next_multiple_of(4);
        b.reserve_shared(2 * half);
        // A job before this one may still be reading.
        b.barrier();
        Self { current: b.variable(b.thread().number(0)), half, sides: [of_m, of_n] }
    }

    /// Computes the values of a stage, stores them in the half that starts at `half`, and waits for all threads to.
    fn store(&self, job: &Job<'a, 'b>, loaded: &[Vec<Loaded<'b>>; 2], half: Value<'b>) {
        let (b, layout) = (job.b, &job.spec.layout);
        for (side, loaded) in self.sides.iter().zip(loaded) {
            let step_len = side.len * layout.members;
            for ((copy, step), loaded) in side.all_copies(layout.steps).zip(loaded) {
                let words = |point| Packet::of(&job.opened.matrices.evaluate(&copy.line, loaded, point, &[])).words;
                let points: Vec<Tuple> = (0..side.width).map(words).collect();
                let (together, distance) = if side.is_along_k { (1, side.len) } else { (side.width.min(4), 1) };
                b.when(copy.exists, || {
                    for word in 0..side.like.words.len() {
                        for (first, points) in (0..).step_by(together).zip(points.chunks(together)) {
                            let words: Tuple = points.iter().map(|point| point[word]).collect();
                            let offset = side.start + (word * layout.steps + step) * step_len + first * distance;
                            b.store_shared_words(half + copy.place, offset, &words);
                        }
                    }
                });
            }
        }
        b.barrier();
    }

    /// The thread's values for step number `step + further` of the stage in `half`.
    fn values(&self, job: &Job<'a, 'b>, half: Value<'b>, step: Value<'b>, further: usize) -> StepValues<'b> {
        let layout = &job.spec.layout;
        [0, 1].map(|number| {
            let (side, adjacent) = (&self.sides[number], layout.adjacent()[number]);
            let (step_len, mut values) = (side.len * layout.members, Vec::new());
            for first in (0..layout.results[number]).step_by(adjacent) {
                let point = job.place(number, job.team[number], step.number(first));
                let index = half + side.place(layout.members, job.member, point) + step * step_len;
                let load = |word| {
                    job.b.load_shared_words(index, side.start + (word * layout.steps + further) * step_len, adjacent)
                };
                let planes: Vec<Tuple> = (0..side.like.words.len()).map(load).collect();
                let of_point = |point: usize| {
                    vec![side.like.clone().through(|_| planes.iter().map(|plane| plane[point]).collect())]
                };
                values.extend((0..adjacent).map(of_point));
            }
            values
        })
    }
}

impl<'a, 'b> SharedSide<'a, 'b> {
    fn new(job: &'a Job<'a, 'b>, number: usize, start: usize) -> Self {
        let (b, spec, matrices) = (job.b, job.spec, &job.opened.matrices);
        let (function, is_along_k, len) = (&spec.sides[number], spec.lie_along_k[number], spec.layout.tile()[number]);
        let (members, points) = (spec.layout.members, len * spec.layout.members * spec.layout.steps);
        let (along, longest) = if is_along_k { (Loop::K, members) } else { (SIDES[number], len) };
        let width = matrices.widest(function, along).min(longest).min((points / b.threads()).max(1));
        let zero = |ty: Type| b.constant(Scalar::from_bits(ty, 0));
        let like = Packet::of(&function.function.result_types().into_iter().map(zero).collect::<Tuple>());
        let in_a_step = len * members / width;
        let mut side =
            Self { like, start, len, is_along_k, width, copies: Vec::new(), period: b.threads().div_ceil(in_a_step) };

        // Neighbouring threads take neighbouring memory.
        for first in (0..in_a_step).step_by(b.threads()) {
            let line = b.thread() + first;
            let (rest, near) = line.div_rem(longest / width);
            let (step, far) = rest.div_rem(if is_along_k { len } else { members });
            let (point, member) = if is_along_k { (far, near * width) } else { (near * width, far) };
            let mut corner = job.corner;
            corner[number] = corner[number] + point.resize(spec.index);
            side.copies.push(Copy {
                line: matrices.line(function, &job.matrix.1, corner, along, width),
                distance: (step * LANES + member).resize(spec.index),
                place: step * (members * len) + side.place(members, member, point),
                exists: b.truth(points / width >= b.threads()) | line.lt(points / width),
            });
        }
        side
    }

    /// Each copy with each step at which it repeats, in a stage of `steps`.
    fn all_copies(&self, steps: usize) -> impl Iterator<Item = (&Copy<'a, 'b>, usize)> {
        (0..steps).step_by(self.period).flat_map(|step| self.copies.iter().map(move |copy| (copy, step)))
    }

    /// Where a member's value for a point lies within one step of a plane. Threads that copy along `k` would all store
    /// to the same banks, so each line of members has its points in another order.
    fn place(&self, members: usize, member: Value<'b>, point: Value<'b>) -> Value<'b> {
        if !self.is_along_k {
            return member * self.len + point;
        }
        let points_together = (LANES * self.width / members).max(4);
        member * self.len + (point ^ ((member.div_rem(self.width).0 * points_together) & (self.len.min(LANES) - 1)))
    }
}
