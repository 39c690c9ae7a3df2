//! The verdicts of a replay, and its views.

use crate::servers::{START_MS, Server};
use crate::support::{Input, NO_SERVER, Terminal, replay, run};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[test]
fn a_replay_gives_the_verdicts_that_a_server_gave() {
    let limits = [
        "20/10s burst=8",
        "fixed 30/20s",
        "sliding 25/15s lockout=5s..40s",
        "calendar 60/minute",
        "5/s and fixed 90/m",
        "total 200",
        "fixed 40/20s and 3/s shadow",
    ];
    let (server, mut client) = Server::with_stopped_clock();
    let (mut random, mut after_ms) = (fastrand::Rng::with_seed(27), 0);
    let (mut lines, mut verdicts) = (Vec::new(), Vec::new());
    for _ in 0..2_000 {
        after_ms += random.i64(1..200);
        let (caller, cost) =
            (format!("u{}", random.u32(..12).min(random.u32(..40))), random.u32(..10));
        server.set_clock(after_ms);
        let takes = limits.iter().enumerate();
        let takes =
            takes.map(|(place, limit)| format!("CL.TAKE {place}:{caller} '{limit}' COST {cost}"));
        verdicts.push((after_ms, caller.clone(), client.pipeline(takes)));
        lines.push(format!("{},{caller},{cost}\n", START_MS + after_ms));
    }
    lines.chunks_mut(20).for_each(|nearby| random.shuffle(nearby));
    let log = Input::of(format!("at,user,tokens\n{}", lines.concat()));
    let options = limits.map(|limit| format!("--limit '{limit}'")).join(" ");
    let fields = "--time at --key user --cost tokens";
    let done = run(NO_SERVER, &format!("replay {log} {fields} {options} -n 100 --json"));
    assert_eq!(done.err, "");

    for (place, limit) in limits.iter().enumerate() {
        let (mut by_caller, mut by_second) = (BTreeMap::new(), BTreeMap::new());
        for (after_ms, caller, _) in verdicts.iter().filter(|it| !it.2[place].is_allowed()) {
            *by_caller.entry(json!(caller).to_string()).or_insert(0) += 1;
            *by_second.entry((START_MS + after_ms / 1_000 * 1_000).to_string()).or_insert(0) += 1;
        }
        let refusals = |list: &Value, name: &str| -> BTreeMap<_, _> {
            let rows = list.as_array().unwrap().iter().filter(|row| row["refused"] != 0);
            rows.map(|row| (row[name].to_string(), row["refused"].as_u64().unwrap())).collect()
        };
        let (row, refused) = (&done.json()[place], by_caller.values().sum::<u64>());
        let shadowed = verdicts.iter().filter(|it| it.2[place].reason() == "shadow").count();
        assert!((100..1_900).contains(&refused), "{limit} refused {refused}");
        assert_eq!(
            json!([
                row["limit"],
                row["calls"],
                row["refused"],
                row["callers_refused"],
                row["shadowed"]
            ]),
            json!([limit, 2_000, refused, by_caller.len(), shadowed])
        );
        assert_eq!(refusals(&row["hardest_hit"], "key"), by_caller, "{limit}");
        assert_eq!(refusals(&row["timeline"], "at_ms"), by_second, "{limit}");
    }
}

const LOG: &str = "time,key\n1800000000.5,a\n1800000001,a\n1800000002,a\n\
    1800003000,<b>\x1b[2J\n1800003001,<b>\x1b[2J\n1800003002,c\n";

#[test]
fn the_view_has_the_limits_side_by_side() {
    let lines = replay(LOG, "--limit 1/h --limit 2/h --limit off --tz Asia/Tokyo").lines();
    let wanted = [
        "6 calls from 3 callers",
        "2027-01-15 17:00:00 JST to 2027-01-15 17:50:02 JST",
        "",
        "LIMIT REFUSED OF CALLS CALLERS REFUSED OF CALLERS",
        "1/h 3 50.0% 2 66.7%",
        "2/h 1 16.7% 1 33.3%",
        "off 0 0% 0 0%",
        "",
        "1/h 2/h",
        "REFUSED HIT HARDEST REFUSED HIT HARDEST",
        "2 a 1 a",
        r"1 <b>\x1b[2J",
        "",
        "Calls per 1m",
        "3 │█ █",
        "│█ █",
        "│█ █",
        "Refused per 1m by 1/h",
        "2 │█",
        "│█ ▄",
        "│█ █",
    ];
    assert_eq!(lines[..wanted.len()], wanted);
    assert_eq!(lines.last().unwrap(), "17:00 17:51");
}

#[test]
fn the_plot_has_a_panel_for_each_limit_and_never_replaces_the_log() {
    let (log, plot) = (Input::of(LOG), Input::of(""));
    let draw =
        |plot: &str| run(NO_SERVER, &format!("replay {log} --limit 1/h --limit off --plot {plot}"));
    assert_eq!(draw(&plot.to_string()).code, 0);
    let svg = std::fs::read_to_string(plot.to_string()).unwrap();
    assert!(svg.starts_with("<svg ") && svg.ends_with("</svg>\n") && !svg.contains("NaN"), "{svg}");
    for words in ["Refuses 3 calls (50.0%) from 2 callers.", "Refuses 0 calls (0%)", "08:30"] {
        assert!(svg.contains(words), "{words}: {svg}");
    }
    draw(&log.to_string()).failed_with("names the log itself");
    draw("/dev/null/plot.svg").failed_with("folder doesn't exist");
    assert_eq!(std::fs::read_to_string(log.to_string()).unwrap(), LOG);
}

#[test]
fn a_limit_that_a_log_cannot_judge_is_an_error_or_a_warning() {
    replay(LOG, "--limit 100/60").failed_with("'60' needs a unit");
    replay(LOG, "--limit @api").failed_with("only a name");
    replay(LOG, "--limit 'concurrent 3'").failed_with("when units were held");
    assert!(replay(LOG, "--limit 100/1M").err.contains("M means a minute"));

    let every = |seconds: u64| -> String {
        (0..9)
            .fold("time,key\n".into(), |log, n| format!("{log}{},a\n", 1_800_000_000 + n * seconds))
    };
    for (log, limit, is_coarse) in [
        (every(1), "10/s", true),
        (every(1), "600/m burst=5", true),
        (every(1), "600/m", false),
        (every(60), "fixed 600/m", true),
        (LOG.into(), "10/s", false),
    ] {
        let done = replay(log, &format!("--limit '{limit}'"));
        assert_eq!(
            (done.code, done.err.contains("too coarse")),
            (0, is_coarse),
            "{limit}: {done:?}"
        );
    }
}

#[test]
fn a_line_far_out_of_order_is_a_warning_and_many_are_an_error() {
    let log = |seconds: &mut dyn Iterator<Item = u64>| {
        "time,key\n".to_owned()
            + &seconds.map(|n| format!("{},a\n", 1_800_000_000 + n)).collect::<String>()
    };
    let one_late = replay(log(&mut (1..=100_000).chain([0])), "--limit 1/h --json");
    assert!(one_late.err.contains("1 call came more than 50,000 lines late"), "{}", one_late.err);
    assert_eq!(one_late.json()[0]["calls"], 100_001);
    replay(log(&mut (0..103_000).rev()), "--limit 1/h").failed_with("oldest first");
}

#[test]
fn a_terminal_shows_progress() {
    let log = Input::of(LOG);
    let mut terminal = Terminal::start(NO_SERVER, &format!("replay {log} --limit 1/h"));
    assert!(terminal.read_until("6 calls from").contains("Replaying"));
}
