//! Clients that keep calling while a test breaks things.

use super::records::Records;
use crate::harness::{Client, Reply, eventually, in_parallel};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

const CLIENTS: usize = 6;

#[derive(Default)]
pub struct Load {
    acknowledged: AtomicI64,
    is_over: AtomicBool,
}

impl Load {
    /// Runs `trouble` under load, and returns the records of each group of keys. `connect` gives
    /// each client its channel.
    pub fn during<C>(
        groups: usize,
        connect: impl Fn() -> C + Sync,
        trouble: impl FnOnce(&Self),
    ) -> Vec<Records>
    where
        C: FnMut(&str) -> Option<Reply>,
    {
        let mut all: Vec<_> = (0..groups).map(Records::new).collect();
        all.iter().for_each(|records| records.prepare(&mut connect()));
        let load = Self::default();
        let client = |index: usize| {
            let (mut records, mut channel) = (Records::new(index % groups), connect());
            for round in (0..).take_while(|_| !load.is_over.load(SeqCst)) {
                let before = records.acknowledged();
                records.round(&mut channel, &format!("{index}:{round}"), round);
                load.acknowledged.fetch_add(records.acknowledged() - before, SeqCst);
            }
            records
        };
        let made = std::thread::scope(|scope| {
            let clients = scope.spawn(|| in_parallel(CLIENTS, client));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                load.await_progress();
                trouble(&load);
            }));
            load.is_over.store(true, SeqCst);
            outcome.map(|()| clients.join().unwrap()).unwrap()
        });
        for (index, records) in made.into_iter().enumerate() {
            all[index % groups].absorb(records);
        }
        all
    }

    pub fn acknowledged(&self) -> i64 {
        self.acknowledged.load(SeqCst)
    }

    /// Waits until some hundred more calls are acknowledged.
    pub fn await_progress(&self) {
        let wanted = self.acknowledged() + 300;
        eventually("the clients make progress", || self.acknowledged() >= wanted);
    }
}

/// A channel to whichever socket `locate` names, which reconnects after a failure. With
/// `needs_replica`, a call counts as acknowledged only once WAIT says that a replica has it.
pub fn reconnecting(
    locate: impl Fn() -> PathBuf,
    needs_replica: bool,
) -> impl FnMut(&str) -> Option<Reply> {
    let mut connection = None;
    move |line| {
        let Some(mut client) = connection.take().or_else(|| Client::connect(&locate())) else {
            std::thread::sleep(std::time::Duration::from_millis(2));
            return Some(Reply::Error("not sent".into()));
        };
        let reply = client.try_run(line)?;
        if needs_replica && !reply.is_error() && !client.try_run("WAIT 1 2000")?.is("1") {
            return None;
        }
        connection = Some(client).filter(|_| !reply.is_error());
        Some(reply)
    }
}
