//! The native half of `Ranges` and `copy_ranges`.

use std::mem;

use foldsmith::{CopyRanges, RangeRequest, Ranges};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::exception;
use crate::goal::Goal;
use crate::library::{Access, Array};
use crate::reduce::ELEMENTS_WORTH_RELEASING_THE_GIL;
use crate::segments::{borrow_dense, check_device};
use crate::view::{Device, Span};
use crate::{arguments, cuda, source};

#[pyclass(frozen, module = "foldsmith._native")]
pub struct CheckedRanges {
    ranges: Ranges,
    source_lengths: Vec<usize>,
    destination_length: usize,
    /// The sum of the requests' sizes.
    elements: usize,
}

#[pymethods]
impl CheckedRanges {
    #[new]
    fn new(source_lengths: Vec<usize>, destination_length: usize, requests: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = requests.py();
        let requests = requests.try_iter()?.enumerate().map(|(number, given)| request(number, &given?));
        let requests: Vec<RangeRequest> = requests.collect::<PyResult<_>>()?;
        let check = || Ranges::new(&source_lengths, destination_length, requests.iter().copied());
        let ranges = py.detach(check).map_err(exception)?;
        let elements = requests.iter().map(|request| request.size).sum();
        Ok(Self { ranges, source_lengths, destination_length, elements })
    }

    /// The address and the bytes of what a GPU needs a copy of. It lasts as long as this object.
    fn table(&self) -> PyResult<(usize, usize)> {
        let table = self.ranges.table().map_err(exception)?;
        Ok((table.as_ptr().expose_provenance(), table.len()))
    }

    /// `table_on` takes the first source and its CUDA device, and gives a copy of the table there.
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn copy<'py>(
        &self,
        sources: Vec<Bound<'py, PyAny>>,
        out: &Bound<'py, PyAny>,
        table_on: &Bound<'py, PyAny>,
        accumulate: bool,
        coalesce: bool,
        threads: Option<isize>,
        target: Option<Goal>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, sources) = (out.py(), self.borrow_sources(&sources)?);
        let first = sources.first().ok_or_else(|| PyValueError::new_err("there is no source"))?;
        let (device, out) = (first.view.device, borrow_dense(out, Access::Write, "out")?);
        check_device(&out, device, "out")?;
        check_length(&out, self.destination_length, "out")?;

        let problem = CopyRanges::new(first.view.span.dtype).output_dtype(out.view.span.dtype);
        let mut problem = problem.accumulate(accumulate).coalesce(coalesce);
        if let Some(threads) = threads {
            problem = problem.threads(arguments::threads(threads)?);
        }
        let goal = target.unwrap_or_default();
        if let Some(target) = goal.target_for(device)? {
            problem = problem.target(target);
        }
        if goal.inspection.is_some() {
            return source::export(py, &[self.ranges.table().map_err(exception)?], || problem.export(&self.ranges));
        }
        let copier = py.detach(|| problem.compile()).map_err(exception)?;

        let (mut inputs, outputs): (Vec<Span>, _) =
            (sources.iter().map(|source| source.view.span).collect(), &[out.view.span]);
        if let Device::Cuda(ordinal) = device {
            let table = borrow_dense(&table_on.call1((&first.object, ordinal))?, Access::Read, "the table")?;
            check_device(&table, device, "the table")?;
            inputs.insert(0, table.view.span);
            // SAFETY: the arrays are held here, and are on the device. `out` was borrowed for writing.
            unsafe { cuda::launch(copier.gpu_call(&self.ranges), 0, first, [&inputs, outputs], ordinal)? };
        } else {
            let pool = first.library.pool();
            // SAFETY: likewise, in CPU memory.
            let work = || unsafe {
                let call = pool.into_iter().fold(copier.call(&self.ranges), |call, pool| call.pool(pool));
                inputs.iter().fold(call, |call, span| call.input(span.input())).output(outputs[0].output()).run()
            };
            let is_brief = self.elements < ELEMENTS_WORTH_RELEASING_THE_GIL && !copier.target().is_gpu();
            if is_brief { work() } else { py.detach(work) }.map_err(exception)?;
        }
        out.written()
    }
}

impl CheckedRanges {
    fn borrow_sources<'py>(&self, objects: &[Bound<'py, PyAny>]) -> PyResult<Vec<Array<'py>>> {
        let (wanted, given) = (self.source_lengths.len(), objects.len());
        if given != wanted {
            return Err(PyValueError::new_err(format!("the ranges have {wanted} source(s); got {given}")));
        }
        let mut sources: Vec<Array> = Vec::with_capacity(given);
        for (peer, (object, &length)) in objects.iter().zip(&self.source_lengths).enumerate() {
            let name = format!("source {peer}");
            let source = borrow_dense(object, Access::Read, &name)?;
            let first = sources.first().unwrap_or(&source);
            check_device(&source, first.view.device, &name)?;
            check_length(&source, length, &name)?;
            // Device memory has no type for the core to check.
            let (own, dtype) = (source.view.span.dtype, first.view.span.dtype);
            if own != dtype {
                return Err(PyTypeError::new_err(format!("{name} holds {own}, but source 0 holds {dtype}")));
            }
            // Each library has its own current stream.
            if first.view.device != Device::Cpu
                && mem::discriminant(&source.library) != mem::discriminant(&first.library)
            {
                return Err(PyTypeError::new_err(format!(
                    "sources 0 and {peer} are CUDA arrays of different libraries"
                )));
            }
            sources.push(source);
        }
        Ok(sources)
    }
}

fn request(number: usize, given: &Bound<'_, PyAny>) -> PyResult<RangeRequest> {
    let wanted = "four integers that are not negative: peer, source, destination and size";
    let malformed = |_| PyValueError::new_err(format!("request {number} must be {wanted}; got {given}"));
    let [peer, source, destination, size] = given.extract::<[usize; 4]>().map_err(malformed)?;
    Ok(RangeRequest { peer, source, destination, size })
}

fn check_length(array: &Array<'_>, wanted: usize, name: &str) -> PyResult<()> {
    match array.view.element_count() {
        own if own == wanted => Ok(()),
        own => Err(PyValueError::new_err(format!("{name} has {own} elements, but the ranges were made for {wanted}"))),
    }
}
