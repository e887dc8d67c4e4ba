//! The result of `spmv`, for people and for programs.

use std::{fmt, io};

use serde::Serialize;

use super::vector::Vector;
use super::{Arguments, MatrixOp};
use crate::element::Element;
use crate::print::{self, Report};

#[derive(Serialize)]
pub struct Matrix {
    pub dtype: &'static str,
    pub shape: [usize; 2],
    pub entries: usize,
}

pub fn text(report: &mut Report, y: &Vector) -> io::Result<()> {
    let values = print::array(&y.shape(), &|index| Number::at(y, index).to_string());
    report.line(format_args!("y: {} {}\n{values}", y.elements.type_name(), print::shape(&y.shape())))
}

pub fn json(report: &mut Report, arguments: &Arguments, matrix: Matrix, y: &Vector) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<T> {
        op: MatrixOp,
        matrix: Matrix,
        result: Product<T>,
    }
    #[derive(Serialize)]
    struct Product<T> {
        dtype: &'static str,
        shape: Vec<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        values: Option<T>,
    }
    let values = arguments.output.is_none().then(|| print::streamed((0..y.len()).map(|index| Number::at(y, index))));
    let result = Product { dtype: y.elements.type_name(), shape: y.shape(), values };
    report.object(&Whole { op: arguments.op, matrix, result })
}

#[derive(Serialize)]
#[serde(untagged)]
enum Number {
    Real(Element),
    Complex(Element, Element),
}

impl Number {
    fn at(vector: &Vector, index: usize) -> Self {
        let part = |index: usize| Element::Double(vector.elements.parts[index]);
        if vector.elements.complex {
            Self::Complex(part(2 * index), part(2 * index + 1))
        } else {
            Self::Real(part(index))
        }
    }
}

/// A complex number is written as Python reads it.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Real(real) => write!(f, "{real}"),
            Self::Complex(real, imaginary) => {
                let imaginary = imaginary.to_string();
                write!(f, "{real}{}{imaginary}j", if imaginary.starts_with('-') { "" } else { "+" })
            }
        }
    }
}
