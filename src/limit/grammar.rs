//! Limit text: an optional `@name`, a rule, then options.

use super::calendar::{self, Calendar};
use super::duration;
use super::fixed::Fixed;
use super::gcra::Gcra;
use super::meter::Meter;
use super::name::Name;
use super::options::Limit;
use super::pool::Pool;
use super::rule::MAX_COUNT;
use super::scanner::Scanner;
use super::sliding::Sliding;
use super::window::Window;
use super::zone::Zone;
use crate::decimal;
use crate::error::{Quoted, Result, invalid};

const MAX_BYTES: usize = 512;

/// At least one of the two is there.
#[derive(Debug, PartialEq, Eq)]
pub struct Named {
    pub name: Option<Name>,
    pub limit: Option<Limit>,
}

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
    let name = is_named.then(|| Name::parse(input.word().as_bytes())).transpose()?;
    let limit = (!input.is_done()).then(|| Limit::with_options(read_rule(input)?, input));
    Ok(Named { name, limit: limit.transpose()? })
}

fn read_rule(input: &mut Scanner) -> Result<Meter> {
    let culprit = input.culprit();
    let is_spelled = culprit.0.first().is_some_and(u8::is_ascii_alphabetic);
    let rule = if is_spelled { input.word().to_ascii_lowercase() } else { "gcra".into() };
    let period = |input: &mut Scanner| duration::read(input, 1);
    Ok(match rule.as_str() {
        "gcra" => Meter::Gcra(Gcra::new(read_count_per(input)?, period(input)?)),
        "fixed" => {
            Meter::Fixed(Window::new(read_count_per(input)?, Fixed { period_ms: period(input)? }))
        }
        "sliding" => Meter::Sliding(Sliding::new(read_count_per(input)?, period(input)?)),
        "calendar" => Meter::Calendar(Window::new(read_count_per(input)?, read_calendar(input)?)),
        "total" => Meter::Total(read_pool(input)?),
        "concurrent" => Meter::Concurrent(read_pool(input)?),
        "stock" if input.culprit().0.first().is_some_and(u8::is_ascii_digit) => {
            return Err(invalid!(
                "stock takes no count such as {}; CL.STOCK puts the units there",
                input.culprit()
            ));
        }
        "stock" => Meter::Stock(Pool::EMPTY),
        "off" => Meter::OFF,
        _ => {
            let rules = "gcra, fixed, sliding, calendar, total, concurrent, stock and off";
            return Err(invalid!(
                "{culprit} is no rule; the rules are {rules}, and a name starts with @"
            ));
        }
    })
}

fn read_count(word: &str) -> Result<u64> {
    decimal::within("the count", word.as_bytes(), 0..=MAX_COUNT)
}

fn read_pool(input: &mut Scanner) -> Result<Pool> {
    read_count(input.word()).map(Pool::new)
}

/// A count, and the `/` or `per` after it.
fn read_count_per(input: &mut Scanner) -> Result<u64> {
    let count = read_count(input.word_before("/"))?;
    let culprit = input.culprit();
    if input.eat("/") || input.word().eq_ignore_ascii_case("per") {
        return Ok(count);
    }
    let not = if culprit.0.is_empty() { String::new() } else { format!(", not {culprit}") };
    Err(invalid!("'{count}' needs a period, as in {count}/1m{not}"))
}

fn read_calendar(input: &mut Scanner) -> Result<Calendar> {
    let culprit = input.culprit();
    match duration::read_span(input) {
        Ok((1, unit)) if calendar::UNITS.contains(&unit) => {
            Ok(Calendar { unit, day: 1, zone: Zone::default() })
        }
        _ => Err(invalid!(
            "a calendar counts per minute, hour, day, week, month or year, not {culprit}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> String {
        parse(text.as_bytes()).unwrap().limit.unwrap().to_string()
    }

    #[test]
    fn spellings_come_to_one_form() {
        let forms: [(&str, &[&str]); 13] = [
            (
                "gcra 100/1m",
                &[
                    "100/m",
                    "100 / 60 s",
                    "100 per Minute",
                    " GCRA\t100/60000MS\n",
                    "100/1 min",
                    "100\u{a0}PER\u{a0}1 minutes",
                    "+100/m burst=100",
                ],
            ),
            ("gcra 5/2s burst=20", &["5/2sec Burst = 20", "@a.b:c_d-1 5/2 seconds burst=20"]),
            ("gcra 0/1ms", &["0/ms", "0/1 millis", "0 per msec"]),
            ("gcra 1000000000000000/3653d", &[]),
            (
                "fixed 1/1w warmup=30s shadow",
                &["Fixed 1/7 days SHADOW warmup=30 secs", "fixed 1/wk warmup=30s shadow"],
            ),
            (
                "sliding 5/15m lockout=1m..1h",
                &["sliding 5/15min lockout = 1 min .. 1 hr slots=128"],
            ),
            ("sliding 5/1d slots=2 lockout=1h..1h", &["sliding 5/day lockout=hour slots=2"]),
            (
                "calendar 9/month tz=Europe/Berlin day=31",
                &["calendar 9 per 1 Month day=31 TZ=europe/berlin"],
            ),
            ("calendar 9/day tz=+08:00", &["calendar 9/d tz=+8", "calendar 9/1d tz=+0800"]),
            ("calendar 9/minute", &["calendar 9/m tz=utc", "calendar 9/min tz=-00:00"]),
            ("calendar 9/year tz=-18:00", &["calendar 9/yr tz=-18"]),
            ("concurrent 3 shadow", &["Concurrent 03 shadow"]),
            ("total 7", &["TOTAL  7 "]),
        ];
        for (form, spellings) in forms {
            for text in spellings.iter().chain([&form]) {
                assert_eq!(canonical(text), form, "{text}");
            }
        }
        assert_eq!([canonical("Stock"), canonical("OFF")], ["stock", "off"]);
        let Named { name, limit } = parse(b" @Api ").unwrap();
        assert_eq!(name, Name::parse(b"Api").ok());
        assert_eq!((name.unwrap().as_str(), limit), ("Api", None));
        assert!(parse(format!("{:512}", "1/s").as_bytes()).is_ok());
    }

    #[test]
    fn each_error_names_the_word_at_fault() {
        let faults = [
            ("", "empty"),
            ("100", "'100' needs a period, as in 100/1m"),
            ("100 a minute", "not 'a'"),
            ("100/", "missing"),
            ("100/60", "'60' needs a unit"),
            ("100/60 burst=5", "'60' needs a unit"),
            ("100/2 fortnights", "not 'fortnights'"),
            ("100/month", "'calendar 100/month'"),
            ("100/1m30s", "'1m30s'"),
            ("100/1.5s", "'1.5s' must be a whole number and one unit"),
            ("100/mss", "'mss'"),
            ("100/0s", "'0s' must be from 1 ms to 10 years"),
            ("100/3654d", "'3654d'"),
            ("100/99999999999999999999w", "10 years"),
            ("1,000/m", "'1,000'"),
            ("10k/m", "'10k'"),
            ("-1/m", "'-1'"),
            ("1000000000000001/m", "'1000000000000001'"),
            ("leaky 100/m", "'leaky' is no rule"),
            ("total 5/1m", "'5/1m'"),
            ("stock 5", "CL.STOCK"),
            ("stock shadow", "'shadow' is for every rule but stock"),
            ("100/m brust=5", "'brust=5' is no option"),
            ("100/m =5", "'=5' is no option"),
            ("100/m burst", "'burst' must be written as in burst=20"),
            ("100/m shadow=yes", "'shadow=yes'"),
            ("100/m burst=x", "'x'"),
            ("100/m burst=1 BURST=2", "'BURST' is given twice"),
            ("fixed 100/m burst=5", "'burst' is for gcra"),
            ("sliding 1/m slots=1", "'1'"),
            ("sliding 1/m slots=4097", "'4097'"),
            ("total 5 lockout=1m", "'lockout'"),
            ("1/m lockout=1h..1m", "'1m' must be at least"),
            ("1/m lockout=60", "lockout: '60' needs a unit"),
            ("calendar 1/day warmup=1s", "'warmup'"),
            ("calendar 1/2d", "'2d'"),
            ("calendar 1/s", "'s'"),
            ("calendar 1/week day=2", "'day' is for calendar COUNT/month"),
            ("calendar 1/month day=32", "'32'"),
            ("calendar 1/day tz=Mars/Olympus", "'Mars/Olympus'"),
            ("calendar 1/day tz=+18:01", "'+18:01'"),
            ("calendar 1/day tz=+8:60", "'+8:60'"),
            ("calendar 1/day tz=+8:5", "'+8:5'"),
            ("@ 1/m", "'@'"),
            ("@a/b 1/m", "'@a/b'"),
            ("@api shadow", "'shadow' is no rule"),
        ];
        for (text, words) in faults {
            let error = parse(text.as_bytes()).unwrap_err().to_string();
            let (_, fault) = error.split_once("': ").unwrap();
            assert!(fault.contains(words), "{text}: {error}");
        }
        for text in [&b"1/\xff"[..], &[b' '; 513], format!("@{} 1/s", "n".repeat(65)).as_bytes()] {
            assert!(parse(text).is_err());
        }
    }
}
