//! A problem in the library's terms, and its kernel.

use anyhow::Result;
use foldsmith::{
    DType, Error, Explanation, Expr, Fuse, FusedKernel, Input, Kernel, Norm, Output, Reduce, Softmax, Target, TopK,
};

use super::array::Layout;
use super::{Array, Axes, Kind, Layer, Problem};
use crate::options::Placement;

/// Of the norms.
pub const EPSILON: f64 = 1e-5;

pub enum Description {
    Plain(Reduce),
    Fused(Box<Fuse>),
    TopK(TopK),
}

pub enum Compiled {
    Plain(Kernel),
    Fused(FusedKernel),
}

impl Problem {
    /// The first has the problem's layout. A norm also has a weight, and a layer norm a bias.
    pub fn inputs(&self) -> Result<Vec<Array>> {
        let array = |shape: &[usize], layout| Array::new(self.dtype, shape, layout);
        let parameters = match self.kind {
            Kind::Product { is_linear } => {
                let second = array(&self.shape[1..], is_linear.then_some(&Layout::Transposed))?;
                return Ok(vec![array(&self.shape[..2], self.layout.as_ref())?, second]);
            }
            Kind::Layer(Layer::Rms) => 1,
            Kind::Layer(Layer::Centred) => 2,
            _ => 0,
        };
        let of_row = self.shape.iter().enumerate().map(|(axis, &len)| if self.reduces(axis) { len } else { 1 });
        let first = array(&self.shape, self.layout.as_ref())?;
        Ok([vec![first], vec![array(&of_row.collect::<Vec<_>>(), None)?; parameters]].concat())
    }

    pub fn outputs(&self, kernel: &Compiled) -> Result<Vec<Array>> {
        let layout = self.output_layout();
        match kernel {
            Compiled::Plain(kernel) => {
                Ok(vec![Array::new(kernel.output_dtype(), kernel.output_shape(), None)?; kernel.output_count()])
            }
            Compiled::Fused(kernel) => (0..kernel.output_count())
                .map(|position| Array::new(kernel.output_dtype(position), kernel.output_shape(position), layout))
                .collect(),
        }
    }

    /// A layer keeps a named layout, as it would in a model.
    fn output_layout(&self) -> Option<&Layout> {
        self.layout
            .as_ref()
            .filter(|layout| matches!(self.kind, Kind::Layer(_)) && !matches!(layout, Layout::Strides(_)))
    }

    pub fn describe(&self, placement: Placement) -> Result<Description> {
        let inputs = self.inputs()?;
        let Array { dtype, shape, strides } = &inputs[0];
        let fuse = || {
            let read = |fuse: Fuse, input: &Array| fuse.input(input.dtype, &input.shape).strides(&input.strides);
            inputs.iter().fold(placement.apply(Fuse::new()), read)
        };
        // Few results fit an 8-bit float.
        let rounded = |value: Expr| {
            if dtype.is_float() { value.cast(if dtype.size() > 1 { *dtype } else { DType::F32 }) } else { value }
        };
        let [x, second, third] = [0, 1, 2].map(Expr::input);
        Ok(match self.kind {
            Kind::Reduce(op) => {
                Description::Plain(placement.apply(self.axes.apply(Reduce::new(op, *dtype, shape).strides(strides))))
            }
            Kind::Layer(layer) => {
                let y = match layer {
                    Layer::Softmax => Softmax::new(x).probabilities(),
                    Layer::LogSoftmax => Softmax::new(x).logarithms(),
                    Layer::Rms => Norm::rms(x, EPSILON).weight(second).output(),
                    Layer::Centred => Norm::layer(x, EPSILON).weight(second).bias(third).output(),
                };
                let output = Array::new(*dtype, shape, self.output_layout())?;
                let fuse = fuse().write(rounded(y)).output_strides(&output.strides);
                Description::Fused(Box::new(if let Axes::Listed(axes) = &self.axes { fuse.axes(axes) } else { fuse }))
            }
            Kind::Product { .. } => Description::Fused(Box::new(fuse().matmul().result(rounded(x.dot(second))))),
            Kind::TopK => {
                let (Some(k), Axes::Listed(axes)) = (self.k, &self.axes) else { unreachable!("it has been checked") };
                Description::TopK(placement.apply(TopK::new(*dtype, shape, k).axis(axes[0]).strides(strides)))
            }
        })
    }
}

impl Description {
    pub fn explain(&self) -> Result<Explanation, Error> {
        match self {
            Self::Plain(reduce) => reduce.explain(),
            Self::Fused(fuse) => fuse.explain(),
            Self::TopK(top) => top.explain(),
        }
    }

    pub fn compile(&self) -> Result<Compiled, Error> {
        match self {
            Self::Plain(reduce) => reduce.compile().map(Compiled::Plain),
            Self::Fused(fuse) => fuse.compile().map(Compiled::Fused),
            Self::TopK(top) => top.compile().map(Compiled::Fused),
        }
    }
}

/// Evaluates an expression for either kind of kernel. They have the same methods, but share no trait.
macro_rules! with_kernel {
    ($compiled:expr, |$kernel:ident| $body:expr) => {
        match $compiled {
            Compiled::Plain($kernel) => $body,
            Compiled::Fused($kernel) => $body,
        }
    };
}

impl Compiled {
    pub fn target(&self) -> Target {
        with_kernel!(self, |kernel| kernel.target())
    }

    pub fn threads(&self) -> usize {
        with_kernel!(self, |kernel| kernel.threads())
    }

    pub fn scratch_bytes(&self) -> usize {
        with_kernel!(self, |kernel| kernel.scratch_bytes())
    }

    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub fn gpu_call<M>(&self) -> foldsmith::GpuCall<'_, M> {
        with_kernel!(self, |kernel| kernel.gpu_call())
    }

    #[inline]
    pub fn run<'a>(
        &'a self,
        inputs: impl Iterator<Item = Input<'a>>,
        outputs: impl Iterator<Item = Output<'a>>,
    ) -> Result<(), Error> {
        with_kernel!(self, |kernel| {
            let mut call = kernel.call();
            for input in inputs {
                call = call.input(input);
            }
            for output in outputs {
                call = call.output(output);
            }
            call.run()
        })
    }
}
