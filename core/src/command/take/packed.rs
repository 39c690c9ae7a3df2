//! PACKED: the reply with its details as one string, for Weir's own clients.
//!
//! The server spends about 270 instructions on each element of a reply, and a client as many to read
//! it. The string has a version, and then each key's decision. It is never stored, so it may change
//! with any release.

use super::decision::{Decision, RuleDetail};
use crate::format::wire::{Reader, Sink};
use crate::limit::MAX_RULES;
use crate::policy::Source;
use crate::{Reason, Wait};
use arrayvec::ArrayVec;

const VERSION: u8 = 1;
/// Stands for "never", or for a figure that there isn't.
const NONE: u64 = u64::MAX;

/// One key's decision, as [`Unpacker`] reads it. The fields are those of [`Decision`].
#[derive(Debug, PartialEq, Eq)]
pub struct Unpacked<'a> {
    pub reason: Reason,
    pub units: Option<(u64, u64)>,
    pub wait: Wait,
    pub reset: Wait,
    pub granted: u64,
    pub source: Source,
    pub rules: ArrayVec<RuleDetail<&'a str>, MAX_RULES>,
}

/// The decisions must have their details.
pub fn pack(decisions: &[Decision]) -> Vec<u8> {
    let mut out = Vec::with_capacity(256);
    out.byte(VERSION);
    for decision in decisions {
        let Some(detail) = &decision.detail else { continue };
        let (limit, remaining) = decision.units.unwrap_or((NONE, NONE));
        out.raw(&[decision.reason as u8, detail.source as u8, detail.rules.len() as u8]);
        let figures = [limit, remaining, ms(decision.wait), ms(decision.reset), decision.granted];
        out.raw(figures.map(u64::to_le_bytes).as_flattened());
        for rule in &detail.rules {
            let period_ms = rule.period_ms.unwrap_or(NONE);
            let figures = [rule.limit, period_ms, rule.remaining, ms(rule.next), ms(rule.reset)];
            out.raw(figures.map(u64::to_le_bytes).as_flattened());
            out.varint(rule.text.len() as u64).raw(rule.text.as_bytes());
        }
    }
    out
}

fn ms(wait: Wait) -> u64 {
    if let Wait::Ms(ms) = wait { ms } else { NONE }
}

fn wait(ms: u64) -> Wait {
    if ms == NONE { Wait::Never } else { Wait::Ms(ms) }
}

/// Reads the decisions of a packed reply in turn.
pub struct Unpacker<'a>(Reader<'a>);

impl<'a> Unpacker<'a> {
    /// `None` if another release has packed it.
    pub fn new(packed: &'a [u8]) -> Option<Self> {
        packed.strip_prefix(&[VERSION]).map(|rest| Self(Reader(rest)))
    }

    fn figures(&mut self) -> Option<[u64; 5]> {
        let figures: [[u8; 8]; 5] = self.0.raw(40)?.as_chunks().0.try_into().ok()?;
        Some(figures.map(u64::from_le_bytes))
    }

    fn rule(&mut self) -> Option<RuleDetail<&'a str>> {
        let [limit, period_ms, remaining, next_ms, reset_ms] = self.figures()?;
        Some(RuleDetail {
            text: str::from_utf8(self.0.counted()?).ok()?,
            limit,
            period_ms: Some(period_ms).filter(|ms| *ms != NONE),
            remaining,
            next: wait(next_ms),
            reset: wait(reset_ms),
        })
    }
}

/// It ends early if the bytes are damaged, so a reader checks that there is a decision for each key.
impl<'a> Iterator for Unpacker<'a> {
    type Item = Unpacked<'a>;

    fn next(&mut self) -> Option<Unpacked<'a>> {
        let [reason, source, rule_count] = self.0.array()?;
        let [limit, remaining, wait_ms, reset_ms, granted] = self.figures()?;
        let mut decision = Unpacked {
            reason: Reason::from_repr(reason.into())?,
            units: (limit != NONE).then_some((limit, remaining)),
            wait: wait(wait_ms),
            reset: wait(reset_ms),
            granted,
            source: Source::from_repr(source.into())?,
            rules: ArrayVec::new(),
        };
        for _ in 0..rule_count {
            decision.rules.try_push(self.rule()?).ok()?;
        }
        Some(decision)
    }
}
