//! `CL.STATS`, `CL.TOP` and the fields of `INFO weir`.

use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys};
use crate::node::{self, Node};
use crate::stats::{Measure, TRACKED};
use weir_core::command::arguments::Options;
use weir_core::command::syntax::{Param, Syntax, flag, integer, one_of};
use weir_core::{Quoted, ReplyWriter, decimal, policy};

const RESET: Param = flag("RESET");
const REASONS: Param = flag("REASONS");
const MEASURES: [Param; 3] = [flag("REFUSALS"), flag("UNITS"), flag("SHADOWED")];
const BY: Param = one_of("measure", &MEASURES).after("BY").optional();

const STATS_SYNTAX: Syntax =
    Syntax::new(c"cl.stats", -1, &[one_of("action", &[RESET, REASONS]).optional()])
        .about("Shows or resets this node's decisions by name.")
        .costing("O(N) for N names");
const TOP_SYNTAX: Syntax = Syntax::new(c"cl.top", -1, &[integer("n").optional(), BY])
    .about("Lists the keys that this node has refused most, or granted most, of late.");

pub const STATS: Command = Command {
    tips: "nondeterministic_output request_policy:all_nodes response_policy:special",
    ..Command::new(&STATS_SYNTAX, Access::Monitor, stats)
};

pub const TOP: Command = Command {
    tips: "nondeterministic_output request_policy:all_shards response_policy:special",
    ..Command::new(&TOP_SYNTAX, Access::Admin, top)
};

fn stats(call: &Call, _: DeclaredKeys) -> Result<()> {
    let options = Options::of(call.given.rest, STATS_SYNTAX.params)?;
    if call.given.rest.len() > 1 {
        return Err(invalid!("give only one of RESET and REASONS"));
    }
    if options.has(&RESET) {
        call.require_right_to("cl.policy", &[b"SET"])?;
        node::with(Node::reset_stats)?;
        call.reply().ok();
        return Ok(());
    }
    let rows = node::with(|node| node.stats.tallies.rows())?;
    let mut reply = call.reply();
    reply.map(rows.len());
    for (name, tally) in rows {
        let fields = if options.has(&REASONS) { tally.refusals() } else { tally.fields() };
        reply.bytes(name).map(fields.len());
        for (field, value) in fields {
            reply.bytes(field).count(value);
        }
    }
    Ok(())
}

fn top(call: &Call, _: DeclaredKeys) -> Result<()> {
    let (count, rest) = match call.given.rest {
        [count, rest @ ..] if !count.eq_ignore_ascii_case(b"BY") => (*count, rest),
        rest => (&b"10"[..], rest),
    };
    let by = Options::of(rest, &[BY])?.get(&BY);
    let count = decimal::within("n", count, 0..=i64::MAX.unsigned_abs())?.min(TRACKED as u64);
    let measure = match &by.unwrap_or(b"REFUSALS").to_ascii_uppercase()[..] {
        b"REFUSALS" => Measure::Refusals,
        b"UNITS" => Measure::Units,
        b"SHADOWED" => Measure::Shadowed,
        _ => {
            let by = Quoted(by.unwrap_or_default());
            return Err(invalid!("BY takes REFUSALS, UNITS or SHADOWED, not {by}"));
        }
    };
    let keys = node::with(|node| node.stats.top.list(measure, count as usize, call.scope.now))?;
    let mut reply = call.reply();
    reply.list(keys.len());
    for (key, weight) in keys {
        reply.list(2).bytes(key).count(weight);
    }
    Ok(())
}

/// Nothing that a user typed is among them.
pub fn info_fields() -> Vec<(&'static str, String)> {
    let mut fields = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    node::try_with(|node| {
        fields.extend(node.stats.tallies.total().map(|(name, value)| (name, value.to_string())));
        let (in_force, shared) = (node.limits.in_force(), node.limits.shared());
        fields.push(("policies", in_force.len().to_string()));
        fields.push(("policy_digest", format!("{:012x}", policy::digest(in_force))));
        fields.push(("shared_policies", shared.table.len().to_string()));
        fields.push(("shared_policy_faults", shared.faults.len().to_string()));
        fields.push(("waiting", node.line.len().to_string()));
    });
    fields
}
