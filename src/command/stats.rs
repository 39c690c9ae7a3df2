//! `CL.STATS`, `CL.TOP` and the fields of `INFO weir`.

use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys};
use crate::node;
use crate::stats::{Measure, Minute, Row, TRACKED};
use std::collections::BTreeMap;
use weir_core::command::arguments::Options;
use weir_core::command::syntax::{Param, Syntax, flag, integer, one_of, sequence};
use weir_core::{Quoted, Value, decimal, ensure, policy};

const RESET: Param = flag("RESET");
const REASONS: Param = flag("REASONS");
const HOUR: Param = flag("HOUR");
const MEASURES: [Param; 3] = [flag("REFUSALS"), flag("UNITS"), flag("SHADOWED")];
const BY: Param = one_of("measure", &MEASURES).after("BY").optional();

const STATS_SYNTAX: Syntax =
    Syntax::new(c"cl.stats", -1, &[one_of("action", &[RESET, REASONS, HOUR]).optional()])
        .about("Shows or resets this node's decisions by name.")
        .costing("O(N) for N names");
const OF_LATE: Param = sequence("of_late", &[integer("n").optional(), BY]);
const TOP_SYNTAX: Syntax = Syntax::new(c"cl.top", -1, &[one_of("period", &[OF_LATE, HOUR])])
    .about("Lists the keys that this node has refused most, or granted most, of late.");

pub const STATS: Command = Command::new(&STATS_SYNTAX, Access::Monitor, stats)
    .with_tips("nondeterministic_output request_policy:all_nodes response_policy:special");
pub const TOP: Command = Command::new(&TOP_SYNTAX, Access::Admin, top)
    .with_tips("nondeterministic_output request_policy:all_shards response_policy:special");

fn stats(call: &Call, _: DeclaredKeys) -> Result<()> {
    let options = Options::of(call.given.rest, STATS_SYNTAX.params)?;
    ensure!(call.given.rest.len() <= 1, "give only one of RESET, REASONS and HOUR");
    if options.has(&HOUR) {
        return call.answer(&names_of_the_hour(call));
    }
    if options.has(&RESET) {
        call.require_right_to("cl.policy", &[b"SET"])?;
        node::with(|node| node.stats = Default::default());
        // A resolved limit remembers its row.
        node::with(|node| node.limits.forget_resolved());
        return call.answer(&Value::Ok);
    }
    let rows = node::with(|node| node.stats.tallies.rows()).into_iter().map(|(name, tally)| {
        let fields = if options.has(&REASONS) { tally.refusals() } else { tally.fields() };
        (name, Value::map(fields.map(|(field, figure)| (field, figure.into()))))
    });
    call.answer(&Value::map(rows))
}

fn top(call: &Call, _: DeclaredKeys) -> Result<()> {
    let (count, rest) = match call.given.rest {
        [word] if word.eq_ignore_ascii_case(b"HOUR") => {
            return call.answer(&keys_of_the_hour(call));
        }
        [count, rest @ ..] if !count.eq_ignore_ascii_case(b"BY") => (*count, rest),
        rest => (&b"10"[..], rest),
    };
    let by = Options::of(rest, &[BY])?.get(&BY).unwrap_or(b"REFUSALS");
    let count = decimal::within("n", count, 0..=i64::MAX.unsigned_abs())?.min(TRACKED as u64);
    let measure = match &by.to_ascii_uppercase()[..] {
        b"REFUSALS" => Measure::Refusals,
        b"UNITS" => Measure::Units,
        b"SHADOWED" => Measure::Shadowed,
        _ => return Err(invalid!("BY takes REFUSALS, UNITS or SHADOWED, not {}", Quoted(by))),
    };
    let keys = node::with(|node| node.stats.top(measure, count as usize, call.scope.now));
    let rows = keys.into_iter().map(|(key, weight)| vec![Value::Bytes(key), weight.into()]);
    call.answer(&Value::List(rows.map(Value::List).collect()))
}

/// The minutes, and the name of each row.
fn last_hour(call: &Call) -> (Vec<Minute>, impl Fn(Row) -> Value) {
    let minutes = node::with(|node| node.stats.last_hour(call.scope.now));
    let names: BTreeMap<Row, Value> = node::with(|node| {
        node.stats.tallies.names().map(|(name, row)| (row, name.into())).collect()
    });
    (minutes, move |row| names.get(&row).cloned().unwrap_or(Value::Nil))
}

fn names_of_the_hour(call: &Call) -> Value {
    let (minutes, name_of) = last_hour(call);
    let mut rows = Vec::new();
    for minute in minutes {
        for (row, tally) in minute.names {
            let [allowed, _refused, shadowed, units] = tally.fields();
            let figures = [allowed, shadowed, units].into_iter().chain(tally.refusals());
            let figures = figures.map(|(_, figure)| figure.into());
            let row = [minute.began.ms().into(), name_of(row)].into_iter().chain(figures);
            rows.push(Value::List(row.collect()));
        }
    }
    Value::List(rows)
}

fn keys_of_the_hour(call: &Call) -> Value {
    let (minutes, name_of) = last_hour(call);
    let mut rows = Vec::new();
    for minute in minutes {
        for (key, count, cause) in minute.refused {
            let began = minute.began.ms().into();
            let name = name_of(cause.row);
            let reason = cause.reason.name().into();
            let rule = cause.rule.as_deref().map_or(Value::Nil, Value::from);
            rows.push(Value::List(vec![began, key[..].into(), count.into(), name, reason, rule]));
        }
    }
    Value::List(rows)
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
