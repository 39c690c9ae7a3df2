//! Keyword options, which come in any order and in any case.

use crate::error::{Error, Quoted, Result, invalid};
use crate::ledger::MAX_ID_BYTES;
use crate::syntax::{Param, Shape};

/// The value of each of the `known` options that is in `args`. A flag's value is its keyword.
#[inline(always)]
pub fn read<'a, const N: usize>(
    args: &[&'a [u8]],
    known: &[Param; N],
) -> Result<[Option<&'a [u8]>; N]> {
    let mut values = [None; N];
    let mut args = args.iter().copied();
    while let Some(word) = args.next() {
        let found = known
            .iter()
            .zip(&mut values)
            .find(|(option, _)| word.eq_ignore_ascii_case(keyword(option).as_bytes()));
        let (option, slot) = found.ok_or_else(|| unknown(word, known))?;
        let value = if matches!(option.shape, Shape::Flag) { Some(word) } else { args.next() };
        let value = value.ok_or_else(|| {
            invalid!("{0} needs a value, as in {0} {1}", keyword(option), option.name)
        })?;
        if slot.replace(value).is_some() {
            return Err(invalid!("{} is given twice", keyword(option)));
        }
    }
    Ok(values)
}

fn keyword(option: &Param) -> &'static str {
    option.token.unwrap_or(option.name)
}

#[cold]
fn unknown(word: &[u8], known: &[Param]) -> Error {
    match known.iter().map(keyword).collect::<Vec<_>>().join(", ").as_str() {
        "" => invalid!("{} is one argument too many", Quoted(word)),
        options => invalid!("unknown option {}; the options here are {options}", Quoted(word)),
    }
}

#[cold]
pub fn clash(options: &str) -> Error {
    invalid!("give only one of {options}")
}

pub fn id(id: &[u8]) -> Result<&[u8]> {
    match id.len() {
        1..=MAX_ID_BYTES => Ok(id),
        len => Err(invalid!("an id must be 1 to {MAX_ID_BYTES} bytes, not {len}")),
    }
}
