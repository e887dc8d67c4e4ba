//! Compiles and caches the kernels that make, merge and finish states.

use std::sync::Arc;

use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::DefaultFloatMode;

use super::arithmetic::Arithmetic;
use super::kernel::StateKernel;
use super::map::StateMap;
use super::problem::Problem;
use super::words::{Codec, TypedOp};
use crate::cache::{Cache, Holds};
use crate::inspect::Subject;
use crate::tensor::CheckedReduce;
use crate::{Error, Reduce, Target};

/// What a kernel reduces.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Elements,
    /// The stored states of a reducer that is not exact, which need no conversion.
    States,
}

static KERNELS: Cache<(Reduce, Source), Arc<StateKernel>> = Cache::new(Holds::Problems);
static ARITHMETIC: Cache<(TypedOp, Arithmetic, Option<Target>), Arc<StateMap>> = Cache::new(Holds::Problems);

/// Refuses a target that the caller or the environment asks for, unless it runs here.
pub(super) fn check_target(by_caller: Option<Target>) -> Result<(), Error> {
    Target::demanded(by_caller)?.map_or(Ok(()), Target::check)
}

/// The CPU target that merges and finishes states, given the target of their shard. `None` is the default one.
pub(super) fn host_target(of_shard: Option<Target>) -> Result<Option<Target>, Error> {
    let by_caller = of_shard.filter(|target| !target.is_gpu());
    let environment_names_a_gpu = Target::demanded(by_caller)?.is_some_and(Target::is_gpu);
    Ok(if environment_names_a_gpu { Some(Target::available()[0]) } else { by_caller })
}

/// The kernel that leaves the stored states of `reduce`, which has elements.
pub(super) fn kernel(mut reduce: Reduce, source: Source, target: Option<Target>) -> Result<Arc<StateKernel>, Error> {
    reduce.target = target;
    let (cache, key) = (&KERNELS, (reduce, source));
    if let Some(kernel) = cache.get(&key) {
        return Ok(kernel);
    }
    let _mode = DefaultFloatMode::enter();
    let checked = CheckedReduce::new(&key.0)?;
    let Codec { reducer, store, .. } = TypedOp::of(&checked).codec();
    let reducer = if source == Source::States { reducer.over_states() } else { reducer };
    // A search in one pass widens narrow elements to 32 bits, and its keys would then not be those of the stored format.
    let in_one_pass = reducer.in_one_pass.filter(|_| checked.input.dtype.size() >= 4);
    // `any` and `all` may not stop early, since a stored state must not depend on where they would.
    let reducer = Reducer { finish: store, finish_parameters: Vec::new(), decided: None, in_one_pass, ..reducer };
    let compile = |target| StateKernel::new(&checked, &reducer, target);
    let kernel = Target::compile_with(target, compile, StateKernel::subject)?;
    Ok(cache.insert(key, Arc::new(kernel)))
}

/// A problem, and the CPU target that merges and finishes its states.
#[derive(Clone, Copy)]
pub(super) struct Reduction<'a> {
    pub problem: &'a Problem,
    pub target: Option<Target>,
}

impl Reduction<'_> {
    /// The kernel for `arithmetic` with the problem's reducer.
    pub fn kernel(self, arithmetic: Arithmetic) -> Result<Arc<StateMap>, Error> {
        let (typed, name) = (self.problem.typed, arithmetic.name());
        let (cache, key) = (&ARITHMETIC, (typed, arithmetic, self.target));
        if let Some(map) = cache.get(&key) {
            return Ok(map);
        }
        check_target(self.target)?;
        let _mode = DefaultFloatMode::enter();
        let compile = |target| {
            let label = format_args!("{}_{}_states", typed.op, typed.dtype);
            Ok((StateMap::new(arithmetic.definition(typed), name, label, target)?, target))
        };
        let subject = |&(_, target): &(StateMap, Target)| Subject {
            problem: format!("states of {}:{}", typed.op, typed.dtype),
            target: target.name(),
            plan: name.to_owned(),
        };
        let (map, _) = Target::compile_with(self.target, compile, subject)?;
        Ok(cache.insert(key, Arc::new(map)))
    }
}
