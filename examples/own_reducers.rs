//! Four reducers that are not built in, run together in one pass over each row.

use foldsmith::{DType, Error, Expr, Fuse, Reducer};

/// The index of the last maximum, as ONNX's ArgMax with `select_last_index`. A NaN wins. For the last minimum, negate.
pub fn last_argmax(x: &Expr) -> Expr {
    // States are joined in no particular order, so the indices decide a tie.
    let reducer = Reducer::new([Expr::from(f64::NEG_INFINITY), Expr::from(-1)], |a, b| {
        let is_larger = b[0].gt(&a[0]) | (b[0].is_nan() & !a[0].is_nan());
        let is_tied = b[0].equal(&a[0]) | (b[0].is_nan() & a[0].is_nan());
        let wins = is_larger | (is_tied & b[1].gt(&a[1]));
        vec![wins.select(&b[0], &a[0]), wins.select(&b[1], &a[1])]
    });
    reducer.exact(true).over([x, &Expr::index()]).remove(1)
}

/// The population covariance. The state is a count, two means and the sum of the products of the deviations.
pub fn covariance(x: &Expr, y: &Expr) -> Expr {
    let reducer = Reducer::new([0.0; 4], |a, b| {
        let count = &a[0] + &b[0];
        // Two empty states may meet.
        let share = &b[0] / count.max(1);
        let (dx, dy) = (&b[1] - &a[1], &b[2] - &a[2]);
        let products = (&dx * &a[0]).fma(&dy * &share, &a[3] + &b[3]);
        vec![count, dx.fma(&share, &a[1]), dy.fma(&share, &a[2]), products]
    });
    reducer.finish(|state| vec![&state[3] / &state[0]]).over([1.0.into(), x.clone(), y.clone(), 0.0.into()]).remove(0)
}

/// How many values fall into each of `bins` equal parts of `low..high`, as u32. Other values are not counted.
pub fn histogram(x: &Expr, low: f64, high: f64, bins: i32) -> Vec<Expr> {
    let zeros = (0..bins).map(|_| Expr::from(0).cast(DType::U32));
    let reducer = Reducer::new(zeros, |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())
        .step(1, |counts, bin| counts.iter().zip(0..bins).map(|(count, own)| count + bin[0].equal(own)).collect());
    reducer.exact(true).over([((x - low) * (f64::from(bins) / (high - low))).floor()])
}

/// The `k` largest values, the largest first, and -inf where there are fewer. A NaN makes them all NaN.
pub fn top(x: &Expr, k: usize) -> Vec<Expr> {
    fn insert(sorted: &[Expr], value: &Expr) -> Vec<Expr> {
        let (mut kept, mut falling) = (Vec::new(), value.clone());
        for held in sorted {
            kept.push(held.max(&falling));
            falling = held.min(falling);
        }
        kept
    }
    let join = |a: &[Expr], b: &[Expr]| b.iter().fold(a.to_vec(), |sorted, value| insert(&sorted, value));
    Reducer::new(vec![f64::NEG_INFINITY; k], join).step(1, |sorted, x| insert(sorted, &x[0])).exact(true).over([x])
}

/// Prints the four for one short row.
pub fn main() -> Result<(), Error> {
    let (x, y) = (Expr::input(0), Expr::input(1));
    let kernel = Fuse::new()
        .input(DType::F32, &[8])
        .input(DType::F32, &[8])
        .result(last_argmax(&x))
        .result(covariance(&x, &y))
        .result_array(histogram(&x, 0.0, 16.0, 64))
        .result_array(top(&x, 4))
        .compile()?;

    let (x, y) = ([3f32, 9., 4., 1., 5., 9., 2., 7.], [1f32, 4., 2., 0., 2., 5., 1., 1.]);
    let (mut index, mut covariance, mut counts, mut largest) = ([0i64], [0f32], [0u32; 64], [0f32; 4]);
    let call = kernel.call().input(&x).input(&y);
    call.output(&mut index).output(&mut covariance).output(&mut counts).output(&mut largest).run()?;
    println!("last maximum at {index:?}, covariance {covariance:?}, top four {largest:?}\nhistogram {counts:?}");
    assert_eq!((index, largest, counts[36]), ([5], [9., 9., 7., 5.], 2));
    Ok(())
}
