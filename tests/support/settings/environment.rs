//! The environment variables that steer the tests, as `docs/architecture.md` lists them. The conformance tests of
//! `foldsmith-targets` share this file.

use std::fmt::Display;
use std::io::Write;
use std::str::FromStr;
use std::sync::LazyLock;

use fastrand::Rng;

fn variable<T: FromStr<Err: Display>>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|error| panic!("{name}={text:?}: {error}")))
}

pub fn chosen_targets<T: Copy>(by_default: &[T], available: &[T], name: impl Fn(&T) -> String) -> Vec<T> {
    let Some(chosen) = variable::<String>("FOLDSMITH_TEST_TARGETS") else { return by_default.to_vec() };
    let names: Vec<String> = available.iter().map(name).collect();
    let find = |wanted: &str| match names.iter().position(|name| name == wanted) {
        Some(position) => vec![available[position]],
        None if wanted == "cpus" => by_default.to_vec(),
        None => panic!("FOLDSMITH_TEST_TARGETS names {wanted:?}, but this host has {names:?}"),
    };
    chosen.split(',').map(str::trim).flat_map(find).collect()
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

/// All of a grid of cases in random order, or a part of it at a scale below 1.
pub fn sample<T>(rng: &mut Rng, grid: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut cases: Vec<T> = grid.into_iter().collect();
    rng.shuffle(&mut cases);
    cases.truncate(scaled(cases.len()));
    cases
}

/// Prints past the test harness's capture.
pub fn say(message: impl Display) {
    std::io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
}

/// Says it, if asked to.
pub fn trace(message: impl Display) {
    static TRACE: LazyLock<bool> = LazyLock::new(|| variable("FOLDSMITH_TEST_TRACE").unwrap_or(false));
    if *TRACE {
        say(message);
    }
}
