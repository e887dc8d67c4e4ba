//! One thread's elements for one slot: where they are, and their loads.

use foldsmith_balancer::Dim;
use foldsmith_balancer::grid::{Layout, Leaf, Sizes};
use rustc_hash::FxHashMap;

use crate::ir::{Array, Builder, Packet, Tuple, Value};

/// Loads are issued this far ahead of their first use, so that all are in flight unless registers would run out.
const LOADS_AHEAD: usize = 16;

/// The block that a thread works on, which is the same for all its slots.
#[derive(Clone, Copy)]
pub(super) struct Block<'b> {
    /// The place of its first element in the run.
    pub start: Value<'b>,
    /// Whether it has any elements.
    pub exists: Value<'b>,
    /// How many, as a `U32`, if it has any.
    pub count: Value<'b>,
    /// The position in it of the thread's first element, as a `U32`.
    pub first: Value<'b>,
}

impl<'b> Block<'b> {
    /// Whether the thread's element `distance` after its first is among the first `limit`, which is at least `least`.
    pub fn has(&self, b: &'b Builder, layout: &Layout, distance: usize, limit: Value<'b>, least: usize) -> Value<'b> {
        let is_sure = distance + (layout.team - 1) * layout.vector < least;
        if is_sure { b.truth(true) } else { (self.first + distance).lt(limit) }
    }
}

/// How far each of a thread's elements is from its first, in ascending order.
pub(super) fn distances(layout: &Layout) -> impl Iterator<Item = usize> + use<> {
    let (round, vector) = (layout.team * layout.vector, layout.vector);
    (0..layout.counts[1]).filter(move |distance| distance % round < vector)
}

struct Load {
    /// The distance of the first element that needs it.
    distance: usize,
    /// The part of that distance which is multiplied at run time.
    moved: usize,
    offset: usize,
}

pub(super) struct Tile<'a, 'b> {
    b: &'b Builder,
    layout: &'a Layout,
    run: &'a [Dim<Value<'b>>],
    arrays: &'a [Array<'b>],
    block: Block<'b>,
    /// The index of the run's first element.
    origin: Value<'b>,
    is_active: Value<'b>,
    loads: Vec<Load>,
    /// For each distance and column, its load and its place in that.
    places: FxHashMap<(usize, usize), (usize, usize)>,
    /// For each load so far, a packet from each array.
    packets: Vec<Vec<Packet<'b>>>,
}

impl<'a, 'b> Tile<'a, 'b> {
    /// Issues the first loads. Elements whose steps are known share a load wherever they lie in one vector.
    #[expect(clippy::too_many_arguments, reason = "each is a separate fact")]
    pub fn open(
        b: &'b Builder,
        layout: &'a Layout,
        known: &Sizes<Option<isize>>,
        run: &'a [Dim<Value<'b>>],
        arrays: &'a [Array<'b>],
        block: Block<'b>,
        origin: Value<'b>,
        is_active: Value<'b>,
    ) -> Self {
        let forward = |dims: &[Dim<Option<isize>>]| dims.last()?.input.and_then(|step| usize::try_from(step).ok());
        let (along, across) = (forward(&known.run), forward(&known.kept));
        let (mut loads, mut places, mut numbers) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for distance in distances(layout) {
            let moved = match along {
                Some(_) if run.len() == 1 => 0,
                _ => distance - distance % layout.vector,
            };
            for column in 0..layout.columns {
                let offset = (distance - moved) * along.unwrap_or(0) + column * across.unwrap_or(0);
                let number = *numbers.entry((moved, offset / layout.load)).or_insert_with(|| {
                    loads.push(Load { distance, moved, offset: offset - offset % layout.load });
                    loads.len() - 1
                });
                places.insert((distance, column), (number, offset % layout.load));
            }
        }
        let is_active = is_active & block.exists;
        let mut tile = Self { b, layout, run, arrays, block, origin, is_active, loads, places, packets: Vec::new() };
        tile.issue(LOADS_AHEAD);
        tile
    }

    fn issue(&mut self, count: usize) {
        let Some(loads) = self.loads.get(self.packets.len()..count.min(self.loads.len())) else { return };
        for load in loads {
            let place = self.block.start + self.block.first.resize(self.origin.ty());
            let index = match self.run {
                [only] => self.origin + place * only.input + only.input * load.moved,
                dims => self.origin + offsets(dims, place + load.moved).input,
            };
            let guard = self.is_active & self.is_present(load.distance);
            self.packets.push(
                self.arrays.iter().map(|array| array.load(index, load.offset, self.layout.load, guard)).collect(),
            );
        }
    }

    /// Whether the block, if it exists, has the thread's element at `distance`.
    pub fn is_present(&self, distance: usize) -> Value<'b> {
        // A run is whole vectors, unless it is stored with padding.
        let whole = if self.layout.leaf == Leaf::Subtrees { 1 } else { self.layout.vector };
        self.block.has(self.b, self.layout, distance - distance % whole, self.block.count, self.layout.counts[0])
    }

    /// An element, which is unspecified if it is absent.
    pub fn element(&mut self, distance: usize, column: usize) -> Tuple<'b> {
        let (load, place) = self.places[&(distance, column)];
        self.issue(load + LOADS_AHEAD);
        self.packets[load].iter().map(|packet| packet.get(place)).collect()
    }
}

/// How far the point at row-major `position` is from the first, by each kind of step.
pub(super) fn offsets<'b>(dims: &[Dim<Value<'b>>], mut position: Value<'b>) -> Dim<Value<'b>> {
    let zero = position.number(0);
    let mut sum = Dim { len: zero, input: zero, output: zero, index: zero };
    for (number, dim) in dims.iter().enumerate().rev() {
        let coordinate;
        (position, coordinate) = if number == 0 { (zero, position) } else { position.div_rem(dim.len) };
        sum.input = sum.input + coordinate * dim.input;
        sum.output = sum.output + coordinate * dim.output;
        sum.index = sum.index + coordinate * dim.index;
    }
    sum
}
