//! What is taken from the samples of a clock.

use std::time::Duration;

/// The kernel and the plain read take turns for this long, so that both meet the same disturbances.
pub const TIME_PER_PROBLEM: Duration = Duration::from_millis(500);

pub struct Times {
    /// Of one call of the kernel.
    pub seconds: f64,
    /// See [`Samples::noise`].
    pub noise: f64,
    pub read: PlainRead,
}

#[derive(Clone, Copy)]
pub struct PlainRead {
    pub bytes: usize,
    pub seconds: f64,
    /// The part of that time which does not grow with the bytes: a GPU's launch.
    pub start_seconds: f64,
}

impl PlainRead {
    pub fn bytes_per_second(self) -> f64 {
        self.bytes as f64 / self.seconds
    }

    /// What a read of another size would take.
    pub fn seconds_for(self, bytes: usize) -> f64 {
        self.start_seconds + (self.seconds - self.start_seconds).max(0.0) * bytes as f64 / self.bytes as f64
    }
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

#[test]
fn a_launch_is_paid_once() {
    assert_eq!(PlainRead { bytes: 100, seconds: 5.0, start_seconds: 3.0 }.seconds_for(200), 7.0);
}
