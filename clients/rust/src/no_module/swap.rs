//! The compare-and-set: the arguments of `swap.lua`, and its reply.
//!
//! The first argument is how many milliseconds a key's time to live may be off. The second has a
//! sign for each key: `.` for the last of a swap, and `+` for any other. Each key then has four
//! arguments: the content and the PTTL that the client saw, the new value, and how to write that.
//! Expiries travel as times to live, so that a client whose idea of the time lags ends no key early.
//!
//! The reply is `[0]` if every swap was made. Otherwise it is 1, and then a list for each swap that
//! was not: the place of its first key, and each of its keys' content and PTTL. An error
//! means that nothing was written, since a server that allows a script's first write allows the rest.

use crate::reply::Elements;
use crate::store::Store;
use crate::transport::{Call, Effect, Transport, words};
use crate::{Error, Result};
use redis::Cmd;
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

    fn write_arguments(&self, out: &mut Cmd) {
        let ttl_ms = |at_ms: u64| at_ms.saturating_sub(self.now.ms());
        for (before, after) in self.before.iter().zip(self.after) {
            let seen_ttl = before.expires_ms().map_or(-1, |at_ms| ttl_ms(at_ms) as i64);
            out.arg(before.spelled()).arg(seen_ttl);
            match (after.value(), after.expires_ms()) {
                _ if !self.must_write(before, after) => out.arg(("", "")),
                (None, _) => out.arg(("", "delete")),
                (Some(value), None) => out.arg((value, "never")),
                (Some(value), expiry) if expiry == before.expires_ms() => out.arg((value, "keep")),
                (Some(value), Some(at_ms)) => out.arg((value, ttl_ms(at_ms).max(1))),
            };
        }
    }
}

/// What the keys of a swap hold, if that is not what the client saw.
pub struct Found(Elements);

impl Found {
    pub fn contents(mut self, keys: usize, now: Time) -> Result<Vec<Content>> {
        (0..keys).map(|_| Content::read(&mut self.0, now)).collect()
    }
}

/// The swaps for one call of the script.
#[derive(Default)]
pub struct Swaps {
    /// This and `arguments` are no commands, but lists of words that need few allocations.
    keys: Cmd,
    arguments: Cmd,
    /// The script's second argument.
    signs: Vec<u8>,
    /// The place of each swap's first key.
    starts: Vec<usize>,
    slack_ms: u64,
    has_writes: bool,
}

impl Swaps {
    pub fn key_count(&self) -> usize {
        self.signs.len()
    }

    pub fn add(&mut self, swap: &Swap) {
        self.starts.push(self.key_count());
        self.keys.arg(swap.keys);
        self.signs.extend(swap.keys.iter().skip(1).map(|_| b'+').chain([b'.']));
        swap.write_arguments(&mut self.arguments);
        self.slack_ms = self.slack_ms.max(swap.slack_ms);
        self.has_writes |= swap.has_writes();
    }

    /// For each swap, `None` if it was made. A server that lacks the script has run nothing.
    pub async fn send(
        &self,
        transport: &Arc<Transport>,
        replicas: u32,
    ) -> Result<Vec<Option<Found>>> {
        let send = async |call: Call| transport.send(&call, replicas, Instant::now()).await;
        let mut reply = Elements::of(match send(self.call("EVALSHA", &DIGEST)).await {
            Err(Error::Command(fault)) if fault.starts_with("NOSCRIPT") => {
                send(self.call("EVAL", SCRIPT)).await?
            }
            result => result?,
        })?;
        let mut results: Vec<_> = self.starts.iter().map(|_| None).collect();
        let are_all_made = reply.allowed()?;
        while !are_all_made && reply.are_left() {
            let mut found = Elements::of(reply.value()?)?;
            let place = self.starts.binary_search(&found.read()?);
            let place = place.map_err(|_| Error::UnexpectedReply("it names no swap".into()))?;
            results[place] = Some(Found(found));
        }
        Ok(results)
    }

    fn call(&self, command: &str, script: &str) -> Call {
        // A key can come back to the same bytes, as a counter does, so a second run could write again.
        let effect = if self.has_writes { Effect::Once } else { Effect::Read };
        let call = Call::script(command, script, words(&self.keys), effect);
        words(&self.arguments).fold(call.arg(self.slack_ms).arg(&self.signs), Call::arg)
    }
}
