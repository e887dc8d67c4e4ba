//! Stands in for `gpu/` in a build without the GPU targets.

use super::{CheckedSegmentReduce, Numbers, Segments};
use crate::buffer::Region;
use crate::explanation::Listing;
use crate::{Error, Target, gpu};

pub(crate) enum SegmentCode {}

impl SegmentCode {
    pub fn new(target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub fn explain(_: &CheckedSegmentReduce, _: &Segments, target: Target) -> Result<Listing, Error> {
        Err(gpu::cannot_explain(target))
    }

    pub unsafe fn run_on_host(
        &self,
        _: &CheckedSegmentReduce,
        _: &Segments,
        _: &[Region],
        _: (usize, Numbers),
    ) -> Result<(), Error> {
        match *self {}
    }
}
