//! Has the server carry out a swap with `swap.lua`. That also reads and writes `weir:turns`, which
//! orders the processes that compete for a key.

use super::swap::{Miss, Packed};
use super::turns::{self, TURNS_KEY};
use crate::store::transport::Transport;
use crate::wire::call::Call;
use crate::{Error, Result};
use redis::cluster_routing::Slot;
use sha1_smol::Sha1;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use tokio::time::Instant;

const SOURCE: &str = include_str!("swap.lua");
static DIGEST: LazyLock<String> = LazyLock::new(|| Sha1::from(SOURCE).digest().to_string());

pub struct Script {
    transport: Arc<Transport>,
    /// Whether the user's ACL has key patterns that leave out the list of turns.
    are_turns_denied: AtomicBool,
}

impl Script {
    pub fn new(transport: Arc<Transport>) -> Self {
        Self { transport, are_turns_denied: AtomicBool::new(false) }
    }

    /// `None` if the swap was made. `slot` is that of its keys, on a server that has slots.
    pub async fn run(&self, swap: &Packed<'_>, slot: Option<Slot>) -> Result<Option<Miss>> {
        if !self.are_turns_denied.load(Relaxed) {
            let turns_key = slot.map_or_else(|| TURNS_KEY.into(), turns::key_in);
            match self.send(swap, Some(&turns_key)).await {
                Err(error) if error.denies_a_key() => {}
                result => return result,
            }
        }
        let miss = Box::pin(self.send(swap, None)).await?;
        if !self.are_turns_denied.swap(true, Relaxed) {
            log::warn!("processes can't take turns at a key: the user's ACL lacks ~{TURNS_KEY}*");
        }
        Ok(miss)
    }

    /// A server that lacks the script has run nothing, so it is then sent the source.
    async fn send(&self, swap: &Packed<'_>, turns_key: Option<&[u8]>) -> Result<Option<Miss>> {
        let send =
            async |call: Call| self.transport.send(&call, swap.replicas, Instant::now()).await;
        Miss::read(match send(swap.call("EVALSHA", &DIGEST, turns_key)).await {
            Err(Error::Command(fault)) if fault.starts_with("NOSCRIPT") => {
                Box::pin(send(swap.call("EVAL", SOURCE, turns_key))).await?
            }
            result => result?,
        })
    }
}
