//! `weir-cli stats --reasons`.

use crate::survey::Survey;
use crate::text;
use console::Alignment::{Left, Right};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io::Write;
use weir_client::redis::{self, cmd};
use weir_client::{Error, Node};

/// The fields of `CL.STATS REASONS`, and then the refusals on nodes that don't have that command.
const REASONS: [&str; 5] = ["limited", "locked", "suspended", "other", "unknown"];

/// For each name, a figure for each of [`REASONS`].
type Refusals = BTreeMap<String, [u64; 5]>;

pub async fn run(nodes: &[Node], is_json: bool, out: &mut impl Write) -> anyhow::Result<()> {
    let survey = Survey::of(nodes, refusals).await;
    survey.report_gaps()?;
    let (mut sums, mut has_unknown) = (Refusals::new(), false);
    for (node, refusals) in survey.answers {
        if refusals.values().any(|[.., unknown]| *unknown > 0) {
            has_unknown = true;
            let (role, address) = (node.role(), node.address());
            text::warn(&format!("the Weir on {role} {address} is too old to count reasons."));
        }
        for (name, figures) in refusals {
            let sum = sums.entry(name).or_default();
            *sum = std::array::from_fn(|at| sum[at].saturating_add(figures[at]));
        }
    }
    let total = |figures: &[u64; 5]| figures.iter().copied().fold(0, u64::saturating_add);
    if is_json {
        let rows = sums.into_iter().map(|(name, figures)| {
            let fields = REASONS.into_iter().zip(figures).chain([("refused", total(&figures))]);
            let fields: Map<_, _> =
                fields.map(|(name, count)| (name.into(), json!(count))).collect();
            (name, Value::Object(fields))
        });
        return Ok(writeln!(out, "{}", text::json(&rows.collect()))?);
    }
    let rows = sums.iter().map(|(name, figures)| {
        let [limited, locked, suspended, other, unknown] = figures.map(text::count);
        [
            text::printable(name),
            text::count(total(figures)),
            limited,
            locked,
            suspended,
            other,
            unknown,
        ]
    });
    let headings = ["REFUSED", "LIMITED", "LOCKED", "SUSPENDED", "OTHER"];
    let headings = headings.into_iter().chain(has_unknown.then_some("UNKNOWN"));
    let columns = [("NAME", Left)].into_iter().chain(headings.map(|heading| (heading, Right)));
    Ok(writeln!(out, "{}", text::table(columns, &rows.collect::<Vec<_>>()).join("\n"))?)
}

async fn refusals(node: &Node) -> Result<Refusals, Error> {
    let rows = match node
        .query::<BTreeMap<String, redis::Value>>(cmd("CL.STATS").arg("REASONS"))
        .await
    {
        Ok(rows) => rows,
        // Weir 0.2 doesn't know the word.
        Err(Error::Command(_)) => {
            let tallies = node.stats().await?.into_iter();
            return Ok(tallies.map(|(name, tally)| (name, [0, 0, 0, 0, tally.refused])).collect());
        }
        Err(error) => return Err(error),
    };
    let read = |(name, row)| {
        let fields: BTreeMap<String, u64> = redis::from_redis_value(row)?;
        Ok((name, REASONS.map(|reason| fields.get(reason).copied().unwrap_or(0))))
    };
    rows.into_iter().map(read).collect()
}
