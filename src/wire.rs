//! The numbers and the checksum that stored state is made of.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

/// Holds the state of every rule but `sliding` without an allocation.
pub type Bytes = SmallVec<[u8; 128]>;

const SEAL_BYTES: usize = 4;
/// A Unix millisecond takes six bytes, which last until the year 10889.
pub const INSTANT_BYTES: usize = 6;

fn seal_of(body: &[u8]) -> [u8; SEAL_BYTES] {
    (xxh3_64(body) as u32).to_be_bytes()
}

/// Fixed-width numbers are big-endian, so that they sort as bytes. Figures that move with every
/// take are of fixed width, so that a value keeps its length and is overwritten where it lies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Writer(pub Bytes);

impl Writer {
    #[inline(always)]
    pub fn byte(&mut self, value: u8) -> &mut Self {
        self.0.push(value);
        self
    }

    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// Unsigned LEB128.
    #[inline(always)]
    pub fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }

    #[inline(always)]
    pub fn instant(&mut self, ms: u64) -> &mut Self {
        let [_, _, low @ ..] = ms.min((1 << 48) - 1).to_be_bytes();
        self.raw(&low)
    }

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
    /// What comes before the checksum, if that is right.
    #[inline(always)]
    pub fn unseal(sealed: &'a [u8]) -> Option<Self> {
        let (body, seal) = sealed.split_last_chunk()?;
        (seal_of(body) == *seal).then_some(Self(body))
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline(always)]
    pub fn raw(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline(always)]
    pub fn fixed(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28, 35, 42, 49, 56, 63] {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    pub fn varint_in(&mut self, range: std::ops::RangeInclusive<u64>) -> Option<u64> {
        self.varint().filter(|value| range.contains(value))
    }

    #[inline(always)]
    pub fn instant(&mut self) -> Option<u64> {
        let [a, b, c, d, e, f] = self.array::<INSTANT_BYTES>()?;
        Some(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))
    }

    /// `value`, if no bytes are left over.
    #[inline(always)]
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
}
