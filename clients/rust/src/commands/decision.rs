//! The verdict on a take.

use crate::Reason;
use crate::wire::reply::words;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use weir_core::Wait;
use weir_core::command::take::RuleDetail;
use weir_core::command::take::packed::Unpacked;
use weir_core::limit::{self, Clause, PoolKind};

/// The verdict on a take or a peek.
///
/// For several keys it has the figures of the key that matters most: the one that refused with the
/// longest wait, or else the one with the fewest units left. A [chain](crate::Charge::rest) counts as
/// one key that has the sum of its units. [`parts`](Self::parts) has them all.
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// let decision = weir.take("user:1", "100/m").await?;
/// if !decision.allowed {
///     println!("{}: come back in {:?}", decision.reason, decision.retry_after);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use = "a take may be refused: look at `allowed`"]
pub struct Decision {
    /// Whether to go ahead.
    pub allowed: bool,
    /// Why.
    pub reason: Reason,
    /// Whether the client decided by itself, during an outage.
    pub degraded: bool,
    /// The capacity, or `None` if the limit is `off` or not known.
    pub limit: Option<u64>,
    /// The units left, or `None` if the limit is `off` or not known.
    pub remaining: Option<u64>,
    /// The wait until the same call would pass, or until a booked turn. Zero is "go now", and
    /// `None` is "waiting won't help".
    pub retry_after: Option<Duration>,
    /// The time until the limit is full, or `None` if time won't fill it.
    pub reset_after: Option<Duration>,
    /// The units that the caller may use.
    pub granted: u64,
    /// Where the limit came from, if the call asked for [`detail`](crate::Take::detail).
    pub source: Option<Source>,
    /// Whether its key pays what the key before it can't.
    pub(crate) is_rest: bool,
    /// Behind one pointer, so that the usual decision is small, and costs nothing to drop.
    pub(crate) lists: Option<Box<Lists>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Lists {
    pub rules: Vec<Rule>,
    pub parts: Vec<Decision>,
    /// The `@name` of the call's limit.
    pub name: Option<String>,
    /// The units that every rule had to have.
    pub needed: u64,
    /// The units that this very call is known to have charged.
    pub charged: u64,
}

/// One rule of a limit, as it stands after the call.
///
/// ```
/// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
/// for rule in weir.peek("user:1", "10/s and 1000/d").detail().await?.rules() {
///     println!("{}: {:?} left", rule.text, rule.remaining);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Rule {
    /// The rule in the server's spelling.
    pub text: String,
    /// The capacity, or `None` for `off`.
    pub limit: Option<u64>,
    /// The period, if the rule has one. For `calendar` it is the length of the present window.
    pub period: Option<Duration>,
    /// The units left, or `None` for `off`.
    pub remaining: Option<u64>,
    /// The time until `remaining` grows: zero if it is full, and `None` if time won't do it.
    pub next_after: Option<Duration>,
    /// The time until the rule is full, or `None` if time won't fill it.
    pub reset_after: Option<Duration>,
    /// The units that the call had to leave.
    pub(crate) reserve: u64,
}

words! {
    /// Where the limit in force came from.
    ///
    /// ```
    /// assert_eq!(weir_client::Source::Override.to_string(), "override");
    /// ```
    Source {
        /// The call's own text.
        Inline = "inline",
        /// A policy of the node.
        Node = "node",
        /// A shared policy.
        Shared = "shared",
        /// The key's override.
        Override = "override",
    }
}

impl Decision {
    /// The decision on each key, in the order of the call.
    ///
    /// ```
    /// # fn example(decision: weir_client::Decision) {
    /// let first_refusal = decision.parts().iter().position(|part| !part.allowed);
    /// # }
    /// ```
    pub fn parts(&self) -> &[Self] {
        let parts =
            self.lists.as_ref().map(|lists| &lists.parts[..]).filter(|parts| !parts.is_empty());
        parts.unwrap_or(std::slice::from_ref(self))
    }

    /// Each rule of the limit, if the call asked for [`detail`](crate::Take::detail). [`Rule`] has an
    /// example.
    pub fn rules(&self) -> &[Rule] {
        self.lists.as_ref().map_or(&[], |lists| &lists.rules)
    }

    /// The rule that refused, if the call asked for [`detail`](crate::Take::detail). Of several, it
    /// is the one that has more units last. A refusal that no rule caused, such as a suspension or
    /// an outage, has none.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// if let Some(rule) = weir.take("user:1", "10/s and 1000/d").detail().await?.refused_by() {
    ///     println!("over {}", rule.text);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn refused_by(&self) -> Option<&Rule> {
        let needed = self.lists.as_ref()?.needed;
        let did_refuse = |rule: &&Rule| match self.reason {
            Reason::Limited => rule.remaining < Some(needed.saturating_add(rule.reserve)),
            Reason::Never => rule.limit < Some(needed.saturating_add(rule.reserve)),
            Reason::Locked => rule.clause().is_some_and(|clause| clause.lockout.is_some()),
            _ => false,
        };
        let refusing = self.rules().iter().filter(|rule| rule.is_enforced()).filter(did_refuse);
        refusing.max_by_key(|rule| rule.next_after.unwrap_or(Duration::MAX))
    }

    pub(crate) fn lists_mut(&mut self) -> &mut Lists {
        self.lists.get_or_insert_default()
    }

    /// A grant that says nothing about its limit.
    #[inline]
    pub(crate) const fn grant(units: u64) -> Self {
        Self {
            allowed: true,
            reason: Reason::Ok,
            degraded: false,
            limit: None,
            remaining: None,
            retry_after: Some(Duration::ZERO),
            reset_after: None,
            granted: units,
            source: None,
            is_rest: false,
            lists: None,
        }
    }

    /// A refusal that says nothing about its limit.
    pub(crate) fn refusal(reason: Reason, retry_after: Option<Duration>) -> Self {
        Self { allowed: false, reason, retry_after, ..Self::grant(0) }
    }

    /// From one key's part of a packed reply.
    pub(crate) fn unpacked(packed: Unpacked, with_detail: bool) -> Self {
        let lists = || Lists {
            rules: packed.rules.iter().map(Rule::unpacked).collect(),
            ..Lists::default()
        };
        Self {
            allowed: !packed.reason.refuses(),
            reason: Reason::from_word(packed.reason.name()),
            limit: packed.units.map(|(limit, _)| limit),
            remaining: packed.units.map(|(_, remaining)| remaining),
            retry_after: duration(packed.wait),
            reset_after: duration(packed.reset),
            source: with_detail.then(|| Source::from_word(packed.source.into())),
            lists: with_detail.then(|| lists().into()),
            ..Self::grant(packed.granted)
        }
    }

    /// The same decision, with the waits that are left after `time` has passed.
    pub(crate) fn aged(mut self, time: Duration) -> Self {
        let rules = self.lists.iter_mut().flat_map(|lists| &mut lists.rules);
        let waits = rules.flat_map(|rule| [&mut rule.next_after, &mut rule.reset_after]);
        for wait in waits.chain([&mut self.retry_after, &mut self.reset_after]).flatten() {
            *wait = wait.saturating_sub(time);
        }
        self
    }
}

fn duration(wait: Wait) -> Option<Duration> {
    if let Wait::Ms(ms) = wait { Some(Duration::from_millis(ms)) } else { None }
}

impl Rule {
    pub(crate) fn unpacked(rule: &RuleDetail<&str>) -> Self {
        Self {
            text: rule.text.to_owned(),
            limit: Some(rule.limit),
            period: rule.period_ms.map(Duration::from_millis),
            remaining: Some(rule.remaining),
            next_after: duration(rule.next),
            reset_after: duration(rule.reset),
            reserve: 0,
        }
    }

    /// What its text means. `None` for a kind of rule that is newer than this client.
    pub(crate) fn clause(&self) -> Option<Arc<Clause>> {
        parse_once(&self.text)
    }

    /// Whether the rule can refuse: it is neither on trial nor unlimited.
    pub fn is_enforced(&self) -> bool {
        !self.clause().is_some_and(|clause| clause.shadow || clause.rule.is_unlimited())
    }

    /// Whether it counts slots, which go back when their holds end.
    pub fn is_concurrent(&self) -> bool {
        self.clause().is_some_and(|clause| clause.rule.pool_kind() == Some(PoolKind::Concurrent))
    }
}

/// Most programs see the same few rules in every reply, and parsing one costs more than the rest of it.
fn parse_once(text: &str) -> Option<Arc<Clause>> {
    const MOST_REMEMBERED: usize = 1_024;
    thread_local! {
        static PARSED: RefCell<HashMap<String, Option<Arc<Clause>>>> = RefCell::default();
    }
    PARSED.with_borrow_mut(|parsed| {
        if let Some(known) = parsed.get(text) {
            return known.clone();
        }
        if parsed.len() == MOST_REMEMBERED {
            parsed.clear();
        }
        let clause =
            limit::parse(text.as_bytes()).ok().and_then(|named| named.limit?.clauses.pop());
        parsed.entry(text.into()).or_insert(clause.map(Arc::new)).clone()
    })
}
