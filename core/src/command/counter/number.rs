//! The two widths that a counter comes in.

use crate::command::Value;
use crate::{Error, Quoted, Result, decimal, ensure};
use num_bigint::BigInt;
use std::ops::{Add, Sub};

const MAX_DIGITS: usize = 4_000;

pub trait Number:
    Clone + Ord + From<i64> + TryInto<u64> + Add<Output = Self> + Sub<Output = Self>
{
    const ZERO: Self;
    /// The ceiling where a call gives none.
    const MAX: Option<Self>;
    /// Completes "must be ...".
    const RANGE: &str;

    /// `None` for text that is no integer, or is out of range.
    fn parse(text: &[u8]) -> Option<Self>;
    /// Refuses a result that could not be read back.
    fn to_value(&self) -> Result<Value>;

    /// The argument `name`, if the call has it.
    #[inline(always)]
    fn given(name: &str, text: Option<&[u8]>) -> Result<Option<Self>> {
        let Some(text) = text else { return Ok(None) };
        let number = Self::parse(text);
        ensure!(number.is_some(), "{name} must be {}, not {}", Self::RANGE, Quoted(text));
        Ok(number)
    }

    /// Reads a key's value, in the one spelling that INCRBY takes too.
    #[inline(always)]
    fn stored(text: Option<&[u8]>) -> Result<Option<Self>> {
        // A long string of something else is not read to its end.
        let start = text.map(|text| text.get(..MAX_DIGITS + 2).unwrap_or(text));
        if !start.is_none_or(decimal::is_canonical) {
            return Err(Error::Foreign("a counter's whole number"));
        }
        Self::given("the key's value", text)
    }
}

/// A 64-bit counter, worked on in 128 bits so that no distance between two values overflows.
impl Number for i128 {
    const ZERO: Self = 0;
    const MAX: Option<Self> = Some(i64::MAX as i128);
    const RANGE: &str = "a whole number within 64 bits (CL.INCR and CL.DECR go further with BIG)";

    #[inline(always)]
    fn parse(text: &[u8]) -> Option<Self> {
        decimal::signed(text).map(Self::from)
    }

    /// Every step has a 64-bit bound, and so does how far it moves.
    fn to_value(&self) -> Result<Value> {
        Ok(Value::Integer(*self as i64))
    }
}

impl Number for BigInt {
    const ZERO: Self = Self::ZERO;
    const MAX: Option<Self> = None;
    const RANGE: &str = "a whole number of at most 4,000 digits";

    fn parse(text: &[u8]) -> Option<Self> {
        let (_, digits) = decimal::split_sign(text);
        let plain = digits.len() <= MAX_DIGITS && digits.iter().all(u8::is_ascii_digit);
        plain.then(|| Self::parse_bytes(text, 10))?
    }

    fn to_value(&self) -> Result<Value> {
        let text = self.to_string();
        let digits = text.trim_start_matches('-').len();
        ensure!(digits <= MAX_DIGITS, "the result would have more than 4,000 digits; give a MAX");
        Ok(text.into())
    }
}
