//! A call that goes out when its owner is dropped, such as the release of a hold.

use crate::seldom::Seldom;
use crate::wire::call::Call;
use crate::{Error, Outcome, Reason, Result, Weir};
use redis::Value;
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, sleep};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// An abandoned take may be on another connection, and arrive after the call that undoes it. So
/// while the server doesn't know the id, the call is repeated after each of these milliseconds.
const PAUSES_IF_UNKNOWN: [u64; 4] = [50, 250, 1_000, 4_000];

/// Make it before the take that it undoes. Then it also covers a caller that is cancelled, or that
/// times out, while the take is on its way.
pub struct PartingCall {
    weir: Weir,
    call: Option<Call>,
    /// How long to keep trying through an outage.
    patience: Duration,
    /// Starts the errand on the runtime of the owner, which may be dropped on a thread that has
    /// none. As a closure, it keeps the runtime's deep type out of the caller's futures.
    start: Box<dyn Fn(Errand) + Send + Sync>,
}

impl PartingCall {
    /// The call must be safe to repeat.
    pub fn new(weir: &Weir, call: Option<Call>, patience: Duration) -> Self {
        let runtime = Handle::try_current();
        let start = Box::new(move |errand: Errand| match &runtime {
            Ok(runtime) => drop(runtime.spawn(errand.run())),
            Err(_) => drop(errand),
        });
        Self { weir: weir.clone(), call, patience, start }
    }

    /// Makes it send `call` instead, or nothing.
    pub fn set(&mut self, call: Option<Call>) {
        self.call = call;
    }

    /// Sends the call now. After an outage or a cancellation, the drop still sends it.
    pub async fn send_since(&mut self, started: Instant) -> Result<Value> {
        let result =
            self.weir.send_since(self.call.as_ref().expect("a call to send"), started).await;
        if !result.as_ref().is_err_and(Error::is_passing) {
            self.call = None;
        }
        result
    }
}

impl Drop for PartingCall {
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            let weir = self.weir.wait_for_replicas(0);
            weir.errands.send_modify(|count| *count += 1);
            (self.start)(Errand {
                weir,
                call: Some(call),
                patience: self.patience,
                is_tried: false,
            });
        }
    }
}

/// A parting call on its way.
struct Errand {
    weir: Weir,
    /// `None` once nothing more can be done.
    call: Option<Call>,
    patience: Duration,
    is_tried: bool,
}

impl Errand {
    fn note_try(&mut self) {
        if !std::mem::replace(&mut self.is_tried, true) {
            self.weir.errands.send_modify(|count| *count -= 1);
        }
    }

    async fn run(mut self) {
        let Some(call) = self.call.clone() else { return };
        let mut pauses = PAUSES_IF_UNKNOWN.map(Duration::from_millis).into_iter();
        let started = Instant::now();
        loop {
            let result = self.weir.send(&call).await;
            self.note_try();
            match result.and_then(Outcome::read) {
                Ok(Outcome { reason: Reason::Unknown, .. }) => match pauses.next() {
                    Some(pause) => sleep(pause).await,
                    None => break,
                },
                Ok(_) => break,
                Err(error) if error.is_passing() && started.elapsed() < self.patience => {
                    sleep(RETRY_PAUSE).await
                }
                Err(error) => break warn(&error),
            }
        }
        self.call = None;
    }
}

/// A runtime that shuts down, as at the end of `main`, drops its tasks unfinished. The call then
/// gets one try on another thread, and the shutdown waits for that. Once one such try has failed,
/// it doesn't wait for those that follow: there may be thousands, all for a server that is away.
impl Drop for Errand {
    fn drop(&mut self) {
        static LAST_FAILURE: Mutex<Option<std::time::Instant>> = Mutex::new(None);
        self.note_try();
        let Some(call) = self.call.take() else { return };
        let patience = self.weir.timeout * 2;
        let weir = self.weir.clone();
        let (sender, result) = mpsc::channel();
        match &*LAST_RESORT {
            Ok(runtime) => _ = runtime.spawn(async move { sender.send(weir.send(&call).await) }),
            Err(error) => return warn(error),
        }
        let last_failure = &mut *LAST_FAILURE.lock().unwrap();
        if last_failure.is_none_or(|at| at.elapsed() > patience) {
            match result.recv_timeout(patience) {
                Ok(Ok(_)) => return,
                Ok(Err(error)) if !error.is_passing() => return warn(&error),
                Ok(Err(error)) => warn(&error),
                Err(error) => warn(&error),
            }
            *last_failure = Some(std::time::Instant::now());
        }
    }
}

/// A runtime on a thread of its own, which starts when it is first needed.
static LAST_RESORT: LazyLock<std::io::Result<Handle>> = LazyLock::new(|| {
    let (sender, started) = mpsc::channel();
    std::thread::Builder::new().name("weir-parting".into()).spawn(move || {
        match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = sender.send(Ok(runtime.handle().clone()));
                runtime.block_on(std::future::pending())
            }
            Err(error) => _ = sender.send(Err(error)),
        }
    })?;
    started.recv().map_err(std::io::Error::other)?
});

pub fn warn(error: &impl std::fmt::Display) {
    static FAILURES: Seldom = Seldom::new();
    FAILURES.warn(format_args!("units were not given back or settled: {error}"));
}
