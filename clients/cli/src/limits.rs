//! Limit text, read by the same code that reads it in a server.

use weir_core::limit::{self, Limit};

/// An error of the core, without the code that a server's reply starts with.
pub fn fault(error: weir_core::Error) -> anyhow::Error {
    anyhow::Error::msg(error.fault())
}

/// `None` for a bare `@name`.
pub fn parse(text: &str) -> anyhow::Result<Option<Limit>> {
    Ok(limit::parse(text.as_bytes()).map_err(fault)?.limit)
}

/// A warning for each spelling in `text` that is valid, but seldom what its writer meant.
pub fn oddities(text: &str) -> Vec<String> {
    let found = limit::parse(text.as_bytes()).into_iter().flat_map(|named| named.oddities);
    found.map(|oddity| format!("in '{text}', {oddity}.")).collect()
}
