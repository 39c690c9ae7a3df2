//! The list of rules, with their names and stored tags.

use super::calendar::Calendar;
use super::fixed::Fixed;
use super::gcra::Gcra;
use super::pool::Pool;
use super::rule::Rule;
use super::sliding::Sliding;
use super::window::Window;
use crate::wire::{Reader, Writer};
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A [`Rule`] of any kind. A parsed limit has one with nothing used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meter {
    Off(Pool),
    Gcra(Gcra),
    Fixed(Window<Fixed>),
    Sliding(Sliding),
    Calendar(Window<Calendar>),
    Total(Pool),
    Concurrent(Pool),
    Stock(Pool),
}

impl Meter {
    pub const OFF: Self = Self::Off(Pool::EMPTY);

    fn name_and_tag(&self) -> (&'static str, u8) {
        match self {
            Self::Off(_) => ("off", b'o'),
            Self::Gcra(_) => ("gcra", b'g'),
            Self::Fixed(_) => ("fixed", b'f'),
            Self::Sliding(_) => ("sliding", b's'),
            Self::Calendar(_) => ("calendar", b'c'),
            Self::Total(_) => ("total", b't'),
            Self::Concurrent(_) => ("concurrent", b'n'),
            Self::Stock(_) => ("stock", b'k'),
        }
    }

    pub fn name(&self) -> &'static str {
        self.name_and_tag().0
    }

    #[inline]
    pub fn encode(&self, out: &mut Writer) {
        (**self).encode(out.byte(self.name_and_tag().1));
    }

    #[inline]
    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(match input.byte()? {
            b'o' => Self::Off(Pool::decode(input)?),
            b'g' => Self::Gcra(Gcra::decode(input)?),
            b'f' => Self::Fixed(Window::decode(input)?),
            b's' => Self::Sliding(Sliding::decode(input)?),
            b'c' => Self::Calendar(Window::decode(input)?),
            b't' => Self::Total(Pool::decode(input)?),
            b'n' => Self::Concurrent(Pool::decode(input)?),
            b'k' => Self::Stock(Pool::decode(input)?),
            _ => return None,
        })
    }

    /// Whether the two are one rule with one timing, so that at most their capacities differ.
    #[inline]
    pub fn has_shape_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Gcra(one), Self::Gcra(other)) => one.has_rate_of(other),
            (Self::Fixed(one), Self::Fixed(other)) => one.schedule == other.schedule,
            (Self::Sliding(one), Self::Sliding(other)) => one.has_span_of(other),
            (Self::Calendar(one), Self::Calendar(other)) => one.schedule == other.schedule,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    pub fn is_off(&self) -> bool {
        matches!(self, Self::Off(_))
    }

    pub fn is_stock(&self) -> bool {
        matches!(self, Self::Stock(_))
    }

    /// The capacity as replies give it. For `stock` that is available + held + sold, also while
    /// more is held than there is.
    pub fn limit(&self) -> u64 {
        if self.is_stock() { self.capacity().max(self.used()) } else { self.capacity() }
    }

    /// Whether an expired hold gives its units back.
    pub fn reclaims(&self) -> bool {
        matches!(self, Self::Total(_) | Self::Concurrent(_) | Self::Stock(_))
    }

    /// Whether it counts real things, which can be neither forced nor carried to another rule.
    pub fn is_strict(&self) -> bool {
        matches!(self, Self::Concurrent(_) | Self::Stock(_))
    }

    /// Whether the key's expiry is the user's business.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Total(_) | Self::Stock(_))
    }
}

macro_rules! rule {
    ($meter:expr) => {
        match $meter {
            Meter::Gcra(rule) => rule,
            Meter::Fixed(rule) => rule,
            Meter::Sliding(rule) => rule,
            Meter::Calendar(rule) => rule,
            Meter::Off(rule)
            | Meter::Total(rule)
            | Meter::Concurrent(rule)
            | Meter::Stock(rule) => rule,
        }
    };
}

impl Deref for Meter {
    type Target = dyn Rule;

    #[inline]
    fn deref(&self) -> &Self::Target {
        rule!(self)
    }
}

impl DerefMut for Meter {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        rule!(self)
    }
}

impl fmt::Display for Meter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())?;
        if self.is_off() || self.is_stock() { Ok(()) } else { (**self).fmt(out) }
    }
}
