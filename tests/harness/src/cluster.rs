//! A Redis Cluster on loopback.

use super::{Client, Launch, Server, eventually};

pub struct Cluster {
    /// The primaries come first.
    pub nodes: Vec<Server>,
}

const SLOTS: usize = 16_384;

impl Cluster {
    /// The slots are shared evenly. Each replica follows the primary of its own number.
    pub fn start(primaries: usize, replicas: usize) -> Self {
        Self::start_with(primaries, replicas, Launch::weir)
    }

    pub fn start_with(primaries: usize, replicas: usize, launch: impl Fn() -> Launch) -> Self {
        let node = |_| launch().on_loopback().config("cluster-enabled yes").start();
        let cluster = Self { nodes: (0..primaries + replicas).map(node).collect() };
        for (index, node) in cluster.nodes.iter().enumerate() {
            let mut client = node.client();
            client.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            if index < primaries {
                let own = index * SLOTS / primaries..(index + 1) * SLOTS / primaries;
                client.ok(&own.fold("CLUSTER ADDSLOTS".to_owned(), |line, slot| {
                    line + " " + &slot.to_string()
                }));
            }
            for other in &cluster.nodes[..index] {
                client.ok(&format!("CLUSTER MEET 127.0.0.1 {}", other.port()));
            }
        }
        for (index, replica) in cluster.nodes[primaries..].iter().enumerate() {
            replica.client().await_reply(&format!("CLUSTER REPLICATE {}", cluster.id(index)), "OK");
            replica.await_link();
        }
        let mut passed_ms = 0;
        for node in &cluster.nodes {
            let mut client = node.client();
            eventually("the cluster has formed", || {
                // Nodes gossip by the wall clock, so one that is stopped needs a push.
                passed_ms += 100;
                let stopped = cluster.nodes.iter().filter(|node| node.has_stopped_clock());
                stopped.for_each(|node| node.set_clock(passed_ms));
                let known = client.ok("CLUSTER NODES").to_string();
                let info = client.ok("CLUSTER INFO").to_string();
                (known.matches("master").count(), known.matches("slave").count())
                    == (primaries, replicas)
                    && info.contains("cluster_state:ok")
                    // A node that doesn't require full coverage is "ok" before it knows every slot.
                    && info.contains(&format!("cluster_slots_assigned:{SLOTS}"))
            });
        }
        cluster
    }

    fn id(&self, node: usize) -> String {
        self.nodes[node].client().ok("CLUSTER MYID").to_string()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.nodes[0].port())
    }

    /// The primary that serves `key`, once there is one.
    pub fn owner_of(&self, key: &str) -> &Server {
        let serves = |node: &&Server| !node.client().run(&format!("EXISTS {key}")).is_error();
        let mut owner = None;
        eventually("a node serves the key", || {
            owner = self.nodes.iter().find(serves);
            owner.is_some()
        });
        owner.unwrap()
    }

    /// The slot of `key`, the primary that has it and the next one, and a client of each node.
    fn next_move(&self, key: &str) -> (i64, usize, usize, Vec<Client>) {
        let mut clients: Vec<_> = self.nodes.iter().map(Server::client).collect();
        let slot = clients[0].ok(&format!("CLUSTER KEYSLOT {key}")).int();
        let has_key = |client: &mut Client| !client.run(&format!("EXISTS {key}")).is_error();
        let from = clients.iter_mut().position(has_key).unwrap();
        (slot, from, (from + 1) % clients.len(), clients)
    }

    /// Whether the server says that it can move a slot in one step.
    pub fn can_move_slots_at_once(&self) -> bool {
        let help = self.nodes[0].client().ok("CLUSTER HELP").to_string();
        help.contains("MIGRATESLOTS") || help.contains("MIGRATION")
    }

    /// Moves the slot of `key` in one step, as Redis 8.4 and Valkey 9 can.
    pub fn move_slot_at_once(&self, key: &str) {
        let (slot, from, to, mut clients) = self.next_move(key);
        if clients[0].is_valkey() {
            clients[from]
                .ok(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {}", self.id(to)));
        } else {
            eventually("the import starts", || {
                !clients[to].run(&format!("CLUSTER MIGRATION IMPORT {slot} {slot}")).is_error()
            });
        }
        let moved = format!("(error) MOVED {slot} 127.0.0.1:{}", self.nodes[to].port());
        for (node, client) in clients.iter_mut().enumerate() {
            client.await_reply(&format!("EXISTS {key}"), if node == to { "1" } else { &moved });
        }
    }

    /// Moves the slot of `key` one key at a time, as `redis-cli --cluster reshard` does.
    pub fn move_slot_by_keys(&self, key: &str) {
        self.move_slot_by_keys_pausing(key, || ());
    }

    /// `meanwhile` runs when the keys have moved and the slot has not.
    pub fn move_slot_by_keys_pausing(&self, key: &str, meanwhile: impl FnOnce()) {
        let (slot, from, to, mut clients) = self.next_move(key);
        clients[to].ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        clients[from].ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
        while let [next] = clients[from].ok(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).items() {
            clients[from]
                .ok(&format!("MIGRATE 127.0.0.1 {} {next} 0 60000", self.nodes[to].port()));
        }
        meanwhile();
        for node in [to, from].into_iter().chain(0..clients.len()) {
            clients[node].ok(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
    }
}
