//! `weir-cli explain`. This file finds out how a key stands, and `words.rs` says it.

mod words;

use crate::controls::Control;
use crate::{limits, text};
use anyhow::Context;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;
use weir_client::{Decision, Info, LimitInfo, Reason, Source, Weir};
use weir_core::limit::MAX_COUNT;

#[derive(clap::Args)]
pub struct Options {
    /// The key, as the application names it
    #[arg(value_name = "KEY")]
    name: OsString,
    /// The limit as the application writes it, such as '@api 100/m' [default: the key's last one]
    #[arg(long, value_name = "TEXT")]
    limit: Option<String>,
    /// The cost of the call to judge
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(..=MAX_COUNT))]
    cost: u64,
    /// Print an object
    #[arg(long)]
    json: bool,
}

/// How a limit's key stands. A time that is `None` has no end.
struct Standing {
    cost: u64,
    /// Whether the verdict is by the rules that the key last stored, for want of the calls' own.
    is_by_stored_rules: bool,
    /// What a call would be told now.
    reason: Reason,
    /// The rules that have too few units for it.
    refusing_rules: Vec<String>,
    wait_ms: Option<u64>,
    rules: Vec<RuleUse>,
    locked_ms: Option<u64>,
    suspension: Option<Control>,
    own_limit: Option<Control>,
    credit: u64,
    holds: u64,
    held: u64,
    /// The holds that end first: each one's id, units and milliseconds left.
    next_holds: Vec<(Vec<u8>, u64, u64)>,
    /// For stock.
    sold: Option<u64>,
}

struct RuleUse {
    text: String,
    limit: u64,
    /// `None` where a lock or a suspension hides it.
    used: Option<u64>,
    remaining: u64,
    reset_ms: Option<u64>,
}

pub async fn run(weir: &Weir, options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    let key = options.name.as_encoded_bytes();
    if let Some(text) = &options.limit {
        limits::parse(text)?;
        limits::oddities(text).iter().for_each(|oddity| text::warn(oddity));
    }
    let context = || format!("can't explain {}", text::key(key));
    let (object, lines) = match weir.info(key).await.with_context(context)? {
        None if options.limit.is_none() => (json!({ "type": "missing" }), words::missing(key)),
        Some(Info::Integer { value, ttl }) => {
            let (ttl_ms, value) = (ttl.map(ms), &value);
            let object = json!({ "type": "integer", "value": value, "ttl_ms": ttl_ms });
            (object, words::integer(key, value, ttl_ms))
        }
        found => {
            let info = if let Some(Info::Limit(info)) = &found { Some(info) } else { None };
            let standing = Standing::of(weir, key, info, options).await.with_context(context)?;
            let mut object = standing.json();
            object["type"] = if info.is_some() { "limit" } else { "missing" }.into();
            (object, words::standing(key, &standing))
        }
    };
    let report =
        if options.json { text::json(&text::with_key(key, object)) } else { lines.join("\n") };
    Ok(writeln!(out, "{report}")?)
}

fn ms(time: Duration) -> u64 {
    time.as_millis() as u64
}

impl Standing {
    /// `info` is `None` for a key that doesn't exist.
    async fn of(
        weir: &Weir,
        key: &[u8],
        info: Option<&LimitInfo>,
        options: &Options,
    ) -> anyhow::Result<Self> {
        let limit = options.limit.as_ref().or(info.map(|info| &info.rule)).context("no limit")?;
        let peek = weir.peek(key, limit).cost(options.cost).detail().await?;
        let mut standing = Self {
            cost: options.cost,
            is_by_stored_rules: options.limit.is_none() && peek.source != Some(Source::Override),
            reason: peek.reason,
            refusing_rules: Vec::new(),
            wait_ms: if peek.allowed { Some(0) } else { peek.retry_after.map(ms) },
            rules: Vec::new(),
            locked_ms: info.and_then(|info| info.locked_for).map(ms),
            suspension: info.and_then(Control::suspension_of),
            own_limit: info.and_then(Control::override_of),
            credit: info.and_then(|info| info.field("credit")).unwrap_or(0),
            holds: info.map_or(0, |info| info.holds),
            held: info.map_or(0, |info| info.held),
            next_holds: info.and_then(|info| info.field("next_holds")).unwrap_or_default(),
            sold: info.and_then(|info| info.field("sold")),
        };
        // A key doesn't store `lockout=`, and a peek without that option passes over the lock.
        if let Some(locked_ms) = standing.locked_ms.filter(|_| standing.is_by_stored_rules) {
            standing.wait_ms = standing.wait_ms.map(|wait_ms| wait_ms.max(locked_ms));
            if !matches!(standing.reason, Reason::Suspended | Reason::Never) {
                standing.reason = Reason::Locked;
            }
        }
        standing.rules = RuleUse::of_each(&peek, info);
        if matches!(standing.reason, Reason::Limited | Reason::Never) {
            let rules = standing.rules.iter().zip(peek.rules());
            let enforced = rules.filter(|(_, judged)| judged.is_enforced()).map(|(rule, _)| rule);
            let room = |rule: &RuleUse| match standing.reason {
                Reason::Never => rule.limit,
                _ => rule.remaining,
            };
            let short = enforced.filter(|rule| room(rule) < options.cost);
            standing.refusing_rules = short.map(|rule| rule.text.clone()).collect();
        }
        Ok(standing)
    }

    fn is_refused(&self) -> bool {
        !matches!(self.reason, Reason::Ok | Reason::Shadow)
    }

    fn json(&self) -> Value {
        let rules = self.rules.iter().map(|rule| {
            let RuleUse { text, limit, used, remaining, reset_ms } = rule;
            json!({ "rule": text, "limit": limit, "used": used, "remaining": remaining, "reset_ms": reset_ms })
        });
        let next_holds = self.next_holds.iter().map(|(id, units, left_ms)| {
            json!({ "id": text::key(id), "units": units, "ends_in_ms": left_ms })
        });
        json!({
            "refused": self.is_refused(),
            "reason": self.reason.to_string(),
            "refusing_rules": self.refusing_rules,
            "wait_ms": self.wait_ms,
            "rules": rules.collect::<Vec<_>>(),
            "locked_ms": self.locked_ms.unwrap_or(0),
            "suspension": self.suspension.as_ref().map(Control::json),
            "override": self.own_limit.as_ref().map(Control::json),
            "credit": self.credit,
            "holds": self.holds,
            "held": self.held,
            "next_holds": next_holds.collect::<Vec<_>>(),
            "sold": self.sold,
        })
    }
}

impl RuleUse {
    /// A peek names the rules that would judge a call. It shows no debt, and no use at all while the
    /// key is shut, so the figures are those of `CL.INFO` where that has the same rule.
    fn of_each(peek: &Decision, info: Option<&LimitInfo>) -> Vec<Self> {
        let stored = info.map(Self::stored).unwrap_or_default();
        let is_shut = matches!(peek.reason, Reason::Suspended | Reason::Locked);
        let clause_of = |text: &str| limits::parse(text).ok()??.clauses.pop();
        let rules = peek.rules().iter().map(|rule| {
            let judged = clause_of(&rule.text);
            let candidates = stored.iter().filter_map(|own| Some((own, clause_of(&own.text)?)));
            let same = candidates
                .filter(|(_, clause)| judged.as_ref().is_some_and(|it| it.rule == clause.rule))
                .max_by_key(|(_, clause)| clause.shadow != rule.is_enforced())
                .map(|(own, _)| own);
            let (limit, remaining) = (rule.limit.unwrap_or(0), rule.remaining.unwrap_or(0));
            let from_peek = Self {
                text: rule.text.clone(),
                limit,
                used: (!is_shut).then(|| limit.saturating_sub(remaining)),
                remaining,
                reset_ms: rule.reset_after.map(ms),
            };
            same.map_or_else(|| from_peek, |same| Self { text: rule.text.clone(), ..*same })
        });
        rules.collect()
    }

    fn stored(info: &LimitInfo) -> Vec<Self> {
        let rules = info.rules.iter().map(|rule| Self {
            text: rule.text.clone(),
            limit: rule.limit.unwrap_or(0),
            used: Some(rule.used),
            remaining: rule.remaining.unwrap_or(0),
            reset_ms: rule.reset_after.map(ms),
        });
        rules.collect()
    }
}
