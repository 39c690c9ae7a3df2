//! `weir-cli usage`.

use crate::billing::Billing;
use crate::controls::Control;
use crate::scan::{Batch, scan};
use crate::text;
use console::Alignment::{Left, Right};
use futures_util::future::join_all;
use indicatif::FormattedDuration;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::time::Duration;
use weir_client::{Error, Info, LimitInfo, Node, Weir};

#[derive(clap::Args)]
pub struct Options {
    /// The keys to look at, as SCAN matches them, such as 'user:*'
    pattern: OsString,
    /// Leave out the keys that have used less of their quota than this
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    over: f64,
    /// Print a list of rows
    #[arg(long)]
    json: bool,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("give a number of 0 or more, such as 80")
}

struct Row {
    percent: f64,
    used: u64,
    limit: u64,
    remaining: u64,
    reset_after: Option<Duration>,
    rule: String,
    notes: Vec<String>,
    own_limit: Option<String>,
    billing: Billing,
}

/// What a scan found. A key that comes twice, as it may from SCAN, is kept once.
#[derive(Default)]
struct Found {
    rows: BTreeMap<Vec<u8>, Row>,
    /// The keys that have no quota: counters, those that are `off`, and those that aren't Weir's.
    others: u64,
    /// The keys with several rules whose longest the user may not look at.
    denied: u64,
}

pub async fn run(
    weir: &Weir,
    nodes: &[Node],
    options: &Options,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let gather = async |found: &mut Found, batch| found.add(weir, batch, options.over).await;
    let mut all = Found::default();
    for mut found in scan(weir, nodes, &options.pattern, gather).await? {
        all.rows.append(&mut found.rows);
        all.others += found.others;
        all.denied += found.denied;
    }
    if all.denied > 0 {
        let count = text::count(all.denied);
        eprintln!(
            "Keys that show their tightest rule and not their longest, since this user may not run CL.PEEK: {count}"
        );
    }
    if all.others > 0 {
        eprintln!("Keys that match but have no quota to show: {}", text::count(all.others));
    }
    let mut rows: Vec<_> = all.rows.into_iter().collect();
    rows.sort_by(|(_, a), (_, b)| b.percent.total_cmp(&a.percent));
    let mut out = BufWriter::new(out);
    if options.json {
        writeln!(out, "{}", text::json_list(rows.iter().map(|(key, row)| row.json(key))))?;
    } else {
        let columns = [
            ("FULL", Right),
            ("USED", Right),
            ("LIMIT", Right),
            ("RESET", Right),
            ("KEY", Left),
            ("RULE", Left),
        ];
        let rows: Vec<_> = rows.iter().map(|(key, row)| row.cells(key)).collect();
        writeln!(out, "{}", text::table(columns, &rows).join("\n"))?;
    }
    Ok(out.flush()?)
}

impl Found {
    /// Keeps the rows of the keys that have used at least `over` percent.
    async fn add(&mut self, weir: &Weir, batch: Batch, over: f64) -> Result<(), Error> {
        let rows = batch.into_iter().map(async |(key, info)| {
            let Ok(Info::Limit(mut info)) = info else { return (key, None, Ok(())) };
            let looked_up = use_longest_rule(weir, &key, &mut info).await;
            (key, Row::of(info), looked_up)
        });
        for (key, row, looked_up) in join_all(rows).await {
            match looked_up {
                Err(Error::Denied(_)) => self.denied += 1,
                // The key has become something else since the scan.
                Err(Error::Command(_)) => continue,
                other => other?,
            }
            match row {
                Some(row) if row.percent >= over => _ = self.rows.insert(key, row),
                Some(_) => {}
                None => self.others += 1,
            }
        }
        Ok(())
    }
}

/// `CL.INFO` has the figures of the rule with the fewest units left, such as a rate a second. A key's
/// quota is its longest rule, so this puts that rule's figures in their place.
async fn use_longest_rule(weir: &Weir, key: &[u8], info: &mut LimitInfo) -> Result<(), Error> {
    // A key that is shut has no room under any rule, and a peek would not tell what it has used.
    if why_shut(info).is_some() || !info.rule.contains(" and ") {
        return Ok(());
    }
    let peek = weir.peek(key, &info.rule).cost(0).detail().await?;
    let Some(longest) = peek.quota() else { return Ok(()) };
    // If it is the same rule, `used` is better as it is, since it shows a debt too.
    if (longest.limit, longest.remaining) != (info.limit, info.remaining) {
        info.used = longest.limit.unwrap_or(0).saturating_sub(longest.remaining.unwrap_or(0));
        info.remaining = longest.remaining;
        (info.limit, info.reset_after) = (longest.limit, longest.reset_after);
    }
    Ok(())
}

fn why_shut(info: &LimitInfo) -> Option<&'static str> {
    let suspended = info.field::<i64>("suspended_ms").map(|_| "suspended");
    suspended.or(info.locked_for.map(|_| "locked"))
}

/// A few words for each thing that a key has besides its counts.
pub fn notes_on(info: &LimitInfo) -> Vec<String> {
    let own_limit = Control::override_of(info).and_then(|control| control.limit);
    let own_limit = own_limit.map(|limit| format!("override {}", text::printable(limit)));
    let controls = why_shut(info).map(String::from).into_iter().chain(own_limit);
    controls.chain(Billing::of(info).notes()).collect()
}

impl Row {
    fn of(info: LimitInfo) -> Option<Self> {
        let notes = notes_on(&info);
        let own_limit = Control::override_of(&info).and_then(|control| control.limit);
        let billing = Billing::of(&info);
        let LimitInfo { rule, limit, used, remaining, reset_after, .. } = info;
        let (limit, remaining) = (limit?, remaining?);
        // A key that is locked, or whose limit is 0, has no room whatever it has used.
        let share = used as f64 * 100.0 / limit.max(1) as f64;
        let percent = if remaining == 0 { share.max(100.0) } else { share };
        Some(Self { percent, used, limit, remaining, reset_after, rule, notes, own_limit, billing })
    }

    fn cells(&self, key: &[u8]) -> [String; 6] {
        let reset = self
            .reset_after
            .map(|time| FormattedDuration(time + Duration::from_millis(999)).to_string());
        [
            // Rounding down keeps 100% for the keys that are really full.
            format!("{}%", self.percent.floor()),
            text::count(self.used),
            text::capacity(self.limit),
            reset.unwrap_or("never".into()),
            text::key(key),
            match &self.notes[..] {
                [] => text::printable(&self.rule),
                notes => format!("{} ({})", text::printable(&self.rule), notes.join("; ")),
            },
        ]
    }

    fn json(&self, key: &[u8]) -> Value {
        let mut row = json!({
            "percent": self.percent,
            "used": self.used,
            "limit": self.limit,
            "remaining": self.remaining,
            "reset_ms": self.reset_after.map(|time| time.as_millis() as u64),
            "rule": self.rule,
            "override": self.own_limit,
        });
        self.billing.add_to(&mut row);
        text::with_key(key, row)
    }
}
