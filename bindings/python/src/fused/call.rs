//! Compiles expressions for the arrays of one call, and runs them.

use foldsmith::{Expr, Fuse, FusedKernel, Order, Target};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use super::number::{Number, with_scalar};
use crate::error::exception;
use crate::goal::{Goal, Inspection};
use crate::library::{Access, Array, Library};
use crate::reduce::ELEMENTS_WORTH_RELEASING_THE_GIL;
use crate::view::{Device, PerAxis, Span, View};
use crate::{arguments, cuda, source};

pub type Few<T> = SmallVec<[T; 4]>;

pub enum Output {
    Result(Expr),
    ResultArray(Vec<Expr>),
    Write(Expr),
    /// A result or a write, whichever suits the expression and the call's shapes.
    ResultOrWrite(Expr),
}

impl Output {
    pub fn expressions(&self) -> &[Expr] {
        match self {
            Self::Result(value) | Self::Write(value) | Self::ResultOrWrite(value) => std::slice::from_ref(value),
            Self::ResultArray(values) => values,
        }
    }
}

pub struct Outputs {
    pub each: Vec<Output>,
    /// Whether the outputs are returned in a tuple even if there is only one.
    pub is_tuple: bool,
}

/// What a call takes besides its arrays and expressions.
#[derive(Clone)]
pub struct Settings {
    pub axes: Option<PerAxis<isize>>,
    /// Whether the arrays have the shapes of a matrix product.
    pub is_matmul: bool,
    pub keepdims: bool,
    pub accumulate: bool,
    pub order: Order,
    pub threads: Option<usize>,
    pub goal: Goal,
}

impl Settings {
    pub fn new(
        axes: Option<PerAxis<isize>>,
        order: &str,
        threads: Option<isize>,
        goal: Option<Goal>,
    ) -> PyResult<Self> {
        Ok(Self {
            axes,
            is_matmul: false,
            keepdims: false,
            accumulate: false,
            order: arguments::name(order)?,
            threads: threads.map(arguments::threads).transpose()?,
            goal: goal.unwrap_or_default(),
        })
    }

    pub fn reduces(&self, axis: usize, rank: usize) -> bool {
        let (from_start, from_end) = (axis as isize, axis as isize - rank as isize);
        self.axes.as_ref().is_none_or(|axes| axes.contains(&from_start) || axes.contains(&from_end))
    }

    /// Inserts the reduced axes, with length 1, into a view that has one element for each result. It then broadcasts
    /// against the inputs.
    pub fn insert_reduced_axes(&self, view: &mut View, rank: usize) {
        for (behind, axis) in (0..rank).rev().enumerate() {
            if self.reduces(axis, rank)
                && let Some(position) = view.shape.len().checked_sub(behind)
            {
                view.shape.insert(position, 1);
                view.strides.insert(position, 0);
            }
        }
    }
}

/// The operands of one call. The first array decides its library, its device and its stream.
#[derive(Default)]
pub struct Call<'py> {
    pub arrays: Few<Array<'py>>,
    pub scalars: Few<Number>,
    /// Empty, or one for each output, with `None` for those to allocate.
    pub destinations: Vec<Option<Array<'py>>>,
}

impl<'py> Call<'py> {
    pub fn read(&mut self, object: &Bound<'py, PyAny>) -> PyResult<&mut View> {
        let array = Library::of(object).borrow(object, Access::Read)?;
        self.check_device(&array.view)?;
        self.arrays.push(array);
        Ok(&mut self.arrays.last_mut().expect("it was just added").view)
    }

    /// Records the destinations in the argument `out`. Call it after all inputs have been read.
    pub fn write_to(&mut self, out: Option<&Bound<'py, PyAny>>) -> PyResult<()> {
        let Some(out) = out else { return Ok(()) };
        if !out.is_instance_of::<PyTuple>() && !out.is_instance_of::<PyList>() {
            return self.add_destination(out);
        }
        if out.is_empty()? {
            return Err(PyTypeError::new_err("out is empty; leave it out to get new arrays"));
        }
        out.try_iter()?.try_for_each(|object| self.add_destination(&object?))
    }

    fn add_destination(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        let array = (!object.is_none()).then(|| Library::of(object).borrow(object, Access::Write)).transpose()?;
        array.iter().try_for_each(|array| self.check_device(&array.view))?;
        self.destinations.push(array);
        Ok(())
    }

    fn check_device(&self, view: &View) -> PyResult<()> {
        match self.arrays.first().map(|first| first.view.device) {
            Some(first) if first != view.device => Err(PyValueError::new_err(format!(
                "the first array is on {first}, but another is on {}; all must be on one device",
                view.device
            ))),
            _ => Ok(()),
        }
    }

    /// Compiles `outputs` for this call's arrays, runs the kernel, and returns the results, unless the goal is an
    /// inspection. The call must have an array.
    pub fn run(&self, settings: &Settings, outputs: &Outputs) -> PyResult<Bound<'py, PyAny>> {
        if let Some(inspection) = settings.goal.inspection {
            return self.inspect(inspection, settings, outputs);
        }
        let (mut kernel, mut addends) = (self.compile(settings, outputs, &[], &[])?, Vec::new());
        self.check_destinations(&kernel, settings.accumulate)?;
        if settings.accumulate {
            addends = self.addends(settings, outputs)?;
        }
        if self.follows_destinations(settings) {
            kernel = self.compile(settings, outputs, &self.destinations, &addends)?;
        }
        let work = match settings.is_matmul {
            true => kernel.output_len(0).saturating_mul(self.arrays[0].view.shape.last().copied().unwrap_or(1)),
            false => self.element_count(),
        };
        self.run_kernel(&kernel, &addends, work, outputs.is_tuple)
    }

    /// Runs a kernel on the call's arrays and `further` inputs, and returns the results. The destinations must have been
    /// checked. `work` is about the number of points that the kernel visits.
    pub fn run_kernel(
        &self,
        kernel: &FusedKernel,
        further: &[View],
        work: usize,
        is_tuple: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let first = &self.arrays[0];
        let (py, library) = (first.object.py(), first.library);
        let inputs: Few<Span> =
            self.arrays.iter().map(|array| &array.view).chain(further).map(|view| view.span).collect();
        let (mut results, mut spans) = (Few::new(), Few::new());
        for position in 0..kernel.output_count() {
            let (dtype, shape) = (kernel.output_dtype(position), kernel.output_shape(position));
            let (result, span) = match self.destination(position) {
                Some(array) => (array.object.clone(), array.view.span),
                None => library.allocate(py, first.view.device, dtype, shape)?,
            };
            results.push(result);
            spans.push(span);
        }
        // SAFETY: `self` and `results` hold the arrays. All are on one device, and the outputs are writable.
        unsafe { self.launch(kernel, &inputs, &spans, work)? };

        for (position, result) in results.iter_mut().enumerate() {
            *result = match (self.destination(position), library) {
                (Some(array), _) => array.written()?,
                (None, Library::NumPy) if kernel.output_shape(position).is_empty() => result.get_item(())?,
                (None, _) => library.present(result, &first.object)?,
            };
        }
        if is_tuple { Ok(PyTuple::new(py, results)?.into_any()) } else { Ok(results.swap_remove(0)) }
    }

    fn destination(&self, position: usize) -> Option<&Array<'py>> {
        self.destinations.get(position)?.as_ref()
    }

    /// Explains or exports what [`run`](Self::run) would otherwise compile.
    #[cold]
    fn inspect(&self, inspection: Inspection, settings: &Settings, outputs: &Outputs) -> PyResult<Bound<'py, PyAny>> {
        if !self.destinations.is_empty() {
            // Only a kernel tells the outputs' shapes and types, and the interpreter's needs no machine code.
            let fuse = self.describe(settings, outputs, &[], &[]).target(Target::Interpreter);
            self.check_destinations(&self.compile_described(&fuse)?, settings.accumulate)?;
        }
        let addends = if settings.accumulate { self.addends(settings, outputs)? } else { Vec::new() };
        let destinations = if self.follows_destinations(settings) { &self.destinations[..] } else { &[] };
        let target = settings.goal.target_for(self.arrays[0].view.device)?;
        let fuse = target.into_iter().fold(self.describe(settings, outputs, destinations, &addends), Fuse::target);
        let (py, scalars) = (self.arrays[0].object.py(), &self.scalars);
        match inspection {
            Inspection::Explain => source::explanation(py, || fuse.explain()),
            Inspection::Export => source::export(py, &[], || {
                scalars.iter().fold(fuse.export_call(), |call, &scalar| with_scalar!(call, scalar)).export()
            }),
        }
    }

    /// Whether the kernel depends on the destinations' strides.
    fn follows_destinations(&self, settings: &Settings) -> bool {
        settings.accumulate || self.destinations.iter().flatten().any(|array| !array.view.is_row_major())
    }

    fn compile(
        &self,
        settings: &Settings,
        outputs: &Outputs,
        destinations: &[Option<Array<'_>>],
        addends: &[View],
    ) -> PyResult<FusedKernel> {
        let mut fuse = self.describe(settings, outputs, destinations, addends);
        if let Some(target) = settings.goal.target_for(self.arrays[0].view.device)? {
            fuse = fuse.target(target);
        }
        self.compile_described(&fuse)
    }

    fn compile_described(&self, fuse: &Fuse) -> PyResult<FusedKernel> {
        let py = self.arrays[0].object.py();
        fuse.compile_via(&|compile| py.detach(compile)).map_err(exception)
    }

    /// Outputs without a destination are row-major. `addends` are further inputs, one for each output or none.
    #[inline(always)]
    fn describe(
        &self,
        settings: &Settings,
        outputs: &Outputs,
        destinations: &[Option<Array<'_>>],
        addends: &[View],
    ) -> Fuse {
        let mut fuse = Fuse::new().keepdims(settings.keepdims).order(settings.order);
        for view in self.arrays.iter().map(|array| &array.view).chain(addends) {
            fuse = fuse.input(view.span.dtype, &view.shape);
            if !view.is_row_major() {
                fuse = fuse.strides(&view.strides);
            }
        }
        for scalar in &self.scalars {
            fuse = fuse.scalar(scalar.dtype());
        }
        for (position, output) in outputs.each.iter().enumerate() {
            let stored = |value: &Expr| match addends.get(position) {
                Some(addend) => (Expr::input(self.arrays.len() + position) + value).cast(addend.span.dtype),
                None => value.clone(),
            };
            fuse = match output {
                Output::Result(value) => fuse.result(stored(value)),
                Output::ResultArray(values) => fuse.result_array(values),
                Output::Write(value) => fuse.write(stored(value)),
                Output::ResultOrWrite(value) => fuse.result_or_write(value),
            };
            if let Some(Some(array)) = destinations.get(position) {
                fuse = fuse.output_strides(&array.view.strides);
            }
        }
        if let Some(axes) = &settings.axes {
            fuse = fuse.axes(axes);
        }
        if settings.is_matmul {
            fuse = fuse.matmul();
        }
        if let Some(threads) = settings.threads {
            fuse = fuse.threads(threads);
        }
        fuse
    }

    pub fn check_destinations(&self, kernel: &FusedKernel, accumulates: bool) -> PyResult<()> {
        arguments::check_destination_count(self.destinations.len(), kernel.output_count())?;
        for position in 0..self.destinations.len() {
            let Some(Array { view, .. }) = self.destination(position) else { continue };
            // A sum is rounded to the destination's type once, after the addition.
            let is_rounded = accumulates && view.span.dtype.is_float();
            let dtype = if is_rounded { view.span.dtype } else { kernel.output_dtype(position) };
            arguments::check_destination(view, kernel.output_shape(position), dtype)?;
        }
        Ok(())
    }

    /// For `accumulate=True`: views of the destinations, to be read as further inputs.
    fn addends(&self, settings: &Settings, outputs: &Outputs) -> PyResult<Vec<View>> {
        let addend = |(position, output): (usize, &Output)| {
            let missing = || PyTypeError::new_err("accumulate=True needs an array in out for each result");
            let mut view = self.destination(position).ok_or_else(missing)?.view.clone();
            match output {
                Output::ResultArray(_) => {
                    return Err(PyTypeError::new_err(
                        "accumulate=True cannot add a list result; add it to out yourself",
                    ));
                }
                Output::Result(_) if !settings.keepdims => settings.insert_reduced_axes(&mut view, self.rank()),
                _ => {}
            }
            Ok(view)
        };
        outputs.each.iter().enumerate().map(addend).collect()
    }

    fn rank(&self) -> usize {
        self.arrays.iter().map(|array| array.view.shape.len()).fold(0, usize::max)
    }

    /// The number of elements in the broadcast shape, with an empty axis counted as 1.
    fn element_count(&self) -> usize {
        let len = |behind: usize| {
            self.arrays.iter().filter_map(|array| array.view.shape.iter().nth_back(behind)).fold(1, |a, &b| b.max(a))
        };
        (0..self.rank()).map(len).fold(1, usize::saturating_mul)
    }

    /// # Safety
    /// The spans must be on the first array's device and outlive the call, and `outputs` be writable.
    unsafe fn launch(&self, kernel: &FusedKernel, inputs: &[Span], outputs: &[Span], points: usize) -> PyResult<()> {
        let (first, scalars) = (&self.arrays[0], &self.scalars[..]);
        if let Device::Cuda(device) = first.view.device {
            let call = scalars.iter().fold(kernel.gpu_call(), |call, &scalar| with_scalar!(call, scalar));
            // SAFETY: the caller's promise.
            return unsafe { cuda::launch(call, kernel.scratch_bytes(), first, [inputs, outputs], device) };
        }
        let pool = first.library.pool();
        let work = || {
            let mut call = pool.into_iter().fold(kernel.call(), |call, pool| call.pool(pool));
            for span in inputs {
                // SAFETY: the caller's promise.
                call = call.input(unsafe { span.input() });
            }
            for span in outputs {
                // SAFETY: the caller's promise.
                call = call.output(unsafe { span.output() });
            }
            scalars.iter().fold(call, |call, &scalar| with_scalar!(call, scalar)).run()
        };
        let is_brief = points < ELEMENTS_WORTH_RELEASING_THE_GIL && !kernel.target().is_gpu();
        if is_brief { work() } else { first.object.py().detach(work) }.map_err(exception)
    }
}
