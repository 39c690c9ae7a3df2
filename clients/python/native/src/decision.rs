//! `Decision`. Most callers only ask whether it is true, so a field becomes a Python object only when
//! it is read.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use std::sync::Arc;
use std::time::Duration;
use weir_client::{HeaderStyle, Rule};

/// What a call's result tells in the caller's own objects.
#[derive(Default)]
pub struct Names {
    /// The keys, if the call named them in a mapping.
    pub keys: Option<Py<PyTuple>>,
    pub id: Option<Py<PyAny>>,
}

impl Names {
    pub fn of_id(id: Option<Py<PyAny>>) -> Self {
        Self { keys: None, id }
    }
}

/// True if the caller may go ahead. Times are in seconds, and None means "never".
#[pyclass(frozen, module = "weir_client")]
pub struct Decision {
    own: weir_client::Decision,
    names: Names,
    /// For a prefetched unit, the server's decision on its batch, which has the rules.
    batch: Option<Arc<weir_client::Decision>>,
}

impl Decision {
    pub fn new(own: weir_client::Decision, names: Names) -> Self {
        Self { own, names, batch: None }
    }

    pub fn prefetched(
        own: weir_client::Decision,
        batch: Option<Arc<weir_client::Decision>>,
    ) -> Self {
        Self { own, names: Names::default(), batch }
    }

    fn detailed(&self) -> &weir_client::Decision {
        self.batch.as_deref().unwrap_or(&self.own)
    }
}

#[pymethods]
impl Decision {
    fn __bool__(&self) -> bool {
        self.own.allowed
    }

    #[getter]
    fn allowed(&self) -> bool {
        self.own.allowed
    }

    #[getter]
    fn reason(&self) -> &str {
        self.own.reason.as_str()
    }

    /// The capacity. Like `remaining`, it is -1 if the limit is off or an outage hides it.
    #[getter]
    fn limit(&self) -> i128 {
        count(self.own.limit)
    }

    #[getter]
    fn remaining(&self) -> i128 {
        count(self.own.remaining)
    }

    #[getter]
    fn retry_after(&self) -> Option<f64> {
        seconds(self.own.retry_after)
    }

    #[getter]
    fn reset_after(&self) -> Option<f64> {
        seconds(self.own.reset_after)
    }

    #[getter]
    fn granted(&self) -> u64 {
        self.own.granted
    }

    /// Where the limit came from: inline, node, shared or override.
    #[getter]
    fn source(&self) -> Option<String> {
        self.detailed().source.map(|source| source.to_string())
    }

    /// The state of each rule, on every key of the call.
    #[getter]
    fn rules<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let rules = self.detailed().parts().iter().flat_map(weir_client::Decision::rules);
        PyTuple::new(py, rules.map(|rule| python_rule(py, rule)).collect::<PyResult<Vec<_>>>()?)
    }

    /// The rule that refused. None for a grant, and for a refusal such as a suspension.
    #[getter]
    fn refused_by<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let rule = self.detailed().refused_by().filter(|_| !self.own.allowed);
        rule.map(|rule| python_rule(py, rule)).transpose()
    }

    #[getter]
    fn id(&self) -> Option<&Py<PyAny>> {
        self.names.id.as_ref()
    }

    /// `on_error` made this decision, because the server could not.
    #[getter]
    fn degraded(&self) -> bool {
        self.own.degraded
    }

    /// Each key's own decision, if the call named its keys in a mapping.
    #[getter]
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(keys) = &self.names.keys else { return Ok(None) };
        let parts = PyDict::new(py);
        for (key, part) in keys.bind(py).iter().zip(self.own.parts()) {
            let id = self.names.id.as_ref().map(|id| id.clone_ref(py));
            parts.set_item(key, Self::new(part.clone(), Names::of_id(id)))?;
        }
        Ok(Some(parts))
    }

    /// Whether this very call took the use of a quota from below `share` of it to that or more.
    ///
    /// Of several keys, it asks about `key`, or else about any.
    #[pyo3(signature = (share, key = None))]
    fn crossed(&self, share: &Bound<PyAny>, key: Option<&Bound<PyAny>>) -> PyResult<bool> {
        let number: f64 = share.extract()?;
        if !(number > 0.0 && number <= 1.0) || share.is_instance_of::<pyo3::types::PyBool>() {
            let fault = format!("share must be above 0 and at most 1, such as 0.8, not {share:?}");
            return Err(PyValueError::new_err(fault));
        }
        let Some(key) = key.filter(|_| self.own.allowed) else {
            return Ok(self.own.allowed && self.own.source.is_some() && self.own.crossed(number));
        };
        let place = self.names.keys.as_ref().and_then(|keys| keys.bind(key.py()).index(key).ok());
        let fault =
            || PyValueError::new_err(format!("{key:?} is not in this call's mapping of keys"));
        Ok(self.own.parts()[place.ok_or_else(fault)?].crossed(number))
    }

    /// The HTTP response headers that describe this decision.
    ///
    /// The style "draft-8" names its items after the limit's `@name`. The decision knows that, so
    /// `limit` changes nothing.
    #[pyo3(signature = (style = "draft-12", limit = None))]
    fn headers<'py>(
        &self,
        py: Python<'py>,
        style: &str,
        #[allow(unused_variables)] limit: Option<&str>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let style = match style {
            "draft-12" => HeaderStyle::Draft12,
            "draft-8" => HeaderStyle::Draft8,
            _ => {
                let fault = format!("the header style must be 'draft-12' or 'draft-8': {style:?}");
                return Err(PyValueError::new_err(fault));
            }
        };
        let headers = PyDict::new(py);
        for (name, value) in self.own.headers_in(style) {
            let usual = USUAL_SPELLINGS.iter().find(|usual| usual.eq_ignore_ascii_case(name));
            headers.set_item(usual.unwrap_or(&name), value)?;
        }
        Ok(headers)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.own == other.own
    }

    fn __repr__(decision: &Bound<Self>) -> PyResult<String> {
        let names =
            ["allowed", "reason", "limit", "remaining", "retry_after", "granted", "degraded"];
        let fields = names.map(|name| Ok(format!("{name}={:?}", decision.getattr(name)?)));
        Ok(format!("Decision({})", fields.into_iter().collect::<PyResult<Vec<_>>>()?.join(", ")))
    }

    /// A decision is pickled when a `Refused` leaves a worker process.
    fn __reduce__<'py>(decision: &Bound<'py, Self>) -> PyResult<impl IntoPyObject<'py>> {
        let py = decision.py();
        let Self { own, names, .. } = decision.get();
        let json = serde_json::to_string(own).expect("a decision has only plain fields");
        let state = (json, names.keys.as_ref(), names.id.as_ref()).into_pyobject(py)?;
        Ok((decision.get_type().getattr("_unpickle")?, state))
    }

    #[staticmethod]
    fn _unpickle(json: &str, keys: Option<Py<PyTuple>>, id: Option<Py<PyAny>>) -> PyResult<Self> {
        let own =
            serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()));
        Ok(Self::new(own?, Names { keys, id }))
    }
}

const USUAL_SPELLINGS: [&str; 6] = [
    "Retry-After",
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "RateLimit-Policy",
    "RateLimit",
];

pub fn count(units: Option<u64>) -> i128 {
    units.map_or(-1, i128::from)
}

pub fn seconds(time: Option<Duration>) -> Option<f64> {
    // One division gives the float that is nearest to the decimal, which a sum of two parts may miss.
    time.map(|time| time.as_nanos() as f64 / 1e9)
}

fn python_rule<'py>(py: Python<'py>, rule: &Rule) -> PyResult<Bound<'py, PyAny>> {
    py.import("weir_client.results")?.getattr("Rule")?.call1((
        &rule.text,
        count(rule.limit),
        seconds(rule.period),
        count(rule.remaining),
        seconds(rule.next_after),
        seconds(rule.reset_after),
        rule.is_enforced(),
    ))
}
