//! Load, decide, stage and commit.

use super::{Change, Store, StoredKey, Value};
use crate::engine::{Backlog, Lifetime, Limiter};
use crate::error::{Error, Result, invalid};
use crate::format;
use crate::ids::{Bounds, Ids};
use crate::state::Summary;
use crate::time::{Expiry, Time};
use crate::wire::Writer;
use smallvec::SmallVec;

/// The instants of `sliding` logs that one call may have to walk: a full log on each of 1,000 keys.
const MOST_INSTANTS: u64 = 4_096_000;

/// Gives `decide` a limiter for each key of `store`. If it returns an error, nothing is written.
pub fn transact<T>(
    store: &mut impl Store,
    decide: impl FnOnce(&mut [Limiter]) -> Result<T>,
) -> Result<T> {
    let count = store.keys().len();
    if count == 1 {
        return transact_one(store, |only| decide(std::slice::from_mut(only)));
    }
    let mut changes = SmallVec::<[Change; 4]>::new();
    changes.extend((0..count).map(|_| Change::Nothing));
    let answer = {
        let mut limiters = SmallVec::<[Limiter; 4]>::new();
        let bounds = Bounds { keys_in_call: count, ..store.bounds() };
        limiters.extend((0..count).map(|_| Limiter::new(bounds)));
        work(store, &mut limiters, &mut changes, decide)?
    };
    store.commit(&changes).map(|()| answer)
}

/// [`transact`] for a store of one key, which needs no allocation.
#[inline]
pub fn transact_one<T>(
    store: &mut impl Store,
    decide: impl FnOnce(&mut Limiter) -> Result<T>,
) -> Result<T> {
    let mut changes = [Change::Nothing];
    let answer = {
        let mut limiters = [Limiter::new(store.bounds())];
        work(store, &mut limiters, &mut changes, |limiters| match limiters {
            [only] => decide(only),
            _ => Err(Error::Internal("one key was expected".into())),
        })?
    };
    store.commit(&changes).map(|()| answer)
}

#[inline]
fn work<'a, S: Store, T>(
    store: &'a S,
    limiters: &mut [Limiter<'a>],
    changes: &mut [Change],
    decide: impl FnOnce(&mut [Limiter]) -> Result<T>,
) -> Result<T> {
    let mut instants = 0u64;
    for (index, (limiter, key)) in limiters.iter_mut().zip(store.keys()).enumerate() {
        load(limiter, key, store.now()).map_err(|error| error.at_key(index))?;
        if let Some(backlog) = limiter.backlog() {
            store.note_backlog(key, backlog);
        }
        if store.keys().len() > 1 {
            instants = instants.saturating_add(limiter.instants());
        }
        if instants > MOST_INSTANTS {
            return Err(invalid!(
                "the keys have over {MOST_INSTANTS} instants in their logs; use fewer keys in a call"
            ));
        }
    }
    let answer = decide(limiters)?;
    if !store.is_read_only() {
        for (index, ((limiter, key), change)) in
            limiters.iter_mut().zip(store.keys()).zip(changes).enumerate()
        {
            stage(store, limiter, key, change).map_err(|error| error.at_key(index))?;
        }
    }
    Ok(answer)
}

/// Inlining this and [`stage`] saves 1% of a take.
#[inline(always)]
fn load<'a>(limiter: &mut Limiter<'a>, key: &'a impl StoredKey, now: Time) -> Result<()> {
    let (state, mut summary) = (limiter.state.refresh(), Summary::default());
    match key.value()? {
        Value::Missing => {}
        Value::String(header) => {
            let inline = format::decode(header, state, &mut summary)?;
            if summary.ids != 0 {
                return Err(Error::Damaged);
            }
            if !inline.is_empty() {
                *limiter.ids.refresh() = Ids::inline(inline)?;
            }
            limiter.stored_version = Some(format::version(header));
        }
        Value::SortedSet(header, _) if !header.starts_with(format::TAG) => {
            return Err(Error::WrongType);
        }
        Value::SortedSet(header, others) => {
            let has_inline = !format::decode(&header, state, &mut summary)?.is_empty();
            if has_inline || (summary.ids as usize).checked_mul(2) != Some(others) {
                return Err(Error::Damaged);
            }
            *limiter.ids.refresh() = Ids::in_set(summary, key);
            limiter.stored_version = Some(format::version(&header));
        }
    }
    limiter.advance(now, &|| key.expires_ms())
}

/// Puts what the limiter has to write in `change`, which is left alone if that is nothing.
#[inline(always)]
fn stage<S: Store>(
    store: &S,
    limiter: &mut Limiter,
    key: &S::Key,
    change: &mut Change,
) -> Result<()> {
    let expiry = match limiter.finish(&|| key.expires_ms())? {
        None => return Ok(()),
        Some(Lifetime::Over) => {
            *change = Change::Delete;
            return Ok(());
        }
        Some(Lifetime::UntilMs(ends_ms)) if limiter.backlog().is_some_and(|ids| ids.is_large()) => {
            store.expiry_after(ends_ms.saturating_add(Backlog::GRACE_MS))
        }
        Some(Lifetime::UntilMs(ends_ms)) => store.expiry_after(ends_ms),
        Some(Lifetime::UsersMs(at_ms)) => Expiry::AtMs(at_ms),
        Some(Lifetime::Endless) => Expiry::Never,
        Some(Lifetime::Users) => Expiry::Keep,
    };
    let has_new_id = limiter.has_new_id;
    *change = Change::String { value: Writer::default(), expiry, has_new_id };
    let Change::String { value: header, .. } = change else { return Ok(()) };
    format::encode(&limiter.state, limiter.ids.stored(), header);
    if let Some(backlog) = limiter.backlog() {
        store.note_backlog(key, backlog);
        *change = stage_members(limiter, key, header, expiry)?;
    }
    Ok(())
}

fn stage_members(
    limiter: &mut Limiter,
    key: &impl StoredKey,
    header: &Writer,
    expiry: Expiry,
) -> Result<Change> {
    let mut edits = limiter.ids.refresh().take_edits().unwrap_or_default();
    let old_header = if let Value::SortedSet(old, _) = key.value()? { Some(old) } else { None };
    if old_header.as_deref() != Some(&header.0) {
        edits.add.push(header.0.to_vec());
        edits.remove.extend(old_header);
    }
    Ok(Change::Members { edits, expiry, has_new_id: limiter.has_new_id })
}
