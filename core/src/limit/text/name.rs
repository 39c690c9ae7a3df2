//! The `@name` of a limit or a policy.

use crate::{Quoted, Result, ensure};
use std::fmt;

/// Its few characters are safe in INFO, in logs and in a config file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Box<str>);

impl Name {
    /// One leading `@` is dropped.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let name = text.strip_prefix(b"@").unwrap_or(text);
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.:-".contains(byte);
        let is_valid = (1..=64).contains(&name.len()) && name.iter().all(allowed);
        let text = Quoted(text);
        ensure!(is_valid, "a name is 1 to 64 letters, digits and _.:- and can't be {text}");
        Ok(Self(String::from_utf8_lossy(name).into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
