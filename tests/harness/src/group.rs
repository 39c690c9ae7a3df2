//! A primary, its replicas and a Sentinel that watches them under the name `weir`.

use super::{Launch, Server, eventually};

pub struct Group {
    /// The primary comes first.
    pub nodes: Vec<Server>,
    pub sentinel: Server,
}

impl Group {
    pub fn start(size: usize) -> Self {
        Self::start_with(size, Launch::weir)
    }

    pub fn start_with(size: usize, launch: impl Fn() -> Launch) -> Self {
        let mut nodes = vec![launch().on_loopback().start()];
        while nodes.len() < size {
            nodes.push(launch().on_loopback().replica_of(&nodes[0]));
        }
        let port = nodes[0].port();
        let watch = format!(
            "sentinel monitor weir 127.0.0.1 {port} 1\nsentinel down-after-milliseconds weir 2000"
        );
        let sentinel = Launch::sentinel().config(&watch).start();
        eventually("Sentinel knows every replica", || {
            let replicas = sentinel.client().ok("SENTINEL REPLICAS weir");
            let linked = replicas
                .items()
                .iter()
                .filter(|replica| replica.field("master-link-status").is("ok"));
            linked.count() == size - 1
        });
        Self { nodes, sentinel }
    }
}
