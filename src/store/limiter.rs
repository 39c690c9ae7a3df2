//! A limiter in its key: a string, or a sorted set for as long as it has ids.

use super::format;
use super::staged::{Write, expiry_after};
use crate::error::{Error, Result};
use crate::host::{Expiry, Key, Kind};
use crate::ledger::{Ledger, Members, Summary};
use crate::limiter::{Lifetime, Limiter, State};
use crate::time::Time;
use crate::wire::Writer;

impl Members for Key<'_> {
    fn first_from(&self, bound: &[u8]) -> Option<Vec<u8>> {
        self.member_from(bound)
    }

    fn last_before(&self, bound: &[u8]) -> Option<Vec<u8>> {
        self.member_before(bound)
    }
}

/// The limiter of a missing key, for [`load`] to fill where it lies.
#[inline]
pub fn blank<'a>(key: &'a Key) -> Limiter<'a> {
    Limiter::new(State::EMPTY, Ledger::new(Summary::default(), key))
}

#[inline]
pub fn load(limiter: &mut Limiter, key: &Key, now: Time) -> Result<()> {
    let (state, ids) = (&mut limiter.state, &mut limiter.ledger.summary);
    if key.kind() == Kind::SortedSet {
        let header = key.first_member().filter(|first| first.starts_with(format::TAG));
        let others = key.member_count().saturating_sub(1);
        format::decode(&header.ok_or(Error::WrongType)?, others, state, ids)?;
    } else if let Some(value) = key.string()? {
        format::decode(value, 0, state, ids)?;
    }
    limiter.advance(now)
}

#[inline]
pub fn open<'a>(key: &'a Key, now: Time) -> Result<Limiter<'a>> {
    let mut limiter = blank(key);
    load(&mut limiter, key, now).map(|()| limiter)
}

/// Puts what the limiter has to write in `write`, which is left alone if that is nothing.
#[inline]
pub fn stage(limiter: &mut Limiter, key: &Key, write: &mut Write) -> Result<()> {
    let expiry = match limiter.finish()? {
        None => return Ok(()),
        Some(Lifetime::Over) => {
            *write = Write::Delete;
            return Ok(());
        }
        Some(Lifetime::UntilMs(ends_ms)) => expiry_after(ends_ms),
        Some(Lifetime::Endless) => Expiry::Never,
        Some(Lifetime::Users) => Expiry::Keep,
    };
    let mut header = Writer::default();
    format::encode(&limiter.state, &limiter.ledger.summary, &mut header);
    if limiter.ledger.summary.ids == 0 {
        *write = Write::String(header, expiry);
        return Ok(());
    }
    let (mut edits, old_header) = (limiter.ledger.take_edits(), key.first_member());
    if old_header.as_deref() != Some(&header.0) {
        edits.add.push(header.0.to_vec());
        edits.remove.extend(old_header);
    }
    *write = Write::Members { edits, expiry, has_new_id: limiter.has_new_id };
    Ok(())
}
