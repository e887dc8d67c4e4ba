//! The argument `target`, through which `foldsmith.export` and `foldsmith.explain` also reach a function.

use foldsmith::Target;
use pyo3::prelude::*;

use crate::arguments;
use crate::view::Device;

/// What a call gives in place of its results. It then runs nothing, and writes nothing.
#[derive(Clone, Copy)]
pub enum Inspection {
    Explain,
    Export,
}

/// The target that a call names, and what it wants of that target.
#[derive(Clone, Copy, Default)]
pub struct Goal {
    pub target: Option<Target>,
    pub inspection: Option<Inspection>,
}

impl Goal {
    /// The target for arrays on `device`, unless it is the default. An inspection reads no array, so any target suits it.
    pub fn target_for(self, device: Device) -> PyResult<Option<Target>> {
        match self {
            Self { target: Some(target), inspection: Some(_) } => Ok(Some(target)),
            _ => arguments::target_for(device, self.target),
        }
    }
}

impl<'py> FromPyObject<'_, 'py> for Goal {
    type Error = PyErr;

    fn extract(target: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(request) = target.cast::<InspectionRequest>() {
            return Ok(request.get().0);
        }
        Ok(Self { target: Some(arguments::name(target.extract()?)?), inspection: None })
    }
}

/// A `target` that makes the function return an `Export` or an `Explanation`.
#[pyclass(frozen, module = "foldsmith._native")]
pub struct InspectionRequest(Goal);

#[pymethods]
impl InspectionRequest {
    #[new]
    #[pyo3(signature = (target, *, exports))]
    fn new(target: Option<&str>, exports: bool) -> PyResult<Self> {
        let inspection = if exports { Inspection::Export } else { Inspection::Explain };
        Ok(Self(Goal { target: target.map(arguments::name).transpose()?, inspection: Some(inspection) }))
    }
}
