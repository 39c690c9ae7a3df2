//! Limit text, as people write it, to a [`super::Limit`].

mod amount;
pub mod duration;
mod grammar;
mod name;
mod options;
mod rate;
mod scanner;
#[cfg(test)]
mod tests;

pub(super) use amount::read_factor;
pub use grammar::{Named, parse};
pub use name::Name;
