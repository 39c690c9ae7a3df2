//! `CL.POLICY`, and the setting that shows the same table.

use crate::error::{Quoted, Result, invalid};
use crate::host::{Access, Action, Call, Command, DeclaredKeys, Keys, Setting};
use crate::node::{self, Node};
use crate::policy::{self, Policies};
use crate::spec::Name;
use crate::syntax::{flag, one_of, sequence, text};
use crate::{background, host};

const ON_EVERY_NODE: &str = "request_policy:all_nodes response_policy:all_succeeded";
const ACTIONS: &[Action] = &[
    Action { name: c"set", changes: true, tips: ON_EVERY_NODE },
    Action { name: c"get", changes: false, tips: "nondeterministic_output" },
    Action {
        name: c"del",
        changes: true,
        tips: "request_policy:all_nodes response_policy:agg_max",
    },
    Action { name: c"list", changes: false, tips: "nondeterministic_output" },
    Action { name: c"help", changes: false, tips: "" },
];

pub const POLICY: Command = Command {
    name: c"cl.policy",
    summary: "Sets, shows or deletes this node's named limits.",
    complexity: "O(log N) for N policies; LIST is O(N)",
    access: Access::Admin,
    keys: Keys::None,
    arity: -2,
    params: &[one_of(
        "action",
        &[
            sequence("set", &[text("name").after("SET"), text("limit")]),
            text("name").after("GET"),
            text("name").after("DEL"),
            flag("LIST"),
        ],
    )],
    tips: "",
    actions: ACTIONS,
    run,
};

pub const SETTING: Setting = Setting {
    name: c"policies",
    get: || node::with(|node| policy::setting(node.limits.own())).unwrap_or_default(),
    init: |text| apply(text, Policies::clone),
    set: |text| apply(text, |old| Policies { loaded: old.loaded.clone(), ..Policies::default() }),
    changed: background::set_alarm,
};

/// Replaces the table with `text` on top of `base`, or changes nothing.
fn apply(text: &[u8], base: fn(&Policies) -> Policies) -> Result<()> {
    node::with(|node| {
        policy::overlay(base(node.limits.own()), text).map(|new| *own_policies(node) = new)
    })?
}

/// The node's own policies, to be changed. Waiters try again once the alarm is set.
fn own_policies(node: &mut Node) -> &mut Policies {
    node.line.call_everybody(host::now().ms());
    node.limits.own_mut()
}

fn set(node: &mut Node, name: Name, limit: &[u8]) -> Result<()> {
    if node.limits.shared().table.contains_key(&name) {
        return Err(invalid!(
            "policy {name} is shared, which comes before a node's own; change it with CL.SHARE"
        ));
    }
    own_policies(node).set(name, limit)
}

fn run(call: &Call, _: DeclaredKeys) -> Result<()> {
    let (action, args) = call.args.split_first().ok_or_else(|| invalid!("no action"))?;
    let is = |keyword: &str| action.eq_ignore_ascii_case(keyword.as_bytes());
    let (reply, name) = (call.reply(), |text: &[u8]| Name::parse(text.trim_ascii()));
    match args {
        [text, limit] if is("SET") => {
            node::with(|node| set(node, name(text)?, limit))??;
            background::set_alarm(&call.scope)?;
            reply.ok();
        }
        [text] if is("GET") => {
            let name = name(text)?;
            match node::with(|node| {
                node.limits.policy(&name).map(|(policy, _)| policy.text.clone())
            })? {
                Some(text) => _ = reply.bytes(text),
                None => reply.nil(),
            }
        }
        [text] if is("DEL") => {
            let name = name(text)?;
            let was_there = node::with(|node| own_policies(node).table.remove(&name).is_some())?;
            background::set_alarm(&call.scope)?;
            reply.flag(was_there);
        }
        [] if is("LIST") => {
            let table = node::with(|node| {
                let table = node.limits.in_force().into_iter();
                table.map(|(name, policy)| (name.clone(), policy.text.clone())).collect::<Vec<_>>()
            })?;
            reply.map(table.len());
            for (name, text) in table {
                reply.bytes(name.as_str()).bytes(text);
            }
        }
        // The server points here when it doesn't know an action.
        [] if is("HELP") => _ = reply.array(1).bytes(call.usage()),
        [_, _, _, ..] if is("SET") => {
            return Err(invalid!("a limit is one argument, so put it in quotes"));
        }
        _ => {
            return Err(invalid!(
                "can't do {} with {} arguments; usage: {}",
                Quoted(action),
                args.len(),
                call.usage()
            ));
        }
    }
    Ok(())
}
