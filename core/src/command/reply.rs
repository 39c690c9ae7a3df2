//! What a command answers, and how that becomes the elements of a reply.

use super::counter::Counted;
use super::take::{Decision, packed};
use super::{PerKey, throttle};
use crate::{Reason, Wait};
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

/// Takes a reply one element at a time.
pub trait ReplyWriter {
    /// Opens a list, whose items must follow.
    fn list(&mut self, len: usize) -> &mut Self;
    fn value(&mut self, value: &Value) -> &mut Self;

    fn integer(&mut self, value: i64) -> &mut Self {
        self.value(&Value::Integer(value))
    }

    fn bytes(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.value(&value.as_ref().into())
    }

    /// A count, which stops at the largest integer that a reply can hold.
    fn count(&mut self, value: u64) -> &mut Self {
        self.integer(value.try_into().unwrap_or(i64::MAX))
    }

    fn flag(&mut self, value: bool) -> &mut Self {
        self.integer(value.into())
    }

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
            Self::Take(_) | Self::Takes(_) if self.is_packed() => {
                out.bytes(packed::pack(self.decisions()));
            }
            Self::Take(decision) => decision.write(out),
            Self::Takes(all) => {
                let longest = all
                    .iter()
                    .filter(|decision| decision.reason.refuses())
                    .map(|decision| decision.wait)
                    .max();
                out.list(3).flag(longest.is_some()).wait(longest.unwrap_or(Wait::NONE));
                out.list(all.len());
                all.iter().for_each(|decision| decision.write(out));
            }
            Self::Ending(reason) => _ = out.list(2).flag(reason.refuses()).bytes(reason.name()),
            Self::Other(value) => _ = out.value(value),
        }
    }

    fn is_packed(&self) -> bool {
        let detail = self.decisions().first().and_then(|first| first.detail.as_ref());
        detail.is_some_and(|detail| detail.is_packed)
    }

    pub fn to_value(&self) -> Value {
        if self.is_packed() {
            return Value::Bytes(packed::pack(self.decisions()));
        }
        let mut elements = Vec::<Element>::new();
        self.write(&mut elements);
        assemble(&mut elements.into_iter())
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
        match self {
            Self::Throttle(decision) => {
                decision.outcome.into_iter().for_each(|outcome| count(0, outcome))
            }
            Self::Counter(counted) => count(0, counted.outcome()),
            Self::Take(decision) => count(0, decision.outcome()),
            Self::Counters(all) => count_batch(all.iter().map(Counted::outcome), count),
            Self::Takes(all) => count_batch(all.iter().map(Decision::outcome), count),
            Self::Ending(_) | Self::Other(_) => {}
        }
    }
}

fn count_batch(all: impl Iterator<Item = Outcome> + Clone, mut count: impl FnMut(usize, Outcome)) {
    let is_refused = all.clone().any(|outcome| matches!(outcome, Outcome::Refused(_)));
    let deciding = all
        .enumerate()
        .filter(|(_, outcome)| !(is_refused && matches!(outcome, Outcome::Allowed(_))));
    deciding.for_each(|(place, outcome)| count(place, outcome));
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
    pub fn map(pairs: impl IntoIterator<Item = (impl Into<Self>, Self)>) -> Self {
        Self::Map(pairs.into_iter().flat_map(|(name, value)| [name.into(), value]).collect())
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
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(out, "[{}]", items.join(", "))
            }
        }
    }
}

/// What a [`ReplyWriter`] is given in one step.
enum Element {
    ListOf(usize),
    Whole(Value),
}

impl ReplyWriter for Vec<Element> {
    fn list(&mut self, len: usize) -> &mut Self {
        self.push(Element::ListOf(len));
        self
    }

    fn value(&mut self, value: &Value) -> &mut Self {
        self.push(Element::Whole(value.clone()));
        self
    }
}

/// The value that the next elements make up.
fn assemble(elements: &mut impl Iterator<Item = Element>) -> Value {
    match elements.next() {
        Some(Element::ListOf(len)) => Value::List((0..len).map(|_| assemble(elements)).collect()),
        Some(Element::Whole(value)) => value,
        None => Value::Nil,
    }
}
