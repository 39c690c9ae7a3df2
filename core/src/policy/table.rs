//! A policy, and the table of the node's own.

use crate::limit::{Limit, Name};
use crate::{Result, ensure, invalid};
use std::collections::{BTreeMap, BTreeSet};
use xxhash_rust::xxh3::xxh3_64;

pub const MAX_POLICIES: usize = 1_024;

pub type Table = BTreeMap<Name, Policy>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// As it was typed, with single spaces and `and` for `;`. Text that parses has no character that
    /// could break a reply, the setting or a config file.
    pub text: String,
    pub limit: Limit,
}

#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub table: Table,
    /// The names that the load arguments set, which a restart sets again.
    pub loaded: BTreeSet<Name>,
}

impl Policies {
    pub fn set(&mut self, name: Name, text: &[u8]) -> Result<()> {
        let policy = Policy::named(&name, text)?;
        let fits = self.table.len() < MAX_POLICIES || self.table.contains_key(&name);
        ensure!(
            fits,
            "policy {name}: a node has at most {MAX_POLICIES} policies; delete one first"
        );
        self.table.insert(name, policy);
        Ok(())
    }
}

/// A line for the log, unless the old and the new policy are one. `kind` is "shared" or "node".
pub fn describe_change(kind: &str, name: &Name, change: [Option<&Policy>; 2]) -> Option<String> {
    let [from, to] =
        change.map(|policy| policy.map_or("none".into(), |policy| format!("'{}'", policy.text)));
    (from != to).then(|| format!("{kind} policy {name} changed from {from} to {to}"))
}

/// [`describe_change`] for each name of two tables.
pub fn describe_changes(kind: &str, old: &Table, new: &Table) -> Vec<String> {
    let names = BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter();
    names.filter_map(|name| describe_change(kind, name, [old.get(name), new.get(name)])).collect()
}

/// Equal on nodes whose policies mean the same. Its 48 bits fit a Prometheus sample exactly.
pub fn digest<'a>(table: impl IntoIterator<Item = (&'a Name, &'a Policy)>) -> u64 {
    let lines =
        table.into_iter().map(|(name, policy)| format!("{name}={};", policy.limit.meaning()));
    xxh3_64(lines.collect::<String>().as_bytes()) >> 16
}

impl Policy {
    /// As [`Policy::parse`], with the name in any error.
    pub fn named(name: &Name, text: &[u8]) -> Result<Self> {
        Self::parse(name, text).map_err(|error| error.about(format_args!("policy {name}")))
    }

    pub fn parse(name: &Name, text: &[u8]) -> Result<Self> {
        let named = crate::limit::parse(text)?;
        let own = named.name.as_ref().unwrap_or(name);
        ensure!(own == name, "its limit can't name another policy, such as @{own}");
        let limit = named.limit.ok_or_else(|| invalid!("it needs a limit, such as 100/1m"))?;
        ensure!(!limit.is_stock(), "a policy can't be stock, which only CL.STOCK sets");
        ensure!(!limit.is_wallet(), "a policy can't be a wallet; write wallet in the calls");
        let text = String::from_utf8_lossy(text);
        let text = text.trim_end().trim_end_matches(';').replace(';', " and ");
        let mut words = Vec::from_iter(text.split_whitespace().skip(named.name.iter().count()));
        let is_and = |word: &str| word.eq_ignore_ascii_case("and");
        words.dedup_by(|one, other| is_and(one) && is_and(other));
        let text = words.join(" ");
        // It has grown if `;` became `and`, and must still be a limit's length.
        crate::limit::parse(text.as_bytes())?;
        Ok(Self { text, limit })
    }
}
