//! One key's state, and the decisions on it. Nothing here touches a server or reads a clock: a
//! [`Limiter`] is loaded, worked on in memory, and then either stored or dropped. Each file adds one
//! job to it, and all of them change it only through `Tracked`.

mod after_override;
mod bookings;
mod change;
mod charge;
mod clean_up;
mod controls;
mod credit;
mod decision;
mod endings;
mod inspect;
mod lifetime;
mod limiter;
mod locks;
mod new_rule;
mod refunds;
mod remembering;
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
pub use request::{
    Ahead, CallLimit, DEFAULT_KEEP_MS, IdOptions, KeyRequest, Mode, Source, TakeOptions,
};
pub use take::{take, take_all};
