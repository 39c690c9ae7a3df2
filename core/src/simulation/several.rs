//! A limit of several rules against the same rules on a key each.

use super::World;
use super::auditor::{Kind, Promise, held};
use crate::command::take::{Decision, Mode, TakeOptions};
use crate::simulation::Ending;
use crate::simulation::testing::{NOW, each_seed};
use crate::time::Wait;
use std::cmp::Reverse;

#[test]
fn several_rules_answer_as_cl_mtake_does_on_separate_keys() {
    let mut limits_tried = 0;
    each_seed(1_500, |random| {
        let mut rules: Vec<_> = (0..random.usize(2..=5)).map(|_| Promise::any(random)).collect();
        rules.retain(|rule| rule.kind != Kind::Total && rule.capacity < 99);
        let options = |place| if place == 0 && random.bool() { "lockout=2s..9s" } else { "" };
        let mut texts: Vec<_> =
            rules.iter().zip((0..5).map(options)).map(|(rule, own)| rule.text(own)).collect();
        let apart: Vec<_> = texts.iter().map(|text| super::auditor::limit(text)).collect();
        if rules.len() < 2 || crate::limit::parse(texts.join(",").as_bytes()).is_err() {
            return;
        }
        limits_tried += 1;
        let (mut one, mut many) = (World::new(1, NOW), World::new(rules.len(), NOW));
        for _ in 0..80 {
            let pause_ns = random.choice(&rules).unwrap().any_pause_ns(random).min(9_000_000_000);
            one.pass_ns(pause_ns);
            many.pass_ns(pause_ns);
            let (id, cost) = ([random.u8(..12)], random.u64(..4));
            if random.u8(..5) == 0 {
                let actuals = [cost; 5];
                let ending = random
                    .choice([
                        Ending::Settle(actuals[..].into()),
                        Ending::Release,
                        Ending::Refund(actuals[..].into()),
                    ])
                    .unwrap();
                assert_eq!(one.end(&id, ending.clone()).ok(), many.end(&id, ending).ok());
                continue;
            }
            let terms = match random.u8(..8) {
                0 => TakeOptions::of(Mode::Force),
                1 => TakeOptions::of(Mode::Peek),
                2 | 3 => held(&id, 3_000, 3_000),
                _ => TakeOptions::of(Mode::Refuse),
            };
            random.shuffle(&mut texts);
            let together = super::auditor::limit(&texts.join(" and "));
            let asked: Vec<_> = apart.iter().map(|limit| (limit, cost)).collect();
            match (one.take(&[(&together, cost)], &terms), many.take(&asked, &terms)) {
                (Ok(said), Ok(each)) => assert_agree(&said[0], &each, &together.to_string()),
                (said, each) => assert_eq!(said.err(), each.err()),
            }
        }
    });
    assert!(limits_tried > 300);
}

fn assert_agree(said: &Decision, each: &[Decision], limit: &str) {
    let refusals = || each.iter().filter(|own| own.reason.refuses());
    let tightest = each
        .iter()
        .min_by_key(|own| (own.units.unwrap().1, Reverse(own.reset), own.units))
        .unwrap();
    let wait = refusals().map(|own| own.wait).max().unwrap_or(Wait::NONE);
    assert_eq!(said.reason.refuses(), refusals().count() > 0, "{limit}");
    assert!(each.iter().any(|own| own.reason == said.reason), "{limit}: {said:?} {each:?}");
    let expected = (tightest.units, tightest.reset, wait, each[0].granted);
    assert_eq!((said.units, said.reset, said.wait, said.granted), expected, "{limit}");
}
