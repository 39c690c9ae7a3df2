//! Starts real servers on private sockets, talks to them, and always stops them.
//!
//! | Variable | Picks | Default |
//! | --- | --- | --- |
//! | `WEIR_SERVER` | the server binary | `redis-server` |
//! | `WEIR_MODULE` | the library | a release build, made on first use |
//! | `WEIR_IMAGE` | a Docker image to run each server in | none |

mod certificates;
mod client;
mod clock;
mod cluster;
mod contents;
mod fuzz;
mod group;
mod process;
mod reply;
mod server;
mod stream;

pub use certificates::Certificates;
pub use client::Client;
pub use clock::START_MS;
pub use cluster::Cluster;
pub use contents::{assert_same_contents, contents, expires_at};
pub use fuzz::fuzz;
pub use group::Group;
pub use process::{Process, free_port, module, module_with, output, tool};
pub use reply::Reply;
pub use server::{Launch, Server, address_of, calls, tcp_url};
pub use stream::Stream;

use std::time::{Duration, Instant};

/// Far longer than anything takes, also under valgrind.
const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `is_so`, and fails the test if that never happens.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `work` on `count` threads at once, each with its number.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
