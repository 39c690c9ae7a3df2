//! How a key stands, in plain words.

use super::{Found, Standing};
use crate::billing::{Billing, window_start};
use crate::controls::Control;
use crate::refusals::Refusals;
use crate::rule_use::RuleUse;
use crate::text::{self, count, counted, deadline, duration, printable};
use console::Alignment::{Left, Right};
use console::style;
use weir_client::Reason;

/// The windows of a history that a terminal shows.
const MOST_WINDOWS: usize = 12;

/// All that there is to say, with tables for a terminal.
pub fn report(key: &[u8], found: &Found, recent: &[Refusals]) -> Vec<String> {
    let mut parts = vec![sentences(key, found, recent).0, recent.iter().map(refusals).collect()];
    if let Found::Limit(standing) = found {
        parts.extend([
            rules(&standing.rules),
            circumstances(standing),
            credits(&standing.billing),
            holds(standing),
            history(&standing.billing),
            doubt(standing, recent),
        ]);
    }
    parts.retain(|lines| !lines.is_empty());
    parts.join(&String::new())
}

/// The verdict, and the remarks that need no table.
pub fn sentences(key: &[u8], found: &Found, recent: &[Refusals]) -> (Vec<String>, Vec<String>) {
    match found {
        Found::Nothing => (missing(key), Vec::new()),
        Found::Integer { value, ttl_ms } => (integer(key, value, *ttl_ms), Vec::new()),
        Found::Limit(standing) => {
            (verdict(key, standing), [circumstances(standing), doubt(standing, recent)].concat())
        }
    }
}

fn missing(key: &[u8]) -> Vec<String> {
    vec![
        format!("There is no key {} now.", text::key(key)),
        "Nothing is counted against it, and it is not suspended, so a rate or a quota would".into(),
        "allow it. Only stock and wallets are empty when their key is missing.".into(),
    ]
}

fn integer(key: &[u8], value: &str, ttl_ms: Option<u64>) -> Vec<String> {
    vec![
        format!("{} holds the number {}.", text::key(key), printable(value)),
        "It is a counter or a key of CL.THROTTLE, whose limit is only in the calls.".into(),
        ttl_ms.map_or("It never expires.".into(), |ms| format!("It expires {}.", deadline(ms))),
    ]
}

fn refusals(refusals: &Refusals) -> String {
    let times = counted(refusals.count(), "time");
    format!("It was refused {times}, at {}: {}.", refusals.when(), refusals.cause())
}

fn verdict(key: &[u8], standing: &Standing) -> Vec<String> {
    let (key, cost) = (text::key(key), count(standing.cost));
    let subject = if standing.cost == 1 { key } else { format!("A cost of {cost} on {key}") };
    let rules = printable(standing.refusing_rules.join(" and "));
    if !standing.is_refused() {
        let but = match standing.reason {
            Reason::Shadow => ", but a rule on trial would refuse it",
            _ if standing.rules.is_empty() && !standing.is_by_stored_rules => ": its limit is off",
            _ => "",
        };
        return vec![format!("{subject} is {} now{but}.", style("allowed").green().bold())];
    }
    let why = match standing.reason {
        Reason::Suspended => "it is suspended".into(),
        Reason::Locked => "it is locked out".into(),
        Reason::Missing => "it has no stock".into(),
        Reason::Busy => "it is busy clearing out expired holds".into(),
        Reason::Never => format!("that is more than fits in {rules}"),
        Reason::Limited if rules.is_empty() => "earlier callers wait for its units".into(),
        Reason::Limited => format!("too little is left of {rules}"),
        other => other.to_string(),
    };
    let waits_for_holds = standing.reason == Reason::Limited
        && standing.holds > 0
        && standing.rules.iter().any(|rule| {
            ["concurrent", "stock", "total", "wallet"]
                .iter()
                .any(|kind| rule.text.starts_with(kind))
        });
    let until = match standing.wait_ms {
        None => "Waiting won't help.".into(),
        Some(ms) if waits_for_holds => format!("The next hold expires {}.", deadline(ms)),
        Some(ms) => format!("It can pass {}.", deadline(ms)),
    };
    vec![format!("{subject} is {} now: {why}.", style("refused").red().bold()), until]
}

fn rules(rules: &[RuleUse]) -> Vec<String> {
    let rows = rules.iter().map(|rule| {
        let reset = match rule.reset_ms {
            None => "never".into(),
            Some(0) => "now".into(),
            Some(ms) => format!("in {}", duration(ms)),
        };
        let used = rule.used.map_or("?".into(), count);
        let left = if rule.is_unlimited() { rule.limit } else { rule.remaining };
        [printable(&rule.text), used, text::capacity(rule.limit), text::capacity(left), reset]
    });
    let columns =
        [("RULE", Left), ("USED", Right), ("LIMIT", Right), ("LEFT", Right), ("RESETS", Left)];
    if rules.is_empty() { Vec::new() } else { text::table(columns, &rows.collect::<Vec<_>>()) }
}

/// A sentence for each thing that the key has besides its counts.
fn circumstances(standing: &Standing) -> Vec<String> {
    let bars = [
        (standing.suspension.as_ref())
            .map(|it| format!("Its suspension {}.", ends(it.left_ms, "CL.RESUME"))),
        standing.locked_ms.map(|ms| {
            let remark = match standing.is_refused() {
                true => "CL.RESET lifts it",
                false => "Only an enforced rule with lockout heeds it",
            };
            format!("Its lock ends {}. {remark}.", deadline(ms))
        }),
    ];
    let extras = [
        (standing.billing.rolled_over > 0).then(|| {
            let units = counted(standing.billing.rolled_over, "unit");
            format!("Its limit includes {units} rolled over from earlier windows.")
        }),
        (standing.credit > 0).then(|| {
            format!("Its limit includes a credit of {}.", counted(standing.credit, "unit"))
        }),
        standing.sold.map(|sold| format!("It has sold {}.", counted(sold, "unit"))),
    ];
    let overrides = overrides(&standing.overrides);
    bars.into_iter().flatten().chain(overrides).chain(extras.into_iter().flatten()).collect()
}

fn ends(left_ms: Option<u64>, command: &str) -> String {
    match left_ms {
        Some(ms) => format!("ends {}", deadline(ms)),
        None => format!("lasts until {command} ends it"),
    }
}

/// In the order in which `CL.OVERRIDE DEL` deletes them.
fn overrides(overrides: &[Control]) -> Vec<String> {
    let mut overrides = Vec::from_iter(overrides);
    overrides.sort_by_key(|own| own.left_ms.unwrap_or(u64::MAX));
    let sentence = |own: &&Control| {
        let limit = printable(own.limit.as_deref().unwrap_or_default());
        format!("Its override, {limit}, {}.", ends(own.left_ms, "CL.OVERRIDE DEL"))
    };
    let mut lines = Vec::from_iter(overrides.iter().map(sentence));
    if lines.len() > 1 {
        lines.push("Each CL.OVERRIDE DEL ends one of them, in this order.".into());
    }
    lines
}

fn credits(billing: &Billing) -> Vec<String> {
    let sentence = |(units, left_ms): &(u64, u64)| {
        format!("A credit of {} expires {}.", counted(*units, "unit"), deadline(*left_ms))
    };
    billing.credits.iter().map(sentence).collect()
}

fn history(Billing { history, .. }: &Billing) -> Vec<String> {
    if history.is_empty() {
        return Vec::new();
    }
    let rows =
        history.iter().take(MOST_WINDOWS).map(|(ms, used)| [window_start(*ms), count(*used)]);
    let mut lines =
        text::table([("WINDOW FROM (UTC)", Left), ("USED", Right)], &Vec::from_iter(rows));
    if history.len() > MOST_WINDOWS {
        lines.push(format!("With --json, it shows all {} windows.", history.len()));
    }
    lines
}

fn holds(standing: &Standing) -> Vec<String> {
    if standing.holds == 0 {
        return Vec::new();
    }
    let (holds, units) = (counted(standing.holds, "hold"), counted(standing.held, "unit"));
    let is_all = standing.next_holds.len() as u64 == standing.holds;
    let which = if is_all { "" } else { " These expire first." };
    let rows = standing.next_holds.iter().map(|(id, units, left_ms)| {
        [text::key(id), count(*units), format!("in {}", duration(*left_ms))]
    });
    let columns = [("ID", Left), ("UNITS", Right), ("EXPIRES", Left)];
    let mut lines = text::table(columns, &rows.collect::<Vec<_>>());
    lines.insert(0, format!("It has {units} in {holds}.{which}"));
    lines
}

/// A key doesn't know that its calls have had another limit since their last grant.
fn doubt(standing: &Standing, recent: &[Refusals]) -> Vec<String> {
    if standing.is_by_stored_rules && standing.has_override_ended {
        return vec![
            "This goes by the rules of an override that has ended. To see how the key stands"
                .into(),
            "now, give the application's limit to weir-cli explain with --limit.".into(),
        ];
    }
    // A ban on a misspelt key succeeds, and would look here like one that works.
    let is_unused =
        !standing.has_stored_use && standing.rules.iter().all(|rule| rule.used == Some(0));
    if is_unused && standing.sold.is_none() && standing.credit == 0 && recent.is_empty() {
        return vec![
            "Nothing is counted under this key now. If the caller is active, check".into(),
            "that this is just the key that the application uses.".into(),
        ];
    }
    let is_refused_by_rule =
        matches!(standing.reason, Reason::Limited | Reason::Never | Reason::Locked);
    let may_mislead = is_refused_by_rule || standing.reason == Reason::Shadow || !recent.is_empty();
    if !standing.is_by_stored_rules || !may_mislead || standing.sold.is_some() {
        return Vec::new();
    }
    vec![
        "This goes by the rules that the key last stored. If the application's limit has".into(),
        "changed since, give it to weir-cli explain with --limit.".into(),
    ]
}
