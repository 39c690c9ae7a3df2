//! A hold on keys that one command can serve, and the task that renews it.

use crate::commands::parting::PartingCall;
use crate::seldom::Seldom;
use crate::wire::call::Call;
use crate::{Outcome, Result, Weir};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

pub struct Lease {
    /// The positions of its keys among those of the call.
    pub group: Vec<usize>,
    ending: PartingCall,
    ttl: Duration,
    /// The hold runs for at least `ttl` from this time.
    renewed: Arc<Mutex<Instant>>,
    /// At most one task, which stops when the set is dropped.
    renewal: JoinSet<()>,
}

impl Lease {
    /// Make it just before the hold is asked for. `ending` is what a drop sends.
    pub fn new(weir: &Weir, group: Vec<usize>, ttl: Duration, ending: Option<Call>) -> Self {
        let ending = PartingCall::new(weir, ending, ttl);
        let renewed = Mutex::new(Instant::now());
        Self { group, ending, ttl, renewed: Arc::new(renewed), renewal: JoinSet::new() }
    }

    /// For a hold that has waited in line, and so started at its grant.
    pub fn start_now(&self) {
        *self.renewed.lock().unwrap() = Instant::now();
    }

    /// Renews the hold until the lease ends or is lost.
    pub fn keep_alive(&mut self, weir: &Weir, renew: Call, is_lost: watch::Sender<bool>) {
        let weir = weir.wait_for_replicas(0);
        let ttl = self.ttl;
        let renewed = self.renewed.clone();
        self.renewal.spawn(async move {
            let time_left = || ttl.saturating_sub(renewed.lock().unwrap().elapsed());
            while let Ok(Some(sent)) = timeout(time_left(), next_renewal(&weir, &renew, ttl)).await
            {
                *renewed.lock().unwrap() = sent;
            }
            is_lost.send_replace(true);
        });
    }

    /// This is true also where the runtime was too busy to run the renewing task.
    pub fn is_overdue(&self) -> bool {
        self.renewed_at().elapsed() >= self.ttl
    }

    pub fn renewed_at(&self) -> Instant {
        *self.renewed.lock().unwrap()
    }

    /// Sets what ends the hold: when [`end`](Self::end) is called, or on drop.
    pub fn end_with(&mut self, call: Option<Call>) {
        self.ending.set(call);
    }

    pub async fn end(&mut self) -> Result<Outcome> {
        self.renewal.abort_all();
        Outcome::read(self.ending.send_since(Instant::now()).await?)
    }
}

/// When the renewal was sent that the server accepted, or `None` if it refused. The first try comes
/// after a third of `ttl`, which leaves time for several more.
async fn next_renewal(weir: &Weir, renew: &Call, ttl: Duration) -> Option<Instant> {
    static FAILURES: Seldom = Seldom::new();
    sleep(ttl / 3).await;
    loop {
        let sent = Instant::now();
        match weir.send(renew).await.and_then(Outcome::read) {
            Ok(outcome) => return outcome.allowed.then_some(sent),
            Err(error) => FAILURES.warn(format_args!("a hold could not be renewed: {error}")),
        }
        sleep(ttl / 10).await;
    }
}
