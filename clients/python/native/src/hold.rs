//! A hold that has been granted.

use crate::call::{decided, plain};
use crate::decision::Names;
use crate::errors::at_once;
use crate::process::Owned;
use crate::store::Link;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::Arc;
use tokio::sync::Mutex;
use weir_client::Error;

/// Empty once the hold has ended. It stays locked for as long as an amendment takes.
type Guard = Arc<Mutex<Option<weir_client::Hold>>>;

/// The package's `Hold` knows whether this is still under way, and calls it only then.
#[pyclass(frozen)]
pub struct Hold(Owned<(Guard, Arc<Link>)>);

impl Hold {
    pub fn new(hold: weir_client::Hold, link: Arc<Link>) -> Self {
        Self(Owned::new((Arc::new(Mutex::new(Some(hold))), link)))
    }

    fn parts(&self) -> PyResult<&(Guard, Arc<Link>)> {
        self.0
            .get()
            .ok_or_else(|| PyRuntimeError::new_err("the hold belongs to the parent process"))
    }

    fn with<T: Send>(
        &self,
        py: Python,
        look: impl FnOnce(&weir_client::Hold) -> weir_client::Result<T> + Send,
    ) -> PyResult<T> {
        let (guard, _) = self.parts()?;
        let hold = guard.try_lock().unwrap_or_else(|_| py.detach(|| guard.blocking_lock()));
        hold.as_ref().ok_or_else(has_ended).and_then(look).map_err(at_once)
    }
}

fn has_ended() -> Error {
    Error::Invalid("the hold has ended".into())
}

#[pymethods]
impl Hold {
    /// False in a forked child.
    fn is_of_this_process(&self) -> bool {
        self.0.get().is_some()
    }

    fn is_lost(&self, py: Python) -> PyResult<bool> {
        self.with(py, |hold| Ok(hold.is_lost()))
    }

    /// What it would settle at now, for each key that doesn't pay the rest.
    fn costs(&self, py: Python) -> PyResult<Vec<u64>> {
        self.with(py, |hold| Ok(hold.costs()))
    }

    fn spread(&self, py: Python, cost: u64) -> PyResult<Vec<u64>> {
        self.with(py, |hold| hold.spread(cost))
    }

    fn set_costs(&self, py: Python, costs: Vec<u64>) -> PyResult<()> {
        self.with(py, |hold| hold.set_cost_each(&costs))
    }

    /// Each cost comes with its key's place in the call.
    fn amend(
        &self,
        py: Python,
        costs: Vec<(usize, u64)>,
        force: bool,
        keys: Option<Py<PyTuple>>,
        id: Py<PyAny>,
    ) -> PyResult<Py<PyAny>> {
        let (guard, link) = self.parts()?;
        let guard = guard.clone();
        link.call(py, Names { keys, id: Some(id) }, async move {
            let mut hold = guard.lock().await;
            hold.as_mut().ok_or_else(has_ended)?.amend_some(&costs, force).await.map(decided)
        })
    }

    /// `how` is the name of one of the Rust guard's endings.
    fn end(&self, py: Python, how: String, id: Py<PyAny>) -> PyResult<Py<PyAny>> {
        let (guard, link) = self.parts()?;
        let guard = guard.clone();
        link.call_to_the_end(py, Names::of_id(Some(id)), async move {
            let hold = guard.lock().await.take().ok_or_else(has_ended)?;
            match how.as_str() {
                "finish" => hold.finish().await?,
                "fail" => hold.fail().await?,
                "abandon" => hold.abandon().await?,
                _ => hold.release().await?,
            }
            Ok(plain(None::<bool>))
        })
    }
}
