//! Stands in for `gpu.rs` in a build without the GPU targets.

use super::{Reduce2d, Tile};
use crate::{Error, Target};

#[derive(Clone)]
pub(crate) enum TileCode {}

impl TileCode {
    pub fn compile(_: &Reduce2d, target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub unsafe fn run_on_host(&self, _: Tile) -> Result<(), Error> {
        match *self {}
    }
}
