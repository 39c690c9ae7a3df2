//! What a key remembers under an id, and the two members that hold it.

use crate::limit::Charge;
use crate::time::Time;
use crate::wire::{Reader, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Held,
    Expired,
    Released,
    /// With the actual cost. A take without a hold starts here.
    Settled(u64),
    /// `CL.STOCK ADD` of `cost` units, upward or downward.
    Added,
    Removed,
}

/// The two orders that ids are kept in. The value is the first byte of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Holds, by deadline.
    Holds = b'h' as isize,
    /// Every other id, by the time it is forgotten.
    Kept = b'k' as isize,
}

const RECORD: u8 = b'i';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub status: Status,
    /// The ledger's era when it was charged. `None` if the take was not metered at all.
    pub era: Option<u64>,
    pub cost: u64,
    pub granted: u64,
    pub charge: Charge,
    /// A booking's wait, from the time of the charge.
    pub wait_ms: u64,
    pub keep_ms: u64,
    /// A hold's deadline; for any other status, the time since which it has had it.
    pub ends_ms: u64,
}

/// What every record member of `id`, and no other member, starts with.
pub fn prefix(id: &[u8]) -> Writer {
    let mut out = Writer::default();
    out.byte(RECORD).byte(id.len().saturating_sub(1) as u8).raw(id);
    out
}

/// A queue's member.
pub fn place(queue: Queue, due_ms: u64, id: &[u8]) -> Vec<u8> {
    Writer::default().byte(queue as u8).instant(due_ms).raw(id).0.to_vec()
}

/// The due time and the id in a queue's member.
pub fn read_place(member: &[u8]) -> Option<(u64, &[u8])> {
    let mut input = Reader(member.get(1..)?);
    Some((input.instant()?, input.0))
}

impl Record {
    pub fn forgotten_ms(&self) -> u64 {
        self.ends_ms.saturating_add(self.keep_ms)
    }

    /// Its queue, and when it is due there.
    pub fn place(&self) -> (Queue, u64) {
        match self.status {
            Status::Held => (Queue::Holds, self.ends_ms),
            _ => (Queue::Kept, self.forgotten_ms()),
        }
    }

    pub fn members(&self, id: &[u8]) -> [Vec<u8>; 2] {
        let mut record = prefix(id);
        match self.status {
            Status::Held => record.byte(b'h'),
            Status::Expired => record.byte(b'e'),
            Status::Released => record.byte(b'r'),
            Status::Settled(actual) => record.byte(b's').varint(actual),
            Status::Added => record.byte(b'+'),
            Status::Removed => record.byte(b'-'),
        };
        record.varint(self.era.map_or(0, |era| era.saturating_add(1)));
        record.varint(self.cost).varint(self.granted).varint(self.charge.units);
        record.raw(&self.charge.at.ns().to_be_bytes()).varint(self.wait_ms).varint(self.keep_ms);
        record.varint(self.ends_ms.saturating_sub(self.charge.at.ms())).seal();

        let (queue, due_ms) = self.place();
        [record.0.to_vec(), place(queue, due_ms, id)]
    }

    pub fn decode(member: &[u8], prefix_len: usize) -> Option<Self> {
        let mut input = Reader::unseal(member)?;
        input.raw(prefix_len)?;
        let status = match input.byte()? {
            b'h' => Status::Held,
            b'e' => Status::Expired,
            b'r' => Status::Released,
            b's' => Status::Settled(input.varint()?),
            b'+' => Status::Added,
            b'-' => Status::Removed,
            _ => return None,
        };
        let (era, cost, granted) =
            (input.varint()?.checked_sub(1), input.varint()?, input.varint()?);
        let charge = Charge { units: input.varint()?, at: Time(input.fixed()?) };
        let (wait_ms, keep_ms) = (input.varint()?, input.varint()?);
        let ends_ms = charge.at.ms().checked_add(input.varint()?)?;
        input.finish(Self { status, era, cost, granted, charge, wait_ms, keep_ms, ends_ms })
    }
}
