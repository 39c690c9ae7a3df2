//! Arguments that several commands take: keys, ids, units, and keyword options in any order and case.

use super::syntax::{Keys, Param, Shape, Syntax, bit_of, keyword_code};
use crate::key::MAX_ID_BYTES;
use crate::limit::{MAX_COUNT, duration};
use crate::{Error, Quoted, Result, decimal, ensure, invalid};
use arrayvec::ArrayVec;

const MAX_KEYS: u64 = 1_000;

/// What follows a command's name.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub syntax: &'static Syntax,
    pub keys: &'a [&'a [u8]],
    /// Those after the keys.
    pub rest: &'a [&'a [u8]],
}

impl Syntax {
    /// Checks the number of `words`, which follow the name, and finds the keys among them.
    #[inline(always)]
    pub fn split<'a>(&'static self, words: &'a [&'a [u8]]) -> Result<Arguments<'a>> {
        let needed = self.arity.unsigned_abs() as usize - 1;
        let has_arity = if self.arity > 0 { words.len() == needed } else { words.len() >= needed };
        ensure!(has_arity, "wrong number of arguments; usage: {self}");
        let (keys, rest) = match self.keys {
            Keys::None => words.split_at(0),
            Keys::First => words.split_at(words.len().min(1)),
            Keys::Counted => counted_keys(words).and_then(distinct)?,
        };
        Ok(Arguments { syntax: self, keys, rest })
    }
}

/// The first words, each or in groups, and those that follow them.
type Split<'a, First = &'a [u8]> = (&'a [First], &'a [&'a [u8]]);

/// The keys in `words`, which start with their count, and what follows the keys.
pub fn counted_keys<'a>(words: &'a [&'a [u8]]) -> Result<Split<'a>> {
    let (count, rest) = words.split_first().ok_or_else(|| invalid!("numkeys is missing"))?;
    // A server finds the keys too, and reads only the plain spelling.
    let is_odd = !decimal::is_canonical(count) && decimal::signed(count).is_some();
    ensure!(!is_odd, "numkeys must have no sign or leading zero, not {}", Quoted(count));
    let count = decimal::within("numkeys", count, 1..=MAX_KEYS)?;
    rest.split_at_checked(count as usize)
        .ok_or_else(|| invalid!("numkeys is {count}, but only {} arguments follow it", rest.len()))
}

fn distinct((keys, rest): Split) -> Result<Split> {
    let mut sorted = smallvec::SmallVec::<[&[u8]; 8]>::from_slice(keys);
    sorted.sort_unstable_by_key(|key| (key.len(), *key));
    match sorted.iter().zip(sorted.iter().skip(1)).find(|(one, next)| one == next) {
        Some((key, _)) => Err(invalid!("key {} is given twice; give each key once", Quoted(key))),
        None => Ok((keys, rest)),
    }
}

impl<'a> Arguments<'a> {
    /// The first word after the keys, or an empty one.
    pub fn first(&self) -> &'a [u8] {
        self.rest.first().copied().unwrap_or_default()
    }

    /// Splits the rest into one pair for each key, and what follows those. `pair` is for errors.
    pub(super) fn pairs(&self, pair: &str) -> Result<Split<'a, [&'a [u8]; 2]>> {
        let count = self.keys.len();
        let given = self.rest.len();
        let too_few = || format!("only {given} arguments follow the keys");
        let split = self.rest.split_at_checked(2 * count);
        let split = split.map(|(pairs, rest)| (pairs.as_chunks().0, rest));
        split.ok_or_else(|| invalid!("each of the {count} keys needs {pair}, but {}", too_few()))
    }
}

/// The keyword options that a call has. No command has more than fit here.
#[derive(Default)]
pub struct Options<'a> {
    given: ArrayVec<(u64, &'a [u8]), 16>,
    /// Their [`Param::bits`], which rule out most others at once.
    bits: u64,
}

impl<'a> Options<'a> {
    /// Reads `words` as any of the keywords in `known`, however deep they lie.
    #[inline(always)]
    pub fn read(&mut self, words: &[&'a [u8]], known: &[Param]) -> Result<()> {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let option = find(keyword_code(word), known).ok_or_else(|| unknown(word, known))?;
            let keyword = option.keyword();
            let name = option.name;
            let value = if matches!(option.shape, Shape::Flag) { Some(word) } else { words.next() };
            let lacks_value = || invalid!("{keyword} needs a value, as in {keyword} {name}");
            let value = value.ok_or_else(lacks_value)?;
            ensure!(!self.has(option), "{keyword} is given twice");
            self.add(option, value);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn add(&mut self, option: &Param, value: &'a [u8]) {
        self.given.push((option.code, value));
        self.bits |= option.bits;
    }

    #[inline(always)]
    pub fn of(words: &[&'a [u8]], known: &[Param]) -> Result<Self> {
        let mut options = Self::default();
        options.read(words, known).map(|()| options)
    }

    /// The value of `option`. A flag's value is its keyword.
    #[inline(always)]
    pub fn get(&self, option: &Param) -> Option<&'a [u8]> {
        if self.bits & option.bits == 0 {
            return None;
        }
        self.given.iter().find(|(code, _)| *code == option.code).map(|(_, value)| *value)
    }

    #[inline(always)]
    pub fn has(&self, option: &Param) -> bool {
        self.get(option).is_some()
    }

    /// The value of an option that is a duration of at least `min_ms`.
    #[inline(always)]
    pub(super) fn duration_ms(&self, option: &Param, min_ms: u64) -> Result<Option<u64>> {
        self.get(option).map(|text| duration::argument(option.keyword(), text, min_ms)).transpose()
    }
}

fn find(code: u64, known: &[Param]) -> Option<&Param> {
    for param in known.iter().filter(|param| param.bits & bit_of(code) != 0) {
        if param.code == code {
            return Some(param);
        } else if let (None, Some(part)) = (param.token, find(code, param.shape.parts())) {
            return Some(part);
        }
    }
    None
}

fn keywords(known: &[Param]) -> Vec<&'static str> {
    let of = |param: &Param| {
        param.token.map_or_else(|| keywords(param.shape.parts()), |word| vec![word])
    };
    known.iter().flat_map(of).collect()
}

#[cold]
fn unknown(word: &[u8], known: &[Param]) -> Error {
    invalid!("unknown option {}; the options here are {}", Quoted(word), keywords(known).join(", "))
}

pub(super) fn id(id: &[u8]) -> Result<&[u8]> {
    let len = id.len();
    let fits = (1..=MAX_ID_BYTES).contains(&id.len());
    ensure!(fits, "an id must be 1 to {MAX_ID_BYTES} bytes, not {len}");
    Ok(id)
}

/// A cost, or an actual cost, under the name that errors give it.
pub(super) fn units(name: &str, text: &[u8]) -> Result<u64> {
    const ADVICE: &str = "count in a smaller unit, such as cents, and raise the limit to match";
    decimal::within(name, text, 0..=MAX_COUNT).map_err(|error| {
        if text.contains(&b'.') { invalid!("{}; {ADVICE}", error.fault()) } else { error }
    })
}

/// Whether a cost is the word `rest`: what the key before can't pay.
pub(super) fn is_rest(text: &[u8]) -> bool {
    text.len() >= 4 && text.trim_ascii().eq_ignore_ascii_case(b"rest")
}

pub(super) const REST_IS_FIRST: &str =
    "rest pays what the key before can't, so the first key needs a number";

/// Units to add, or with a minus to take away.
pub(super) fn delta(text: &[u8]) -> Result<i64> {
    decimal::signed(text).filter(|delta| delta.unsigned_abs() <= MAX_COUNT).ok_or_else(|| {
        invalid!("n must be a whole number from -{MAX_COUNT} to {MAX_COUNT}, not {}", Quoted(text))
    })
}

/// A limit that was typed without quotes arrives as several arguments. `words` follow the first.
#[cold]
pub(super) fn hint_at_quotes(error: Error, words: &[&[u8]]) -> Error {
    let is_limit_word = |word: &&[u8]| {
        !word.iter().all(u8::is_ascii_alphabetic)
            || [&b"shadow"[..], b"per", b"and", b"stock", b"off"].contains(word)
    };
    match words.first().is_some_and(is_limit_word) {
        true => invalid!("{}. A limit is one argument, so put it in quotes", error.fault()),
        false => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::COMMANDS;

    #[test]
    fn finds_exactly_the_counted_keys() {
        assert_eq!(counted_keys(&[b"2", b"a", b"b", b"x"]).unwrap().0, [b"a", b"b"]);
        for count in ["0", "-1", "3", "+1", "01", "1001", "x", ""] {
            let error = counted_keys(&[count.as_bytes(), b"a", b"b"]).unwrap_err();
            assert!(error.to_string().contains("numkeys"), "{count}: {error}");
        }
    }

    #[test]
    fn names_a_repeated_key() {
        assert!(distinct((&[b"a", b"ab", b"b"], &[])).is_ok());
        let error = distinct((&[b"a", b"b", b"c", b"a"], &[])).unwrap_err();
        assert!(error.to_string().contains("'a'"));
    }

    #[test]
    fn a_keyword_is_found_in_any_case_and_by_no_other_word() {
        for params in COMMANDS.iter().map(|command| command.syntax.params) {
            assert!(keywords(params).len() <= Options::default().given.capacity());
            for keyword in keywords(params) {
                let found = |word: &str| {
                    find(keyword_code(word.as_bytes()), params).and_then(|it| it.token)
                };
                assert_eq!(found(&keyword.to_lowercase()), Some(keyword));
                for other in [
                    String::new(),
                    format!("\0{keyword}"),
                    format!("{keyword}\0"),
                    format!("overlong{keyword}"),
                ] {
                    assert_eq!(found(&other), None);
                }
            }
        }
    }
}
