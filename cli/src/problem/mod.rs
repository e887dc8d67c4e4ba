//! Problems as users type them: `OP:DTYPE:SHAPE[:AXES][:OPTION=VALUE...]`, or the name of a built-in workload.

mod array;
mod axes;
mod describe;
pub mod numbers;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldsmith::{DType, Op, Target};

pub use self::array::Array;
use self::array::Layout;
pub use self::axes::Axes;
pub use self::describe::{Compiled, EPSILON};
use crate::print;

pub const SYNTAX: &str = "A problem is OP:DTYPE:SHAPE[:AXES][:OPTION=VALUE], such as sum:f32:4096x3072:0, \
                          softmax:bf16:8x64K:layout=transposed, matmul:f32:MxKxN or topk:f32:64x128K:k=50, or a \
                          workload's name.";

/// The benchmarks read this table too. It lives here because a package can include only its own files.
const WORKLOADS: &str = include_str!("../../workloads.csv");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Reduce(Op),
    Layer(Layer),
    /// The shape is `M x K x N`. A linear layer's second factor is stored transposed.
    Product {
        is_linear: bool,
    },
    TopK,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    Softmax,
    LogSoftmax,
    Rms,
    Centred,
}

const NAMED_KINDS: [(&str, Kind); 7] = [
    ("softmax", Kind::Layer(Layer::Softmax)),
    ("log_softmax", Kind::Layer(Layer::LogSoftmax)),
    ("rms_norm", Kind::Layer(Layer::Rms)),
    ("layer_norm", Kind::Layer(Layer::Centred)),
    ("matmul", Kind::Product { is_linear: false }),
    ("linear", Kind::Product { is_linear: true }),
    ("topk", Kind::TopK),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub workload: Option<&'static str>,
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub axes: Axes,
    /// Of a top-k.
    pub k: Option<usize>,
    /// Of the first input. `None` is row-major.
    layout: Option<Layout>,
    /// A workload is larger on a GPU.
    gpu_shape: Option<Vec<usize>>,
}

/// One problem, or one for each step of the ranges in its shape.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub problems: Vec<Problem>,
}

impl Problem {
    pub fn workloads() -> Result<Vec<Self>> {
        let workload = |row: &'static str| {
            let [name, op, dtype, cpu_shape, gpu_shape, axes, ..] = row.split(',').collect::<Vec<_>>()[..] else {
                bail!("the workload `{row}` has too few columns");
            };
            let problem = Self::from_fields(&[op, dtype, cpu_shape, axes])?.remove(0);
            Ok(Self { workload: Some(name), gpu_shape: numbers::shapes(gpu_shape)?.pop(), ..problem })
        };
        WORKLOADS.lines().skip(1).map(workload).collect()
    }

    fn from_fields(fields: &[&str]) -> Result<Vec<Self>> {
        let (options, fields): (Vec<&str>, Vec<&str>) = fields.iter().partition(|field| field.contains('='));
        let (kind, dtype, shape, axes): (Kind, _, _, _) = match fields[..] {
            [kind, dtype, shape] => (kind.parse()?, dtype, shape, None),
            [kind, dtype, shape, axes] => (kind.parse()?, dtype, shape, Some(axes.parse()?)),
            _ => bail!("{SYNTAX}"),
        };
        ensure!(axes.is_none() || !matches!(kind, Kind::Product { .. }), "a product takes no axes");
        let axes = axes
            .unwrap_or_else(|| if let Kind::Layer(_) | Kind::TopK = kind { Axes::Listed(vec![-1]) } else { Axes::All });
        let (mut k, mut layouts) = (None, Vec::new());
        for (name, value) in options.iter().filter_map(|option| option.split_once('=')) {
            match word(name).as_str() {
                "k" => ensure!(k.replace(numbers::length(value.trim())?).is_none(), "k is given twice"),
                "layout" => layouts.push(Layout::named(&word(value))?),
                "strides" => layouts.push(Some(Layout::of_strides(value)?)),
                other => bail!("there is no option `{other}`; there are layout, strides and k"),
            }
        }
        ensure!(layouts.len() <= 1, "give only one layout, or one list of strides");
        let (dtype, layout) = (dtype.parse()?, layouts.pop().flatten());
        let problem = |shape| {
            Self { workload: None, kind, dtype, shape, axes: axes.clone(), k, layout: layout.clone(), gpu_shape: None }
                .checked()
        };
        numbers::shapes(shape)?.into_iter().map(problem).collect()
    }

    /// The library checks the rest.
    fn checked(self) -> Result<Self> {
        ensure!(self.k.is_none() || self.kind == Kind::TopK, "only a top-k takes k");
        let mut rank = self.shape.len();
        match self.kind {
            Kind::Reduce(_) => {}
            Kind::Layer(_) => ensure!(self.dtype.is_float(), "{} takes floats, not {}", self.kind, self.dtype),
            Kind::Product { .. } => {
                ensure!(rank == 3, "the shape of a product is MxKxN");
                rank = 2;
            }
            Kind::TopK => {
                ensure!(self.k.is_some(), "a top-k needs its k, as in topk:f32:64x128K:k=50");
                ensure!(matches!(&self.axes, Axes::Listed(axes) if axes.len() == 1), "a top-k takes one axis");
            }
        }
        self.layout.iter().try_for_each(|layout| layout.check(rank)).map(|()| self)
    }

    pub fn sized_for(mut self, target: Target) -> Self {
        let is_device = target.is_gpu() && target != Target::GpuInterpreter;
        if let Some(shape) = self.gpu_shape.take().filter(|_| is_device) {
            self.shape = shape;
        }
        self
    }

    pub fn reduces(&self, axis: usize) -> bool {
        self.axes.include(axis, self.shape.len())
    }

    pub fn name(&self) -> String {
        self.workload.map_or_else(|| self.to_string(), String::from)
    }
}

fn word(text: &str) -> String {
    text.trim().to_lowercase().replace(['-', ' '], "_")
}

impl From<Problem> for Series {
    fn from(problem: Problem) -> Self {
        Self { name: problem.name(), problems: vec![problem] }
    }
}

impl FromStr for Series {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains(':') {
            let fields: Vec<&str> = text.split(':').map(str::trim).collect();
            let mut problems = Problem::from_fields(&fields)?;
            return Ok(if problems.len() == 1 {
                problems.remove(0).into()
            } else {
                Self { name: fields.join(":"), problems }
            });
        }
        let (name, workloads) = (word(text), Problem::workloads()?);
        workloads.iter().find(|problem| problem.workload == Some(&name)).cloned().map(Self::from).with_context(|| {
            format!("{SYNTAX} The workloads are {}", print::join(workloads.iter().filter_map(|w| w.workload), ", "))
        })
    }
}

impl FromStr for Problem {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Series { mut problems, .. } = text.parse()?;
        ensure!(problems.len() == 1, "only `bench` takes a range of sizes");
        Ok(problems.remove(0))
    }
}

impl FromStr for Kind {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = NAMED_KINDS.iter().find(|(name, _)| *name == word(text));
        named.map_or_else(|| text.parse().map(Self::Reduce), |&(_, kind)| Ok(kind)).map_err(
            |error: foldsmith::Error| {
                anyhow!("{error}; other problems are {}", print::join(NAMED_KINDS.map(|(name, _)| name), ", "))
            },
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reduce(op) => op.name(),
            _ => NAMED_KINDS.iter().find(|(_, kind)| kind == self).expect("every other kind has a name").0,
        })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.kind, self.dtype, print::shape(&self.shape))?;
        match &self.axes {
            Axes::All if matches!(self.kind, Kind::Layer(_)) => write!(f, ":all"),
            Axes::All => Ok(()),
            Axes::Listed(axes) if axes.is_empty() => write!(f, ":none"),
            Axes::Listed(axes) => write!(f, ":{}", print::join(axes, ",")),
        }?;
        self.k.iter().try_for_each(|k| write!(f, ":k={k}"))?;
        self.layout.iter().try_for_each(|layout| write!(f, ":{layout}"))
    }
}
