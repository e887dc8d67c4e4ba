//! How many vector operations one core can do in a second.

use std::hint::black_box;
use std::time::{Duration, Instant};

use foldsmith::Arithmetic;

const STEPS: usize = 20_000;
const TIME_PER_MIX: Duration = Duration::from_millis(15);

/// In vector instructions a second.
#[derive(Clone, Copy)]
pub struct Rates {
    /// Of the best mix. Many cores add in other units than they multiply in.
    operations: f64,
    multiplications: f64,
    divisions: f64,
}

/// The rates of one instruction set. The chains of multiplications and of additions must fit its registers together.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! rates {
    ($multiplying:literal + $adding:literal chains of $splat:ident, $fma:ident, $add:ident, $divide:ident) => {{
        let (start, add) = ($splat(0.5), |x, c| $add(x, c));
        let multiplications = rate::<_, $multiplying, 0>(start, |x, c| $fma(x, c, c), add);
        let mixed = rate::<_, $multiplying, $adding>(start, |x, c| $fma(x, c, c), add);
        let divisions = rate::<_, $multiplying, 0>(start, |x, c| $divide(c, x), add);
        Rates { operations: mixed.max(multiplications), multiplications, divisions }
    }};
}

impl Rates {
    /// `None` if Rust has no instructions for vectors of this width here.
    pub fn measure(vector_bytes: usize) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::*;
            #[target_feature(enable = "avx512f")]
            fn of_64_bytes() -> Rates {
                rates!(12 + 12 chains of _mm512_set1_ps, _mm512_fmadd_ps, _mm512_add_ps, _mm512_div_ps)
            }
            #[target_feature(enable = "fma")]
            fn of_32_bytes() -> Rates {
                rates!(8 + 7 chains of _mm256_set1_ps, _mm256_fmadd_ps, _mm256_add_ps, _mm256_div_ps)
            }
            match vector_bytes {
                // SAFETY: the CPU has the feature.
                64 if is_x86_feature_detected!("avx512f") => return Some(unsafe { of_64_bytes() }),
                // SAFETY: likewise.
                32 if is_x86_feature_detected!("fma") => return Some(unsafe { of_32_bytes() }),
                _ => {}
            }
        }
        #[cfg(target_arch = "aarch64")]
        if vector_bytes == 16 {
            use std::arch::aarch64::*;
            // SAFETY: every 64-bit Arm CPU that Rust targets has NEON.
            return Some(unsafe { rates!(20 + 8 chains of vdupq_n_f32, vfmaq_f32, vaddq_f32, vdivq_f32) });
        }
        None
    }

    /// The least time that one core takes.
    pub fn seconds(self, arithmetic: Arithmetic) -> f64 {
        let of_multiplications = arithmetic.multiplications / self.multiplications;
        (arithmetic.operations / self.operations).max(of_multiplications).max(arithmetic.divisions / self.divisions)
    }
}

/// The best rate of `CHAINS` independent vectors that take `step`, beside `ADDING` that take an addition.
#[inline(always)]
fn rate<V: Copy, const CHAINS: usize, const ADDING: usize>(
    start: V,
    step: impl Fn(V, V) -> V,
    add: impl Fn(V, V) -> V,
) -> f64 {
    let (began, mut best) = (Instant::now(), Duration::MAX);
    while began.elapsed() < TIME_PER_MIX {
        let sample = Instant::now();
        let (mut chains, mut sums, constant) = black_box(([start; CHAINS], [start; ADDING], start));
        for _ in 0..STEPS {
            for chain in &mut chains {
                *chain = step(*chain, constant);
            }
            for sum in &mut sums {
                *sum = add(*sum, constant);
            }
        }
        black_box((chains, sums));
        best = best.min(sample.elapsed());
    }
    (STEPS * (CHAINS + ADDING)) as f64 / best.as_secs_f64()
}
