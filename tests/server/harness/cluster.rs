//! A Redis Cluster on loopback.

use super::{Launch, Server, eventually};

pub struct Cluster {
    /// The primaries come first.
    pub nodes: Vec<Server>,
}

const SLOTS: usize = 16_384;

impl Cluster {
    /// The slots are shared evenly. Each replica follows the primary of its own number.
    pub fn start(primaries: usize, replicas: usize) -> Self {
        let node = |_| Launch::weir().on_loopback().config("cluster-enabled yes").start();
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
        for node in &cluster.nodes {
            let mut client = node.client();
            eventually("the cluster has formed", || {
                let known = client.ok("CLUSTER NODES").to_string();
                (known.matches("master").count(), known.matches("slave").count())
                    == (primaries, replicas)
                    && client.ok("CLUSTER INFO").to_string().contains("cluster_state:ok")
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

    /// Moves the slot of `key` to the next primary, one key at a time, as a reshard does.
    pub fn move_slot_of(&self, key: &str) {
        let mut clients: Vec<_> = self.nodes.iter().map(Server::client).collect();
        let slot = clients[0].ok(&format!("CLUSTER KEYSLOT {key}"));
        let from =
            clients.iter_mut().position(|client| !client.run(&format!("EXISTS {key}")).is_error());
        let (from, to) = from.map(|from| (from, (from + 1) % clients.len())).unwrap();
        clients[to].ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        clients[from].ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
        while let [next] = clients[from].ok(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).items() {
            clients[from]
                .ok(&format!("MIGRATE 127.0.0.1 {} {next} 0 60000", self.nodes[to].port()));
        }
        for node in [to, from].into_iter().chain(0..clients.len()) {
            clients[node].ok(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
    }
}
