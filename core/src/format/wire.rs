//! The numbers and the checksum that stored state is made of.

use xxhash_rust::xxh3::xxh3_64;

/// How many of a round number's trailing zeros are left out, at most.
const MOST_ZEROS: u64 = 7;

fn seal_of(body: &[u8]) -> [u8; 4] {
    (xxh3_64(body) as u32).to_be_bytes()
}

/// A copy of `bytes` that can grow by `room` where it lies.
pub fn with_room(bytes: &[u8], room: usize) -> Vec<u8> {
    let mut copy = Vec::with_capacity(bytes.len() + room);
    copy.extend_from_slice(bytes);
    copy
}

/// Where bytes are written. Fixed-width numbers are big-endian, so that they sort as bytes. Figures
/// that move with every take are of fixed width, so that a value keeps its length and is
/// overwritten where it lies.
pub trait Sink: AsMut<Vec<u8>> {
    #[inline(always)]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.as_mut().extend_from_slice(bytes);
        self
    }

    fn byte(&mut self, value: u8) -> &mut Self {
        self.as_mut().push(value);
        self
    }

    fn fixed(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Unsigned LEB128.
    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }

    /// A tag and a number, which is left out if it is 0.
    #[inline(always)]
    fn unless_zero(&mut self, tag: u8, value: u64) -> &mut Self {
        if value == 0 { self } else { self.byte(tag).varint(value) }
    }

    /// A number that people chose, and so is mostly round: 60,000 takes one byte. Nothing is lost.
    /// It must be below 2^61. Inlining it saves 1% of a take.
    #[inline(always)]
    fn round(&mut self, mut value: u64) -> &mut Self {
        debug_assert!(value < 1 << 61);
        let mut zeros = 0;
        if value.is_multiple_of(10) && value != 0 {
            for (scale, digits) in [(10_000, 4), (100, 2), (10, 1)] {
                if value.is_multiple_of(scale) {
                    value /= scale;
                    zeros |= digits;
                }
            }
        }
        self.varint(value << 3 | zeros)
    }

    /// A Unix millisecond takes six bytes, which last until the year 10889.
    fn instant(&mut self, ms: u64) -> &mut Self {
        let [_, _, low @ ..] = ms.min(Reader::LAST_INSTANT).to_be_bytes();
        self.raw(&low)
    }

    /// Appends the checksum of everything written so far.
    #[inline(always)]
    fn seal(&mut self) -> &mut Self {
        let seal = seal_of(self.as_mut());
        self.raw(&seal)
    }
}

impl Sink for Vec<u8> {}

/// Every method gives `None` if the bytes run out.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Any later instant is stored as this one.
    pub const LAST_INSTANT: u64 = (1 << 48) - 1;

    /// What comes before the checksum, if that is right.
    pub fn unseal(sealed: &'a [u8]) -> Option<Self> {
        let (body, seal) = sealed.split_last_chunk()?;
        (seal_of(body) == *seal).then_some(Self(body))
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.raw(N)?.try_into().ok()
    }

    /// A big-endian number of fewer than eight bytes.
    #[inline]
    pub fn short<const N: usize>(&mut self) -> Option<u64> {
        Some(self.array::<N>()?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn raw(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// A `varint` length, and then so many bytes.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        self.varint().and_then(|len| self.raw(len.try_into().ok()?))
    }

    pub fn fixed(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let first = self.byte()?;
        if first < 0x80 {
            return Some(first.into());
        }
        let mut value = u64::from(first & 0x7f);
        for shift in [7, 14, 21, 28, 35, 42, 49, 56, 63] {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    pub fn round(&mut self) -> Option<u64> {
        const SCALES: [u64; 8] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000];
        let packed = self.varint()?;
        (packed >> 3).checked_mul(*SCALES.get((packed & MOST_ZEROS) as usize)?)
    }

    pub fn instant(&mut self) -> Option<u64> {
        self.short::<6>()
    }

    /// An instant, of which the last that can be stored stands for "never".
    pub fn deadline(&mut self) -> Option<u64> {
        self.instant().map(|ms| if ms == Self::LAST_INSTANT { u64::MAX } else { ms })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_as_written() {
        for value in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let mut out = Vec::new();
            out.varint(value).instant(value).seal();
            let mut input = Reader::unseal(&out).unwrap();
            assert_eq!(input.varint(), Some(value));
            assert_eq!(input.instant(), Some(value.min(0xffff_ffff_ffff)));
            assert!(input.0.is_empty());
        }
        assert_eq!(Reader(&[0x80; 11]).varint(), None);
    }

    #[test]
    fn a_round_number_is_short() {
        for (value, bytes) in [(0, 1), (15, 1), (16, 2), (60_000, 1), (10u64.pow(18), 6)] {
            let mut out = Vec::new();
            out.round(value);
            assert_eq!((Reader(&out).round(), out.len()), (Some(value), bytes));
        }
    }
}
