//! Servers that have the module, and so decide by themselves.

use super::Store;
use super::transport::{Census, Transport, groups_by_slot};
use crate::Pending;
use crate::wire::call::{Call, Effect};
use redis::Value;
use std::sync::Arc;
use tokio::time::Instant;

pub struct WithModule(pub Arc<Transport>);

impl Store for WithModule {
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, started: Instant) -> Pending<'a, Value> {
        self.0.send(call, replicas, started)
    }

    /// A proxy may show its shards as one server. To find out, this sends a peek that charges nothing
    /// on two keys of different slots, and the transport remembers whether it got `CROSSSLOT`.
    fn groups<'a>(&'a self, keys: &'a [&[u8]], started: Instant) -> Pending<'a, Vec<Vec<usize>>> {
        let has_slots = move |two_keys: [&'a [u8]; 2]| {
            let peek = move || Call::on_keys("CL.MPEEK", two_keys.into_iter(), Effect::Read);
            self.0.has_slots(move || peek().arg(("off", 0, "off", 0)), started)
        };
        Box::pin(groups_by_slot(keys, has_slots))
    }

    fn uses_module(&self) -> bool {
        true
    }

    fn census(&self) -> Pending<'_, Census> {
        self.0.census()
    }
}
