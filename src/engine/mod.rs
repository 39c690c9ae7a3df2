//! One key's state, and the decisions on it. Nothing here touches a server or reads a clock: a
//! [`Limiter`] is loaded, worked on in memory, and then either stored or dropped.

mod bookings;
mod change;
mod clean_up;
mod controls;
mod decision;
mod endings;
mod inspect;
mod lifetime;
mod limiter;
mod locks;
mod new_rule;
mod refunds;
mod request;
mod stock;
mod take;
mod tracked;
mod usual;
mod verdict;

pub use clean_up::Backlog;
pub use decision::{Decision, Detail};
pub use endings::{Ending, end_holds};
pub use inspect::{IdReport, Report};
pub use lifetime::Lifetime;
pub use limiter::Limiter;
pub use request::{Ahead, Ask, Asked, DEFAULT_KEEP_MS, IdTerms, Mode, Source, Terms};
pub use take::{take, take_all};
