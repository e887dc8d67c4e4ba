//! Softmax, built as ordinary expressions.

use super::Expr;
use super::expr::Function;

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
    zeros_if_masked: bool,
}

impl Softmax {
    /// Creates a softmax over `logits`.
    pub fn new(logits: impl Into<Expr>) -> Self {
        Self { logits: logits.into(), scale: None, bias: None, keeps: None, zeros_if_masked: false }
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

    /// Masks out the elements of each row whose index is `lengths` or more.
    pub fn lengths(self, lengths: impl Into<Expr>) -> Self {
        self.mask(Expr::index().lt(lengths))
    }

    /// Chooses the output for a row whose logits are all masked or -inf. If set, its probabilities are 0 and their
    /// logarithms are -inf. By default both are NaN.
    pub fn zeros_if_masked(self, zeros_if_masked: bool) -> Self {
        Self { zeros_if_masked, ..self }
    }

    /// Returns each logit minus its row's maximum, and the row's sum of the exponentials of those differences.
    fn shifted(&self) -> (Expr, Expr) {
        let x = self.scale.iter().fold(self.logits.clone(), |x, scale| x * scale);
        let x = self.bias.iter().fold(x, |x, bias| x + bias);
        let x = self.keeps.iter().fold(x, |x, keeps| keeps.select(x, f64::NEG_INFINITY));
        let [maximum, sum] = x.max_and_sum_exp();
        let gives_zeros = maximum.equal(f64::NEG_INFINITY) & self.zeros_if_masked;
        let sum = maximum.abs().lt(f64::INFINITY).select(sum, f64::NAN);
        (x - gives_zeros.select(0.0, maximum), gives_zeros.select(1.0, sum))
    }

    /// The probabilities, as an expression for [`Fuse::write`](crate::Fuse::write). A probability that would be
    /// subnormal in the accumulator's type may be 0.
    pub fn probabilities(&self) -> Expr {
        let (shifted, sum) = self.shifted();
        Expr::apply(Function::ExpOfNegative, [shifted]) * (1.0 / sum)
    }

    /// The logarithms of the probabilities (log-softmax), as an expression for [`Fuse::write`](crate::Fuse::write).
    pub fn logarithms(&self) -> Expr {
        let (shifted, sum) = self.shifted();
        shifted - sum.log()
    }
}
