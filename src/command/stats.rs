//! `CL.STATS`, `CL.TOP` and the fields of `INFO weir`.

use super::arguments;
use crate::decimal;
use crate::error::{Quoted, Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys};
use crate::node::{self, Node};
use crate::policy;
use crate::stats::{Measure, TRACKED};
use crate::syntax::{Param, flag, integer, one_of};

const RESET: Param = flag("RESET").optional();
const MEASURES: [Param; 3] = [flag("REFUSALS"), flag("UNITS"), flag("SHADOWED")];
const BY: Param = one_of("measure", &MEASURES).after("BY").optional();

pub const STATS: Command = Command {
    name: c"cl.stats",
    summary: "Shows or resets this node's decisions by name.",
    complexity: "O(N) for N names",
    access: Access::Monitor,
    keys: Keys::None,
    arity: -1,
    params: &[RESET],
    tips: "nondeterministic_output request_policy:all_nodes response_policy:special",
    actions: &[],
    run: stats,
};

pub const TOP: Command = Command {
    name: c"cl.top",
    summary: "Lists the keys that this node has refused most, or granted most, of late.",
    complexity: "O(1)",
    access: Access::Admin,
    keys: Keys::None,
    arity: -1,
    params: &[integer("n").optional(), BY],
    tips: "nondeterministic_output request_policy:all_shards response_policy:special",
    actions: &[],
    run: top,
};

fn stats(call: &Call, _: DeclaredKeys) -> Result<()> {
    if let [Some(_)] = arguments::read(call.args, &[RESET])? {
        call.require_right_to("cl.policy", &[b"SET"])?;
        node::with(Node::reset_stats)?;
        call.reply().ok();
        return Ok(());
    }
    let rows = node::with(|node| node.stats.tallies.rows())?;
    let reply = call.reply().map(rows.len());
    for (name, tally) in rows {
        reply.bytes(name).map(tally.fields().len());
        for (field, value) in tally.fields() {
            reply.bytes(field).count(value);
        }
    }
    Ok(())
}

fn top(call: &Call, _: DeclaredKeys) -> Result<()> {
    let (count, rest) = match call.args {
        [count, rest @ ..] if !count.eq_ignore_ascii_case(b"BY") => (*count, rest),
        rest => (&b"10"[..], rest),
    };
    let [by] = arguments::read(rest, &[BY])?;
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
    let reply = call.reply().array(keys.len());
    for (key, weight) in keys {
        reply.array(2).bytes(key).count(weight);
    }
    Ok(())
}

/// Nothing that a user typed is among them.
pub fn info_fields() -> Vec<(&'static str, String)> {
    let mut fields = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    node::try_with(|node| {
        fields.extend(
            node.stats.tallies.total().fields().map(|(name, value)| (name, value.to_string())),
        );
        let (in_force, shared) = (node.limits.in_force(), node.limits.shared());
        fields.push(("policies", in_force.len().to_string()));
        fields.push(("policy_digest", format!("{:012x}", policy::digest(in_force))));
        fields.push(("shared_policies", shared.table.len().to_string()));
        fields.push(("shared_policy_faults", shared.faults.len().to_string()));
        fields.push(("waiting", node.line.len().to_string()));
    });
    fields
}
