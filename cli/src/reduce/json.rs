//! The results of `reduce`, for programs. Values stream out, so a large result is never held twice.

use std::io;

use anyhow::Result;
use foldsmith::DType;
use serde::{Serialize, Serializer};

use super::{Arguments, result_names};
use crate::element::Element;
use crate::file::Tensor;
use crate::print::{self, Report};
use crate::results::Results;

pub fn report<'a>(
    report: &mut Report,
    arguments: &'a Arguments,
    outcomes: impl Iterator<Item = (&'a Tensor, Result<Results>)>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<T> {
        op: &'static str,
        tensors: T,
    }
    let tensors = outcomes.map(|(tensor, outcome)| Entry { arguments, tensor, outcome });
    report.object(&Whole { op: arguments.op.name(), tensors: print::streamed(tensors) })
}

struct Entry<'a> {
    arguments: &'a Arguments,
    tensor: &'a Tensor,
    outcome: Result<Results>,
}

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a, T> {
            name: Option<&'a str>,
            dtype: &'a str,
            shape: &'a [usize],
            #[serde(skip_serializing_if = "Option::is_none")]
            results: Option<Vec<T>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<String>,
        }
        #[derive(Serialize)]
        struct OneResult<'a, T> {
            name: &'static str,
            dtype: &'static str,
            shape: &'a [usize],
            #[serde(skip_serializing_if = "Option::is_none")]
            values: Option<T>,
        }
        let results = self.outcome.as_ref().ok().map(|results| {
            let (dtype, shape) = (results.kernel.output_dtype(), results.kernel.output_shape());
            let one = |(name, data)| {
                let values = self.arguments.output.is_none().then(|| values(dtype, data));
                OneResult { name, dtype: dtype.name(), shape, values }
            };
            result_names(self.arguments.op).into_iter().zip(results.each()).map(one).collect()
        });
        let error = self.outcome.as_ref().err().map(|error| format!("{error:#}"));
        let Tensor { name, element_type, shape, .. } = self.tensor;
        Fields { name: name.as_deref(), dtype: element_type.name(), shape, results, error }.serialize(serializer)
    }
}

fn values(dtype: DType, data: &[u8]) -> impl Serialize {
    print::streamed((0..data.len() / dtype.size()).map(move |index| Element::read(dtype, data, index)))
}
