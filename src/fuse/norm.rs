//! RMS, layer, group and batch normalisation, built as ordinary expressions.

use super::Expr;
use super::expr::Reduction;
use crate::Op;

/// Builds the expressions for RMS or layer normalisation over the reduced axes.
///
/// A group norm is a layer norm over the last axes of the shape `[batch, groups, channels / groups, ...]`. A batch norm
/// in training is one over all axes but the channels'. [`NormGradient`](crate::NormGradient) has the backward pass.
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
    /// For RMS normalisation, the mean square.
    variance: Expr,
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
        let scaled_mean_square = squares / Expr::count();
        let variance = &scaled_mean_square * &unit * &unit;
        let Factors { rstd, first, second } = Factors::new(scaled_mean_square, &scale, unit, epsilon.into());
        let normalised = &x * first * second;
        Self { normalised, mean: x.reduce(Op::Mean), variance, rstd, weight: None, bias: None }
    }

    /// Creates a layer normalisation: `(x - mean(x)) / sqrt(var(x) + epsilon)`. No intermediate value overflows or
    /// underflows unless the result does.
    pub fn layer(x: impl Into<Expr>, epsilon: impl Into<Expr>) -> Self {
        let x = x.into();
        let [mean, scaled_mean, scaled_variance, scale, unit] = x.results_of(Reduction::ScaledMoments);
        let variance = &scaled_variance * &unit * &unit;
        let Factors { rstd, first, second } = Factors::new(scaled_variance, &scale, unit, epsilon.into());
        // A row that was scaled up may have a subnormal mean, which has lost digits that the scaled mean still has.
        let centre = scale.gt(1.0).select(scaled_mean, &mean * &first);
        let normalised = x.fma(first, -centre) * second;
        Self { normalised, mean, variance, rstd, weight: None, bias: None }
    }

    /// Creates a normalisation by given statistics, as a batch norm does in evaluation: `(x - mean) / sqrt(variance +
    /// epsilon)`.
    pub fn with_statistics(
        x: impl Into<Expr>,
        mean: impl Into<Expr>,
        variance: impl Into<Expr>,
        epsilon: impl Into<Expr>,
    ) -> Self {
        let (mean, variance) = (mean.into(), variance.into());
        let rstd = (&variance + epsilon.into()).rsqrt();
        Self { normalised: (x.into() - &mean) * &rstd, mean, variance, rstd, weight: None, bias: None }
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

    /// A batch norm's next running mean and variance, as expressions for [`Fuse::result`](crate::Fuse::result). Each
    /// moves from its `earlier` value towards this batch's by the share `momentum`. The batch's variance is the
    /// unbiased one.
    pub fn running_statistics(&self, earlier: [Expr; 2], momentum: impl Into<Expr>) -> [Expr; 2] {
        let ([mean, variance], momentum) = (earlier, momentum.into());
        let unbiased = &self.variance * (Expr::count() / (Expr::count() - 1));
        [(mean, &self.mean), (variance, &unbiased)].map(|(old, new)| old * (1.0 - &momentum) + new * &momentum)
    }
}
