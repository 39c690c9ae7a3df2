//! `CL.STOCK`.

use super::{arguments, one_key};
use crate::decimal;
use crate::error::{Quoted, Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys};
use crate::rules::MAX_COUNT;
use crate::syntax::{KEY, Param, flag, integer, one_of, sequence, text};

const NX: Param = flag("NX").optional();
const ID: Param = text("id").after("ID").optional();
const SET: Param = sequence("set", &[integer("n").after("SET"), NX]);
const ADD: Param = sequence("add", &[integer("n").after("ADD"), ID]);

pub const STOCK: Command = Command {
    name: c"cl.stock",
    summary: "Sets or adjusts the units that a stock has to sell.",
    complexity: "O(log ids)",
    access: Access::Write,
    keys: Keys::First,
    arity: -4,
    params: &[KEY, one_of("action", &[SET, ADD])],
    tips: "",
    actions: &[],
    run,
};

pub enum Request<'a> {
    Set { unsold: u64, only_if_new: bool },
    Add { delta: i64, id: Option<&'a [u8]> },
}

pub fn parse<'a>(args: &[&'a [u8]]) -> Result<Request<'a>> {
    match args {
        [action, n, rest @ ..] if action.eq_ignore_ascii_case(b"SET") => {
            let [nx] = arguments::read(rest, &[NX])?;
            Ok(Request::Set {
                unsold: decimal::within("n", n, 0..=MAX_COUNT)?,
                only_if_new: nx.is_some(),
            })
        }
        [action, n, rest @ ..] if action.eq_ignore_ascii_case(b"ADD") => {
            let [id] = arguments::read(rest, &[ID])?;
            Ok(Request::Add { delta: arguments::delta(n)?, id: id.map(arguments::id).transpose()? })
        }
        _ => Err(invalid!(
            "SET n or ADD n must follow the key, not {}",
            Quoted(args.first().unwrap_or(&&b""[..]))
        )),
    }
}

fn run<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    let request = parse(call.args)?;
    let (reason, levels) = one_key::change_key(call, keys, |key| {
        let reason = match request {
            Request::Set { unsold, only_if_new } => key.set_stock(unsold, only_if_new)?,
            Request::Add { delta, id } => key.add_stock(delta, id)?,
        };
        Ok((reason, key.levels()))
    })?;
    let reply = call.reply().array(5).flag(reason.refuses());
    reply.count(levels.available).count(levels.held).count(levels.sold).bytes(reason.name());
    Ok(())
}
