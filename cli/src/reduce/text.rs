//! The results of `reduce`, for people.

use std::io;

use anyhow::Result;
use foldsmith::Op;

use super::result_names;
use crate::element::Element;
use crate::file::Tensor;
use crate::print::{self, Report};
use crate::results::Results;

const MOST_VALUES_IN_A_CELL: usize = 3;

pub fn values(report: &mut Report, op: Op, results: &Results) -> io::Result<()> {
    let (dtype, shape) = (results.kernel.output_dtype(), results.kernel.output_shape());
    for (name, data) in result_names(op).into_iter().zip(results.each()) {
        let values = print::array(shape, &|index| Element::read(dtype, data, index).to_string());
        match (shape, results.kernel.output_count()) {
            ([], 1) => report.line(values)?,
            ([], _) => report.line(format_args!("{name}: {values}"))?,
            _ => report.line(format_args!("{name}: {dtype} {}\n{values}", print::shape(shape)))?,
        }
    }
    Ok(())
}

pub fn table<'a>(
    report: &mut Report,
    op: Op,
    outcomes: impl Iterator<Item = (&'a Tensor, Result<Results>)>,
) -> io::Result<()> {
    let header = ["tensor", "dtype", "shape"].into_iter().chain(result_names(op)).map(String::from).collect();
    let rows = outcomes.map(|(tensor, outcome)| {
        let mut row = vec![
            tensor.name.clone().unwrap_or_default(),
            tensor.element_type.name().into(),
            print::shape(&tensor.shape),
        ];
        match outcome {
            Ok(results) => row.extend(results.each().map(|data| cell(&results, data))),
            Err(error) => row.push(format!("skipped: {error:#}")),
        }
        row
    });
    report.table([header].into_iter().chain(rows), &[])
}

fn cell(results: &Results, data: &[u8]) -> String {
    let (shape, len) = (results.kernel.output_shape(), results.kernel.output_len());
    let first =
        (0..len.min(MOST_VALUES_IN_A_CELL)).map(|index| Element::read(results.kernel.output_dtype(), data, index));
    let (first, more) = (print::join(first, ", "), if len > MOST_VALUES_IN_A_CELL { ", ..." } else { "" });
    if shape.is_empty() { first } else { format!("{}: [{first}{more}]", print::shape(shape)) }
}
