//! An earlier run, as `bench --json` printed it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Baseline {
    results: Vec<Saved>,
}

#[derive(Deserialize)]
pub struct Saved {
    problem: String,
    most_threads: Option<usize>,
    seconds: f64,
    #[serde(default)]
    noise: f64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Comparison {
    /// Of the saved run.
    pub seconds: f64,
    pub speed_up: f64,
    /// That of both runs together.
    pub noise: f64,
    pub change: &'static str,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path)?;
        let baseline: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .context("it is not what `foldsmith bench --json` prints")?;
        let is_measured = |saved: &Saved| saved.seconds > 0.0 && saved.noise >= 0.0;
        ensure!(baseline.results.iter().all(is_measured), "it has a time that is not positive, or a negative noise");
        Ok(baseline)
    }

    /// The target may differ, so that two can be compared. A run on a GPU matches any number of threads.
    pub fn find(&self, problem: &str, most_threads: Option<usize>) -> Option<&Saved> {
        let has_same_threads =
            |saved: &Saved| saved.most_threads.zip(most_threads).is_none_or(|(own, wanted)| own == wanted);
        self.results.iter().find(|saved| saved.problem == problem && has_same_threads(saved))
    }
}

impl Saved {
    pub fn compare(&self, seconds: f64, noise: f64) -> Comparison {
        let (speed_up, noise) = (self.seconds / seconds, self.noise + noise);
        let change = match speed_up {
            _ if speed_up > 1.0 + noise => "faster",
            _ if 1.0 / speed_up > 1.0 + noise => "slower",
            _ => "within noise",
        };
        Comparison { seconds: self.seconds, speed_up, noise, change }
    }
}

#[test]
fn a_change_has_to_pass_the_noise_of_both_runs() {
    let saved = Saved { problem: String::new(), most_threads: None, seconds: 1.0, noise: 0.06 };
    let change = |seconds| saved.compare(seconds, 0.04).change;
    assert_eq!([0.9, 0.92, 1.09, 1.11].map(change), ["faster", "within noise", "within noise", "slower"]);
}
