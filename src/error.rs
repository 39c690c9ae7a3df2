//! The errors that only a server can have, beside those of a decision.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Core(#[from] weir_core::Error),
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error("ERR Weir replicates this write as {0}, which rename-command has taken away")]
    Renamed(&'static str),
    #[error("NOPERM this command is for administrators: {0}")]
    NotAdministrator(&'static str),
    /// In the server's own words.
    #[error("{0}")]
    Server(String),
    #[error("ERR internal error in Weir: {0}")]
    Internal(String),
}

impl Error {
    /// The message without its error code, for the log and for CONFIG SET.
    pub fn fault(self) -> String {
        match self {
            Self::Core(error) => error.fault(),
            other => other.to_string(),
        }
    }
}

/// A complaint about the request, from a format string.
macro_rules! invalid {
    ($($format:tt)*) => { $crate::error::Error::Core(weir_core::invalid!($($format)*)) };
}
pub(crate) use invalid;
