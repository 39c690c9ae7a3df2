//! `weir-cli stats`.

use crate::survey::Survey;
use crate::{reasons, text};
use console::Alignment::{Left, Right};
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Write;
use weir_client::{Node, Tally};

#[derive(clap::Args)]
pub struct Options {
    /// Show why the calls were refused
    #[arg(long)]
    reasons: bool,
    /// Print an object by name
    #[arg(long)]
    json: bool,
}

pub type Tallies = BTreeMap<String, Tally>;

/// Replicas are asked too: one that was a primary before a failover has counts of its own.
pub async fn run(nodes: &[Node], options: &Options, out: &mut impl Write) -> anyhow::Result<()> {
    if options.reasons {
        return reasons::run(nodes, options.json, out).await;
    }
    let survey = Survey::of(nodes, Node::stats).await;
    survey.report_gaps()?;
    let sums = sum(survey.answers.into_iter().flat_map(|(_, tallies)| tallies));
    if options.json {
        let rows = sums.into_iter().map(|(name, Tally { allowed, refused, shadowed, units })| {
            (name, json!({ "allowed": allowed, "refused": refused, "shadowed": shadowed, "units": units }))
        });
        return Ok(writeln!(out, "{}", text::json(&rows.collect()))?);
    }
    let rows = sums.iter().map(|(name, tally)| {
        let [allowed, refused, shadowed, units] = figures(tally).map(text::count);
        [text::printable(name), allowed, refused, shadowed, units]
    });
    let columns = [
        ("NAME", Left),
        ("ALLOWED", Right),
        ("REFUSED", Right),
        ("SHADOWED", Right),
        ("UNITS", Right),
    ];
    Ok(writeln!(out, "{}", text::table(columns, &rows.collect::<Vec<_>>()).join("\n"))?)
}

pub fn figures(tally: &Tally) -> [u64; 4] {
    [tally.allowed, tally.refused, tally.shadowed, tally.units]
}

/// Combines two tallies, figure by figure.
pub fn combine(one: &Tally, other: &Tally, operation: fn(u64, u64) -> u64) -> Tally {
    let [allowed, refused, shadowed, units] =
        std::array::from_fn(|at| operation(figures(one)[at], figures(other)[at]));
    Tally { allowed, refused, shadowed, units }
}

pub fn sum(rows: impl Iterator<Item = (String, Tally)>) -> Tallies {
    let mut sums = Tallies::new();
    for (name, tally) in rows {
        let sum = sums.entry(name).or_default();
        *sum = combine(sum, &tally, u64::saturating_add);
    }
    sums
}
