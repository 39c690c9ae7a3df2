//! What can go wrong, sorted by what the caller can do about it.

use crate::{Decision, Reason};

/// The result of every call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call has no result. A refused take is no error: it is a [`Decision`].
///
/// Only [`Unavailable`](Self::Unavailable) is an outage, which [`OnError`](crate::OnError) may turn
/// into a decision. A mistake, such as a bad limit, is always returned.
///
/// ```
/// # use weir_client::{Error, Weir};
/// # async fn example(weir: Weir) {
/// match weir.hold("seats", "stock").await {
///     Ok(hold) => println!("reserved as {}", hold.id()),
///     Err(Error::Refused(decision)) => println!("no seat: {}", decision.reason),
///     Err(Error::Unavailable(cause)) => println!("try again later: {cause}"),
///     Err(mistake) => panic!("{mistake}"),
/// }
/// # }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A hold was not granted.
    #[error("the hold was refused as {}", .0.reason)]
    Refused(Box<Decision>),
    /// A hold ended before it was settled, so its units may have gone to someone else.
    #[error("the hold was lost: {reason}")]
    HoldLost {
        /// What had become of it.
        reason: Reason,
        /// Whether its cost was charged all the same. On stock it never is. Across the slots of a
        /// cluster, it may have been in some of them only.
        settled: bool,
    },
    /// The server is silent, or can't serve now. The call may have been carried out, but not twice.
    #[error("Weir is unavailable: {0}")]
    Unavailable(String),
    /// The server is at its `maxmemory`, and refused to store more. That is no outage: it still
    /// decides on the keys that it has. A take that needs a new key is decided within the process,
    /// so this comes only from stock, holds and the other writes.
    #[error("the server is full: {0}")]
    Full(String),
    /// This process has no file or connection to spare or, without the module, keeps losing a key to
    /// other processes. That is no outage: a flood can cause it, and
    /// must not switch the limits off.
    #[error("this process is overloaded: {0}")]
    Overloaded(String),
    /// The primary made the write, but a failover could lose it. Repeat the call with its id.
    #[error("only {confirmed} of {wanted} replicas confirmed the write")]
    NotReplicated {
        /// The replicas that were waited for.
        wanted: u32,
        /// The replicas that have the write.
        confirmed: u32,
    },
    /// The server doesn't know the command.
    #[error(
        "{node} doesn't know {command}: load the Weir module there, or upgrade it, or else choose the mode without the module"
    )]
    ModuleMissing {
        /// The server's address.
        node: String,
        /// The command's name.
        command: String,
    },
    /// The login or a certificate was rejected, or the user may not run the command.
    #[error("access was denied: {0}")]
    Denied(String),
    /// The server found fault with the call, such as a bad limit or a key of another type.
    #[error("the server rejected the call: {0}")]
    Command(String),
    /// The client found fault with a setting or an argument.
    #[error("{0}")]
    Invalid(String),
    /// The reply has a shape that this client doesn't know.
    #[error(
        "the server's reply is not what this client expects: {0}. If its module is older than this client, upgrade the module first"
    )]
    UnexpectedReply(String),
}

/// The end of an outage's message, if the call is known not to have run.
const WITHOUT_A_RUN: &str = " (the command did not run)";

impl Error {
    /// Whether the call that failed so may have been carried out all the same, in whole or in part.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Unavailable(cause) => !cause.ends_with(WITHOUT_A_RUN),
            other => matches!(other, Self::NotReplicated { .. }),
        }
    }

    pub(crate) fn without_a_run(self) -> Self {
        match self {
            Self::Unavailable(cause) if !cause.ends_with(WITHOUT_A_RUN) => {
                Self::Unavailable(cause + WITHOUT_A_RUN)
            }
            other => other,
        }
    }

    /// For a call on several slots, whose commands to the other slots may have run.
    pub(crate) fn among_other_commands(self) -> Self {
        match self {
            Self::Unavailable(cause) => Self::Unavailable(cause.replace(WITHOUT_A_RUN, "")),
            other => other,
        }
    }

    /// Whether the same call may work later.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Full(_) | Self::Overloaded(_))
    }

    /// Whether a take met a `concurrent` rule, which grants only holds.
    pub(crate) fn needs_hold(&self) -> bool {
        matches!(self, Self::Command(fault) if fault.contains(weir_core::NEEDS_HOLD))
    }

    /// Whether the user's ACL lacks one of the command's keys, so that the command has not run.
    pub(crate) fn denies_a_key(&self) -> bool {
        matches!(self, Self::Denied(cause) if cause.contains("permissions to access"))
    }

    /// Whether a hold or a batch that failed so is worth undoing.
    pub(crate) fn may_have_charged(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Overloaded(_) | Self::NotReplicated { .. })
    }
}

impl From<redis::ParsingError> for Error {
    fn from(error: redis::ParsingError) -> Self {
        Self::UnexpectedReply(one_line(error))
    }
}

/// Servers quote users' bytes in their errors. This keeps them from acting on a log or a terminal.
pub(crate) fn one_line(message: impl ToString) -> String {
    let mut line = String::new();
    for character in message.to_string().chars() {
        match character {
            '\'' | '"' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}
