//! The cross-entropy loss and its gradient, built as ordinary expressions.

use super::Expr;
use super::expr::Function;
use crate::Op;

/// Builds the expressions for the cross-entropy between each row's softmax and one target class, and for its gradient.
///
/// The classes lie along the reduced axes. The loss reads the logits once, and stores no probabilities. A target that
/// is neither a class nor ignored is an error, in the way that [`Expr::at`] describes.
///
/// ```
/// use foldsmith::{CrossEntropy, DType, Expr, Fuse};
///
/// let entropy = CrossEntropy::new(Expr::input(0), Expr::input(1)).ignore_index(-100);
/// let fuse = Fuse::new().input(DType::F32, &[2, 2]).input(DType::I64, &[2, 1]).axes(&[1]);
/// let kernel = fuse.result(entropy.loss()).write(entropy.gradient(1.0, entropy.statistics())).compile()?;
///
/// let (mut losses, mut gradient) = ([0f32; 2], [0f32; 4]);
/// kernel.call().input(&[3f32; 4]).input(&[1i64, -100]).output(&mut losses).output(&mut gradient).run()?;
/// assert_eq!((losses, gradient), ([std::f32::consts::LN_2, 0.], [0.5, -0.5, 0., 0.]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CrossEntropy {
    logits: Expr,
    target: Expr,
    is_ignored: Expr,
    class_weights: Option<Expr>,
    target_weight: Option<Expr>,
    smoothing: Option<Expr>,
}

impl CrossEntropy {
    /// Creates the loss of `logits` against `target`, which is an integer for each row. A target of i32 is faster
    /// than one of i64, since it is compared with each element's index.
    pub fn new(logits: impl Into<Expr>, target: impl Into<Expr>) -> Self {
        let (logits, target, is_ignored) = (logits.into(), target.into(), false.into());
        Self { logits, target, is_ignored, class_weights: None, target_weight: None, smoothing: None }
    }

    /// Gives the rows whose target is `index` a loss, a weight and a gradient of 0, whatever their logits hold.
    pub fn ignore_index(self, index: impl Into<Expr>) -> Self {
        Self { is_ignored: self.target.equal(index), ..self }
    }

    /// Multiplies each class's term of the loss by its element of `weights`.
    pub fn class_weights(self, weights: impl Into<Expr>) -> Self {
        Self { class_weights: Some(weights.into()), ..self }
    }

    /// Gives the weight of each row's target, which is otherwise looked up in the
    /// [`class_weights`](Self::class_weights). With it, those are read only for label smoothing.
    pub fn target_weight(self, weight: impl Into<Expr>) -> Self {
        Self { target_weight: Some(weight.into()), ..self }
    }

    /// Takes the share `smoothing`, from 0 to 1, away from the target and spreads it evenly over all classes.
    pub fn label_smoothing(self, smoothing: impl Into<Expr>) -> Self {
        Self { smoothing: Some(smoothing.into()), ..self }
    }

    /// Whether each row's target is a class or is ignored. As a result, it lets a launch on device memory report bad
    /// targets.
    pub fn is_target_valid(&self) -> Expr {
        self.target.is_in_row() | &self.is_ignored
    }

    /// The logarithm of each row's probability of its target. It has the bits that
    /// [`Softmax::logarithms`](crate::Softmax::logarithms) has there, and is 0 for an ignored row.
    pub fn log_probability(&self) -> Expr {
        self.checked(self.unchecked_log_probability())
    }

    /// Each row's loss, as an expression for [`Fuse::result`](crate::Fuse::result).
    pub fn loss(&self) -> Expr {
        let loss = self.times_target_share(-self.unchecked_log_probability());
        let Some(smoothing) = &self.smoothing else { return self.checked(loss) };
        // The mean of all classes' weighted losses, in terms that need no second pass over the row.
        let [maximum, sum] = self.maximum_and_sum();
        let mean_logit = times(self.logits.clone(), &self.class_weights).reduce(Op::Mean);
        let mean_weight = self.mean_class_weight();
        let mean_loss = (times(maximum, &mean_weight) - mean_logit) + times(sum.log(), &mean_weight);
        self.checked(loss + mean_loss * smoothing)
    }

    /// Each row's weight: that of its target, 1 without weights, or 0 if it is ignored. The mean loss of a batch is the
    /// sum of its losses over the sum of these.
    pub fn weight(&self) -> Expr {
        let [maximum, _] = self.maximum_and_sum();
        self.checked(self.weight_of_target().unwrap_or_else(|| Expr::from(1.0).cast_like(&maximum)))
    }

    /// The two values for each row that [`gradient`](Self::gradient) needs. Store them as results of the forward pass.
    pub fn statistics(&self) -> [Expr; 2] {
        let [maximum, sum] = self.maximum_and_sum();
        let spread_share = self.smoothing.iter().map(|smoothing| times(smoothing.clone(), &self.mean_class_weight()));
        let all_shares = spread_share.fold(self.times_target_share(1.0.into()), |target, spread| target + spread);
        [maximum, self.checked(all_shares / sum)]
    }

    /// The gradient with respect to the logits, as an expression for [`Fuse::write`](crate::Fuse::write). `upstream` is
    /// the gradient with respect to each row's loss. If the [`statistics`](Self::statistics) are inputs, this needs no
    /// reduction over the logits.
    pub fn gradient(&self, upstream: impl Into<Expr>, statistics: [Expr; 2]) -> Expr {
        let [maximum, factor] = statistics;
        let exponential = Expr::apply(Function::ExpBelow, [self.logits.clone(), maximum]);
        let upstream = self.is_ignored.select(0.0, upstream).cast_like(&exponential);
        let at_target = self.times_target_share(upstream.clone());
        let mut wanted = Expr::index().equal(&self.target).select(at_target, 0.0);
        if let Some(smoothing) = &self.smoothing {
            wanted = wanted + times(&upstream * (smoothing / Expr::count()), &self.class_weights);
        }
        exponential.fma(upstream * factor, -wanted)
    }

    /// Each row's maximum, and its sum of the exponentials of the logits minus that.
    fn maximum_and_sum(&self) -> [Expr; 2] {
        let [maximum, sum] = self.logits.max_and_sum_exp();
        let sum = maximum.is_finite().select(sum, f64::NAN);
        [maximum, sum]
    }

    fn unchecked_log_probability(&self) -> Expr {
        let [maximum, sum] = self.maximum_and_sum();
        (self.logits.at_unchecked(&self.target) - maximum) - sum.log()
    }

    fn weight_of_target(&self) -> Option<Expr> {
        let looked_up = || Some(self.class_weights.as_ref()?.at_unchecked(&self.target));
        self.target_weight.clone().or_else(looked_up).map(|weight| self.is_ignored.select(0.0, weight))
    }

    fn mean_class_weight(&self) -> Option<Expr> {
        self.class_weights.as_ref().map(|weights| weights.reduce(Op::Mean))
    }

    /// `value` times the target's weight, and times the share that smoothing leaves to the target.
    fn times_target_share(&self, value: Expr) -> Expr {
        times(times(value, &self.weight_of_target()), &self.smoothing.as_ref().map(|smoothing| 1.0 - smoothing))
    }

    /// `value`, except that an ignored row gives 0 and a bad target is an error.
    fn checked(&self, value: Expr) -> Expr {
        self.is_ignored.select(0.0, value).requiring_in_range(&self.is_target_valid())
    }
}

/// Leaves out the multiplication if there is no factor.
fn times(value: Expr, factor: &Option<Expr>) -> Expr {
    factor.iter().fold(value, |value, factor| value * factor)
}
