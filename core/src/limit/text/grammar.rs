//! Limit text: an optional `@name`, then rules that `and`, `;` or `,` join, each with its options.

use super::rate::Rate;
use super::scanner::Scanner;
use super::{Name, amount, options};
use crate::limit::{
    Calendar, Clause, Fixed, Gcra, Limit, MAX_COUNT, MAX_RULES, Pool, PoolKind, Rule, Sliding, Zone,
};
use crate::{Quoted, Result, invalid};

const MAX_BYTES: usize = 512;

/// At least one of the name and the limit is there.
#[derive(Debug, PartialEq, Eq)]
pub struct Named {
    pub name: Option<Name>,
    pub limit: Option<Limit>,
    pub oddities: Vec<Oddity>,
}

/// Text that is valid, but seldom what its writer meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    CapitalM,
    BurstOfZero,
}

impl Oddity {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::CapitalM => "M means a minute; for a month write 'calendar COUNT/month'",
            Self::BurstOfZero => "burst=0 refuses everything; for no bursts write burst=1",
        }
    }
}

/// ```
/// let named = weir_core::limit::parse(b"@api 100 requests per minute, burst=20")?;
/// assert_eq!(named.limit.unwrap().to_string(), "gcra 100/1m burst=20");
/// # Ok::<(), weir_core::Error>(())
/// ```
pub fn parse(text: &[u8]) -> Result<Named> {
    if text.len() > MAX_BYTES {
        return Err(invalid!("limit text must be at most {MAX_BYTES} bytes, not {}", text.len()));
    }
    let spelled = str::from_utf8(text).map_err(|_| invalid!("it is not UTF-8 text"));
    let named = spelled.and_then(|spelled| read(&mut Scanner::new(spelled)));
    named.map_err(|error| error.about(format_args!("bad limit {}", Quoted(text))))
}

fn read(input: &mut Scanner) -> Result<Named> {
    if input.is_done() {
        return Err(invalid!("it is empty; write a limit such as 100/1m"));
    }
    let is_named = input.clone().eat("@");
    let name = is_named.then(|| Name::parse(input.run(|_| true).as_bytes())).transpose()?;
    // `1000-M` comes from a limiter in which it is a minute too.
    let has_capital_m = input.rest().split('/').skip(1).any(|period| {
        period.trim_start_matches([' ', '1']).split(|next: char| !next.is_alphabetic()).next()
            == Some("M")
    });
    let limit = (!input.is_done()).then(|| read_limit(input)).transpose()?;
    let has_no_burst = limit
        .iter()
        .flat_map(|limit| &limit.clauses)
        .any(|clause| matches!(clause.rule, Rule::Gcra(Gcra { count: 1.., burst: 0, .. })));
    let found = [(has_capital_m, Oddity::CapitalM), (has_no_burst, Oddity::BurstOfZero)];
    let oddities = found.into_iter().filter_map(|(is_there, oddity)| is_there.then_some(oddity));
    Ok(Named { name, limit, oddities: oddities.collect() })
}

fn read_limit(input: &mut Scanner) -> Result<Limit> {
    if input.eat_word(&["off", "unlimited"]) {
        let is_off_on_trial = input.eat_word(&["shadow"]);
        if !input.is_done() {
            return Err(invalid!("off stands alone, so {} can't follow it", input.culprit()));
        }
        return Ok(Limit { clauses: Vec::new(), is_off_on_trial });
    }
    let mut clauses = Vec::new();
    while clauses.is_empty() || !input.is_done() {
        let clause = options::read(read_rule(input)?, input)?;
        ensure_joinable(&clause, &clauses)?;
        clauses.push(clause);
        _ = input.eat(",") || input.eat(";");
        if input.eat_word(&["and"]) && input.is_done() {
            return Err(invalid!("a rule is missing after 'and'"));
        }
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
            let (count, unit) = Rate::read(input)?.by_calendar(input)?;
            Rule::Calendar(Calendar { count, unit, day: 1, at_minute: 0, zone: Zone::default() })
        }
        "total" => read_pool(PoolKind::Total, input)?,
        "concurrent" => read_pool(PoolKind::Concurrent, input)?,
        "stock" if input.culprit().0.first().is_some_and(u8::is_ascii_digit) => {
            return Err(invalid!(
                "stock takes no count such as {}; CL.STOCK puts the units there",
                input.culprit()
            ));
        }
        "stock" => Rule::Pool(Pool::STOCK),
        "off" | "unlimited" => {
            return Err(invalid!("off stands alone, and can't join other rules"));
        }
        _ => {
            let rules = "gcra, fixed, sliding, calendar, total, concurrent, stock and off";
            return Err(invalid!(
                "{culprit} is no rule; the rules are {rules}. A name starts with @, and an option \
                 follows its rule after a space"
            ));
        }
    })
}

fn read_pool(kind: PoolKind, input: &mut Scanner) -> Result<Rule> {
    let culprit = input.culprit();
    let count = match input.eat_word(&["unlimited"]) {
        true => MAX_COUNT,
        false => amount::read_whole(input, "the count", 0..=MAX_COUNT)?,
    };
    if input.eat("/") {
        return Err(invalid!("{} takes a count and no period, not {culprit}", kind.name()));
    }
    Ok(Rule::Pool(Pool { kind, count }))
}

fn ensure_joinable(clause: &Clause, earlier: &[Clause]) -> Result<()> {
    if earlier.len() >= MAX_RULES {
        return Err(invalid!("a limit has at most {MAX_RULES} rules"));
    }
    for other in earlier {
        if let Some(pool) = clause.rule.pool_kind().or(other.rule.pool_kind()) {
            let name = pool.name();
            return Err(invalid!(
                "{name} can't join other rules; give it its own key, and use CL.MTAKE"
            ));
        }
        if clause.shadow == other.shadow && clause.rule.has_kind_and_period_of(&other.rule) {
            let (one, other) = (other.rule, clause.rule);
            return Err(invalid!(
                "'{one}' and '{other}' have one kind and period; keep the tighter one"
            ));
        }
        if clause.lockout.is_some() && other.lockout.is_some() {
            return Err(invalid!("only one rule may have lockout"));
        }
    }
    Ok(())
}
