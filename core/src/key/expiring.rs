//! The credits of a wallet that expire.
//!
//! The wallet's usage has the whole balance. This only says how much of it ends when. Credit that
//! expires is spent first, the soonest first, and a take's record notes which credits paid.
//!
//! A hold is only an estimate, and must not keep a promotion from a real cost until it expires. So a
//! settle may trade its own later credit for the sooner credit that open holds have. Their records
//! then say more than `held` does, and whichever of them ends last finds the later credit instead.

use crate::Time;

/// The credits that CL.CREDIT lets a wallet have.
pub const MAX_CREDITS: usize = 100;
/// A refund may bring back a credit that was used up, until there are so many.
pub const MOST_STORED_CREDITS: usize = 2 * MAX_CREDITS;
/// The credits that a record tells apart. Any further ones count as the last of those.
const MOST_PARTS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expiring {
    /// The soonest first.
    pub credits: Vec<Credit>,
    /// The units of live holds that were paid from credits which have expired since.
    pub held_of_expired: u64,
    /// The units that have just expired, and that the wallet is yet to lose.
    lost: u64,
}

/// All the credit that expires at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credit {
    pub expires_ms: u64,
    pub left: u64,
    /// What live holds have of it.
    pub held: u64,
}

/// What a take has paid from credits that expire, the soonest first. The rest of its cost came from
/// credit that lasts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paid([Part; MOST_PARTS]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    pub expires_ms: u64,
    pub units: u64,
}

impl Paid {
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.0.iter().copied().take_while(|part| part.units > 0)
    }

    /// A part that finds no room joins an earlier one, so a refund never makes credit last longer.
    pub fn add(&mut self, new: Part) {
        if new.units == 0 {
            return;
        }
        let mut parts: Vec<_> = self.parts().chain([new]).collect();
        parts.sort_by_key(|part| part.expires_ms);
        let mut kept = Vec::<Part>::new();
        for part in parts {
            let is_full = kept.len() == MOST_PARTS;
            match kept.last_mut().filter(|last| is_full || last.expires_ms == part.expires_ms) {
                Some(last) => last.units = last.units.saturating_add(part.units),
                None => kept.push(part),
            }
        }
        self.0 = std::array::from_fn(|place| kept.get(place).copied().unwrap_or_default());
    }
}

impl Expiring {
    pub fn restored(credits: Vec<Credit>, held_of_expired: u64) -> Self {
        Self { credits, held_of_expired, lost: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.credits.is_empty() && self.held_of_expired == 0
    }

    pub fn has_room_for(&self, expires_ms: u64) -> bool {
        self.credits.len() < MAX_CREDITS
            || self.credits.iter().any(|own| own.expires_ms == expires_ms)
    }

    /// Adds to the credit that expires at that time, or to the wallet's loss if that is over.
    pub fn add(&mut self, Part { expires_ms, units }: Part, now: Time) {
        if expires_ms <= now.ms() {
            self.lost = self.lost.saturating_add(units);
            return;
        }
        let place = match self.credits.binary_search_by_key(&expires_ms, |own| own.expires_ms) {
            Ok(place) => place,
            Err(place) if self.credits.len() >= MOST_STORED_CREDITS => place.saturating_sub(1),
            Err(place) => {
                self.credits.insert(place, Credit { expires_ms, left: 0, held: 0 });
                place
            }
        };
        if let Some(credit) = self.credits.get_mut(place) {
            credit.left = credit.left.saturating_add(units);
        }
    }

    /// Pays as much of `units` as these credits can.
    pub fn spend(&mut self, mut units: u64) -> Paid {
        let mut paid = Paid::default();
        for credit in &mut self.credits {
            if let taken @ 1.. = take_up_to(units, &mut credit.left) {
                units -= taken;
                paid.add(Part { expires_ms: credit.expires_ms, units: taken });
            }
        }
        paid
    }

    /// Follows a take whose cost goes `from` one figure `to` another, and returns what it has paid
    /// then. A lower cost goes back to the credits that paid last.
    pub fn change_cost(&mut self, paid: &Paid, from: u64, to: u64, now: Time) -> Paid {
        let mut still_paid = self.spend(to.saturating_sub(from));
        let mut owed = to;
        for part in paid.parts() {
            let kept = part.units.min(owed);
            owed -= kept;
            still_paid.add(Part { units: kept, ..part });
            self.add(Part { units: part.units - kept, ..part }, now);
        }
        still_paid
    }

    /// Makes a settled `cost` be paid by the soonest credits, be they free or held by others.
    pub fn trade_for_sooner(&mut self, paid: &Paid, cost: u64) -> Paid {
        let from_lasting = paid.parts().fold(cost, |cost, part| cost.saturating_sub(part.units));
        let mut traded = Paid::default();
        for part in paid.parts().chain([Part { expires_ms: u64::MAX, units: from_lasting }]) {
            let mut owed = part.units;
            let mut was_held = 0;
            for sooner in self.credits.iter_mut().filter(|own| own.expires_ms < part.expires_ms) {
                let free = take_up_to(owed, &mut sooner.left);
                let held = take_up_to(owed - free, &mut sooner.held);
                traded.add(Part { expires_ms: sooner.expires_ms, units: free + held });
                owed -= free + held;
                was_held += held;
            }
            if let Some(own) = self.credit_at(part.expires_ms) {
                own.held = own.held.saturating_add(was_held);
                own.left = own.left.saturating_add(part.units - owed - was_held);
            }
            if part.expires_ms != u64::MAX {
                traded.add(Part { units: owed, ..part });
            }
        }
        traded
    }

    fn credit_at(&mut self, expires_ms: u64) -> Option<&mut Credit> {
        self.credits.iter_mut().find(|credit| credit.expires_ms == expires_ms)
    }

    pub fn count_in_hold(&mut self, paid: &Paid) {
        for part in paid.parts() {
            let held = match self.credit_at(part.expires_ms) {
                Some(credit) => &mut credit.held,
                None => &mut self.held_of_expired,
            };
            *held = held.saturating_add(part.units);
        }
    }

    /// Returns what the hold really has: where a settle has traded its credit away, a later one.
    pub fn count_out_hold(&mut self, paid: &Paid, now: Time) -> Paid {
        let mut found = Paid::default();
        for part in paid.parts() {
            let mut missing = part.units;
            if part.expires_ms <= now.ms() {
                let units = take_up_to(missing, &mut self.held_of_expired);
                found.add(Part { units, ..part });
                missing -= units;
            }
            for credit in self.credits.iter_mut().filter(|own| own.expires_ms >= part.expires_ms) {
                if let units @ 1.. = take_up_to(missing, &mut credit.held) {
                    found.add(Part { expires_ms: credit.expires_ms, units });
                    missing -= units;
                }
            }
        }
        found
    }

    /// Gives back what an expired hold had paid.
    pub fn return_hold(&mut self, paid: &Paid, now: Time) {
        self.count_out_hold(paid, now).parts().for_each(|part| self.add(part, now));
    }

    /// Gives back what every hold had paid, except for those that are `live`.
    pub fn return_holds_but<'a>(&mut self, live: impl Iterator<Item = &'a Paid>, now: Time) {
        let live: Vec<_> = live.map(|paid| self.count_out_hold(paid, now)).collect();
        self.lost = self.lost.saturating_add(std::mem::take(&mut self.held_of_expired));
        for credit in &mut self.credits {
            credit.left = credit.left.saturating_add(std::mem::take(&mut credit.held));
        }
        live.iter().for_each(|paid| self.count_in_hold(paid));
    }

    pub fn expire(&mut self, now: Time) {
        for credit in self.credits.extract_if(.., |credit| credit.expires_ms <= now.ms()) {
            self.lost = self.lost.saturating_add(credit.left);
            self.held_of_expired = self.held_of_expired.saturating_add(credit.held);
        }
    }

    /// The units that the wallet must lose.
    pub(super) fn take_lost(&mut self) -> u64 {
        std::mem::take(&mut self.lost)
    }

    /// Keeps the credits within the wallet's `balance`. They pay a debt as they would pay a take.
    ///
    /// But holds that have given way to a settle can have more than is `unspent` for good. That is no
    /// debt, and paying it would leave those holds with credit that lasts.
    pub(super) fn fit_into(&mut self, balance: u64, unspent: u64) {
        let held = self.credits.iter().map(|credit| credit.held);
        let held = held.fold(self.held_of_expired, u64::saturating_add);
        let room = balance.max(unspent.saturating_sub(held));
        let left = self.credits.iter().fold(0, |sum: u64, credit| sum.saturating_add(credit.left));
        self.spend(left.saturating_sub(room));
        self.credits.retain(|credit| credit.left > 0 || credit.held > 0);
    }
}

/// Takes as many of `units` as `source` has, and says how many those were.
fn take_up_to(units: u64, source: &mut u64) -> u64 {
    let taken = units.min(*source);
    *source -= taken;
    taken
}
