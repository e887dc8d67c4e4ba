//! The core's analysis, of offsets and indices in CPU memory.

use foldsmith::{Error, Input, Segments};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::{borrow_dense, check_device};
use crate::error::exception;
use crate::library::Access;
use crate::reduce::ELEMENTS_WORTH_RELEASING_THE_GIL;
use crate::view::Device;

#[pyclass(frozen, module = "foldsmith._native")]
pub struct Analysis(pub Segments);

#[pymethods]
impl Analysis {
    #[new]
    fn new(offsets: &Bound<'_, PyAny>) -> PyResult<Self> {
        analyse(offsets, "offsets", |offsets| Segments::new(offsets))
    }

    #[staticmethod]
    fn grouping(index: &Bound<'_, PyAny>, rows: usize) -> PyResult<Self> {
        analyse(index, "index", |index| Segments::grouping(index, rows))
    }

    fn gathering(&self, indices: &Bound<'_, PyAny>, sources: usize) -> PyResult<Self> {
        analyse(indices, "indices", |indices| self.0.clone().gathering(indices, sources))
    }

    fn transposed(&self, py: Python<'_>) -> PyResult<Self> {
        py.detach(|| self.0.transposed()).map(Self).map_err(exception)
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.len()
    }

    #[getter]
    fn entries(&self) -> usize {
        self.0.entries()
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    /// The address and the size of each table that a GPU needs. They last as long as this object.
    fn tables(&self) -> Vec<(usize, usize)> {
        self.0.tables().iter().map(|table| (table.as_ptr().expose_provenance(), table.len())).collect()
    }
}

fn analyse(
    integers: &Bound<'_, PyAny>,
    name: &str,
    analyse: impl Fn(Input<'_>) -> Result<Segments, Error> + Sync,
) -> PyResult<Analysis> {
    let py = integers.py();
    let analysed = if let Ok(list) = integers.cast::<PyList>() {
        let numbers = list.iter().enumerate().map(|(position, item)| integer(&item, name, position));
        analyse((&numbers.collect::<PyResult<Vec<_>>>()?).into())
    } else {
        let array = borrow_dense(integers, Access::Read, name)?;
        check_device(&array, Device::Cpu, name)?;
        let span = &array.view.span;
        // SAFETY: `array` holds the memory, which is the CPU's.
        let work = || analyse(unsafe { span.input() });
        if array.view.element_count() < ELEMENTS_WORTH_RELEASING_THE_GIL { work() } else { py.detach(work) }
    };
    analysed.map(Analysis).map_err(exception)
}

fn integer(item: &Bound<'_, PyAny>, name: &str, position: usize) -> PyResult<i64> {
    item.extract().map_err(|error: PyErr| match error.is_instance_of::<PyOverflowError>(item.py()) {
        true => PyValueError::new_err(format!("{name}[{position}] does not fit 64 bits")),
        false => PyTypeError::new_err(format!("{name}[{position}] must be an int; got {item:?}")),
    })
}
