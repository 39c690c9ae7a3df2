//! A client's link to its store: the Rust client of this process, and the runtime that it lives on.

use crate::call::{Answer, Call, Work};
use crate::decision::Names;
use crate::errors::at_once;
use crate::process::{Driven, PerProcess};
use crate::settings::Settings;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use std::sync::Arc;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use weir_client::{Error, Result, Weir};

pub struct Store {
    settings: Settings,
    /// On `memory://` there is one client for good, since it has the keys. A child gets a copy.
    in_memory: Option<Weir>,
    link: PerProcess<Link>,
}

pub struct Link {
    pub weir: Weir,
    pub runtime: Arc<Runtime>,
    is_in_memory: bool,
    /// Each ending of a hold that is under way has a receiver.
    endings: watch::Sender<()>,
}

impl Store {
    pub fn new(settings: Settings) -> Result<Self> {
        let checked = settings.build()?;
        let in_memory = settings.is_in_memory().then_some(checked);
        Ok(Self { settings, in_memory, link: PerProcess::new() })
    }

    /// `may_block` says whether the caller's thread may drive the runtime.
    pub fn link(&self, may_block: bool) -> PyResult<Arc<Link>> {
        let link = self.link.get_or_make(|| {
            let runtime = Driven::for_callers_that(may_block).start();
            Ok(Link {
                runtime: runtime.map_err(|error| Error::Overloaded(error.to_string()))?,
                weir: self.in_memory.clone().map_or_else(|| self.settings.build(), Ok)?,
                is_in_memory: self.in_memory.is_some(),
                endings: watch::Sender::new(()),
            })
        });
        link.map_err(at_once)
    }

    pub fn link_if_made(&self) -> Option<Arc<Link>> {
        self.link.get()
    }

    /// The connections close once the calls and holds that still have the link have ended.
    pub fn unlink(&self) -> Option<Arc<Link>> {
        self.link.take()
    }
}

impl Link {
    /// Returns a `Call`, or on `memory://` the result itself unless the work has to wait.
    pub fn call(
        &self,
        py: Python,
        names: Names,
        work: impl Future<Output = Result<Answer>> + Send + 'static,
    ) -> PyResult<Py<PyAny>> {
        let work = Work { runtime: self.runtime.clone(), future: Box::pin(work), names };
        if self.is_in_memory { work.try_at_once(py) } else { Call::new(work).into_py_any(py) }
    }

    /// A call that starts now, and that goes on if its caller is cancelled.
    pub fn call_to_the_end(
        &self,
        py: Python,
        names: Names,
        work: impl Future<Output = Result<Answer>> + Send + 'static,
    ) -> PyResult<Py<PyAny>> {
        let under_way = self.endings.subscribe();
        let task = self.runtime.spawn(async move {
            let answer = work.await;
            drop(under_way);
            answer
        });
        self.call(py, names, async { task.await.expect("ending a hold doesn't panic") })
    }

    /// Waits until the server has been told of every hold that has ended, or has failed to answer.
    pub async fn flush(&self) {
        self.endings.closed().await;
        self.weir.flush().await;
    }
}
