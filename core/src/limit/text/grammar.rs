//! Limit text: an optional `@name`, then rules that `and`, `;` or `,` join, each with its options.

use super::rate::Rate;
use super::scanner::Scanner;
use super::{Name, amount, options};
use crate::limit::{
    Calendar, Clause, Fixed, Gcra, Limit, MAX_COUNT, MAX_RULES, Pool, PoolKind, Rule, Sliding,
};
use crate::{Quoted, Result, ensure, invalid};

const MAX_BYTES: usize = 512;
const RULES: &str = "gcra, fixed, sliding, calendar, total, wallet, concurrent, stock and off";
const WHAT_IS_NO_RULE: &str = "A name starts with @, and an option follows its rule after a space";

/// At least one of the name and the limit is there.
#[derive(Debug, PartialEq, Eq)]
pub struct Named {
    pub name: Option<Name>,
    pub limit: Option<Limit>,
    /// A warning for each part of the text that is valid, but seldom what its writer meant.
    pub oddities: Vec<&'static str>,
}

pub const CAPITAL_M: &str = "M means a minute; for a month write 'calendar COUNT/month'";
pub const BURST_OF_ZERO: &str = "burst=0 refuses everything; for no bursts write burst=1";

/// ```
/// let named = weir_core::limit::parse(b"@api 100 requests per minute, burst=20")?;
/// assert_eq!(named.limit.unwrap().to_string(), "gcra 100/1m burst=20");
/// # Ok::<(), weir_core::Error>(())
/// ```
pub fn parse(text: &[u8]) -> Result<Named> {
    let len = text.len();
    ensure!(len <= MAX_BYTES, "limit text must be at most {MAX_BYTES} bytes, not {len}");
    let spelled = str::from_utf8(text).map_err(|_| invalid!("it is not UTF-8 text"));
    let named = spelled.and_then(|spelled| read(&mut Scanner::new(spelled)));
    named.map_err(|error| error.about(format_args!("bad limit {}", Quoted(text))))
}

fn read(input: &mut Scanner) -> Result<Named> {
    ensure!(!input.is_done(), "it is empty; write a limit such as 100/1m");
    let is_named = input.clone().eat("@");
    let name = is_named.then(|| Name::parse(input.run(|_| true).as_bytes())).transpose()?;
    // `1000-M` comes from a limiter in which it is a minute too.
    let mut periods =
        input.rest().split('/').skip(1).map(|period| period.trim_start_matches([' ', '1']));
    let has_capital_m =
        periods.any(|period| period.split(|next: char| !next.is_alphabetic()).next() == Some("M"));
    let limit = (!input.is_done()).then(|| read_limit(input)).transpose()?;
    let mut rules = limit.iter().flat_map(|limit| &limit.clauses).map(|clause| clause.rule);
    let has_no_burst =
        rules.any(|rule| matches!(rule, Rule::Gcra(Gcra { count: 1.., burst: 0, .. })));
    let oddities = [has_capital_m.then_some(CAPITAL_M), has_no_burst.then_some(BURST_OF_ZERO)];
    Ok(Named { name, limit, oddities: oddities.into_iter().flatten().collect() })
}

fn read_limit(input: &mut Scanner) -> Result<Limit> {
    if input.eat_word(&["off", "unlimited"]) {
        let is_off_on_trial = input.eat_word(&["shadow"]);
        ensure!(input.is_done(), "off stands alone, so {} can't follow it", input.culprit());
        return Ok(Limit { clauses: Vec::new(), is_off_on_trial });
    }
    let mut clauses = Vec::new();
    while clauses.is_empty() || !input.is_done() {
        let clause = options::read(read_rule(input)?, input)?;
        ensure_joinable(&clause, &clauses)?;
        clauses.push(clause);
        _ = input.eat(",") || input.eat(";");
        ensure!(!(input.eat_word(&["and"]) && input.is_done()), "a rule is missing after 'and'");
    }
    Ok(Limit { clauses, is_off_on_trial: false })
}

fn read_rule(input: &mut Scanner) -> Result<Rule> {
    let culprit = input.culprit();
    let is_spelled = culprit.0.first().is_some_and(u8::is_ascii_alphabetic);
    let name = if is_spelled { input.word().to_ascii_lowercase() } else { "gcra".into() };
    Ok(match name.as_str() {
        "gcra" => {
            let (count, period_ms, burst) = Rate::read(input)?.smooth(input)?;
            Rule::Gcra(Gcra { count, period_ms, burst })
        }
        "fixed" => {
            let (count, period_ms) = Rate::read(input)?.whole(&name, input)?;
            Rule::Fixed(Fixed { count, period_ms })
        }
        "sliding" => {
            let (count, period_ms) = Rate::read(input)?.whole(&name, input)?;
            Rule::Sliding(Sliding { count, period_ms, slots: Sliding::DEFAULT_SLOTS })
        }
        "calendar" => {
            let (count, unit) = Rate::read_or_unlimited(input)?.by_calendar(input)?;
            Rule::Calendar(Calendar::plain(count, unit))
        }
        "total" => read_pool(PoolKind::Total, input)?,
        "concurrent" => read_pool(PoolKind::Concurrent, input)?,
        "stock" => read_filled_pool(Pool::STOCK, "CL.STOCK", input)?,
        "wallet" => read_filled_pool(Pool::WALLET, "CL.CREDIT", input)?,
        "off" | "unlimited" => {
            return Err(invalid!("off stands alone, and can't join other rules"));
        }
        _ => {
            return Err(invalid!("{culprit} is no rule; the rules are {RULES}. {WHAT_IS_NO_RULE}"));
        }
    })
}

/// A pool that has no count in its text, since `command` fills it.
fn read_filled_pool(pool: Pool, command: &str, input: &mut Scanner) -> Result<Rule> {
    let name = pool.kind.name();
    let next = input.culprit();
    let has_count = next.0.first().is_some_and(u8::is_ascii_digit);
    ensure!(!has_count, "{name} takes no count such as {next}; {command} puts the units there");
    Ok(Rule::Pool(pool))
}

fn read_pool(kind: PoolKind, input: &mut Scanner) -> Result<Rule> {
    let culprit = input.culprit();
    let count = match input.eat_word(&["unlimited"]) {
        true => MAX_COUNT,
        false => amount::read_whole(input, "the count", 0..=MAX_COUNT)?,
    };
    ensure!(!input.eat("/"), "{} takes a count and no period, not {culprit}", kind.name());
    Ok(Rule::Pool(Pool { kind, count }))
}

fn ensure_joinable(clause: &Clause, earlier: &[Clause]) -> Result<()> {
    ensure!(earlier.len() < MAX_RULES, "a limit has at most {MAX_RULES} rules");
    for other in earlier {
        let old = other.rule;
        let new = clause.rule;
        if let Some(pool) = new.pool_kind().or(old.pool_kind()).map(PoolKind::name) {
            return Err(invalid!(
                "{pool} can't join other rules; give it its own key, and use CL.MTAKE"
            ));
        }
        let is_alike = clause.shadow == other.shadow && new.has_kind_and_period_of(&old);
        ensure!(!is_alike, "'{old}' and '{new}' have one kind and period; keep the tighter one");
        ensure!(clause.lockout.and(other.lockout).is_none(), "only one rule may have lockout");
        ensure!(clause.history.and(other.history).is_none(), "only one rule may have history");
    }
    Ok(())
}
