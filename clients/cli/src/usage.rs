//! `weir-cli usage`.

use crate::billing::Billing;
use crate::controls::Control;
use crate::rule_use::{RuleUse, has_override_ended, is_locked_out, whole_text};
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
    /// The keys with an override at which the user may not peek.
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
            "Keys that may show a limit from before their override changed, since this user may not run CL.PEEK: {count}"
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
        let keys = batch.into_iter().map(async |(key, info)| match info {
            Ok(Info::Limit(info)) => {
                let rules = RuleUse::in_force(weir, &key, &info).await;
                Some((key, info, rules))
            }
            _ => None,
        });
        for found in join_all(keys).await {
            let Some((key, info, rules)) = found else {
                self.others += 1;
                continue;
            };
            let rules = match rules {
                Err(Error::Denied(_)) => {
                    self.denied += 1;
                    RuleUse::stored(&info)
                }
                // The key has become something else since the scan.
                Err(Error::Command(_)) => continue,
                other => other?,
            };
            match Row::of(&info, rules) {
                Some(row) if row.percent >= over => _ = self.rows.insert(key, row),
                Some(_) => {}
                None => self.others += 1,
            }
        }
        Ok(())
    }
}

fn why_shut(info: &LimitInfo) -> Option<&'static str> {
    let suspended = info.field::<i64>("suspended_ms").map(|_| "suspended");
    suspended.or(is_locked_out(info).then_some("locked"))
}

/// A few words for each thing that a key has besides its counts.
pub fn notes_on(info: &LimitInfo) -> Vec<String> {
    let own_limit = Control::override_of(info).and_then(|control| control.limit);
    let own_limit = own_limit.map(|limit| format!("override {}", text::printable(limit)));
    let ended = has_override_ended(info).then(|| "from an override that has ended".into());
    let controls = why_shut(info).map(String::from).into_iter().chain(own_limit).chain(ended);
    controls.chain(Billing::of(info).notes()).collect()
}

impl Row {
    fn of(info: &LimitInfo, rules: Vec<RuleUse>) -> Option<Self> {
        let rule = whole_text(&rules);
        let quota = RuleUse::quota_among(rules)?;
        let used = quota.used.unwrap_or(info.used);
        let remaining = if why_shut(info).is_some() { 0 } else { quota.remaining };
        // A key that is shut, or whose limit is 0, has no room whatever it has used.
        let share = used as f64 * 100.0 / quota.limit.max(1) as f64;
        Some(Self {
            percent: if remaining == 0 { share.max(100.0) } else { share },
            used,
            limit: quota.limit,
            remaining,
            reset_after: quota.reset_ms.map(Duration::from_millis),
            rule,
            notes: notes_on(info),
            own_limit: Control::override_of(info).and_then(|control| control.limit),
            billing: Billing::of(info),
        })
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
