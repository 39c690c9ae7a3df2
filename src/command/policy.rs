//! `CL.POLICY`, and the setting that shows the same table.

use crate::error::{Result, invalid};
use crate::host::{Access, Action, Call, Command, DeclaredKeys, Setting};
use crate::node::{self, Node};
use crate::{background, host};
use weir_core::command::syntax::{Param, Syntax, flag, one_of, sequence, text};
use weir_core::limit::Name;
use weir_core::policy::{self, Policies, Policy};
use weir_core::{Quoted, Value, command::arguments::Arguments, ensure};

const ALL_MUST_SUCCEED: &str = "request_policy:all_nodes response_policy:all_succeeded";
const ANY_MAY_HAVE_IT: &str = "request_policy:all_nodes response_policy:agg_max";
const ACTIONS: &[Action] = &[
    Action { name: c"set", changes: true, tips: ALL_MUST_SUCCEED },
    Action { name: c"get", changes: false, tips: "nondeterministic_output" },
    Action { name: c"del", changes: true, tips: ANY_MAY_HAVE_IT },
    Action { name: c"list", changes: false, tips: "nondeterministic_output" },
    Action { name: c"help", changes: false, tips: "" },
];

const SET: Param = sequence("set", &[text("name").after("SET"), text("limit")]);
const ACTION: Param =
    one_of("action", &[SET, text("name").after("GET"), text("name").after("DEL"), flag("LIST")]);
const SYNTAX: Syntax = Syntax::new(c"cl.policy", -2, &[ACTION])
    .about("Sets, shows or deletes this node's named limits.")
    .costing("O(log N) for N policies; LIST is O(N)");

pub const POLICY: Command =
    Command { actions: ACTIONS, ..Command::new(&SYNTAX, Access::Admin, run) };

pub const SETTING: Setting = Setting {
    name: c"policies",
    get: || node::with(|node| policy::setting(node.limits.own())),
    init: |text| apply(text, Policies::clone),
    set: |text| apply(text, |old| Policies { loaded: old.loaded.clone(), ..Policies::default() }),
    changed: background::set_alarm,
};

/// Replaces the table with `text` on top of `base`, or changes nothing.
fn apply(text: &[u8], base: fn(&Policies) -> Policies) -> Result<()> {
    node::with(|node| {
        let new = policy::overlay(base(node.limits.own()), text)?;
        let changes = policy::describe_changes("node", &node.limits.own().table, &new.table);
        changes.iter().for_each(|change| host::warn(change));
        *own_policies(node) = new;
        Ok(())
    })
}

/// The node's own policies, to be changed. Waiters try again once the alarm is set.
fn own_policies(node: &mut Node) -> &mut Policies {
    node.line.call_everybody(host::now().ms());
    node.limits.own_mut()
}

fn set(node: &mut Node, name: Name, limit: &[u8]) -> Result<()> {
    let is_shared = node.limits.shared().table.contains_key(&name);
    let advice = "change it with CL.SHARE";
    ensure!(!is_shared, "policy {name} is shared, which comes before a node's own; {advice}");
    Ok(own_policies(node).set(name, limit)?)
}

fn run(call: &Call, _: DeclaredKeys) -> Result<()> {
    let name = call.given.rest.get(1).and_then(|text| Name::parse(text.trim_ascii()).ok());
    let own = |node: &Node| node.limits.own().table.get(name.as_ref()?).cloned();
    let (old, reply, new) = node::with(|node| (own(node), act(node, &call.given), own(node)));
    if let Some(name) = &name {
        log_change(call, "node", name, [old.as_ref(), new.as_ref()]);
    }
    background::set_alarm(&call.scope);
    call.answer(&reply?)
}

/// Logs the old and the new policy, if they differ, and who changed it.
pub fn log_change(call: &Call, kind: &str, name: &Name, change: [Option<&Policy>; 2]) {
    if let Some(line) = policy::describe_change(kind, name, change) {
        host::warn(&(line + &call.by_whom()));
    }
}

fn act(node: &mut Node, given: &Arguments) -> Result<Value> {
    let (action, args) = (Quoted(given.first()), given.rest.get(1..).unwrap_or_default());
    let is = |keyword: &str| action.0.eq_ignore_ascii_case(keyword.as_bytes());
    let name = |text: &[u8]| Name::parse(text.trim_ascii());
    let shown = |policy: &Policy| Value::from(policy.text.as_str());

    match args {
        [text, limit] if is("SET") => set(node, name(text)?, limit).map(|()| Value::Ok),
        [text] if is("GET") => {
            Ok(node.limits.policy(&name(text)?).map_or(Value::Nil, |it| shown(it.0)))
        }
        [text] if is("DEL") => Ok(own_policies(node).table.remove(&name(text)?).is_some().into()),
        [] if is("LIST") => {
            let table = node.limits.in_force().into_iter();
            Ok(Value::map(table.map(|(name, policy)| (name.as_str(), shown(policy)))))
        }
        // The server points here when it doesn't know an action.
        [] if is("HELP") => Ok(Value::List(vec![SYNTAX.to_string().into()])),
        [_, _, _, ..] if is("SET") => Err(invalid!("a limit is one argument, so put it in quotes")),
        _ => Err(invalid!("can't do {action} with {} arguments; usage: {SYNTAX}", args.len())),
    }
}
