//! The commands of a pipeline that run at the same time. They share no key, so nobody can tell that
//! from running them in order, and together they take one round trip.

use super::reply::{self, Protocol, Reply, error_line};
use super::request::MOST_BYTES;
use super::session::Step;
use crate::store::Store;
use futures_util::future::join_all;
use std::collections::HashSet;
use weir_client::redis::Value;

const MOST_STEPS: usize = 128;

#[derive(Default)]
pub struct Batch {
    /// Each with the protocol that was in force when it came.
    steps: Vec<(Step, Protocol)>,
    keys: HashSet<Vec<u8>>,
    bytes: usize,
}

impl Step {
    pub fn may_block(&self) -> bool {
        matches!(self, Self::Run(command) if command.may_block())
    }

    /// A policy acts on any key, and a caller that waits must hold back no earlier reply.
    pub fn must_run_alone(&self) -> bool {
        self.may_block() || matches!(self, Self::Run(command) if command.name() == "cl.share")
    }

    fn keys(&self) -> Vec<&[u8]> {
        match self {
            Self::Run(command) => command.keys().collect(),
            Self::Delete(keys) => keys.iter().map(Vec::as_slice).collect(),
            Self::Answer(_) | Self::Quit => Vec::new(),
        }
    }

    async fn run(self, store: &Store) -> Reply {
        match self {
            Self::Answer(reply) => reply,
            Self::Quit => Ok(Value::Okay),
            Self::Run(command) => store.run(&command).await.map_err(error_line),
            Self::Delete(keys) => store.delete(&keys).await.map(Value::Int).map_err(error_line),
        }
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn has_room_for(&self, step: &Step) -> bool {
        self.steps.len() < MOST_STEPS
            && self.bytes < MOST_BYTES
            && !step.must_run_alone()
            && !step.keys().into_iter().any(|key| self.keys.contains(key))
    }

    /// `bytes` is the size of the step's command.
    pub fn add(&mut self, step: Step, protocol: Protocol, bytes: usize) {
        self.keys.extend(step.keys().into_iter().map(<[u8]>::to_vec));
        self.steps.push((step, protocol));
        self.bytes += bytes;
    }

    /// Gives the replies in order, and leaves the batch empty.
    pub async fn run(&mut self, store: &Store) -> Vec<u8> {
        let steps = std::mem::take(self).steps.into_iter();
        let replies =
            steps.map(|(step, protocol)| async move { (step.run(store).await, protocol) });
        let mut out = Vec::new();
        for (reply, protocol) in join_all(replies).await {
            reply::write(reply, protocol, &mut out);
        }
        out
    }
}
