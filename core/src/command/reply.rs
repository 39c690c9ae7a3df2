//! What a command answers, and how that becomes the elements of a reply.

use super::counter::Counted;
use super::take::Decision;
use super::{PerKey, throttle};
use crate::reason::Reason;
use crate::time::Wait;
use std::fmt;

/// The replies of the busy commands keep their own types, so that they need no allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Throttle(throttle::Decision),
    Counter(Counted),
    Counters(Vec<Counted>),
    Take(Decision),
    Takes(Box<PerKey<Decision>>),
    Ending(Reason),
    Other(Value),
}

/// One key's part in the statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the units that were really granted.
    Allowed(u64),
    Refused(Reason),
    /// Only a trial would have refused it. `charged` is what the rules in force were charged.
    Shadowed {
        charged: u64,
        granted: u64,
    },
}

/// Takes a reply one element at a time. A list or a map is followed by its contents.
pub trait ReplyWriter {
    fn list(&mut self, len: usize) -> &mut Self;
    fn map(&mut self, pairs: usize) -> &mut Self;
    fn integer(&mut self, value: i64) -> &mut Self;
    fn bytes(&mut self, value: impl AsRef<[u8]>) -> &mut Self;
    fn nil(&mut self) -> &mut Self;
    fn ok(&mut self) -> &mut Self;

    /// A count, which stops at the largest integer that a reply can hold.
    #[inline]
    fn count(&mut self, value: u64) -> &mut Self {
        self.integer(value.try_into().unwrap_or(i64::MAX))
    }

    #[inline]
    fn flag(&mut self, value: bool) -> &mut Self {
        self.integer(value.into())
    }

    #[inline]
    fn wait(&mut self, wait: Wait) -> &mut Self {
        self.integer(wait.as_reply())
    }
}

impl Reply {
    #[inline(always)]
    pub fn write(&self, out: &mut impl ReplyWriter) {
        match self {
            Self::Throttle(decision) => decision.write(out),
            Self::Counter(counted) => counted.write(out),
            Self::Counters(all) => {
                out.list(2).flag(all.iter().any(|one| one.reason.refuses())).list(all.len());
                all.iter().for_each(|counted| counted.write(out));
            }
            Self::Take(decision) => decision.write(out),
            Self::Takes(all) => {
                let longest =
                    all.iter().filter(|one| one.reason.refuses()).map(|one| one.wait).max();
                out.list(3)
                    .flag(longest.is_some())
                    .wait(longest.unwrap_or(Wait::NONE))
                    .list(all.len());
                all.iter().for_each(|decision| decision.write(out));
            }
            Self::Ending(reason) => _ = out.list(2).flag(reason.refuses()).bytes(reason.name()),
            Self::Other(value) => value.write(out),
        }
    }

    pub fn to_value(&self) -> Value {
        let mut elements = Elements::default();
        self.write(&mut elements);
        elements.last.unwrap_or(Value::Nil)
    }

    /// Each key's decision, if this is the reply to a take or a peek.
    pub fn decisions(&self) -> &[Decision] {
        match self {
            Self::Take(decision) => std::slice::from_ref(decision),
            Self::Takes(all) => all,
            _ => &[],
        }
    }

    pub fn decisions_mut(&mut self) -> &mut [Decision] {
        match self {
            Self::Take(decision) => std::slice::from_mut(decision),
            Self::Takes(all) => all,
            _ => &mut [],
        }
    }

    /// Gives `count` the place and the outcome of each key that decided the call. In a refused
    /// call, a key that would have allowed it decided nothing.
    #[inline(always)]
    pub fn count_outcomes(&self, mut count: impl FnMut(usize, Outcome)) {
        let outcomes: PerKey<_> = match self {
            Self::Throttle(decision) => {
                if let Some(outcome) = decision.outcome {
                    count(0, outcome);
                }
                return;
            }
            Self::Counter(counted) => return count(0, counted.outcome()),
            Self::Take(decision) => return count(0, decision.outcome()),
            Self::Counters(all) => all.iter().map(Counted::outcome).collect(),
            Self::Takes(all) if all.iter().all(|one| !one.reason.refuses()) => {
                return all.iter().enumerate().for_each(|(place, one)| count(place, one.outcome()));
            }
            Self::Takes(all) => all.iter().map(Decision::outcome).collect(),
            Self::Ending(_) | Self::Other(_) => return,
        };
        let is_refused = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Refused(_)));
        for (place, outcome) in outcomes.iter().enumerate() {
            if !is_refused || !matches!(outcome, Outcome::Allowed(_)) {
                count(place, *outcome);
            }
        }
    }
}

/// Any reply, as a tree. It prints as the manual writes replies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Nil,
    Ok,
    Integer(i64),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    /// Names and values in turn.
    Map(Vec<Value>),
}

/// A [`Value::List`] of anything that converts to a [`Value`].
macro_rules! list {
    ($($item:expr),*) => { $crate::command::Value::List(vec![$($item.into()),*]) };
}
pub(crate) use list;

macro_rules! converting {
    ($($source:ty => $convert:expr;)+) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                ($convert)(source)
            }
        }
    )+};
}

converting! {
    bool => |flag: bool| Value::Integer(flag.into());
    u64 => |count: u64| Value::Integer(count.try_into().unwrap_or(i64::MAX));
    Wait => |wait: Wait| Value::Integer(wait.as_reply());
    &[u8] => |bytes: &[u8]| Value::Bytes(bytes.into());
    &str => |text: &str| Value::Bytes(text.into());
    String => |text: String| Value::Bytes(text.into());
}

impl Value {
    pub fn write<W: ReplyWriter>(&self, out: &mut W) {
        let (out, items): (&mut W, &[Self]) = match self {
            Self::Nil => (out.nil(), &[]),
            Self::Ok => (out.ok(), &[]),
            Self::Integer(value) => (out.integer(*value), &[]),
            Self::Bytes(bytes) => (out.bytes(bytes), &[]),
            Self::List(items) => (out.list(items.len()), items),
            Self::Map(items) => (out.map(items.len() / 2), items),
        };
        items.iter().for_each(|item| item.write(out));
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nil => out.write_str("nil"),
            Self::Ok => out.write_str("OK"),
            Self::Integer(value) => value.fmt(out),
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes).fmt(out),
            Self::List(items) | Self::Map(items) => {
                write!(
                    out,
                    "[{}]",
                    items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

/// Builds a [`Value`] from its elements.
#[derive(Default)]
struct Elements {
    /// The lists and maps that are not full yet, each with the number of items that it will have.
    open: Vec<(Value, usize)>,
    last: Option<Value>,
}

impl Elements {
    fn add(&mut self, value: Value, len: usize) -> &mut Self {
        self.open.push((value, len));
        let is_full = |(value, len): &mut (Value, usize)| !matches!(value, Value::List(items) | Value::Map(items) if items.len() < *len);
        while let Some((full, _)) = self.open.pop_if(is_full) {
            match self.open.last_mut() {
                Some((Value::List(items) | Value::Map(items), _)) => items.push(full),
                _ => self.last = Some(full),
            }
        }
        self
    }
}

impl ReplyWriter for Elements {
    fn list(&mut self, len: usize) -> &mut Self {
        self.add(Value::List(Vec::with_capacity(len)), len)
    }

    fn map(&mut self, pairs: usize) -> &mut Self {
        self.add(Value::Map(Vec::new()), 2 * pairs)
    }

    fn integer(&mut self, value: i64) -> &mut Self {
        self.add(Value::Integer(value), 0)
    }

    fn bytes(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.add(value.as_ref().into(), 0)
    }

    fn nil(&mut self) -> &mut Self {
        self.add(Value::Nil, 0)
    }

    fn ok(&mut self) -> &mut Self {
        self.add(Value::Ok, 0)
    }
}
