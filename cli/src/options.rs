//! The flags that say where a kernel runs.

use std::num::NonZeroUsize;

use foldsmith::{DType, Op, Reduce, Spmv, Target};

#[derive(clap::Args)]
pub struct Placement {
    /// An instruction set or a GPU target, as `foldsmith info` names it [default: the CPU's best]
    #[arg(long, value_name = "T")]
    target: Option<Target>,
    /// The most threads to use; it never changes a result [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count, allow_negative_numbers = true)]
    threads: Option<NonZeroUsize>,
}

impl Placement {
    /// The target that is asked for, by the flag or by the environment, or else the best.
    pub fn target(&self) -> Result<Target, foldsmith::Error> {
        self.target.map_or_else(|| Ok(Reduce::new(Op::Sum, DType::F32, &[0]).explain()?.target()), Ok)
    }

    pub fn apply(&self, mut reduce: Reduce) -> Reduce {
        if let Some(target) = self.target {
            reduce = reduce.target(target);
        }
        if let Some(threads) = self.threads {
            reduce = reduce.threads(threads.get());
        }
        reduce
    }

    pub fn apply_to_spmv(&self, mut spmv: Spmv) -> Spmv {
        if let Some(target) = self.target {
            spmv = spmv.target(target);
        }
        if let Some(threads) = self.threads {
            spmv = spmv.threads(threads.get());
        }
        spmv
    }
}

fn thread_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().map_err(|_| "expected a whole number, at least 1")
}
