//! Finds or generates the code that works on states.

use std::sync::Arc;

use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::DefaultFloatMode;

use super::arithmetic::Arithmetic;
use super::words::{Codec, TypedOp};
use crate::cache::Cache;
use crate::error::ensure;
use crate::inspect::Subject;
use crate::tensor::{Geometry, StateKernel};
use crate::{Error, Reduce, Target, process};

/// What a kernel reduces.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Elements,
    /// The stored states of a reducer that is not exact, which need no conversion.
    States,
}

pub(crate) type KernelCache = Cache<(Reduce, Source), Arc<StateKernel>>;
pub(crate) type ArithmeticCache = Cache<(TypedOp, Option<Target>), Arc<Arithmetic>>;

/// Refuses a target that the caller or the environment asks for, unless it is a CPU's and runs here.
pub(super) fn check_target(by_caller: Option<Target>) -> Result<(), Error> {
    let Some(target) = Target::demanded(by_caller)? else { return Ok(()) };
    ensure!(!target.is_gpu(), Target, "a shard's state is computed on the CPU, and target {target} is for GPUs");
    target.check()
}

/// The kernel that leaves the stored states of `reduce`, which has elements.
pub(super) fn kernel(mut reduce: Reduce, source: Source, target: Option<Target>) -> Result<Arc<StateKernel>, Error> {
    reduce.target = target;
    let (cache, key) = (&process::current().caches.shards, (reduce, source));
    if let Some(kernel) = cache.get(&key) {
        return Ok(kernel);
    }
    let _mode = DefaultFloatMode::enter();
    let geometry = Geometry::new(&key.0)?;
    let Geometry { op, dtype, output_dtype, .. } = geometry;
    let Codec { reducer, store, .. } = TypedOp { op, dtype, output_dtype }.codec();
    let reducer = if source == Source::States { reducer.over_states() } else { reducer };
    // A state that is stored must not depend on where a walk could stop.
    let reducer = Reducer { finish: store, totals: Vec::new(), decided: None, ..reducer };
    let compile = |target| StateKernel::new(geometry.clone(), &reducer, target);
    let kernel = Target::compile_with(target, compile, StateKernel::subject)?;
    Ok(cache.insert(key, Arc::new(kernel)))
}

pub(super) fn arithmetic(typed: TypedOp, target: Option<Target>) -> Result<Arc<Arithmetic>, Error> {
    let cache = &process::current().caches.state_arithmetic;
    if let Some(arithmetic) = cache.get(&(typed, target)) {
        return Ok(arithmetic);
    }
    let _mode = DefaultFloatMode::enter();
    let subject = |&(_, target): &(Arithmetic, Target)| Subject {
        problem: format!("states of {}:{}", typed.op, typed.dtype),
        target,
        plan: "merge, and finish".to_owned(),
    };
    let (arithmetic, _) =
        Target::compile_with(target, |target| Ok((Arithmetic::new(typed, target)?, target)), subject)?;
    Ok(cache.insert((typed, target), Arc::new(arithmetic)))
}
