//! Tells a walk on a CPU whether it can skip the folding of a [retry](foldsmith_jit::reducer::range).

use std::ptr;
use std::sync::Arc;

use foldsmith_jit::loops::Stream;
use foldsmith_jit::reducer::Pass;
use foldsmith_jit::scalar::Type;

/// The words of a retry's context that hold scales, and their types.
#[derive(Clone)]
pub(crate) struct Scales(Arc<[(usize, Type)]>);

impl Scales {
    /// `None` unless the pass is a retry.
    pub fn of(pass: &Pass) -> Option<Self> {
        pass.is_retry().then(|| Self(pass.scale_words.iter().map(|&word| (word, pass.context[word])).collect()))
    }

    /// Whether all of `rows` by `columns` blocks were in range.
    ///
    /// # Safety
    /// A kernel must have written that tile of `context`, with adjacent columns, and nothing may write it meanwhile.
    #[inline]
    pub unsafe fn are_one(&self, context: Stream, [rows, columns]: [usize; 2]) -> bool {
        self.0.iter().all(|&(word, ty)| {
            (0..rows as i64).all(|row| {
                let first = context.offset + row * context.y_step;
                let start = (context.base + word as i64 * context.pitch + first * ty.size() as i64) as usize;
                // SAFETY: passed on.
                unsafe {
                    if ty == Type::F32 { all_equal(start, columns, 1f32) } else { all_equal(start, columns, 1f64) }
                }
            })
        })
    }
}

/// # Safety
/// There must be `count` values at `address`.
unsafe fn all_equal<T: Copy + PartialEq>(address: usize, count: usize, wanted: T) -> bool {
    // SAFETY: passed on.
    let values = unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance::<T>(address), count) };
    // Unlike `all`, this has no early exit, and so is vectorised.
    values.iter().fold(true, |so_far, &value| so_far & (value == wanted))
}
