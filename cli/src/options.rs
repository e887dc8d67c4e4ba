//! The flags that say where a kernel runs.

use std::num::NonZeroUsize;

use foldsmith::{Reduce, Target};

#[derive(clap::Args)]
pub struct Placement {
    /// The instruction set, as `foldsmith info` names it [default: the best here]
    #[arg(long, value_name = "T")]
    target: Option<Target>,
    /// The most threads to use; it never changes a result [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count, allow_negative_numbers = true)]
    threads: Option<NonZeroUsize>,
}

impl Placement {
    pub fn apply(&self, mut reduce: Reduce) -> Reduce {
        if let Some(target) = self.target {
            reduce = reduce.target(target);
        }
        if let Some(threads) = self.threads {
            reduce = reduce.threads(threads.get());
        }
        reduce
    }
}

fn thread_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().map_err(|_| "expected a whole number, at least 1")
}
