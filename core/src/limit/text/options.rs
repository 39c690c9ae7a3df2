//! The options that follow a rule.

use super::scanner::Scanner;
use super::{amount, duration};
use crate::limit::{
    Clause, Lockout, MAX_COUNT, MAX_HISTORY, Pool, Rule, Sliding, Spelled, Unit, Zone,
};
use crate::{Quoted, Result, decimal, ensure, invalid};
use jiff::civil::Date;

/// Each option, an example, and for errors the rules that take it. [`read_value`] decides that.
const OPTIONS: [(&str, &str, &str); 11] = [
    ("burst", "burst=20", "gcra"),
    ("slots", "slots=256", "sliding"),
    ("tz", "tz=Europe/Berlin", "calendar"),
    ("day", "day=15", "calendar COUNT/month"),
    ("at", "at=13:40", "a calendar of a day or longer"),
    ("from", "from=2026-03-15", "a calendar of a week or longer"),
    ("rollover", "rollover=500", "calendar"),
    ("history", "history=12", "calendar"),
    ("lockout", "lockout=1m..1h", "gcra, fixed, sliding and calendar"),
    ("warmup", "warmup=30s", "gcra, fixed and sliding"),
    ("shadow", "shadow", "every rule but stock and wallet"),
];

/// Passes over whatever joins the next option to its rule, and says whether an option is next. No
/// rule is named like an option, so in `100/m, burst=20` the comma can't be starting one.
fn reaches_option(input: &mut Scanner) -> bool {
    let mut ahead = *input;
    let has_sign = ahead.eat(",") || ahead.eat(";");
    let is_joined = ahead.eat_word(&["and"]) || has_sign;
    if is_joined && !ahead.clone().eat_word(&OPTIONS.map(|(name, ..)| name)) {
        return false;
    }
    *input = ahead;
    !input.is_done()
}

/// Reads the options that follow `rule`, up to the next rule or the end.
pub fn read(rule: Rule, input: &mut Scanner) -> Result<Clause> {
    let mut clause = Clause::plain(rule);
    let mut seen = Vec::new();
    while reaches_option(input) {
        // With this word nginx serves a burst at once, as Weir always does.
        if clause.rule.is_gcra() && input.eat_word(&["nodelay"]) {
            continue;
        }
        let culprit = input.culprit();
        let word = input.run(|next| !matches!(next, ',' | ';' | '='));
        let known = OPTIONS.iter().find(|(name, ..)| word.eq_ignore_ascii_case(name));
        let (name, example, rules) = known.ok_or_else(|| {
            let names = OPTIONS.map(|(name, ..)| name).join(", ");
            invalid!("{culprit} is no option; the options are {names}, and 'and' joins rules")
        })?;
        let word = Quoted(word.as_bytes());
        ensure!(!seen.contains(name), "{word} is given twice");
        seen.push(name);
        let has_value = input.eat("=");
        ensure!(has_value == example.contains('='), "{culprit} must be written as in {example}");
        let is_taken = read_value(&mut clause, name, input)?;
        ensure!(is_taken, "{word} is for {rules}, not for '{}'", clause.rule);
        let advice = "put 'and' between rules, and no period in an option";
        ensure!(!input.eat("/"), "{culprit} can be read two ways; {advice}");
    }
    ensure!(!(seen.contains(&"day") && seen.contains(&"from")), "give only one of day and from");
    let has_boundaries = seen.iter().any(|name| ["tz", "day", "at", "from"].contains(name));
    clause.insists_on_utc = has_boundaries
        && matches!(clause.rule, Rule::Calendar(rule) if rule.has_default_boundaries());
    Ok(clause)
}

/// Reads the option's value, or returns false if the rule doesn't take the option.
fn read_value(clause: &mut Clause, name: &str, input: &mut Scanner) -> Result<bool> {
    let mut number = |range| amount::read_whole(input, name, range);
    match (name, &mut clause.rule) {
        ("burst", Rule::Gcra(rule)) => rule.burst = number(0..=MAX_COUNT)?,
        ("slots", Rule::Sliding(rule)) => rule.slots = number(Sliding::SLOTS)?,
        ("day", Rule::Calendar(rule)) if rule.unit == Unit::Month => {
            rule.day = number(1..=31)? as u8
        }
        ("at", Rule::Calendar(rule)) if rule.unit >= Unit::Day => {
            rule.at_minute = read_time(input)?
        }
        ("from", Rule::Calendar(rule)) if rule.unit >= Unit::Week => {
            rule.begin_on(read_date(input)?)
        }
        ("rollover", Rule::Calendar(rule)) => rule.rollover = Some(number(0..=MAX_COUNT)?),
        ("history", Rule::Calendar(_)) => {
            clause.history = Some(number(1..=MAX_HISTORY.into())? as u16)
        }
        ("tz", Rule::Calendar(rule)) => rule.zone = Zone::parse(input.word())?,
        ("lockout", rule) if rule.pool_kind().is_none() => {
            clause.lockout = Some(read_lockout(input).map_err(|error| error.about(name))?);
        }
        ("warmup", Rule::Gcra(_) | Rule::Fixed(_) | Rule::Sliding(_)) => {
            clause.warmup_ms = Some(duration::read(input, 1).map_err(|error| error.about(name))?);
        }
        ("shadow", Rule::Pool(Pool::STOCK | Pool::WALLET)) => return Ok(false),
        ("shadow", _) => clause.shadow = true,
        _ => return Ok(false),
    }
    Ok(true)
}

fn read_date(input: &mut Scanner) -> Result<Date> {
    let text = input.word();
    let date = Date::strptime("%Y-%m-%d", text).ok().filter(|date| date.year() >= 1_000);
    let text = Quoted(text.as_bytes());
    date.ok_or_else(|| invalid!("from must be a date such as 2026-03-15, with no time, not {text}"))
}

/// The minute of the day, from `13:40` or `9:05`.
fn read_time(input: &mut Scanner) -> Result<u16> {
    let text = input.word();
    let parts = text.split_once(':').filter(|(_, minute)| minute.len() == 2);
    let part = |digits: &str, end| decimal::unsigned(digits.as_bytes()).filter(|n| *n < end);
    let minute = parts.and_then(|(hour, minute)| Some(part(hour, 24)? * 60 + part(minute, 60)?));
    let text = Quoted(text.as_bytes());
    Ok(minute.ok_or_else(|| invalid!("at must be a time from 00:00 to 23:59, not {text}"))? as u16)
}

fn read_lockout(input: &mut Scanner) -> Result<Lockout> {
    let min_ms = duration::read(input, 1)?;
    let has_most = input.eat("..");
    let culprit = input.culprit();
    let max_ms = if has_most { duration::read(input, 1)? } else { min_ms };
    ensure!(max_ms >= min_ms, "{culprit} must be at least the first lock, {}", Spelled(min_ms));
    Ok(Lockout { min_ms, max_ms })
}
