//! The two widths that a counter comes in.

use crate::command::Value;
use crate::decimal;
use crate::error::{Error, Quoted, Result, invalid};
use num_bigint::BigInt;

const MAX_DIGITS: usize = 4_000;

pub trait Number: Clone + Ord + From<i64> {
    const ZERO: Self;
    /// The ceiling where a call gives none.
    const MAX: Option<Self>;
    /// Completes "must be ...".
    const RANGE: &str;

    /// `None` for text that is no integer, or is out of range.
    fn parse(text: &[u8]) -> Option<Self>;
    fn plus(&self, other: &Self) -> Self;
    fn minus(&self, other: &Self) -> Self;
    fn to_value(&self) -> Value;
    fn with_text<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T;
    /// A number that is not negative, as far as the statistics can hold it.
    fn units(&self) -> u64;

    #[inline(always)]
    fn argument(name: &str, text: &[u8]) -> Result<Self> {
        Self::parse(text)
            .ok_or_else(|| invalid!("{name} must be {}, not {}", Self::RANGE, Quoted(text)))
    }

    /// Reads a key's value, in the one spelling that INCRBY takes too.
    #[inline(always)]
    fn stored(text: &[u8]) -> Result<Self> {
        // A long string of something else is not read to its end.
        if !decimal::is_canonical(text.get(..MAX_DIGITS.saturating_add(2)).unwrap_or(text)) {
            return Err(Error::Foreign("a counter's whole number"));
        }
        Self::argument("the key's value", text)
    }

    /// Refuses a result that could not be read back.
    fn ensure_storable(&self) -> Result<()> {
        Ok(())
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

    fn plus(&self, other: &Self) -> Self {
        self.wrapping_add(*other)
    }

    fn minus(&self, other: &Self) -> Self {
        self.wrapping_sub(*other)
    }

    /// Every step has a 64-bit bound, and so does how far it moves.
    fn to_value(&self) -> Value {
        Value::Integer(*self as i64)
    }

    #[inline]
    fn with_text<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        read(itoa::Buffer::new().format(*self as i64).as_bytes())
    }

    fn units(&self) -> u64 {
        (*self).try_into().unwrap_or(u64::MAX)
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

    fn plus(&self, other: &Self) -> Self {
        self + other
    }

    fn minus(&self, other: &Self) -> Self {
        self - other
    }

    fn to_value(&self) -> Value {
        self.to_string().into()
    }

    fn with_text<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        read(self.to_string().as_bytes())
    }

    fn units(&self) -> u64 {
        self.try_into().unwrap_or(u64::MAX)
    }

    fn ensure_storable(&self) -> Result<()> {
        if self.with_text(|text| decimal::split_sign(text).1.len()) > MAX_DIGITS {
            return Err(invalid!("the result would have more than 4,000 digits; give a MAX"));
        }
        Ok(())
    }
}
