//! One call of the Rust client, from when Python asks for it until Python has its result.

use crate::decision::Names;
use crate::errors::exception;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::runtime::Runtime;
use weir_client::Result;

/// How soon a blocking call in the main thread notices Ctrl-C.
const SIGNAL_PAUSE: Duration = Duration::from_millis(50);

/// A call's work needs no GIL. It ends with this, which makes the Python object once there is one.
pub type Answer = Box<dyn FnOnce(Python, Names) -> PyResult<Py<PyAny>> + Send>;

pub fn plain(value: impl for<'py> IntoPyObject<'py> + Send + 'static) -> Answer {
    Box::new(|py, _| value.into_py_any(py))
}

pub fn decided(decision: weir_client::Decision) -> Answer {
    Box::new(|py, names| crate::decision::Decision::new(decision, names).into_py_any(py))
}

pub fn result_of(py: Python, answer: Result<Answer>, names: Names) -> PyResult<Py<PyAny>> {
    match answer {
        Ok(answer) => answer(py, names),
        Err(error) => Err(exception(py, error, names)),
    }
}

/// Dropping this cancels the call.
pub struct Work {
    pub runtime: Arc<Runtime>,
    pub future: BoxFuture<'static, Result<Answer>>,
    pub names: Names,
}

/// A call that has not ended. Either `wait` for it, or post it to a `Mailbox`.
#[pyclass(frozen)]
pub struct Call(Mutex<Option<Work>>);

impl Call {
    pub fn new(work: Work) -> Self {
        Self(Mutex::new(Some(work)))
    }

    pub fn take_work(&self) -> Work {
        self.0.lock().unwrap().take().expect("a call is waited for once")
    }
}

#[pymethods]
impl Call {
    /// Lets `Call[Decision]` stand in an annotation.
    #[classmethod]
    fn __class_getitem__<'py>(
        class: Bound<'py, pyo3::types::PyType>,
        _result: Bound<'py, PyAny>,
    ) -> Bound<'py, pyo3::types::PyType> {
        class
    }

    /// Drives the runtime from this thread, without the GIL, until the call has ended.
    fn wait(&self, py: Python) -> PyResult<Py<PyAny>> {
        let Work { runtime, mut future, names } = self.take_work();
        loop {
            let for_a_while = async { tokio::time::timeout(SIGNAL_PAUSE, &mut future).await };
            if let Ok(answer) = py.detach(|| runtime.block_on(for_a_while)) {
                return result_of(py, answer, names);
            }
            if let Err(signal) = py.check_signals() {
                let _inside = runtime.enter();
                drop(future);
                return Err(signal);
            }
        }
    }
}

impl Work {
    /// The result if the work ends without waiting for anything, and otherwise its `Call`.
    pub fn try_at_once(mut self, py: Python) -> PyResult<Py<PyAny>> {
        let answer = {
            let _inside = self.runtime.enter();
            (&mut self.future).now_or_never()
        };
        match answer {
            Some(answer) => result_of(py, answer, self.names),
            None => Call::new(self).into_py_any(py),
        }
    }
}
