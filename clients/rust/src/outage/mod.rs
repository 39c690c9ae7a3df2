//! What a take gives when no server can decide, or the server can't store the result.

mod fallback;
pub mod refusals;
mod reports;

use crate::commands::options::{Options, Purpose};
use crate::outage::fallback::Fallback;
use crate::seldom::Seldom;
use crate::{Charge, Cost, Decision, Error, Reason, Result};
use std::sync::OnceLock;
use std::time::Duration;

/// What a refusal during an outage tells its caller to wait.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What a take, a peek or a throttle gives during an outage. Such a decision is `degraded`.
///
/// Stock and holds never fail open: `Allow` and `Local` refuse them.
///
/// A full server is no outage, since a flood can fill it. Unless the choice is `Refuse`, the process
/// itself limits the keys that such a server has no room for, as `Local` does.
///
/// ```
/// # use weir_client::{OnError, Weir};
/// // Each of four processes allows a quarter of the limit by itself.
/// let weir = Weir::builder("redis://localhost").on_error(OnError::Local { share: 0.25 }).build()?;
/// # Ok::<(), weir_client::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnError {
    /// Return [`Error::Unavailable`].
    Raise,
    /// Allow the call.
    Allow,
    /// Refuse the call.
    Refuse,
    /// Limit each key within this process, by the rules that the server last reported for the
    /// limit, or else by the limit's own text. A bare `@name` that it never reported on is refused.
    Local {
        /// The part of each rule that this process may grant: over 0, and at most 1.
        share: f64,
    },
}

/// Two choices beside [`OnError`], which the builder explains.
#[derive(Clone, Copy, Default)]
pub struct Leniency {
    pub allows_unknown_names: bool,
    pub refuses_when_overloaded: bool,
}

pub struct Outages {
    on_error: OnError,
    leniency: Leniency,
    /// Most clients never need it.
    local: OnceLock<Fallback>,
    fullness: Seldom,
}

impl Outages {
    pub fn new(on_error: OnError, leniency: Leniency) -> Result<Self> {
        if let OnError::Local { share } = on_error
            && !(share > 0.0 && share <= 1.0)
        {
            return Err(Error::Invalid(format!("the share must be over 0 and at most 1: {share}")));
        }
        Ok(Self { on_error, leniency, local: OnceLock::new(), fullness: Seldom::new() })
    }

    fn local(&self) -> &Fallback {
        let share = if let OnError::Local { share } = self.on_error { share } else { 1.0 };
        self.local.get_or_init(|| Fallback::new(share, self.leniency.allows_unknown_names))
    }

    pub fn dropped_keys(&self) -> u64 {
        self.local.get().map_or(0, Fallback::dropped_keys)
    }

    fn are_local(&self) -> bool {
        matches!(self.on_error, OnError::Local { .. })
    }

    /// Whether a take must ask for `DETAIL`, so that its rules are known when an outage comes.
    pub fn need_rules_of(&self, charges: &[Charge]) -> bool {
        self.are_local() && self.local().reports.are_lacking_for(charges)
    }

    /// Notes the rules that the server has reported.
    pub fn learn(&self, charges: &[Charge], decision: &Decision) {
        self.local().reports.note(charges, decision.parts());
    }

    /// Learns from the server's decisions, and stands in for the server if it gave none.
    pub fn cover(
        &self,
        result: Result<Decision>,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Decision> {
        let stand_in = match &result {
            Ok(decision) if self.are_local() => {
                self.learn(charges, decision);
                return result;
            }
            Ok(_) => return result,
            // A refusal would promise that the old hold stands, which nobody knows.
            Err(_) if options.amend => return result,
            Err(error) => self.stand_in(error, charges, purpose),
        };
        if stand_in == OnError::Raise {
            return result;
        }
        let mut parts = self.decide(stand_in, charges, options, purpose)?;
        for (part, charge) in parts.iter_mut().zip(charges) {
            part.is_rest = charge.cost == Cost::Rest;
            part.degraded = true;
            part.granted *= u64::from(purpose != Purpose::Peek);
        }
        Ok(Decision::of_all(parts))
    }

    /// What is to become of a call that failed with `error`.
    fn stand_in(&self, error: &Error, charges: &[Charge], purpose: Purpose) -> OnError {
        let is_guarded = purpose == Purpose::Hold || charges.iter().any(Charge::is_on_stock);
        let closed = if self.on_error == OnError::Raise { OnError::Raise } else { OnError::Refuse };
        match error {
            Error::Unavailable(_) if is_guarded => closed,
            Error::Unavailable(_) => self.on_error,
            Error::Overloaded(_) if self.leniency.refuses_when_overloaded => closed,
            Error::Full(_) => {
                let has_wallet = charges.iter().any(|charge| charge.has_word("wallet"));
                if is_guarded || has_wallet || self.on_error == OnError::Refuse {
                    self.fullness.warn(format_args!("calls that need room fail, since {error}"));
                    return closed;
                }
                self.fullness.warn(format_args!("this process limits new keys, since {error}"));
                OnError::Local { share: 1.0 }
            }
            _ => OnError::Raise,
        }
    }

    /// Undoes a degraded grant of `units`, when another key of its call has refused.
    pub fn give_back(&self, charge: &Charge, units: u64) {
        self.local.get().inspect(|local| local.give_back(charge, units));
    }

    /// The same for a grant that was made under `id`.
    pub fn give_back_by_id(&self, key: &[u8], id: &[u8]) {
        self.local.get().inspect(|local| local.give_back_by_id(key, id));
    }

    fn decide(
        &self,
        stand_in: OnError,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Vec<Decision>> {
        let allow = |charge: &Charge| Decision {
            reason: Reason::Unavailable,
            ..Decision::grant(charge.cost.units().unwrap_or(0))
        };
        let decisions = match stand_in {
            OnError::Allow => Some(charges.iter().map(allow).collect()),
            OnError::Local { .. } => self.local().decide(charges, options, purpose)?,
            OnError::Raise | OnError::Refuse => None,
        };
        let refusal = Decision::refusal(Reason::Unavailable, Some(RETRY_AFTER));
        Ok(decisions.unwrap_or_else(|| vec![refusal; charges.len()]))
    }
}
