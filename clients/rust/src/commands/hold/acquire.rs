//! Takes a hold on all of a call's keys, with one take for each cluster slot, and starts a task that
//! renews each. With several slots it peeks first, and if one refuses, it releases the others.

use super::lease::Lease;
use super::{Holding, Owner, new_id};
use crate::commands::ids::Action;
use crate::commands::options::Options;
use crate::commands::parting::PartingCall;
use crate::commands::slots::{OWN_ID_LASTS, Split};
use crate::{Charge, Cost, Decision, Error, Result};
use futures_util::future::join_all;

/// A take across slots that the caller makes provisional, or that may wait. While it waits for one
/// slot it only holds those before, so that they go back if the process dies meanwhile.
pub async fn take_by_holding(
    split: Split<'_>,
    charges: &[Charge<'_>],
    options: &Options<'_>,
) -> Result<Decision> {
    let own_id = new_id();
    let (id, owner, keep) = match options.id {
        Some(id) => (id, Owner::Caller, options.keep),
        None if options.hold.is_none() => (own_id.as_bytes(), Owner::Client, Some(OWN_ID_LASTS)),
        None => return Err(Error::Invalid("`hold` needs an `id` to end it by".into())),
    };
    let held =
        Options { id: Some(id), hold: options.hold.or(Some(OWN_ID_LASTS)), keep, ..*options };
    let weir = split.weir;
    let mut holding = Holding::new(charges, id, owner);
    let decision = holding.acquire(split, &held).await?;
    if decision.allowed && options.hold.is_none() {
        let groups: Vec<_> = holding.leases.iter().map(|lease| lease.group.clone()).collect();
        let settled = holding.settle(&Holding::granted_by(&decision)).await;
        if settled.is_err() && owner == Owner::Client {
            // The caller has no id to finish the take by, so nothing of it may stand. A slot may
            // be held or settled by now. Both kinds of call go out as they are dropped.
            holding.end_with(Action::Release);
            let keys: Vec<_> = charges.iter().map(|charge| charge.key).collect();
            let nothing = vec![Cost::Units(0); keys.len()];
            for group in groups {
                let refund = Action::Refund(&nothing).call(&keys, &group, id);
                drop(PartingCall::new(weir, Some(refund), OWN_ID_LASTS));
            }
        }
        settled?;
    }
    Ok(decision)
}

impl Holding {
    /// `options` has the id and the hold's ttl. For a slot whose server is away, `on_error` decides.
    pub(super) async fn acquire(
        &mut self,
        mut split: Split<'_>,
        options: &Options<'_>,
    ) -> Result<Decision> {
        let weir = split.weir;
        let keys = split.keys();
        let ttl = options.hold.expect("a hold has a ttl");
        split.look(options).await?;
        for stage in split.stages(options) {
            let lease_for = |&at: &usize| {
                let group = &split.slots[at].group;
                let release = Action::Release.call(&keys, group, &self.id);
                Lease::new(
                    weir,
                    group.clone(),
                    ttl,
                    (self.owner == Owner::Client).then_some(release),
                )
            };
            let leases: Vec<_> = stage.iter().map(lease_for).collect();
            let results = join_all(stage.iter().map(|&at| split.ask(at, options))).await;
            for ((mut lease, result), &at) in leases.into_iter().zip(&results).zip(&stage) {
                match result {
                    Ok(decision) if decision.allowed => {
                        if options.block.is_some() {
                            lease.start_now();
                        }
                        let renew = Action::Renew(ttl).call(&keys, &lease.group, &self.id);
                        lease.keep_alive(weir, renew, self.is_lost.clone());
                        self.leases.push(lease);
                    }
                    // Dropping the lease then releases what the server may have granted.
                    Err(error) if error.may_have_charged() && split.slots[at].was_asked() => {}
                    _ => lease.end_with(None),
                }
            }
            if !split.note(&stage, results, options)? {
                split.give_back_within_process(Some(&self.id));
                // The refusal stands, even if the other slots can't be reached by now.
                let _ = self.release().await;
                break;
            }
        }
        Ok(split.into_decision())
    }
}
