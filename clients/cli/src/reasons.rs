//! `weir-cli stats --reasons`.

use crate::survey::Survey;
use crate::text;
use console::Alignment::{Left, Right};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io::Write;
use weir_client::{Node, RefusalTally};

/// All refusals, and then those for each reason.
const FIELDS: [&str; 5] = ["refused", "limited", "locked", "suspended", "other"];

fn figures(tally: &RefusalTally) -> [u64; 5] {
    let reasons = [tally.limited, tally.locked, tally.suspended, tally.other];
    let all = reasons.into_iter().fold(0, u64::saturating_add);
    [all, tally.limited, tally.locked, tally.suspended, tally.other]
}

pub async fn run(nodes: &[Node], is_json: bool, out: &mut impl Write) -> anyhow::Result<()> {
    let survey = Survey::of(nodes, Node::refusal_stats).await;
    survey.report_gaps()?;
    let mut sums = BTreeMap::<String, [u64; 5]>::new();
    for (name, tally) in survey.answers.into_iter().flat_map(|(_, tallies)| tallies) {
        for (sum, figure) in sums.entry(name).or_default().iter_mut().zip(figures(&tally)) {
            *sum = sum.saturating_add(figure);
        }
    }
    if is_json {
        let rows = sums.into_iter().map(|(name, figures)| {
            let fields = FIELDS.into_iter().zip(figures);
            let fields: Map<_, _> =
                fields.map(|(name, count)| (name.into(), json!(count))).collect();
            (name, Value::Object(fields))
        });
        return Ok(writeln!(out, "{}", text::json(&rows.collect()))?);
    }
    let rows = sums.iter().map(|(name, figures)| {
        let [refused, limited, locked, suspended, other] = figures.map(text::count);
        [text::printable(name), refused, limited, locked, suspended, other]
    });
    let headings = ["REFUSED", "LIMITED", "LOCKED", "SUSPENDED", "OTHER"];
    let columns = [("NAME", Left)].into_iter().chain(headings.map(|heading| (heading, Right)));
    Ok(writeln!(out, "{}", text::table(columns, &rows.collect::<Vec<_>>()).join("\n"))?)
}
