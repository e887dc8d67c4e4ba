//! A bitonic network over keys in workgroup memory, which leaves the least keys of each row sorted at its start.
//!
//! It sorts runs of `kept` keys, up and down in turn. Then it halves their number until one is left: of two neighbouring
//! runs it keeps the lesser key at each place, which are the least of both, and sorts those again. Its time does not depend
//! on the keys, and it needs no subgroups.

use foldsmith_balancer::selection::{SortedTile, THREAD_KEYS};

use crate::ir::{Builder, Tuple, Value};

/// The bits of a place that differ among the keys in one thread's registers.
const OWN_BITS: usize = THREAD_KEYS.ilog2() as usize;

/// Orders each pair of places that differ only in `bit`.
#[derive(Clone, Copy)]
struct Stage {
    bit: usize,
    /// The lesser key goes to the higher place if this bit of the place is set.
    reversing_bit: Option<usize>,
    /// Whether the higher places are no longer needed.
    halves: bool,
}

/// A key is a tuple of `U32`s, of which the first counts most. The keys take the start of workgroup memory.
#[derive(Clone, Copy)]
pub(crate) struct Sorter<'b> {
    b: &'b Builder,
    tile: SortedTile,
    words: usize,
}

/// Spreads places that lie a power of two apart over the banks. It distributes over XOR, so a thread needs it only once.
fn swizzled(place: Value<'_>) -> Value<'_> {
    place ^ (place >> OWN_BITS as u8 & 31)
}

fn is_less<'b>(one: &[Value<'b>], other: &[Value<'b>]) -> Value<'b> {
    let pairs = one.iter().zip(other).rev().map(|(&one, &other)| (one.lt(other), one.eq(other)));
    pairs.reduce(|(later, _), (is_less, is_equal)| (is_less | is_equal & later, is_equal)).expect("a key has a word").0
}

impl<'b> Sorter<'b> {
    pub fn new(b: &'b Builder, tile: SortedTile, words: usize) -> Self {
        b.reserve_shared(words * tile.keys);
        Self { b, tile, words }
    }

    /// The places that this thread fills and empties. Neighbouring threads have neighbouring ones.
    pub fn own_places(self) -> Tuple<'b> {
        (0..THREAD_KEYS).map(|turn| self.b.thread() + turn * self.tile.threads()).collect()
    }

    pub fn load(self, place: Value<'b>) -> Tuple<'b> {
        self.load_at(swizzled(place))
    }

    pub fn store(self, place: Value<'b>, key: &[Value<'b>]) {
        self.store_at(swizzled(place), key);
    }

    fn load_at(self, index: Value<'b>) -> Tuple<'b> {
        (0..self.words).map(|word| self.b.load_shared(index, word * self.tile.keys)).collect()
    }

    fn store_at(self, index: Value<'b>, key: &[Value<'b>]) {
        key.iter().enumerate().for_each(|(word, &bits)| self.b.store_shared(index, word * self.tile.keys, bits));
    }

    /// Waits for the keys to be stored, runs the network, and waits for that.
    pub fn sort(self) {
        let (stages, mut live_bits) = (self.stages(), (0..self.tile.keys.ilog2() as usize).collect::<Vec<_>>());
        let mut rest = &stages[..];
        self.b.barrier();
        while !rest.is_empty() {
            // A round takes as many stages as pair up keys within the threads.
            let mut own_bits = Vec::new();
            let fits = |stage: &&Stage| {
                if !own_bits.contains(&stage.bit) && own_bits.len() < OWN_BITS {
                    own_bits.push(stage.bit);
                }
                own_bits.contains(&stage.bit)
            };
            let round = rest.split_off(..rest.iter().take_while(fits).count()).expect("they were counted");
            let thread_bits: Vec<usize> = live_bits.iter().copied().filter(|bit| !own_bits.contains(bit)).collect();
            self.run_round(round, &own_bits, &thread_bits);
            live_bits.retain(|&bit| !round.iter().any(|stage| stage.halves && stage.bit == bit));
            self.b.barrier();
        }
    }

    fn stages(self) -> Vec<Stage> {
        let [kept_bits, row_bits] = [self.tile.kept, self.tile.row_keys].map(|keys| keys.ilog2() as usize);
        let merge = |bits: usize, reversing: usize| {
            let reversing_bit = (reversing < row_bits).then_some(reversing);
            (0..bits).rev().map(move |bit| Stage { bit, reversing_bit, halves: false })
        };
        let halve = |bit: usize| {
            [Stage { bit, reversing_bit: None, halves: true }].into_iter().chain(merge(kept_bits, bit + 1))
        };
        (1..=kept_bits).flat_map(|bits| merge(bits, bits)).chain((kept_bits..row_bits).flat_map(halve)).collect()
    }

    /// Each thread loads the keys whose places differ in `own_bits`. Its number gives the `thread_bits` of those places.
    fn run_round(self, stages: &[Stage], own_bits: &[usize], thread_bits: &[usize]) {
        let (b, threads) = (self.b, self.tile.threads());
        // A round with fewer bits of its own would need more threads than there are.
        let (thread_bits, spare_bits) = thread_bits.split_at(thread_bits.len().min(threads.ilog2() as usize));
        let offsets = own_bits.iter().chain(spare_bits).fold(vec![0usize], |offsets, bit| {
            offsets.into_iter().flat_map(|offset| [offset, offset | 1 << bit]).collect()
        });
        let (mut first, mut taken) = (b.thread().number(0), 0);
        for neighbours in thread_bits.chunk_by(|&bit, &next| next == bit + 1) {
            first = first | (b.thread() >> taken & ((1 << neighbours.len()) - 1)) << neighbours[0] as u8;
            taken += neighbours.len() as u8;
        }
        let index = |offset: usize| swizzled(first) ^ swizzled(first.number(offset));
        b.when(b.truth(1 << taken == threads) | b.thread().lt(1 << taken), || {
            let mut keys: Vec<(usize, Tuple)> =
                offsets.iter().map(|&offset| (offset, self.load_at(index(offset)))).collect();
            for &Stage { bit, reversing_bit, halves } in stages {
                for low in 0..keys.len() {
                    let offset = keys[low].0;
                    let Some(high) = keys.iter().position(|(own, _)| *own != offset && *own == offset | 1 << bit)
                    else {
                        continue;
                    };
                    let is_reversed = match reversing_bit {
                        Some(bit) if thread_bits.contains(&bit) => !(first & (1 << bit)).eq(0),
                        bit => b.truth(bit.is_some_and(|bit| offset >> bit & 1 == 1)),
                    };
                    let (lower, higher) = (keys[low].1.clone(), keys[high].1.clone());
                    let swaps = is_less(&higher, &lower) ^ is_reversed;
                    (keys[low].1, keys[high].1) =
                        (swaps.select_all(&higher, &lower), swaps.select_all(&lower, &higher));
                }
                keys.retain(|(offset, _)| !halves || offset >> bit & 1 == 0);
            }
            keys.iter().for_each(|(offset, key)| self.store_at(index(*offset), key));
        });
    }
}
