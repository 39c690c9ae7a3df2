//! A count for each period: `100/1m`, `100 requests a minute`, `100rpm`, `1000-H`.

use super::amount::{self, Amount};
use super::duration;
use super::scanner::Scanner;
use crate::limit::{MAX_COUNT, MAX_MS, Spelled, Unit};
use crate::{Error, Result, ensure, invalid};

/// What is counted makes no difference. Each may end in an s.
const NOUNS: &str = "r x req request call hit time token unit op operation attempt try tries \
    login failure message msg email event job query queries connection credit point item";
const LINKS: [&str; 6] = ["per", "a", "an", "every", "each", "in"];
/// Words that are a link and a period in one.
const PERIODS: [(&[&str], Unit); 8] = [
    (&["rps", "qps", "tps"], Unit::Second),
    (&["rpm", "qpm", "tpm"], Unit::Minute),
    (&["rph", "qph", "tph", "hourly"], Unit::Hour),
    (&["rpd", "qpd", "tpd", "daily"], Unit::Day),
    (&["weekly"], Unit::Week),
    (&["monthly"], Unit::Month),
    (&["quarterly"], Unit::Quarter),
    (&["yearly", "annually"], Unit::Year),
];

/// A count, and the period that follows it, which each rule reads in its own way.
pub struct Rate {
    count: Amount,
    /// A period that one word gave. Otherwise it is next in the text.
    named: Option<Unit>,
}

impl Rate {
    pub fn read(input: &mut Scanner) -> Result<Self> {
        let count = amount::read_count(input, "the count", &(0..=MAX_COUNT))?;
        Self::read_period(count, input)
    }

    /// As [`Rate::read`], where `unlimited` stands for the largest count.
    pub fn read_or_unlimited(input: &mut Scanner) -> Result<Self> {
        match input.eat_word(&["unlimited"]) {
            true => Self::read_period(Amount::ONE.times(MAX_COUNT), input),
            false => Self::read(input),
        }
    }

    fn read_period(count: Amount, input: &mut Scanner) -> Result<Self> {
        skip_noun(input);
        if let Some((_, unit)) = PERIODS.iter().find(|(words, _)| input.eat_word(words)) {
            return Ok(Self { count, named: Some(*unit) });
        }
        let is_linked = input.eat("/") || input.eat("-") || input.eat_word(&LINKS);
        let is_for_good = input.eat_word(&["lifetime", "life", "ever", "forever", "total"]);
        let whole = count.rounded_up();
        ensure!(!is_for_good, "a count that never comes back is written 'total {whole}'");
        if is_linked { Ok(Self { count, named: None }) } else { Err(no_period(count, *input)) }
    }

    /// For `gcra`: the count, the period and the burst. `0.5/s` is `1/2s`, and `1.5/s` is `3/2s`
    /// with a burst of 2.
    pub fn smooth(self, input: &mut Scanner) -> Result<(u64, u64, u64)> {
        let Amount { numerator, denominator } = self.count;
        let period_ms = self.period_ms(input)?.saturating_mul(denominator);
        let fits = period_ms <= MAX_MS;
        ensure!(fits, "in whole units that rate has a period of over 10 years; round the count");
        Ok((numerator, period_ms, self.count.rounded_up()))
    }

    /// The count and the period of a window, which counts whole units. `name` is for errors.
    pub fn whole(self, name: &str, input: &mut Scanner) -> Result<(u64, u64)> {
        let count = self.count.numerator;
        let period_ms = self.period_ms(input)?;
        let longer = Spelled(period_ms.saturating_mul(self.count.denominator));
        let is_whole = self.count.whole().is_some();
        ensure!(is_whole, "a window counts whole units; write '{name} {count}/{longer}'");
        Ok((count, period_ms))
    }

    /// For `calendar`: the count and the unit.
    pub fn by_calendar(self, input: &mut Scanner) -> Result<(u64, Unit)> {
        let (culprit, Amount { numerator: count, denominator }) = (input.culprit(), self.count);
        ensure!(denominator == 1, "a window counts whole units; use a longer unit of time");
        match self.span(input) {
            Ok((Amount::ONE, unit)) if unit >= Unit::Minute => Ok((count, unit)),
            Ok((number, Unit::Month)) if number.whole() == Some(3) => Ok((count, Unit::Quarter)),
            _ => Err(invalid!(
                "a calendar counts per minute, hour, day, week, month, quarter or year, not {culprit}; \
                 for another period use fixed, as in 'fixed {count}/60d'"
            )),
        }
    }

    fn span(&self, input: &mut Scanner) -> Result<(Amount, Unit)> {
        self.named.map_or_else(|| duration::read_span(input), |unit| Ok((Amount::ONE, unit)))
    }

    fn period_ms(&self, input: &mut Scanner) -> Result<u64> {
        let (number, unit) = self.span(&mut input.clone())?;
        if let Some(ms) = unit.ms() {
            return if self.named.is_some() { Ok(ms) } else { duration::read(input, 1) };
        }
        let count = self.count.numerator;
        let days = duration::in_days(number, unit);
        let name = unit.name();
        let mut advice = format!("count in days, as in {count}/{days}d");
        if number == Amount::ONE {
            advice = format!("write 'calendar {count}/{name}', or {advice}");
        }
        Err(invalid!("a {name} has no fixed length; {advice}"))
    }
}

fn skip_noun(input: &mut Scanner) {
    let mut ahead = *input;
    let word = ahead.letters().to_ascii_lowercase();
    if NOUNS.split(' ').any(|noun| word == noun || word.strip_suffix('s') == Some(noun)) {
        *input = ahead;
    }
}

/// The period that is next in `input`, as advice should spell it.
fn advised_period(mut input: Scanner) -> Option<String> {
    duration::read(&mut input, 1).ok().map(|ms| Spelled(ms).to_string())
}

fn no_period(amount: Amount, mut input: Scanner) -> Error {
    let count = amount.rounded_up();
    let culprit = input.culprit();
    // Laravel writes 60 a minute as `60,1`, and some countries write one and a half as `1,5`.
    if input.eat(",") {
        let period = advised_period(input);
        if let Ok(Some(Amount { numerator: after, .. })) = amount::read(&mut input) {
            return match period {
                Some(period) => invalid!("a slash comes before the period, as in {count}/{period}"),
                None if input.is_done() => invalid!(
                    "'{count},{after}' names no unit; if that is minutes, write {count}/{after}m"
                ),
                None => invalid!(
                    "a fraction takes a point, as in {count}.{after}, and each rule its own period"
                ),
            };
        }
    }
    if input.eat_word(&["m", "mn", "million"]) {
        let millions = amount::grouped(amount.times(1_000_000).numerator);
        skip_noun(&mut input);
        if !(input.eat("/") || input.eat_word(&LINKS)) {
            return invalid!(
                "write a million with its zeros and a period, as in {millions}/1d, or a rate as in {count}/1m"
            );
        }
        let period =
            advised_period(input).unwrap_or_else(|| input.word().escape_debug().to_string());
        return invalid!("write a million with its zeros, as in {millions}/{period}");
    }
    let not = if culprit.0.is_empty() { String::new() } else { format!(", not {culprit}") };
    invalid!("'{count}' needs a period, as in {count}/1m{not}")
}
