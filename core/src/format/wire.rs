//! The numbers and the checksum that stored state is made of.

use arrayvec::ArrayVec;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

/// Holds a few rules or a few ids without an allocation. A larger one costs every call more to move.
pub type Bytes = SmallVec<[u8; 320]>;

const SEAL_BYTES: usize = 4;
/// A Unix millisecond takes six bytes, which last until the year 10889.
const INSTANT_BYTES: usize = 6;
/// How many of a round number's trailing zeros are left out, at most.
const MOST_ZEROS: u64 = 7;

fn seal_of(body: &[u8]) -> [u8; SEAL_BYTES] {
    (xxh3_64(body) as u32).to_be_bytes()
}

/// Where bytes are written. Fixed-width numbers are big-endian, so that they sort as bytes. Figures
/// that move with every take are of fixed width, so that a value keeps its length and is
/// overwritten where it lies.
pub trait Sink {
    fn byte(&mut self, value: u8) -> &mut Self;
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    #[inline]
    fn fixed(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Unsigned LEB128.
    #[inline]
    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }

    /// A number that people chose, which mostly ends in zeros: 60,000 takes one byte. It must be
    /// below 2^61. Inlining it saves 1% of a take.
    #[inline(always)]
    fn round(&mut self, mut value: u64) -> &mut Self {
        debug_assert!(value < 1 << 61);
        let mut zeros = 0;
        if value.is_multiple_of(10) && value != 0 {
            for (scale, digits) in [(10_000, 4), (100, 2), (10, 1)] {
                if value.is_multiple_of(scale) {
                    (value, zeros) = (value.checked_div(scale).unwrap_or(0), zeros | digits);
                }
            }
        }
        self.varint(value << 3 | zeros)
    }

    #[inline]
    fn instant(&mut self, ms: u64) -> &mut Self {
        let [_, _, low @ ..] = ms.min(Reader::LAST_INSTANT).to_be_bytes();
        self.raw(&low)
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn byte(&mut self, value: u8) -> &mut Self {
        self.push(value);
        self
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}

/// Room for a part of bounded size. Writing a rule here first, and then all at once to a
/// [`Writer`], saves 1% of a take.
pub type Part = ArrayVec<u8, 96>;

impl<const ROOM: usize> Sink for ArrayVec<u8, ROOM> {
    #[inline]
    fn byte(&mut self, value: u8) -> &mut Self {
        self.push(value);
        self
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        let fits = self.try_extend_from_slice(bytes).is_ok();
        assert!(fits, "a part is too long");
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Writer(pub Bytes);

impl Sink for Writer {
    #[inline]
    fn byte(&mut self, value: u8) -> &mut Self {
        self.0.push(value);
        self
    }

    #[inline(always)]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

impl Writer {
    /// Appends the checksum of everything written so far.
    #[inline(always)]
    pub fn seal(&mut self) {
        let seal = seal_of(&self.0);
        self.raw(&seal);
    }
}

/// Every method gives `None` if the bytes run out.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Any later instant is stored as this one.
    pub const LAST_INSTANT: u64 = (1 << 48) - 1;

    /// What comes before the checksum, if that is right.
    #[inline]
    pub fn unseal(sealed: &'a [u8]) -> Option<Self> {
        let (body, seal) = sealed.split_last_chunk()?;
        (seal_of(body) == *seal).then_some(Self(body))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn raw(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// A `varint` length, and then so many bytes.
    #[inline]
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let len = self.varint()?;
        self.raw(len.try_into().ok()?)
    }

    #[inline]
    pub fn fixed(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        self.inlined_varint()
    }

    /// [`Reader::varint`] for a loop that reads thousands.
    #[inline(always)]
    pub fn inlined_varint(&mut self) -> Option<u64> {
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

    #[inline]
    pub fn round(&mut self) -> Option<u64> {
        const SCALES: [u64; 8] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000];
        let packed = self.varint()?;
        (packed >> 3).checked_mul(*SCALES.get((packed & MOST_ZEROS) as usize)?)
    }

    #[inline]
    pub fn instant(&mut self) -> Option<u64> {
        let [a, b, c, d, e, f] = self.array::<INSTANT_BYTES>()?;
        Some(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))
    }

    /// `value`, if no bytes are left over.
    #[inline]
    pub fn finish<T>(self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_as_written() {
        for value in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let mut out = Writer::default();
            out.varint(value).instant(value).seal();
            let mut input = Reader::unseal(&out.0).unwrap();
            assert_eq!(input.varint(), Some(value));
            assert_eq!(input.finish(()), None);
            assert_eq!(input.instant(), Some(value.min(0xffff_ffff_ffff)));
            assert_eq!(input.finish(()), Some(()));
        }
        assert_eq!(Reader(&[0x80; 11]).varint(), None);
    }

    #[test]
    fn a_round_number_is_short() {
        for (value, bytes) in [(0, 1), (15, 1), (16, 2), (60_000, 1), (10u64.pow(18), 6)] {
            let mut out = Writer::default();
            out.round(value);
            assert_eq!((Reader(&out.0).round(), out.0.len()), (Some(value), bytes));
        }
    }
}
