//! Reads the shapes that replies have: a list of elements, named fields, and packed decisions.

use crate::{Error, Result};
use redis::{FromRedisValue, Value};
use std::time::Duration;
use weir_core::command::take::packed::Unpacker;

fn unexpected(what: impl Into<String>) -> Error {
    Error::UnexpectedReply(what.into())
}

/// The elements of a reply, which are read in order.
pub struct Elements(std::vec::IntoIter<Value>);

impl Elements {
    pub fn of(reply: Value) -> Result<Self> {
        let Value::Array(elements) = reply else { return Err(unexpected("it is no list")) };
        Ok(Self(elements.into_iter()))
    }

    pub fn are_left(&self) -> bool {
        self.0.len() > 0
    }

    #[inline]
    pub fn value(&mut self) -> Result<Value> {
        self.0.next().ok_or_else(|| unexpected("it is too short"))
    }

    pub fn read<T: FromRedisValue>(&mut self) -> Result<T> {
        Ok(T::from_redis_value(self.value()?)?)
    }

    fn integer(&mut self) -> Result<i64> {
        match self.0.next() {
            Some(Value::Int(number)) => Ok(number),
            _ => Err(unexpected("it lacks an integer")),
        }
    }

    /// The opposite of `limited`, the first element of every decision.
    pub fn allowed(&mut self) -> Result<bool> {
        Ok(self.integer()? == 0)
    }

    pub fn count(&mut self) -> Result<Option<u64>> {
        self.integer().map(count)
    }

    pub fn duration(&mut self) -> Result<Option<Duration>> {
        self.integer().map(duration)
    }

    /// An element that is itself a list.
    pub fn list<T>(&mut self, read: impl Fn(Value) -> Result<T>) -> Result<Vec<T>> {
        list(self.value()?, read)
    }
}

pub fn list<T>(reply: Value, read: impl Fn(Value) -> Result<T>) -> Result<Vec<T>> {
    Elements::of(reply)?.0.map(read).collect()
}

/// A reply that may be nil.
pub fn optional<T>(reply: Value, read: impl Fn(Value) -> Result<T>) -> Result<Option<T>> {
    (reply != Value::Nil).then(|| read(reply)).transpose()
}

/// The module writes "there is none" as a negative number.
pub fn count(number: i64) -> Option<u64> {
    number.try_into().ok()
}

pub fn duration(ms: i64) -> Option<Duration> {
    count(ms).map(Duration::from_millis)
}

/// The decision on each key, from the reply to a take or a peek with `PACKED`.
pub fn unpack(reply: &Value) -> Result<Unpacker<'_>> {
    let unpacker = if let Value::BulkString(packed) = reply { Unpacker::new(packed) } else { None };
    unpacker.ok_or_else(|| unexpected("it is no packed decision of this release"))
}

/// Whether the reply is a decision that refuses.
pub fn is_refusal(reply: &Value) -> bool {
    match reply {
        Value::Array(elements) => elements.first() == Some(&Value::Int(1)),
        _ => unpack(reply).is_ok_and(|mut decisions| decisions.any(|one| one.reason.refuses())),
    }
}

/// Whether `reason` is that of any decision in the reply.
pub fn mentions(reply: &Value, reason: &str) -> bool {
    match reply {
        Value::Array(elements) => {
            elements.iter().any(|element| is_word(element, reason) || mentions(element, reason))
        }
        _ => unpack(reply)
            .is_ok_and(|mut decisions| decisions.any(|one| one.reason.name() == reason)),
    }
}

fn is_word(value: &Value, word: &str) -> bool {
    match value {
        Value::SimpleString(own) => own == word,
        Value::BulkString(own) => own == word.as_bytes(),
        _ => false,
    }
}

/// Named fields, from a map or from the flat list that Redis 6.2 sends in its place.
#[derive(Clone, Debug, PartialEq)]
pub struct Fields(Vec<(Value, Value)>);

impl Fields {
    pub fn of(reply: Value) -> Result<Self> {
        Ok(Self(reply.into_map_iter().map_err(|_| unexpected("it has no named fields"))?.collect()))
    }

    pub fn read<T: FromRedisValue>(&self, name: &str) -> Result<T> {
        let field = self.0.iter().find(|(own, _)| is_word(own, name));
        let (_, value) = field.ok_or_else(|| unexpected(format!("it has no field {name}")))?;
        Ok(T::from_redis_value_ref(value)?)
    }
}

/// Defines an enum for a word of the protocol. A word from a newer module reads as `Other`.
macro_rules! words {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meaning])* $variant,)*
            /// A word that is newer than this client.
            Other,
        }

        impl $name {
            /// The module's word for it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other => "other",
                }
            }

            pub(crate) fn from_word(word: &str) -> Self {
                match word {
                    $($word => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(self.as_str())
            }
        }

        impl redis::FromRedisValue for $name {
            fn from_redis_value(value: redis::Value) -> Result<Self, redis::ParsingError> {
                Ok(Self::from_word(&String::from_redis_value(value)?))
            }
        }
    };
}
pub(crate) use words;
