//! `CL.STATS`, `CL.TOP` and the fields of `INFO weir`.

use super::options;
use crate::decimal;
use crate::error::Result;
use crate::host::{Access, Call, Command, Keys};
use crate::node::{self, Node};
use crate::syntax::{Param, flag, integer};

const RESET: Param = flag("RESET").optional();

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
    summary: "Lists the keys that this node has refused most of late.",
    complexity: "O(1)",
    access: Access::Admin,
    keys: Keys::None,
    arity: -1,
    params: &[integer("n").optional()],
    tips: "nondeterministic_output request_policy:all_shards response_policy:special",
    actions: &[],
    run: top,
};

fn stats(call: &Call) -> Result<()> {
    if let [Some(_)] = options::read(call.args, &[RESET])? {
        call.require_right_to("cl.policy", &[b"SET"])?;
        node::with(Node::reset_stats)?;
        call.reply().ok();
        return Ok(());
    }
    let rows = node::with(|node| node.stats().rows())?;
    let reply = call.reply().map(rows.len());
    for (name, tally) in rows {
        reply.bytes(name).map(tally.fields().len());
        for (field, value) in tally.fields() {
            reply.bytes(field).count(value);
        }
    }
    Ok(())
}

fn top(call: &Call) -> Result<()> {
    let (count, rest) =
        call.args.split_first().map_or((&b"10"[..], call.args), |(n, rest)| (*n, rest));
    let [] = options::read(rest, &[])?;
    let count = decimal::within("n", count, 0..=i64::MAX.unsigned_abs())?;
    let keys =
        node::with(|node| node.top.list(count.min(node::TRACKED as u64) as usize, call.now))?;
    let reply = call.reply().array(keys.len());
    for (key, refusals) in keys {
        reply.array(2).bytes(key).count(refusals);
    }
    Ok(())
}

/// Nothing that a user typed is among them.
pub fn info_fields() -> Vec<(&'static str, String)> {
    let mut fields = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    node::try_with(|node| {
        fields.extend(node.stats().total().fields().map(|(name, value)| (name, value.to_string())));
        fields.push(("policies", node.policies().table.len().to_string()));
        fields.push(("policy_digest", format!("{:012x}", node.policies().digest())));
    });
    fields
}
