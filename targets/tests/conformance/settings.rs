//! Which instruction sets and cases these tests run. [`environment`] lists the variables that steer that.

#[path = "../../../tests/support/settings/environment.rs"]
mod environment;

use fastrand::Rng;
use foldsmith_targets::{Isa, Runnable};

pub use environment::{scale, scaled, seed, trace};

/// The name of a set's variant, without any parameters.
fn name(target: &Runnable) -> String {
    format!("{:?}", target.isa()).to_lowercase().chars().take_while(char::is_ascii_alphanumeric).collect()
}

pub fn targets() -> Vec<Runnable> {
    environment::chosen_targets(&Isa::on_host(), &Isa::on_host(), name)
}

/// Like [`environment::sample`], but with several rounds of the grid at a scale above 1.
pub fn sample<T: Clone>(rng: &mut Rng, grid: impl IntoIterator<Item = T>) -> Vec<T> {
    let grid: Vec<T> = grid.into_iter().collect();
    let count = scaled(grid.len());
    environment::sample(rng, grid).iter().cycle().take(count).cloned().collect()
}
