//! Which targets and cases the tests run. `docs/architecture.md` lists the variables that steer that.

mod environment;

use std::fmt::Debug;
use std::sync::Once;

use fastrand::Rng;
use foldsmith::Target;

#[allow(unused_imports, reason = "each test binary uses only a part")]
pub use environment::{sample, say, scale, scaled, seed};

pub fn targets() -> Vec<Target> {
    let targets = environment::chosen_targets(Target::available(), Target::ALL, Target::to_string);
    targets.iter().for_each(|target| target.check().unwrap());
    targets
}

/// The chosen targets that run machine code, which is about a hundred times as fast as the interpreter.
pub fn compiled_targets() -> Vec<Target> {
    static WARNING: Once = Once::new();
    let compiled: Vec<Target> = targets()
        .into_iter()
        .filter(|target| !matches!(target, Target::Interpreter | Target::GpuInterpreter))
        .collect();
    if compiled.is_empty() {
        WARNING.call_once(|| say("dropped: the larger cases, since the interpreter is the only target"));
    }
    compiled
}

/// A generator of its own for each test, so that a test has the same cases alone as among the others.
pub fn rng(test: &str) -> Rng {
    test.bytes().fold(Rng::with_seed(seed()), |mut rng, byte| Rng::with_seed(rng.u64(..) ^ u64::from(byte)))
}

/// Whether to run a case that is too large for an emulator. If not, says so.
pub fn runs_huge(what: &str) -> bool {
    let runs = scale() >= 1.0;
    if !runs {
        say(format_args!("dropped at FOLDSMITH_TEST_SCALE={}: {what}", scale()));
    }
    runs
}

/// Runs `check`, and names the seed and the case if it panics.
pub fn with_context<T>(case: &dyn Debug, check: impl FnOnce() -> T) -> T {
    struct Context<'a>(&'a dyn Debug);
    impl Drop for Context<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("with FOLDSMITH_TEST_SEED={} FOLDSMITH_TEST_SCALE={} in {:?}", seed(), scale(), self.0);
            }
        }
    }
    environment::trace(format_args!("{case:?}"));
    let _context = Context(case);
    check()
}
