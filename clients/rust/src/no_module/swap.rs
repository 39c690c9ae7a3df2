//! The compare-and-set: the arguments of `swap.lua`, and its reply.
//!
//! The first argument is how many milliseconds a key's time to live may be off. Each key then has
//! four: the content and the PTTL that the client saw, the new value, and how to write that.
//! Expiries travel as times to live, so that a client whose idea of the time lags ends no key early.

use crate::reply::Elements;
use crate::store::Store;
use crate::transport::{Call, Effect, Transport};
use crate::{Error, Result};
use redis::Value;
use sha1_smol::Sha1;
use std::sync::{Arc, LazyLock};
use tokio::time::Instant;
use weir_core::{StoredKey, Time};

const SCRIPT: &str = include_str!("swap.lua");
static DIGEST: LazyLock<String> = LazyLock::new(|| Sha1::from(SCRIPT).digest().to_string());

/// What a key holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A string, or nothing.
    Stored(StoredKey),
    /// The name of any other type.
    Other(Vec<u8>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Stored(StoredKey::default())
    }
}

impl Content {
    /// As the script spells it: empty, `=value` or `#type`.
    fn spelled(&self) -> Vec<u8> {
        match self {
            Self::Stored(StoredKey { header: None, .. }) => Vec::new(),
            Self::Stored(StoredKey { header: Some(value), .. }) => [b"=", &value[..]].concat(),
            Self::Other(kind) => [b"#", &kind[..]].concat(),
        }
    }

    fn read(reply: &mut Elements, now: Time) -> Result<Self> {
        let (spelled, ttl_ms): (Vec<u8>, _) = (reply.read()?, reply.count()?);
        Ok(match spelled.split_first() {
            None => Self::default(),
            Some((b'=', value)) => Self::Stored(StoredKey {
                header: Some(value.to_vec()),
                expires_ms: ttl_ms.map(|ttl_ms| now.ms().saturating_add(ttl_ms)),
                ..StoredKey::default()
            }),
            Some((_, kind)) => Self::Other(kind.to_vec()),
        })
    }

    pub fn value(&self) -> Option<&[u8]> {
        if let Self::Stored(key) = self { key.header.as_deref() } else { None }
    }

    pub fn expires_ms(&self) -> Option<u64> {
        if let Self::Stored(key) = self { key.expires_ms } else { None }
    }
}

/// One try at changing `keys` from `before` to `after`.
pub struct Swap<'a> {
    pub keys: &'a [Vec<u8>],
    pub before: &'a [Content],
    pub after: &'a [Content],
    pub now: Time,
    /// How many milliseconds a time to live may be off.
    pub slack_ms: u64,
    /// The replicas that must confirm it.
    pub replicas: u32,
}

impl Swap<'_> {
    /// `WAIT` covers only its own connection's writes, so for replicas a key is written in any case.
    fn must_write(&self, before: &Content, after: &Content) -> bool {
        before != after || self.replicas > 0 && after.value().is_some()
    }

    pub fn has_writes(&self) -> bool {
        self.before.iter().zip(self.after).any(|(before, after)| self.must_write(before, after))
    }

    /// Gives the script's reply, for [`read`]. A server that lacks the script has run nothing.
    pub async fn send(&self, transport: &Arc<Transport>) -> Result<Value> {
        match transport.send(&self.call("EVALSHA", &DIGEST), self.replicas, Instant::now()).await {
            Err(Error::Command(fault)) if fault.starts_with("NOSCRIPT") => {
                transport.send(&self.call("EVAL", SCRIPT), self.replicas, Instant::now()).await
            }
            result => result,
        }
    }

    fn call(&self, command: &str, script: &str) -> Call {
        // A key can come back to the same bytes, as a counter does, so a second run could write again.
        let effect = if self.has_writes() { Effect::Once } else { Effect::Read };
        let call = Call::script(command, script, self.keys, effect).arg(self.slack_ms);
        let ttl_ms = |at_ms: u64| at_ms.saturating_sub(self.now.ms());
        self.before.iter().zip(self.after).fold(call, |call, (before, after)| {
            let seen_ttl = before.expires_ms().map_or(-1, |at_ms| ttl_ms(at_ms) as i64);
            let call = call.arg(before.spelled()).arg(seen_ttl);
            match (after.value(), after.expires_ms()) {
                _ if !self.must_write(before, after) => call.arg(("", "")),
                (None, _) => call.arg(("", "delete")),
                (Some(value), None) => call.arg((value, "never")),
                (Some(value), expiry) if expiry == before.expires_ms() => call.arg((value, "keep")),
                (Some(value), Some(at_ms)) => call.arg((value, ttl_ms(at_ms).max(1))),
            }
        })
    }
}

/// `None` if the swap was made, or else what the keys hold.
pub fn read(reply: Value, keys: usize, now: Time) -> Result<Option<Vec<Content>>> {
    let mut reply = Elements::of(reply)?;
    if reply.allowed()? {
        return Ok(None);
    }
    (0..keys).map(|_| Content::read(&mut reply, now)).collect::<Result<_, Error>>().map(Some)
}
