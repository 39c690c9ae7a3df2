//! The options with which callers share one limit: LEAVE, PRIORITY, TENANT and WEIGHT.

use crate::command::arguments::{self, Options};
use crate::command::syntax::{Param, integer, sequence, text};
use crate::{Quoted, Result, Standing, decimal, ensure, invalid};
use std::fmt;

pub const LEAVE: Param = text("reserve").after("LEAVE");
pub const BLOCK: Param = text("d").after("BLOCK");
pub const PRIORITY: Param = integer("p").after("PRIORITY").optional();
pub const TENANT: Param = text("name").after("TENANT");
pub const WEIGHT: Param = integer("w").after("WEIGHT").optional();
pub const WAITING: Param =
    sequence("waiting", &[BLOCK, PRIORITY, sequence("share", &[TENANT, WEIGHT]).optional()]);

const MAX_TENANT_BYTES: usize = 256;

/// What a take must leave of every enforced rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reserve {
    Units(u64),
    /// Of the rule's capacity, from 1 to 100.
    Percent(u8),
}

impl Reserve {
    /// From `20` or `20%`. `None` if it is nothing.
    pub fn parse(text: &[u8]) -> Result<Option<Self>> {
        let reserve = match text.trim_ascii().strip_suffix(b"%") {
            None => Self::Units(arguments::units("LEAVE", text)?),
            Some(digits) => {
                let percent = decimal::unsigned(digits.trim_ascii()).filter(|n| *n <= 100);
                let text = Quoted(text);
                let fault = || invalid!("LEAVE takes a whole percentage up to 100%, not {text}");
                Self::Percent(percent.ok_or_else(fault)? as u8)
            }
        };
        Ok(Some(reserve).filter(|reserve| !matches!(reserve, Self::Units(0) | Self::Percent(0))))
    }

    /// A percentage is rounded up, but only 100% is the whole, or `burst=1` would refuse for good.
    pub fn units_of(self, capacity: u64) -> u64 {
        match self {
            Self::Units(units) => units,
            Self::Percent(100..) => capacity,
            Self::Percent(percent) => {
                let units = (u128::from(capacity) * u128::from(percent)).div_ceil(100) as u64;
                units.min(capacity.saturating_sub(1))
            }
        }
    }
}

impl fmt::Display for Reserve {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Units(units) => write!(out, "{units}"),
            Self::Percent(percent) => write!(out, "{percent}%"),
        }
    }
}

/// The caller's place among those who wait, from the options that follow BLOCK.
pub fn read_standing(given: &Options) -> Result<Standing> {
    let mut standing = Standing::USUAL;
    if let Some(text) = given.get(&PRIORITY) {
        ensure!(given.has(&BLOCK), "PRIORITY orders callers who wait, so it needs BLOCK");
        standing.priority = decimal::within("PRIORITY", text, Standing::PRIORITIES)? as u8;
    }
    if let Some(name) = given.get(&TENANT) {
        ensure!(given.has(&BLOCK), "TENANT orders callers who wait, so it needs BLOCK");
        let len = name.len();
        let fits = (1..=MAX_TENANT_BYTES).contains(&len);
        ensure!(fits, "a tenant's name must be 1 to {MAX_TENANT_BYTES} bytes, not {len}");
        standing.tenant = Some(Standing::tenant_named(name));
    }
    if let Some(text) = given.get(&WEIGHT) {
        ensure!(given.has(&TENANT), "WEIGHT is a tenant's, so it needs TENANT");
        standing.weight = decimal::within("WEIGHT", text, Standing::WEIGHTS)? as u16;
    }
    Ok(standing)
}
