//! `CL.TAKE`, `CL.PEEK`, `CL.MTAKE` and `CL.MPEEK`.
//!
//! All four take one route. `arguments.rs` reads the call, `judge.rs` gives each key's verdict,
//! `charge.rs` charges every key unless one refused, and `decision.rs` makes each key's reply.

mod arguments;
mod charge;
mod decision;
mod judge;
mod outlook;
mod rules;
mod trial;

pub use arguments::{Ahead, IdOptions, KeyRequest, Mode, Take, TakeOptions};
pub(super) use arguments::{MPEEK, MTAKE, PEEK, TAKE};
pub(super) use decision::Figures;
pub use decision::{Decision, Detail, Remedy, RuleDetail};

use super::{PerKey, Reply};
use crate::error::Result;
use crate::key::{Key, Snapshot, Transaction};
use crate::reason::Reason;
use crate::time::Wait;
use judge::{Ask, Judgement};
use rules::Verdict;

impl Take<'_> {
    #[inline(always)]
    pub(crate) fn decide(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        match &self.keys[..] {
            [request] if !self.is_batch => on.on_key(|key| {
                let ask = Ask::new(key, request, self)?;
                let judgement = judge::judge(key, &ask)?;
                conclude(key, &ask, &judgement, judgement.verdict.reason.refuses()).map(Reply::Take)
            }),
            _ => self.decide_batch(on),
        }
    }

    #[inline(never)]
    fn decide_batch(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        on.on_keys(|keys| {
            let mut judged = PerKey::new();
            for (place, (key, request)) in keys.iter_mut().zip(&self.keys).enumerate() {
                let ask = Ask::new(key, request, self).map_err(|error| error.at_key(place))?;
                let judgement = judge::judge(key, &ask).map_err(|error| error.at_key(place))?;
                judged.push((ask, judgement));
            }
            let repeats = judged.iter().filter(|(_, judgement)| judgement.is_repeat).count();
            if repeats != 0 && repeats != judged.len() {
                let conflict = Verdict::refusal(Reason::Conflict, Wait::Never);
                judged.iter_mut().for_each(|(_, judgement)| judgement.verdict = conflict);
            }
            let is_refused = judged.iter().any(|(_, judgement)| judgement.verdict.reason.refuses());
            let mut decisions = Box::<PerKey<_>>::default();
            for (place, (key, (ask, judgement))) in keys.iter_mut().zip(&judged).enumerate() {
                decisions.push(
                    conclude(key, ask, judgement, is_refused)
                        .map_err(|error| error.at_key(place))?,
                );
            }
            Ok(Reply::Takes(decisions))
        })
    }
}

/// Charges the key, unless this or another key `is_refused`, and gives its reply.
#[inline(always)]
fn conclude(key: &mut Key, ask: &Ask, judgement: &Judgement, is_refused: bool) -> Result<Decision> {
    let (mut granted, mut counted) = (0, 0);
    if !is_refused && ask.options.mode != Mode::Peek {
        granted = judgement.verdict.granted;
        if !judgement.is_repeat {
            counted = charge::charge(key, ask, judgement)?;
        }
    }
    decision::decision(key, ask, judgement, granted, counted)
}
