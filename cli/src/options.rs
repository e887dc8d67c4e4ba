//! The flags that say where a kernel runs.

use std::num::NonZeroUsize;

use foldsmith::{DType, Fuse, Op, Reduce, Spmv, Target, TopK};

#[derive(clap::Args, Clone, Copy, Default)]
pub struct TargetFlag {
    /// An instruction set or a GPU target, as `foldsmith info` names it [default: the CPU's best]
    #[arg(long, value_name = "T")]
    target: Option<Target>,
}

impl TargetFlag {
    /// The target that is asked for, by the flag or by the environment, or else the best.
    pub fn chosen(self) -> Result<Target, foldsmith::Error> {
        self.target.map_or_else(|| Ok(Reduce::new(Op::Sum, DType::F32, &[0]).explain()?.target()), Ok)
    }
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Placement {
    #[command(flatten)]
    pub target: TargetFlag,
    /// The most threads to use; it never changes a result [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count, allow_negative_numbers = true)]
    pub threads: Option<NonZeroUsize>,
}

impl Placement {
    pub fn apply<B: Builder>(self, builder: B) -> B {
        let builder = self.target.target.into_iter().fold(builder, B::TARGET);
        self.threads.map(NonZeroUsize::get).into_iter().fold(builder, B::THREADS)
    }
}

/// The methods that all of the library's builders have.
pub trait Builder: Sized {
    const TARGET: fn(Self, Target) -> Self;
    const THREADS: fn(Self, usize) -> Self;
}

macro_rules! builders {
    ($($builder:ty),*) => {$(
        impl Builder for $builder {
            const TARGET: fn(Self, Target) -> Self = Self::target;
            const THREADS: fn(Self, usize) -> Self = Self::threads;
        }
    )*};
}
builders!(Reduce, Fuse, TopK, Spmv);

fn thread_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().map_err(|_| "expected a whole number, at least 1")
}
