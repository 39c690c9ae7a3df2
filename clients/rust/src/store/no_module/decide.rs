//! Runs the calls of a batch in the core, one after another, on drafts of their keys.

use super::content::Form;
use super::copies::Copies;
use super::draft::{Draft, Found};
use super::lines::Waiter;
use super::needs_module;
use crate::wire::engine;
use crate::{Error, Result};
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weir_core::{Change, Limits, Reason, Reply, Request, Time, Writes, execute};

/// The script checks each look into a sorted set, and must not hold the server up. So once the calls
/// have taken this many, the rest wait for the next write.
const MOST_PROBES: usize = 600;
/// The steps of clean-up that follow a refusal which only expired holds have caused.
const CLEAN_UP_STEPS: usize = 16;

/// The keys of a batch.
pub struct Drafts<'a> {
    pub names: SmallVec<[&'a [u8]; 2]>,
    pub drafts: Vec<Draft>,
    /// For each key of each call in turn, its place in `names`.
    places: SmallVec<[usize; 2]>,
}

impl<'a> Drafts<'a> {
    pub fn of(batch: &'a [Waiter], copies: &mut Copies, now: Time) -> Self {
        let mut names = SmallVec::with_capacity(batch.len());
        let mut known = HashMap::with_capacity(batch.len());
        let place_of = |name| {
            *known.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() - 1
            })
        };
        let places = batch.iter().flat_map(|waiter| waiter.call.keys()).map(place_of).collect();
        let drafts = names.iter().map(|name: &&[u8]| Draft::of(copies.guess(name, now))).collect();
        Self { names, drafts, places }
    }

    pub fn has_sorted_set(&self) -> bool {
        let is_set =
            |draft: &Draft| draft.before.form.is_sorted_set() || draft.form().is_sorted_set();
        self.drafts.iter().any(is_set)
    }

    /// Decides as many calls as one write can serve. If the server is full, a call that would add a
    /// key or an id gets `fullness`, as it would from the module.
    pub fn decide(
        &mut self,
        batch: &[Waiter],
        limits: &Mutex<Limits>,
        now: Time,
        fullness: Option<&Error>,
    ) -> Vec<Result<Reply>> {
        let mut replies = Vec::with_capacity(batch.len());
        let mut places = &self.places[..];
        let mut probes = 0;
        for waiter in batch {
            let own = places.split_off(..waiter.key_ids.len()).unwrap_or_default();
            let probes_of =
                |drafts: &[Draft]| own.iter().map(|&at| drafts[at].probes().len()).sum();
            let earlier: usize = probes_of(&self.drafts);
            let mut keys = Keys { drafts: &mut self.drafts, places: own, now };
            replies.push(keys.decide(waiter, limits, fullness));
            probes += probes_of(&self.drafts) - earlier;
            if probes >= MOST_PROBES {
                break;
            }
        }
        replies
    }

    /// Drops every change, and takes in what a swap has `found` at these places.
    pub fn start_again(&mut self, found: Vec<(usize, Found)>, now: Time) {
        let mut found: HashMap<_, _> = found.into_iter().collect();
        for (place, draft) in self.drafts.iter_mut().enumerate() {
            draft.start_again(found.remove(&place), now.ms());
        }
    }

    pub fn note_written(self, copies: &mut Copies) {
        for (name, draft) in self.names.into_iter().zip(self.drafts) {
            copies.note(name, draft.into_written());
        }
    }
}

/// The keys of one call.
struct Keys<'a> {
    drafts: &'a mut [Draft],
    places: &'a [usize],
    now: Time,
}

impl Keys<'_> {
    /// Changes the drafts as the call would change the server's keys. After an error they are as
    /// they were.
    fn decide(
        &mut self,
        waiter: &Waiter,
        limits: &Mutex<Limits>,
        fullness: Option<&Error>,
    ) -> Result<Reply> {
        let words: SmallVec<[_; 8]> = waiter.call.words().collect();
        // Only a rule with a warm-up asks how long the server has been up.
        let has_warm_up = AtomicBool::new(false);
        let uptime_ms = || {
            has_warm_up.store(true, Relaxed);
            u64::MAX
        };
        let mut request =
            Request::parse(&words, &mut limits.lock().unwrap()).map_err(engine::rejection)?;
        if let Some(take) = request.as_take_mut() {
            take.uptime_ms = &uptime_ms;
            take.waiting_since = waiter.waiting_since.map(|since| engine::time_of(since, self.now));
        }
        let (reply, writes) = self.execute(&request)?;
        // A policy or an override that came from elsewhere must not fail every call under it.
        let is_own = |key: &weir_core::command::take::KeyRequest| {
            key.asked.written.as_deref().is_some_and(engine::has_warm_up)
        };
        if has_warm_up.load(Relaxed)
            && request.as_take().is_some_and(|take| take.keys.iter().any(is_own))
        {
            return Err(needs_module("`warmup`"));
        }
        if let Some(fullness) = fullness.filter(|_| self.would_grow(&writes)) {
            return Err(fullness.clone());
        }
        let is_busy = reply.decisions().iter().any(|decision| decision.reason == Reason::Busy);
        let backlogs: Vec<_> = writes.backlogs.iter().map(|(place, _)| *place).collect();
        self.apply(writes);
        for place in backlogs.into_iter().filter(|_| is_busy) {
            let places = &self.places[place..=place];
            Keys { drafts: self.drafts, places, now: self.now }
                .clean_up(&request.keys[place..=place]);
        }
        Ok(reply)
    }

    fn execute(&self, request: &Request) -> Result<(Reply, Writes)> {
        let stored: SmallVec<[_; 2]> = self.places.iter().map(|&at| &self.drafts[at]).collect();
        execute(request, &stored, self.now).map_err(engine::rejection)
    }

    fn would_grow(&self, writes: &Writes) -> bool {
        let creates_key = |(place, change): &(usize, Change)| {
            change.expiry().is_some() && *self.drafts[self.places[*place]].form() == Form::Missing
        };
        writes.has_new_id || writes.changes.iter().any(creates_key)
    }

    fn apply(&mut self, writes: Writes) {
        for (place, change) in writes.changes {
            self.drafts[self.places[place]].apply(change);
        }
    }

    /// There is no background here. Every write cleans up a little, but a refusal writes nothing.
    fn clean_up(&mut self, key: &[&[u8]]) {
        for _ in 0..CLEAN_UP_STEPS {
            // A step fails on members that are not known yet, which the swap then fetches.
            let Ok((_, writes)) = self.execute(&Request::clean_up(key)) else { return };
            self.apply(writes);
        }
    }
}
