//! The way of every take that has no short cut: judge each key, charge all or none, and reply.

use super::ask::Ask;
use super::decision::{Decision, decision};
use super::judge::{Judged, judge_each};
use super::request::{Mode, Take};
use super::verdict::{Judgement, Kind};
use super::{chain, charge, outlook, repeat};
use crate::Result;
use crate::command::{PerKey, Reply};
use crate::key::{Key, Snapshot, Transaction};

#[inline(never)]
pub fn decide(take: &Take, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
    if !take.is_batch {
        return on.on_key(|key| decide_on(take, std::slice::from_mut(key)));
    }
    on.on_keys(|keys| decide_on(take, keys))
}

#[inline(always)]
fn decide_on(take: &Take, keys: &mut [Key]) -> Result<Reply> {
    let mut judged = Judged::new();
    judge_each(take, keys, &mut judged)?;
    for (key, (ask, judgement)) in keys.iter().zip(&mut judged) {
        if judgement.outlasts_override {
            outlook::correct_wait(judgement, key, ask);
        }
    }
    if take.is_batch {
        make_keys_agree(take, keys, &mut judged)?;
    }

    let is_refused = judged.iter().any(|(_, judgement)| judgement.refuses());
    if let ([key], [(ask, judgement)], false) = (&mut *keys, &judged[..], take.is_batch) {
        return conclude(key, ask, judgement, is_refused).map(Reply::Take);
    }
    let mut decisions = Box::<PerKey<_>>::default();
    for (place, (key, (ask, judgement))) in keys.iter_mut().zip(&judged).enumerate() {
        let decision = conclude(key, ask, judgement, is_refused);
        decisions.push(decision.map_err(|error| error.at_key(place))?);
    }
    Ok(Reply::Takes(decisions))
}

/// What no key can tell alone: how long a chain must wait, and what is to become of the call's id.
fn make_keys_agree(take: &Take, keys: &mut [Key], judged: &mut Judged) -> Result<()> {
    for places in chain::places(&take.keys) {
        let keys = keys.get_mut(places.clone()).unwrap_or_default();
        let chain = judged.get_mut(places.clone()).unwrap_or_default();
        chain::correct_wait(keys, chain)?;
        outlook::correct_wait_of_chain(keys, chain);
        chain::link(places, chain);
    }
    if let Some(options) = take.options.id {
        if options.keep.is_none() {
            repeat::agree_on_keep(judged);
        }
        repeat::agree_on_replay(judged);
    }
    Ok(())
}

/// Charges the key, unless this or another key `is_refused`, and gives its reply.
#[inline(always)]
fn conclude(key: &mut Key, ask: &Ask, judgement: &Judgement, is_refused: bool) -> Result<Decision> {
    let (granted, counted) = match judgement.kind {
        _ if is_refused || ask.options.mode == Mode::Peek => (0, 0),
        Kind::Repeat | Kind::LateAmendment => (judgement.verdict.granted, 0),
        Kind::New => (judgement.verdict.granted, charge::charge(key, ask, judgement)?),
        Kind::Amendment => (ask.request.cost, charge::charge(key, ask, judgement)?),
    };
    Ok(Decision { granted, counted, ..decision(key, ask, judgement)? })
}
