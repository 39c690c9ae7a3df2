//! The client's errors, as the package's exceptions.

use crate::decision::{Decision, Names};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use weir_client::Error;

pub fn exception(py: Python, error: Error, names: Names) -> PyErr {
    instance(py, error, names).map_or_else(|failure| failure, PyErr::from_value)
}

/// For an error that comes before any call is made.
pub fn at_once(error: Error) -> PyErr {
    Python::attach(|py| exception(py, error, Names::default()))
}

fn instance(py: Python<'_>, error: Error, names: Names) -> PyResult<Bound<'_, PyAny>> {
    let class = |name| py.import("weir_client.errors")?.getattr(name);
    let message = error.to_string();
    let outage = (&message, error.may_have_run(), &names.id);
    match error {
        Error::Refused(refusal) => class("Refused")?.call1((Decision::new(*refusal, names),)),
        Error::HoldLost { reason, settled } => class("HoldLost")?.call1((reason.as_str(), settled)),
        Error::Unavailable(_) | Error::Full(_) => class("Unavailable")?.call1(outage),
        Error::Overloaded(_) => class("Overloaded")?.call1(outage),
        Error::NotReplicated { .. } => class("NotReplicated")?.call1(outage),
        Error::ModuleMissing { .. } => {
            class("ModuleMissing")?.call1((message + " (module=False)",))
        }
        Error::Denied(_) => class("Denied")?.call1((message,)),
        Error::Invalid(_) => Err(PyValueError::new_err(message)),
        Error::Command(cause) => {
            class("CommandError")?.call1((cause.strip_prefix("ERR ").unwrap_or(&cause),))
        }
        _ => class("CommandError")?.call1((message,)),
    }
}
