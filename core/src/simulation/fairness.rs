//! The auditor of fairness. It knows who is waiting and who was served, and nothing of numbers.

use super::testing::each_seed;
use crate::{Order, Standing};
use std::collections::BTreeMap;

const TENANTS: usize = 4;
const LARGEST_COST: u64 = 50;

#[derive(Clone, Copy)]
struct Waiter {
    standing: Standing,
    tenant: usize,
    cost: u64,
}

#[test]
fn the_urgent_go_first_and_tenants_that_wait_get_units_by_their_weights() {
    let mut longest_contest = 0.0;
    each_seed(200, |random| {
        let weights = [(); TENANTS].map(|()| random.choice([1, 1, 2, 7, 1_000]).unwrap());
        let eagerness = [(); TENANTS].map(|()| random.u8(1..40));
        let mut order = Order::default();
        let mut waiting = BTreeMap::<u64, Waiter>::new();
        // For each pair of tenants: the units over its weight that the first has had, while both
        // have been waiting at the usual priority.
        let mut served = [[0.0f64; TENANTS]; TENANTS];
        for ticket in 0..1_500 {
            let tenant = random.usize(..TENANTS);
            if random.u8(..20) < eagerness[tenant] {
                let priority = random.choice([1, 3, 3, 3, 3, 3, 3, 3, 3, 5]).unwrap();
                let name = (tenant > 0).then_some(tenant as u64);
                let standing = Standing { priority, tenant: name, weight: weights[tenant] };
                let cost = random.u64(1..=LARGEST_COST);
                order.join(ticket, standing, cost);
                waiting.insert(ticket, Waiter { standing, tenant, cost });
            }
            if let Some(quitter) =
                random.choice(waiting.keys().copied()).filter(|_| ticket % 9 == 0)
            {
                order.leave(quitter, waiting.remove(&quitter).unwrap().standing);
            }
            let is_waiting = |tenant: usize| {
                waiting.values().any(|other| other.tenant == tenant && other.standing.priority == 3)
            };
            let are_waiting: [bool; TENANTS] = std::array::from_fn(is_waiting);
            for (one, other) in (0..TENANTS * TENANTS).map(|n| (n / TENANTS, n % TENANTS)) {
                if !(are_waiting[one] && are_waiting[other]) {
                    served[one][other] = 0.0;
                }
            }
            let Some(next) = (ticket % 2 == 0).then(|| order.pop()).flatten() else { continue };
            let Waiter { standing, tenant, cost } = waiting.remove(&next).unwrap();
            for (ticket, other) in &waiting {
                assert!(
                    other.standing.priority >= standing.priority,
                    "an urgent caller was passed"
                );
                assert!(other.standing != standing || *ticket > next, "a tenant's order was lost");
            }
            // A turn that comes to nothing counts for nothing.
            if random.u8(..8) == 0 {
                order.refund(standing, cost);
                continue;
            }
            let rivals = (0..TENANTS).filter(|other| *other != tenant && are_waiting[*other]);
            for other in rivals.filter(|_| standing.priority == 3) {
                served[tenant][other] += cost as f64 / f64::from(weights[tenant]);
                let turn = |tenant: usize| LARGEST_COST as f64 / f64::from(weights[tenant]);
                // A tenant may come while a light one is owed a turn, and that moves the clock.
                let slack = turn(tenant) + turn(other) + LARGEST_COST as f64;
                let lead = served[tenant][other] - served[other][tenant];
                assert!(lead <= slack, "tenant {tenant} leads tenant {other} by {lead}");
                longest_contest = served[tenant][other].max(longest_contest);
            }
        }
        while let Some(next) = order.pop() {
            assert!(waiting.remove(&next).is_some());
        }
        assert_eq!((waiting.len(), order.tenants()), (0, 0));
    });
    assert!(longest_contest > 50.0 * LARGEST_COST as f64, "{longest_contest}");
}

#[test]
fn a_tenant_with_one_caller_at_a_time_takes_turns_with_a_backlog() {
    let tenant = |number| Standing { tenant: Some(number), ..Standing::USUAL };
    let mut order = Order::default();
    (0..100).for_each(|ticket| order.join(ticket, tenant(1), 1));
    for ticket in 100..150 {
        order.join(ticket, tenant(2), 1);
        assert!([order.pop(), order.pop()].contains(&Some(ticket)));
    }
}
