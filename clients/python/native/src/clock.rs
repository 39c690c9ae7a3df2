//! `TestClock`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::time::Duration;
use weir_client::Time;

/// The latest time that a clock may show, which is in the year 2500.
const LAST_SECOND: f64 = 16_725_225_600.0;

/// A clock that stands still until a test moves it. It starts at `start`, which is a Unix time, or
/// else on 15 January 2027 at 08:00 UTC.
#[pyclass(frozen, module = "weir_client")]
pub struct TestClock(pub weir_client::TestClock);

#[pymethods]
impl TestClock {
    /// Tells pytest that this is no class of tests.
    #[classattr]
    #[pyo3(name = "__test__")]
    const IS_A_TEST: bool = false;

    #[new]
    #[pyo3(signature = (start = None))]
    fn new(start: Option<f64>) -> PyResult<Self> {
        let clock = Self(weir_client::TestClock::default());
        start.map_or(Ok(()), |start| clock.set(start))?;
        Ok(clock)
    }

    /// The Unix time that it shows.
    #[getter]
    fn now(&self) -> f64 {
        Duration::from_nanos(self.0.reader()().ns()).as_secs_f64()
    }

    /// Moves it to a Unix time, such as `datetime.timestamp()` gives.
    fn set(&self, time: f64) -> PyResult<()> {
        self.0.set(Time::from_ms((within(time, LAST_SECOND)? * 1e3).round() as u64));
        Ok(())
    }

    /// Moves it forward.
    fn advance(&self, seconds: f64) -> PyResult<()> {
        self.0.advance(Duration::from_secs_f64(within(seconds, LAST_SECOND - self.now())?));
        Ok(())
    }
}

fn within(seconds: f64, most: f64) -> PyResult<f64> {
    if (0.0..=most).contains(&seconds) {
        Ok(seconds)
    } else {
        let fault = "a clock takes seconds from 0 up, and can't go past the year 2500";
        Err(PyValueError::new_err(format!("{fault}: {seconds}")))
    }
}
