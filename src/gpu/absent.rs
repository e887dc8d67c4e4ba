//! Stands in for the GPU targets in a build without them.

use crate::buffer::Region;
use crate::error::error;
use crate::fuse::Formula;
use crate::partials::Tile;
use crate::segments::{Definition, Numbers};
use crate::tensor::{Geometry, Listing};
use crate::{CopyRanges, Error, Order, Ranges, Reduce2d, Segments, Target};

pub(crate) type Shaders = crate::cache::Cache<(), ()>;

#[derive(Clone)]
pub(crate) enum TileCode {}

#[derive(Clone)]
pub(crate) enum RangeCode {}

pub(crate) enum TensorCode {}

pub(crate) enum FusedCode {}

pub(crate) enum SegmentCode {}

pub(crate) fn check(target: Target) -> Result<(), Error> {
    Err(target.left_out())
}

/// Explaining needs the code generator, but not the target's driver.
fn cannot_explain(target: Target) -> Error {
    error!(Target, "foldsmith was built without the Cargo feature `gpu`, which it needs to explain target {target}")
}

impl TensorCode {
    pub fn compile(_: &Geometry, _: Order, target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub fn explain(_: &Geometry, _: Order, target: Target) -> Result<Listing, Error> {
        Err(cannot_explain(target))
    }

    pub fn scratch_bytes(&self) -> usize {
        match *self {}
    }

    pub fn summary(&self) -> String {
        match *self {}
    }

    pub unsafe fn run_on_host(&self, _: &[usize], _: Region, _: &[Region]) -> Result<(), Error> {
        match *self {}
    }
}

impl TileCode {
    pub fn compile(_: &Reduce2d, target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub unsafe fn run_on_host(&self, _: Tile) -> Result<(), Error> {
        match *self {}
    }
}

impl RangeCode {
    pub fn compile(_: &CopyRanges, target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub unsafe fn run_on_host(&self, _: &Ranges, _: &[Region], _: Region) -> Result<(), Error> {
        match *self {}
    }
}

impl FusedCode {
    pub fn compile(_: &Formula, target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub fn explain(_: &Formula, target: Target) -> Result<Vec<Listing>, Error> {
        Err(cannot_explain(target))
    }

    pub fn scratch_bytes(&self) -> usize {
        match *self {}
    }

    pub fn summary(&self) -> String {
        match *self {}
    }

    pub unsafe fn run_on_host(&self, _: &Formula, _: &[Region], _: &[u64]) -> Result<(), Error> {
        match *self {}
    }
}

impl SegmentCode {
    pub fn new(target: Target) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub fn explain(_: &Definition, _: &Segments, target: Target) -> Result<Listing, Error> {
        Err(cannot_explain(target))
    }

    pub unsafe fn run_on_host(
        &self,
        _: &Definition,
        _: &Segments,
        _: &[Region],
        _: (usize, Numbers),
    ) -> Result<(), Error> {
        match *self {}
    }
}
