//! The layers, whose rounding is up to the driver, come close to the CPU's. `tests/fused` has the layouts.

use foldsmith::{DType, Expr, Fuse, Norm, Softmax, Target};

use crate::support::settings::rng;

#[test]
fn layers_are_close_in_one_launch_and_in_several() {
    let (x, weight, mut rng) = (Expr::input(0), Expr::input(1), rng("wgpu layers"));
    let softmax = Softmax::new(&x).scale(Expr::scalar(0)).mask(weight.gt(-1.5));
    let [rms, layer] = [Norm::rms(&x, 1e-6), Norm::layer(&x, 1e-5)].map(|norm| norm.weight(&weight).output());
    let waves = (&x * 1e22).sin() + (&x * 1e5).cos() + x.expm1().log1p();
    for value in [softmax.probabilities(), rms, layer, x.tanh() * x.exp().log() + waves] {
        for [rows, len] in [[5, 77], [2, 20_000]] {
            let [x, weight] =
                [rows * len, len].map(|count| (0..count).map(|_| rng.f32() * 4.0 - 2.0).collect::<Vec<_>>());
            let fuse =
                Fuse::new().input(DType::F32, &[rows, len]).input(DType::F32, &[len]).scalar(DType::F32).axes(&[1]);
            let [expected, actual] = [Target::available()[0], Target::Wgpu].map(|target| {
                let (kernel, mut y) =
                    (fuse.clone().write(&value).target(target).compile().unwrap(), vec![0f32; x.len()]);
                kernel.call().input(&x).input(&weight).scalar(0.7f32).output(&mut y).run().unwrap();
                y
            });
            let tolerance = 1e-5 * expected.iter().fold(0f32, |most, value| most.max(value.abs()));
            assert!(
                actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance),
                "{rows} x {len}"
            );
        }
    }
}
