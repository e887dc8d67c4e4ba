//! The environment variables that steer these tests, as they do those of the `foldsmith` crate.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `FOLDSMITH_TEST_TARGETS` | Targets to test, such as `neon,sve`; one that is not available fails | all available |
//! | `FOLDSMITH_TEST_SEED` | Seed of the random cases | 0 |
//! | `FOLDSMITH_TEST_SCALE` | Factor on the number of cases; below 1, a random part of each grid runs | 1 |
//! | `FOLDSMITH_TEST_TRACE` | `true` prints each program before it is compiled | `false` |

use std::fmt::Display;
use std::io::Write;
use std::str::FromStr;
use std::sync::LazyLock;

use fastrand::Rng;
use foldsmith_targets::{Isa, Runnable};

fn variable<T: FromStr<Err: Display>>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|error| panic!("{name}={text:?}: {error}")))
}

/// The name of a set's variant, without any parameters.
fn name(target: Runnable) -> String {
    format!("{:?}", target.isa()).to_lowercase().chars().take_while(char::is_ascii_alphanumeric).collect()
}

pub fn targets() -> Vec<Runnable> {
    let available = Isa::on_host();
    let Some(names) = variable::<String>("FOLDSMITH_TEST_TARGETS") else { return available };
    let named = |wanted: &str| {
        let found: Vec<_> = available.iter().copied().filter(|&target| name(target) == wanted.trim()).collect();
        assert!(!found.is_empty(), "FOLDSMITH_TEST_TARGETS names {wanted:?}, but this host has {available:?}");
        found
    };
    names.split(',').flat_map(named).collect()
}

pub fn seed() -> u64 {
    variable("FOLDSMITH_TEST_SEED").unwrap_or(0)
}

pub fn scale() -> f64 {
    let scale: f64 = variable("FOLDSMITH_TEST_SCALE").unwrap_or(1.0);
    assert!(scale > 0.0 && scale.is_finite(), "FOLDSMITH_TEST_SCALE must be a positive number");
    scale
}

pub fn scaled(count: usize) -> usize {
    (count as f64 * scale()).ceil() as usize
}

/// A grid of cases in random order: a part of it at a scale below 1, and several rounds of it above.
pub fn sample<T: Clone>(rng: &mut Rng, grid: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut cases: Vec<T> = grid.into_iter().collect();
    rng.shuffle(&mut cases);
    cases.iter().cycle().take(scaled(cases.len())).cloned().collect()
}

/// Prints past the test harness's capture, if asked to.
pub fn trace(message: impl Display) {
    static TRACE: LazyLock<bool> = LazyLock::new(|| variable("FOLDSMITH_TEST_TRACE").unwrap_or(false));
    if *TRACE {
        std::io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
    }
}
