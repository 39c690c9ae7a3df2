//! Callers that wait with `BLOCK`. Each needs a connection to itself, and a process has only so many
//! files. So a few callers wait on the server, and the rest wait here, in the same order as there.
//!
//! Each priority and each tenant has places of its own, so neither is stuck behind another's backlog.

use super::{Attempt, Transport};
use crate::Result;
use crate::store::gates::Gates;
use crate::wire::block::Block;
use crate::wire::reply::{is_refusal, mentions};
use redis::Value;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

/// The callers of one line that wait on the server. With more than one, a unit that comes free
/// finds a caller there while the last grant is still on its way.
const PLACES: usize = 8;
const PLACES_OF_A_TENANT: usize = 4;
const PLACES_OF_ALL_TENANTS: usize = 16;
/// The pauses between the tries of a line that has no connection. They double from one to the other.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The refusals that the server gives at once, also with `BLOCK`.
const FINAL_REASONS: [&str; 4] = ["expired", "released", "settled", "conflict"];

pub struct Lines {
    /// One for each connection that all lines together may use.
    connections: Semaphore,
    /// A tenant's callers pass one at a time. Each stays until its command is on its way, so that
    /// they reach the server in their order.
    doors: Gates,
    places_of_a_tenant: Gates,
    places_of_all_tenants: Gates,
}

impl Lines {
    pub fn new(max_connections: usize) -> Self {
        Self {
            connections: Semaphore::new(max_connections),
            doors: Gates::default(),
            places_of_a_tenant: Gates::default(),
            places_of_all_tenants: Gates::default(),
        }
    }
}

impl Transport {
    /// Sends a call that may wait. If its turn has not come by the end of its `block`, it is sent
    /// without `BLOCK`, so that the verdict is the server's all the same.
    pub(super) async fn wait_in_line(
        self: &Arc<Self>,
        plain: Attempt<'_>,
        block: &Block,
    ) -> Result<Value> {
        let Block { standing, ref costs, .. } = *block;
        let block_ends = plain.started + block.time;
        let keys: Vec<_> = plain.call.keys().collect();
        let line = (&keys, block.leave, standing.priority);
        let of_tenant = (line, standing.tenant);
        let places = if standing.tenant.is_some() { PLACES_OF_A_TENANT } else { PLACES };
        let lines = &self.lines;
        let turn = async {
            let door = lines.doors.enter(of_tenant, 1, standing, costs).await;
            let own = lines.places_of_a_tenant.enter(of_tenant, places, standing, costs).await;
            let shared =
                lines.places_of_all_tenants.enter(line, PLACES_OF_ALL_TENANTS, standing, costs);
            (door, own, shared.await)
        };
        let Ok((door, _own_place, mut shared_place)) = timeout_at(block_ends, turn).await else {
            return self.deliver(plain, None).await;
        };
        // The server counts who has been served, so a place is a tenant's turn whatever comes of it.
        shared_place.was_served = true;
        // Other lines may keep every connection for long, and this caller's units may be free now.
        // So until it has a connection, it tries again and again on the shared one.
        let mut connection = pin!(lines.connections.acquire());
        let mut pause = Duration::ZERO;
        let _connection = loop {
            let next_try = block_ends.min(Instant::now() + pause);
            if let Ok(connection) = timeout_at(next_try, &mut connection).await {
                break connection;
            }
            let reply = self.deliver(plain, None).await?;
            let is_final = FINAL_REASONS.iter().any(|reason| mentions(&reply, reason))
                || !block.can_grow && mentions(&reply, "never");
            if !is_refusal(&reply) || is_final || Instant::now() >= block_ends {
                return Ok(reply);
            }
            pause = (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        };
        self.deliver(Attempt { block_ends: Some(block_ends), ..plain }, Some(door)).await
    }
}
