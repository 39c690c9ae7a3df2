//! `CL.TAKE`, `CL.PEEK`, `CL.MTAKE` and `CL.MPEEK`.
//!
//! All four take one route, and each file imports only from those above it in this list:
//!
//! | File | Its step |
//! | --- | --- |
//! | `sharing.rs`, `request.rs`, `arguments.rs` | What the call asks for, and how its words say that |
//! | `verdict.rs`, `ask.rs` | The question that is put to one key, and the form of its answer |
//! | `rules.rs`, `trial.rs`, `repeat.rs`, `chain.rs` | What the rules, a known id and a chain say |
//! | `judge.rs` | Each key's verdict, from those |
//! | `outlook.rs` | Corrects a refusal's wait, where an override ends before it |
//! | `amend.rs`, `charge.rs` | Charges every key, unless one has refused |
//! | `decision.rs`, `packed.rs` | Each key's reply, and the same as one string |
//! | `route.rs` | Goes through these steps |
//! | `usual.rs`, `lateness.rs` | A short cut past them, and a waiter's way into them |

mod amend;
mod arguments;
mod ask;
mod chain;
mod charge;
mod decision;
mod judge;
mod lateness;
mod outlook;
pub mod packed;
mod repeat;
mod request;
mod route;
mod rules;
pub mod sharing;
mod trial;
mod usual;
mod verdict;

pub(super) use arguments::{FORM, read_form};
pub use arguments::{MPEEK, MTAKE, PEEK, TAKE};
pub use decision::{Decision, Detail, Remedy, RuleDetail};
pub(super) use decision::{Figures, standing};
pub use request::{Ahead, Form, IdOptions, KeyRequest, Mode, Take, TakeOptions};
pub use sharing::{LEAVE, Reserve};

use super::Reply;
use crate::Result;
use crate::key::{Snapshot, Transaction};

impl Take<'_> {
    #[inline(always)]
    pub(crate) fn decide(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        match self.waiting_since {
            Some(since) => lateness::decide(self, since, on),
            None => match usual::decide(self, on) {
                Some(reply) => Ok(reply),
                None => route::decide(self, on),
            },
        }
    }
}
