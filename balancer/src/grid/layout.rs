//! Deals a launch's elements to threads, so that neighbours read neighbouring memory and each has many loads in flight.

use super::tuning::*;
use super::{Band, MERGE_PADDING, Nest, OutputStrip, product};
use crate::{BLOCK, Dim, LANES, SymbolicSize, Traits, Work};

/// What a launch reads as its elements: the leaves of its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    /// Elements of the input, or of a map over the inputs.
    Elements,
    /// The states of an inner run. They are dealt into lanes, as elements are.
    States,
    /// The states of this run's chunks. Neighbours pair up, and a *block* is what one thread merges.
    Subtrees,
}

/// How threads lie over a launch's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrangement {
    /// Along the run.
    Rows,
    /// Each thread takes several packed rows of a few elements.
    TinyRows,
    /// Across results.
    Columns,
    /// Along the run, each thread with all columns of a packed matrix.
    NarrowColumns,
    /// Along the states of a run's chunks.
    SubtreesAlong,
    /// Across results, over such states.
    SubtreesAcross,
    /// Across the rows of a transposed run.
    Bands,
}

/// Which thread of a workgroup reads which elements. A *slot* is `columns` adjacent results, which a thread reduces
/// together.
///
/// A thread's number is a row-major index into the shape `[stacked, blocks, team, across]`. Each thread does its work
/// `repeats` times, for further slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Layout {
    pub leaf: Leaf,
    pub arrangement: Arrangement,
    /// The number of results in a slot.
    pub columns: usize,
    /// The number of adjacent slots that consecutive threads take.
    pub across: usize,
    /// The number of threads that share one block.
    pub team: usize,
    /// The number of consecutive blocks of the run that a workgroup takes.
    pub blocks: usize,
    /// The number of groups of `across` slots that a workgroup takes at once.
    pub stacked: usize,
    pub repeats: usize,
    /// The workgroups that share a row as a cluster, each with a chunk of it. Usually 1.
    pub cluster: usize,
    /// The elements in a block.
    pub block: usize,
    /// The number of lanes in a block.
    pub lanes: usize,
    /// The number of adjacent lanes that a member of a team takes. Its next ones are `team * vector` lanes further on.
    pub vector: usize,
    /// The fewest and the most elements in a block that has any.
    pub counts: [usize; 2],
    /// Whether any block may be empty in any call.
    pub may_be_empty: bool,
    /// The number of elements that one load instruction reads.
    pub load: usize,
    /// Whether neighbouring threads use the whole of each sector that they load, so that it need not stay in a cache.
    pub reads_once: bool,
    /// The results that may be stored at once.
    pub store: usize,
    /// Whether states are small enough for shuffles.
    pub shuffles: bool,
    /// Set if the slots are the rows of a transposed run.
    pub band: Option<Band>,
    /// Set if slots are numbered along the output first.
    pub strip: Option<OutputStrip>,
    /// The length of the inner run that makes each element, if there is one.
    pub nested: Option<usize>,
}

impl Layout {
    /// The threads in a workgroup.
    pub fn threads(&self) -> usize {
        self.across * self.team * self.blocks * self.stacked
    }

    /// The elements of a run that a workgroup reduces.
    pub fn chunk(&self) -> usize {
        self.block * self.blocks
    }

    /// The slots of a workgroup.
    pub fn slots(&self) -> usize {
        self.across * self.stacked * self.repeats
    }

    /// Whether a thread passes over elements that come before its block.
    pub fn is_staggered(&self) -> bool {
        self.band.is_some_and(|band| band.is_staggered)
    }

    pub(super) fn thread_elements(&self) -> usize {
        self.counts[1].div_ceil(self.team) * self.columns
    }

    pub(super) fn settle_stores(&mut self, kept: &[Dim<SymbolicSize>], alignment: usize) {
        let (x, outer) = kept.split_last().expect("there is a kept dimension");
        if x.output.known() == Some(1) && self.columns.is_power_of_two() {
            self.store = common_power(outer.iter().map(|dim| dim.output), self.columns.min(alignment));
        }
    }
}

/// The largest power of two up to `most` that divides each term in every call.
fn common_power(terms: impl IntoIterator<Item = SymbolicSize>, most: usize) -> usize {
    terms.into_iter().map(SymbolicSize::power_of_two_factor).fold(floor_power(most), usize::min)
}

fn floor_power(value: usize) -> usize {
    1 << value.max(1).ilog2()
}

/// The facts about a launch from which its layout is chosen.
pub(super) struct Choice<'a> {
    pub kept: &'a [Dim<SymbolicSize>],
    pub run: &'a [Dim<SymbolicSize>],
    pub nest: Option<Nest>,
    /// The launch's own elements in the run, at the bounds.
    pub len: usize,
    pub bounds: &'a [usize],
    pub traits: Traits,
    pub leaf: Leaf,
    pub work: Work,
    /// The alignment of the array that is read, in elements.
    pub alignment: usize,
    pub most_threads: usize,
    pub processors: usize,
    pub rows_lie_alike: bool,
    pub favours_wide_loads: bool,
}

impl Choice<'_> {
    /// Gives each thread as many elements as it can hold. If that leaves too few threads to fill the GPU, it gives each
    /// fewer, as long as that does not add a launch.
    pub fn best(&self) -> Layout {
        let mut budget = self.budget();
        let mut best = self.with_budget(budget);
        while budget > 1
            && !self.has_costly_tree()
            && self.workgroups(&best) * best.threads() < ENOUGH_THREADS * self.processors
        {
            budget /= 2;
            let lighter = self.with_budget(budget);
            let adds_a_launch = self.len > lighter.chunk() && self.len <= best.chunk();
            if adds_a_launch || (self.favours_wide_loads && lighter.load < best.load) {
                break;
            }
            best = lighter;
        }
        if let Some(nest) = self.nest.filter(|nest| nest.is_contiguous()) {
            best.load = Self { nest: None, ..*self }.widest(nest.dim.len, &[self.kept, self.run]);
        }
        best
    }

    /// The most elements that a thread should take.
    pub fn budget(&self) -> usize {
        let traits = self.traits;
        floor_power(if self.leaf == Leaf::Subtrees {
            (MERGED_BYTES / traits.state.bytes()).min(BLOCK / LANES)
        } else {
            let held = if traits.passes > 1 { HELD_ELEMENTS } else { usize::MAX };
            let is_full = self.is_across() || traits.passes > 1 || self.favours_wide_loads;
            (if is_full { FULL_THREAD_BYTES } else { THREAD_BYTES } / traits.element.bytes())
                .min(THREAD_OPERATIONS / traits.element_cost.max(1))
                .min(held)
        })
    }

    /// Every thread of a workgroup computes each level of the tree over its states. If a merge is costly, more threads
    /// therefore add more time than they save.
    fn has_costly_tree(&self) -> bool {
        self.leaf == Leaf::Subtrees && self.traits.merge_cost > COSTLY_MERGE
    }

    fn x(&self) -> &Dim<SymbolicSize> {
        &self.kept[self.kept.len() - 1]
    }

    fn along(&self) -> &Dim<SymbolicSize> {
        &self.run[self.run.len() - 1]
    }

    /// Whether results lie nearer to each other than the elements of one do.
    fn is_across(&self) -> bool {
        let [x, along] = [self.x(), self.along()].map(|dim| dim.at(self.bounds));
        x.len > 1 && (self.len == 1 || x.distance() < along.distance())
    }

    /// Whether the run alternates between a few streams that are far apart. Each team loads a cache line from every
    /// stream, so one large team is better than two small ones.
    fn is_interleaved(&self) -> bool {
        let along = self.along().at(self.bounds);
        along.len as usize <= INTERLEAVED_STREAMS
            && along.input != 0
            && along.distance() >= LINE_BYTES / self.traits.element.word_bytes
    }

    fn slots(&self, layout: &Layout) -> usize {
        product(self.kept).at(self.bounds) as usize / layout.columns
    }

    fn workgroups(&self, layout: &Layout) -> usize {
        self.slots(layout).div_ceil(layout.slots()).saturating_mul(self.len.div_ceil(layout.chunk()))
    }

    /// The most elements in a load that goes along `len`, with all other `steps` keeping it aligned.
    fn widest(&self, len: SymbolicSize, steps: &[&[Dim<SymbolicSize>]]) -> usize {
        let steps = steps.iter().copied().flatten().map(|dim| dim.input);
        let nested = self.nest.map(|nest| nest.dim.input);
        common_power(
            steps.chain(nested).chain([len]),
            (VECTOR_BYTES / self.traits.element.word_bytes).min(self.alignment),
        )
    }

    /// The simplest layout, from which the others start: one thread for one block of one result.
    pub fn plain(&self, arrangement: Arrangement) -> Layout {
        Layout {
            leaf: self.leaf,
            arrangement,
            columns: 1,
            across: 1,
            team: 1,
            blocks: 1,
            stacked: 1,
            repeats: 1,
            cluster: 1,
            block: BLOCK,
            lanes: LANES.min(self.len.next_power_of_two()),
            vector: 1,
            counts: [1, self.len.min(BLOCK)],
            may_be_empty: product(self.run).known().is_none(),
            load: 1,
            reads_once: false,
            store: 1,
            shuffles: self.traits.working.bytes() <= SHUFFLED_STATE_BYTES,
            band: None,
            strip: None,
            nested: self.nest.map(|nest| nest.len),
        }
    }

    /// The layout in which each thread takes about `budget` elements.
    pub fn with_budget(&self, budget: usize) -> Layout {
        let mut layout = match (self.leaf, self.is_across()) {
            (Leaf::Subtrees, is_across) => self.subtrees(budget, is_across),
            (_, true) => self.narrow(budget).unwrap_or_else(|| self.columns(budget)),
            (_, false) => self.tiny_rows(budget).unwrap_or_else(|| self.rows(budget)),
        };
        layout.counts = self.counts(&layout);
        self.fill_workgroup(layout, budget)
    }

    /// Computes [`Layout::counts`]. A short length is compiled in exactly. A longer one is rounded to a multiple of the
    /// lanes, so that many lengths share a kernel.
    fn counts(&self, layout: &Layout) -> [usize; 2] {
        let (len, block, total) = (self.len, layout.block, product(self.run));
        match total.known() {
            _ if self.leaf == Leaf::Subtrees => [1, block],
            _ if total.power_of_two_factor() >= block => [block; 2],
            _ if len >= block => [1, block],
            Some(_) if len <= LANES => [len; 2],
            Some(_) => [(len / layout.lanes * layout.lanes).max(1), len.next_multiple_of(layout.lanes)],
            None => [1, len.next_multiple_of(layout.lanes)],
        }
    }

    /// An exact reducer takes as many lanes as fill a cache line, and fewer steps if they are too much for a thread.
    fn with_vectors(&self, layout: Layout, vector: usize, budget: usize) -> Layout {
        let layout = Layout { vector, load: vector, team: layout.lanes / vector, ..layout };
        if !self.traits.exact {
            return layout;
        }
        let lanes = LANES.max(vector * LINE_BYTES / VECTOR_BYTES);
        let steps = floor_power(budget / vector / layout.columns).clamp(BLOCK / lanes, BLOCK / LANES);
        let used = lanes.min(self.len.next_power_of_two());
        Layout { block: lanes * steps, lanes: used, team: used / vector, ..layout }
    }

    /// The elements of a lane, in a block of the documented order.
    fn steps(&self) -> usize {
        self.len.min(BLOCK).div_ceil(LANES)
    }

    /// How many of a subgroup's rows start in the same bank of L1, which serves their loads in turn.
    fn rows_in_a_bank(&self) -> usize {
        let pitch = self.x().input;
        let period = pitch.power_of_two_factor().saturating_mul(self.traits.element.word_bytes).min(LINE_BYTES);
        if pitch.known() == Some(0) { 1 } else { period.div_ceil(size_of::<u32>()) }
    }

    fn rows(&self, budget: usize) -> Layout {
        let (along, outer) = self.run.split_last().expect("a run has a dimension");
        let widest = if along.input.known() == Some(1) { self.widest(along.len, &[self.kept, outer]) } else { 1 };
        let steps = if self.traits.exact { self.steps().min(SHORT_ROW_LOADS) } else { self.steps() };
        let vector = widest.min(floor_power(budget / steps));
        let layout = self.with_vectors(self.plain(Arrangement::Rows), vector, budget);
        let (loads, load_bytes) =
            (self.len.min(layout.block).div_ceil(vector), vector * self.traits.element.word_bytes);
        let sector = SECTOR_BYTES / load_bytes;
        // Narrow loads leave the rest of their sectors in L1, and a short row cannot pay for many shuffles.
        let (most, least_team) = if self.len < layout.block {
            ((SHORT_ROW_BYTES / load_bytes).min(MOST_LOADS / 2), sector.min(SHORT_ROW_TEAM))
        } else if self.is_interleaved() {
            (MOST_LOADS, LANES)
        } else {
            (MOST_LOADS, sector)
        };
        let own = most.min(budget / vector).max(1);
        let lone_bytes = if self.work == Work::ReduceAndRevisit { WRITTEN_LONE_ROW_BYTES } else { LONE_ROW_BYTES };
        let is_lone = loads <= SHORT_ROW_LOADS.min(sector)
            || (load_bytes < VECTOR_BYTES
                && self.len <= LONE_ROW.min(budget)
                && loads * load_bytes <= lone_bytes
                && loads * self.rows_in_a_bank() <= LONE_ROW_TURNS);
        let team = if is_lone { 1 } else { loads.div_ceil(own).next_power_of_two().max(least_team) };
        let team = team.min(layout.team);
        Layout { team, reads_once: vector > 1 && team >= sector, ..layout }
    }

    /// Packed rows of a few elements, such as points: a thread takes as many rows as make whole vectors.
    fn tiny_rows(&self, budget: usize) -> Option<Layout> {
        let ((x, outer), [along]) = (self.kept.split_last()?, self.run) else { return None };
        let is_packed = along.input.known() == Some(1) && x.input == along.len;
        let len = along.len.known().map(|len| len as usize).filter(|&len| is_packed && len <= NARROW)?;
        let columns = self.widest(x.len, &[outer]).min(floor_power(budget / len));
        (columns > len.min(1 << len.trailing_zeros())).then_some(Layout {
            columns,
            load: columns,
            ..self.plain(Arrangement::TinyRows)
        })
    }

    /// A packed matrix of few columns, such as colours: a thread takes all columns of several lanes.
    fn narrow(&self, budget: usize) -> Option<Layout> {
        let ((x, outer), [along]) = (self.kept.split_last()?, self.run) else { return None };
        let is_packed = x.input.known() == Some(1) && along.input == x.len && self.len >= LANES && self.rows_lie_alike;
        let columns = x.len.known().map(|len| len as usize).filter(|&len| is_packed && len <= NARROW)?;
        let room = if self.traits.passes > 1 || self.traits.exact { budget } else { 3 * budget };
        let steps = if self.traits.exact { self.steps().min(SHORT_ROW_LOADS) } else { self.steps() };
        let vector = self.widest(along.len, &[outer]).min(floor_power(room / steps / columns));
        (!columns.is_power_of_two() && steps * columns <= room)
            .then(|| self.with_vectors(Layout { columns, ..self.plain(Arrangement::NarrowColumns) }, vector, budget))
    }

    /// Threads lie across results, with `columns` adjacent ones each.
    fn across(&self, plain: Layout, most_columns: usize) -> Layout {
        let (x, outer) = self.kept.split_last().expect("there is a kept dimension");
        let others = if self.len == 1 && product(self.run).known().is_some() { &[] } else { self.run };
        let widest = if x.input.known() == Some(1) { self.widest(x.len, &[outer, others]) } else { 1 };
        let columns = widest.min(floor_power(most_columns));
        let line = (LINE_BYTES / (columns * self.traits.element.word_bytes)).min(LANES);
        let across = line.min((x.len.at(self.bounds) as usize / columns).next_power_of_two());
        Layout { columns, load: columns, across, ..plain }
    }

    fn columns(&self, budget: usize) -> Layout {
        // Nested runs make each element costly, and a thread with many columns would need a team to join them.
        let word = size_of::<u32>() / self.traits.element.word_bytes;
        let few = self.nest.map_or(usize::MAX, |_| (budget / self.len.min(BLOCK / LANES)).max(word));
        let layout = self.across(self.plain(Arrangement::Columns), (budget / self.steps()).min(few));
        let is_light = self.len >= BLOCK && layout.columns < word;
        let own = (budget / layout.columns).clamp(1, if is_light { MOST_LIGHT_LOADS } else { MOST_LOADS });
        let team = self.len.min(BLOCK).div_ceil(own).next_power_of_two().min(layout.lanes);
        let reads_once =
            layout.columns > 1 && layout.across * layout.columns * self.traits.element.word_bytes >= SECTOR_BYTES;
        Layout { team, reads_once, across: layout.across.min(FULL_WORKGROUP.min(self.most_threads) / team), ..layout }
    }

    fn subtrees(&self, budget: usize, is_across: bool) -> Layout {
        let block = budget.min(self.len.next_power_of_two());
        let arrangement = if is_across { Arrangement::SubtreesAcross } else { Arrangement::SubtreesAlong };
        let layout = Layout { block, lanes: block, ..self.plain(arrangement) };
        if is_across {
            // Fewer threads across leave room for the whole run.
            let layout = self.across(layout, budget / block);
            let room = self.most_threads / self.len.div_ceil(block).next_power_of_two();
            return Layout { across: layout.across.min(room.max(layout.across / 4).max(1)), ..layout };
        }
        let padding = SymbolicSize::constant(MERGE_PADDING as isize);
        let load =
            if self.along().input.known() == Some(1) { self.widest(padding, &[self.kept]).min(block) } else { 1 };
        Layout { load, ..layout }
    }

    /// The most threads in a workgroup, if each has a full load.
    fn full_workgroup(&self, layout: &Layout) -> usize {
        let is_busy = layout.thread_elements() * self.traits.element_cost > BUSY_THREAD_OPERATIONS;
        if is_busy { FULL_WORKGROUP / 2 } else { FULL_WORKGROUP }
    }

    /// Grows the workgroup to a good size: first with more blocks of the run, and then with more slots.
    fn fill_workgroup(&self, mut layout: Layout, budget: usize) -> Layout {
        let bytes = layout.thread_elements() * self.traits.element.bytes();
        let is_light = self.leaf == Leaf::Subtrees || bytes <= LEAST_THREAD_BYTES / 2;
        let most = self.most_threads.min(if is_light { usize::MAX } else { self.full_workgroup(&layout) });
        let (one_block, blocks) = (layout.threads(), self.len.div_ceil(layout.block).next_power_of_two());
        if blocks.saturating_mul(one_block) <= most {
            layout.blocks = blocks;
        } else if self.leaf == Leaf::Subtrees {
            let most = if self.has_costly_tree() { most.min(COSTLY_MERGE_WORKGROUP) } else { most };
            layout.blocks = (most / one_block).max(1);
        } else {
            layout.blocks = (WORKGROUP / one_block).max(1);
            while layout.blocks > 1
                && layout.threads() > SMALLEST_WORKGROUP
                && self.workgroups(&layout) < ENOUGH_WORKGROUPS * self.processors
            {
                layout.blocks /= 2;
            }
        }
        layout.may_be_empty |= layout.blocks > 1;

        let can_double = |layout: &Layout| self.workgroups(layout) >= 2 * ENOUGH_WORKGROUPS * self.processors;
        while layout.slots() < self.slots(&layout)
            && (layout.threads() < SMALLEST_WORKGROUP || (layout.threads() < WORKGROUP && can_double(&layout)))
        {
            layout.stacked *= 2;
        }
        let repeats = (LEAST_THREAD_BYTES / bytes).min(budget / layout.thread_elements()).min(MOST_REPEATS);
        while 2 * layout.repeats <= repeats
            && layout.blocks == 1
            && self.workgroups(&layout) >= 8 * ENOUGH_WORKGROUPS * self.processors
        {
            layout.repeats *= 2;
        }
        layout
    }
}
