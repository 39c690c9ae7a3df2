//! The obvious use is right with no setting, also where two features meet.

mod ids;
mod overrides;
mod quotas;
mod refunds;
mod totals;
mod wallets;

use crate::harness::Server;
use weir_core::limit::duration;

/// Runs a script on a new server whose clock stands still, on 15 January at 08:00 UTC. A line such
/// as `+5m` moves the clock, and any other is as for [`crate::harness::Client::script`].
#[track_caller]
pub fn play(script: &str) {
    let (server, mut client) = Server::with_stopped_clock();
    let mut passed_ms = 0;
    for line in script.lines().map(str::trim) {
        match line.strip_prefix('+') {
            Some(time) => {
                passed_ms += duration::argument("a step", time.as_bytes(), 1).unwrap();
                server.set_clock_and_wait(passed_ms.cast_signed(), &mut client);
            }
            None => client.script(line),
        }
    }
}
