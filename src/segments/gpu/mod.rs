//! Segments as launches. A call's memories are the tables, the offsets or the index, any indices of the caller's, the inputs, the
//! outputs, any status word, and the scratch.

mod analysis;
mod grouping;
mod rows;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::{array, iter, mem};

use foldsmith_balancer::LANES;
use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_balancer::grid::tuning::{PROCESSORS, SPLIT_WORKGROUPS, VECTOR_BYTES};
use foldsmith_balancer::segments::{BLOCK_ENTRIES, BLOCK_ROWS, LEVELS, Regions, THREADS, slice_width};
use foldsmith_gpu::kernels::{
    ENTRIES_PER_SLOT, KernelSpec, RaggedFold, RaggedSizes, RaggedVariant, Stage, bind_columns,
};
use foldsmith_gpu::{Binding, Launch, Shader, Staged};
use foldsmith_jit::scalar::Scalar;
use grouping::{Index, Places};
use once_cell::race::OnceBox;
pub use rows::DeviceSegments;
use rows::RowSource;
use smallvec::SmallVec;

use crate::buffer::{Buffers, Region, Wanted, fit_apart};
use crate::error::ensure;
use crate::explanation::Listing;
use crate::gpu::{
    PlannedCall, backend, check_workgroups, index_type, listing_of, shader, stand_ins, unaligned_scratch_bytes,
};
use crate::segments::{CheckedSegmentReduce, Description, Numbers};
use crate::{DType, Error, Segments, Target};

/// Kernels are built, and compiled, at the first call that needs them.
pub(crate) struct SegmentCode {
    target: Target,
    shaders: OnceBox<KnownShader>,
}

/// A list that only grows, and so needs no lock that a forked child could inherit.
struct KnownShader {
    key: Variants,
    shader: Arc<Shader>,
    next: OnceBox<Self>,
}

/// The definition's, and the kernel's.
type Variants = (usize, RaggedVariant);

/// The threads across features.
fn across(definition: &CheckedSegmentReduce) -> usize {
    definition.features.next_power_of_two().min(LANES)
}

/// The bytes of each word's column of slots, and the words.
fn slot_columns(definition: &CheckedSegmentReduce, segments: &DeviceSegments) -> (usize, usize) {
    let slots = match &segments.rows {
        RowSource::Analysed(segments) => segments.analysis().slots,
        &RowSource::Offsets { entries, .. } => entries / ENTRIES_PER_SLOT,
        RowSource::Table { summary, .. } if summary.blocks[1] == 0 => 0,
        &(RowSource::Table { rows, entries, .. } | RowSource::Index(Index { rows, entries, .. })) => {
            Regions::new(rows, entries).slots[LEVELS]
        }
    };
    let state = &definition.variants[0].reducer.identity;
    let widest = state.iter().map(|word| word.ty.size()).fold(1, usize::max);
    let bytes = slots.saturating_mul(definition.features * widest).min(usize::MAX >> 16);
    (bytes.next_multiple_of(SCRATCH_ALIGNMENT), state.len())
}

/// At any alignment, and from an aligned start.
pub(crate) fn scratch_bytes(definition: &CheckedSegmentReduce, segments: &DeviceSegments) -> [usize; 2] {
    let (pitch, words) = slot_columns(definition, segments);
    let mut bytes = pitch * words;
    if segments.sorting_bytes() > 0 {
        let Places { sorting, .. } = segments.places_in_scratch(Binding { memory: 0, offset: 0, bytes: 0 }, 0, bytes);
        bytes = sorting.offset + sorting.bytes;
    }
    [unaligned_scratch_bytes(bytes), bytes]
}

/// A call's buffers, but for the scratch.
fn wanted_buffers(
    definition: &CheckedSegmentReduce,
    segments: &DeviceSegments,
    reports: bool,
) -> Result<SmallVec<[Wanted; 8]>, Error> {
    let mut wanted = segments.buffers()?;
    definition.check_is_suited(segments.extents())?;
    wanted.extend(definition.buffers(segments.extents()));
    wanted.extend(reports.then_some(("status word", DType::U32, 1)));
    Ok(wanted)
}

/// Each place with the type that is wanted there.
fn typed(places: &[(u64, Region)], wanted: &[Wanted]) -> Buffers {
    let dtypes = wanted.iter().map(|&(_, dtype, _)| dtype).chain(iter::repeat(DType::U8));
    places.iter().zip(dtypes).map(|(&(space, region), dtype)| (space, Region { dtype, ..region })).collect()
}

fn check_alignment(region: Region, name: &str, alignment: usize) -> Result<(), Error> {
    let is_aligned = region.bytes == 0 || region.address.is_multiple_of(alignment);
    ensure!(is_aligned, Buffer, "the {name} does not start at a multiple of {alignment} bytes");
    Ok(())
}

/// Sets every bit of a few words.
fn reset(words: Binding) -> Launch {
    let workgroups = words.bytes / DType::U32.size();
    Launch { shader: shader(KernelSpec::SetWords), workgroups, buffers: vec![words], parameters: Vec::new() }
}

impl SegmentCode {
    pub fn new(target: Target) -> Result<Self, Error> {
        backend(target).check().map(|()| Self { target, shaders: OnceBox::new() })
    }

    pub fn explain(definition: &CheckedSegmentReduce, segments: &Segments, target: Target) -> Result<Listing, Error> {
        let (code, on_device) = (Self { target, shaders: OnceBox::new() }, DeviceSegments::analysed(segments));
        let launches =
            code.launches(definition, &on_device, &wanted_buffers(definition, &on_device, false)?, (0, [0; _]))?;
        let mut shaders: Vec<_> = launches.iter().map(|launch| launch.shader.clone()).collect();
        shaders.dedup_by_key(|shader| shader.id);
        let described = launches.iter().enumerate().map(|(number, launch)| {
            format!("launch {number}: {} workgroups of {THREADS} threads\n", launch.workgroups)
        });
        let [scratch, _] = scratch_bytes(definition, &on_device);
        Ok(Listing {
            plan: format!("{}{}scratch: {scratch} bytes", segments.explain(), described.collect::<String>()),
            reasons: vec!["Each block has a workgroup, and each level of merges a launch.".to_owned()],
            ..listing_of(target, &shaders)
        })
    }

    /// A call on segments that can report a bad row has the status word.
    pub fn plan_call(
        description: &Description,
        segments: &DeviceSegments,
        scalars: &[Scalar],
        target: Target,
    ) -> Result<PlannedCall, Error> {
        let (code, definition) = (Self { target, shaders: OnceBox::new() }, &CheckedSegmentReduce::new(description)?);
        let wanted = wanted_buffers(definition, segments, segments.is_unchecked())?;
        let outputs = definition.outputs.len() + usize::from(segments.is_unchecked());
        let (inputs, buffers) = (wanted.len() - outputs, stand_ins(wanted.iter().map(|&(_, dtype, len)| (dtype, len))));
        let (_, launches) = code.checked_launches(definition, segments, [inputs, outputs], &buffers, scalars)?;
        Ok(PlannedCall { launches, inputs, outputs, scratch_bytes: scratch_bytes(definition, segments)[1] })
    }

    /// Cuts a call's buffers, each with its address space, to what it touches, and returns its launches.
    pub(crate) fn checked_launches(
        &self,
        definition: &CheckedSegmentReduce,
        segments: &DeviceSegments,
        given: [usize; 2],
        places: &[(u64, Region)],
        scalars: &[Scalar],
    ) -> Result<(Buffers, Vec<Launch>), Error> {
        let reports = segments.is_unchecked() && given[1] > definition.outputs.len();
        let (wanted, outputs) =
            (wanted_buffers(definition, segments, reports)?, definition.outputs.len() + usize::from(reports));
        let first_input = wanted.len() - outputs - definition.variants[0].inputs();
        let mut buffers = typed(places, &wanted);
        match segments.rows {
            RowSource::Analysed(ref rows) => {
                let values = buffers.get(first_input).filter(|_| segments.indices.is_none() || definition.is_product());
                values.iter().try_for_each(|(_, values)| definition.check_rows_are_within(rows, *values))?;
                definition.check_has_results(rows)?;
            }
            RowSource::Offsets { entries, .. } => definition.check_positions(entries, || None)?,
            RowSource::Index(Index { entries, .. }) => {
                let advice =
                    "argmin and argmax need a fill unless the groups have been analysed, since any may be empty";
                ensure!(!definition.variants[0].needs_entries(), Argument, "{advice}");
                definition.check_positions(entries, || None)?
            }
            RowSource::Table { entries, summary, .. } => {
                definition.check_positions(summary.longest.unwrap_or(entries), || summary.empty_row)?
            }
        }
        fit_apart(&mut buffers, given, &wanted, outputs)?;
        for (at, (&(_, region), &(name, dtype, _))) in buffers.iter().zip(&wanted).enumerate() {
            let is_value = (first_input..wanted.len() - usize::from(reports)).contains(&at);
            let alignment = match dtype.size() {
                size if is_value => size * definition.variants[0].words,
                1 => VECTOR_BYTES,
                size => size,
            };
            check_alignment(region, name, alignment)?;
        }
        Ok((buffers, self.launches(definition, segments, &wanted, definition.variant(scalars)?)?))
    }

    fn shader(&self, definition: &CheckedSegmentReduce, key: (usize, RaggedVariant)) -> Arc<Shader> {
        let build = || {
            let fold =
                RaggedFold { ragged: definition.variants[key.0].clone(), across: across(definition), variant: key.1 };
            Box::new(KnownShader { key, shader: shader(KernelSpec::Ragged(fold.into())), next: OnceBox::new() })
        };
        let mut known = self.shaders.get_or_init(build);
        while known.key != key {
            known = known.next.get_or_init(build);
        }
        known.shader.clone()
    }

    fn launches(
        &self,
        definition: &CheckedSegmentReduce,
        segments: &DeviceSegments,
        wanted: &[Wanted],
        (variant, numbers): (usize, Numbers),
    ) -> Result<Vec<Launch>, Error> {
        let (ragged, extents, features) = (&definition.variants[variant], segments.extents(), definition.features);
        let whole = |memory: usize| Binding { memory, offset: 0, bytes: wanted[memory].2 * wanted[memory].1.size() };
        let lookups = segments.lookups();
        let of_rows = if let RowSource::Analysed(_) = segments.rows { 2 } else { 1 };
        let first_input = of_rows + if segments.is_grouping() { 0 } else { lookups.iter().flatten().count() };
        let outputs = first_input + ragged.inputs()..first_input + ragged.inputs() + definition.outputs.len();
        let (status, (pitch, words)) =
            ((outputs.end < wanted.len()).then(|| whole(outputs.end)), slot_columns(definition, segments));
        let places = Places { status, ..segments.places_in_scratch(whole(0), wanted.len(), pitch * words) };
        let table = if let RowSource::Index(_) = segments.rows { places.table } else { segments.table_at(0, 0) };
        let indices = match segments.is_grouping() {
            true => [Some(table.order); 2],
            false => [lookups[0].map(|_| whole(of_rows)), lookups[1].map(|_| whole(first_input - 1))],
        };
        let inputs = definition.own(indices).into_iter().zip(first_input..);
        let entries = inputs.flat_map(|(indices, values)| indices.into_iter().chain([whole(values)]));
        let first_slots = Binding { memory: wanted.len(), offset: 0, bytes: pitch };
        let (slots, slot_pitch) = bind_columns(&ragged.reducer.state_types(), first_slots);
        let index =
            index_type(wanted.iter().map(|&(_, _, len)| len).fold((words * pitch).max(extents.values), usize::max));

        let launch = |stage, own: Vec<Binding>, workgroups: usize, sizes: RaggedSizes<usize>| {
            check_workgroups(workgroups)?;
            let lookups = if stage == Stage::Merge { [None; 2] } else { lookups };
            let sizes = RaggedSizes {
                features,
                base: segments.base_in_kernels(),
                sources: extents.sources.unwrap_or(0),
                ..sizes
            };
            Ok(Launch {
                shader: self.shader(definition, (variant, RaggedVariant { stage, lookups, index })),
                workgroups,
                buffers: own.into_iter().chain(slots.clone()).chain(outputs.clone().map(whole)).collect(),
                parameters: (slot_pitch.into_iter().chain(sizes.to_array().map(|size| size as u64)))
                    .chain(numbers[..ragged.numbers].iter().copied())
                    .collect(),
            })
        };
        let tiles = features.div_ceil(across(definition));
        let mut launches = match segments.rows {
            RowSource::Index(index) => index.launches(segments.base, places, self.target)?,
            _ => Vec::new(),
        };
        // The table's regions are the blocks that read entries and each level of merges, each with its start and length.
        // About `used` of the first are in use.
        let mut of_table = |[table, starts]: [Binding; 2], regions: &[[usize; 2]], used: usize| {
            let groups = regions[0][1].saturating_mul(tiles);
            let most_splits = if features > 1 { extents.rows.min(BLOCK_ROWS).div_ceil(THREADS / LANES) } else { 1 };
            let splits = (SPLIT_WORKGROUPS * PROCESSORS / used.saturating_mul(tiles).max(1)).min(most_splits).max(1);
            let own = [table, starts].into_iter().chain(entries.clone()).collect();
            launches.push(launch(Stage::Blocks, own, groups * splits, RaggedSizes { splits, ..Default::default() })?);
            for &[first_block, blocks] in &regions[1..] {
                let sizes = RaggedSizes { first_block, ..Default::default() };
                launches.push(launch(Stage::Merge, vec![table], blocks.saturating_mul(features), sizes)?);
            }
            Ok::<_, Error>(())
        };
        match &segments.rows {
            RowSource::Analysed(rows) => {
                let lens = iter::once(&rows.analysis().blocks).chain(&rows.analysis().merges).map(Vec::len);
                let regions = lens.scan(0, |end, len| Some([mem::replace(end, *end + len), len]));
                of_table([0, 1].map(whole), &regions.collect::<SmallVec<[_; 4]>>(), rows.analysis().blocks.len())?;
            }
            &RowSource::Table { rows, entries, summary, .. } => {
                let starts = Regions::new(rows, entries).blocks;
                let regions: [_; LEVELS + 1] = array::from_fn(|region| [starts[region], summary.blocks[region]]);
                of_table([table.blocks, table.starts], &regions, summary.blocks[0])?;
            }
            &RowSource::Index(Index { rows, entries, .. }) => {
                let starts = Regions::new(rows, entries).blocks;
                let regions: [_; LEVELS + 1] =
                    array::from_fn(|region| [starts[region], starts[region + 1] - starts[region]]);
                of_table([table.blocks, table.starts], &regions, (rows / BLOCK_ROWS).max(entries / BLOCK_ENTRIES) + 1)?;
            }
            &RowSource::Offsets { dtype, rows, entries: count } => {
                launches.extend(status.map(reset));
                let width = slice_width(rows, count).min(LANES / across(definition));
                let own = [whole(0), status.unwrap_or(Binding { bytes: 0, ..whole(outputs.start) })];
                let workgroups = rows.div_ceil(THREADS / (width * across(definition))).saturating_mul(tiles);
                let sizes =
                    RaggedSizes { rows, entries: count, reports: status.is_some().into(), ..Default::default() };
                let stage = Stage::Slices { offsets: dtype.scalar(), width };
                launches.push(launch(stage, own.into_iter().chain(entries).collect(), workgroups, sizes)?);
            }
        }
        launches.retain(|launch| launch.workgroups > 0);
        Ok(launches)
    }

    /// # Safety
    /// The buffers must be those that the definition wants, in host memory that others leave alone meanwhile.
    pub unsafe fn run_on_host(
        &self,
        definition: &CheckedSegmentReduce,
        segments: &Segments,
        buffers: &[Region],
        variant: (usize, Numbers),
    ) -> Result<(), Error> {
        let on_device = DeviceSegments::analysed(segments);
        let launches =
            self.launches(definition, &on_device, &wanted_buffers(definition, &on_device, false)?, variant)?;
        let (inputs, outputs) = buffers.split_at(definition.variants[0].inputs());
        let accumulates = definition.variants[variant.0].accumulated() > 0;
        // SAFETY: the caller's promise. The memories are those that the launches were fitted to.
        unsafe {
            let inputs =
                segments.tables().into_iter().chain(inputs.iter().map(|input| input.as_slice())).map(Staged::Input);
            let staged = |output: &Region| {
                if accumulates { Staged::Updated(output.as_slice()) } else { Staged::Output(output.bytes) }
            };
            let scratch = Staged::Scratch(scratch_bytes(definition, &on_device)[1]);
            let memories: Vec<Staged> = inputs.chain(outputs.iter().map(staged)).chain([scratch]).collect();
            for (output, bytes) in outputs.iter().zip(backend(self.target).run(&launches, &memories)?) {
                output.scatter(&[(bytes.len() / output.dtype.size(), 1)], &bytes);
            }
        }
        Ok(())
    }
}
