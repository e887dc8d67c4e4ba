//! Refuses a tensor while autograd or a tracer follows it. They see only PyTorch's operators, so they would take a
//! result of foldsmith for a constant.

use std::cell::Cell;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::once::intern;

thread_local! {
    static ARE_VETTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is within a [`Kernel`](crate::operators::Kernel).
pub fn are_tensors_vetted() -> bool {
    ARE_VETTED.get()
}

pub fn with_vetted_tensors<T>(work: impl FnOnce() -> T) -> T {
    /// Restores the flag after a panic too.
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            ARE_VETTED.set(self.0);
        }
    }
    let _restore = Restore(ARE_VETTED.replace(true));
    work()
}

/// The functions are looked up once, and are the private ones where a public one takes several times as long.
pub struct Observers {
    is_grad_enabled: Py<PyAny>,
    forward_ad: Py<PyAny>,
    /// A version of PyTorch may have no TorchScript tracer.
    is_jit_tracing: Option<Py<PyAny>>,
    dispatch_mode_count: Py<PyAny>,
    has_function_mode: Py<PyAny>,
}

impl Observers {
    pub fn find(torch: &Bound<'_, PyAny>) -> PyResult<Self> {
        let native = torch.getattr("_C")?;
        Ok(Self {
            is_grad_enabled: torch.getattr("is_grad_enabled")?.unbind(),
            forward_ad: torch.getattr("autograd")?.getattr("forward_ad")?.unbind(),
            is_jit_tracing: native.getattr_opt("_is_tracing")?.map(Bound::unbind),
            dispatch_mode_count: native.getattr("_len_torch_dispatch_stack")?.unbind(),
            has_function_mode: native.getattr("_is_torch_function_mode_enabled")?.unbind(),
        })
    }

    pub fn check(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = tensor.py();
        let holds = |question: &Py<PyAny>| question.bind(py).call0()?.is_truthy();
        let refusal = if self.is_jit_tracing.as_ref().map_or(Ok(false), holds)? {
            "torch.jit.trace would record this result as a constant; use the operators of foldsmith.torch"
        } else if (holds(&self.dispatch_mode_count)? || holds(&self.has_function_mode)?) && is_in_make_fx(py)? {
            "make_fx or torch.export would record this result as a constant; use the operators of foldsmith.torch"
        } else if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? && holds(&self.is_grad_enabled)? {
            "the tensor requires grad, which this function does not record; foldsmith.torch has reductions, softmax \
             and the norms with gradients; if none are wanted, call this under torch.no_grad()"
        } else if has_tangent(self.forward_ad.bind(py), tensor)? {
            "the tensor has a forward-mode tangent, which this function would drop; use reverse mode, with the \
             operators of foldsmith.torch"
        } else {
            return Ok(());
        };
        Err(PyValueError::new_err(refusal))
    }
}

pub fn has_tangent(forward_ad: &Bound<'_, PyAny>, tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(forward_ad.getattr(intern!(tensor.py(), "_current_level"))?.extract::<i64>()? >= 0
        && !forward_ad.call_method1("unpack_dual", (tensor,))?.getattr("tangent")?.is_none())
}

/// Other modes, such as a default device or a counter of operations, lose nothing by missing a call.
fn is_in_make_fx(py: Python<'_>) -> PyResult<bool> {
    let Some(proxy_tensor) = super::imported(intern!(py, "torch.fx.experimental.proxy_tensor")) else {
        return Ok(false);
    };
    Ok(!proxy_tensor.call_method0(intern!(py, "get_proxy_mode"))?.is_none())
}
