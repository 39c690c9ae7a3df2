//! Each release, and every way in which this build is meant to answer differently.

use super::calls::{self, Call};
use crate::harness::{Launch, Reply, Server, module};
use fastrand::Rng;

pub struct Release {
    pub version: &'static str,
    pub any_call: fn(&mut Rng) -> Call,
    differences: &'static [&'static [Difference]],
    /// The fields of CL.INFO that are meant to differ, each with its reason.
    pub changed_fields: &'static [(&'static str, &'static str)],
    /// Whether it stores the very bytes that this build does, for a key with no ids and no total.
    pub has_same_format: bool,
}

pub const FIRST: Release = Release {
    version: "0.1",
    any_call: calls::any_of_first_release,
    differences: &[SINCE_0_1, &[LASTING_ADDITIONS, IDLE_TOTALS]],
    changed_fields: FIELDS_SINCE_0_1,
    has_same_format: false,
};

pub const LAST: Release = Release {
    version: "0.3",
    any_call: calls::any,
    differences: &[SINCE_0_3, &[HINDSIGHT, LASTING_ADDITIONS, IDLE_TOTALS, RETURNING_TOTALS]],
    changed_fields: &[
        ("ids", "a stock addition keeps its id for 30 days"),
        ("override_ended", "it is new"),
        ("on_trial", "it is new"),
        ("lock_passed", "it is new"),
    ],
    has_same_format: true,
};

impl Release {
    fn library(&self) -> String {
        format!("{}/target/released/{}/libweir.so", env!("CARGO_MANIFEST_DIR"), self.version)
    }

    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().copied().flatten()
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
    ("on_trial", "it is new"),
    ("lock_passed", "it is new"),
    ("format", "a key becomes version 2 at its next write"),
    ("remembered", "it is new; version 1 didn't store that a rule was on trial, so it is both"),
    ("ids", "a key with few ids no longer counts those whose time is over"),
    ("ttl_ms", "a key with few ids knows just when the last is forgotten, and may go sooner"),
];

/// A number in the reply of CL.INFO, or 0.
fn figure(info: &Reply, name: &str) -> i64 {
    if says(info, &format!(" {name}, ")) { info.field(name).int() } else { 0 }
}

const HINDSIGHT: Difference = Difference {
    reason: "a bucket gives back all that it would have had at the lower cost",
    applies: |call, _, look| {
        let is_lower = |[old, new]: &[Reply; 2]| {
            let (old_ms, new_ms) = (figure(old, "reset_ms"), figure(new, "reset_ms"));
            let differs_in_another_rule = says(old, " and ") && old != new;
            says(old, "gcra") && (new_ms < old_ms || differs_in_another_rule)
        };
        (is_ending(call) || call.line.starts_with("CL.REFUND")) && look.iter().any(is_lower)
    },
};

const LASTING_ADDITIONS: Difference = Difference {
    reason: "a stock addition keeps its id for 30 days",
    applies: |call, [old, new], _| call.line.contains(" ADD ") && old != new && !says(new, "ok"),
};

const IDLE_TOTALS: Difference = Difference {
    reason: "a total that is on trial, or has nothing used for good, lets its key expire",
    applies: |_, _, look| {
        look.iter().any(|[old, new]| {
            let expires = *new == Reply::Nil || figure(new, "ttl_ms") >= 0;
            says(old, "type, total") && figure(old, "ttl_ms") == -1 && expires
        })
    },
};

const RETURNING_TOTALS: Difference = Difference {
    reason: "a total that comes back into force is without the holds that have expired",
    applies: |call, [old, new], look| {
        // CL.INFO has always counted those out, so only the call's own reply differs.
        let is_alike = |[old, new]: &[Reply; 2]| {
            figure(new, "ids") > 8 && figure(old, "used") == figure(new, "used")
        };
        let remaining = |reply: &Reply| match reply {
            Reply::List(items) => match items[..] {
                [_, _, Reply::Integer(units), ..] => Some(units),
                _ => None,
            },
            _ => None,
        };
        let has_more_left = remaining(old).zip(remaining(new)).is_some_and(|(old, new)| new > old);
        call.line.contains("total") && has_more_left && look.iter().any(is_alike)
    },
};

const SINCE_0_3: &[Difference] = &[
    Difference {
        reason: "a credited total 0 is a wallet",
        applies: |call, [old, new], look| {
            // A peek sees the wallet that the key's next write would store.
            call.line.contains("PEEK") && call.line.contains("'total 0'") && old != new
                || says(new, "change to wallet")
                || look.iter().any(|[_, info]| says(info, "wallet"))
        },
    },
    Difference {
        reason: "a key with unspent credit, or an enforced total's count, has no TTL",
        applies: |_, _, look| {
            look.iter().any(|[old, new]| {
                let has_cause =
                    says(new, "credit") || says(new, "total") || says(new, "remembered");
                figure(old, "ttl_ms") > 0 && figure(new, "ttl_ms") == -1 && has_cause
            })
        },
    },
    Difference {
        reason: "a total is remembered while other limits are used, and keeps its key",
        applies: |_, _, look| {
            look.iter().any(|[old, new]| {
                let remembers_total = |info: &Reply| {
                    says(info, "remembered") && says(info.field("remembered"), "total")
                };
                old != new && (remembers_total(old) || remembers_total(new))
            })
        },
    },
    Difference {
        reason: "a credit goes to the rule that the call names, and follows it",
        applies: |call, [old, new], look| {
            let is_overridden = look.iter().any(|[old, _]| says(old, "override"));
            // A peek shows where the credit would go, and stores nothing.
            let has_credit = look.iter().any(|[_, new]| figure(new, "credit") > 0);
            call.line.contains("PEEK") && has_credit && old != new
                || call.line.starts_with("CL.CREDIT")
                    && is_overridden
                    && (old != new || look[0][0] != look[0][1])
                || look.iter().any(|[old, new]| figure(old, "credit") < figure(new, "credit"))
        },
    },
];
