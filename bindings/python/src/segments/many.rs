//! The native half of `foldsmith.reduce_many`.

use std::mem;

use foldsmith::{DType, ManyKernel, ReduceMany};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::check_dense;
use super::reduce::{MOST_OUTPUTS, grouped};
use crate::error::exception;
use crate::fused::call::{Few, Output};
use crate::fused::compiled::Compiled;
use crate::library::{Access, Array, Library};
use crate::reduce::ELEMENTS_WORTH_RELEASING_THE_GIL;
use crate::view::{Device, Span};
use crate::{arguments, cuda};

/// The arrays of one element type.
struct Group {
    dtype: DType,
    spans: Vec<Span>,
    /// The position of each array in the whole list.
    places: Vec<usize>,
}

/// `op` is a name or a `Compiled`. `contiguous` makes a row-major copy of an array. A list result comes as a list of
/// arrays, for the caller to stack.
#[pyfunction]
pub fn reduce_list<'py>(
    objects: Vec<Bound<'py, PyAny>>,
    op: &Bound<'py, PyAny>,
    contiguous: &Bound<'py, PyAny>,
    dtype: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = arguments::correction)] correction: f64,
    threads: Option<isize>,
    target: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, dtype) = (op.py(), dtype.map(arguments::dtype).transpose()?);
    let arrays: Vec<Array> = objects.iter().map(|object| borrow_packed(object, contiguous)).collect::<PyResult<_>>()?;
    let mut groups = group_by_type(&arrays)?;
    let (library, device) = match arrays.first() {
        Some(first) => (first.library, first.view.device),
        None => {
            groups.push(Group { dtype: dtype.unwrap_or(DType::F64), spans: Vec::new(), places: Vec::new() });
            py.import("numpy").map(|_| (Library::NumPy, Device::Cpu))?
        }
    };

    let threads = threads.map(arguments::threads).transpose()?;
    let target = arguments::target_for(device, target.map(arguments::name).transpose()?)?;
    let compile = |problem: ReduceMany| {
        let problem =
            target.into_iter().fold(threads.into_iter().fold(problem, ReduceMany::threads), ReduceMany::target);
        problem.compile_via(&|compile| py.detach(compile)).map_err(exception)
    };
    let mut traced = None;
    let mut kernels_for = |group: &Group| -> PyResult<Few<ManyKernel>> {
        if let Ok(name) = op.cast::<PyString>() {
            let problem = ReduceMany::new(arguments::name(name.to_str()?)?, group.dtype).correction(correction);
            return [compile(dtype.into_iter().fold(problem, ReduceMany::output_dtype))].into_iter().collect();
        }
        let outputs = traced.insert(op.cast::<Compiled>()?.get().outputs_of_arrays(
            py,
            [group.dtype].into_iter(),
            [].into_iter(),
        )?);
        let results: Vec<_> = outputs.each.iter().flat_map(Output::expressions).cloned().collect();
        results.chunks(MOST_OUTPUTS).map(|some| compile(ReduceMany::fused(group.dtype, some.to_vec()))).collect()
    };
    let kernels: Vec<Few<ManyKernel>> = groups.iter().map(&mut kernels_for).collect::<PyResult<_>>()?;

    let (mut results, mut outputs) = (Few::new(), Few::<Span>::new());
    for dtype in common_result_types(&groups, &kernels)? {
        let (result, span) = library.allocate(py, device, dtype, &[arrays.len()])?;
        results.push(result);
        outputs.push(span);
    }
    if let Some(first) = arrays.first() {
        for (group, kernels) in groups.iter().zip(&kernels) {
            for (kernel, outputs) in kernels.iter().zip(outputs.chunks(MOST_OUTPUTS)) {
                // SAFETY: `arrays` and `results` hold the arrays. All are on one device, and the results are new.
                unsafe { group.run(kernel, first, outputs)? };
            }
        }
        for result in &mut results {
            *result = library.present(result, &first.object)?;
        }
    }
    grouped(py, results, traced.as_deref())
}

fn borrow_packed<'py>(object: &Bound<'py, PyAny>, contiguous: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    let array = Library::of(object).borrow(object, Access::Read)?;
    if array.view.span.bytes == 0 || array.view.is_row_major() {
        return Ok(array);
    }
    let copy = contiguous.call1((object,))?;
    let copy = Library::of(&copy).borrow(&copy, Access::Read)?;
    check_dense(&copy, "an array").map(|()| copy)
}

/// Also refuses arrays on different devices, and CUDA arrays of different libraries, which have different streams.
fn group_by_type(arrays: &[Array<'_>]) -> PyResult<Vec<Group>> {
    let mut groups: Vec<Group> = Vec::new();
    for (place, Array { view, library, .. }) in arrays.iter().enumerate() {
        let (device, dtype) = (arrays[0].view.device, view.span.dtype);
        if view.device != device {
            return Err(PyValueError::new_err(format!(
                "array {place} is on {}, but array 0 is on {device}",
                view.device
            )));
        }
        if device != Device::Cpu && mem::discriminant(library) != mem::discriminant(&arrays[0].library) {
            return Err(PyTypeError::new_err(format!("arrays 0 and {place} are CUDA arrays of different libraries")));
        }
        match groups.iter_mut().find(|group| group.dtype == dtype) {
            Some(group) => {
                group.spans.push(view.span);
                group.places.push(place);
            }
            None => groups.push(Group { dtype, spans: vec![view.span], places: vec![place] }),
        }
    }
    Ok(groups)
}

/// The type of each output, on which the kernels of all groups must agree.
fn common_result_types(groups: &[Group], kernels: &[Few<ManyKernel>]) -> PyResult<Vec<DType>> {
    let types_of = |kernels: &Few<ManyKernel>| -> Vec<DType> {
        kernels.iter().flat_map(|kernel| (0..kernel.output_count()).map(|output| kernel.output_dtype(output))).collect()
    };
    let types = types_of(&kernels[0]);
    match kernels.iter().position(|own| types_of(own) != types) {
        None => Ok(types),
        Some(other) => Err(PyTypeError::new_err(format!(
            "arrays of {} and of {} have results of different types; name one with dtype",
            groups[0].dtype, groups[other].dtype
        ))),
    }
}

impl Group {
    /// # Safety
    /// The group's arrays and the outputs must be on the device of `first` and outlive the call, and the outputs be
    /// writable.
    unsafe fn run(&self, kernel: &ManyKernel, first: &Array<'_>, outputs: &[Span]) -> PyResult<()> {
        let lens = self.spans.iter().map(|span| span.bytes / self.dtype.size());
        if let Device::Cuda(device) = first.view.device {
            let (call, scratch_bytes) = (kernel.gpu_call(Some(&self.places)), kernel.gpu_scratch_bytes(lens));
            // SAFETY: passed on.
            return unsafe { cuda::launch(call, scratch_bytes, first, [&self.spans, outputs], device) };
        }
        let pool = first.library.pool();
        // SAFETY: passed on.
        let work = || unsafe {
            let call = pool.into_iter().fold(kernel.call(), |call, pool| call.pool(pool));
            let call = self.spans.iter().fold(call, |call, span| call.input(span.input()));
            outputs.iter().fold(call, |call, span| call.output(span.output())).places(&self.places).run()
        };
        let is_brief = lens.sum::<usize>() < ELEMENTS_WORTH_RELEASING_THE_GIL && !kernel.target().is_gpu();
        if is_brief { work() } else { first.object.py().detach(work) }.map_err(exception)
    }
}
