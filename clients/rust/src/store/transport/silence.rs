//! Measures how long a server has been silent, leaving out the time in which this process was too
//! busy to listen.
//!
//! A plain timeout can't tell the two apart. It fires when a flood or a blocking call holds up the
//! runtime, though the reply lies in the socket, and `OnError::Allow` then switches the limit off
//! just when it is needed. So the timeout is counted in steps. Each step gives every other task a
//! turn, and counts only for its own length, however late it ends.

use std::pin::Pin;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

/// Far more turns than it takes to connect, or to send a command and read its reply.
const STEPS: u32 = 32;
/// How late tokio's timers fire on an idle runtime.
const TIMER_SLACK: Duration = Duration::from_millis(2);

pub struct Silence {
    timeout: Duration,
    counted: Duration,
    /// The time up to which the silence has been counted.
    counted_to: Instant,
    step: Pin<Box<dyn Future<Output = ()> + Send>>,
    step_ends: Instant,
}

impl Silence {
    pub fn new(timeout: Duration) -> Self {
        let counted_to = Instant::now();
        let step_ends = counted_to + timeout / STEPS;
        let step = Box::pin(step(step_ends));
        Self { timeout, counted: Duration::ZERO, counted_to, step, step_ends }
    }

    /// Counts afresh, from the end of a time in which the server need not answer.
    pub fn restart(&mut self, excused: Duration) {
        self.counted = Duration::ZERO;
        self.counted_to = Instant::now() + excused;
        // A step that ends sooner can stay, which spares a busy connection a timer for each reply.
        if self.step_ends > self.counted_to + self.timeout / STEPS {
            self.next_step();
        }
    }

    /// Ends when the silence has lasted for the timeout. Cancelling it loses nothing.
    pub async fn too_long(&mut self) {
        while self.counted < self.timeout {
            self.step.as_mut().await;
            let now = Instant::now();
            let longest = self.timeout / STEPS + TIMER_SLACK;
            self.counted += now.saturating_duration_since(self.counted_to).min(longest);
            self.counted_to = self.counted_to.max(now);
            self.next_step();
        }
    }

    fn next_step(&mut self) {
        self.step_ends = self.counted_to + self.timeout / STEPS;
        self.step = Box::pin(step(self.step_ends));
    }
}

async fn step(ends: Instant) {
    sleep_until(ends).await;
    // A timer's task can overtake the backlog in the runtime's global queue, where the task that
    // reads the socket may be. A task that is spawned from another thread joins that queue's end.
    let runtime = Handle::current();
    if runtime.metrics().global_queue_depth() > 0
        && let Ok(last) = tokio::task::spawn_blocking(move || runtime.spawn(async {})).await
    {
        let _ = last.await;
    }
}
