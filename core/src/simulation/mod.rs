//! Seeded simulations: the engine on keys in memory, with a passed-in clock, against auditors
//! that keep the whole history and share no code with it.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a panic is how they fail")]

#[cfg(test)]
mod amends;
pub mod auditor;
#[cfg(test)]
mod billing;
#[cfg(test)]
mod bookings;
#[cfg(test)]
mod chains;
#[cfg(test)]
mod changes;
#[cfg(test)]
mod controls;
#[cfg(test)]
mod crowds;
#[cfg(test)]
mod damage;
#[cfg(test)]
mod fairness;
pub mod fuzz;
#[cfg(test)]
mod hindsight;
#[cfg(test)]
mod holds;
#[cfg(test)]
mod money;
#[cfg(test)]
mod rules;
#[cfg(test)]
mod several;
mod shorthand;
pub mod testing;
#[cfg(test)]
mod timelines;
mod world;

pub use crate::command::endings::Ending;
pub use world::World;

thread_local! {
    /// Whether this thread has changed stored bytes behind the engine's back, so that the invariants
    /// on stored figures need not hold.
    pub static IS_FORGED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}
