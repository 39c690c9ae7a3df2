//! A limit: a rule, and the options that follow it.

use super::duration::{self, Spelled, Unit};
use super::lockout::Lockout;
use super::meter::Meter;
use super::rule::{MAX_COUNT, Rule};
use super::scanner::Scanner;
use super::sliding::SLOTS;
use super::zone::Zone;
use crate::decimal;
use crate::error::{Quoted, Result, invalid};
use std::fmt;

/// The options here are never stored; each call brings its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// With nothing used.
    pub meter: Meter,
    pub shadow: bool,
    pub lockout: Option<Lockout>,
    pub warmup_ms: Option<u64>,
}

/// Each option, an example of it, and the rules that take it.
const OPTIONS: [(&str, &str, &str); 7] = [
    ("burst", "burst=20", "gcra"),
    ("slots", "slots=256", "sliding"),
    ("tz", "tz=Europe/Berlin", "calendar"),
    ("day", "day=15", "calendar COUNT/month"),
    ("lockout", "lockout=1m..1h", "gcra, fixed, sliding and calendar"),
    ("warmup", "warmup=30s", "gcra, fixed and sliding"),
    ("shadow", "shadow", "every rule but stock"),
];

impl Limit {
    /// Reads the options that follow `meter`, to the end of the text.
    pub(super) fn with_options(meter: Meter, input: &mut Scanner) -> Result<Self> {
        let mut limit = Self { meter, shadow: false, lockout: None, warmup_ms: None };
        let mut seen = Vec::new();
        while !input.is_done() {
            let culprit = input.culprit();
            let word = input.word_before("=");
            let known = OPTIONS.iter().find(|(name, ..)| word.eq_ignore_ascii_case(name));
            let (name, example, rules) = known.ok_or_else(|| {
                let names = OPTIONS.map(|(name, ..)| name).join(", ");
                invalid!("{culprit} is no option; the options are {names}")
            })?;
            let word = Quoted(word.as_bytes());
            if seen.contains(name) {
                return Err(invalid!("{word} is given twice"));
            }
            seen.push(name);
            if input.eat("=") != example.contains('=') {
                return Err(invalid!("{culprit} must be written as in {example}"));
            }
            if !limit.read_option(name, input)? {
                return Err(invalid!("{word} is for {rules}, not for '{}'", limit.meter));
            }
        }
        Ok(limit)
    }

    /// Reads the option's value, or returns false if the rule doesn't take the option.
    fn read_option(&mut self, name: &str, input: &mut Scanner) -> Result<bool> {
        use Meter::*;
        let mut number = |range| decimal::within(name, input.word().as_bytes(), range);
        match (name, &mut self.meter) {
            ("burst", Gcra(rule)) => rule.resize(number(0..=MAX_COUNT)?),
            ("slots", Sliding(rule)) => rule.slots = number(SLOTS)?,
            ("day", Calendar(rule)) if rule.schedule.unit == Unit::Month => {
                rule.schedule.day = number(1..=31)? as u8;
            }
            ("tz", Calendar(rule)) => rule.schedule.zone = Zone::parse(input.word())?,
            ("lockout", Gcra(_) | Fixed(_) | Sliding(_) | Calendar(_)) => {
                self.lockout = Some(read_lockout(input).map_err(|error| error.about(name))?);
            }
            ("warmup", Gcra(_) | Fixed(_) | Sliding(_)) => {
                self.warmup_ms = Some(duration::read(input, 1).map_err(|error| error.about(name))?);
            }
            ("shadow", meter) if !meter.is_stock() => self.shadow = true,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn read_lockout(input: &mut Scanner) -> Result<Lockout> {
    let min_ms = duration::read(input, 1)?;
    if !input.eat("..") {
        return Ok(Lockout { min_ms, max_ms: min_ms });
    }
    let culprit = input.culprit();
    match duration::read(input, 1)? {
        max_ms if max_ms < min_ms => {
            Err(invalid!("{culprit} must be at least the first lock, {}", Spelled(min_ms)))
        }
        max_ms => Ok(Lockout { min_ms, max_ms }),
    }
}

/// The limit's one canonical spelling.
impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.meter.fmt(out)?;
        if let Some(Lockout { min_ms, max_ms }) = self.lockout {
            write!(out, " lockout={}..{}", Spelled(min_ms), Spelled(max_ms))?;
        }
        if let Some(warmup_ms) = self.warmup_ms {
            write!(out, " warmup={}", Spelled(warmup_ms))?;
        }
        out.write_str(if self.shadow { " shadow" } else { "" })
    }
}
