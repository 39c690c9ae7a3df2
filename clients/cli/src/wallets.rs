//! Looks for wallets that have a TTL, and so would take a customer's money with them.

use std::time::{Duration, Instant};
use weir_client::{Error, Info, Node};

#[derive(Default)]
pub struct ExpiringWallets {
    /// Each key with its time to live.
    pub found: Vec<(Vec<u8>, Duration)>,
    /// Whether the look ended before it had seen every key.
    pub is_cut_short: bool,
}

impl ExpiringWallets {
    /// Without a `longest` time, it looks at every key.
    pub async fn on(node: &Node, longest: Option<Duration>) -> Result<Self, Error> {
        let (mut wallets, mut cursor, began) = (Self::default(), 0, Instant::now());
        loop {
            let (next, batch) = node.scan(b"*", cursor).await?;
            for (key, info) in batch {
                if let Ok(Info::Limit(info)) = info
                    && let Some(ttl) = info.ttl
                    && info.kind == "wallet"
                    && info.limit != Some(info.used.saturating_sub(info.held))
                {
                    wallets.found.push((key, ttl));
                }
            }
            wallets.is_cut_short = next != 0 && longest.is_some_and(|time| began.elapsed() > time);
            if next == 0 || wallets.is_cut_short {
                return Ok(wallets);
            }
            cursor = next;
        }
    }
}
