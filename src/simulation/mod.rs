//! Seeded simulations: the engine on keys in memory, with a passed-in clock, against auditors
//! that keep the whole history and share no code with it.

#[cfg(test)]
mod auditor;
#[cfg(test)]
mod bookings;
#[cfg(test)]
mod changes;
#[cfg(test)]
mod controls;
#[cfg(test)]
mod crowds;
#[cfg(test)]
mod damage;
pub mod fuzz;
#[cfg(test)]
mod holds;
#[cfg(test)]
mod line;
#[cfg(test)]
mod rules;
#[cfg(test)]
mod several;
#[cfg(test)]
mod timelines;
mod world;

use world::World;
