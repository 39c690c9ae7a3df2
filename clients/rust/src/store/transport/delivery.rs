//! Sends a call to its server, and decides after each failure whether to send it again.

use super::{Attempt, Failure, Server, Transport, replicas};
use crate::store::gates::Pass;
use crate::wire::call::Effect;
use crate::{Error, Result};
use redis::Value;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// How often a call goes out again after a failure, if that is safe.
const MOST_RESENDS: u32 = 2;
const RESEND_PAUSE: Duration = Duration::from_millis(10);
/// How often a call follows its slot even if its time is up, as it may be in a slow process.
const FEWEST_MOVES: u32 = 5;

/// What keeps the next caller in line from overtaking this one.
type Door<'a> = Option<Pass<'a>>;

impl Transport {
    /// Sends the call to its key's server. It follows redirections, and resends where that is safe.
    pub(super) async fn deliver(
        self: &Arc<Self>,
        attempt: Attempt<'_>,
        door: Door<'_>,
    ) -> Result<Value> {
        let mut may_have_run = false;
        let result = self.try_to_deliver(attempt, door, &mut may_have_run).await;
        result.map_err(|error| if may_have_run { error } else { error.without_a_run() })
    }

    async fn try_to_deliver(
        self: &Arc<Self>,
        attempt: Attempt<'_>,
        mut door: Door<'_>,
        may_have_run: &mut bool,
    ) -> Result<Value> {
        let shorter_call = OnceLock::new();
        let mut attempt = attempt;
        let Attempt { call, started, deadline, .. } = attempt;
        let mut redirected_to = None;
        let mut resends = 0;
        let mut moves = 0;
        let has_time = || Instant::now() + RESEND_PAUSE < deadline;
        loop {
            let server = match redirected_to.take() {
                Some(server) => server,
                None => self.owner(call.key(), started).await?,
            };
            server.breaker.check().inspect_err(|_| self.repair())?;
            let generation = server.generation();
            let failure = match self.exchange(&server, &attempt, &mut door).await {
                Ok(reply) => {
                    server.breaker.close();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            *may_have_run |=
                failure.may_have_run() || matches!(failure, Failure::Final(Error::Unavailable(_)));
            attempt.is_asking = false;
            let may_move = moves < FEWEST_MOVES || has_time();
            match &failure {
                Failure::Redirected { to, is_for_good } if may_move => {
                    redirected_to = Some(self.directory.server_at(&server, to)?);
                    attempt.is_asking = !is_for_good;
                    moves += 1;
                    if *is_for_good {
                        self.repair();
                    }
                    continue;
                }
                Failure::Migrating if attempt.call.may_drop_last_key => {
                    attempt.call = shorter_call.get_or_init(|| Box::new(call.without_last_key()));
                    continue;
                }
                Failure::Migrating if may_move => moves += 1,
                // Only for half the time. A gateway must answer before its own client sees an outage.
                Failure::Final(Error::Overloaded(_)) if started.elapsed() < self.timeout / 2 => {}
                Failure::NotRun(_) | Failure::Unanswered(_) | Failure::Silent { .. } => {
                    server.disconnect(generation);
                    self.repair();
                    let may_resend = match (&failure, call.effect) {
                        (Failure::Silent { .. }, _) => false,
                        (Failure::NotRun(_), _) | (_, Effect::Read) => true,
                        (_, effect) => effect == Effect::Repeatable && has_time(),
                    };
                    if !may_resend || resends == MOST_RESENDS {
                        // One connection can be lost while the server is well, with many calls on
                        // it. Only a call that could not even start counts against the server.
                        let counts = !failure.may_have_run();
                        let result = Err(failure.into_error(&server.address));
                        if counts {
                            server.breaker.record(&result);
                        }
                        return result;
                    }
                    resends += 1;
                }
                _ => return Err(failure.into_error(&server.address)),
            }
            sleep(RESEND_PAUSE).await;
        }
    }

    async fn exchange(
        &self,
        server: &Server,
        attempt: &Attempt<'_>,
        door: &mut Door<'_>,
    ) -> Result<Value, Failure> {
        let Attempt { call, block_ends: None, replicas: 0, is_asking: false, .. } = attempt else {
            return Box::pin(self.exchange_alone(server, attempt, door)).await;
        };
        if call.needs_database_0 && !server.uses_database_0() {
            return Box::pin(self.exchange_alone(server, attempt, door)).await;
        }
        // The connection stays open for as long as this holds it.
        let connection = server.shared(call.key());
        connection.send(call.command.clone()).await
    }

    /// Uses a connection that no other call is on.
    async fn exchange_alone(
        &self,
        server: &Server,
        attempt: &Attempt<'_>,
        door: &mut Door<'_>,
    ) -> Result<Value, Failure> {
        let _permit = match attempt.block_ends {
            Some(_) => None,
            None => {
                Some(timeout_at(attempt.deadline, self.brief_connections.acquire()).await.map_err(
                    |_| {
                        Failure::Final(Error::Overloaded(
                            "all of `max_connections` stayed in use".into(),
                        ))
                    },
                )?)
            }
        };
        let is_elsewhere = attempt.call.needs_database_0 && !server.uses_database_0();
        let connection = match is_elsewhere {
            true => server.connect_to_database_0(),
            false => server.borrow().await?,
        };
        if attempt.is_asking {
            connection.send(redis::cmd("ASKING")).await.map_err(Failure::before_the_call)?;
        }
        let mut command = attempt.call.command.clone();
        let block = attempt.block_ends.map(|end| end.saturating_duration_since(Instant::now()));
        if let Some((options, left)) = attempt.call.block.as_ref().zip(block) {
            options.write(left, &mut command);
        }
        let reply = connection.send_blocking(command, block.unwrap_or_default());
        *door = None;
        let reply = reply.await?;
        if attempt.replicas > 0 {
            replicas::confirm(&connection, attempt, &reply, self.timeout).await?;
        }
        if !is_elsewhere {
            server.give_back(connection);
        }
        Ok(reply)
    }
}
