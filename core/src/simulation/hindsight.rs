//! The auditor of hindsight: a bucket never has more than a replay of its history at the settled
//! costs would leave, and nearly as much.
//!
//! It knows only the words of the commands, and replays the whole history after each.

use super::testing::each_seed;
use crate::{Memory, TestClock, Value};
use std::time::Duration;

/// A bucket of `90k/m`, which gets a unit and a half back in each millisecond.
struct Bucket {
    memory: Memory,
    clock: TestClock,
    now_ms: u64,
    /// Each grant's time, and what it stands at. Its place here is its id.
    history: Vec<(u64, u64)>,
}

const BURST: u64 = 90_000;

impl Bucket {
    fn new() -> Self {
        let clock = TestClock::default();
        Self { memory: Memory::new(clock.reader()), clock, now_ms: 0, history: Vec::new() }
    }

    fn run(&mut self, line: &str) -> Vec<Value> {
        match self.memory.run(&Vec::from_iter(line.split(' '))) {
            Ok(Value::List(items)) => items,
            other => panic!("{line}: {other:?}"),
        }
    }

    fn let_pass(&mut self, ms: u64) {
        self.clock.advance(Duration::from_millis(ms));
        self.now_ms += ms;
    }

    /// Returns the take's id if it was granted.
    fn take(&mut self, cost: u64, is_held: bool) -> Option<usize> {
        let id = self.history.len();
        let options = if is_held { format!(" ID {id} HOLD 1h KEEP 1h") } else { String::new() };
        let reply = self.run(&format!("CL.TAKE k 90k/m COST {cost}{options}"));
        (reply[0] == Value::Integer(0)).then(|| self.history.push((self.now_ms, cost))).map(|()| id)
    }

    fn lower(&mut self, command: &str, id: usize, actual: u64) {
        assert_eq!(self.run(&format!("{command} 1 k {id} {actual}"))[0], Value::Integer(0));
        self.history[id].1 = actual;
    }

    fn remaining(&mut self) -> u64 {
        self.run("CL.PEEK k 90k/m")[2].to_string().parse().unwrap()
    }

    fn remaining_in_hindsight(&self) -> u64 {
        let (mut half_units, mut then_ms) = (0u64, 0);
        for (at_ms, cost) in self.history.iter().copied().chain([(self.now_ms, 0)]) {
            half_units = half_units.saturating_sub(3 * (at_ms - then_ms)) + 2 * cost;
            then_ms = at_ms;
        }
        BURST - half_units.div_ceil(2)
    }
}

#[test]
fn a_bucket_never_has_more_than_in_hindsight_and_nearly_as_much() {
    let (mut due, mut given) = (0, 0);
    each_seed(300, |random| {
        let mut bucket = Bucket::new();
        let longest_pause_ms = random.choice([2, 300, 1_500, 6_000]).unwrap();
        let largest_cost = random.choice([50, 4_000, 30_000]).unwrap();
        let (mut held, mut settled) = (Vec::new(), Vec::new());
        for _ in 0..300 {
            bucket.let_pass(random.u64(..longest_pause_ms));
            let (command, ids) = match random.u8(..20) {
                0..6 => ("CL.SETTLE", &mut held),
                6 => ("CL.REFUND", &mut settled),
                kind => {
                    let is_held = kind < 17;
                    held.extend(
                        bucket.take(random.u64(1..largest_cost), is_held).filter(|_| is_held),
                    );
                    continue;
                }
            };
            if ids.is_empty() {
                continue;
            }
            let id = ids.swap_remove(random.usize(..ids.len()));
            let (had, had_in_hindsight) = (bucket.remaining(), bucket.remaining_in_hindsight());
            bucket.lower(command, id, random.u64(..=bucket.history[id].1));
            settled.push(id);
            let (has, has_in_hindsight) = (bucket.remaining(), bucket.remaining_in_hindsight());
            assert!(has <= has_in_hindsight, "{has} of {has_in_hindsight}");
            due += has_in_hindsight - had_in_hindsight;
            given += has - had;
        }
    });
    println!("{given} of {due} came back");
    assert!(given as f64 >= 0.97 * due as f64, "only {given} of {due} came back");
}

#[test]
fn workers_that_use_a_quarter_of_each_estimate_get_the_whole_rate() {
    const MINUTES: u64 = 20;
    for (workers, work_ms) in [(16, 3_000), (40, 10_000), (200, 2_000)] {
        let mut bucket = Bucket::new();
        // When each worker is done, with the id of its hold.
        let mut jobs = vec![None::<(u64, usize)>; workers];
        let mut used = 0;
        while bucket.now_ms < MINUTES * 60_000 {
            for job in &mut jobs {
                if let Some((_, id)) = job.take_if(|(done_ms, _)| *done_ms <= bucket.now_ms) {
                    bucket.lower("CL.SETTLE", id, 500);
                    used += 500;
                }
            }
            for job in jobs.iter_mut().filter(|job| job.is_none()) {
                let Some(id) = bucket.take(2_000, true) else { break };
                *job = Some((bucket.now_ms + work_ms, id));
            }
            bucket.let_pass(100);
        }
        // The first burst is left out of the share.
        let share = (used - BURST.min(used)) as f64 / (MINUTES * BURST) as f64;
        println!("{workers} workers got {share:.3} of the rate");
        assert!((0.9..=1.0).contains(&share), "{workers} workers got {share} of the rate");
    }
}
