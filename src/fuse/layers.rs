//! The layers in which a model spends its reductions, as expressions.

use super::Expr;
use super::expr::{Function, Reduction};
use crate::Op;

/// Softmax over the reduced axes.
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
    /// Of these logits.
    pub fn new(logits: impl Into<Expr>) -> Self {
        Self { logits: logits.into(), scale: None, bias: None, keeps: None, zeros_if_masked: false }
    }

    /// Multiplies the logits first.
    pub fn scale(self, scale: impl Into<Expr>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    /// Adds to the scaled logits, as an additive mask does.
    pub fn bias(self, bias: impl Into<Expr>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Leaves out the elements where this bool is false, whatever they hold. Masks add up.
    pub fn mask(self, keeps: impl Into<Expr>) -> Self {
        let keeps = keeps.into();
        Self { keeps: Some(self.keeps.map_or(keeps.clone(), |earlier| earlier & keeps)), ..self }
    }

    /// Leaves out each row's elements from this index on.
    pub fn lengths(self, lengths: impl Into<Expr>) -> Self {
        self.mask(Expr::index().lt(lengths))
    }

    /// Whether a row with nothing above -inf has probabilities of 0, and logarithms of -inf. By default both are NaN.
    pub fn zeros_if_masked(self, zeros_if_masked: bool) -> Self {
        Self { zeros_if_masked, ..self }
    }

    /// Each logit less the row's maximum, and the sum of the exponentials of those.
    fn shifted(&self) -> (Expr, Expr) {
        let x = self.scale.iter().fold(self.logits.clone(), |x, scale| x * scale);
        let x = self.bias.iter().fold(x, |x, bias| x + bias);
        let x = self.keeps.iter().fold(x, |x, keeps| keeps.select(x, f64::NEG_INFINITY));
        let [maximum, sum] = x.max_and_sum_exp();
        let is_spared = maximum.equal(f64::NEG_INFINITY) & self.zeros_if_masked;
        let sum = maximum.abs().lt(f64::INFINITY).select(sum, f64::NAN);
        (x - is_spared.select(0.0, maximum), is_spared.select(1.0, sum))
    }

    /// To be [written](crate::Fuse::write). One below the least normal number of the accumulator's type may be 0.
    pub fn probabilities(&self) -> Expr {
        let (shifted, sum) = self.shifted();
        Expr::apply(Function::ExpOfNegative, [shifted]) * (1.0 / sum)
    }

    /// Their logarithms.
    pub fn logarithms(&self) -> Expr {
        let (shifted, sum) = self.shifted();
        shifted - sum.log()
    }
}

/// RMS or layer normalisation over the reduced axes. To add a residual first, normalise the sum, and write that too.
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

/// A row's `rstd`, and the same as two factors, which are normal numbers even where their product is not.
struct Factors {
    rstd: Expr,
    /// A power of two, and 1 for a row whose squares are in range.
    first: Expr,
    second: Expr,
}

impl Factors {
    /// From the mean square of a row's elements times `scale`. `unit` is the reciprocal of `scale`.
    fn new(scaled_mean_square: Expr, scale: &Expr, unit: Expr, epsilon: Expr) -> Self {
        let scaled = scaled_mean_square + &epsilon * scale * scale;
        // An epsilon that overflows when it is scaled up is too large for the mean square to change a bit of it.
        let is_epsilon_alone = scale.gt(1.0) & scaled.equal(f64::INFINITY);
        let (root, root_scale) =
            (is_epsilon_alone.select(epsilon, scaled).rsqrt(), is_epsilon_alone.select(1.0, scale));
        // Scaling down no further than a difference of two elements needs keeps small elements from underflowing.
        let is_scaled_down = scale.lt(1.0);
        let first = is_scaled_down.select(0.25, scale);
        let root_scale_over_first = is_epsilon_alone.select(unit, is_scaled_down.select(scale * 4.0, 1.0));
        Self { rstd: &root * root_scale, second: root * root_scale_over_first, first }
    }
}

impl Norm {
    /// `x / sqrt(mean(x * x) + epsilon)`. No step overflows or underflows unless the result does.
    pub fn rms(x: impl Into<Expr>, epsilon: impl Into<Expr>) -> Self {
        let x = x.into();
        let [squares, scale, unit] = x.results_of(Reduction::ScaledSquares);
        let Factors { rstd, first, second } = Factors::new(squares / Expr::count(), &scale, unit, epsilon.into());
        let normalised = &x * first * second;
        Self { normalised, mean: x.reduce(Op::Mean), rstd, weight: None, bias: None }
    }

    /// `(x - mean(x)) / sqrt(var(x) + epsilon)`. No step overflows or underflows unless the result does.
    pub fn layer(x: impl Into<Expr>, epsilon: impl Into<Expr>) -> Self {
        let x = x.into();
        let [mean, scaled_mean, variance, scale, unit] = x.results_of(Reduction::ScaledMoments);
        let Factors { rstd, first, second } = Factors::new(variance, &scale, unit, epsilon.into());
        // A subnormal mean has fewer digits than the scaled one.
        let centre = scale.gt(1.0).select(scaled_mean, &mean * &first);
        let normalised = x.fma(first, -centre) * second;
        Self { normalised, mean, rstd, weight: None, bias: None }
    }

    /// Multiplies the normalised values.
    pub fn weight(self, weight: impl Into<Expr>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// Is added last.
    pub fn bias(self, bias: impl Into<Expr>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// To be [written](crate::Fuse::write).
    pub fn output(&self) -> Expr {
        let normalised = self.normalised.clone();
        match (&self.weight, &self.bias) {
            (Some(weight), Some(bias)) => normalised.fma(weight, bias),
            (Some(weight), None) => normalised * weight,
            (None, Some(bias)) => normalised + bias,
            (None, None) => normalised,
        }
    }

    /// Each row's mean, as a [result](crate::Fuse::result).
    pub fn mean(&self) -> Expr {
        self.mean.clone()
    }

    /// The factor that normalises each row.
    pub fn rstd(&self) -> Expr {
        self.rstd.clone()
    }
}
