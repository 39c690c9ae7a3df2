//! Seeded simulations: the limiter on keys in memory, with a passed-in clock, against auditors
//! that keep the whole history and share no code with it.

#[cfg(test)]
mod auditor;
#[cfg(test)]
mod damage;
pub mod fuzz;
#[cfg(test)]
mod holds;
#[cfg(test)]
mod rules;
#[cfg(test)]
mod timelines;
mod world;

use world::World;
