//! Plans a top-k. None of this changes a result.
//!
//! A long row is cut into *groups* of neighbouring elements, and a plain reduction finds the extreme of each. The `k` best
//! elements all lie in the `k` groups with the best extremes, or in the *tail* after the last whole group. So the rest
//! costs one comparison for each element, whatever the data are.

/// The largest `k`.
pub const MOST_SELECTED: usize = 1024;
/// The keys that a GPU's thread sorts in its registers.
pub const THREAD_KEYS: usize = 8;
/// The keys that a workgroup sorts together. Many short rows fill the smaller number, and a long row gets the larger.
const TILE_KEYS: [usize; 2] = [1024, 4096];
/// Shorter groups would spend their time on folding vectors.
const SHORTEST_GROUP: usize = 16;
/// Up to this length a CPU ranks a whole row, and needs no groups.
const SHORT_ROW: usize = 1024;
/// Groups are used if the best ones hold at most this fraction of a row.
const LEAST_SAVING: usize = 4;

/// A loop over rows, with its steps in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowLoop {
    /// How often it runs.
    pub len: usize,
    /// Its step in the input.
    pub input: isize,
    /// Its step in the outputs.
    pub output: usize,
}

/// Where the rows of a top-k lie, and how they are cut. The outputs are row-major.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The outermost first. None has length 1.
    pub loops: Vec<RowLoop>,
    /// The length of a row, and its steps in the input and in the outputs.
    pub along: RowLoop,
    /// The distance from the input's lowest element to its first.
    pub origin: usize,
    /// The number of results for each row.
    pub k: usize,
    /// The elements of a group, if there are groups.
    pub group: Option<usize>,
}

impl Selection {
    /// For an input that is not empty, and a `k` from 1 to the length of `axis`.
    pub fn new(shape: &[usize], strides: &[isize], axis: usize, k: usize, is_for_gpu: bool) -> Self {
        let of_axis = |own: usize| {
            let output = (own + 1..shape.len()).map(|later| if later == axis { k } else { shape[later] }).product();
            RowLoop { len: shape[own], input: if shape[own] > 1 { strides[own] } else { 0 }, output }
        };
        let mut loops: Vec<RowLoop> = Vec::new();
        for inner in (0..shape.len()).filter(|&own| own != axis && shape[own] > 1).map(of_axis) {
            let continues = |outer: &mut RowLoop| {
                (outer.input, outer.output) == (inner.input * inner.len as isize, inner.output * inner.len)
            };
            let outer_len = loops.pop_if(continues).map_or(1, |outer| outer.len);
            loops.push(RowLoop { len: outer_len * inner.len, ..inner });
        }
        let along = of_axis(axis);
        let origin = loops.iter().chain([&along]).map(|own| (own.len - 1) * own.input.min(0).unsigned_abs()).sum();

        // This length makes the extremes of all groups about as many as the elements of the best ones.
        let group = (1 << ((along.len / k).ilog2() / 2)).max(SHORTEST_GROUP);
        let is_long = along.len > if is_for_gpu { TILE_KEYS[1] } else { SHORT_ROW };
        let has_groups = is_long && LEAST_SAVING * k * group <= along.len && loops.len() + 2 <= crate::MAX_RANK;
        Self { loops, along, origin, k, group: has_groups.then_some(group) }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.loops.iter().map(|own| own.len).product()
    }

    /// The whole groups of a row.
    pub fn groups(&self) -> usize {
        self.group.map_or(0, |group| self.along.len / group)
    }

    /// The elements of a row that may be among the best, once the best groups are known.
    pub fn candidates(&self) -> usize {
        self.group.map_or(self.along.len, |group| self.k * group + self.along.len % group)
    }

    /// Where a row starts in the input and in the outputs.
    pub fn starts(&self, mut row: usize) -> [usize; 2] {
        let [mut input, mut output] = [self.origin, 0];
        for own in self.loops.iter().rev() {
            input = input.wrapping_add_signed((row % own.len) as isize * own.input);
            output += row % own.len * own.output;
            row /= own.len;
        }
        [input, output]
    }
}

/// The keys that a workgroup sorts together. All numbers are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortedTile {
    /// How many keys there are.
    pub keys: usize,
    /// Those of each row. A longer row takes several turns.
    pub row_keys: usize,
    /// The best keys of each row, which end up sorted at its start.
    pub kept: usize,
}

impl SortedTile {
    /// For the `k` best of rows of `len` keys, on a device whose workgroups have room for `most_keys`.
    pub fn for_selection(len: usize, k: usize, most_keys: usize) -> Self {
        let kept = k.next_power_of_two();
        let most_keys = (1 << most_keys.min(TILE_KEYS[1]).ilog2()).max(2 * kept);
        let row_keys = len.next_power_of_two().clamp(THREAD_KEYS, most_keys);
        Self { keys: row_keys.max(TILE_KEYS[0].min(most_keys)), row_keys, kept }
    }

    /// For sorting `len` keys, as many at a time as there is room for.
    pub fn for_sorting(len: usize, most_keys: usize) -> Self {
        let keys = len.next_power_of_two().max(TILE_KEYS[0]).min(1 << most_keys.min(TILE_KEYS[1]).ilog2());
        Self { keys, row_keys: keys, kept: keys }
    }

    /// The threads of the workgroup.
    pub fn threads(self) -> usize {
        self.keys / THREAD_KEYS
    }

    /// The rows of the workgroup.
    pub fn rows(self) -> usize {
        self.keys / self.row_keys
    }
}
