//! Sorts what redis-rs reports by whether the command ran, and by what may be tried next.

use super::call::word;
use crate::Error;
use crate::error::one_line;
use redis::{Cmd, ErrorKind, RedisError};
use std::error::Error as _;
use std::io;
use std::sync::Arc;

pub enum Failure {
    /// Another node has the slot, for good or, during a migration, for this call.
    Redirected { to: String, is_for_good: bool },
    /// The keys of the call are on two nodes, until their slot has moved.
    Migrating,
    /// The node can't serve now, and did not run the command.
    NotRun(String),
    /// The command was sent, and nobody knows whether it ran.
    Unanswered(String),
    /// The node is well, and trying again would end the same way.
    Final(Error),
}

impl Failure {
    /// `command` is what was sent, or `None` if the error came from connecting.
    pub fn of(error: &RedisError, node: &str, command: Option<&Cmd>) -> Self {
        let detail = error.detail().unwrap_or_default();
        let Some(code) = error.code() else {
            let cause = one_line(error);
            return match command {
                _ if error.kind() == ErrorKind::AuthenticationFailed || is_from_tls(error) => {
                    Self::Final(Error::Denied(format!("{node}: {cause}")))
                }
                None if !error.is_io_error() => {
                    Self::Final(Error::Invalid(format!("can't use {node}: {cause}")))
                }
                None => Self::NotRun(cause),
                Some(_) => Self::Unanswered(cause),
            };
        };
        let message = one_line(format_args!("{code} {detail}"));
        let name = command.map_or(&b""[..], |command| word(command, 0));
        match (code, error.redirect_node()) {
            (_, Some((to, _))) => Self::Redirected { to: to.into(), is_for_good: code == "MOVED" },
            ("TRYAGAIN", _) => Self::Migrating,
            (
                "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS"
                | "READONLY" | "UNBLOCKED",
                _,
            ) => Self::NotRun(message),
            _ if detail.starts_with("max number of clients") => Self::NotRun(message),
            // A full server still decides on the keys that it has, so other calls must go on.
            ("OOM", _) => Self::Final(Error::Unavailable(format!("{node}: {message}"))),
            ("NOAUTH" | "NOPERM" | "WRONGPASS" | "DENIED", _) => {
                Self::Final(Error::Denied(format!("{node}: {message}")))
            }
            _ if detail.starts_with("unknown command") && name.starts_with(b"CL.") => {
                let command = name.escape_ascii().to_string();
                Self::Final(Error::ModuleMissing { node: node.into(), command })
            }
            _ => Self::Final(Error::Command(message)),
        }
    }

    /// The error for a caller that gives up here.
    pub fn into_error(self, node: &str) -> Error {
        let cause = match self {
            Self::Final(error) => return error,
            Self::Redirected { to, .. } => format!("the key has moved to {}", one_line(to)),
            Self::Migrating => "the keys' slot is still moving".into(),
            Self::NotRun(cause) | Self::Unanswered(cause) => cause,
        };
        Error::Unavailable(format!("{node}: {cause}"))
    }
}

/// rustls reports a bad certificate as invalid data. That is a mistake in the settings, which must
/// not switch off the limits as an outage may.
fn is_from_tls(error: &RedisError) -> bool {
    type Inner = Arc<dyn std::error::Error + Send + Sync>;
    let inner = error.source().and_then(|source| source.downcast_ref::<Inner>());
    let io_error = inner.and_then(|inner| inner.downcast_ref::<io::Error>());
    io_error.is_some_and(|error| error.kind() == io::ErrorKind::InvalidData)
}
