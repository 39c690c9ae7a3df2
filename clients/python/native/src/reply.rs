//! A server's reply as Python's plain values.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use weir_client::redis::Value;

/// It becomes integers, bytes, lists and None. A map is a flat list.
pub struct Reply(pub Value);

impl<'py> IntoPyObject<'py> for Reply {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Value::Int(number) => number.into_bound_py_any(py),
            Value::BulkString(bytes) => PyBytes::new(py, &bytes).into_bound_py_any(py),
            Value::SimpleString(text) => PyBytes::new(py, text.as_bytes()).into_bound_py_any(py),
            Value::Array(items) => {
                Vec::from_iter(items.into_iter().map(Self)).into_bound_py_any(py)
            }
            Value::Map(pairs) => {
                let flat = pairs.into_iter().flat_map(|(name, value)| [name, value]);
                Self(Value::Array(flat.collect())).into_pyobject(py)
            }
            _ => Ok(py.None().into_bound(py)),
        }
    }
}
