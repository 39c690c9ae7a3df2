//! Sorts what redis-rs reports by whether the command ran, and by what may be tried next.

use crate::Error;
use crate::error::one_line;
use redis::{ErrorKind, RedisError};
use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// `ENFILE` and `EMFILE`, for which std has no `ErrorKind`.
const TOO_MANY_FILES: [i32; 2] = [23, 24];

#[derive(Clone)]
pub enum Failure {
    /// Another node has the slot, for good or, during a migration, for this call.
    Redirected { to: String, is_for_good: bool },
    /// The keys of the call are on two nodes, until their slot has moved.
    Migrating,
    /// The node can't serve now, and did not run the command.
    NotRun(String),
    /// The command was sent, and nobody knows whether it ran.
    Unanswered(String),
    /// The node said nothing for a whole timeout, on a connection that was open or while connecting.
    Silent { timeout: Duration, was_sent: bool },
    /// The node is well, and trying again would end the same way.
    Final(Error),
}

impl Failure {
    /// `command` is the name of what was sent, or `None` if the error came from connecting.
    pub fn of(error: &RedisError, node: &str, command: Option<&[u8]>) -> Self {
        let detail = error.detail().unwrap_or_default();
        let Some(code) = error.code() else {
            let cause = one_line(error);
            return match command {
                _ if error.kind() == ErrorKind::AuthenticationFailed || is_from_tls(error) => {
                    Self::Final(Error::Denied(format!("{node}: {cause}")))
                }
                None if lacks_files(error) => Self::Final(Error::Overloaded(format!(
                    "it has too many open files to connect to {node}"
                ))),
                None if !error.is_io_error() => {
                    Self::Final(Error::Invalid(format!("can't use {node}: {cause}")))
                }
                None => Self::NotRun(cause),
                Some(_) => Self::Unanswered(cause),
            };
        };
        let message = one_line(format_args!("{code} {detail}"));
        let name = command.unwrap_or_default();
        // Redis 6.2 wraps what stopped a script, as in `ERR Error running script ...: -OOM command`.
        let wrapped = detail.split_once(": -").filter(|_| name.starts_with(b"EVAL"));
        let code = wrapped.and_then(|(_, inner)| inner.split(' ').next()).unwrap_or(code);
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
            ("OOM", _) => Self::Final(Error::Full(format!("{node}: {message}"))),
            // weir-gateway's RESP port passes on its own trouble. In an outage the call may have run.
            ("UNAVAILABLE", _) => Self::Final(Error::Unavailable(format!("{node}: {message}"))),
            ("OVERLOADED", _) => Self::Final(Error::Overloaded(format!("{node}: {message}"))),
            ("NOAUTH" | "NOPERM" | "WRONGPASS" | "DENIED", _) => {
                Self::Final(Error::Denied(format!("{node}: {message}")))
            }
            // How Redis 6.2 and 7.0 word it when a script's command is denied, and how later ones do.
            _ if detail.contains("The user executing the script")
                || detail.contains("ACL failure") =>
            {
                Self::Final(Error::Denied(format!("{node}: {message}")))
            }
            _ if detail.starts_with("unknown command") && name.starts_with(b"CL.") => {
                let command = name.escape_ascii().to_string();
                Self::Final(Error::ModuleMissing { node: node.into(), command })
            }
            _ if detail.starts_with("unknown option 'PACKED'") => {
                let command = format!("{} with PACKED", name.escape_ascii());
                Self::Final(Error::ModuleMissing { node: node.into(), command })
            }
            _ => Self::Final(Error::Command(message)),
        }
    }

    /// Whether the connection failed with the command on it.
    pub fn may_have_run(&self) -> bool {
        matches!(self, Self::Unanswered(_) | Self::Silent { was_sent: true, .. })
    }

    /// What the failure of a command that prepares a call means for that call.
    pub fn before_the_call(self) -> Self {
        match self {
            Self::Unanswered(cause) => Self::NotRun(cause),
            Self::Silent { timeout, .. } => Self::Silent { timeout, was_sent: false },
            other => other,
        }
    }

    /// The error for a caller that gives up here.
    pub fn into_error(self, node: &str) -> Error {
        let cause = match self {
            Self::Final(error) => return error,
            Self::Redirected { to, .. } => format!("the key has moved to {}", one_line(to)),
            Self::Migrating => "the keys' slot is still moving".into(),
            Self::Silent { timeout, .. } => format!("no reply within {timeout:?}"),
            Self::NotRun(cause) | Self::Unanswered(cause) => cause,
        };
        Error::Unavailable(format!("{node}: {cause}"))
    }
}

/// rustls reports a bad certificate as invalid data. That is a mistake in the settings, which must
/// not switch off the limits as an outage may.
fn is_from_tls(error: &RedisError) -> bool {
    io_error(error).is_some_and(|error| error.kind() == io::ErrorKind::InvalidData)
}

/// A resolver that can't open its files may report just an unknown name. So an error without a
/// number is checked by opening a file.
fn lacks_files(error: &RedisError) -> bool {
    let of_a_trial = || std::fs::File::open("/dev/null").err()?.raw_os_error();
    let number = io_error(error).and_then(|error| error.raw_os_error().or_else(of_a_trial));
    number.is_some_and(|number| TOO_MANY_FILES.contains(&number))
}

fn io_error(error: &RedisError) -> Option<&io::Error> {
    type Inner = Arc<dyn std::error::Error + Send + Sync>;
    error.source()?.downcast_ref::<Inner>()?.downcast_ref()
}
