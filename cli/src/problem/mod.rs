//! Problems as users type them: `OP:DTYPE:SHAPE[:AXES]`, or the name of a built-in workload.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use foldsmith::{DType, Op, Reduce, Target};

use crate::print;

pub const SYNTAX: &str = "A problem is OP:DTYPE:SHAPE[:AXES], such as sum:f32:4096x3072:0, or a workload's name.";

/// The benchmarks read this table too. It lives here because a package can include only its own files.
const WORKLOADS: &str = include_str!("../workloads.csv");

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub workload: Option<&'static str>,
    pub op: Op,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub axes: Axes,
    /// A workload is larger on a GPU.
    gpu_shape: Option<Vec<usize>>,
}

impl Problem {
    pub fn workloads() -> Result<Vec<Self>> {
        let workload = |row: &'static str| {
            let [name, op, dtype, cpu_shape, gpu_shape, axes, ..] = row.split(',').collect::<Vec<_>>()[..] else {
                bail!("the workload `{row}` has too few columns");
            };
            let problem = Self::from_fields(&[op, dtype, cpu_shape, axes])?;
            Ok(Self { workload: Some(name), gpu_shape: Some(parse_shape(gpu_shape)?), ..problem })
        };
        WORKLOADS.lines().skip(1).map(workload).collect()
    }

    fn from_fields(fields: &[&str]) -> Result<Self> {
        let (op, dtype, shape, axes) = match *fields {
            [op, dtype, shape] => (op, dtype, shape, Axes::All),
            [op, dtype, shape, axes] => (op, dtype, shape, axes.parse()?),
            _ => bail!("{SYNTAX}"),
        };
        Ok(Self {
            workload: None,
            op: op.parse()?,
            dtype: dtype.parse()?,
            shape: parse_shape(shape)?,
            axes,
            gpu_shape: None,
        })
    }

    pub fn sized_for(mut self, target: Target) -> Self {
        let is_device = target.is_gpu() && target != Target::GpuInterpreter;
        if let Some(shape) = self.gpu_shape.take().filter(|_| is_device) {
            self.shape = shape;
        }
        self
    }

    pub fn to_reduce(&self) -> Reduce {
        self.axes.apply(Reduce::new(self.op, self.dtype, &self.shape))
    }
}

impl FromStr for Problem {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains(':') {
            return Self::from_fields(&text.split(':').map(str::trim).collect::<Vec<_>>());
        }
        let name = text.trim().to_lowercase().replace(['-', ' '], "_");
        let workloads = Self::workloads()?;
        workloads.iter().find(|problem| problem.workload == Some(&name)).cloned().with_context(|| {
            format!("{SYNTAX} The workloads are {}", print::join(workloads.iter().filter_map(|w| w.workload), ", "))
        })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.op, self.dtype, print::shape(&self.shape))?;
        match &self.axes {
            Axes::All => Ok(()),
            Axes::Listed(axes) if axes.is_empty() => write!(f, ":none"),
            Axes::Listed(axes) => write!(f, ":{}", print::join(axes, ",")),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Axes {
    All,
    Listed(Vec<isize>),
}

impl Axes {
    pub fn apply(&self, reduce: Reduce) -> Reduce {
        match self {
            Self::All => reduce,
            Self::Listed(axes) => reduce.axes(axes),
        }
    }

    pub fn include(&self, axis: usize, rank: usize) -> bool {
        match self {
            Self::All => true,
            Self::Listed(axes) => axes.iter().any(|listed| listed.rem_euclid(rank as isize) == axis as isize),
        }
    }
}

impl FromStr for Axes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "all" => Ok(Self::All),
            "none" | "()" | "[]" => Ok(Self::Listed(Vec::new())),
            // An empty text could mean either.
            "" => bail!("the axes are missing: give a list such as 0,2, or `all`, or `none`"),
            list => {
                let axis = |item: &str| item.parse().ok().with_context(|| format!("`{item}` is not an axis number"));
                items(list, &[',']).map(axis).collect::<Result<_>>().map(Self::Listed)
            }
        }
    }
}

fn parse_shape(text: &str) -> Result<Vec<usize>> {
    // 1,000,000 is a number to some and a shape to others.
    if let Some(item) = items(text, &['x', 'X', '×', '*', ',']).find(|item| item.len() > 1 && item.starts_with('0')) {
        bail!("`{item}` is not a length: a comma separates axes, so write 1000 or 1_000");
    }
    let length = |item: &str| {
        item.replace('_', "").parse().ok().with_context(|| format!("`{item}` is not a length that fits in 64 bits"))
    };
    let shape: Vec<usize> = items(text, &['x', 'X', '×', '*', ',']).map(length).collect::<Result<_>>()?;
    if shape.is_empty() {
        bail!("the shape is missing: give one such as 4096x3072");
    }
    Ok(shape)
}

/// The items of a list, which may stand in brackets and have spaces in or for its separators.
fn items<'a>(list: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    let list = list.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']);
    list.split(|c: char| c.is_whitespace() || separators.contains(&c)).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_problem_agree() {
        for text in ["sum:f32:40x3000:0,-1", " SUM : F32 : 40 X 3_000 : 0 -1 ", "sum:f32:(40, 3000):[0, -1]\r\n"] {
            assert_eq!(text.parse::<Problem>().unwrap().to_string(), "sum:f32:40x3000:0,-1");
        }
    }

    #[test]
    fn every_workload_is_valid_and_found_by_name_or_by_its_text() {
        let workloads = Problem::workloads().unwrap();
        assert_eq!(workloads.len(), WORKLOADS.lines().count() - 1);
        for problem in workloads {
            problem.to_reduce().compile().unwrap();
            assert_eq!(problem.workload.unwrap().to_uppercase().parse::<Problem>().unwrap(), problem);
            for problem in [Target::Avx2, Target::Cuda].map(|target| problem.clone().sized_for(target)) {
                assert_eq!(problem.to_string().parse::<Problem>().unwrap(), Problem { workload: None, ..problem });
            }
        }
    }

    /// A checkout on Windows would turn a symbolic link into a file that holds its path.
    #[test]
    fn the_table_is_a_plain_file_of_this_package() {
        assert!(std::fs::symlink_metadata(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads.csv")).unwrap().is_file());
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("sum:f32", "OP:DTYPE:SHAPE"),
            ("sum:f32:", "shape is missing"),
            ("sum:f32:4x-4", "`-4` is not a length"),
            ("sum:f32:1,000,000", "a comma separates axes"),
            ("sum:f32:99999999999999999999", "64 bits"),
            ("sum:f32:4:", "axes are missing"),
            ("sum:f32:4:rows", "`rows` is not an axis"),
            ("add:f32:4", "logsumexp"),
            ("layer", "layernorm"),
        ] {
            let message = text.parse::<Problem>().unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
