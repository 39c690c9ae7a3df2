//! `CL.POLICY`, and the setting that shows the same table.

use crate::error::{Quoted, Result, invalid};
use crate::host::{Access, Action, Call, Command, Keys, Setting};
use crate::limit::Name;
use crate::node::{self, Policies};
use crate::syntax::{flag, one_of, sequence, text};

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
    get: || node::with(|node| node::setting(node.policies())).unwrap_or_default(),
    init: |text| apply(text, Policies::clone),
    set: |text| apply(text, |old| Policies { loaded: old.loaded.clone(), ..Policies::default() }),
};

/// Replaces the table with `text` on top of `base`, or changes nothing.
fn apply(text: &[u8], base: fn(&Policies) -> Policies) -> Result<()> {
    node::with(|node| {
        node::overlay(base(node.policies()), text).map(|new| *node.policies_mut() = new)
    })?
}

fn run(call: &Call) -> Result<()> {
    let (action, args) = call.args.split_first().ok_or_else(|| invalid!("no action"))?;
    let is = |keyword: &str| action.eq_ignore_ascii_case(keyword.as_bytes());
    let (reply, name) = (call.reply(), |text: &[u8]| Name::parse(text.trim_ascii()));
    match args {
        [text, limit] if is("SET") => {
            node::with(|node| node.policies_mut().set(name(text)?, limit))??;
            reply.ok();
        }
        [text] if is("GET") => {
            let name = name(text)?;
            match node::with(|node| node.policies().table.get(&name).cloned())? {
                Some(policy) => _ = reply.bytes(policy.text),
                None => reply.nil(),
            }
        }
        [text] if is("DEL") => {
            let name = name(text)?;
            reply.flag(node::with(|node| node.policies_mut().table.remove(&name).is_some())?);
        }
        [] if is("LIST") => {
            let table = node::with(|node| node.policies().table.clone())?;
            reply.map(table.len());
            for (name, policy) in table {
                reply.bytes(name.as_str()).bytes(policy.text);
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
