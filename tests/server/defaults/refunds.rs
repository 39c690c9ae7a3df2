//! What was not used comes back, and to the keys that paid.

use super::play;

#[test]
fn a_busy_bucket_gives_back_all_that_a_hold_did_not_use() {
    play(
        "CL.TAKE g 90k/m COST 4000 ID a HOLD 1m
         CL.TAKE g 90k/m COST 86000
         +3s
         CL.PEEK g 90k/m => [0, 90000, 4500, 0, *, 0, ok]
         CL.SETTLE 1 g a 100
         CL.PEEK g 90k/m => [0, 90000, 8400, 0, *, 0, ok]",
    );
}

#[test]
fn a_bucket_that_has_been_full_since_gives_back_nothing() {
    play(
        "CL.TAKE g 90k/m COST 4000 ID a HOLD 1m
         +3s
         CL.TAKE g 90k/m COST 86000
         CL.SETTLE 1 g a 100
         CL.PEEK g 90k/m => [0, 90000, 4000, 0, *, 0, ok]",
    );
}

const CHAIN: &str = "CL.CREDIT w 'total 0' 50000
                     CL.MTAKE 2 p w 'fixed 3000/d' 4000 'total 0' rest ID a HOLD 1m";

#[test]
fn rest_in_another_order_than_the_takes_is_an_error() {
    play(&format!(
        "{CHAIN}
         CL.SETTLE 2 w p a 3200 rest !! in another order
         CL.SETTLE 2 p w a 3200 rest => [0, ok]
         CL.REFUND 2 w p a 3100 rest !! in another order
         CL.PEEK w 'total 0' => [0, 50000, 49800, 0, -1, 0, ok]"
    ));
}

#[test]
fn one_actual_is_the_whole_cost_of_a_chain() {
    play(&format!(
        "{CHAIN}
         CL.SETTLE 2 p w a 3200 => [0, ok]
         CL.SETTLE 2 p w a 3200 => [0, replayed]
         CL.PEEK w 'total 0' => [0, 50000, 49800, 0, -1, 0, ok]
         CL.REFUND 2 p w a 2900 => [0, ok]
         CL.MPEEK 2 p w 'fixed 3000/d' 1 'total 0' 1 => [0, 0, [[0, 3000, 100, 0, *, 0, ok], [0, 50000, 50000, 0, 0, 0, ok]]]"
    ));
}

#[test]
fn one_actual_is_the_cost_of_each_key_only_if_they_held_the_same() {
    play(
        "CL.MTAKE 2 a b 'total 9' 5 'total 9' 5 ID same HOLD 1m
         CL.SETTLE 2 a b same 2 => [0, ok]
         CL.MTAKE 2 a b 'total 9' 1 'total 9' 4 ID other HOLD 1m
         CL.SETTLE 2 a b other 3 !! give an actual cost for each key
         CL.SETTLE 2 a b none 3 => [1, unknown]
         CL.MPEEK 2 a b 'total 9' 1 'total 9' 1 => [0, 0, [[0, 9, 6, 0, -1, 0, ok], [0, 9, 3, 0, -1, 0, ok]]]
         CL.MTAKE 3 a b c 'total 9' 1 'total 9' rest 'total 9' 1 ID mixed HOLD 1m
         CL.SETTLE 3 a b c mixed 1 !! give an actual cost for each key",
    );
}

#[test]
fn no_more_is_given_back_than_is_in_use_and_the_limit_stays() {
    for rule in ["10/h", "fixed 10/h", "sliding 10/h", "calendar 10/hour", "total 10"] {
        play(&format!(
            "CL.GIVEBACK k '{rule}' 5 => [0, 10, 10, 0, 0, 0, ok]
             EXISTS k => 0
             CL.TAKE k '{rule}' COST 4
             +1ms
             CL.TAKE k '{rule}' COST 4
             CL.TAKE k '{rule}' COST 2 ID a HOLD 1h
             CL.GIVEBACK k '{rule}' 5 => [0, 10, 5, 0, *, 5, ok]
             CL.GIVEBACK k '{rule}' 1000 => [0, 10, 8, 0, *, 3, ok]
             CL.RELEASE 1 k a
             CL.PEEK k '{rule}' => [0, 10, 10, 0, 0, 0, ok]"
        ));
    }
    play(
        "CL.GIVEBACK k stock 1 !! CL.REFUND
         CL.GIVEBACK k 'concurrent 3' 1 !! CL.RELEASE
         CL.GIVEBACK k off 1 => [0, -1, -1, 0, 0, 0, ok]",
    );
}
