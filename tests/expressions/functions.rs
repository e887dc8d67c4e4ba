//! The elementary functions: their errors in ulps, their special values, and digests of their bits.

use std::f64::consts::SQRT_2;

use fastrand::Rng;
use foldsmith::DType::{F32, F64};
use foldsmith::{DType, Expr, Fuse};

use crate::angles::closest_to_a_quarter_turn;
use crate::digest::assert_recorded;
use crate::harness::{Tensor, inputs, map, run, run_on};
use crate::support::settings::{rng, say, scaled, targets};
use crate::wide::{self, Scaled, wide};

struct Function {
    name: &'static str,
    expr: fn(&Expr, &Expr) -> Expr,
    /// The reference for f32, and for special values.
    libm: fn(f64, f64) -> f64,
    wide: fn(f64, f64) -> Scaled,
    /// In ulps, for f32 and f64. `docs/fusion.md` states them.
    bounds: [f64; 2],
}

#[rustfmt::skip]
const FUNCTIONS: [Function; 11] = [
    Function { name: "exp", expr: |x, _| x.exp(), libm: |x, _| libm::exp(x), wide: |x, _| wide::exp(wide(x)), bounds: [1.1, 1.1] },
    Function { name: "log", expr: |x, _| x.log(), libm: |x, _| libm::log(x), wide: |x, _| (wide::log(x), 0), bounds: [1.5, 1.5] },
    Function { name: "tanh", expr: |x, _| x.tanh(), libm: |x, _| libm::tanh(x), wide: |x, _| wide::tanh(x), bounds: [3.0, 3.0] },
    Function { name: "erf", expr: |x, _| x.erf(), libm: |x, _| libm::erf(x), wide: |x, _| wide::erf(x), bounds: [1.5, 1.5] },
    Function { name: "sqrt", expr: |x, _| x.sqrt(), libm: |x, _| x.sqrt(), wide: |x, _| wide::sqrt(x), bounds: [0.5, 0.5] },
    Function { name: "rsqrt", expr: |x, _| x.rsqrt(), libm: |x, _| 1.0 / x.sqrt(), wide: |x, _| wide::pow(x, -0.5), bounds: [1.5, 1.5] },
    Function { name: "pow", expr: |x, y| x.pow(y), libm: libm::pow, wide: wide::pow, bounds: [0.501, 2.0] },
    Function { name: "expm1", expr: |x, _| x.expm1(), libm: |x, _| libm::expm1(x), wide: |x, _| wide::expm1(x), bounds: [2.0, 2.0] },
    Function { name: "log1p", expr: |x, _| x.log1p(), libm: |x, _| libm::log1p(x), wide: |x, _| wide::log1p(x), bounds: [1.5, 1.5] },
    Function { name: "sin", expr: |x, _| x.sin(), libm: |x, _| libm::sin(x), wide: |x, _| wide::sin(x), bounds: [1.5, 1.5] },
    Function { name: "cos", expr: |x, _| x.cos(), libm: |x, _| libm::cos(x), wide: |x, _| wide::cos(x), bounds: [1.5, 1.5] },
];

impl Function {
    fn of_inputs(&self) -> Expr {
        (self.expr)(&Expr::input(0), &Expr::input(1))
    }

    /// NaN, infinities and exact zeros must be met exactly, with their signs.
    fn error(&self, dtype: DType, x: f64, y: f64, found: f64) -> f64 {
        let plain = (self.libm)(x, y);
        let rounded = if dtype == F32 { f64::from(plain as f32) } else { plain };
        let has_special_argument = [x, y].iter().any(|value| !value.is_finite() || *value == 0.0);
        if !rounded.is_finite() || plain == 0.0 || has_special_argument || (self.name == "pow" && x.abs() == 1.0) {
            let is_least = rounded == 0.0 && !has_special_argument && found.abs() == f64::from_bits(1);
            let is_same = found.to_bits() == rounded.to_bits() || (found.is_nan() && rounded.is_nan());
            return if is_same {
                0.0
            } else if is_least {
                1.0
            } else {
                f64::INFINITY
            };
        }
        let ((exact, scale), digits, least) =
            if dtype == F32 { ((wide(plain), 0), 23, -149) } else { ((self.wide)(x, y), 52, -1074) };
        let ulp_exponent = (libm::ilogb(exact.0) + scale - digits).max(least);
        let error = libm::scalbn((wide(libm::scalbn(found, -scale)) - exact).0.abs(), scale - ulp_exponent);
        if error.is_nan() || found.is_sign_negative() != plain.is_sign_negative() { f64::INFINITY } else { error }
    }

    /// Asserts the bound, and returns the worst error.
    fn check(&self, [x, y]: &[Tensor; 2], found: &Tensor) -> f64 {
        let (dtype, bound) = (x.dtype, self.bounds[usize::from(x.dtype == F64)]);
        let cases = x.values().into_iter().zip(y.values()).zip(found.values());
        let errors = cases.map(|((x, y), found)| (self.error(dtype, x, y, found), x, y, found));
        let (error, x, y, found) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert!(error <= bound, "{dtype} {}({x:e}, {y:e}) is {found:e}, off by {error} ulps", self.name);
        error
    }

    /// Special values, or all pairs of them, and then `count` others. The digests depend on these.
    fn arguments(&self, dtype: DType, count: usize, mut random: impl FnMut() -> u64) -> [Tensor; 2] {
        let (edges, range) = (edges(dtype), if dtype == F32 { 105.0 } else { 750.0 });
        let others = if self.name == "pow" { &edges[..] } else { &[1.0] };
        let mut pairs: Vec<(f64, f64)> = edges.iter().flat_map(|&x| others.iter().map(move |&y| (x, y))).collect();
        for case in 0..count {
            let [u, v] = [random(), random()].map(|bits| (bits as i64) as f64 / (1u64 << 63) as f64);
            let x = match case % 6 {
                0 if dtype == F32 => f32::from_bits(random() as u32).into(),
                0 => f64::from_bits(random()),
                1 => u * range,
                2 => u * 7.0,
                3 => libm::scalbn(u, -((random() % 8) as i32)),
                4 => 1.0 + u / 2.0,
                _ => 1.0 + libm::scalbn(u, -((random() % 53) as i32)),
            };
            // Exponents that spread the powers over the whole range, from a rough logarithm that has the same bits everywhere.
            let (fraction, exponent) = libm::frexp(x.abs() * SQRT_2);
            let y = v * range
                / (f64::from(exponent - 1) * 0.7 + 2.0 * (fraction * SQRT_2 - 1.0) / (fraction * SQRT_2 + 1.0));
            pairs.push((
                x,
                if self.name != "pow" {
                    1.0
                } else if x < 0.0 {
                    y.round()
                } else {
                    y
                },
            ));
        }
        let (x, y): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
        [Tensor::line(dtype, &x), Tensor::line(dtype, &y)]
    }
}

/// Special values, and the neighbours of where a function overflows, underflows or changes its formula.
fn edges(dtype: DType) -> Vec<f64> {
    let of_type = match dtype {
        F32 => [f32::MIN_POSITIVE.into(), 8388608.0, 16777216.0, 88.72284, 87.33655, 103.97208, 10.0, 4.0],
        _ => [
            f64::MIN_POSITIVE,
            4503599627370496.0,
            9007199254740992.0,
            709.782712893384,
            708.3964185322641,
            745.1332191019411,
            20.0,
            6.0,
        ],
    };
    let centres = Tensor::line(dtype, &[&of_type[..], &[0.5, 1.0, SQRT_2, 2.0, 3.0, f64::INFINITY]].concat());
    let bits: Vec<u64> = centres.bits().into_iter().flat_map(|bits| [bits - 1, bits, bits + 1]).chain([0, 1]).collect();
    Tensor::from_bits(dtype, &[bits.len()], bits).values().into_iter().flat_map(|x| [x, -x]).collect()
}

#[test]
fn errors_are_within_the_stated_bounds() {
    let mut rng = rng("errors_are_within_the_stated_bounds");
    for (function, dtype) in FUNCTIONS.iter().flat_map(|function| [(function, F32), (function, F64)]) {
        let arguments = function.arguments(dtype, scaled(6000), || rng.u64(..));
        function.check(&arguments, &map(function.of_inputs(), &arguments.each_ref()));
    }
}

/// Reduction cancels the most digits at these angles. The two ends of each binade meet each change of formula.
#[test]
fn sin_and_cos_keep_their_bounds_at_the_hardest_angle_of_every_exponent() {
    for (dtype, digits, range) in [(F32, 24, 128), (F64, 53, 1024)] {
        let of_exponent = |exponent| {
            let ends = [1u64 << (digits - 1), (1 << digits) - 1].map(|m| libm::scalbn(m as f64, exponent));
            [closest_to_a_quarter_turn(digits, exponent), ends[0], ends[1]]
        };
        let angles: Vec<f64> = (-digits..=range - digits).flat_map(of_exponent).collect();
        let arguments = [Tensor::line(dtype, &angles), Tensor::line(dtype, &vec![1.0; angles.len()])];
        for function in FUNCTIONS.iter().filter(|function| matches!(function.name, "sin" | "cos")) {
            function.check(&arguments, &map(function.of_inputs(), &arguments.each_ref()));
        }
    }
}

#[test]
#[ignore = "measures the manual's table, which takes minutes"]
fn worst_errors() {
    const CHUNK: usize = 1 << 16;
    let (target, chunks) = (&targets()[..1], scaled(1024).min(CHUNK));
    for (function, dtype) in FUNCTIONS.iter().flat_map(|function| [(function, F32), (function, F64)]) {
        let sweeps = dtype == F32 && function.name != "pow";
        let chunks = if dtype == F32 { chunks } else { chunks.div_ceil(64) };
        let worst_of_chunk = |chunk: usize| {
            let mut rng = Rng::with_seed(chunk as u64);
            let arguments = if sweeps {
                let step = (CHUNK / chunks) as u64;
                let bits = (chunk * CHUNK..(chunk + 1) * CHUNK).map(|at| at as u64 * step + rng.u64(..step));
                [
                    Tensor::from_bits(F32, &[CHUNK], bits),
                    Tensor::from_bits(F32, &[CHUNK], vec![1f32.to_bits().into(); CHUNK]),
                ]
            } else {
                function.arguments(dtype, CHUNK, || rng.u64(..))
            };
            let found = run_on(target, Fuse::new().write(function.of_inputs()), &arguments.each_ref(), |call| call);
            function.check(&arguments, &found[0])
        };
        let worst = (0..chunks).map(worst_of_chunk).fold(0.0, f64::max);
        say(format_args!("{dtype} {}: {worst:.3} ulps at worst in {} arguments", function.name, chunks * CHUNK));
    }
}

/// The bits are promised for good, so nothing may change these cases.
#[test]
fn bits_are_as_recorded() {
    let records = [
        ("exp", 0xeef7_32aa_d304_c3ed),
        ("log", 0x0d14_7dea_f686_ab83),
        ("tanh", 0x792e_77be_e735_7d2b),
        ("erf", 0xa8e3_9d6e_2d9d_09d7),
        ("sqrt", 0x7eb4_d1ac_0679_3d25),
        ("rsqrt", 0xb248_e954_3c36_b72d),
        ("pow", 0xaeb8_f7f8_446a_5e3a),
        ("expm1", 0x8712_948f_e8d3_2ced),
        ("log1p", 0xb76e_49c1_71a8_c5cf),
        ("sin", 0x035c_18bc_8de4_9dd4),
        ("cos", 0xc1dd_e834_863d_943e),
    ];
    assert_recorded(&records, |name| {
        let (function, mut state) = (FUNCTIONS.iter().find(|function| function.name == name).unwrap(), 1u64);
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            state ^ (state >> 32)
        };
        let bytes = |dtype| map(function.of_inputs(), &function.arguments(dtype, 3000, &mut random).each_ref()).bytes;
        [F32, F64].map(bytes).concat()
    });
}

#[test]
fn whole_numbers_are_rusts() {
    let (mut rng, [x]) = (rng("whole_numbers_are_rusts"), inputs());
    for dtype in [F32, F64] {
        let quarters = (0..scaled(2000)).map(|_| (rng.i64(..) >> rng.u32(..64)) as f64 / 4.0);
        let input = Tensor::line(dtype, &edges(dtype).into_iter().chain(quarters).collect::<Vec<_>>());
        for (expr, plain) in
            [(x.round(), f64::round_ties_even as fn(f64) -> f64), (x.floor(), f64::floor), (x.ceil(), f64::ceil)]
        {
            for (x, found) in input.values().into_iter().zip(map(expr, &[&input]).values()) {
                assert!(
                    found.to_bits() == plain(x).to_bits() || (x.is_nan() && found.is_nan()),
                    "{x:e} became {found:e}"
                );
            }
        }
    }
}

#[test]
fn finite_and_infinite_values_are_told_apart_in_every_type() {
    let [x] = inputs();
    for &dtype in DType::ALL {
        let input = Tensor::line(dtype, &[0.0, 1.0, -3e38, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
        let found = run(Fuse::new().write(x.is_finite()).write(x.is_inf()), &[&input]);
        for (found, holds) in found.iter().zip([f64::is_finite, f64::is_infinite]) {
            let expected = input.values().into_iter().map(|x| holds(x).into());
            assert_eq!(*found, Tensor::from_bits(DType::Bool, &input.shape, expected), "{dtype}");
        }
    }
}

#[test]
fn a_constant_exponent_of_two_squares() {
    let (input, [x]) = (Tensor::random(&mut rng("squares"), F64, &[300], -9.0, 9.0), inputs());
    assert_eq!(map(x.pow(2), &[&input]), map(x.square(), &[&input]));
}
