use super::*;
use crate::simulation::testing::{NOW, any_i64, seeded};
use num_bigint::BigInt;
use proptest::prelude::*;

type Reply = [i128; 5];

/// The reply, and the stored time after the call.
fn call(stored: u64, now: u64, [burst, count, period, quantity]: [i64; 4]) -> Option<(Reply, u64)> {
    let throttle = Throttle::new(burst, count, period, quantity).ok()?;
    let made = throttle.decide(Time(stored), Time(now)).ok()?;
    let retry = made.retry_after_s.map_or(-1, i128::from);
    let (limit, remaining) = (made.limit.into(), made.remaining.into());
    let reply = [made.limited.into(), limit, remaining, retry, made.reset_after_s.into()];
    Some((reply, made.arrival.map_or(stored, Time::ns)))
}

/// The documented formulas, in integers that can't overflow.
fn model(
    stored: u64,
    now: u64,
    [burst, count, period, quantity]: [i64; 4],
) -> Option<(Reply, u64)> {
    if burst < -1 || count < 1 || period < 1 {
        return None;
    }
    let (zero, second, now_ns) = (BigInt::ZERO, BigInt::from(NS_PER_S), BigInt::from(now));
    let interval = Some(period * &second / count).filter(|interval| *interval > zero)?;
    let limit = BigInt::from(burst) + 1;
    let base = BigInt::from(stored.max(now));
    let new = (&base + &interval * quantity).max(now_ns.clone());
    let excess: BigInt = &new - &interval * &limit - &now_ns;
    let allowed = quantity < 0 || excess <= zero;
    let after = if allowed { new } else { base.clone() };
    let left = &after - &now_ns;
    let remaining: BigInt = (&interval * &limit - &left) / &interval;
    let futile = allowed || BigInt::from(quantity) > limit;
    let retry = if futile { (-1).into() } else { (excess + &second - 1) / &second };
    let reset = &left / &second + u8::from(&left % &second >= NS_PER_MS.into());
    let reply = [u8::from(!allowed).into(), limit, remaining.max(zero), retry, reset];
    let stored = if after == base { stored } else { after.try_into().ok()? };
    Some((reply.map(|number| number.try_into().unwrap()), stored))
}

#[test]
fn worked_cases() {
    let mut checked = 0;
    for block in include_str!("cases.txt").split("\n\n") {
        let mut stored = 0;
        for (arguments, expected) in block
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once(" => "))
        {
            let mut words = arguments.split(' ').map(|word| word.parse().unwrap());
            let reply;
            (reply, stored) =
                call(stored, NOW.ns(), [(); 4].map(|()| words.next().unwrap_or(1))).unwrap();
            assert_eq!(reply.map(|number| number.to_string()).join(" "), expected, "{arguments}");
            checked += 1;
        }
    }
    assert_eq!(checked, 19);
}

#[test]
fn a_wait_is_exact_to_the_nanosecond() {
    let (_, stored) = call(0, NOW.ns(), [0, 1, 3, 1]).unwrap();
    assert_eq!(call(stored, stored - 1, [0, 1, 3, 1]).unwrap().0, [1, 1, 0, 1, 0]);
    assert_eq!(call(stored, stored, [0, 1, 3, 1]).unwrap().0, [0, 1, 0, -1, 3]);
}

#[test]
fn a_peek_is_limited_while_the_debt_is_past_the_limit() {
    let (_, stored) = call(0, NOW.ns(), [9, 1, 1, 10]).unwrap();
    assert_eq!(call(stored, NOW.ns(), [0, 1, 1, 0]), Some(([1, 1, 0, 9, 10], stored)));
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn agrees_with_the_model_over_all_64_bits(
        arguments in [any_i64(), any_i64(), any_i64(), any_i64()],
        positive in any::<bool>(),
        ahead in any_i64(),
        now in prop_oneof![Just(NOW.ns()), any::<u64>()],
    ) {
        let [burst, count, period, quantity] = arguments;
        let sign = |value: i64| if positive { value.saturating_abs() } else { value };
        let arguments = [sign(burst), sign(count), sign(period), quantity];
        let stored = now.wrapping_add_signed(ahead);
        prop_assert_eq!(call(stored, now, arguments), model(stored, now, arguments));
    }
}
