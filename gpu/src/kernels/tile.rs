//! One thread's elements of an array, for one slot: their addresses, and their loads and stores.
//!
//! An element is named by its *distance* along the run from the thread's first element, and by its *column*, which is
//! its result's position in the slot. Both are known when the kernel is written.

use foldsmith_balancer::grid::{Layout, Leaf, Track};
use foldsmith_jit::scalar::Type;
use rustc_hash::FxHashMap;

use crate::ir::{Array, Builder, Packet, Tuple, Value};

/// The points of one thread and slot: `columns` results, and for each some elements of one block.
#[derive(Clone)]
pub(super) struct Points<'b> {
    pub b: &'b Builder,
    pub layout: Layout,
    /// The coordinates of the first result, along each kept dimension.
    pub coordinates: Tuple<'b>,
    pub run_lens: Tuple<'b>,
    /// Whether the thread has any points. It may lie past the last slot, or past the end of the run.
    pub exist: Value<'b>,
    /// The position in the run of the block's first element. In a band, it is that of the window's first element.
    pub start: Value<'b>,
    /// The number of elements from `start` to the block, as a `U32`. It is 0 except in a staggered band.
    pub lead: Value<'b>,
    /// The number of elements in the block, as a `U32`.
    pub count: Value<'b>,
    /// The distance from `start` to the thread's first element, as a `U32`.
    pub first: Value<'b>,
    /// Set if the row has a [window](super::Window).
    pub reach: Option<Reach<'b>>,
}

/// The positions of a row that matter.
#[derive(Clone, Copy)]
pub(super) struct Reach<'b> {
    /// The number of positions from the first that the reductions need.
    pub needed: Value<'b>,
    /// The index of the element at position 0, and the length of the row, at which the index wraps.
    pub rotation: Option<[Value<'b>; 2]>,
}

impl<'b> Points<'b> {
    /// One point for each result, in the threads where `exist` is true.
    pub fn results(&self, exist: Value<'b>) -> Self {
        let (layout, zero) = (
            Layout { team: 1, vector: 1, counts: [1; 2], band: None, nested: None, ..self.layout },
            self.first.number(0),
        );
        Self { layout, exist, start: self.start.number(0), lead: zero, first: zero, reach: None, ..self.clone() }
    }

    /// The nested run of one element, as a block of its own.
    pub fn nested(&self, len: usize) -> Self {
        let alone = self.results(self.exist);
        let layout = Layout { columns: 1, lanes: len.next_power_of_two(), counts: [len; 2], ..alone.layout };
        Self { layout, count: self.count.number(len), ..alone }
    }

    /// Whether the block surely ends within the run's innermost dimension, as it starts.
    fn block_is_in_one_row(&self) -> bool {
        let is_whole_blocks = |len: &Value<'b>| len.is_surely_multiple_of(self.layout.block);
        self.run_lens.last().is_some_and(is_whole_blocks) && !self.layout.is_staggered()
    }

    /// The most that `lead` can be.
    pub fn longest_lead(&self) -> usize {
        if self.layout.is_staggered() { self.layout.block - 1 } else { 0 }
    }

    /// The position in the block of the element at `distance`. It wraps for one that comes before.
    pub fn position(&self, distance: usize) -> Value<'b> {
        self.first - self.lead + distance
    }

    /// How far each of the thread's elements is from its first, in ascending order.
    pub fn distances(&self) -> impl Iterator<Item = usize> + use<> {
        let Layout { team, vector, counts, .. } = self.layout;
        (0..counts[1] + self.longest_lead()).filter(move |distance| distance % (team * vector) < vector)
    }

    /// Whether the element at `distance` is among the block's first `limit`, which is at least `least`.
    pub fn is_within(&self, distance: usize, limit: Value<'b>, least: usize) -> Value<'b> {
        let is_sure = distance + (self.layout.team - 1) * self.layout.vector < least;
        if self.layout.is_staggered() {
            self.position(distance).lt(limit)
        } else if is_sure {
            self.b.truth(true)
        } else {
            // All of a thread's elements share the difference, so each takes only a comparison with a constant.
            let remaining = (limit - self.first).bitcast(Type::I32);
            remaining.number(distance).lt(remaining)
        }
    }

    /// Whether the block, if it exists, has that element.
    pub fn is_present(&self, distance: usize) -> Value<'b> {
        // A run is whole vectors, unless it is stored with padding.
        let whole = if self.layout.leaf == Leaf::Subtrees { 1 } else { self.layout.vector };
        self.is_within(distance - distance % whole, self.count, self.layout.counts[0])
    }
}

/// The coordinates of the point at row-major `position`.
pub(super) fn coordinates<'b>(lens: &[Value<'b>], mut position: Value<'b>) -> Tuple<'b> {
    let mut all = vec![position; lens.len()];
    for (coordinate, &len) in all.iter_mut().zip(lens).skip(1).rev() {
        (position, *coordinate) = position.div_rem(len);
    }
    all[0] = position;
    all
}

/// Returns `start` plus the sum of each count times its step.
pub(super) fn moved<'b>(start: Value<'b>, counts: &[Value<'b>], steps: &[Value<'b>]) -> Value<'b> {
    counts.iter().zip(steps).fold(start, |sum, (&count, &step)| sum + count * step)
}

/// Elements that one instruction loads or stores.
struct Group {
    /// The distance of the first element that uses this group.
    distance: usize,
    /// The parts of a distance, a column and a place in the nested run that are multiplied at run time.
    moved: [usize; 3],
    /// The part of the offset that is a constant, in elements.
    offset: usize,
}

/// A thread's elements of one array, grouped into vector accesses. Loads are issued `ahead` groups before their use.
pub(super) struct Tile<'b> {
    points: Points<'b>,
    track: Track<Value<'b>>,
    width: usize,
    groups: Vec<Group>,
    /// For each distance and column, its group and its place in that. With a nested run, each of its elements is a column.
    places: FxHashMap<(usize, usize), (usize, usize)>,
    sources: Vec<Array<'b>>,
    ahead: usize,
    /// For each group that has been loaded, a packet from each source.
    packets: Vec<Vec<Packet<'b>>>,
    /// Whether nothing is loaded beyond the window.
    stops_at_window: bool,
}

impl<'b> Tile<'b> {
    /// Elements whose steps are known share an access wherever they lie in one aligned vector of `width`.
    pub fn new(points: &Points<'b>, known: &Track<Option<isize>>, track: Track<Value<'b>>, width: usize) -> Self {
        let forward =
            |steps: &[Option<isize>]| steps.last().copied().flatten().and_then(|step| usize::try_from(step).ok());
        let (along, across) = (forward(&known.run), forward(&known.kept));
        let along = along.filter(|&step| step == 0 || points.reach.is_none_or(|reach| reach.rotation.is_none()));
        let is_linear =
            known.run.len() == 1 || points.block_is_in_one_row() || known.run.iter().all(|&step| step == Some(0));
        let (mut groups, mut places, mut numbers) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
        let (depth, inwards) = (points.layout.nested.unwrap_or(1), forward(&[known.nested]));
        let parts = points.layout.columns * depth;
        for (distance, part) in points.distances().flat_map(|distance| (0..parts).map(move |part| (distance, part))) {
            let (column, inner) = (part / depth, part % depth);
            let fixed = along.map_or(0, |_| if is_linear { distance } else { distance % points.layout.vector });
            let moved = [
                distance - fixed,
                if across.is_some() { 0 } else { column },
                if inwards.is_some() { 0 } else { inner },
            ];
            let offset = fixed * along.unwrap_or(0) + column * across.unwrap_or(0) + inner * inwards.unwrap_or(0);
            // A group is guarded by its first element, which in a staggered band may be absent when later ones are not.
            let apart = points.layout.is_staggered().then_some(distance);
            let number = *numbers.entry((moved, offset / width, apart)).or_insert_with(|| {
                groups.push(Group { distance, moved, offset: offset - offset % width });
                groups.len() - 1
            });
            places.insert((distance, part), (number, offset % width));
        }
        Self {
            points: points.clone(),
            track,
            width,
            groups,
            places,
            sources: Vec::new(),
            ahead: 0,
            packets: Vec::new(),
            stops_at_window: false,
        }
    }

    /// Leaves the elements beyond the row's window unspecified, if `stops` holds.
    pub fn stopping_at_window(self, stops: bool) -> Self {
        Self { stops_at_window: stops, ..self }
    }

    /// Issues the first loads from arrays that all lie on the track.
    pub fn loading(mut self, sources: Vec<Array<'b>>, ahead: usize) -> Self {
        (self.sources, self.ahead) = (sources, ahead);
        self.issue(ahead);
        self
    }

    fn index(&self, group: &Group) -> Value<'b> {
        let (Points { coordinates: kept, run_lens, start, first, .. }, track) = (&self.points, &self.track);
        let (base, place) = (moved(track.origin, kept, &track.kept), *start + first.resize(start.ty()));
        let index = match track.run[..] {
            [only] if let Some([first, len]) = self.points.reach.and_then(|reach| reach.rotation) => {
                let unwrapped = place + first + group.moved[0];
                base + unwrapped.lt(len).select(unwrapped, unwrapped - len) * only
            }
            [only] => base + place * only + only * group.moved[0],
            [.., step] if self.points.block_is_in_one_row() => {
                let block_start = moved(base, &coordinates(run_lens, *start), &track.run);
                block_start + first.resize(start.ty()) * step + step * group.moved[0]
            }
            _ if run_lens[run_lens.len() - 1].is_surely_from(self.points.layout.block) => {
                self.in_two_rows(base, self.points.position(group.moved[0]))
            }
            _ => moved(base, &coordinates(run_lens, place + group.moved[0]), &track.run),
        };
        index + track.kept[track.kept.len() - 1] * group.moved[1] + track.nested * group.moved[2]
    }

    /// The index of a position in a block that ends in the row where it starts, or in the next. It takes no division.
    fn in_two_rows(&self, base: Value<'b>, position: Value<'b>) -> Value<'b> {
        let Points { run_lens, start, lead, .. } = &self.points;
        let (&width, outer) = run_lens.split_last().expect("a run has a dimension");
        let step = self.track.run[outer.len()];
        let (row, column) = (*start + lead.resize(start.ty())).div_rem(width);
        let row_start = |row| moved(base, &coordinates(outer, row), &self.track.run);
        let [first, next] = [row_start(row) + column * step, row_start(row + 1) + (column - width) * step];
        let position = position.resize(start.ty());
        position.lt(width - column).select(first, next) + position * step
    }

    fn guard(&self, group: &Group) -> Value<'b> {
        self.points.exist & self.points.is_present(group.distance)
    }

    fn issue(&mut self, count: usize) {
        while let Some(group) = self.groups.get(self.packets.len()).filter(|_| self.packets.len() < count) {
            let (index, mut guard, points) = (self.index(group), self.guard(group), &self.points);
            if let Some(reach) = points.reach.filter(|_| self.stops_at_window) {
                let first = points.start + points.first.resize(points.start.ty());
                guard = guard & (first + group.distance).lt(reach.needed);
            }
            self.packets
                .push(self.sources.iter().map(|array| array.load(index, group.offset, self.width, guard)).collect());
        }
    }

    /// An element of each source, which is unspecified if it is absent.
    pub fn element(&mut self, distance: usize, column: usize) -> Tuple<'b> {
        let (group, place) = self.places[&(distance, column)];
        self.issue(group.saturating_add(self.ahead));
        self.packets[group].iter().map(|packet| packet.get(place)).collect()
    }

    /// The index of an element in its array.
    pub fn place(&self, distance: usize, column: usize) -> Value<'b> {
        let (group, place) = self.places[&(distance, column)];
        self.index(&self.groups[group]) + (self.groups[group].offset + place)
    }

    /// Stores the value of each distance and column, `skip` elements further on.
    pub fn store(&self, array: Array<'b>, skip: Value<'b>, mut value: impl FnMut(usize, usize) -> Value<'b>) {
        let mut members = vec![vec![(0, 0); self.width]; self.groups.len()];
        self.places.iter().for_each(|(&point, &(group, place))| members[group][place] = point);
        for (group, members) in self.groups.iter().zip(members) {
            let values: Tuple = members.into_iter().map(|(distance, column)| value(distance, column)).collect();
            array.store(self.index(group) + skip, group.offset, &values, self.guard(group));
        }
    }
}
