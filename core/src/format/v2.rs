//! Version 2: the clock, then tagged sections. A section that would hold only its default is left
//! out, and a tag that this build doesn't know means that a newer one wrote the key.

use super::rules::{RuleTag, read_count, read_earlier, write_count};
use super::wire::{Reader, Sink};
use super::{IdsAt, TAG, VERSION, history, overrides};
use crate::key::{
    Credit, Expiring, Forgiven, History, Key, Lows, MAX_USAGES, MOST_IDLE_PLANS, MOST_STEPS,
    MOST_STORED_CREDITS, ReplacedTtl, Role, Step, Summary, Turns, Usage,
};
use crate::limit::{Count, Doubling, Factor, Lock, MAX_RULES, MAX_USED};
use crate::{Clock, Error, Result, Time};
use arrayvec::ArrayVec;

// These describe the usage that comes before them.
const ON_TRIAL: u8 = b'?';
const REMEMBERED: u8 = b'<';
const CREDIT: u8 = b'+';
const HELD: u8 = b'=';
const FORGIVEN: u8 = b'-';
const INCOMPLETE: u8 = b'%';
const SINCE_ERA: u8 = b'#';
const COPIED: u8 = b'&';
const LOWS: u8 = b'_';
// These describe the key.
const LAST_GRANT: u8 = b'G';
const ERA: u8 = b'E';
const LOCK: u8 = b'L';
const TRIAL_LOCK: u8 = b'T';
const SUSPENDED: u8 = b'S';
const HISTORY: u8 = b'H';
const EXPIRING_CREDITS: u8 = b'C';
const RULES_OF_OVERRIDE: u8 = b'V';
const FACTOR_IN_RULES: u8 = b'M';
const IDLE_PLAN: u8 = b'A';
const BOOKINGS: u8 = b'B';
const USERS_EXPIRY: u8 = b'X';
const OWN_EXPIRY: u8 = b'Y';
const EARLIER_COUNT: u8 = b'R';
const INLINE_IDS: u8 = b'I';
const IDS_IN_SET: u8 = b'Z';
const LASTING_IDS: u8 = b'N';

/// Inlining this and [`decode`] saves 1% of a take.
#[inline(always)]
pub fn encode(key: &Key) -> Vec<u8> {
    let mut bytes = start(key.now(), key.ids.packed().len() + bytes_of(key.history.as_deref()));
    let counts = &key.counts;
    let out = &mut bytes;
    for (place, usage) in counts.iter().enumerate() {
        write_usage(usage, place as u8, out);
        if !usage.lows.steps.is_empty() && !key.ids.is_empty() {
            write_lows(&usage.lows, out);
        }
    }
    if counts.last_grant != key.now() && !counts.is_empty() {
        out.byte(LAST_GRANT).varint(key.now().ns_since(counts.last_grant));
    }
    out.unless_zero(ERA, counts.era);
    write_what_few_keys_have(key, out);
    match key.ids.packed() {
        _ if key.ids.is_empty() => {}
        [] => write_summary(key.ids.summary(), out.byte(IDS_IN_SET)),
        entries => _ = out.byte(INLINE_IDS).varint(entries.len() as u64).raw(entries),
    }
    if let Summary { lasting: lasting @ 1.., lasting_due_ms, .. } = *key.ids.summary() {
        out.byte(LASTING_IDS).varint(lasting.into()).instant(lasting_due_ms);
    }
    out.seal();
    bytes
}

/// The first bytes of a header, with room for a short log, or for a few rules and so many bytes
/// `more`. Room that isn't used costs too, since the server's allocator tidies up by the byte.
#[inline(always)]
fn start(now: Time, more: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity((96 + more).max(320));
    out.raw(TAG).byte(VERSION).fixed(now.ns());
    out
}

fn bytes_of(history: Option<&History>) -> usize {
    history.map_or(0, |history| 128 + history.past.len())
}

/// All that most keys hold, beside any history: the counts of enforced rules, last charged at the
/// key's own time.
pub type OnlyCounts = ArrayVec<Count, MAX_RULES>;

/// What [`encode`] writes for such a key.
#[inline(never)]
pub fn encode_only_counts(now: Time, counts: &[Count], history: Option<&History>) -> Vec<u8> {
    let mut out = start(now, bytes_of(history));
    counts.iter().for_each(|count| write_count(count, &mut out));
    history.inspect(|history| history::write(history, out.byte(HISTORY)));
    out.seal();
    out
}

/// Returns the key's time, or `None` if the bytes hold anything else or are damaged.
pub fn decode_only_counts(
    sealed: &[u8],
    counts: &mut OnlyCounts,
    history: &mut Option<Box<History>>,
) -> Option<Time> {
    let mut input = Reader(Reader::unseal(sealed)?.0.strip_prefix(TAG)?.strip_prefix(&[VERSION])?);
    let now = Time(input.fixed()?);
    while let Some(tag) = input.byte() {
        match tag {
            HISTORY => *history = Some(history::read(&mut input)?.into()),
            _ => counts.try_push(read_count(RuleTag::from_repr(tag)?, &mut input)?).ok()?,
        }
    }
    Some(now)
}

fn write_usage(usage: &Usage, place: u8, out: &mut Vec<u8>) {
    write_count(&usage.count, out);
    if usage.role == Role::Trial || usage.was_trial {
        out.byte(ON_TRIAL);
    }
    if let Role::RememberedUntil(until_ms) = usage.role {
        out.byte(REMEMBERED).instant(until_ms);
    }
    out.unless_zero(CREDIT, usage.credit).unless_zero(HELD, usage.held);
    if let Forgiven { units: units @ 1.., until_ms, is_overflow } = usage.forgiven {
        out.byte(FORGIVEN).varint(units).instant(until_ms).byte(is_overflow.into());
    }
    if usage.is_incomplete() {
        out.byte(INCOMPLETE).instant(usage.incomplete_until_ms);
    }
    if usage.since_era != 0 || usage.mark != place {
        out.byte(SINCE_ERA).varint(usage.since_era).byte(usage.mark);
    }
    if let Some((era, marks)) = usage.copied {
        out.byte(COPIED).varint(era).varint(marks.into());
    }
}

fn write_lows(lows: &Lows, out: &mut Vec<u8>) {
    out.byte(LOWS).byte(lows.steps.len() as u8);
    lows.steps.iter().for_each(|step| _ = out.fixed(step.at.ns()).fixed(step.debt));
}

fn read_lows(input: &mut Reader) -> Option<Lows> {
    let count = usize::from(input.byte()?);
    let numbers = input.raw(16 * count).filter(|_| count <= MOST_STEPS)?.as_chunks::<8>().0;
    // With room for the step that a take adds.
    let mut steps = Vec::with_capacity(MOST_STEPS + 1);
    steps.extend(numbers.as_chunks().0.iter().map(|[at, debt]| Step {
        at: Time(u64::from_be_bytes(*at)),
        debt: u64::from_be_bytes(*debt),
    }));
    Some(Lows { steps })
}

fn write_lock(tag: u8, lock: &Lock, out: &mut Vec<u8>) {
    out.byte(tag).instant(lock.ends_ms).varint(lock.ends_ms.saturating_sub(lock.served_ms));
    out.varint(lock.doubling.length_ms).instant(lock.doubling.forgotten_ms);
    match lock.previous {
        Some(previous) => out.varint(previous.length_ms).instant(previous.forgotten_ms),
        None => out.varint(0),
    };
}

#[inline(always)]
fn write_what_few_keys_have(key: &Key, out: &mut Vec<u8>) {
    key.locks.enforced.iter().for_each(|lock| write_lock(LOCK, lock, out));
    key.locks.trial.iter().for_each(|lock| write_lock(TRIAL_LOCK, lock, out));
    if let Some(until_ms) = key.controls.suspended_until_ms {
        out.byte(SUSPENDED).instant(until_ms);
    }
    key.controls.overrides.iter().for_each(|own| overrides::write(own, out));
    key.idle_plans.0.iter().for_each(|plan| overrides::write_idle_plan(plan, out.byte(IDLE_PLAN)));
    key.history.iter().for_each(|history| history::write(history, out.byte(HISTORY)));
    if !key.counts.expiring().is_empty() {
        write_expiring(key.counts.expiring(), out.byte(EXPIRING_CREDITS));
    }
    if key.controls.has_rules_of_override {
        out.byte(RULES_OF_OVERRIDE);
        if let Some(factor) = key.controls.factor_in_rules {
            out.byte(FACTOR_IN_RULES).varint(factor.thousandths());
        }
    }
    if let Some(bookings) = &key.bookings.turns {
        out.byte(BOOKINGS).varint(bookings.last_place).byte(bookings.gaps.len() as u8);
        bookings.gaps.iter().for_each(|(before, last)| _ = out.varint(*before).varint(*last));
    }
    if let Some(ReplacedTtl { users_ms, by_ms }) = key.users_ttl.replaced {
        match users_ms {
            Some(users_ms) => out.byte(USERS_EXPIRY).fixed(users_ms).fixed(by_ms.unwrap_or(0)),
            None => out.byte(OWN_EXPIRY).instant(by_ms.unwrap_or(0)),
        };
    }
    if let Some(earlier) = key.counts.earlier {
        out.byte(EARLIER_COUNT)
            .varint(earlier.used)
            .fixed(earlier.dated.ns())
            .instant(earlier.ends_ms);
    }
}

fn write_expiring(expiring: &Expiring, out: &mut Vec<u8>) {
    out.varint(expiring.held_of_expired).byte(expiring.credits.len() as u8);
    for credit in &expiring.credits {
        out.instant(credit.expires_ms).varint(credit.left).varint(credit.held);
    }
}

fn read_expiring(input: &mut Reader) -> Option<Expiring> {
    let held_of_expired = input.varint()?;
    let count = input.byte().filter(|count| usize::from(*count) <= MOST_STORED_CREDITS)?;
    let credits = (0..count).map(|_| {
        Some(Credit { expires_ms: input.instant()?, left: input.varint()?, held: input.varint()? })
    });
    Some(Expiring::restored(credits.collect::<Option<_>>()?, held_of_expired))
}

fn write_summary(ids: &Summary, out: &mut Vec<u8>) {
    out.varint(ids.ids.into()).varint(ids.holds.into()).varint(ids.returned.into());
    out.varint(ids.returned_through_ms).varint(ids.longest_keep_ms);
    out.instant(ids.last_deadline_ms).instant(ids.holds_due_ms).instant(ids.kept_due_ms);
    out.instant(ids.holds_forgotten_ms).instant(ids.kept_forgotten_ms);
}

#[inline(always)]
pub fn decode<'a>(mut input: Reader<'a>, key: &mut Key, ids: &mut IdsAt<'a>) -> Result<()> {
    let Some(now) = input.fixed().map(Time) else { return Err(Error::Damaged) };
    key.clock = Clock::at(now);
    key.counts.last_grant = now;
    while let Some(tag) = input.byte() {
        match read(tag, &mut input, key, ids) {
            Some(true) => {}
            None if tag != overrides::LIMIT => return Err(Error::Damaged),
            // The checksum was right, so an override that can't be read has a rule of a later Weir.
            None | Some(false) => return Err(Error::Newer),
        }
    }
    Ok(())
}

/// Reads what follows `tag`, and says whether this build knows the tag. `None` if it is damaged.
#[inline(always)]
fn read<'a>(tag: u8, input: &mut Reader<'a>, key: &mut Key, ids: &mut IdsAt<'a>) -> Option<bool> {
    let now = key.now();
    let counts = &mut key.counts;
    let controls = &mut key.controls;
    if let Some(tag) = RuleTag::from_repr(tag) {
        let count = read_count(tag, input).filter(|_| counts.len() < MAX_USAGES)?;
        counts.restore(count, Role::Enforced);
        return Some(true);
    }
    match tag {
        ON_TRIAL => counts.last_restored()?.role = Role::Trial,
        REMEMBERED => {
            let usage = counts.last_restored()?;
            usage.was_trial = usage.role == Role::Trial;
            usage.role = Role::RememberedUntil(input.deadline()?);
        }
        CREDIT => {
            counts.last_restored()?.credit = input.varint().filter(|credit| *credit <= MAX_USED)?
        }
        HELD => counts.last_restored()?.held = input.varint()?,
        FORGIVEN => {
            let units = input.varint()?;
            let until_ms = input.deadline()?;
            let flag = input.byte()?;
            counts.last_restored()?.forgiven = Forgiven { units, until_ms, is_overflow: flag != 0 };
        }
        INCOMPLETE => counts.last_restored()?.incomplete_until_ms = input.deadline()?,
        SINCE_ERA => {
            counts.last_restored()?.since_era = input.varint()?;
            counts.last_restored()?.mark = input.byte().filter(|mark| *mark < 16)?;
        }
        COPIED => {
            let era = input.varint()?;
            let marks = input.varint()?.try_into().ok()?;
            counts.last_restored()?.copied = Some((era, marks));
        }
        LOWS => counts.last_restored()?.lows = read_lows(input)?,
        LAST_GRANT => counts.last_grant = Time(now.ns().checked_sub(input.varint()?)?),
        ERA => counts.era = input.varint()?,
        EARLIER_COUNT => counts.earlier = Some(read_earlier(input, now)?),
        LOCK => key.locks.enforced = Some(read_lock(input)?),
        TRIAL_LOCK => key.locks.trial = Some(read_lock(input)?),
        SUSPENDED => controls.suspended_until_ms = Some(input.deadline()?),
        HISTORY => key.history = Some(history::read(input)?.into()),
        EXPIRING_CREDITS => counts.restore_expiring(read_expiring(input)?),
        RULES_OF_OVERRIDE => controls.has_rules_of_override = true,
        FACTOR_IN_RULES => {
            controls.factor_in_rules = Some(Factor::of_thousandths(input.varint()?)?)
        }
        IDLE_PLAN => {
            let plans = &mut key.idle_plans.0;
            plans.push(
                overrides::read_idle_plan(input, now).filter(|_| plans.len() < MOST_IDLE_PLANS)?,
            );
        }
        BOOKINGS => {
            let last_place = input.varint()?;
            let gaps = (0..input.byte()?).map(|_| input.varint().zip(input.varint()));
            key.bookings.turns =
                Some(Turns { last_place, gaps: gaps.collect::<Option<_>>()? }.into());
        }
        USERS_EXPIRY => {
            let users_ms = input.fixed()?;
            let by_ms = Some(input.fixed()?).filter(|ms| *ms != 0);
            key.users_ttl.replaced = Some(ReplacedTtl { users_ms: Some(users_ms), by_ms });
        }
        OWN_EXPIRY => {
            let by_ms = Some(input.instant()?);
            key.users_ttl.replaced = Some(ReplacedTtl { users_ms: None, by_ms });
        }
        LASTING_IDS => {
            let lasting = input.varint()?.try_into().ok()?;
            let due_ms = input.instant()?;
            // Ids in the header are counted as they are read. There, this section only tells an
            // earlier Weir that it can't read them.
            if let Some(summary) = &mut ids.in_set {
                summary.lasting = lasting;
                summary.lasting_due_ms = due_ms;
            }
        }
        INLINE_IDS => ids.inline = input.counted()?,
        IDS_IN_SET => read_summary(input, ids.in_set.insert(Summary::default()))?,
        _ => return overrides::read(tag, input, &mut controls.overrides),
    }
    Some(true)
}

fn read_lock(input: &mut Reader) -> Option<Lock> {
    let ends_ms = input.instant()?;
    let served_ms = ends_ms.saturating_sub(input.varint()?);
    let doubling = Doubling { length_ms: input.varint()?, forgotten_ms: input.instant()? };
    let previous = match input.varint()? {
        0 => None,
        length_ms => Some(Doubling { length_ms, forgotten_ms: input.instant()? }),
    };
    Some(Lock { ends_ms, served_ms, doubling, previous })
}

fn read_summary(input: &mut Reader, ids: &mut Summary) -> Option<()> {
    let mut number = || u32::try_from(input.varint()?).ok();
    ids.ids = number()?;
    ids.holds = number()?;
    ids.returned = number()?;
    ids.returned_through_ms = input.varint()?;
    ids.longest_keep_ms = input.varint()?;
    ids.last_deadline_ms = input.instant()?;
    ids.holds_due_ms = input.instant()?;
    ids.kept_due_ms = input.instant()?;
    ids.holds_forgotten_ms = input.instant()?;
    ids.kept_forgotten_ms = input.instant()?;
    Some(())
}
