//! A call that goes out when its owner is dropped, such as the release of a hold.

use crate::transport::Call;
use crate::{Error, Outcome, Reason, Result, Weir};
use redis::Value;
use std::time::Duration;
use tokio::runtime::Handle;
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
    /// The owner may be dropped on a thread that has no runtime.
    runtime: Handle,
}

impl PartingCall {
    /// The call must be safe to repeat.
    pub fn new(weir: &Weir, call: Option<Call>, patience: Duration) -> Self {
        Self { weir: weir.clone(), call, patience, runtime: Handle::current() }
    }

    /// Makes it send `call` instead, or nothing.
    pub fn set(&mut self, call: Option<Call>) {
        self.call = call;
    }

    /// Sends the call now. After an outage or a cancellation, the drop still sends it.
    pub async fn send_since(&mut self, started: Instant) -> Result<Value> {
        let result =
            self.weir.send_since(self.call.as_ref().expect("a call to send"), started).await;
        if !matches!(result, Err(Error::Unavailable(_))) {
            self.call = None;
        }
        result
    }
}

impl Drop for PartingCall {
    fn drop(&mut self) {
        let Some(call) = self.call.take() else { return };
        let (weir, patience, dropped) =
            (self.weir.wait_for_replicas(0), self.patience, Instant::now());
        self.runtime.spawn(async move {
            let mut pauses = PAUSES_IF_UNKNOWN.map(Duration::from_millis).into_iter();
            loop {
                match weir.send(&call).await.and_then(Outcome::read) {
                    Ok(Outcome { reason: Reason::Unknown, .. }) => match pauses.next() {
                        Some(pause) => sleep(pause).await,
                        None => break,
                    },
                    Ok(_) => break,
                    Err(Error::Unavailable(_)) if dropped.elapsed() < patience => {
                        sleep(RETRY_PAUSE).await
                    }
                    Err(error) => {
                        break log::warn!("units were not given back or settled: {error}");
                    }
                }
            }
        });
    }
}
