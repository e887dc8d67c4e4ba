//! Softmax, RMS normalisation and layer normalisation, built as ordinary expressions.

use super::Expr;
use super::expr::{Function, Reduction};
use crate::Op;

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

/// Builds the expressions for RMS or layer normalisation over the reduced axes.
///
/// To fuse a residual connection, pass `x + residual` as the value to normalise, and write that sum as another output.
///
/// ```
/// use foldsmith::{DType, Expr, Fuse, Norm};
///
/// let norm = Norm::rms(Expr::input(0), 0.0).weight(Expr::input(1));
/// let fuse = Fuse::new().input(DType::F32, &[2, 2]).input(DType::F32, &[2]).axes(&[1]);
/// let (mut x, mut rstd) = ([2f32, -2., 4., 4.], [0f32; 2]);
/// let kernel = fuse.write(norm.output()).result(norm.rstd()).compile()?;
/// kernel.call().in_place(&mut x).input(&[1f32, 10.]).output(&mut rstd).run()?;
/// assert_eq!((x, rstd), ([1., -10., 1., 10.], [0.5, 0.25]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Norm {
    normalised: Expr,
    mean: Expr,
    rstd: Expr,
    weight: Option<Expr>,
    bias: Option<Expr>,
}

/// A row's `rstd`, both whole and as the product `first * second`. Each factor is a normal number even if `rstd` itself
/// is not, so elements are multiplied by one factor and then by the other.
struct Factors {
    rstd: Expr,
    /// A power of two. It is 1 for a row whose squares are in range.
    first: Expr,
    second: Expr,
}

impl Factors {
    /// `scaled_mean_square` is the mean of `(x * scale)^2` over the row, and `unit` is `1 / scale`.
    fn new(scaled_mean_square: Expr, scale: &Expr, unit: Expr, epsilon: Expr) -> Self {
        let scaled = scaled_mean_square + &epsilon * scale * scale;
        // If epsilon overflows when it is scaled up, it is so much larger than the mean square that their sum is
        // epsilon.
        let is_epsilon_alone = scale.gt(1.0) & scaled.equal(f64::INFINITY);
        let (root, root_scale) =
            (is_epsilon_alone.select(epsilon, scaled).rsqrt(), is_epsilon_alone.select(1.0, scale));
        // A factor of 0.25 is enough to keep the difference of two elements finite. Scaling down further could make
        // small elements underflow.
        let is_scaled_down = scale.lt(1.0);
        let first = is_scaled_down.select(0.25, scale);
        let root_scale_over_first = is_epsilon_alone.select(unit, is_scaled_down.select(scale * 4.0, 1.0));
        Self { rstd: &root * root_scale, second: root * root_scale_over_first, first }
    }
}

impl Norm {
    /// Creates an RMS normalisation: `x / sqrt(mean(x * x) + epsilon)`. No intermediate value overflows or underflows
    /// unless the result does.
    pub fn rms(x: impl Into<Expr>, epsilon: impl Into<Expr>) -> Self {
        let x = x.into();
        let [squares, scale, unit] = x.results_of(Reduction::ScaledSquares);
        let Factors { rstd, first, second } = Factors::new(squares / Expr::count(), &scale, unit, epsilon.into());
        let normalised = &x * first * second;
        Self { normalised, mean: x.reduce(Op::Mean), rstd, weight: None, bias: None }
    }

    /// Creates a layer normalisation: `(x - mean(x)) / sqrt(var(x) + epsilon)`. No intermediate value overflows or
    /// underflows unless the result does.
    pub fn layer(x: impl Into<Expr>, epsilon: impl Into<Expr>) -> Self {
        let x = x.into();
        let [mean, scaled_mean, variance, scale, unit] = x.results_of(Reduction::ScaledMoments);
        let Factors { rstd, first, second } = Factors::new(variance, &scale, unit, epsilon.into());
        // A row that was scaled up may have a subnormal mean, which has lost digits that the scaled mean still has.
        let centre = scale.gt(1.0).select(scaled_mean, &mean * &first);
        let normalised = x.fma(first, -centre) * second;
        Self { normalised, mean, rstd, weight: None, bias: None }
    }

    /// Multiplies the normalised values by `weight`.
    pub fn weight(self, weight: impl Into<Expr>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// Adds `bias`, after any multiplication by the weight.
    pub fn bias(self, bias: impl Into<Expr>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// The normalised values with the weight and the bias applied, as an expression for
    /// [`Fuse::write`](crate::Fuse::write).
    pub fn output(&self) -> Expr {
        let normalised = self.normalised.clone();
        match (&self.weight, &self.bias) {
            (Some(weight), Some(bias)) => normalised.fma(weight, bias),
            (Some(weight), None) => normalised * weight,
            (None, Some(bias)) => normalised + bias,
            (None, None) => normalised,
        }
    }

    /// Each row's mean, as an expression for [`Fuse::result`](crate::Fuse::result).
    pub fn mean(&self) -> Expr {
        self.mean.clone()
    }

    /// Each row's reciprocal standard deviation, as an expression for [`Fuse::result`](crate::Fuse::result). It is `1 /
    /// sqrt(var(x) + epsilon)`, with `mean(x * x)` in place of the variance for RMS normalisation.
    pub fn rstd(&self) -> Expr {
        self.rstd.clone()
    }
}
