//! Whole numbers read straight from bytes.

use crate::{Quoted, Result, invalid};
use std::ops::RangeInclusive;

/// Digits only, within 64 bits.
#[inline(always)]
pub fn unsigned(digits: &[u8]) -> Option<u64> {
    if !(1..20).contains(&digits.len()) {
        return str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'))?.parse().ok();
    }
    // So few digits can't overflow. Leaving out that check, and std's for UTF-8, saves 2% of a
    // CL.THROTTLE.
    let mut sum = 0;
    let (eights, others) = digits.as_chunks();
    for eight in eights {
        sum = sum * 100_000_000 + eight_digits(*eight)?;
    }
    let digit = |byte: &u8| Some(u64::from(*byte ^ b'0')).filter(|digit| *digit <= 9);
    others.iter().try_fold(sum, |sum, byte| Some(sum * 10 + digit(byte)?))
}

/// Reads all eight at once, by joining neighbours three times over: into 2, 4 and then 8 digits.
#[inline(always)]
fn eight_digits(text: [u8; 8]) -> Option<u64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let ones = u64::from_le_bytes(text) ^ (EACH * b'0' as u64);
    // A byte over 9 has its top bit set, or gets it from the addition.
    if (ones | ones.wrapping_add(EACH * 118)) & (EACH * 128) != 0 {
        return None;
    }
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100).wrapping_add(twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000).wrapping_add(fours >> 32)) & 0xffff_ffff)
}

/// Whether there is a minus sign, and what follows the sign.
pub fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', digits @ ..] => (true, digits),
        [b'+', digits @ ..] | digits => (false, digits),
    }
}

/// A signed 64-bit argument. `+5` and `05` pass.
#[inline(always)]
pub fn signed(text: &[u8]) -> Option<i64> {
    match split_sign(text) {
        (true, digits) => 0i64.checked_sub_unsigned(unsigned(digits)?),
        (false, digits) => unsigned(digits)?.try_into().ok(),
    }
}

/// The argument `name`, which must lie in `range`. Inlining it saves 1% of a CL.INCR.
#[inline(always)]
pub fn within(name: &str, text: &[u8], range: RangeInclusive<u64>) -> Result<u64> {
    let value = signed(text).and_then(|value| u64::try_from(value).ok());
    value.filter(|value| range.contains(value)).ok_or_else(|| {
        let (low, high) = range.into_inner();
        invalid!("{name} must be a whole number from {low} to {high}, not {}", Quoted(text))
    })
}

/// Whether `text` is an integer of any size in the one spelling that INCRBY accepts as a value.
pub fn is_canonical(text: &[u8]) -> bool {
    let (b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]) = text else { return false };
    text.iter().skip(1).all(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_library() {
        let texts = [
            "",
            "+",
            "-",
            "0",
            "-0",
            "+5",
            "05",
            " 5",
            "5 ",
            "1.5",
            "1e3",
            "--1",
            "+-1",
            "/",
            ":",
            "9223372036854775807",
            "9223372036854775808",
            "-9223372036854775808",
            "-9223372036854775809",
            "18446744073709551615",
            "18446744073709551616",
            "000000000000000000000000007",
            "0000000000000000000x",
        ];
        for text in texts {
            assert_eq!(signed(text.as_bytes()), text.parse().ok(), "{text}");
            let plain = text.parse().ok().filter(|_| !text.starts_with('+'));
            assert_eq!(unsigned(text.as_bytes()), plain, "{text}");
            let canonical = text.parse::<i128>().is_ok_and(|n| n.to_string() == text);
            assert_eq!(is_canonical(text.as_bytes()), canonical, "{text}");
        }
    }

    #[test]
    fn only_a_digit_passes_in_any_place() {
        for (len, byte) in (1..=24).flat_map(|len| (0..=255).map(move |byte| (len, byte))) {
            for place in 0..len {
                let mut text = b"000012345678909876543219"[24 - len..].to_vec();
                text[place] = byte;
                let expected =
                    byte.is_ascii_digit().then(|| str::from_utf8(&text).unwrap().parse().ok());
                assert_eq!(unsigned(&text), expected.flatten(), "{}", text.escape_ascii());
            }
        }
    }

    #[test]
    fn a_range_includes_both_ends() {
        let read = |text: &str| within("n", text.as_bytes(), 2..=4).map_err(|e| e.to_string());
        assert_eq!((read("2"), read("+4")), (Ok(2), Ok(4)));
        assert_eq!(read("5"), Err("ERR n must be a whole number from 2 to 4, not '5'".into()));
        assert!(read("1").is_err() && read("-3").is_err());
    }
}
