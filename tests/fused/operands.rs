//! Reductions of several operands, some of them broadcast. The numbers are small integers, so that any order of adding
//! them is exact and plain loops can be the reference.

use foldsmith::{DType, Expr, Fuse, Op, Target};

use crate::support::settings::compiled_targets;

/// Writes `x * weight - sum(x * weight)`, and gives the sums.
fn centred(shape: [usize; 3], weight: [usize; 3], axes: &[isize]) -> Fuse {
    let terms = Expr::input(0) * Expr::input(1);
    let fuse = Fuse::new().input(DType::F32, &shape).input(DType::F32, &weight).axes(axes);
    fuse.write(&terms - terms.reduce(Op::Sum)).result(terms.reduce(Op::Sum))
}

fn check(shape: [usize; 3], weight_shape: [usize; 3], axes: &[isize]) {
    let sum_shape: [usize; 3] =
        std::array::from_fn(|axis| if axes.contains(&(axis as isize)) { 1 } else { shape[axis] });
    let numbers = |shape: [usize; 3], period: usize| -> Vec<f32> {
        (0..shape.iter().product()).map(|i: usize| (i * i / 3 % period) as f32 - 3.0).collect()
    };
    let (x, weight) = (numbers(shape, 11), numbers(weight_shape, 7));
    let index_in = |own: [usize; 3], point: usize| {
        let at = [point / shape[2] / shape[1], point / shape[2] % shape[1], point % shape[2]];
        (0..3).fold(0, |index, axis| index * own[axis] + at[axis] % own[axis])
    };
    let term = |point: usize| x[point] * weight[index_in(weight_shape, point)];
    let mut sums = vec![0f32; sum_shape.iter().product()];
    (0..x.len()).for_each(|point| sums[index_in(sum_shape, point)] += term(point));
    let written: Vec<f32> = (0..x.len()).map(|point| term(point) - sums[index_in(sum_shape, point)]).collect();

    for target in compiled_targets() {
        let kernel = centred(shape, weight_shape, axes).target(target).compile().unwrap();
        let (mut found_written, mut found_sums) = (vec![0f32; x.len()], vec![0f32; sums.len()]);
        kernel.call().input(&x).input(&weight).output(&mut found_written).output(&mut found_sums).run().unwrap();
        assert!(found_sums == sums && found_written == written, "{shape:?} by {weight_shape:?} on {target}");
    }
}

#[test]
fn a_weight_for_each_channel_of_a_group() {
    check([2, 3, 1024], [1, 3, 1], &[1, 2]);
    check([2, 3, 1000], [1, 3, 1], &[1, 2]);
}

#[test]
fn a_weight_for_each_column_or_row_of_a_sum_down_columns() {
    check([2, 530, 80], [1, 1, 80], &[0, 1]);
    check([2, 530, 80], [2, 530, 1], &[0, 1]);
    check([530, 2, 80], [1, 2, 80], &[0]);
}

#[test]
fn a_cpu_does_not_store_the_terms_of_a_dot_product() {
    for (weight, axis) in [([1, 1, 500], 2), ([1, 900, 1], 2), ([1, 900, 1], 1), ([1, 900, 500], 1)] {
        let explanation = centred([1, 900, 500], weight, &[axis]).target(Target::Avx2).explain().unwrap();
        let titles: Vec<&str> = explanation.ir().lines().filter(|line| line.starts_with("kernel ")).collect();
        let has = |name: &str| titles.iter().any(|title| title.ends_with(name));
        assert!(has("fold:") && !has("map:"), "{weight:?} over {axis}: {titles:?}");
    }
}
