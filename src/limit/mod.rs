//! Limits: their grammar, their rules and their options.

mod calendar;
pub mod duration;
mod fixed;
mod gcra;
mod grammar;
mod lockout;
mod meter;
mod name;
mod options;
mod pool;
mod rule;
mod scanner;
mod sliding;
mod warmup;
mod window;
mod zone;

pub use grammar::{Named, parse};
pub use lockout::Lock;
pub use meter::Meter;
pub use name::Name;
pub use options::Limit;
pub use pool::Pool;
pub use rule::{Charge, MAX_COUNT, MAX_USED};
pub use warmup::Ramp;
