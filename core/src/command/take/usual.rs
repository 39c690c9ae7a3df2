//! A short cut for the usual take or peek: no id or mode on the call, no option on its rules, and
//! keys that hold nothing but those rules' counts and their history. It builds no [`Key`](crate::key::Key), which
//! saves 7% of a call, and it must answer and write just as the long way does.

use super::decision::{Decision, Detail, Figures, Remedy};
use super::request::{Form, KeyRequest, Mode, Take, TakeOptions};
use crate::command::{PerKey, Reply};
use crate::format::{self, OnlyCounts};
use crate::key::{Change, History, Snapshot, StoredValue, Transaction};
use crate::limit::{Clause, Count, PoolKind};
use crate::{Clock, Expiry, Reason, Time, Wait};
use arrayvec::ArrayVec;
use std::cmp::Reverse;

const MOST_KEYS: usize = 8;

/// `None`, with nothing staged, if this take must go the long way.
pub fn decide(take: &Take, on: &mut Transaction<impl Snapshot>) -> Option<Reply> {
    // Every option is named, so that the compiler asks about a new one.
    let TakeOptions { mode: Mode::Refuse | Mode::Peek, id: None, leave: None, form: _ } =
        take.options
    else {
        return None;
    };
    match (&take.keys[..], on.stored) {
        ([request], [stored]) if !take.is_batch => {
            let mut key = UsualKey::new(request, 0, on.now);
            key.judge(stored)?;
            Some(Reply::Take(key.conclude(take, key.wait.is_none(), on)))
        }
        _ => decide_batch(take, on),
    }
}

#[inline(never)]
fn decide_batch(take: &Take, on: &mut Transaction<impl Snapshot>) -> Option<Reply> {
    let mut keys = ArrayVec::<UsualKey, MOST_KEYS>::new();
    for (request, stored) in take.keys.iter().zip(on.stored) {
        keys.try_push(UsualKey::new(request, keys.len(), on.now)).ok()?;
        keys.last_mut()?.judge(stored)?;
    }
    let all_fit = keys.iter().all(|key| key.wait.is_none());
    let mut decisions = Box::<PerKey<_>>::default();
    keys.iter_mut().for_each(|key| decisions.push(key.conclude(take, all_fit, on)));
    Some(Reply::Takes(decisions))
}

struct UsualKey<'a> {
    request: &'a KeyRequest,
    place: usize,
    clock: Clock,
    /// One for each rule of the limit, in its order.
    counts: OnlyCounts,
    history: Option<Box<History>>,
    is_missing: bool,
    /// How long until the cost fits.
    wait: Wait,
}

/// Whether a rule has no option, and is of a kind that needs neither an id nor a stock.
fn is_plain(clause: &Clause) -> bool {
    matches!(clause, Clause { shadow: false, lockout: None, warmup_ms: None, .. })
        && matches!(clause.rule.pool_kind(), None | Some(PoolKind::Total))
}

impl<'a> UsualKey<'a> {
    fn new(request: &'a KeyRequest, place: usize, now: Time) -> Self {
        let clock = Clock::at(now);
        let counts = OnlyCounts::new();
        Self { request, place, clock, counts, history: None, is_missing: false, wait: Wait::NONE }
    }

    /// Loads the key and finds its wait. `None` if the key or what it is asked is not usual.
    #[inline(never)]
    fn judge(&mut self, stored: &impl Snapshot) -> Option<()> {
        let request = self.request;
        let now = self.clock.now();
        let clauses = &request.asked.limit.as_ref()?.clauses[..];
        let is_usual = request.cost > 0 && request.ahead.is_none() && !request.is_rest;
        if !is_usual || clauses.is_empty() || !clauses.iter().all(is_plain) {
            return None;
        }
        match stored.value().ok()? {
            StoredValue::String(bytes) => {
                let time = format::decode_only_counts(bytes, &mut self.counts, &mut self.history)?;
                self.clock = Clock::at(time);
            }
            StoredValue::Missing => {
                self.counts.extend(clauses.iter().map(|clause| Count::new(&clause.rule)));
                self.is_missing = true;
            }
            StoredValue::SortedSet(..) => return None,
        }
        let has_history_as_asked = match (&self.history, &request.asked.history) {
            (Some(own), Some(asked)) => (own.calendar, own.windows) == *asked,
            (own, asked) => own.is_none() && asked.is_none(),
        };
        if !has_history_as_asked {
            return None;
        }
        let from = self.clock.advance(now);
        let now = self.clock.now();
        for (clause, count) in clauses.iter().zip(&mut self.counts) {
            if !count.is_under(&clause.rule) {
                return None;
            }
            count.advance(from, now);
            let room = count.capacity().checked_sub(request.cost)?;
            if count.used() > room {
                // A cost that needs what has rolled over may not fit the next window.
                if request.cost > clause.rule.capacity() {
                    return None;
                }
                self.wait = self.wait.max(count.wait_until_used(room, now));
            }
        }
        (self.counts.len() == clauses.len() && self.wait != Wait::Never).then_some(())
    }

    /// Gives the key's reply. It charges the key only if the cost fits on every key of the call.
    #[inline(never)]
    fn conclude<S>(&mut self, take: &Take, all_fit: bool, on: &mut Transaction<S>) -> Decision {
        let request = self.request;
        let now = self.clock.now();
        let granted = if all_fit && take.options.mode != Mode::Peek { request.cost } else { 0 };
        let mut tightest = Figures::UNLIMITED;
        let mut rule_place = 0;
        let mut lifetime = Wait::NONE;
        let wants_detail = take.options.form != Form::Plain;
        let is_packed = take.options.form == Form::Packed;
        let source = request.asked.source;
        let mut rules = Vec::with_capacity(if wants_detail { self.counts.len() } else { 0 });
        for ((count, text), place) in self.counts.iter_mut().zip(&request.asked.spellings).zip(0..)
        {
            if granted > 0 {
                count.charge(granted, now);
            }
            let limit = count.capacity();
            let used = count.used();
            let remaining = limit.saturating_sub(used);
            let refill = count.wait_until_used(0, now);
            let own = Figures { remaining, reset: Reverse(refill), limit };
            if own < tightest {
                tightest = own;
                rule_place = place;
            }
            lifetime = if count.rolls_over() { Wait::Never } else { lifetime.max(refill) };
            if wants_detail {
                let next = count.wait_until_used(used.min(limit).saturating_sub(1), now);
                rules.push(own.detail(text.clone(), &count.rule(), next, self.clock));
            }
        }
        if granted > 0 {
            let has_users_ttl = !self.is_missing && matches!(self.counts[..], [Count::Pool(..)]);
            if let Some(history) = &mut self.history {
                history.correct(now, 0, granted);
                lifetime = lifetime.max(Wait::until(history.forgotten_ms(), now));
            }
            let expiry = match lifetime {
                _ if has_users_ttl => Expiry::Keep,
                Wait::Never => Expiry::Never,
                lifetime => on.bounds.expiry_after(lifetime.ends_ms(now)),
            };
            let value = format::encode_only_counts(now, &self.counts, self.history.as_deref());
            on.writes.changes.push((self.place, Change::String { value, expiry }));
        }
        let fits = self.wait.is_none();
        Decision {
            reason: if fits { Reason::Ok } else { Reason::Limited },
            units: Some((tightest.limit, tightest.remaining)),
            wait: self.clock.for_caller(self.wait),
            reset: self.clock.for_caller(tightest.reset.0),
            granted,
            counted: granted,
            remedy: if fits { Remedy::None } else { Remedy::OnlyTime },
            rule_place: Some(rule_place),
            detail: wants_detail.then_some(Detail { source, rules, is_packed }),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::command::take::Ahead;
    use crate::simulation::testing::{NOW, each_seed};
    use crate::{Limits, Request, StoredKey, Time, execute};

    const LIMITS: [&str; 11] = [
        "calendar 20/minute rollover=30",
        "4/1s and calendar 9/minute history=3",
        "5/1s",
        "0/1s burst=9",
        "fixed 6/1s",
        "sliding 4/1s",
        "sliding 9/2s slots=4",
        "calendar 20/minute",
        "total 30",
        "3/1s and calendar 20/minute",
        "@api fixed 9/2s and 4/1s and sliding 12/3s",
    ];

    #[test]
    fn the_short_cut_answers_and_writes_as_the_long_way_does() {
        let mut known = Limits::default();
        each_seed(500, |random| {
            let [mut one, two] = [(); 2].map(|()| random.choice(LIMITS).unwrap());
            let (mut keys, mut now) = ([StoredKey::default(), StoredKey::default()], NOW);
            for _ in 0..40 {
                now = Time(now.0 + random.u64(..400_000_000) - 20_000_000);
                if random.u8(..10) == 0 {
                    now = Time(now.0 + random.u64(..100_000_000_000));
                }
                if random.u8(..30) == 0 {
                    one = random.choice(LIMITS).unwrap();
                }
                let [cost, other] = [(); 2].map(|()| random.u8(..7).to_string());
                let peeks = random.u8(..5) == 0;
                let mut words = match random.bool() {
                    true => {
                        vec![["CL.TAKE", "CL.PEEK"][usize::from(peeks)], "a", one, "COST", &cost]
                    }
                    false => vec![
                        ["CL.MTAKE", "CL.MPEEK"][usize::from(peeks)],
                        "2",
                        "a",
                        "b",
                        one,
                        &cost,
                        two,
                        &other,
                    ],
                };
                words.extend(random.choice([None, Some("DETAIL"), Some("PACKED")]).unwrap());
                words.extend((!peeks && random.u8(..10) == 0).then_some("FORCE"));
                let words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
                let mut request = Request::parse(&words, &mut known).unwrap();
                let stored = &keys.each_ref()[..request.keys.len()];
                let short = execute(&request, stored, now).unwrap();
                // A line with nobody in it changes nothing but the way.
                let nobody = Ahead { units: 0, largest_cost: 0, wait_ms: 0 };
                request.as_take_mut().unwrap().keys[0].ahead = Some(nobody);
                let long = execute(&request, stored, now).unwrap();
                assert_eq!(format!("{short:?}"), format!("{long:?}"), "{one}; {two}");
                long.1.changes.iter().for_each(|(place, change)| keys[*place].apply(change));
            }
        });
    }
}
