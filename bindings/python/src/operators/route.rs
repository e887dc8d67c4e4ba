//! Finds out who, besides its kernel, has to see a call of an operator.

use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::library::torch_observers::has_tangent;
use crate::once::{PyOnce, intern};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// No one.
    Direct,
    /// Only autograd.
    Recorded,
    /// A mode, a transform, a tracer, the profiler, a subclass, or one of the dispatcher's own conversions.
    Dispatched,
}

struct Questions {
    /// Functions that say whether something watches all calls.
    watchers: Vec<Py<PyAny>>,
    plain_classes: [Py<PyAny>; 2],
    is_grad_enabled: Py<PyAny>,
    forward_ad: Py<PyAny>,
}

impl Questions {
    fn find(py: Python<'_>) -> PyResult<Self> {
        let torch = py.import("torch")?;
        let native = torch.getattr("_C")?;
        let mut watchers = vec![
            native.getattr("_len_torch_dispatch_stack")?,
            native.getattr("_is_torch_function_mode_enabled")?,
            native.getattr("_are_functorch_transforms_active")?,
            native.getattr("_autograd")?.getattr("_profiler_enabled")?,
        ];
        // Recent versions have no TorchScript tracer.
        watchers.extend(native.getattr_opt("_is_tracing")?);
        Ok(Self {
            watchers: watchers.into_iter().map(Bound::unbind).collect(),
            plain_classes: [torch.getattr("Tensor")?, torch.getattr("nn")?.getattr("Parameter")?].map(Bound::unbind),
            is_grad_enabled: torch.getattr("is_grad_enabled")?.unbind(),
            forward_ad: torch.getattr("autograd")?.getattr("forward_ad")?.unbind(),
        })
    }

    fn is_tensor(&self, argument: &Bound<'_, PyAny>) -> bool {
        // SAFETY: both are live objects, and the second is a class. `isinstance` takes several times as long to say no.
        unsafe { pyo3::ffi::PyObject_TypeCheck(argument.as_ptr(), self.plain_classes[0].as_ptr().cast()) != 0 }
    }

    /// A custom operator would drop them without a word.
    fn refuse_tangents(&self, arguments: &Bound<'_, PyAny>) -> PyResult<()> {
        for argument in arguments.try_iter()? {
            let argument = argument?;
            if argument.is_exact_instance_of::<PyList>() {
                self.refuse_tangents(&argument)?;
            } else if self.is_tensor(&argument) && has_tangent(self.forward_ad.bind(argument.py()), &argument)? {
                let message = "foldsmith.torch has no forward-mode derivatives; use reverse mode";
                return Err(PyNotImplementedError::new_err(message));
            }
        }
        Ok(())
    }

    fn route_of(&self, argument: &Bound<'_, PyAny>) -> PyResult<Route> {
        let py = argument.py();
        if let Ok(list) = argument.cast_exact::<PyList>() {
            return list.iter().try_fold(Route::Direct, |route, item| Ok(route.max(self.route_of(&item)?)));
        }
        if !self.is_tensor(argument) {
            return Ok(Route::Direct);
        }
        let has = |property| argument.getattr(property)?.is_truthy();
        let answers = |method| argument.call_method0(method)?.is_truthy();
        let is_plain = self.plain_classes.iter().any(|plain| argument.is_exact_instance(plain.bind(py)))
            && (has(intern!(py, "is_cpu"))? || has(intern!(py, "is_cuda"))?)
            && !answers(intern!(py, "is_neg"))?
            && !answers(intern!(py, "_is_zerotensor"))?;
        Ok(if !is_plain {
            Route::Dispatched
        } else if has(intern!(py, "requires_grad"))? && self.is_grad_enabled.bind(py).call0()?.is_truthy()? {
            Route::Recorded
        } else {
            Route::Direct
        })
    }
}

pub fn route(arguments: &Bound<'_, PyTuple>) -> PyResult<Route> {
    static QUESTIONS: PyOnce<Questions> = PyOnce::new();
    let py = arguments.py();
    let questions = QUESTIONS.get_or_try_init(|| Questions::find(py))?;
    if questions.forward_ad.bind(py).getattr(intern!(py, "_current_level"))?.extract::<i64>()? >= 0 {
        questions.refuse_tangents(arguments)?;
    }
    for watcher in &questions.watchers {
        if watcher.bind(py).call0()?.is_truthy()? {
            return Ok(Route::Dispatched);
        }
    }
    arguments.iter().try_fold(Route::Direct, |route, argument| Ok(route.max(questions.route_of(&argument)?)))
}
