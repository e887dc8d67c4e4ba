//! Names the ways in which a plan can run, so that tests can insist on reaching each of them.
//!
//! The functions here take the plans apart field by field, with no `..`. A new field, walk or arrangement therefore
//! does not compile until it is either given a form or passed over by name.

use crate::grid::{Arrangement, Grid, LaunchPlan, Layout, Leaf};
use crate::{Access, Dim, Phase, Plan, Tier, Walk};

macro_rules! forms {
    ($($(#[$list_doc:meta])* $list:ident { $($(#[$doc:meta])* $form:ident,)* })*) => {
        /// A choice of the planner that sends a problem through code of its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Form {
            $($($(#[$doc])* $form,)*)*
        }

        impl Form {
            $($(#[$list_doc])* pub const $list: &[Self] = &[$(Self::$form),*];)*
        }
    };
}

forms! {
    /// The forms that only a CPU has.
    OF_CPUS {
        /// [`Walk::Along`] over the input.
        Along,
        /// [`Walk::Direct`] over the input.
        Direct,
        /// [`Walk::Wide`] over the input.
        Wide,
        /// [`Walk::Narrow`] over the input.
        Narrow,
        /// [`Walk::Along`] over elements that were packed or mapped into a buffer.
        AlongPacked,
        /// [`Walk::Direct`] over such elements.
        DirectPacked,
        /// [`Walk::Wide`] over such elements.
        WidePacked,
        /// [`Walk::Narrow`] over such elements.
        NarrowPacked,
        /// [`Walk::Along`] over the states of an inner run.
        AlongStates,
        /// [`Walk::Direct`] over such states.
        DirectStates,
        /// [`Walk::Wide`] over such states.
        WideStates,
        /// [`Walk::Narrow`] over such states.
        NarrowStates,
        /// [`Walk::Pack`], which also computes a fused map.
        Pack,
        /// A pack that transposes squares of vectors.
        TransposingPack,
        /// A run that is packed in [bands](crate::Band).
        PackedBands,
        /// A run whose bands are [folded where they lie](crate::Stagger).
        BandsInPlace,
        /// Lanes are loaded from places that are not neighbours.
        GatheredLoads,
        /// All lanes are loaded from one place.
        BroadcastLoads,
        /// A run of several chunks, whose states are merged on a stack.
        ChunkedRun,
        /// Only the best block of a row gets the later passes.
        ElectedBlock,
        /// A direct walk [stages its states](Tier::stages_states) in scratch.
        StagedStates,
        /// An outer run asks the inner one for a tile of states at a time.
        StatesOnDemand,
        /// The innermost tier takes several dimensions as one loop. See [`Joined`](crate::Joined).
        JoinedLoops,
        /// A first phase stores the states of inner runs.
        StoredStates,
        /// Threads take whole results.
        SharedResults,
        /// Threads split a run.
        SplitRun,
    }
    /// The forms that only a GPU has.
    OF_GPUS {
        /// [`Arrangement::Rows`] over the input.
        Rows,
        /// [`Arrangement::TinyRows`] over the input.
        TinyRows,
        /// [`Arrangement::Columns`] over the input.
        Columns,
        /// [`Arrangement::NarrowColumns`] over the input.
        NarrowColumns,
        /// [`Arrangement::Rows`] or [`Arrangement::TinyRows`] over the states of an inner run.
        RowsOfStates,
        /// [`Arrangement::Columns`] or [`Arrangement::NarrowColumns`] over such states.
        ColumnsOfStates,
        /// [`Arrangement::SubtreesAlong`].
        MergeAlong,
        /// [`Arrangement::SubtreesAcross`].
        MergeAcross,
        /// [`Arrangement::Bands`], with blocks that start where their windows do.
        AlignedBands,
        /// [`Arrangement::Bands`], with blocks that start anywhere in their windows.
        StaggeredBands,
        /// A short inner run is folded within the launch of the next.
        Nest,
        /// Threads lie first along a strip of the output.
        OutputStrip,
        /// Several threads share a block.
        Teams,
        /// A workgroup merges several blocks.
        SeveralBlocks,
        /// A workgroup has several rows of slots.
        StackedSlots,
        /// A thread takes several slots, one after another.
        RepeatedSlots,
        /// A load takes several elements.
        VectorLoads,
        /// A store takes several results or states.
        VectorStores,
        /// Threads join through workgroup memory, since their states are too large for shuffles.
        JoinsInMemory,
    }
    /// The forms that both have.
    OF_BOTH {
        /// Finished states are stored, and then copied to the places that a broadcast or the output's order gives them.
        CopiedResults,
        /// Each row is written as soon as it has been reduced.
        WriteInSamePass,
        /// Rows are written after all have been reduced.
        WriteInSecondPass,
    }
    /// The forms of a [contraction](crate::contraction) on a CPU.
    OF_TILES_ON_CPUS {
        /// Vectors lie along `k`.
        TilesAlongK,
        /// Vectors lie along `n`, whose side is read where it lies.
        TilesAlongN,
        /// Vectors lie along `n`, whose side is packed.
        PackedTiles,
    }
    /// The forms of a contraction on a GPU.
    OF_TILES_ON_GPUS {
        /// Both sides pass through workgroup memory.
        StagedTiles,
        /// Each thread loads its own operands.
        UnstagedTiles,
        /// A first launch transposes a side into scratch.
        TransposedSides,
    }
    /// The forms of a contraction on both.
    OF_TILES {
        /// `k` is split into subtrees, whose states are merged afterwards.
        SplitTiles,
    }
}

/// The forms whose condition holds.
fn those_that_hold<const N: usize>(forms: [(Form, bool); N]) -> impl Iterator<Item = Form> {
    forms.into_iter().filter_map(|(form, holds)| holds.then_some(form))
}

impl Plan {
    /// The forms of a call with `shape`. The transposing pack and the writes are not planned here.
    pub fn forms(&self, shape: &[usize]) -> Vec<Form> {
        let Self { phases, stored: _, partials_offset: _, threads_offset: _, thread_bytes: _, threads: _ } = self;
        let between = phases[1..].iter().map(|later| match later.dims[later.kept..] {
            [Dim::SINGLE] => Form::CopiedResults,
            _ => Form::StoredStates,
        });
        between.chain(phases.iter().flat_map(|phase| phase.forms(shape))).collect()
    }
}

impl Phase {
    fn forms(&self, shape: &[usize]) -> Vec<Form> {
        let Self { tiers, dims: _, kept: _, may_split: _, threads: _, partials_bytes: _, map_cycles: _ } = self;
        let schedule = self.schedule(shape);
        let of_tiers = tiers.iter().zip(&schedule.tiles);
        let of_tiers = of_tiers.flat_map(|(tier, tile)| tier.forms(tier.run_len(&schedule.dims), tile.chunk));
        let of_threads = [
            (Form::SharedResults, schedule.balance.groups > 1),
            (Form::SplitRun, schedule.balance.threads_per_group > 1),
        ];
        of_tiers.chain(those_that_hold(of_threads)).collect()
    }
}

impl Tier {
    fn forms(&self, run_len: usize, chunk: usize) -> impl Iterator<Item = Form> {
        let Self {
            walk,
            fed,
            over_states,
            input,
            band,
            stages_states,
            ref joined,
            run: _,
            x: _,
            y: _,
            output: _,
            known_len: _,
            block: _,
            memory: _,
            traits: _,
            candidates: _,
        } = *self;
        let [of_input, of_buffer, of_states] = match walk {
            Walk::Pack => [Form::Pack; 3],
            Walk::Along => [Form::Along, Form::AlongPacked, Form::AlongStates],
            Walk::Direct => [Form::Direct, Form::DirectPacked, Form::DirectStates],
            Walk::Wide => [Form::Wide, Form::WidePacked, Form::WideStates],
            Walk::Narrow => [Form::Narrow, Form::NarrowPacked, Form::NarrowStates],
        };
        those_that_hold([
            (of_input, !fed && !over_states),
            (Form::JoinedLoops, !joined.dims.is_empty()),
            (of_buffer, fed && !over_states),
            (of_states, over_states),
            (Form::StatesOnDemand, fed && over_states),
            (Form::PackedBands, band.is_some_and(|band| band.stagger.is_none())),
            (Form::BandsInPlace, band.is_some_and(|band| band.stagger.is_some())),
            (Form::GatheredLoads, !matches!(input, Access::CONTIGUOUS | Access::BROADCAST)),
            (Form::BroadcastLoads, input == Access::BROADCAST),
            (Form::StagedStates, stages_states),
            (Form::ChunkedRun, run_len > chunk),
            (Form::ElectedBlock, walk == Walk::Along && self.elects_a_block(run_len.min(chunk))),
        ])
    }
}

impl Grid {
    /// The forms of its launches. The writes are not planned here.
    pub fn forms(&self) -> Vec<Form> {
        let Self { launches, scratch_bytes: _ } = self;
        launches.iter().flat_map(LaunchPlan::forms).collect()
    }
}

impl LaunchPlan {
    fn forms(&self) -> impl Iterator<Item = Form> {
        let Self {
            layout,
            ref run,
            kept: _,
            nest: _,
            covered: _,
            source: _,
            sink: _,
            chunk_step: _,
            serves_many_lengths: _,
        } = *self;
        let Layout {
            arrangement,
            leaf,
            team,
            blocks,
            stacked,
            repeats,
            load,
            store,
            shuffles,
            strip,
            nested,
            band: _,
            cluster: _,
            columns: _,
            across: _,
            block: _,
            lanes: _,
            vector: _,
            counts: _,
            may_be_empty: _,
            reads_once: _,
        } = layout;
        let is_over_states = leaf == Leaf::States;
        let arranged = match arrangement {
            Arrangement::Rows | Arrangement::TinyRows if is_over_states => Form::RowsOfStates,
            Arrangement::Columns | Arrangement::NarrowColumns if is_over_states => Form::ColumnsOfStates,
            Arrangement::Rows => Form::Rows,
            Arrangement::TinyRows => Form::TinyRows,
            Arrangement::Columns => Form::Columns,
            Arrangement::NarrowColumns => Form::NarrowColumns,
            Arrangement::SubtreesAlong => Form::MergeAlong,
            Arrangement::SubtreesAcross => Form::MergeAcross,
            Arrangement::Bands if layout.is_staggered() => Form::StaggeredBands,
            Arrangement::Bands => Form::AlignedBands,
        };
        those_that_hold([
            (arranged, true),
            (Form::CopiedResults, is_over_states && run[..] == [Dim::SINGLE]),
            (Form::Nest, nested.is_some()),
            (Form::OutputStrip, strip.is_some()),
            (Form::Teams, team > 1),
            (Form::SeveralBlocks, blocks > 1),
            (Form::StackedSlots, stacked > 1),
            (Form::RepeatedSlots, repeats > 1),
            (Form::VectorLoads, load > 1),
            (Form::VectorStores, store > 1),
            (Form::JoinsInMemory, !shuffles && team * blocks > 1),
        ])
    }
}
