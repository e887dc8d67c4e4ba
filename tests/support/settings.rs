//! The environment variables that steer the tests.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `FOLDSMITH_TEST_TARGETS` | Targets to test, such as `neon,sve`; one that is not available fails | all available |
//! | `FOLDSMITH_TEST_SEED` | Seed of the random cases | 0 |
//! | `FOLDSMITH_TEST_SCALE` | Factor on the number of cases; below 1 the huge ones are dropped | 1 |
//! | `FOLDSMITH_TEST_TRACE` | `true` prints each case before it runs, to find one that crashes | `false` |

use std::fmt::{Debug, Display};
use std::io::Write;
use std::str::FromStr;
use std::sync::{LazyLock, Once};

use fastrand::Rng;
use foldsmith::Target;

fn variable<T: FromStr<Err: Display>>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|error| panic!("{name}={text:?}: {error}")))
}

pub fn targets() -> Vec<Target> {
    let available = Target::available();
    let Some(names) = variable::<String>("FOLDSMITH_TEST_TARGETS") else { return available.to_vec() };
    let parse = |name: &str| {
        let target = name.trim().parse().unwrap_or_else(|error| panic!("FOLDSMITH_TEST_TARGETS: {error}"));
        assert!(available.contains(&target), "FOLDSMITH_TEST_TARGETS names {target}, but this host has {available:?}");
        target
    };
    names.split(',').map(parse).collect()
}

/// The chosen targets that run machine code, which is about a hundred times as fast as the interpreter.
pub fn compiled_targets() -> Vec<Target> {
    static WARNING: Once = Once::new();
    let compiled: Vec<Target> = targets().into_iter().filter(|&target| target != Target::Interpreter).collect();
    if compiled.is_empty() {
        WARNING.call_once(|| say("dropped: the larger cases, since the interpreter is the only target"));
    }
    compiled
}

pub fn seed() -> u64 {
    variable("FOLDSMITH_TEST_SEED").unwrap_or(0)
}

pub fn scale() -> f64 {
    let scale: f64 = variable("FOLDSMITH_TEST_SCALE").unwrap_or(1.0);
    assert!(scale > 0.0 && scale.is_finite(), "FOLDSMITH_TEST_SCALE must be a positive number");
    scale
}

/// A generator of its own for each test, so that a test has the same cases alone as among the others.
pub fn rng(test: &str) -> Rng {
    test.bytes().fold(Rng::with_seed(seed()), |mut rng, byte| Rng::with_seed(rng.u64(..) ^ u64::from(byte)))
}

pub fn scaled(count: usize) -> usize {
    (count as f64 * scale()).ceil() as usize
}

/// All of a grid of cases, or a random part of it at a scale below 1.
pub fn sample<T>(rng: &mut Rng, grid: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut cases: Vec<T> = grid.into_iter().collect();
    rng.shuffle(&mut cases);
    cases.truncate(scaled(cases.len()));
    cases
}

/// Whether to run a case that is too large for an emulator. If not, says so.
pub fn runs_huge(what: &str) -> bool {
    let runs = scale() >= 1.0;
    if !runs {
        say(format_args!("dropped at FOLDSMITH_TEST_SCALE={}: {what}", scale()));
    }
    runs
}

/// Prints past the test harness's capture.
pub fn say(message: impl Display) {
    std::io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
}

/// Runs `check`, and names the seed and the case if it panics.
pub fn with_context<T>(case: &dyn Debug, check: impl FnOnce() -> T) -> T {
    static TRACE: LazyLock<bool> = LazyLock::new(|| variable("FOLDSMITH_TEST_TRACE").unwrap_or(false));
    struct Context<'a>(&'a dyn Debug);
    impl Drop for Context<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("with FOLDSMITH_TEST_SEED={} FOLDSMITH_TEST_SCALE={} in {:?}", seed(), scale(), self.0);
            }
        }
    }
    if *TRACE {
        say(format_args!("{case:?}"));
    }
    let _context = Context(case);
    check()
}
