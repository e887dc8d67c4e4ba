//! Finds the `k` best elements of each row, in order. `foldsmith_balancer::selection` defines *groups* and the *tail*.

use foldsmith_balancer::selection::SortedTile;
use foldsmith_jit::reducer::extreme::End;
use foldsmith_jit::reducer::position::rank;
use foldsmith_jit::scalar::{Function, Type};

use crate::blocks::Sorter;
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// Everything that the kernel is specialised on.
///
/// Its buffers are the input, any chosen groups, and the outputs. Its parameters are the [`SelectSizes`], and then the
/// length, the input's step and the outputs' step of each loop over rows, the innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Select {
    /// The type of the elements.
    pub ty: Type,
    /// Which are the best.
    pub end: End,
    /// What a workgroup sorts at a time.
    pub tile: SortedTile,
    /// Whether a row may have more candidates than that.
    pub takes_turns: bool,
    /// What it looks at, and what it stores.
    pub part: SelectPart,
    /// The number of loops over rows.
    pub loops: usize,
    /// `U32` or `U64`, in which every buffer is indexed.
    pub index: Type,
}

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SelectPart {
    /// Looks at every element, and stores the best values and their `I64` indices.
    Whole,
    /// Looks at the extremes of the groups, and stores only the indices, as `U32`s.
    Groups,
    /// As `Whole`, but looks only at the chosen groups, which have this many elements each, and at the tail.
    WithinGroups(usize),
}

/// A launch's sizes. `T` is a number on the host, and an IR value while the kernel is written.
#[derive(Clone, Copy, Debug)]
pub struct SelectSizes<T> {
    /// The number of rows.
    pub rows: T,
    /// The elements of a row.
    pub len: T,
    /// Those that the launch looks at.
    pub candidates: T,
    /// Those that it stores.
    pub k: T,
    /// The place of the input's first element.
    pub origin: T,
    /// The steps along a row, in the input and in the outputs.
    pub steps: [T; 2],
}

impl<T: Copy> SelectSizes<T> {
    /// In the order of the parameters.
    pub fn to_array(self) -> [T; 7] {
        [self.rows, self.len, self.candidates, self.k, self.origin, self.steps[0], self.steps[1]]
    }
}

struct Writer<'b> {
    b: &'b Builder,
    select: Select,
    input: Array<'b>,
    chosen: Option<(Array<'b>, usize)>,
    sizes: SelectSizes<Value<'b>>,
    loops: Vec<[Value<'b>; 3]>,
}

impl Select {
    /// The words of a key: the element's rank, and then its index.
    pub fn key_words(ty: Type) -> usize {
        ty.size().div_ceil(4) + 1
    }

    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(self.tile.threads(), subgroups, |b| {
            let input = b.input(self.ty);
            let chosen =
                if let SelectPart::WithinGroups(group) = self.part { Some((b.input(Type::U32), group)) } else { None };
            let values = (self.part != SelectPart::Groups).then(|| b.output(self.ty));
            let indices = b.output(if values.is_some() { Type::I64 } else { Type::U32 });
            let [rows, len, candidates, k, origin, input_step, output_step] = [self.index; _].map(|ty| b.parameter(ty));
            let sizes = SelectSizes { rows, len, candidates, k, origin, steps: [input_step, output_step] };
            let loops = (0..self.loops).map(|_| [self.index; _].map(|ty| b.parameter(ty))).collect();
            let writer = Writer { b, select: *self, input, chosen, sizes, loops };

            let sorter = Sorter::new(b, self.tile, Self::key_words(self.ty));
            let done = b.variable(candidates.number(0));
            let turn = || {
                writer.fill(sorter, if self.takes_turns { done.get() } else { candidates.number(0) });
                sorter.sort();
                done.set(done.get() + (self.tile.row_keys - self.tile.kept));
                candidates.le(done.get() + self.tile.kept)
            };
            if self.takes_turns {
                b.repeat_until(turn)
            } else {
                _ = turn()
            }
            writer.store(sorter, values, indices);
        })
    }
}

impl<'b> Writer<'b> {
    /// The number of the workgroup's row `own`.
    fn row(&self, own: Value<'b>) -> Value<'b> {
        let Select { index, tile, .. } = self.select;
        let first = self.b.group().resize(index) * tile.rows();
        if tile.rows() == 1 { first } else { first + own.resize(index) }
    }

    /// Where a row starts in the input and in the outputs. Negative steps wrap.
    fn starts(&self, mut row: Value<'b>) -> [Value<'b>; 2] {
        let [mut input, mut output] = [self.sizes.origin, row.number(0)];
        for (number, &[len, input_step, output_step]) in self.loops.iter().enumerate() {
            let (outer, own) = if number + 1 == self.loops.len() { (row, row) } else { row.div_rem(len) };
            (row, input, output) = (outer, input + own * input_step, output + own * output_step);
        }
        [input, output]
    }

    fn element(&self, row: Value<'b>, index: Value<'b>, guard: Value<'b>) -> Value<'b> {
        self.input.load(self.starts(row)[0] + index * self.sizes.steps[0], 0, 1, guard).get(0)
    }

    /// Stores the keys of the candidates from `first` on. After the first turn, the best so far keep their places.
    fn fill(&self, sorter: Sorter<'b>, first: Value<'b>) {
        let (b, tile, sizes, places) = (self.b, self.select.tile, self.sizes, sorter.own_places());
        let locate = |place: &Value<'b>| {
            let (own_row, column) = place.div_rem(tile.row_keys);
            let (row, candidate) = (self.row(own_row), first + column.resize(first.ty()));
            let exists = row.lt(sizes.rows) & candidate.lt(sizes.candidates);
            let Some((chosen, group)) = self.chosen else { return (row, candidate, exists) };
            let (number, within) = candidate.div_rem(group);
            let is_tail = sizes.k.le(number);
            let chosen = chosen.load(row * sizes.k + number, 0, 1, exists & !is_tail).get(0).resize(first.ty());
            (row, is_tail.select(sizes.len.div_rem(group).0, chosen) * group + within, exists)
        };
        let located: Vec<_> = places.iter().map(locate).collect();
        let elements: Tuple = located.iter().map(|&(row, index, exists)| self.element(row, index, exists)).collect();
        b.issue_loads();
        for ((place, (_, index, exists)), element) in places.into_iter().zip(located).zip(elements) {
            let key: Tuple =
                self.key(element, index).into_iter().map(|word| exists.select(word, u32::MAX as usize)).collect();
            b.when(first.eq(0) | !place.lt(tile.kept), || sorter.store(place, &key));
        }
    }

    /// The least key is that of the best element, and of equal ones the first.
    fn key(&self, element: Value<'b>, index: Value<'b>) -> Tuple<'b> {
        let rank = self.b.call(&rank(self.select.ty, self.select.end), &[element])[0];
        let order = rank.bitcast(rank.ty().unsigned()) ^ (rank.ty().all_ones() >> 1) as usize;
        let high = (rank.ty().size() == 8).then(|| order >> 32);
        high.into_iter().chain([order, index]).map(|word| word.resize(Type::U32)).collect()
    }

    fn store(&self, sorter: Sorter<'b>, values: Option<Array<'b>>, indices: Array<'b>) {
        let (b, Select { ty, tile, index: index_type, .. }) = (self.b, self.select);
        let as_result = Function::new(&[ty], |_, v| vec![v[0].result(ty)]);
        for result in (0..tile.rows() * tile.kept).step_by(tile.threads()).map(|first| b.thread() + first) {
            let (own_row, column) = result.div_rem(tile.kept);
            let (row, position) = (self.row(own_row), column.resize(index_type));
            b.when(own_row.lt(tile.rows()) & row.lt(self.sizes.rows) & position.lt(self.sizes.k), || {
                let index = sorter.load(own_row * tile.row_keys + column).pop().expect("a key ends with the index");
                let (place, always) = (self.starts(row)[1] + position * self.sizes.steps[1], b.truth(true));
                indices.store(place, 0, &[index.resize(indices.ty())], always);
                if let Some(values) = values {
                    let element = self.element(row, index.resize(index_type), always);
                    values.store(place, 0, &b.call(&as_result, &[element]), always);
                }
            });
        }
    }
}
