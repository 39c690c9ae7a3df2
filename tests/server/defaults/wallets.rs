//! A wallet has what was paid in, less what was spent.

use super::play;

const SPELLINGS: [&str; 2] = ["'total 0'", "wallet"];

#[test]
fn a_wallet_that_is_all_held_outlasts_an_override_a_stray_limit_and_a_reset() {
    for wallet in SPELLINGS {
        play(&format!(
            "CL.CREDIT w {wallet} 1000
             CL.TAKE w {wallet} COST 1000 ID a HOLD 1h
             CL.OVERRIDE w SET 5/m FOR 1m !! neither supplies nor replaces a wallet
             CL.TAKE w 600/m !! in use as wallet and can't change to gcra
             CL.TAKE w off !! in use as wallet
             CL.TAKE w 'total 5' !! in use as wallet
             CL.CREDIT w 'fixed 5/h' 1 !! in use as wallet
             CL.STOCK w SET 5 !! in use as wallet
             CL.RESET w !! a wallet can't be reset
             CL.RELEASE 1 w a => [0, ok]
             PTTL w => -1
             +32d
             CL.PEEK w wallet => [0, 1000, 1000, 0, 0, 0, ok]
             CL.PEEK w 'total 0' => [0, 1000, 1000, 0, 0, 0, ok]"
        ));
    }
}

#[test]
fn neither_an_earlier_override_nor_a_policy_replaces_a_wallet() {
    for wallet in ["total 0", "wallet"] {
        play(&format!(
            "CL.OVERRIDE w SET 600/m
             CL.TAKE w 5/m COST 7
             CL.POLICY SET money off
             CL.CREDIT w '@money {wallet}' 10 => [0, 10, 10, ok]
             CL.TAKE w '@money {wallet}' COST 500 => [1, 10, 10, -1, 0, 0, never]
             CL.TAKE w '@money {wallet}' COST 4 DETAIL => [0, 10, 6, 0, -1, 4, ok, inline, [[{wallet}, 10, -1, 6, -1, -1]]]
             CL.TAKE w @money !! in use as wallet"
        ));
    }
}

#[test]
fn only_a_call_supplies_a_wallet() {
    play(
        "CL.OVERRIDE k SET wallet !! neither supplies nor replaces a wallet
         CL.POLICY SET api wallet !! a policy can't be a wallet
         CL.TAKE k 'wallet 5' !! CL.CREDIT puts the units there
         CL.TAKE k 'wallet shadow' !! not for 'wallet'
         CL.TAKE k 'wallet and 5/m' !! wallet can't join other rules
         CL.TAKE k wallet => [1, 0, 0, -1, 0, 0, never]
         EXISTS k => 0
         CL.TAKE k 5/m
         CL.CREDIT k wallet 10 !! in use as gcra and can't change to wallet",
    );
}

#[test]
fn a_debt_stays_until_a_credit_pays_it() {
    for wallet in SPELLINGS {
        play(&format!(
            "CL.TAKE w {wallet} COST 30 FORCE
             +400d
             CL.CREDIT w {wallet} 100 => [0, 100, 70, ok]"
        ));
    }
}

#[test]
fn a_trial_that_becomes_a_wallet_keeps_its_paid_credit() {
    play(
        "CL.CREDIT k 'total 5' 100
         CL.TAKE k 'total 5' COST 30
         CL.CREDIT k wallet 10 => [0, 115, 85, ok]",
    );
}

#[test]
fn a_total_of_nothing_that_shuts_a_credited_key_does_not_make_a_wallet_of_it() {
    play(
        "CL.POLICY SET trial 'total 0'
         CL.CREDIT k '@trial total 5' 10 => [0, 15, 15, ok]
         CL.TAKE k '@trial total 5' => [0, 10, 9, 0, -1, 1, ok]
         CL.POLICY DEL trial
         CL.TAKE k '@trial total 5' => [0, 15, 13, 0, -1, 1, ok]",
    );
}
