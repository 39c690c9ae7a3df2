//! Records of ids: as entries inside a header, and as members of a sorted set.
//!
//! A record of version 2 is one of version 1 with tagged fields after it. So a set that version 1
//! filled needs no rewriting, and a record that was read gives the same member when it is written.

use super::wire::{Reader, Sink};
use crate::key::{Keep, Link, Part, Place, Queue, Record, Status, TopUp, TrialCharge};
use crate::{Error, Result, Time};

/// The first bytes of members. The header's `W` sorts before them all.
pub const RECORDS: u8 = b'i';
const HOLDS: u8 = b'h';
const KEPT: u8 = b'k';
const LASTING: u8 = b'l';

const TRIAL: u8 = b'?';
const REFUNDED: u8 = b'r';
const BOOKED: u8 = b'b';
const STARTED_LOCK: u8 = b'l';
const LASTING_DAYS: u8 = b'd';
const LINK: u8 = b'c';
const PAID: u8 = b'p';
/// A trial or a lock that follows this is the top-up's.
const TOP_UP: u8 = b'a';

pub fn queue_tag(queue: Queue) -> u8 {
    match queue {
        Queue::Holds => HOLDS,
        Queue::Kept => KEPT,
        Queue::Lasting => LASTING,
    }
}

fn write_id<'a>(id: &[u8], out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
    debug_assert!((1..=256).contains(&id.len()));
    out.byte(id.len().saturating_sub(1) as u8).raw(id)
}

fn read_id<'a>(input: &mut Reader<'a>) -> Option<&'a [u8]> {
    input.byte().and_then(|len| input.raw(usize::from(len) + 1))
}

fn write_record(record: &Record, out: &mut Vec<u8>) {
    match record.status {
        Status::Held => out.byte(b'h'),
        Status::Expired => out.byte(b'e'),
        Status::Released => out.byte(b'r'),
        Status::Settled(actual) => out.byte(b's').varint(actual),
        Status::StockAdded => out.byte(b'+'),
        Status::StockRemoved => out.byte(b'-'),
        Status::CreditAdded => out.byte(b'>'),
        Status::CreditRemoved => out.byte(b'<'),
    };
    out.varint(record.era.map_or(0, |era| era.saturating_add(1)));
    out.varint(record.cost).varint(record.granted).varint(record.charged);
    out.fixed(record.charged_at.ns()).varint(record.wait_ms).varint(record.keep.ms);
    out.varint(record.ends_ms.saturating_sub(record.charged_at.ms()));
    write_trial(record.trial, out);
    if let Some(actual) = record.refunded_to {
        out.byte(REFUNDED).varint(actual);
    }
    out.unless_zero(BOOKED, record.booked_place)
        .unless_zero(STARTED_LOCK, record.units_before_lock)
        .unless_zero(LASTING_DAYS, record.keep.lasting_days.into());
    if record.link.is_in_chain() {
        let Link { first, place, last } = record.link;
        out.byte(LINK).varint(first.into()).varint(place.into()).varint(last.into());
    }
    for part in record.paid.parts() {
        out.byte(PAID).varint(part.expires_ms).varint(part.units);
    }
    if let Some(TopUp { units, era, at, trial, units_before_lock }) = record.top_up {
        out.byte(TOP_UP).varint(units).varint(era.map_or(0, |era| era.saturating_add(1)));
        write_trial(trial, out.fixed(at.ns()));
        out.unless_zero(STARTED_LOCK, units_before_lock);
    }
}

fn write_trial(trial: Option<TrialCharge>, out: &mut Vec<u8>) {
    if let Some(TrialCharge { marks, units }) = trial {
        out.byte(TRIAL).varint(marks.into()).varint(units.map_or(0, |n| n.saturating_add(1)));
    }
}

pub fn read_record(bytes: &[u8]) -> Result<Record> {
    let mut input = Reader(bytes);
    let status = match input.byte().ok_or(Error::Damaged)? {
        b'h' => Status::Held,
        b'e' => Status::Expired,
        b'r' => Status::Released,
        b's' => Status::Settled(input.varint().ok_or(Error::Damaged)?),
        b'+' => Status::StockAdded,
        b'-' => Status::StockRemoved,
        b'>' => Status::CreditAdded,
        b'<' => Status::CreditRemoved,
        _ => return Err(Error::Newer),
    };
    let mut record = read_fixed_fields(status, &mut input).ok_or(Error::Damaged)?;
    while let Some(tag) = input.byte() {
        let mut number = || input.varint().ok_or(Error::Damaged);
        match tag {
            TRIAL => {
                let marks = number()?.try_into().map_err(|_| Error::Damaged)?;
                *record.top_up.as_mut().map_or(&mut record.trial, |own| &mut own.trial) =
                    Some(TrialCharge { marks, units: number()?.checked_sub(1) });
            }
            REFUNDED => record.refunded_to = Some(number()?),
            BOOKED => record.booked_place = number()?,
            LASTING_DAYS => {
                record.keep.lasting_days = number()?.try_into().map_err(|_| Error::Damaged)?;
            }
            LINK => {
                let mut place = || number()?.try_into().map_err(|_| Error::Damaged);
                record.link = Link { first: place()?, place: place()?, last: place()? };
            }
            PAID => record.paid.add(Part { expires_ms: number()?, units: number()? }),
            STARTED_LOCK => match &mut record.top_up {
                Some(top_up) => top_up.units_before_lock = number()?,
                None => record.units_before_lock = number()?,
            },
            TOP_UP => {
                let units = number()?;
                let era = number()?.checked_sub(1);
                let at = Time(input.fixed().ok_or(Error::Damaged)?);
                record.top_up = Some(TopUp { units, era, at, trial: None, units_before_lock: 0 });
            }
            _ => return Err(Error::Newer),
        }
    }
    Ok(record)
}

fn read_fixed_fields(status: Status, input: &mut Reader) -> Option<Record> {
    let era = input.varint()?.checked_sub(1);
    let cost = input.varint()?;
    let granted = input.varint()?;
    let charged = input.varint()?;
    let at = Time(input.fixed()?);
    let wait_ms = input.varint()?;
    let keep_ms = input.varint()?;
    let ends_ms = at.ms().checked_add(input.varint()?)?;
    let blank = Record::new(status, cost, Keep::exactly(keep_ms), at);
    Some(Record { era, granted, charged, wait_ms, ends_ms, ..blank })
}

/// An id inside a header. Its times come first, so that a scan need not read the record.
#[derive(Clone, Copy)]
pub struct InlineEntry<'a> {
    pub id: &'a [u8],
    pub queue: Queue,
    pub due_ms: u64,
    pub forgotten_ms: u64,
    /// For [`read_record`].
    pub record: &'a [u8],
}

pub fn write_inline(id: &[u8], record: &Record, out: &mut Vec<u8>) {
    let (queue, due_ms) = record.place();
    write_id(id, out).byte(queue_tag(queue)).instant(due_ms);
    if queue == Queue::Holds {
        out.instant(record.forgotten_ms());
    }
    // A byte is set aside for the record's length, and filled in once that is known.
    let length_at = out.len();
    write_record(record, out.byte(0));
    let Some([length, written @ ..]) = out.get_mut(length_at..) else { return };
    debug_assert!(written.len() <= u8::MAX.into());
    *length = written.len() as u8;
}

#[inline(always)]
pub fn read_inline<'a>(input: &mut Reader<'a>) -> Option<InlineEntry<'a>> {
    let id = read_id(input)?;
    let tag = input.byte()?;
    let due_ms = input.instant()?;
    let (queue, forgotten_ms) = match tag {
        HOLDS => (Queue::Holds, input.instant()?),
        KEPT => (Queue::Kept, due_ms),
        LASTING => (Queue::Lasting, due_ms),
        _ => return None,
    };
    let length = input.byte()?;
    Some(InlineEntry { id, queue, due_ms, forgotten_ms, record: input.raw(length.into())? })
}

/// What the record member of `id`, and no other member, starts with.
pub fn record_prefix(id: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(id.len() + 48);
    write_id(id, out.byte(RECORDS));
    out
}

/// The id and the record in a record member.
pub fn read_record_member(member: &[u8]) -> Result<(&[u8], Record)> {
    let mut input = Reader::unseal(member).ok_or(Error::Damaged)?;
    let id = input.byte().and_then(|_| read_id(&mut input)).ok_or(Error::Damaged)?;
    Ok((id, read_record(input.0)?))
}

/// A queue's member.
pub fn place_member(queue: Queue, due_ms: u64, id: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(id.len() + 7);
    out.byte(queue_tag(queue)).instant(due_ms).raw(id);
    out
}

pub fn read_place_member(member: &[u8]) -> Option<Place> {
    let mut input = Reader(member.get(1..)?);
    Some(Place { due_ms: input.instant()?, id: input.0.to_vec() })
}

/// The two members that a sorted set has for an id: its record, and its place in a queue.
pub fn members(id: &[u8], record: &Record) -> [Vec<u8>; 2] {
    let mut out = record_prefix(id);
    let (queue, due_ms) = record.place();
    write_record(record, &mut out);
    out.seal();
    [out, place_member(queue, due_ms, id)]
}
