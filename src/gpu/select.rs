//! The launches that pick the best elements of each row.

use std::sync::Arc;

use foldsmith_balancer::selection::{RowLoop, Selection, SortedTile};
use foldsmith_gpu::kernels::{KernelSpec, Select, SelectPart, SelectSizes};
use foldsmith_gpu::{Binding, Launch, Shader};
use foldsmith_jit::reducer::extreme::End;

use super::{backend, check_workgroups, index_type, listing_of, shader, unaligned_scratch_bytes};
use crate::error::Error;
use crate::explanation::Listing;
use crate::program::Signature;
use crate::target::{Purpose, Target};

/// Its buffers are the input, the extremes of any groups, the values and the indices. The chosen groups go to the scratch.
pub(crate) struct GpuSelector {
    pub launches: Vec<Launch>,
    pub aligned_scratch_bytes: usize,
}

impl GpuSelector {
    pub fn build(
        selection: &Selection,
        end: End,
        signature: &Signature,
        target: Target,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let selector = Self::plan(selection, end, signature, target)?;
        if purpose == Purpose::Run {
            backend(target).prepare(&selector.shaders())?;
        }
        Ok(selector)
    }

    pub fn explain(selection: &Selection, end: End, signature: &Signature, target: Target) -> Result<Listing, Error> {
        let selector = Self::plan(selection, end, signature, target)?;
        Ok(Listing { plan: super::summary(&selector.launches), ..listing_of(target, &selector.shaders()) })
    }

    fn shaders(&self) -> Vec<Arc<Shader>> {
        self.launches.iter().map(|launch| launch.shader.clone()).collect()
    }

    fn plan(selection: &Selection, end: End, signature: &Signature, target: Target) -> Result<Self, Error> {
        let (Selection { k, along, .. }, rows, arrays) = (selection, selection.rows(), &signature.arrays);
        let (ty, index) = (arrays[0].dtype.scalar(), arrays.iter().map(|array| array.span).fold(along.len, usize::max));
        let most_keys = backend(target).capabilities().sorted_keys(Select::key_words(ty));
        let launch = |part, selection: &Selection, buffers| {
            let (Selection { loops, along, origin, .. }, candidates) = (selection, selection.candidates());
            let tile = SortedTile::for_selection(candidates, *k, most_keys);
            let (takes_turns, index) = (candidates > tile.row_keys, index_type(index.max(rows)));
            let steps = [along.input as usize, along.output];
            let sizes = SelectSizes { rows, len: along.len, candidates, k: *k, origin: *origin, steps };
            let of_loops = loops.iter().rev().flat_map(|own| [own.len, own.input as usize, own.output]);
            check_workgroups(rows.div_ceil(tile.rows())).map(|()| Launch {
                shader: shader(KernelSpec::Select(Select {
                    ty,
                    end,
                    tile,
                    takes_turns,
                    part,
                    loops: loops.len(),
                    index,
                })),
                workgroups: rows.div_ceil(tile.rows()),
                buffers,
                parameters: sizes.to_array().into_iter().chain(of_loops).map(|size| size as u64).collect(),
            })
        };
        let whole =
            |memory: usize| Binding { memory, offset: 0, bytes: arrays[memory].span * arrays[memory].dtype.size() };
        let chosen = Binding {
            memory: arrays.len(),
            offset: 0,
            bytes: selection.group.map_or(0, |_| rows * k * size_of::<u32>()),
        };
        let launches = match selection.group {
            None => vec![launch(SelectPart::Whole, selection, (0..3).map(whole).collect())?],
            Some(group) => {
                let loops = vec![RowLoop { len: rows, input: selection.groups() as isize, output: *k }];
                let along = RowLoop { len: selection.groups(), input: 1, output: 1 };
                let of_extremes = Selection { loops, along, origin: 0, k: *k, group: None };
                vec![
                    launch(SelectPart::Groups, &of_extremes, vec![whole(1), chosen])?,
                    launch(SelectPart::WithinGroups(group), selection, vec![whole(0), chosen, whole(2), whole(3)])?,
                ]
            }
        };
        Ok(Self { launches, aligned_scratch_bytes: chosen.bytes })
    }

    pub fn scratch_bytes(&self) -> usize {
        unaligned_scratch_bytes(self.aligned_scratch_bytes)
    }
}
