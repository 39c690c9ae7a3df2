//! The id of a payment, a delivery or an order outlasts the notices that repeat it.

use super::play;

#[test]
fn a_payment_and_a_delivery_count_once_for_thirty_days() {
    play(
        "CL.STOCK s SET 0
         CL.CREDIT w 'total 0' 500 ID pay-81
         CL.STOCK s ADD 5 ID van-3
         +29d
         CL.CREDIT w 'total 0' 500 ID pay-81 => [0, 500, 500, replayed]
         CL.STOCK s ADD 5 ID van-3 => [0, 5, 0, 0, replayed]
         +1d
         CL.CREDIT w 'total 0' 500 ID pay-81 KEEP 1m => [0, 1000, 1000, ok]
         CL.STOCK s ADD 5 ID van-3 KEEP 1m => [0, 10, 0, 0, ok]
         +1m
         CL.CREDIT w 'total 0' 500 ID pay-81 => [0, 1500, 1500, ok]
         CL.STOCK s ADD 5 ID van-3 => [0, 15, 0, 0, ok]
         CL.STOCK s ADD 5 KEEP 1m !! KEEP needs an ID",
    );
}

#[test]
fn an_order_is_known_on_all_of_its_keys_for_seven_days() {
    const ORDER: &str = "CL.MTAKE 2 buyer s 'total 4' 2 stock 2 ID order HOLD 10m";
    play(&format!(
        "CL.STOCK s SET 9
         {ORDER}
         CL.SETTLE 1 s order 2
         CL.SETTLE 1 buyer order 2
         CL.TAKE s stock ID direct
         +6d
         {ORDER} => [0, 0, [[0, 4, 2, 0, -1, 2, replayed], [0, 9, 6, 0, -1, 2, replayed]]]
         CL.TAKE s stock ID direct => [0, 9, 6, 0, -1, 1, replayed]
         CL.REFUND 2 buyer s order => [0, ok]
         +1d
         CL.REFUND 1 s direct => [1, unknown]"
    ));
}

#[test]
fn a_cart_that_never_became_an_order_frees_its_id_after_five_minutes() {
    play(
        "CL.STOCK s SET 9
         CL.TAKE s stock ID cart HOLD 10m
         CL.RELEASE 1 s cart
         +5m
         CL.TAKE s stock ID cart HOLD 10m => [0, 9, 8, 0, *, 1, ok]",
    );
}

#[test]
fn a_key_that_joins_a_hold_keeps_its_id_as_long_as_the_others() {
    for (keep, later) in [("KEEP 3d", "2d"), ("", "6d")] {
        play(&format!(
            "CL.STOCK s SET 9
             CL.TAKE s stock ID cart HOLD 10m {keep}
             CL.MTAKE 2 extra s 'total 4' 1 stock 1 ID cart HOLD 10m AMEND
             CL.SETTLE 2 extra s cart 1 1
             +{later}
             CL.REFUND 2 extra s cart => [0, ok]
             CL.HOLDS extra ID cart => [cart, settled, 0, 86400000]"
        ));
    }
}
