//! Numbers as people write them: `1000`, `1,000`, `1_000`, `1k`, `0.5` and `1e+06`.

use super::scanner::Scanner;
use crate::{Quoted, Result, ensure, invalid};
use std::ops::RangeInclusive;

/// More digits than this after the point are an error.
const MOST_DECIMALS: usize = 9;

/// A fraction in its lowest terms. A number too large for it is the largest that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    pub numerator: u64,
    pub denominator: u64,
}

impl Amount {
    pub const ONE: Self = Self { numerator: 1, denominator: 1 };

    fn new(numerator: u128, denominator: u64) -> Self {
        let divisor = num_integer::gcd(numerator, denominator.into());
        let reduced = |part: u128| (part / divisor).try_into().unwrap_or(u64::MAX);
        Self { numerator: reduced(numerator), denominator: reduced(denominator.into()) }
    }

    pub fn rounded_up(self) -> u64 {
        self.numerator.div_ceil(self.denominator)
    }

    pub fn times(self, factor: u64) -> Self {
        Self::new(u128::from(self.numerator).saturating_mul(factor.into()), self.denominator)
    }

    pub fn whole(self) -> Option<u64> {
        (self.denominator == 1).then_some(self.numerator)
    }
}

fn digits_at(text: &str) -> &str {
    text.split(|next: char| !next.is_ascii_digit()).next().unwrap_or_default()
}

/// The number that comes next, if one does. A comma belongs to it only between groups of three
/// digits, and otherwise joins rules.
pub fn read(input: &mut Scanner) -> Result<Option<Amount>> {
    let text = input.rest();
    let mut whole = digits_at(text).to_owned();
    let mut rest = text.get(whole.len()..).unwrap_or_default();
    let may_group = (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    loop {
        let group = digits_at(rest.get(1..).unwrap_or_default());
        let is_grouped = match rest.chars().next() {
            Some('_') => !whole.is_empty() && !group.is_empty(),
            Some(',') => may_group && group.len() == 3,
            _ => false,
        };
        if !is_grouped {
            break;
        }
        whole.push_str(group);
        rest = rest.get(group.len().saturating_add(1)..).unwrap_or_default();
    }
    let decimals = rest.strip_prefix('.').map_or("", digits_at);
    if whole.is_empty() && decimals.is_empty() {
        return Ok(None);
    }
    let length = text.len() - rest.len() + usize::from(!decimals.is_empty()) + decimals.len();
    let (spelled, after) = text.split_at(length);
    input.eat(spelled);
    let is_short = decimals.len() <= MOST_DECIMALS;
    ensure!(is_short, "'{spelled}' has more than {MOST_DECIMALS} digits after the point");
    let numerator = format!("{whole}{decimals}").parse().unwrap_or(u128::MAX);
    let amount = Amount::new(numerator, 10u64.saturating_pow(decimals.len() as u32));
    Ok(Some(amount.times(read_exponent(input, after))))
}

/// The power of ten in `1e+06`, which is how YAML and Go print a million. `after` is what follows
/// the number, with any space that `input` has passed over.
fn read_exponent<'a>(input: &mut Scanner<'a>, after: &'a str) -> u64 {
    let signed = after.strip_prefix(['e', 'E']).unwrap_or_default();
    let unsigned = signed.strip_prefix('+').unwrap_or(signed);
    let digits = digits_at(unsigned);
    let rest = unsigned.strip_prefix(digits).filter(|_| !digits.is_empty());
    let Some(rest) = rest else { return 1 };
    *input = Scanner::new(rest);
    10u64.saturating_pow(digits.parse().unwrap_or(u32::MAX))
}

/// As people write a large count: `1,500,000`.
pub fn grouped(count: u64) -> String {
    match (count / 1_000, count % 1_000) {
        (0, units) => units.to_string(),
        (thousands, units) => format!("{},{units:03}", grouped(thousands)),
    }
}

/// A count: a number, perhaps with a plus before it and `k` after it. `name` is for errors.
pub fn read_count(input: &mut Scanner, name: &str, range: &RangeInclusive<u64>) -> Result<Amount> {
    let culprit = Quoted(input.clone().run(|next| next != '/').as_bytes());
    let low = *range.start();
    let high = *range.end();
    let out_of_range = || invalid!("{name} must be a number from {low} to {high}, not {culprit}");
    input.eat("+");
    let text = input.rest();
    let mut amount = read(input)?.ok_or_else(out_of_range)?;
    let spelled = text.strip_suffix(input.rest()).unwrap_or_default().trim_end();
    if input.eat_word(&["k"]) {
        amount = amount.times(1_000);
    } else if let Some((whole, decimals)) = spelled.split_once('.')
        && decimals.len() == 3
        && (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
    {
        // Much of the world writes a thousand as 1.000.
        let fraction = spelled.trim_end_matches('0').trim_end_matches('.');
        let fraction = if fraction == spelled { format!("{spelled}0") } else { fraction.into() };
        return Err(invalid!(
            "'{spelled}' can be read two ways; write {whole}{decimals} or {fraction}"
        ));
    }
    let is_in_range = amount.numerator <= high && amount.rounded_up() >= low;
    if is_in_range { Ok(amount) } else { Err(out_of_range()) }
}

/// The number that is all of `text`, in so many `parts`, if it is a whole number of those.
pub fn read_factor(text: &str, parts: u64) -> Option<u64> {
    let input = &mut Scanner::new(text);
    // Some countries write one and a half as `1,5`, and `1,500` could mean the same.
    let amount = read(input).ok()?.filter(|_| input.is_done() && !text.contains(','))?;
    amount.times(parts).whole()
}

/// A count that must be whole.
pub fn read_whole(input: &mut Scanner, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
    let culprit = input.culprit();
    let amount = read_count(input, name, &range)?;
    amount.whole().ok_or_else(|| invalid!("{name} must be a whole number, not {culprit}"))
}
