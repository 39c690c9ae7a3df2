//! Each server's time. A key's clock never goes back, so one process with a clock that is an hour
//! ahead would freeze a key for an hour. No process therefore uses its own.

use crate::store::transport::Transport;
use crate::wire::call::Call;
use crate::{Result, TestClock};
use hashbrown::HashMap;
use redis::FromRedisValue;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::Instant;
use weir_core::Time;

/// How long the process counts on from a server's answer, before it asks again.
const TRUSTED_FOR: Duration = Duration::from_secs(5);

/// A server's time at some instant of this process.
#[derive(Clone, Copy)]
pub struct Reading {
    time: Time,
    /// `None` for a test's clock, which stands still.
    at: Option<Instant>,
    /// How long the server took to answer.
    pub round_trip: Duration,
}

impl Reading {
    pub fn is_servers(self) -> bool {
        self.at.is_some()
    }

    fn age(self) -> Duration {
        self.at.map_or(Duration::ZERO, |at| at.elapsed())
    }

    pub fn now(self) -> Time {
        later(self.time, self.age())
    }
}

fn later(time: Time, by: Duration) -> Time {
    Time(time.ns().saturating_add(by.as_nanos() as u64))
}

pub struct Clocks {
    by_address: Mutex<HashMap<String, Reading>>,
    of_a_test: Option<TestClock>,
}

impl Clocks {
    pub fn new(of_a_test: Option<TestClock>) -> Self {
        Self { by_address: Mutex::default(), of_a_test }
    }

    /// The clock of the server that has `key`. Some hosts refuse `TIME` within a script.
    pub async fn read(&self, transport: &Arc<Transport>, key: &[u8]) -> Result<Reading> {
        self.read_unless_within(TRUSTED_FOR, transport, key).await
    }

    /// The same, for a clock that has stepped.
    pub async fn read_afresh(&self, transport: &Arc<Transport>, key: &[u8]) -> Result<Reading> {
        self.read_unless_within(Duration::ZERO, transport, key).await
    }

    async fn read_unless_within(
        &self,
        trusted_for: Duration,
        transport: &Arc<Transport>,
        key: &[u8],
    ) -> Result<Reading> {
        if let Some(clock) = &self.of_a_test {
            return Ok(Reading { time: clock.reader()(), at: None, round_trip: Duration::ZERO });
        }
        let asked = Instant::now();
        let server = transport.owner(key, asked).await?;
        let last = self.by_address.lock().unwrap().get(&server.address).copied();
        if let Some(reading) = last.filter(|reading| reading.age() < trusted_for) {
            return Ok(reading);
        }
        let ask = async { transport.send(&Call::beside("TIME", key), 0, asked).await };
        let reply = Box::pin(ask).await?;
        let (seconds, micros) = <(u64, u64)>::from_redis_value(reply)?;
        let told = later(Time(0), Duration::from_secs(seconds) + Duration::from_micros(micros));
        // The answer is up to a round trip old. Within that, the last reading may know better.
        let time = last.map_or(told, |last| last.now().clamp(told, later(told, asked.elapsed())));
        let reading = Reading { time, at: Some(Instant::now()), round_trip: asked.elapsed() };
        self.by_address.lock().unwrap().insert(server.address.clone(), reading);
        Ok(reading)
    }
}
