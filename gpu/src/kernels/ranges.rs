//! The kernel that copies or accumulates ranges. Each lane reads one entry of a table; its subgroup coalesces those,
//! and then moves all their elements together.

use foldsmith_balancer::grid::tuning::{RANGE_LOADS, RANGE_ROUNDS, RANGE_VECTORS, VECTOR_BYTES, WORKGROUP};
use foldsmith_jit::in_order::{FoldLocation, InOrder};
use foldsmith_jit::scalar::Type::{self, U32, U64};

use crate::blocks::{Item, Request, Spread};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// Its buffers are the table, one that holds all sources, and the destination. Its parameters are those of a
/// [`RangeBatch`]. No entry reaches past the buffers: one that names another peer or would leave them is skipped. With
/// `U32` indices that is judged on the low 32 bits of its offsets, which are all that is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MoveRanges {
    /// The types, and how an element is converted or added.
    pub fold: InOrder,
    /// Whether the destination is the first term.
    pub accumulates: bool,
    /// Whether elements go unchanged, and not through `fold`.
    pub keeps_bits: bool,
    /// Whether adjacent entries are merged.
    pub coalesces: bool,
    /// The most sources of a launch.
    pub peers: usize,
    /// `U32` or `U64`.
    pub index: Type,
}

/// What one launch moves. Everything counts elements.
#[derive(Clone, Debug)]
pub struct RangeBatch {
    /// A part of the table.
    pub entries: std::ops::Range<usize>,
    /// The sum of their sizes. It only decides how many workgroups share them.
    pub elements: usize,
    /// The peer that names the first of `sources`.
    pub first_peer: usize,
    /// Each source's start in their common buffer, and its length.
    pub sources: Vec<[usize; 2]>,
    /// The length of the destination.
    pub destination_len: usize,
    /// The addresses of the sources' buffer and of the destination, for their alignment.
    pub addresses: [usize; 2],
}

impl MoveRanges {
    /// The size of an entry, and the alignment of the table.
    pub const ENTRY_BYTES: usize = 16;

    /// An entry of the table. Its offsets are below 2^48.
    pub fn entry(peer: u16, source: u64, destination: u64, size: u16) -> [u8; Self::ENTRY_BYTES] {
        let highs = (source >> 32) as u32 | ((destination >> 32) as u32) << 16;
        let words = [source as u32, destination as u32, highs, u32::from(size) | u32::from(peer) << 16];
        std::array::from_fn(|byte| words[byte / 4].to_le_bytes()[byte % 4])
    }

    /// The workgroups and the parameters for a batch that has entries.
    pub fn launch(&self, batch: &RangeBatch) -> (usize, Vec<u64>) {
        let RangeBatch { entries, addresses: [source, destination], .. } = batch;
        let shares = (batch.elements / entries.len() / (self.width() * RANGE_VECTORS * RANGE_ROUNDS)).max(1);
        let fixed =
            [shares, batch.first_peer, *source, *destination, entries.start, entries.end, batch.destination_len];
        let sources = (0..self.peers).flat_map(|peer| batch.sources.get(peer).copied().unwrap_or_default());
        let parameters = fixed.into_iter().chain(sources).map(|number| number as u64).collect();
        (entries.len().div_ceil(WORKGROUP) * shares, parameters)
    }

    /// The elements of a vector.
    fn width(&self) -> usize {
        VECTOR_BYTES / self.fold.destination.size()
    }

    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(WORKGROUP, subgroups, |b| self.write(b))
    }

    fn write<'b>(&'b self, b: &'b Builder) {
        let (table, index, width) = (b.input(U32), self.index, self.width());
        let types = [self.fold.source, self.fold.destination];
        let types = types.map(|ty| if self.keeps_bits { ty.unsigned() } else { ty });
        let mover = Mover { kernel: self, b, sources: b.input(types[0]), destination: b.output(types[1]) };
        let [shares, first_peer, source_address, destination_address] = [(); 4].map(|()| b.parameter(U32));
        let [first_entry, end_entry, destination_len] = [(); 3].map(|()| b.parameter(index));
        let sources: Vec<Tuple> = (0..self.peers).map(|_| vec![b.parameter(index), b.parameter(index)]).collect();

        let (group, share) = b.group().div_rem(shares);
        let entry = first_entry + group.resize(index) * WORKGROUP + b.thread().resize(index);
        let request = self.read(table, entry, entry.lt(end_entry));
        let peer = request.peer - first_peer;
        let source = look_up(b, peer, &sources, 0);
        let fits = |start: Value<'b>, len: Value<'b>| request.size.le(len) & start.le(len - request.size);
        let is_sound =
            peer.lt(self.peers) & fits(request.source, source[1]) & fits(request.destination, destination_len);
        let request =
            Request { is_active: request.is_active & is_sound, source: source[0] + request.source, ..request };
        let run = if self.coalesces { request.coalesced(b) } else { request };

        // A run is cut where the destination's vectors are: a head, a body of whole ones, and a tail.
        let size = run.is_active.select(run.size.resize(U32), 0);
        let head = ((size.number(0) - destination_address - run.destination.resize(U32)) & (width - 1)).min(size);
        let vectors = (size - head).div_rem(width).0;
        let body = [run.source, run.destination].map(|start| start + head.resize(index));
        let is_aligned = vectors.eq(0) | ((source_address + body[0].resize(U32)) & (width - 1)).eq(0);

        let spread = Spread::new(b, share, shares);
        let move_bodies = |load_width: usize| {
            let at_once = (RANGE_LOADS * load_width / width).min(RANGE_VECTORS);
            spread.for_each(vectors, &body, at_once, |items| {
                mover.move_items(items, [load_width, width], |item| item.number * width);
            });
        };
        b.branch(spread.any(!is_aligned), || move_bodies(1), || move_bodies(width));
        let ends = [run.source, run.destination, head, vectors * width];
        spread.for_each(size - vectors * width, &ends, RANGE_VECTORS, |items| {
            mover
                .move_items(items, [1, 1], |item| item.number + item.owner[2].le(item.number).select(item.owner[3], 0));
        });
    }

    fn read<'b>(&self, table: Array<'b>, entry: Value<'b>, exists: Value<'b>) -> Request<'b> {
        let words = table.load(entry * 4, 0, 4, exists).words;
        let offset = |low: Value<'b>, high: Value<'b>| match self.index {
            U64 => low.resize(U64) | high.resize(U64) << 32,
            _ => low,
        };
        Request {
            is_active: exists,
            peer: words[3] >> 16,
            source: offset(words[0], words[2] & 0xffff),
            destination: offset(words[1], words[2] >> 16),
            size: (words[3] & 0xffff).resize(self.index),
        }
    }
}

/// Row `number` of `rows`, which start at number `first`. Branches beat selects, since most lanes take the same ones.
fn look_up<'b>(b: &'b Builder, number: Value<'b>, rows: &[Tuple<'b>], first: usize) -> Tuple<'b> {
    let (low, high) = rows.split_at(rows.len() / 2);
    if low.is_empty() {
        return high[0].clone();
    }
    let middle = first + low.len();
    b.either(number.lt(middle), &low[0], || look_up(b, number, low, first), || look_up(b, number, high, middle))
}

struct Mover<'b> {
    kernel: &'b MoveRanges,
    b: &'b Builder,
    sources: Array<'b>,
    destination: Array<'b>,
}

impl<'b> Mover<'b> {
    /// Moves `width` elements for each item, from `offset` past the starts that are its owner's first two values.
    fn move_items(&self, items: &[Item<'b>], [load_width, width]: [usize; 2], offset: impl Fn(&Item<'b>) -> Value<'b>) {
        let MoveRanges { fold, accumulates, keeps_bits, index, .. } = *self.kernel;
        let open = |item: &Item<'b>| {
            let [from, to] = [0, 1].map(|side| item.owner[side] + offset(item).resize(index));
            let so_far = accumulates.then(|| self.destination.load(to, 0, width, item.exists));
            let load = |first| self.sources.load(from, first, load_width, item.exists);
            (to, so_far, (0..width).step_by(load_width).map(load).collect::<Vec<_>>())
        };
        let opened: Vec<_> = items.iter().map(open).collect();
        self.b.issue_loads();

        let function = fold.function(accumulates.then_some(FoldLocation::Destination), 1, FoldLocation::Destination);
        for (item, (to, so_far, loaded)) in items.iter().zip(opened) {
            let result = |place: usize| {
                let element = loaded[place / load_width].get(place % load_width);
                let terms: Tuple = so_far.iter().map(|held| held.get(place)).chain([element]).collect();
                if keeps_bits { element } else { self.b.call(&function, &terms)[0] }
            };
            self.destination.store(to, 0, &(0..width).map(result).collect::<Tuple>(), item.exists);
        }
    }
}
