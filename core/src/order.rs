//! The order in which callers who wait for one limit are served.
//!
//! A lower priority goes first. Within a priority, each tenant's first waiter has a number: the
//! tenant's last number, or the clock if it has just begun to wait, plus the waiter's cost over its
//! weight. The lowest number goes next, and sets the clock. So tenants that wait get units in
//! proportion to their weights, and one that was idle has saved nothing up.
//!
//! Only a tenant's first waiter has a number. Callers who give up therefore cost their tenant nothing.

use ahash::AHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// What a caller says about its place among those who wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub priority: u8,
    /// A hash of the tenant's name. Callers without one are one tenant.
    pub tenant: Option<u64>,
    pub weight: u16,
}

impl Standing {
    pub const USUAL: Self = Self { priority: 3, tenant: None, weight: 1 };
    pub const PRIORITIES: RangeInclusive<u64> = 1..=5;
    pub const WEIGHTS: RangeInclusive<u64> = 1..=1_000;

    pub fn tenant_named(name: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64(name)
    }

    /// How far serving `cost` moves the tenant's number on. Even a cost of 0 takes a turn.
    fn step(self, cost: u64) -> u128 {
        const PARTS_OF_A_UNIT: u128 = 1 << 30;
        u128::from(cost.max(1)) * PARTS_OF_A_UNIT / u128::from(self.weight.max(1))
    }

    fn queue_name(self) -> QueueName {
        (self.priority, self.tenant)
    }
}

type QueueName = (u8, Option<u64>);

/// A tenant's first waiter. The least goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    priority: u8,
    number: u128,
    /// On a tie, a tenant that has just come goes before one that has just been served.
    was_served: bool,
    ticket: u64,
    tenant: Option<u64>,
}

/// One tenant's waiters at one priority. It is never empty.
struct Queue {
    /// The number that the first waiter's step is added to.
    last_number: u128,
    was_served: bool,
    /// Each waiter's step, by its ticket.
    steps: BTreeMap<u64, u128>,
}

/// Waiters are known by tickets, which the caller gives out in order of arrival. Each method takes
/// O(log waiters), and a tenant's state goes with its last waiter.
#[derive(Default)]
pub struct Order {
    /// The highest number that has gone, for each priority.
    clocks: BTreeMap<u8, u128>,
    queues: AHashMap<QueueName, Queue>,
    heads: BTreeSet<Head>,
}

impl Queue {
    fn head(&self, (priority, tenant): QueueName) -> Option<Head> {
        let (&ticket, step) = self.steps.first_key_value()?;
        let number = self.last_number + step;
        Some(Head { priority, number, was_served: self.was_served, ticket, tenant })
    }
}

impl Order {
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn join(&mut self, ticket: u64, standing: Standing, cost: u64) {
        self.change(standing.queue_name(), |queue| {
            queue.steps.insert(ticket, standing.step(cost));
        });
    }

    /// For a waiter who gives up before its turn.
    pub fn leave(&mut self, ticket: u64, standing: Standing) {
        self.change(standing.queue_name(), |queue| {
            queue.steps.remove(&ticket);
        });
    }

    pub fn next_priority(&self) -> Option<u8> {
        self.heads.first().map(|head| head.priority)
    }

    /// Takes out the waiter whose turn it is, and counts its cost against its tenant.
    pub fn pop(&mut self) -> Option<u64> {
        let Head { priority, number, ticket, tenant, .. } = *self.heads.first()?;
        let clock = self.clocks.entry(priority).or_default();
        *clock = number.max(*clock);
        self.change((priority, tenant), |queue| {
            queue.steps.remove(&ticket);
            queue.last_number = number;
            queue.was_served = true;
        });
        Some(ticket)
    }

    /// For a waiter who had its turn and got nothing: its tenant has the turn again.
    pub fn refund(&mut self, standing: Standing, cost: u64) {
        self.change(standing.queue_name(), |queue| {
            queue.last_number = queue.last_number.saturating_sub(standing.step(cost));
        });
    }

    /// Lets `work` change a queue, and keeps the heads in step with it.
    fn change(&mut self, name: QueueName, work: impl FnOnce(&mut Queue)) {
        let (priority, _) = name;
        let last_number = self.clocks.get(&priority).copied().unwrap_or(0);
        let new = Queue { last_number, was_served: false, steps: BTreeMap::new() };
        let queue = self.queues.entry(name).or_insert(new);
        if let Some(head) = queue.head(name) {
            self.heads.remove(&head);
        }
        work(queue);
        match queue.head(name) {
            Some(head) => _ = self.heads.insert(head),
            None => _ = self.queues.remove(&name),
        }
    }

    #[cfg(test)]
    pub(crate) fn tenants(&self) -> usize {
        self.queues.len()
    }
}
