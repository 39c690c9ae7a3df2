//! What a take gives when no server can decide.

use crate::commands::take::Options;
use crate::fallback::Fallback;
use crate::{Charge, Decision, Error, Reason, Result};
use std::time::Duration;

/// What a refusal during an outage tells its caller to wait.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What a take, a peek or a throttle gives during an outage. Such a decision is `degraded`.
///
/// Stock and holds never fail open: `Allow` and `Local` refuse them.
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

/// What the call that failed was for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Take,
    Peek,
    Hold,
    /// The middleware's hold, which fails open as a take does.
    Request,
}

pub enum Outages {
    Raise,
    Allow,
    Refuse,
    Local(Box<Fallback>),
}

impl Outages {
    pub fn new(on_error: OnError) -> Result<Self> {
        Ok(match on_error {
            OnError::Raise => Self::Raise,
            OnError::Allow => Self::Allow,
            OnError::Refuse => Self::Refuse,
            OnError::Local { share } if share > 0.0 && share <= 1.0 => {
                Self::Local(Box::new(Fallback::new(share)))
            }
            OnError::Local { share } => {
                return Err(Error::Invalid(format!(
                    "the share must be over 0 and at most 1: {share}"
                )));
            }
        })
    }

    /// Whether takes must ask for `DETAIL`, so that the rules are known when an outage comes.
    pub fn need_rules(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    /// Learns from the server's decisions, and stands in for the server if it gave none.
    pub fn cover(
        &self,
        result: Result<Decision>,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Decision> {
        match (result, self) {
            (Ok(decision), Self::Local(local)) => {
                local.learn(charges, decision.parts());
                Ok(decision)
            }
            (Err(Error::Unavailable(_)), Self::Allow | Self::Refuse | Self::Local(_)) => {
                let mut parts = self.decide(charges, options, purpose)?;
                for part in &mut parts {
                    part.degraded = true;
                    part.granted *= u64::from(purpose != Purpose::Peek);
                }
                Ok(Decision::of_all(parts))
            }
            (result, _) => result,
        }
    }

    /// Undoes a degraded grant, when another key of its call has refused.
    pub fn give_back(&self, key: &[u8], id: &[u8]) {
        if let Self::Local(local) = self {
            local.give_back(key, id);
        }
    }

    fn decide(
        &self,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Vec<Decision>> {
        let may_allow = purpose != Purpose::Hold && !charges.iter().any(Charge::is_on_stock);
        let allow = |charge: &Charge| Decision {
            reason: Reason::Unavailable,
            ..Decision::grant(charge.cost.units().unwrap_or(0))
        };
        let decisions = match self {
            Self::Allow if may_allow => Some(charges.iter().map(allow).collect()),
            Self::Local(local) if may_allow => local.decide(charges, options, purpose)?,
            _ => None,
        };
        let refusal = Decision::refusal(Reason::Unavailable, Some(RETRY_AFTER));
        Ok(decisions.unwrap_or_else(|| vec![refusal; charges.len()]))
    }
}
