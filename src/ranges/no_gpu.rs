//! Stands in for `gpu.rs` in a build without the GPU targets.

use super::{CopyRanges, Ranges};
use crate::buffer::Region;
use crate::{Error, Target};

#[derive(Clone)]
pub(crate) enum RangeCode {}

impl RangeCode {
    pub fn compile(_: &CopyRanges, target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub unsafe fn run_on_host(&self, _: &Ranges, _: &[Region], _: Region) -> Result<(), Error> {
        match *self {}
    }
}
