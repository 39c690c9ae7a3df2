//! `CL.STOCK`: putting stock into a key.

use super::syntax::{KEY, Param, Syntax, flag, integer, one_of, sequence};
use super::{Action, Arguments, Command, Options, Value, adjustment, arguments, list};
use crate::key::{Counts, Keep, Key, Record, Status, Usage, change};
use crate::limit::{Limit, MAX_COUNT, MAX_USED, Pool};
use crate::{Quoted, Reason, Result, Wait, decimal, ensure, invalid};

const NX: Param = flag("NX").optional();
const SET: Param = sequence("set", &[integer("n").after("SET"), NX]);
const ADD: Param = sequence("add", &[integer("n").after("ADD"), adjustment::OPTIONS]);

pub const STOCK: Command = Command {
    syntax: Syntax::new(c"cl.stock", -4, &[KEY, one_of("action", &[SET, ADD])])
        .about("Sets or adjusts the units that a stock has to sell.")
        .costing("O(log ids)"),
    parse: |given, _| parse(given).map(Action::Stock),
};

pub enum Restock<'a> {
    Set { unsold: u64, only_if_new: bool },
    Add { delta: i64, id: Option<&'a [u8]>, keep: Keep },
}

fn parse<'a>(given: &Arguments<'a>) -> Result<Restock<'a>> {
    match given.rest {
        [action, n, rest @ ..] if action.eq_ignore_ascii_case(b"SET") => {
            let only_if_new = Options::of(rest, &[NX])?.has(&NX);
            Ok(Restock::Set { unsold: decimal::within("n", n, 0..=MAX_COUNT)?, only_if_new })
        }
        [action, n, rest @ ..] if action.eq_ignore_ascii_case(b"ADD") => {
            let (id, keep) = adjustment::read_options(&Options::of(rest, &[adjustment::OPTIONS])?)?;
            Ok(Restock::Add { delta: arguments::delta(n)?, id, keep })
        }
        _ => Err(invalid!("SET n or ADD n must follow the key, not {}", Quoted(given.first()))),
    }
}

/// The units available, held and sold. All are 0 for a key without stock.
pub fn levels(counts: &Counts) -> [u64; 3] {
    counts.stock().map_or([0; 3], |stock| [stock.available(), stock.held, stock.used_for_good()])
}

impl Restock<'_> {
    pub fn apply(&self, key: &mut Key) -> Result<Value> {
        let reason = self.decide(key)?;
        let [available, held, sold] = levels(&key.counts);
        Ok(list![reason.refuses(), available, held, sold, reason.name()])
    }

    pub fn decide(&self, key: &mut Key) -> Result<Reason> {
        change::ensure_can_become(key, &Limit::of_pool(Pool::STOCK))?;
        key.holds().count_out_expired()?;
        match *self {
            Self::Set { unsold, only_if_new } => set(key, unsold, only_if_new),
            Self::Add { .. } if key.counts.stock().is_none() => Ok(Reason::Missing),
            Self::Add { delta, id, keep } => {
                let status = if delta < 0 { Status::StockRemoved } else { Status::StockAdded };
                let record = Record::new(status, delta.unsigned_abs(), keep, key.now());
                adjustment::once(key, id, &record, |key| add(key, delta))
            }
        }
    }
}

fn set(key: &mut Key, unsold: u64, only_if_new: bool) -> Result<Reason> {
    let has_stock = key.counts.stock().is_some();
    // A key that has nothing but controls is still new to stock.
    let has_rules = !key.counts.is_empty() && key.controls.ends_ms() == 0;
    if only_if_new && (has_stock || has_rules || !key.ids.is_empty()) {
        return Ok(Reason::Exists);
    }
    if !has_stock {
        key.counts.become_stock();
        key.locks = Default::default();
    }
    set_unsold(unsold, &mut key.counts)
}

fn add(key: &mut Key, delta: i64) -> Result<Reason> {
    let capacity = key.counts.stock().and_then(|stock| stock.capacity().checked_add_signed(delta));
    let Some(capacity) = capacity else { return Ok(Reason::Limited) };
    let wait = if delta < 0 { key.holds().wait_for_pool(capacity)? } else { Some(Wait::NONE) };
    let [.., sold] = levels(&key.counts);
    match wait {
        Some(Wait::NONE) => set_unsold(capacity.saturating_sub(sold), &mut key.counts),
        Some(_) => Ok(Reason::Limited),
        None => Ok(Reason::Busy),
    }
}

fn set_unsold(unsold: u64, counts: &mut Counts) -> Result<Reason> {
    let capacity = unsold.saturating_add(counts.stock().map_or(0, Usage::used_for_good));
    let fits = unsold <= MAX_COUNT && capacity <= MAX_USED;
    ensure!(fits, "a key has at most {MAX_COUNT} unsold units, and {MAX_USED} with those sold");
    counts.resize_stock(capacity);
    Ok(Reason::Ok)
}

/// If more was sold than stocked, this raises the stock to match, so that later stock is whole.
pub fn write_off_shortfall(counts: &mut Counts) {
    if let Some(stock) = counts.stock() {
        counts.resize_stock(stock.capacity().max(stock.used_for_good()));
    }
}
