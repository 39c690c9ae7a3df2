//! A quota, its billing day and its credit hold through overrides and policies.

use super::play;

const PLAN: &str = "'@api 60/m and calendar 100/month'";

#[test]
fn a_higher_rate_leaves_the_quota_in_force() {
    for raise in ["CL.OVERRIDE k SET", "CL.POLICY SET api"] {
        play(&format!(
            "CL.TAKE k {PLAN} COST 50
             +1m
             CL.TAKE k {PLAN} COST 50
             {raise} 600/m
             CL.TAKE k {PLAN} DETAIL => [1, 100, 0, *, *, 0, limited, *, [[gcra 600/1m, 600, *, 550, *, *], [calendar 100/month, 100, *, 0, *, *]]]
             {raise} '600/m and calendar unlimited/month'
             CL.TAKE k {PLAN} => [0, 600, 549, 0, *, 1, ok]
             {raise} off
             CL.TAKE k {PLAN} => [0, -1, -1, 0, 0, 1, ok]"
        ));
    }
}

#[test]
fn an_override_of_the_rate_keeps_the_quota_of_the_policy() {
    play(&format!(
        "CL.POLICY SET api '60/m and calendar 7/month'
         CL.OVERRIDE k SET 600/m
         CL.TAKE k {PLAN} => [0, 7, 6, 0, *, 1, ok]"
    ));
}

#[test]
fn the_billing_day_and_the_credit_stay_with_the_customer() {
    const PLAN: &str = "'@api calendar 1000/month day=15 at=12:00'";
    for raise in ["CL.OVERRIDE k SET", "CL.POLICY SET api"] {
        play(&format!(
            "+5h
             CL.CREDIT k {PLAN} 500
             {raise} 'calendar 1200/month'
             CL.TAKE k {PLAN} COST 1700 => [0, 1700, 0, 0, 2674800000, 1700, ok]
             +30d
             CL.PEEK k {PLAN} => [1, 1700, 0, 82800000, 82800000, 0, limited]
             +1d
             CL.PEEK k {PLAN} => [0, 1200, 1200, 0, 0, 0, ok]
             {raise} 'calendar 1200/month day=1'
             CL.TAKE k {PLAN} DETAIL => [0, 1200, 1199, 0, 1162800000, 1, ok, *, [[calendar 1200/month, 1200, *, 1199, *, *]]]"
        ));
    }
}

#[test]
fn credit_follows_its_rule_into_another_zone_and_is_spent_once() {
    const BERLIN: &str = "'calendar 100/month tz=Europe/Berlin'";
    play(&format!(
        "CL.CREDIT k 'calendar 100/month' 1000
         CL.TAKE k 'calendar 100/month' COST 300
         CL.TAKE k {BERLIN} COST 100 => [0, 1100, 700, 0, *, 100, ok]
         CL.CREDIT k {BERLIN} -200 => [0, 900, 500, ok]
         CL.PEEK k 'calendar 100/month' => [0, 900, 500, 0, *, 0, ok]
         CL.CREDIT k {BERLIN} 50
         CL.PEEK k 'calendar 100/month' => [0, 950, 550, 0, *, 0, ok]
         +18d
         CL.PEEK k {BERLIN} => [0, 100, 100, 0, 0, 0, ok]"
    ));
}

#[test]
fn credit_goes_to_the_month_under_an_override_of_a_minute() {
    for plan in [PLAN, "'calendar 100/month'"] {
        for own in ["'fixed 600/1m'", "600/m", "off"] {
            play(&format!(
                "CL.OVERRIDE k SET {own} FOR 5m
                 CL.CREDIT k {plan} 1000 => [0, 1100, 1100, ok]
                 +6m
                 CL.PEEK k 'calendar 100/month' => [0, 1100, 1100, 0, 0, 0, ok]"
            ));
        }
    }
}

#[test]
fn a_chain_waits_for_an_override_to_end_as_one_key_does() {
    play(
        "CL.OVERRIDE p SET 'fixed 1/1m' FOR 10s
         CL.MTAKE 2 p w 'fixed 22/1m' 9 'total 0' rest => [1, 10000, [[0, 1, 1, 0, 0, 0, partial], [1, 0, 0, 10000, 0, 0, limited]]]
         CL.MTAKE 2 p w 'fixed 22/1m' 23 'total 0' rest => [1, -1, [[0, 1, 1, 0, 0, 0, partial], [1, 0, 0, -1, 0, 0, never]]]
         +10s
         CL.MTAKE 2 p w 'fixed 22/1m' 9 'total 0' rest => [0, 0, [[0, 22, 13, 0, 60000, 9, ok], [0, 0, 0, 0, 0, 0, ok]]]",
    );
}
