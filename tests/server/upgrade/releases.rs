//! Each release, and every way in which this build is meant to answer differently.

use super::calls::{self, Call};
use crate::harness::{Launch, Reply, Server, module};
use fastrand::Rng;

pub struct Release {
    version: &'static str,
    pub any_call: fn(&mut Rng) -> Call,
    pub differences: &'static [Difference],
    /// The fields of CL.INFO that are meant to differ, each with its reason.
    pub changed_fields: &'static [(&'static str, &'static str)],
    /// Whether it stores the very bytes that this build does.
    pub has_same_format: bool,
}

pub const FIRST: Release = Release {
    version: "0.1",
    any_call: calls::any_of_first_release,
    differences: SINCE_0_1,
    changed_fields: FIELDS_SINCE_0_1,
    has_same_format: false,
};

pub const LAST: Release = Release {
    version: "0.2",
    any_call: calls::any,
    differences: SINCE_0_2,
    changed_fields: &[("rules", "it is new")],
    has_same_format: true,
};

impl Release {
    fn library(&self) -> String {
        format!("{}/target/released/{}/libweir.so", env!("CARGO_MANIFEST_DIR"), self.version)
    }

    pub fn launch(&self) -> Launch {
        Launch::plain().with_debug_command().config(&format!("loadmodule {}", self.library()))
    }

    /// Restarts a server of this release with this build.
    pub fn upgrade(&self, server: &mut Server) {
        server.edit_config(|text| text.replace(&self.library(), module()));
        server.restart();
    }
}

/// A deliberate change, and the calls that meet it. Their keys may go separate ways from there,
/// so the comparison deletes those on both sides.
pub struct Difference {
    pub reason: &'static str,
    /// Is given the call, both builds' replies, and what their CL.INFO then says of each of its keys.
    pub applies: fn(&Call, [&Reply; 2], &[[Reply; 2]]) -> bool,
}

const SINCE_0_1: &[Difference] = &[
    Difference {
        reason: "on concurrent, the repeat of a settled take is refused",
        applies: |call, [old, new], _| {
            call.line.contains("concurrent") && says(old, "replayed") && says(new, "settled")
        },
    },
    Difference {
        reason: "a refund of the unit that started a lock lifts it",
        applies: |_, _, look| look.iter().any(has_shorter_lock),
    },
    Difference {
        reason: "while turns are booked, units go back only from the end of the line",
        applies: |call, _, look| is_ending(call) && look.iter().any(has_moved_turns),
    },
];

fn says(reply: &Reply, word: &str) -> bool {
    reply.to_string().contains(word)
}

fn is_ending(call: &Call) -> bool {
    call.line.starts_with("CL.RELEASE") || call.line.starts_with("CL.SETTLE")
}

/// A lock whose doubling was lifted shows only in the next one.
fn has_shorter_lock([old, new]: &[Reply; 2]) -> bool {
    let locked_ms =
        |info: &Reply| if *info == Reply::Nil { 0 } else { info.field("locked_ms").int() };
    locked_ms(old) > locked_ms(new)
}

fn has_moved_turns([old, new]: &[Reply; 2]) -> bool {
    says(old, "gcra") && says(new, "gcra") && old.field("reset_ms") != new.field("reset_ms")
}

const FIELDS_SINCE_0_1: &[(&str, &str)] = &[
    ("rules", "it is new"),
    ("format", "a key becomes version 2 at its next write"),
    ("remembered", "it is new; version 1 didn't store that a rule was on trial, so it is both"),
    ("ids", "a key with few ids no longer counts those whose time is over"),
    ("ttl_ms", "a key with few ids knows just when the last is forgotten, and may go sooner"),
];

const SINCE_0_2: &[Difference] = &[
    Difference {
        reason: "credit for a total reaches it under any override",
        applies: |call, _, look| {
            call.line.starts_with("CL.CREDIT")
                && call.line.contains("'total")
                && look.iter().any(|[old, _]| says(old, "override"))
        },
    },
    Difference {
        reason: "a wait is -1 if the credit or the override that the cost needs ends before it",
        applies: |_, [old, new], look| {
            look.iter().any(|[old, _]| says(old, "credit") || says(old, "override"))
                && new.to_string().matches("-1,").count() > old.to_string().matches("-1,").count()
        },
    },
];
