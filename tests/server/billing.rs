//! Credit that expires, roll-over, history, anniversaries, plans and factors.

use crate::defaults::play;
use crate::harness::{Launch, Server};

#[test]
fn two_promotions_end_apart_and_are_spent_before_paid_credit() {
    play(
        "CL.CREDIT w wallet 100
         CL.CREDIT w wallet 20 EXPIRES 30d
         CL.CREDIT w wallet 10 EXPIRES 1d ID first => [0, 130, 130, ok]
         CL.CREDIT w wallet 10 EXPIRES 1d ID first => [0, 130, 130, replayed]
         CL.TAKE w wallet COST 15 ID order KEEP 90d
         +2d
         CL.PEEK w wallet => [0, *, 115, 0, -1, 0, ok]
         CL.REFUND 1 w order
         CL.PEEK w wallet => [0, *, 120, 0, *, 0, ok]
         +28d
         CL.PEEK w wallet => [0, *, 100, 0, *, 0, ok]
         TTL w => -1",
    );
}

#[test]
fn a_hold_that_expires_turns_no_promotion_into_credit_that_lasts() {
    for others in [0, 40] {
        let holds = (0..others).map(|id| format!("CL.TAKE w wallet COST 0 ID {id} HOLD 2h\n"));
        play(&format!(
            "CL.CREDIT w wallet 10 EXPIRES 1d
             CL.TAKE w wallet COST 10 ID a HOLD 1h
             {}+3h
             CL.PEEK w wallet => [0, 10, 10, 0, *, 0, ok]
             +1d
             CL.PEEK w wallet => [1, 0, 0, -1, *, 0, never]",
            String::from_iter(holds)
        ));
    }
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let (_server, mut client) = Server::with_client();
    for (line, words) in [
        ("CL.CREDIT k 'calendar 5/day' 1 EXPIRES 1d", "EXPIRES is for a wallet"),
        ("CL.CREDIT k wallet -1 EXPIRES 1d", "must be over 0"),
        ("CL.TAKE k 'fixed 5/d rollover=1'", "is for calendar"),
        ("CL.TAKE k 'calendar 5/day history=63'", "from 1 to 62"),
        ("CL.TAKE k 'calendar 5/day history=1 and calendar 9/week history=1'", "only one rule"),
        ("CL.TAKE k 'calendar 5/day from=2026-03-15'", "a week or longer"),
        ("CL.TAKE k 'calendar 5/month from=15.03.2026'", "a date such as 2026-03-15"),
        ("CL.TAKE k 'calendar 5/month from=2026-02-30'", "a date such as 2026-03-15"),
        ("CL.TAKE k 'calendar 5/month from=2026-03-15 day=2'", "only one of day and from"),
        ("CL.OVERRIDE k SET @typo", "no policy typo"),
        ("CL.OVERRIDE k SET '@pro 5/s'", "and not both"),
        ("CL.OVERRIDE k SET x0", "a factor is from"),
        ("CL.OVERRIDE k SET x1,500", "a factor is from"),
    ] {
        client.expect_error(line, words);
    }
    client.expect("DBSIZE", "0");
    client.pipeline((1..=100).map(|days| format!("CL.CREDIT w wallet 1 EXPIRES {days}d")));
    client.expect_error("CL.CREDIT w wallet 1 EXPIRES 101d", "at most 100 credits");
    client.expect("CL.PEEK w wallet", "[0, 100, 100, 0, *, 0, ok]");
}

#[test]
fn unused_units_roll_over_through_idle_months_and_a_credit_does_not() {
    play(
        "CL.TAKE k 'calendar 100/month rollover=250' COST 70
         CL.CREDIT k 'calendar 100/month rollover=250' 1000 => [0, 1100, 1030, ok]
         +20d
         CL.PEEK k 'calendar 100/month rollover=250' => [0, 130, 130, 0, 0, 0, ok]
         TTL k => -1
         +30d
         CL.TAKE k 'calendar 100/month rollover=250' COST 30 => [0, 230, 200, 0, *, 30, ok]
         CL.OVERRIDE k SET 'calendar 200/month' FOR 1d
         CL.PEEK k 'calendar 100/month rollover=250' => [0, 330, 300, 0, *, 0, ok]
         +400d
         CL.PEEK k 'calendar 100/month rollover=250' => [0, 350, 350, 0, 0, 0, ok]",
    );
}

#[test]
fn idle_months_roll_over_under_the_rules_that_were_in_force() {
    let quota = "'calendar 1000/month rollover=500'";
    play(&format!(
        "CL.OVERRIDE boosted SET x2 FOR 7d
         CL.TAKE boosted {quota} COST 900
         CL.OVERRIDE deleted SET 'calendar 5000/month'
         CL.TAKE deleted {quota} COST 900
         CL.OVERRIDE deleted DEL
         CL.TAKE doubled {quota} COST 900
         CL.OVERRIDE doubled SET x2
         CL.POLICY SET pro {quota}
         CL.OVERRIDE on-trial SET @pro FOR 7d
         CL.TAKE on-trial 'calendar 100/month'
         CL.OVERRIDE unused SET @pro
         +20d
         CL.TAKE boosted {quota} => [0, 1100, 1099, 0, *, 1, ok]
         CL.TAKE deleted {quota} => [0, 1100, 1099, 0, *, 1, ok]
         CL.TAKE doubled {quota} => [0, 2500, 2499, 0, *, 1, ok]
         CL.TAKE on-trial 'calendar 100/month' => [0, 100, 99, 0, *, 1, ok]
         CL.TAKE unused 'calendar 100/month' => [0, 1500, 1499, 0, *, 1, ok]"
    ));
}

/// The clock starts on Friday, 15 January 2027.
#[test]
fn a_window_begins_on_the_weekday_or_the_anniversary_of_its_date() {
    let (_server, mut client) = Server::with_stopped_clock();
    for (rule, spelled, days) in [
        ("week from=2026-03-15", "week from=2000-05-07", 2),
        ("month from=2026-03-31", "month day=31", 16),
        ("quarter from=2026-05-31", "quarter from=2000-05-31", 44),
        ("year from=2024-02-29", "year from=2000-02-29", 44),
        ("year from=2030-01-01", "year", 351),
    ] {
        let reset_ms = days * 86_400_000_u64 - 8 * 3_600_000;
        client.script(&format!(
            "DEL k
             CL.TAKE k 'calendar 5/{rule}' => [0, 5, 4, 0, {reset_ms}, 1, ok]
             CL.TAKE k 'calendar 5/{spelled}' => [0, 5, 3, 0, {reset_ms}, 1, ok]"
        ));
        let rule = client.ok("CL.INFO k").field("rule").bytes().to_vec();
        assert_eq!(rule, format!("calendar 5/{spelled}").as_bytes());
    }
}

#[test]
fn a_plan_follows_its_policy_and_outlasts_a_boost() {
    play(
        "CL.POLICY SET pro '10/h and calendar 500/month'
         CL.OVERRIDE k SET @pro
         CL.TAKE k '1/h and calendar 5/month day=20' DETAIL => [0, 10, 9, 0, *, 1, ok, override, [[gcra 10/1h, *, *, *, *, *], [calendar 500/month day=20, 500, *, 499, *, *]]]
         CL.POLICY SET pro '20/h and calendar 500/month'
         CL.OVERRIDE k SET x1.5 FOR 1h
         CL.PEEK k 1/h DETAIL => [0, 30, *, 0, *, 0, ok, override, [[gcra 30/1h, *, *, *, *, *], [calendar 750/month, 750, *, 749, *, *]]]
         CL.OVERRIDE k SET 99/h
         CL.PEEK k 1/h DETAIL => [0, 99, *, 0, *, 0, ok, override, [[gcra 99/1h, *, *, *, *, *], [calendar 500/month, 500, *, 499, *, *]]]
         CL.OVERRIDE k DEL => 1
         CL.PEEK k 1/h => [0, 20, *, 0, *, 0, ok]
         CL.POLICY DEL pro
         CL.PEEK k 3/h DETAIL => [0, 3, *, 0, *, 0, ok, inline, [[gcra 3/1h, *, *, *, *, *]]]
         CL.OVERRIDE slow SET x0.5
         CL.TAKE slow 1/s DETAIL => [0, 1, 0, 0, 2000, 1, ok, override, [[gcra 1/2s, 1, 2000, 0, 2000, 2000]]]",
    );
}

#[test]
fn a_history_and_expiring_credit_go_on_after_a_failover() {
    let primary = Launch::weir().on_loopback().with_stopped_clock().start();
    let replica = Launch::weir().with_stopped_clock().replica_of(&primary);
    let meter = "'calendar unlimited/day history=3'";
    primary.client().script(&format!(
        "CL.TAKE k {meter} COST 70 ID late HOLD 1h KEEP 9d
         CL.CREDIT w wallet 10 EXPIRES 3d"
    ));
    replica.catch_up_with(&primary);
    replica.set_clock(2 * 86_400_000);
    let mut client = replica.client();
    client.script(&format!(
        "REPLICAOF NO ONE
         CL.OVERRIDE k SET off
         CL.TAKE k {meter} COST 5
         CL.SETTLE 1 k late 90 => [0, ok]"
    ));
    let history = client.ok("CL.INFO k");
    assert!(history.field("history").is("[[1800057600000, 0], [1799971200000, 90]]"), "{history}");
    assert!(client.ok("CL.INFO w").field("credits").is("[[10, 86400000]]"));
    replica.set_clock(4 * 86_400_000);
    let history = client.ok("CL.INFO k");
    assert!(history.field("history").is("[[*, 0], [1800144000000, 5], [*, 0]]"), "{history}");
}
