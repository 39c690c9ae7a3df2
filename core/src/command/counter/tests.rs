use super::Number;
use super::step::{Direction, Step};
use crate::command::Outcome;
use crate::simulation::testing::NOW;
use crate::simulation::testing::{any_i64, seeded};
use crate::{Reason, StoredKey, Value};
use num_bigint::BigInt;
use proptest::option::of;
use proptest::prelude::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    stored: Option<i64>,
    up: bool,
    size: i64,
    bound: i64,
    saturate: bool,
    init: Option<i64>,
    if_equal: Option<i64>,
}

/// Runs the case with every number passed through `widen`.
fn run<N: Number + ToString>(case: Case, widen: impl Fn(i64) -> N) -> (Reason, BigInt, BigInt) {
    let step = Step {
        direction: if case.up { Direction::Up } else { Direction::Down },
        size: widen(case.size),
        bound: Some(widen(case.bound)),
        saturate: case.saturate,
        init: case.init.map(&widen),
        if_equal: case.if_equal.map(&widen),
        ttl_ms: None,
    };
    let header = case.stored.map(|value| widen(value).to_string().into_bytes());
    let outcome = step.decide(&&StoredKey { header, ..StoredKey::default() }, NOW, true).unwrap();
    let big = |number: Value| number.to_string().parse().unwrap();
    (outcome.reason, big(outcome.value), big(outcome.applied))
}

/// Aims at the target and clamps, where the code measures the room first.
fn model(case: Case) -> (Reason, BigInt, BigInt) {
    let Some(start) = case.stored.or(case.init) else {
        return (Reason::Missing, 0.into(), 0.into());
    };
    let refused = |reason| (reason, start.into(), 0.into());
    if case.if_equal.is_some_and(|expected| expected != start) {
        return refused(Reason::Mismatch);
    }
    let sign = if case.up { 1 } else { -1 };
    let (from, bound): (BigInt, BigInt) =
        (BigInt::from(start) * sign, BigInt::from(case.bound) * sign);
    let target: BigInt = &from + case.size;
    let reached = target.clone().min(bound).max(from.clone());
    match () {
        () if reached == target => (Reason::Ok, target * sign, case.size.into()),
        () if case.saturate && reached != from => {
            (Reason::Partial, &reached * sign, reached - from)
        }
        () => refused(Reason::Limited),
    }
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn every_option_mix_agrees_with_the_model(
        (stored, init, if_equal) in (of(any_i64()), of(any_i64()), of(any_i64())),
        (size, bound) in (any_i64(), any_i64()),
        (up, saturate, matching) in any::<(bool, bool, bool)>(),
    ) {
        let if_equal = if_equal.and_then(|other| if matching { stored.or(init) } else { Some(other) });
        let case = Case { stored, up, size: size.saturating_abs(), bound, saturate, init, if_equal };
        let (reason, value, applied) = model(case);
        prop_assert!(i64::try_from(&value).is_ok());
        prop_assert_eq!(run(case, i128::from), (reason, value.clone(), applied.clone()));
        let scale = BigInt::from(10).pow(40);
        prop_assert_eq!(run(case, |n| n * &scale), (reason, value * &scale, applied * &scale));
    }
}

#[test]
fn big_numbers_stop_at_4000_digits() {
    let nines = "9".repeat(4_000);
    let largest = BigInt::stored(Some(nines.as_bytes())).unwrap().unwrap();
    assert_eq!(BigInt::stored(Some(format!("-{nines}").as_bytes())), Ok(Some(-&largest)));
    assert_eq!((-&largest).to_value(), Ok(format!("-{nines}").into()));
    assert!((largest + 1u8).to_value().is_err());
    for text in [format!("{nines}9"), "1_0".into(), "+-1".into(), "-".into(), String::new()] {
        assert_eq!(BigInt::parse(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn only_narrow_numbers_reply_as_integers_and_statistics_saturate() {
    fn up_by<N: Number>(size: N) -> (Value, Outcome) {
        let (direction, init) = (Direction::Up, Some(N::ZERO));
        let step = Step {
            direction,
            size,
            bound: N::MAX,
            saturate: false,
            init,
            if_equal: None,
            ttl_ms: None,
        };
        let counted = step.decide(&&StoredKey::default(), NOW, true).unwrap();
        (counted.value.clone(), counted.outcome())
    }
    let narrow = i128::parse(b"9223372036854775807").unwrap();
    assert_eq!(up_by(narrow), (Value::Integer(i64::MAX), Outcome::Allowed(i64::MAX as u64)));
    assert_eq!(i128::parse(b"9223372036854775808"), None);
    assert_eq!(up_by(BigInt::from(7)), ("7".into(), Outcome::Allowed(7)));
    assert_eq!(up_by(BigInt::from(7).pow(40)).1, Outcome::Allowed(u64::MAX));
}
