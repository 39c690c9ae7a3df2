//! One busy limit, charged on the server in batches and spent inside the process.

use crate::call::{Answer, plain};
use crate::decision::{Decision, Names};
use crate::process::Owned;
use crate::store::Link;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyInt;
use std::sync::{Arc, Mutex};

/// It serves one process. In a forked child, `is_of_this_process` tells the package to make another.
#[pyclass(frozen)]
pub struct Prefetch {
    supply: Owned<(weir_client::Prefetch, Arc<Link>)>,
    /// It is locked only under the GIL.
    batch: Arc<Mutex<Batch>>,
}

#[derive(Default)]
struct Batch {
    /// The server's last decision, which has the rules.
    decision: Option<Arc<weir_client::Decision>>,
    /// The grants of one unit share an object, since making one would cost more than the take.
    usual_grant: Option<Py<Decision>>,
}

impl Prefetch {
    pub fn new(prefetch: weir_client::Prefetch, link: Arc<Link>) -> Self {
        Self { supply: Owned::new((prefetch, link)), batch: Arc::default() }
    }

    fn supply(&self) -> &(weir_client::Prefetch, Arc<Link>) {
        self.supply.get().expect("the package asks first whether it is of this process")
    }
}

#[pymethods]
impl Prefetch {
    fn is_of_this_process(&self) -> bool {
        self.supply.get().is_some()
    }

    /// `None` if the server must be asked, or if `cost` is no count.
    fn take_here(&self, py: Python, cost: &Bound<PyAny>) -> PyResult<Option<Py<Decision>>> {
        let cost = cost.cast_exact::<PyInt>().ok().and_then(|cost| cost.extract().ok());
        let taken = cost.zip(self.supply.get()).and_then(|(cost, (units, _))| units.try_take(cost));
        let Some(decision) = taken else { return Ok(None) };
        let is_usual = decision.granted == 1;
        let mut batch = self.batch.lock().unwrap();
        if let Some(grant) = batch.usual_grant.as_ref().filter(|_| is_usual) {
            return Ok(Some(grant.clone_ref(py)));
        }
        let decision = Py::new(py, Decision::prefetched(decision, batch.decision.clone()))?;
        if is_usual {
            batch.usual_grant = Some(decision.clone_ref(py));
        }
        Ok(Some(decision))
    }

    fn take(&self, py: Python, cost: u64) -> PyResult<Py<PyAny>> {
        let (prefetch, link) = self.supply();
        let (prefetch, batch) = (prefetch.clone(), self.batch.clone());
        link.call(py, Names::default(), async move {
            let decision = prefetch.take_cost(cost).await?;
            let answer: Answer = Box::new(move |py, _| {
                let mut batch = batch.lock().unwrap();
                if decision.source.is_some() {
                    *batch =
                        Batch { decision: Some(Arc::new(decision.clone())), usual_grant: None };
                }
                let decision = Decision::prefetched(decision, batch.decision.clone());
                drop(batch);
                decision.into_py_any(py)
            });
            Ok(answer)
        })
    }

    /// Gives back the units that it has.
    fn close(&self, py: Python) -> PyResult<Py<PyAny>> {
        let (prefetch, link) = self.supply();
        let prefetch = prefetch.clone();
        let closing = async move { prefetch.close().await.map(|()| plain(None::<bool>)) };
        link.call_to_the_end(py, Names::default(), closing)
    }
}
