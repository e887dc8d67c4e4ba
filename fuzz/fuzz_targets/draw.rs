//! Turns a fuzzer's bytes into descriptions, most of which make sense.
#![allow(dead_code, reason = "each target uses only a part")]

use std::slice;

use foldsmith::{DType, Expr, Fuse, Norm, Op, Order, Reduce, Softmax};

pub struct Draw<'a> {
    bytes: slice::Iter<'a, u8>,
    /// Sizes have at most this many bits.
    bits: u32,
}

impl<'a> Draw<'a> {
    pub fn new(bytes: &'a [u8], bits: u32) -> Self {
        Self { bytes: bytes.iter(), bits }
    }

    /// 0 once the bytes run out.
    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(*self.bytes.next().unwrap_or(&0)) % limit
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn list<T>(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| item(self)).collect()
    }

    /// Small, or near a power of two.
    pub fn size(&mut self) -> usize {
        match self.below(4) {
            0 | 1 => self.below(40),
            2 => self.below(256),
            _ => (1usize << self.below(self.bits as usize)).wrapping_add(self.below(5)).wrapping_sub(2),
        }
    }

    fn strides(&mut self, rank: usize) -> Vec<isize> {
        (0..rank).map(|_| (self.size() as isize).wrapping_mul(self.one_of(&[1, 1, -1]))).collect()
    }

    fn axes(&mut self, rank: usize) -> Vec<isize> {
        let mut axes: Vec<isize> = (0..rank as isize).filter(|_| self.flag()).collect();
        axes.extend((self.below(32) == 31).then(|| self.size() as isize));
        axes
    }

    fn shape(&mut self) -> Vec<usize> {
        let most = self.one_of(&[3, 3, 5, 17]);
        self.list(most, |draw| if most > 5 && draw.below(8) > 0 { 1 + draw.below(3) } else { draw.size() })
    }

    /// With its type, and a shape to call it with.
    pub fn reduce(&mut self) -> (Reduce, DType, Vec<usize>) {
        let (dtype, mut shape) = (self.one_of(DType::ALL), self.shape());
        let rank = shape.len();
        let mut reduce = Reduce::new(self.one_of(Op::ALL), dtype, &shape).axes(&self.axes(rank));
        for _ in 0..self.below(5) {
            reduce = match self.below(8) {
                0 => reduce.strides(&self.strides(rank)),
                1 => reduce.keepdims(true).output_strides(&self.strides(rank)),
                2 => reduce.output_dtype(self.one_of(DType::ALL)),
                3 => reduce.correction(self.one_of(&[1.0, -0.5, 1e300, f64::NAN])),
                4 => reduce.order(Order::Memory),
                5 => reduce.threads(self.size()),
                _ => {
                    let dynamic = self.axes(rank);
                    for (_, len) in shape.iter_mut().enumerate().filter(|&(axis, _)| dynamic.contains(&(axis as isize)))
                    {
                        *len = self.size() % len.saturating_add(2);
                    }
                    reduce.dynamic(&dynamic)
                }
            };
        }
        (reduce, dtype, shape)
    }

    /// With its shape and the types of its inputs. It has one scalar, of f32.
    pub fn fuse(&mut self) -> (Fuse, Vec<usize>, Vec<DType>) {
        let (shape, mut fuse) = (self.shape(), Fuse::new().scalar(DType::F32));
        let dtypes: Vec<DType> = (0..=self.below(3)).map(|_| self.one_of(DType::ALL)).collect();
        for &dtype in &dtypes {
            let own: Vec<usize> = shape.iter().map(|&len| if self.below(4) == 3 { 1 } else { len }).collect();
            fuse = fuse.input(dtype, &own);
            if self.below(4) == 3 {
                fuse = fuse.strides(&self.strides(own.len()));
            }
        }
        let mut known: Vec<Expr> = (0..dtypes.len()).map(Expr::input).collect();
        for _ in 0..self.below(8) {
            let next = self.expression(&known);
            known.insert(0, next);
        }
        for _ in 0..=self.below(2) {
            let value = self.one_of(&known);
            fuse = match self.below(4) {
                0 => fuse.result(value.reduce(self.one_of(Op::ALL))),
                1 => fuse.result(value),
                2 => fuse.write(value),
                _ => fuse.write(value).output_strides(&self.strides(shape.len())),
            };
        }
        (fuse.axes(&self.axes(shape.len())).threads(self.one_of(&[1, 2, 7, 512])), shape, dtypes)
    }

    fn expression(&mut self, known: &[Expr]) -> Expr {
        let [a, b, c] = [(); 3].map(|()| self.one_of(known));
        match self.below(22) {
            0 => a.cast(DType::F32),
            1 => a.cast(self.one_of(DType::ALL)),
            2 => a + b,
            3 => a * b.cast_like(&c),
            4 => a / b,
            5 => a.fma(b, c),
            6 => a.gt(b).select(c, self.below(256) as i32),
            7 => a.max(b),
            8 => a.exp(),
            9 => a.pow(b),
            10 => a.tanh().abs().sqrt().log(),
            11 => a ^ b,
            12 => -a,
            13 => a - self.one_of(&[0.0, -0.0, 1.5, f64::INFINITY, f64::NAN]),
            14 => Expr::index().cast_like(&a),
            15 => Expr::index_along(self.below(6) as isize - 3).cast_like(&a),
            16 => Expr::count().cast_like(&a),
            17 => Expr::scalar(0),
            18 => Softmax::new(a).lengths(b).probabilities(),
            19 => Norm::layer(a, 1e-5).weight(b).output(),
            _ => a.reduce(self.one_of(Op::ALL)),
        }
    }
}
