//! The background task that follows failovers and moved slots, and probes servers that are down.

use super::Transport;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The time between two rounds, which is also how soon after a round a new task can start.
const PAUSE: Duration = Duration::from_millis(200);
/// How often a client that is in use asks Sentinel for the primary.
const SENTINEL_INTERVAL: Duration = Duration::from_secs(1);

impl Transport {
    /// A primary that was failed over by hand takes writes for some seconds more, and loses them.
    /// No call fails meanwhile, so only asking finds that out.
    pub(super) fn follow_sentinel(self: &Arc<Self>, now: Instant) {
        let has_group = self.directory.group.is_some();
        if has_group && now > *self.refreshed.lock().unwrap() + SENTINEL_INTERVAL {
            self.repair();
        }
    }

    /// Starts the task, unless it is running. It ends when all is well, or with the client.
    pub(super) fn repair(self: &Arc<Self>) {
        let Ok(turn) = self.repairing.clone().try_lock_owned() else { return };
        let client = Arc::downgrade(self);
        tokio::spawn(async move {
            let _turn = turn;
            while let Some(transport) = client.upgrade() {
                let was_well = transport.repair_once().await;
                drop(transport);
                tokio::time::sleep(PAUSE).await;
                // Calls that have failed during the pause could not start another task.
                if was_well && !client.upgrade().is_some_and(|it| it.has_an_open_breaker()) {
                    break;
                }
            }
        });
    }

    fn has_an_open_breaker(&self) -> bool {
        let layout = self.layout.load();
        layout.iter().any(|layout| layout.members().iter().any(|server| server.breaker.is_open()))
    }

    async fn repair_once(&self) -> bool {
        let refreshed = self.refresh().await;
        let Some(layout) = self.layout.load_full() else {
            self.breaker.record(&refreshed);
            return !matches!(refreshed, Err(crate::Error::Unavailable(_)));
        };
        for server in layout.members().iter().filter(|server| server.breaker.is_open()) {
            server.breaker.record(&server.ask(&redis::cmd("PING")).await);
        }
        !self.has_an_open_breaker()
    }
}
