//! A client that uses every command family and writes down what it was told.

use crate::harness::Reply;
use std::collections::BTreeMap;

const SUPPLY: i64 = 1_000_000;
/// Nothing refills while a test runs.
const RULES: [(&str, &str); 5] = [
    ("gcra", "1/1w burst=1000000"),
    ("fixed", "fixed 1000000/1w"),
    ("sliding", "sliding 1000000/1w"),
    ("calendar", "calendar 1000000/year"),
    ("total", "total 1000000"),
];

/// Runs a command. `None` means that nobody knows whether it took effect.
pub type Channel<'a> = &'a mut dyn FnMut(&str) -> Option<Reply>;

/// The keys of one group share a cluster slot.
#[derive(Default)]
pub struct Records {
    group: usize,
    /// For each kind of call, how many were acknowledged and how many are in doubt.
    calls: BTreeMap<&'static str, [i64; 2]>,
    /// Each acknowledged hold, and the reason that a release of it must now give.
    holds: Vec<(String, &'static str)>,
}

impl Records {
    pub fn new(group: usize) -> Self {
        Self { group, ..Self::default() }
    }

    fn line(&self, line: &str) -> String {
        line.replace('@', &format!("{{{}}}", self.group))
    }

    pub fn prepare(&self, channel: Channel) {
        for line in [
            format!("CL.STOCK @stock SET {SUPPLY}"),
            format!("CL.INCR @from {SUPPLY}"),
            "CL.INCR @to 0".into(),
        ] {
            assert!(channel(&self.line(&line)).unwrap().is_allowed());
        }
    }

    /// Whether the call went ahead. After an error it is known not to have.
    fn call(&mut self, channel: Channel, kind: &'static str, line: &str) -> Option<bool> {
        let went_ahead = channel(&self.line(line)).map(|reply| {
            assert!(
                !reply.to_string().contains("internal error")
                    && !reply.to_string().contains("damaged"),
                "{reply}"
            );
            !reply.is_error() && reply.is_allowed()
        });
        let [acknowledged, in_doubt] = self.calls.entry(kind).or_default();
        *acknowledged += i64::from(went_ahead == Some(true));
        *in_doubt += i64::from(went_ahead.is_none());
        went_ahead
    }

    /// One call of each family. A third of the holds are sold, a third released and a third kept.
    pub fn round(&mut self, channel: Channel, id: &str, number: usize) {
        let keys = RULES.map(|(key, _)| format!("@{key}")).join(" ");
        let limits = RULES.map(|(_, limit)| format!("'{limit}' 1")).join(" ");
        self.call(channel, "throttle", "CL.THROTTLE @throttle 999999 1 3600");
        self.call(channel, "counter", "CL.INCR @counter");
        self.call(channel, "transfer", "CL.MINCR 2 @from @to -1 0 1 none");
        self.call(channel, "take", &format!("CL.MTAKE 5 {keys} {limits}"));
        let take = format!(
            "CL.MTAKE 2 @stock @slots stock 1 'concurrent 1000000' 1 ID {id} HOLD 1h KEEP 1h"
        );
        if self.call(channel, "hold", &take) != Some(true) {
            return;
        }
        let (kind, line, reason) = match number % 3 {
            0 => ("sale", format!("CL.SETTLE 2 @stock @slots {id} 1 1"), "settled"),
            1 => ("release", format!("CL.RELEASE 2 @stock @slots {id}"), "replayed"),
            _ => ("renewal", format!("CL.RENEW 2 @stock @slots {id} 2h"), "ok"),
        };
        if let Some(went_ahead) = self.call(channel, kind, &line) {
            self.holds.push((id.to_owned(), if went_ahead { reason } else { "ok" }));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for (kind, [acknowledged, in_doubt]) in other.calls {
            let sum = self.calls.entry(kind).or_default();
            *sum = [sum[0] + acknowledged, sum[1] + in_doubt];
        }
        self.holds.extend(other.holds);
    }

    pub fn acknowledged(&self) -> i64 {
        self.calls.values().map(|[acknowledged, _]| acknowledged).sum()
    }

    /// What each key has counted, with the kind of call that it counts.
    fn counts(&self, channel: Channel) -> BTreeMap<&'static str, (&'static str, i64)> {
        let mut ask = |line: &str| channel(&self.line(line)).unwrap();
        let mut counts = BTreeMap::from([(
            "throttle",
            ("throttle", 1_000_000 - ask("CL.THROTTLE @throttle 999999 1 3600 0")[2].int()),
        )]);
        let fields = [
            ("counter", "counter", "value"),
            ("to", "transfer", "value"),
            ("stock", "sale", "sold"),
        ];
        for (key, kind, field) in
            RULES.map(|(key, _)| (key, "take", "used")).into_iter().chain(fields)
        {
            let state = ask(&format!("CL.INFO @{key}"));
            counts.insert(
                key,
                (kind, if state == Reply::Nil { 0 } else { state.field(field).int() }),
            );
        }
        counts
    }

    /// No call on several keys was applied to only some, and no stock came or went.
    pub fn assert_consistent(&self, channel: Channel) {
        let counts = self.counts(channel);
        assert!(RULES.iter().all(|(key, _)| counts[key] == counts["total"]), "{counts:?}");
        let mut ask = |line: &str| channel(&self.line(line)).unwrap();
        assert_eq!(ask("GET @from").int() + counts["to"].1, SUPPLY);
        let (stock, slots) =
            (ask("CL.STOCK @stock ADD 0"), ask("CL.PEEK @slots 'concurrent 1000000'"));
        assert_eq!(stock[1].int() + stock[2].int() + stock[3].int(), SUPPLY);
        assert_eq!(stock[2].int(), slots[1].int() - slots[2].int());
    }

    /// The acknowledged calls that each key has lost, for the keys that lost any. Nothing may have
    /// been counted that was not asked for.
    pub fn losses(&self, channel: Channel) -> BTreeMap<&'static str, i64> {
        let mut losses = BTreeMap::new();
        for (key, (kind, count)) in self.counts(channel) {
            let [acknowledged, in_doubt] = self.calls[kind];
            assert!(count <= acknowledged + in_doubt, "{key}: {count} of {:?}", self.calls[kind]);
            losses.insert(key, acknowledged - count);
        }
        let mut answer =
            |id| channel(&self.line(&format!("CL.RELEASE 1 @stock {id}"))).unwrap().reason();
        losses.insert(
            "holds",
            self.holds.iter().filter(|(id, reason)| answer(id) != *reason).count() as i64,
        );
        losses.retain(|_, lost| *lost > 0);
        losses
    }

    /// Nothing acknowledged is lost, and what is left of the stock can't oversell it.
    #[track_caller]
    pub fn assert_whole(&self, channel: Channel) {
        self.assert_consistent(channel);
        assert_eq!(self.losses(channel), BTreeMap::new());
        let rest =
            channel(&self.line(&format!("CL.TAKE @stock stock COST {SUPPLY} PARTIAL"))).unwrap();
        assert!(self.calls["sale"][0] > 0 && self.calls["sale"][0] + rest[5].int() <= SUPPLY);
    }
}
