//! Why a command can't be decided, in the words of its error reply.

use std::fmt;

/// What a `concurrent` limit says to a take that is no hold. Only the server knows whether a policy or
/// an override has brought such a rule, so clients look for this, and then send a hold.
pub const NEEDS_HOLD: &str = "a take from a concurrent limit needs ID and HOLD";

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request is at fault. Build it with [`crate::invalid!`].
    #[error("ERR {0}")]
    Invalid(String),
    /// Clients of redis-cell match on this prefix.
    #[error("Cell error: Store error: {0}")]
    Cell(String),
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("ERR the key holds something other than {0}; use another key, or DEL this one")]
    Foreign(&'static str),
    #[error("ERR the key holds limit state of format version {0}, which needs a newer Weir")]
    UnknownVersion(u8),
    #[error("ERR a newer Weir wrote this key's limit state; upgrade this node to read it")]
    Newer,
    #[error("ERR the key's limit state is damaged; DEL the key to start it afresh")]
    Damaged,
    /// The store must read the policies and decide again. See `Limits::hide_plans`.
    #[error("ERR a key follows a policy, and the policies have not been read")]
    PlansUnread,
    #[error("{0} (key {1})")]
    InKey(Box<Error>, String),
    /// With the key's place in the call, until [`Error::naming`] puts its name there.
    #[error("{0}")]
    AtKey(Box<Error>, usize),
}

impl Error {
    /// Notes which of a call's keys is at fault.
    #[cold]
    pub fn at_key(self, index: usize) -> Self {
        Self::AtKey(Box::new(self), index)
    }

    /// Names the key that is at fault, if the call has several `keys`.
    #[cold]
    pub fn naming(self, keys: &[&[u8]]) -> Self {
        let Self::AtKey(error, place) = self else { return self };
        match keys.get(place) {
            Some(key) if keys.len() > 1 && *error != Self::PlansUnread => {
                Self::InKey(error, Quoted(key).to_string())
            }
            _ => *error,
        }
    }

    /// Puts `subject` in front of a complaint about the request.
    #[cold]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        match self {
            Self::Invalid(fault) => Self::Invalid(format!("{subject}: {fault}")),
            other => other,
        }
    }

    /// The message without its error code, for the log and for CONFIG SET.
    pub fn fault(self) -> String {
        match self {
            Self::Invalid(fault) => fault,
            other => other.to_string(),
        }
    }

    #[cold]
    pub fn invalid(message: fmt::Arguments) -> Self {
        Self::Invalid(message.to_string())
    }
}

/// An [`Error::Invalid`] from a format string. Users' bytes go in through [`Quoted`].
#[macro_export]
macro_rules! invalid {
    ($($format:tt)*) => { $crate::Error::invalid(format_args!($($format)*)) };
}
/// Returns [`invalid!`] with the rest of its arguments, unless the first one holds.
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $($format:tt)*) => {
        if !$holds { return Err($crate::invalid!($($format)*).into()); }
    };
}

/// Users' bytes as one short line of text that can't end a reply or a log line.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN_BYTES: usize = 80;
        let (shown, cut) = self.0.split_at(self.0.len().min(SHOWN_BYTES));
        for chunk in shown.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\'' | '"' | '\\' => write!(out, "{character}")?,
                    _ => write!(out, "{}", character.escape_debug())?,
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        out.write_str(if cut.is_empty() { "" } else { "..." })
    }
}

/// [`Escaped`], in quotes.
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "'{}'", Escaped(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_bytes_stay_on_one_short_line() {
        assert_eq!(Quoted(b"a\r\n+OK\0\xff").to_string(), r"'a\r\n+OK\0\xff'");
        assert_eq!(Escaped("caf\u{e9}'s".as_bytes()).to_string(), "caf\u{e9}'s");
        assert_eq!(Escaped("1\u{a0}0".as_bytes()).to_string(), r"1\u{a0}0");
        assert_eq!(Escaped(&[b'x'; 500]).to_string(), "x".repeat(80) + "...");
    }

    #[test]
    fn context_keeps_the_error_code_first() {
        let fault = invalid!("too big").about("COST").at_key(1).naming(&[b"j", b"k"]);
        assert_eq!(fault.to_string(), "ERR COST: too big (key 'k')");
        assert_eq!(invalid!("too big").fault(), "too big");
    }
}
