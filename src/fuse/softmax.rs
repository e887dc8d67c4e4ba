//! Softmax, built as ordinary expressions.

use super::Expr;
use super::expr::{Function, Kind, Reduction};

/// Builds the expressions for a softmax over the reduced axes, with an optional scale, bias and mask.
///
/// ```
/// use foldsmith::{DType, Expr, Fuse, Softmax};
///
/// let softmax = Softmax::new(Expr::input(0)).lengths(Expr::input(1));
/// let fuse = Fuse::new().input(DType::F32, &[2, 4]).input(DType::I32, &[2, 1]).axes(&[1]);
/// let mut y = [0f32; 8];
/// fuse.write(softmax.probabilities()).compile()?.call().input(&[7f32; 8]).input(&[2, 4]).output(&mut y).run()?;
/// assert_eq!(y, [0.5, 0.5, 0., 0., 0.25, 0.25, 0.25, 0.25]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Softmax {
    logits: Expr,
    scale: Option<Expr>,
    bias: Option<Expr>,
    keeps: Option<Expr>,
    starts: Option<Expr>,
    lengths: Option<Expr>,
    zeros_if_masked: bool,
}

/// The logits after their scale, bias and masks, and what a row's reduction finds out about them.
struct Reduced {
    logits: Expr,
    maximum: Expr,
    /// The sum of `exp(logits - maximum)`. It is NaN if the row's probabilities are, and 1 if they are all 0.
    sum: Expr,
    /// Whether the row has nothing above -inf, and is to have probabilities of 0.
    gives_zeros: Expr,
}

impl Softmax {
    /// Creates a softmax over `logits`.
    pub fn new(logits: impl Into<Expr>) -> Self {
        let (scale, bias, keeps, starts, lengths) = Default::default();
        Self { logits: logits.into(), scale, bias, keeps, starts, lengths, zeros_if_masked: false }
    }

    /// Multiplies the logits by `scale`, before the bias and the mask are applied.
    pub fn scale(self, scale: impl Into<Expr>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    /// Adds `bias` to the scaled logits. Use this for an additive attention mask.
    pub fn bias(self, bias: impl Into<Expr>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Masks out the elements where the bool `keeps` is false: their logits count as -inf, even if they are NaN.
    /// Several masks combine with AND.
    pub fn mask(self, keeps: impl Into<Expr>) -> Self {
        let keeps = keeps.into();
        Self { keeps: Some(self.keeps.map_or(keeps.clone(), |earlier| earlier & keeps)), ..self }
    }

    /// Keeps only this many elements of each row, counted from its [start](Self::starts), and masks out the rest.
    ///
    /// The masked elements are not read, provided that one axis is reduced, `lengths` is an integer for each row, and
    /// the [`Fuse`](crate::Fuse) has no reduction but this softmax.
    pub fn lengths(self, lengths: impl Into<Expr>) -> Self {
        let lengths = lengths.into();
        Self { lengths: Some(self.lengths.map_or(lengths.clone(), |earlier| earlier.min(lengths))), ..self }
    }

    /// Masks out the elements of each row that come before this index. The others get the bits that they would have if
    /// the row began there. A negative start counts as 0.
    ///
    /// `compile` refuses it unless one axis is reduced, the starts and any lengths are an integer for each row, and the
    /// [`Fuse`](crate::Fuse) has no reduction but this softmax.
    pub fn starts(self, starts: impl Into<Expr>) -> Self {
        Self { starts: Some(starts.into()), ..self }
    }

    /// Chooses the output for a row whose logits are all masked or -inf. If set, its probabilities are 0 and their
    /// logarithms are -inf. By default both are NaN.
    pub fn zeros_if_masked(self, zeros_if_masked: bool) -> Self {
        Self { zeros_if_masked, ..self }
    }

    /// Whether an element is within its row's start and length, if there is either.
    fn window(&self) -> Option<Expr> {
        let (has_start, has_length) = (self.starts.is_some(), self.lengths.is_some());
        let operands = [Some(Expr::index()), self.starts.clone(), self.lengths.clone()].into_iter().flatten();
        (has_start || has_length).then(|| Expr::new(Kind::InWindow { has_start }, operands.collect()))
    }

    fn reduced(&self) -> Reduced {
        let x = self.scale.iter().fold(self.logits.clone(), |x, scale| x * scale);
        let x = self.bias.iter().fold(x, |x, bias| x + bias);
        let logits = self.keeps.iter().chain(&self.window()).fold(x, |x, keeps| keeps.select(x, f64::NEG_INFINITY));
        let [maximum, sum] = logits.max_and_sum_exp();
        let gives_zeros = maximum.equal(f64::NEG_INFINITY) & self.zeros_if_masked;
        let sum = gives_zeros.select(1.0, maximum.abs().lt(f64::INFINITY).select(sum, f64::NAN));
        Reduced { logits, maximum, sum, gives_zeros }
    }

    /// The probabilities, as an expression for [`Fuse::write`](crate::Fuse::write). A probability that would be
    /// subnormal in the accumulator's type may be 0.
    pub fn probabilities(&self) -> Expr {
        let Reduced { logits, maximum, sum, .. } = self.reduced();
        // These are the exponentials that the sum is made of, so a target need compute them only once.
        let [block_maximum] = logits.results_of(Reduction::BlockMax);
        let exponential = Expr::apply(Function::ExpBelow, [logits, block_maximum.clone()]);
        let reciprocal = 1.0 / sum;
        let probability = exponential * (Expr::apply(Function::ExpBelow, [block_maximum, maximum]) * &reciprocal);
        Expr::new(Kind::IsSkipped, Vec::new()).select(reciprocal * 0.0, probability)
    }

    /// The logarithms of the probabilities (log-softmax), as an expression for [`Fuse::write`](crate::Fuse::write).
    pub fn logarithms(&self) -> Expr {
        let Reduced { logits, maximum, sum, gives_zeros } = self.reduced();
        (logits - gives_zeros.select(0.0, maximum)) - sum.log()
    }
}
