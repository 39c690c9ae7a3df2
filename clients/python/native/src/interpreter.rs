//! Calls into Python that start on the Rust side: log records, and the provider of credentials.
//!
//! They run on a thread of their own, so that no runtime ever waits for the GIL.

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;

/// How long an exit waits for a call that is under way. A forked child may wait for one of its parent's.
const PATIENCE_AT_EXIT: Duration = Duration::from_millis(500);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static CALLS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// `None` once the interpreter has begun to exit, after which it would end or hang this thread.
pub fn call_python<T>(call: impl FnOnce(Python) -> T) -> Option<T> {
    CALLS_UNDER_WAY.fetch_add(1, SeqCst);
    let result = if IS_EXITING.load(SeqCst) { None } else { Python::try_attach(call) };
    CALLS_UNDER_WAY.fetch_sub(1, SeqCst);
    result
}

/// The package's last step at exit.
#[pyfunction]
pub fn stop_calling_python(py: Python) {
    IS_EXITING.store(true, SeqCst);
    let started = Instant::now();
    while CALLS_UNDER_WAY.load(SeqCst) > 0 && started.elapsed() < PATIENCE_AT_EXIT {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
}

pub fn send_logs_to_python() {
    if log::set_logger(&PythonLogger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

struct PythonLogger;

impl Log for PythonLogger {
    fn enabled(&self, about: &Metadata) -> bool {
        about.target().starts_with("weir_client")
    }

    fn log(&self, record: &Record) {
        let Some(runtime) = Handle::try_current().ok().filter(|_| self.enabled(record.metadata()))
        else {
            return;
        };
        let method = if record.level() == Level::Error { "error" } else { "warning" };
        let message = record.args().to_string();
        let write = move |py: Python| {
            let logger = py.import("logging")?.call_method1("getLogger", ("weir_client",))?;
            logger.call_method1(method, ("%s", message)).map(drop)
        };
        runtime.spawn_blocking(|| call_python(|py| write(py).is_ok()));
    }

    fn flush(&self) {}
}
