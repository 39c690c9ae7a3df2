use super::*;
use std::time::Duration;

fn run(memory: &mut Memory, line: &str) -> String {
    let words: Vec<_> = line.split('|').collect();
    memory.run(&words).map_or_else(|error| error.to_string(), |reply| reply.to_string())
}

#[test]
fn keys_expire_and_are_dropped_by_later_calls() {
    let clock = TestClock::default();
    let mut memory = Memory::new(clock.reader());
    for n in 0..30 {
        run(&mut memory, &format!("CL.TAKE|{n}|10/10s"));
    }
    assert_eq!(run(&mut memory, "CL.INCR|count|EX|1"), "[0, 1, 1, 1000, ok]");
    run(&mut memory, "CL.TAKE|0|10/10s|COST|9");
    clock.advance(Duration::from_secs(2));
    assert_eq!(run(&mut memory, "CL.INCR|count"), "[0, 1, 1, -1, ok]");
    (0..10).for_each(|_| _ = run(&mut memory, "CL.INFO|none"));
    assert_eq!((memory.key_count(), memory.dropped_keys()), (2, 0));
    assert_eq!(run(&mut memory, "CL.PEEK|0|10/10s"), "[0, 10, 2, 0, 8000, 0, ok]");
}

#[test]
fn a_full_store_drops_what_expires_first_and_never_stock() {
    let mut memory = Memory::new(TestClock::default().reader()).with_most_keys(3);
    for line in
        ["CL.STOCK|a|SET|5", "CL.TAKE|long|@a 1/1d", "CL.TAKE|short|@a 1/1m", "CL.TAKE|new|1/1h"]
    {
        run(&mut memory, line);
    }
    assert_eq!(run(&mut memory, "CL.INFO|short"), "nil");
    assert!(run(&mut memory, "CL.TAKE|long|1/1d").ends_with("limited]"));
    assert!(run(&mut memory, "CL.MINCR|3|b|c|d|1|none|1|none|1|none").contains("memory is full"));
    assert_eq!(run(&mut memory, "CL.INFO|b"), "nil");
    assert_eq!(run(&mut memory, "CL.STOCK|a|ADD|0"), "[0, 5, 0, 0, ok]");
}

#[test]
fn many_expired_holds_come_back_and_what_needs_a_server_says_so() {
    let clock = TestClock::default();
    let mut memory = Memory::new(clock.reader());
    for n in 0..3_000 {
        run(&mut memory, &format!("CL.TAKE|k|total 3000|ID|{n}|HOLD|{}", ["1s", "1h"][n % 2]));
    }
    clock.advance(Duration::from_secs(1));
    let replies = [(); 9].map(|()| run(&mut memory, "CL.PEEK|k|total 3000|COST|1500"));
    assert!(replies[0].ends_with("busy]") && replies[8].ends_with("ok]"), "{replies:?}");
    assert!(run(&mut memory, "CL.TAKE|k|1/s|BLOCK|1s").contains("BLOCK needs a server"));
    assert!(run(&mut memory, "CL.STATS").contains("'CL.STATS' is not a command on keys"));
}

fn small_memory() -> Memory {
    Memory::new(TestClock::default().reader()).with_most_keys(100)
}

fn is_granted(memory: &mut Memory, line: &str) -> bool {
    run(memory, line).starts_with("[0,")
}

#[test]
fn a_flood_of_keys_under_one_limit_leaves_the_counts_of_another() {
    for (flood, guess) in [
        ("CL.TAKE|KEY|@api 1000/d", "CL.TAKE|ann|@login 5/1m"),
        ("CL.TAKE|KEY|calendar 10/month", "CL.TAKE|ann|sliding 5/1m"),
        ("CL.TAKE|KEY|total 10", "CL.TAKE|ann|5/1m"),
        ("CL.THROTTLE|KEY|9|10|86400", "CL.THROTTLE|ann|4|5|60"),
    ] {
        let (mut memory, mut passed) = (small_memory(), 0);
        for round in 0..200 {
            for n in 0..150 {
                run(&mut memory, &flood.replace("KEY", &format!("{round}-{n}")));
            }
            passed += u32::from(is_granted(&mut memory, guess));
            assert!(
                is_granted(&mut memory, &guess.replace("ann", &format!("bob-{}", round % 5)))
                    || round >= 25
            );
        }
        assert_eq!(passed, 5, "{flood}");
        assert!(memory.key_count() <= 100);
        assert_eq!(memory.dropped_keys() > 0, !flood.contains("total"));
    }
}

#[test]
fn locks_and_bans_outlast_a_flood_under_their_own_limit() {
    let (clock, login) = (TestClock::default(), "@login fixed 2/1h lockout=1m");
    let mut memory = Memory::new(clock.reader()).with_most_keys(100);
    for key in ["banned", "locked", "locked"] {
        run(&mut memory, &format!("CL.TAKE|{key}|{login}"));
    }
    run(&mut memory, "CL.SUSPEND|banned|1m");
    clock.advance(Duration::from_secs(1));
    for n in 0..1_000 {
        assert!(is_granted(&mut memory, &format!("CL.TAKE|{n}|{login}")));
    }
    assert!(run(&mut memory, &format!("CL.TAKE|locked|{login}")).ends_with("locked]"));

    // Locks are cheap to cause, so they can't keep all the room for themselves.
    for n in 0..1_000 {
        assert!(is_granted(&mut memory, &format!("CL.TAKE|again-{n}|{login}|COST|2")));
    }
    for n in 0..20 {
        run(&mut memory, &format!("CL.TAKE|other-{n}|1/1m"));
    }
    assert!(!is_granted(&mut memory, "CL.TAKE|other-0|1/1m"));
    assert!(run(&mut memory, &format!("CL.TAKE|banned|{login}")).ends_with("suspended]"));
}

#[test]
fn a_cache_drops_balances_too() {
    let mut memory = small_memory().as_a_cache();
    assert!((0..500).all(|n| is_granted(&mut memory, &format!("CL.TAKE|{n}|total 1"))));
    assert_eq!((memory.key_count(), memory.dropped_keys()), (100, 400));
}
