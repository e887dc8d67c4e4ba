//! `foldsmith spmv`.

mod result;
mod vector;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldsmith::{DType, Segments, Spmv};
use serde::Serialize;

use self::result::Matrix;
use self::vector::Vector;
use crate::csr::Csr;
use crate::doubles::Doubles;
use crate::explain;
use crate::file::{self, TensorFile, npy, replace::replace};
use crate::options::Placement;
use crate::print::{self, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// A Matrix Market file, plain or compressed with gzip, or a .npz file from scipy.sparse.save_npz
    #[arg(value_name = "A.mtx")]
    matrix: PathBuf,
    /// The vector to multiply by, in any file that `reduce` reads [default: ones]
    #[arg(long, short, value_name = "X.npy")]
    x: Option<PathBuf>,
    /// Which tensor of that file is the vector, if it has several
    #[arg(long, value_name = "NAME", requires = "x")]
    tensor: Option<String>,
    /// What to multiply by x
    #[arg(long, value_enum, ignore_case = true, default_value = "n")]
    op: MatrixOp,
    #[command(flatten)]
    placement: Placement,
    /// Save the result instead of printing it
    #[arg(short, long, value_name = "Y.npy")]
    output: Option<PathBuf>,
    /// Show the blocks that the rows are cut into, and the code, instead of multiplying
    #[arg(long, conflicts_with = "output")]
    explain: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum MatrixOp {
    /// The matrix
    N,
    /// Its transpose
    T,
    /// Its conjugate transpose
    H,
}

pub fn run(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let Csr { shape: [rows, columns], offsets, columns: indices, mut values } =
        file::read_matrix(&arguments.matrix).with_context(|| arguments.matrix.display().to_string())?;
    let matrix = Matrix { dtype: values.type_name(), shape: [rows, columns], entries: indices.len() };
    let (y_len, x_len) = if arguments.op == MatrixOp::N { (rows, columns) } else { (columns, rows) };
    let mut x = match &arguments.x {
        Some(path) => read_x(arguments, path, x_len).with_context(|| path.display().to_string())?,
        None => Vector { elements: Doubles::filled(values.complex, x_len, 1.0)?, is_column: false },
    };
    let complex = values.complex || x.elements.complex;
    if complex {
        (values, x.elements) = (values.into_complex()?, x.elements.into_complex()?);
    }

    let mut segments = Segments::new(&offsets)?.gathering(&indices, columns)?;
    // The analysis has its own copy, and a transposed one needs the room.
    drop((offsets, indices));
    if arguments.op != MatrixOp::N {
        segments = segments.transposed()?;
    }
    let spmv = Spmv::new(DType::F64).complex(complex).conjugate(complex && arguments.op == MatrixOp::H);
    let spmv = arguments.placement.apply(spmv);
    if arguments.explain {
        let (dtype, shape) = (values.type_name(), print::shape(&[y_len, x_len]));
        let problem = format!("spmv of {dtype} {shape} with {} entries", matrix.entries);
        return explain::show(problem, &spmv.explain(&segments)?, report);
    }

    let mut y = Vector { elements: Doubles::filled(complex, y_len, 0.0)?, is_column: x.is_column };
    spmv.compile()?
        .call(&segments)
        .input(&values.parts)
        .input(&x.elements.parts)
        .output(&mut y.elements.parts)
        .run()?;
    if let Some(path) = &arguments.output {
        save(arguments, &y, path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if report.json {
        result::json(report, arguments, matrix, &y)?;
    } else if arguments.output.is_none() {
        result::text(report, &y)?;
    }
    Ok(())
}

fn read_x(arguments: &Arguments, path: &Path, len: usize) -> Result<Vector> {
    let file = TensorFile::open(path)?;
    if let Some(output) = &arguments.output {
        file.ensure_not_replaced_by(output)?;
    }
    Vector::read(&file.one(arguments.tensor.as_deref())?, len)
}

fn save(arguments: &Arguments, y: &Vector, path: &Path) -> Result<()> {
    ensure!(!file::is_same(path, &arguments.matrix), "a .npy file would replace the matrix itself");
    replace(path, |out| npy::write_doubles(out, &y.shape(), &y.elements))
}
