//! Queues within the process. A gate lets so many callers in at a time, and the core's order says who
//! is next. It exists only while somebody is at it.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Mutex;
use tokio::sync::oneshot;
use weir_core::{Order, Standing};

/// Gates are known by a secret hash of their names.
#[derive(Default)]
pub struct Gates {
    hasher: RandomState,
    gates: Mutex<HashMap<u64, Gate>>,
}

#[derive(Default)]
struct Gate {
    /// How many more it would let in.
    room: usize,
    /// Those inside and those outside.
    callers: usize,
    last_ticket: u64,
    order: Order,
    outside: HashMap<u64, oneshot::Sender<()>>,
    /// The place, among the callers' keys, of the one that last held a caller up.
    bottleneck: Option<usize>,
}

/// A caller's place at a gate. Dropping it lets the next caller in.
pub struct Pass<'a> {
    gates: &'a Gates,
    name: u64,
    ticket: u64,
    standing: Standing,
    cost: u64,
    /// Only a caller who got its units has used its tenant's turn.
    pub was_served: bool,
}

impl Gates {
    pub fn is_anybody_at(&self, name: impl Hash) -> bool {
        self.gates.lock().unwrap().contains_key(&self.hasher.hash_one(name))
    }

    /// Waits until the gate lets this caller in. `room` is how many it lets in at a time, and `costs`
    /// has the caller's cost on each of its keys.
    pub async fn enter(
        &self,
        name: impl Hash,
        room: usize,
        standing: Standing,
        costs: &[u64],
    ) -> Pass<'_> {
        let name = self.hasher.hash_one(name);
        let (sender, let_in) = oneshot::channel();
        let pass = {
            let mut gates = self.gates.lock().unwrap();
            let gate = gates.entry(name).or_insert_with(|| Gate { room, ..Gate::default() });
            let cost = gate.bottleneck.and_then(|place| costs.get(place)).or(costs.iter().max());
            let cost = cost.copied().unwrap_or(1);
            gate.callers += 1;
            gate.last_ticket += 1;
            gate.order.join(gate.last_ticket, standing, cost);
            gate.outside.insert(gate.last_ticket, sender);
            gate.let_in();
            Pass { gates: self, name, ticket: gate.last_ticket, standing, cost, was_served: false }
        };
        let_in.await.expect("a gate stays while anybody is at it");
        pass
    }
}

impl Gate {
    fn let_in(&mut self) {
        while self.room > 0
            && let Some(caller) = self.order.pop().and_then(|ticket| self.outside.remove(&ticket))
        {
            self.room -= 1;
            // A caller who has just been cancelled gives the room back with its pass.
            let _ = caller.send(());
        }
    }
}

impl Pass<'_> {
    /// From now on, the cost that counts for a tenant is that on the key at `place`.
    pub fn note_bottleneck(&self, place: usize) {
        let mut gates = self.gates.gates.lock().unwrap();
        gates.entry(self.name).and_modify(|gate| gate.bottleneck = Some(place));
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut gates = self.gates.gates.lock().unwrap();
        let gate = gates.get_mut(&self.name).expect("a gate stays while anybody is at it");
        if gate.outside.remove(&self.ticket).is_some() {
            gate.order.leave(self.ticket, self.standing);
        } else {
            if !self.was_served {
                gate.order.refund(self.standing, self.cost);
            }
            gate.room += 1;
            gate.let_in();
        }
        gate.callers -= 1;
        if gate.callers == 0 {
            gates.remove(&self.name);
        }
    }
}
