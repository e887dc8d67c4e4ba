//! What is taken from the samples of a clock.

use std::time::Duration;

/// The kernel and the plain read take turns for this long, so that both meet the same disturbances.
pub const TIME_PER_PROBLEM: Duration = Duration::from_millis(500);

pub struct Times {
    /// Of one call of the kernel.
    pub seconds: f64,
    /// See [`Samples::noise`].
    pub noise: f64,
    /// The bytes that a plain read takes in a second.
    pub read_rate: f64,
}

/// Each is the seconds of one call.
#[derive(Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// On a CPU, disturbances only ever add time.
    pub fn best(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn median(&self) -> f64 {
        self.quartiles()[1]
    }

    /// The width of the middle half of the samples, as a share of their median.
    pub fn noise(&self) -> f64 {
        let [lower, median, upper] = self.quartiles();
        (upper - lower) / median
    }

    fn quartiles(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarters| sorted[sorted.len() * quarters / 4])
    }
}

#[test]
fn a_few_disturbed_samples_are_not_noise() {
    let samples = Samples(vec![900., 11., 9., 10., 10., 1., 11., 9., 10.]);
    assert_eq!((samples.best(), samples.median(), samples.noise()), (1., 10., 0.2));
}
