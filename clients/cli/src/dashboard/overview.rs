//! The page `/`: the whole deployment's last hour.

use super::keys::{KeyList, link};
use super::names::NameChart;
use crate::doctor::{self, Finding};
use crate::policies::shared::Shared;
use crate::refusals::Refusals;
use crate::survey::{self, Survey};
use crate::text;
use askama::Template;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use weir_client::{Error, MinuteOfKey, MinuteOfName, Node, Role, TopBy, Weir};

const MOST_CHARTS: usize = 24;
const MOST_REFUSED_KEYS: usize = 20;
const MOST_HEAVY_KEYS: usize = 10;
/// `doctor` scans keys, so it runs seldom, and not for long.
const CHECKUP_LASTS: Duration = Duration::from_secs(60);
const SCAN_OF_A_CHECKUP: Duration = Duration::from_millis(500);

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    search: String,
    census: String,
    time: String,
    /// What is wrong with each node that didn't answer.
    gaps: Vec<String>,
    charts: Vec<NameChart>,
    names_left_out: usize,
    refused: Vec<Refusals>,
    refused_left_out: usize,
    heaviest: Vec<(Vec<u8>, u64)>,
    /// Only without the module, where they stand in for the charts.
    keys: Option<KeyList>,
    policies: BTreeMap<String, String>,
    findings: &'a [Finding],
}

/// What `doctor` last found.
pub struct Checkup {
    made: Instant,
    gaps: Vec<String>,
    findings: Vec<Finding>,
}

/// What one node remembers. Without the module it has nothing, and only shows that it answers.
#[derive(Default)]
struct Report {
    names: Vec<MinuteOfName>,
    keys: Vec<MinuteOfKey>,
    heaviest: Vec<(Vec<u8>, u64)>,
    policies: BTreeMap<String, String>,
}

impl Report {
    async fn of(node: &Node, has_module: bool) -> Result<Self, Error> {
        if !has_module {
            return node
                .query::<()>(&weir_client::redis::cmd("PING"))
                .await
                .map(|()| Self::default());
        }
        Ok(Self {
            names: node.names_of_the_hour().await?,
            keys: node.keys_of_the_hour().await?,
            heaviest: node.top(MOST_HEAVY_KEYS as u32, TopBy::Units).await?,
            policies: node.policies().await?,
        })
    }
}

pub async fn page(
    weir: &Weir,
    nodes: &[Node],
    checkup: &mut Option<Checkup>,
) -> anyhow::Result<String> {
    let has_module = weir.uses_module();
    let survey = Survey::of(nodes, async |node| Report::of(node, has_module).await).await;
    let mut gaps: Vec<_> = survey.troubles().collect();
    let checkup =
        match checkup.take().filter(|it| it.made.elapsed() < CHECKUP_LASTS && it.gaps == gaps) {
            Some(recent) => checkup.insert(recent),
            None => {
                let findings = doctor::findings(weir, nodes, Some(SCAN_OF_A_CHECKUP)).await;
                checkup.insert(Checkup { made: Instant::now(), gaps: gaps.clone(), findings })
            }
        };

    // A replica that was a primary until a failover still has its part of the hour.
    let mut all = Report::default();
    for (node, report) in survey.answers {
        all.names.extend(report.names);
        all.keys.extend(report.keys);
        all.heaviest.extend(report.heaviest);
        if node.role() == Role::Primary {
            all.policies.extend(report.policies);
        }
    }
    let mut keys = None;
    if !has_module {
        keys = Some(KeyList::matching(weir, nodes, b"*", Vec::new()).await);
        match Shared::read(weir).await {
            Ok(Shared { fields, .. }) => {
                let texts = fields
                    .iter()
                    .map(|(name, limit)| (text::printable(name), text::printable(limit)));
                all.policies.extend(texts);
            }
            Err(error) => gaps.push(text::printable(format!("{error:#}"))),
        }
    }
    let mut charts = NameChart::of_each(&all.names);
    let mut refused = Refusals::gather(all.keys);
    all.heaviest.sort_by_key(|(_, units)| Reverse(*units));
    all.heaviest.truncate(MOST_HEAVY_KEYS);
    let page = Overview {
        search: String::new(),
        census: survey::census(nodes),
        time: text::instant(Timestamp::now().as_millisecond().cast_unsigned(), &TimeZone::UTC),
        gaps,
        names_left_out: cut(&mut charts, MOST_CHARTS),
        charts,
        refused_left_out: cut(&mut refused, MOST_REFUSED_KEYS),
        refused,
        heaviest: all.heaviest,
        keys,
        policies: all.policies,
        findings: &checkup.findings,
    };
    Ok(page.render()?)
}

/// Returns how many rows it cut off.
fn cut<T>(rows: &mut Vec<T>, most: usize) -> usize {
    rows.drain(most.min(rows.len())..).count()
}
