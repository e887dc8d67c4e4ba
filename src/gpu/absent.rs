//! Stands in for the GPU targets in a build without them.

use foldsmith_balancer::selection::Selection;
use foldsmith_jit::reducer::extreme::End;

use crate::error::{Error, error};
use crate::explanation::Listing;
use crate::program::{Program, Signature};
use crate::target::{Purpose, Target};

pub(crate) enum GpuCode {}

pub(crate) enum GpuSelector {}

pub(crate) fn check(target: Target) -> Result<(), Error> {
    Err(target.left_out())
}

/// Explaining needs the code generator, but not the target's driver.
pub(crate) fn cannot_explain(target: Target) -> Error {
    error!(Target, "foldsmith was built without the Cargo feature `gpu`, which it needs to explain target {target}")
}

impl GpuCode {
    pub fn build(_: &Program, _: &Signature, target: Target, _: Purpose) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub fn explain(_: &Program, _: &Signature, target: Target) -> Result<Listing, Error> {
        Err(cannot_explain(target))
    }

    pub fn scratch_bytes(&self) -> usize {
        match *self {}
    }

    pub fn summary(&self) -> String {
        match *self {}
    }
}

impl GpuSelector {
    pub fn explain(_: &Selection, _: End, _: &Signature, target: Target) -> Result<Listing, Error> {
        Err(cannot_explain(target))
    }

    pub fn build(_: &Selection, _: End, _: &Signature, target: Target, _: Purpose) -> Result<Self, Error> {
        Err(target.left_out())
    }

    pub fn scratch_bytes(&self) -> usize {
        match *self {}
    }
}
