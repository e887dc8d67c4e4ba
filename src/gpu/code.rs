//! Plans and compiles a program as a list of GPU launches.

use std::borrow::Cow;
use std::sync::Arc;

use foldsmith_balancer::Form;
use foldsmith_balancer::contraction::TileDevice;
use foldsmith_balancer::grid::tuning::VECTOR_BYTES;
use foldsmith_balancer::grid::{Device, SCRATCH_ALIGNMENT};
use foldsmith_gpu::{Launch, Shader};
use foldsmith_targets::DefaultFloatMode;
use once_cell::race::OnceBox;

use super::backend::Capabilities;
use super::contraction::{TileKernel, Tiles};
use super::launch::{PlannedLaunch, Resources};
use super::parts::{Part, plan_parts};
use super::{backend, index_type, listing_of, unaligned_scratch_bytes};
use crate::buffer::Buffer;
use crate::error::Error;
use crate::explanation::Listing;
use crate::program::{Array, Contraction, Program, Signature, StageKind, Storage};
use crate::target::{Purpose, Target};

/// The number of alignments that kernels are specialised on: the powers of two from one byte to a vector.
const ALIGNMENTS: usize = VECTOR_BYTES.ilog2() as usize + 1;

/// The powers of two, in bytes, that divide the addresses of all inputs and of all outputs.
pub(crate) type Alignment = [usize; 2];

/// A program that is planned for a GPU. Its launches number a call's memories as the inputs, the outputs and the
/// scratch.
pub(crate) struct GpuCode {
    program: Program,
    arrays: Vec<Array>,
    target: Target,
    most_in_cluster: usize,
    /// Set if the program is a contraction. It then has no parts.
    tiles: Option<Tiles>,
    /// The scratch that any variant needs, if it starts at an aligned address.
    pub aligned_scratch_bytes: usize,
    /// For each alignment of the inputs, and of the outputs.
    variants: [[OnceBox<Variant>; ALIGNMENTS]; ALIGNMENTS],
}

struct Variant {
    planned: Vec<PlannedLaunch>,
    tile_kernels: Vec<TileKernel>,
    /// The launches at the bounds, and the uniforms that they were made with. Most calls need just these.
    usual: OnceBox<(Vec<u64>, Vec<Launch>)>,
}

impl Variant {
    fn shaders(&self) -> Vec<Arc<Shader>> {
        let of_tiles = self.tile_kernels.iter().map(|kernel| &kernel.shader);
        self.planned.iter().map(|launch| &launch.shader).chain(of_tiles).cloned().collect()
    }
}

impl GpuCode {
    const ALIGNED: Alignment = [VECTOR_BYTES; 2];

    /// Compiles the kernels for aligned buffers, if they are to run. Others are compiled when they are first met.
    pub fn build(program: &Program, signature: &Signature, target: Target, purpose: Purpose) -> Result<Self, Error> {
        if purpose == Purpose::Export {
            return Ok(Self::plan(program, signature, target));
        }
        backend(target).check()?;
        let code = Self::plan(program, signature, target).with_clusters();
        backend(target).prepare(&code.variant(Self::ALIGNED)?.shaders()).map(|()| code)
    }

    /// The launches for any device of the target.
    fn plan(program: &Program, signature: &Signature, target: Target) -> Self {
        let mut program = program.clone();
        program.lay_out_row_values(&program.space.dense_strides(|axis| !program.space.is_reduced(axis)));
        for stage in &mut program.stages {
            // No block can be skipped here, so a search does better to track positions as it goes.
            if let StageKind::Reduce { reducer, .. } = &mut stage.kind
                && let Some(in_one_pass) = reducer.with_one_pass()
            {
                *reducer = in_one_pass;
            }
        }
        let Capabilities { processors, shared_words, .. } = backend(target).capabilities();
        let tiles = Contraction::of(&mut program)
            .map(|found| Tiles::new(&mut program, found, TileDevice { processors, shared_words }));
        let of_tiles = tiles.as_ref().map_or(0, Tiles::scratch_bytes);
        let mut code = Self {
            program,
            tiles,
            arrays: signature.arrays.clone(),
            target,
            most_in_cluster: 1,
            aligned_scratch_bytes: 0,
            variants: Default::default(),
        };
        let bytes = |parts: Vec<Part>| {
            code.row_value_bytes(&parts) + parts.iter().map(|part| part.grid.scratch_bytes).fold(0, usize::max)
        };
        code.aligned_scratch_bytes =
            (0..ALIGNMENTS).map(|power| bytes(code.parts([1 << power, 1]))).fold(of_tiles, usize::max);
        code
    }

    /// Lets the plans use this machine's clusters. The scratch stays what any other machine needs.
    fn with_clusters(self) -> Self {
        let has_use = self.program.stages.len() > 1 && self.aligned_scratch_bytes > 0;
        Self { most_in_cluster: if has_use { backend(self.target).most_in_cluster() } else { 1 }, ..self }
    }

    pub fn explain(program: &Program, signature: &Signature, target: Target) -> Result<Listing, Error> {
        let (code, shape) = (Self::plan(program, signature, target).with_clusters(), &program.space.bounds);
        let parts = code.parts(Self::ALIGNED);
        let listing = |Part { stages, grid, .. }: &Part| {
            // Forms tell which reducing loops have run.
            let main = &stages[if parts.len() == 1 { 0 } else { stages.len() - 1 }];
            let forms = if main.reduction().is_some() { grid.forms() } else { Vec::new() };
            (
                main.kind.name(),
                Listing { plan: grid.describe(shape), reasons: grid.reasons(), forms, ..Listing::default() },
            )
        };
        let mut listing =
            code.tiles.as_ref().map_or_else(|| Listing::of_stages(parts.iter().map(listing)), Tiles::listing);
        if program.stages.len() > 1 {
            let stages = crate::inspect::joined(program.stages.iter().map(|stage| stage.kind.name()), ", ");
            let (reason, form) = match parts.len() {
                1 => {
                    ("A workgroup or a cluster holds whole rows, so one launch runs every stage", Form::WriteInSamePass)
                }
                _ => ("No workgroup holds a whole row, so each stage has launches of its own", Form::WriteInSecondPass),
            };
            listing.plan = format!("stages: {stages}\n{}", listing.plan);
            listing.reasons.insert(0, format!("{reason}."));
            listing.forms.push(form);
        }
        let Listing { ir, code, .. } = listing_of(target, &code.variant(Self::ALIGNED)?.shaders());
        Ok(Listing { ir, code, ..listing })
    }

    /// For a log: the launches at the bounds, on aligned buffers.
    pub fn summary(&self) -> String {
        let launches = self.variant(Self::ALIGNED).map(|variant| self.fit(variant, &self.program.space.bounds, &[]));
        super::summary(&launches.unwrap_or_default())
    }

    /// At any alignment.
    pub fn scratch_bytes(&self) -> usize {
        unaligned_scratch_bytes(self.aligned_scratch_bytes)
    }

    /// The launches of a call that the signature has accepted.
    pub fn launches(
        &self,
        shape: &[usize],
        alignment: Alignment,
        uniforms: &[u64],
    ) -> Result<Cow<'_, [Launch]>, Error> {
        let variant = self.variant(alignment)?;
        if *shape != *self.program.space.bounds {
            return Ok(Cow::Owned(self.fit(variant, shape, uniforms)));
        }
        let (usual_uniforms, usual) =
            variant.usual.get_or_init(|| Box::new((uniforms.to_vec(), self.fit(variant, shape, uniforms))));
        let mut launches = Cow::Borrowed(&usual[..]);
        if uniforms != usual_uniforms {
            for Launch { parameters, .. } in launches.to_mut() {
                let first = parameters.len() - uniforms.len();
                parameters[first..].copy_from_slice(uniforms);
            }
        }
        Ok(launches)
    }

    fn parts(&self, [alignment, _]: Alignment) -> Vec<Part> {
        let Capabilities { most_threads, processors, favours_wide_loads, .. } = backend(self.target).capabilities();
        let device = Device {
            most_threads,
            processors,
            alignment,
            most_in_cluster: self.most_in_cluster,
            rows_lie_alike: true,
            favours_wide_loads,
        };
        if self.tiles.is_some() { Vec::new() } else { plan_parts(&self.program, device) }
    }

    fn row_value_offsets(&self) -> Vec<usize> {
        let rows = self.program.space.rows(&self.program.space.bounds);
        self.program.scratch_offsets(|storage| if storage == Storage::RowValue { rows } else { 0 }, SCRATCH_ALIGNMENT)
    }

    /// The scratch that comes before the parts' stored states.
    fn row_value_bytes(&self, parts: &[Part]) -> usize {
        if parts.len() > 1 { self.row_value_offsets()[self.program.operands.len()] } else { 0 }
    }

    fn variant(&self, alignment: Alignment) -> Result<&Variant, Error> {
        let slot = &self.variants[alignment[0].ilog2() as usize][alignment[1].ilog2() as usize];
        slot.get_or_try_init(|| {
            let _mode = DefaultFloatMode::enter();
            let (program, row_value_offsets) = (&self.program, self.row_value_offsets());
            let (spans, points) = (self.arrays.iter().map(|array| array.span), program.space.bounds.iter().product());
            let mut planned = Vec::new();
            let parts = self.parts(alignment);
            let (row_value_bytes, has_several) = (self.row_value_bytes(&parts), parts.len() > 1);
            for Part { stages, leader, grid } in parts {
                let largest = spans.clone().chain([points, row_value_bytes + grid.scratch_bytes]).fold(0, usize::max);
                let resources = Resources {
                    program,
                    stages: &stages,
                    leader,
                    alignment,
                    index: index_type(largest),
                    scratch_memory: self.arrays.len(),
                    row_value_offsets: has_several.then_some(&row_value_offsets),
                    states_offset: row_value_bytes,
                };
                planned.extend(
                    grid.launches
                        .into_iter()
                        .map(|plan| PlannedLaunch::new(&resources, plan))
                        .collect::<Result<Vec<_>, _>>()?,
                );
            }
            let tile_kernels =
                self.tiles.as_ref().map(|tiles| tiles.kernels(program, &self.arrays, alignment)).transpose()?;
            Ok(Box::new(Variant { planned, tile_kernels: tile_kernels.unwrap_or_default(), usual: OnceBox::new() }))
        })
    }

    fn fit(&self, variant: &Variant, shape: &[usize], uniforms: &[u64]) -> Vec<Launch> {
        if let Some(tiles) = &self.tiles {
            return tiles.fit(&variant.tile_kernels, &self.program, &self.arrays, shape, uniforms);
        }
        let launches = variant.planned.iter().map(|launch| launch.fit(&self.program, &self.arrays, shape, uniforms));
        launches.filter(|launch| launch.workgroups > 0).collect()
    }
}

/// The alignment of a call whose first `inputs` buffers are its inputs. A misaligned buffer counts as aligned to its type.
pub(crate) fn alignment_of(buffers: &[Buffer], inputs: usize) -> Alignment {
    let (read, written) = buffers.split_at(inputs);
    [read, written].map(|buffers| {
        let own =
            |(_, buffer): &Buffer| (1 << (buffer.address | VECTOR_BYTES).trailing_zeros()).max(buffer.dtype.size());
        buffers.iter().filter(|(_, buffer)| buffer.bytes > 0).map(own).fold(VECTOR_BYTES, usize::min)
    })
}
