//! `weir-cli doctor`.

use crate::stats::{self, Tallies};
use crate::survey::{self, Survey};
use crate::text::{self, printable};
use crate::wallets::ExpiringWallets;
use console::style;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;
use weir_client::redis::{InfoDict, cmd};
use weir_client::{Error, Node, Role, Weir};

/// The names that `CL.STATS` has room for. Any further ones count as "(other)".
const MOST_NAMES: usize = 1_024;

/// The wallets that a finding names. It counts the rest.
const MOST_NAMED: usize = 20;

/// How long a look at one primary's keys may take, unless it is to see them all.
const GLANCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Look at every key for wallets that would expire, and not just at those of five seconds
    #[arg(long)]
    every_key: bool,
}

/// What one node says about itself.
struct Chart {
    tallies: Tallies,
    policies: BTreeMap<String, String>,
    weir: InfoDict,
    memory: InfoDict,
    /// The setting `lazyfree-lazy-expire`, unless `CONFIG GET` is denied or switched off.
    lazy_expiry: Option<String>,
}

type Charts<'a> = [(&'a Node, Chart)];

pub struct Finding {
    /// A fault needs mending. Anything else is a warning, which may be as it was meant.
    pub is_fault: bool,
    pub what: String,
    pub advice: String,
}

fn fault(what: String, advice: impl Into<String>) -> Finding {
    Finding { is_fault: true, what, advice: advice.into() }
}

pub async fn run(weir: &Weir, options: &Options, out: &mut impl Write) -> anyhow::Result<ExitCode> {
    let nodes = &weir.nodes().await?;
    let findings = findings(weir, nodes, Some(GLANCE).filter(|_| !options.every_key)).await;
    for Finding { is_fault, what, advice } in &findings {
        let label = if *is_fault { style("Fault:").red() } else { style("Warning:").yellow() };
        writeln!(out, "{} {}\n  {}\n", label.bold(), printable(what), printable(advice))?;
    }
    let faults = findings.iter().filter(|finding| finding.is_fault).count();
    let warnings = findings.len() - faults;
    writeln!(out, "Checked {}. Faults: {faults}. Warnings: {warnings}.", survey::census(nodes))?;
    Ok(ExitCode::from(u8::from(faults > 0)))
}

/// `longest_scan` bounds the look at each primary's keys.
pub async fn findings(weir: &Weir, nodes: &[Node], longest_scan: Option<Duration>) -> Vec<Finding> {
    let chart = async |node: &Node| Chart::of(node, weir.uses_module()).await;
    let Survey { answers: charts, failures } = Survey::of(nodes, chart).await;
    let mut findings: Vec<_> = failures.iter().map(|(node, error)| unwell(node, error)).collect();
    findings.extend(mixed_versions(&charts));
    findings.extend(drifting_policies(&charts));
    findings.extend(bad_shared_policies(&charts));
    findings.extend(eviction(&charts, true).chain(eviction(&charts, false)));
    findings.extend(slow_expiry(&charts));
    let answering = charts.iter().map(|(node, _)| *node).filter(|it| it.role() == Role::Primary);
    findings.extend(expiring_wallets(answering, longest_scan).await);
    // The calls that use a name may all have gone to a node that didn't answer.
    if failures.is_empty() {
        findings.extend(unused_policies(&charts));
    }
    findings
}

impl Chart {
    async fn of(node: &Node, has_module: bool) -> Result<Self, Error> {
        let (tallies, policies) = match has_module {
            true => (node.stats().await?, node.policies().await?),
            false => Default::default(),
        };
        Ok(Self {
            tallies,
            policies,
            weir: node.query(cmd("INFO").arg("weir")).await?,
            memory: node.query(cmd("INFO").arg("memory")).await?,
            lazy_expiry: setting(node, "lazyfree-lazy-expire").await?,
        })
    }
}

async fn setting(node: &Node, name: &str) -> Result<Option<String>, Error> {
    match node.query::<BTreeMap<String, String>>(cmd("CONFIG").arg(("GET", name))).await {
        Ok(mut settings) => Ok(settings.remove(name)),
        Err(Error::Denied(_) | Error::Command(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The nodes' addresses, by what `trait_of` says of each.
fn grouped(
    charts: &Charts,
    trait_of: impl Fn(&Chart) -> Option<String>,
) -> BTreeMap<String, String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (node, chart) in charts {
        if let Some(value) = trait_of(chart) {
            groups.entry(value).or_default().push(node.address());
        }
    }
    groups.into_iter().map(|(value, addresses)| (value, addresses.join(", "))).collect()
}

/// Such as "0.1.0 on a:1, b:1; 0.2.0 on c:1", or `None` if the nodes agree.
fn disagreement(charts: &Charts, trait_of: impl Fn(&Chart) -> Option<String>) -> Option<String> {
    let groups = grouped(charts, trait_of);
    let parts: Vec<_> = groups.iter().map(|(value, nodes)| format!("{value} on {nodes}")).collect();
    (parts.len() > 1).then(|| parts.join("; "))
}

fn unwell(node: &Node, error: &Error) -> Finding {
    let advice = match error {
        Error::ModuleMissing { .. } => {
            "Add `loadmodule` with the path of libweir.so to its config, and restart it. As a primary, it fails every call."
        }
        Error::Unavailable(_) => {
            "Start it or, if it is gone for good, remove it from the deployment."
        }
        Error::Denied(_) => {
            "Log in as a user who may run INFO, CL.STATS and CL.POLICY on every node."
        }
        _ => "Look at that server's log.",
    };
    fault(survey::trouble(node, error), advice)
}

fn mixed_versions(charts: &Charts) -> Option<Finding> {
    let versions = disagreement(charts, |chart| chart.weir.get("weir_version"))?;
    let advice =
        "Finish the upgrade, replicas first. An older Weir may not open the keys of a newer one.";
    Some(fault(format!("the nodes have different versions of Weir: {versions}"), advice))
}

fn policy_names<'a>(charts: &'a Charts) -> BTreeSet<&'a String> {
    charts.iter().flat_map(|(_, chart)| chart.policies.keys()).collect()
}

/// The digest says whether the policies mean the same. Their texts then show where they differ.
fn drifting_policies(charts: &Charts) -> Vec<Finding> {
    if disagreement(charts, |chart| chart.weir.get("weir_policy_digest")).is_none() {
        return Vec::new();
    }
    let findings = policy_names(charts).into_iter().filter_map(|name| {
        let limit = |chart: &Chart| chart.policies.get(name).map(|limit| format!("\"{limit}\""));
        let limits = disagreement(charts, |chart| limit(chart).or(Some("missing".into())))?;
        let advice = format!("Set it once for every node: CL.SHARE weir:policies SET {name} \"LIMIT\". If it was shared just now, look again in 2 seconds.");
        Some(fault(format!("the policy {name} differs between nodes: {limits}"), advice))
    });
    findings.collect()
}

fn bad_shared_policies(charts: &Charts) -> impl Iterator<Item = Finding> {
    let faults = |chart: &Chart| {
        chart.weir.get::<String>("weir_shared_policy_faults").filter(|count| count != "0")
    };
    grouped(charts, faults).into_iter().map(|(count, nodes)| {
        let advice = "The log there names each. Set it again with CL.SHARE, which checks the text.";
        fault(
            format!("the hash weir:policies has entries that are no limit: {count} on {nodes}"),
            advice,
        )
    })
}

/// Without `maxmemory` nothing is evicted yet, so such a policy is then only a warning.
fn eviction(charts: &Charts, has_maxmemory: bool) -> impl Iterator<Item = Finding> {
    let evicting = |chart: &Chart| {
        let policy = chart.memory.get("maxmemory_policy").filter(|policy| policy != "noeviction");
        policy.filter(|_| (chart.memory.get("maxmemory") != Some(0)) == has_maxmemory)
    };
    grouped(charts, evicting).into_iter().map(move |(policy, nodes)| {
        let when = if has_maxmemory { "when memory is full" } else { "once maxmemory is set" };
        let losses =
            if policy.starts_with("volatile") { "timed limits" } else { "limits and stock" };
        Finding {
            is_fault: has_maxmemory,
            what: format!(
                "maxmemory-policy is {policy} on {nodes}, so {losses} lose their counts {when}"
            ),
            advice: "Run CONFIG SET maxmemory-policy noeviction there, and put it in the config."
                .into(),
        }
    })
}

fn slow_expiry(charts: &Charts) -> impl Iterator<Item = Finding> {
    let unless_on = |chart: &Chart| match chart.lazy_expiry.as_deref() {
        Some("yes") => None,
        Some(_) => Some("is off".into()),
        None => Some("can't be read with CONFIG GET, and may be off".into()),
    };
    grouped(charts, unless_on).into_iter().map(|(state, nodes)| Finding {
        is_fault: false,
        what: format!("lazyfree-lazy-expire {state} on {nodes}, so a key with very many ids and a TTL of your own can stall the server when it expires"),
        advice: "Run CONFIG SET lazyfree-lazy-expire yes there, and put it in the config.".into(),
    })
}

async fn expiring_wallets<'a>(
    primaries: impl Iterator<Item = &'a Node>,
    longest_scan: Option<Duration>,
) -> Vec<Finding> {
    let look = async |node: &Node| ExpiringWallets::on(node, longest_scan).await;
    let Survey { answers, failures } = Survey::of(primaries, look).await;
    let mut findings = Vec::new();
    let mut wallets: Vec<_> = answers.iter().flat_map(|(_, wallets)| &wallets.found).collect();
    wallets.sort_by_key(|(key, ttl)| (*ttl, key));
    if !wallets.is_empty() {
        let named = wallets.iter().take(MOST_NAMED).map(|(key, ttl)| {
            format!(
                "{} in {}",
                String::from_utf8_lossy(key),
                text::duration(ttl.as_millis() as u64)
            )
        });
        let (count, named) = (text::counted(wallets.len() as u64, "wallet"), Vec::from_iter(named));
        findings.push(fault(
            format!("{count} will expire with a balance or a debt, first {}", named.join(", ")),
            "Run PERSIST on each that is meant to last, and then run doctor again.",
        ));
    }
    let gaps = failures.iter().map(|(node, error)| survey::trouble(node, error));
    findings.extend(gaps.map(|trouble| Finding {
        is_fault: false,
        what: format!("wallets could not be looked for: {trouble}"),
        advice: "Log in as a user who may run SCAN and CL.INFO on every key.".into(),
    }));
    if answers.iter().any(|(_, wallets)| wallets.is_cut_short) {
        findings.push(Finding {
            is_fault: false,
            what: "only some keys were looked at for wallets that would expire".into(),
            advice: "Run doctor --every-key once, at a quiet time.".into(),
        });
    }
    findings
}

fn unused_policies(charts: &Charts) -> Vec<Finding> {
    let named = |chart: &Chart| chart.tallies.keys().filter(|name| !name.starts_with('(')).count();
    if charts.iter().any(|(_, chart)| named(chart) >= MOST_NAMES) {
        let what =
            "a node has counted as many names as it can, so unused policies can't be told".into();
        let advice =
            "Use a name for each kind of limit, not for each key, and run CL.STATS RESET.".into();
        return vec![Finding { is_fault: false, what, advice }];
    }
    let used = stats::sum(charts.iter().flat_map(|(_, chart)| chart.tallies.clone()));
    let is_unused =
        |name: &&String| used.get(*name).is_none_or(|tally| stats::figures(tally) == [0; 4]);
    let findings = policy_names(charts).into_iter().filter(is_unused).map(|name| Finding {
        is_fault: false,
        what: format!("no call has named the policy {name} since the statistics began"),
        advice: format!(
            "That is normal for a plan, which only overrides name. Otherwise check that the \
             application writes @{name}, in the same case."
        ),
    });
    findings.collect()
}
