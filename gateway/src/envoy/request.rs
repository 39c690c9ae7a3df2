//! `RateLimitRequest`, with bytes where the protocol has strings.
//!
//! Envoy copies a caller's headers into descriptors as they are. As strings, one byte that isn't
//! UTF-8 would fail the call, and by default Envoy lets a request through when its call fails.

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::RateLimitOverride;
use prost::Message;
use prost::bytes::Bytes;

pub const MOST_BYTES: usize = 1 << 20;
const MOST_DESCRIPTORS: usize = 256;
const MOST_ENTRIES: usize = 32;

#[derive(Message)]
pub struct Request {
    #[prost(bytes = "bytes", tag = "1")]
    pub domain: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = "3")]
    pub hits_addend: u32,
}

#[derive(Message)]
pub struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Entry>,
    #[prost(message, optional, tag = "2")]
    pub limit: Option<RateLimitOverride>,
    #[prost(message, optional, tag = "3")]
    pub hits_addend: Option<u64>,
    #[prost(bool, tag = "4")]
    pub is_negative_hits: bool,
}

#[derive(Message)]
pub struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

/// What the last entry of a descriptor may ask for, with the request's id as its value.
#[derive(Clone, Copy)]
pub enum Stage {
    Hold,
    Settle,
}

impl Descriptor {
    /// The entries to match, and the stage and the id of a hold.
    pub fn entries_and_stage(&self) -> (&[Entry], Option<(Stage, &[u8])>) {
        match &self.entries[..] {
            [entries @ .., last] if last.key == "weir.hold" => {
                (entries, Some((Stage::Hold, &last.value)))
            }
            [entries @ .., last] if last.key == "weir.settle" => {
                (entries, Some((Stage::Settle, &last.value)))
            }
            entries => (entries, None),
        }
    }
}

impl Request {
    pub fn concerns_a_hold(&self) -> bool {
        self.descriptors.iter().any(|descriptor| descriptor.entries_and_stage().1.is_some())
    }

    pub fn check(&self) -> Result<(), String> {
        let count = self.descriptors.len();
        if self.domain.is_empty() {
            Err("the request has no domain".into())
        } else if !(1..=MOST_DESCRIPTORS).contains(&count) {
            Err(format!("a request needs 1 to {MOST_DESCRIPTORS} descriptors, not {count}"))
        } else if self.descriptors.iter().any(|it| it.entries.len() > MOST_ENTRIES) {
            Err(format!("a descriptor has over {MOST_ENTRIES} entries"))
        } else {
            Ok(())
        }
    }
}
