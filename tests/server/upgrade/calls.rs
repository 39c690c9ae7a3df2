//! Seeded streams of every released command and rule.

use fastrand::Rng;

pub const LIMITS: [&str; 18] = [
    "5/1m",
    "7/10s burst=3",
    "2/1s burst=9 lockout=5s..1m",
    "4/1m shadow",
    "fixed 6/1m",
    "fixed 3/20s lockout=30s",
    "fixed 3/1m shadow",
    "sliding 8/1m",
    "sliding 30/1m slots=4",
    "sliding 3/15s lockout=10s..40s",
    "calendar 9/minute tz=Asia/Kolkata",
    "calendar 40/month day=15",
    "total 40",
    "total 9 shadow",
    "concurrent 4",
    "stock",
    "off",
    "@plan",
];

pub struct Call {
    pub line: String,
    /// The indexes in [`LIMITS`] of the limit keys that it names.
    pub keys: Vec<usize>,
}

pub fn key(index: usize) -> String {
    format!("limit{index}")
}

/// Each key stays under one limit, since the first release changed limits in another way.
pub fn any_of_first_release(random: &mut Rng) -> Call {
    let first = random.usize(..LIMITS.len());
    let second = (first + random.usize(1..LIMITS.len())) % LIMITS.len();
    let (one, other, limit, other_limit) = (key(first), key(second), LIMITS[first], LIMITS[second]);
    let (id, n, m) = (format!("id{}", random.u8(..6)), random.u8(..5), random.u8(..4));
    let mut pick =
        |choices: &[&str]| random.choice(choices).unwrap().replace("ID", &format!("ID {id}"));
    let ticket = pick(&[
        "",
        "",
        // By default, an order of stock now keeps its id for longer.
        "ID KEEP 5m",
        "ID KEEP 0",
        "ID HOLD 5s KEEP 5m",
        "ID HOLD 30s KEEP 10s",
        "ID HOLD 2m KEEP 1s",
    ]);
    let mode = pick(&["", "", "", "PARTIAL", "FORCE", "MAXWAIT 40s"]);
    let step =
        pick(&["", "MAX 20", "MAX 9 SATURATE", "XX", "INIT 5 EX 30", "IFEQ 3", "BIG PX 9000"]);
    let (force, number) = (pick(&["", "", "", "FORCE"]), pick(&["0", "1", "2"]));
    let stock = LIMITS.iter().position(|limit| *limit == "stock").unwrap();
    let both = format!("2 {one} {other}");
    let claims = format!("'{limit}' {n} '{other_limit}' {m}");
    let (line, keys) = match random.u8(..40) {
        0..14 => (format!("TAKE {one} '{limit}' COST {n} {mode} {ticket}"), vec![first]),
        14..17 => (format!("PEEK {one} '{limit}' COST {n}"), vec![first]),
        17..20 => (format!("MTAKE {both} {claims} {force} {ticket}"), vec![first, second]),
        20 => (format!("MPEEK {both} {claims}"), vec![first, second]),
        21..24 => (format!("SETTLE 1 {one} {id} {n}"), vec![first]),
        24 => (format!("SETTLE {both} {id} {n} {m}"), vec![first, second]),
        25 | 26 => (format!("RELEASE {both} {id}"), vec![first, second]),
        27 => (format!("RENEW 1 {one} {id} 20s"), vec![first]),
        28 | 29 => (format!("INFO {one}"), vec![first]),
        30 => (
            format!("STOCK {} SET {} {}", key(stock), 3 * n, ["", "NX"][usize::from(m == 0)]),
            vec![stock],
        ),
        31 => (format!("STOCK {} ADD {} ID van-{id}", key(stock), i16::from(n) - 2), vec![stock]),
        32..35 => (format!("THROTTLE throttle{number} 4 3 20 {}", i16::from(n) - 1), vec![]),
        35 | 36 => (format!("INCR counter{number} {n} {step}"), vec![]),
        37 => (format!("DECR counter{number} {n} {}", step.replace("MAX", "MIN")), vec![]),
        38 => (format!("MINCR 2 counter0 counter1 -{n} 0 {m} 30"), vec![]),
        _ => (
            ["STATS", "POLICY GET plan", "POLICY LIST", "INFO counter0", "TOP 0"][usize::from(n)]
                .into(),
            vec![],
        ),
    };
    Call { line: format!("CL.{line}"), keys }
}

const LATER_LIMITS: [&str; 8] = [
    "9/1m and fixed 12/2m",
    "9/1m and 3/1m shadow",
    "fixed 9/1m lockout=2s..9s shadow and sliding 5/10s",
    "9/1m and sliding 5/10s and calendar 30/hour",
    "fixed 2/1m",
    "fixed 20/1m",
    "total 0",
    "3/1m",
];

/// Also the commands of the last release, changes of limit, and keys with many ids.
pub fn any(random: &mut Rng) -> Call {
    let first = random.usize(..LIMITS.len());
    let (one, keys) = (key(first), vec![first]);
    let limit = random.choice(LIMITS.iter().chain(&LATER_LIMITS).collect::<Vec<_>>()).unwrap();
    let (id, n, seconds) = (format!("id{}", random.u8(..6)), random.u8(..5), random.u8(1..20));
    let line = match random.u8(..60) {
        0..6 => format!("TAKE {one} '{limit}' COST {n} DETAIL"),
        6 | 7 => format!("TAKE {one} '{limit}' COST {n} ID {id} HOLD {seconds}s KEEP 20s DETAIL"),
        8 => format!("MPEEK 1 {one} '{limit}' {n} DETAIL"),
        9..16 => {
            let (crowded, id) = (first % 3 + 12, random.u8(..));
            let line = format!(
                "CL.TAKE {} '{}' COST {} ID {id} HOLD {seconds}s KEEP 9s",
                key(crowded),
                LIMITS[crowded],
                n / 4
            );
            return Call { line, keys: vec![crowded] };
        }
        16 | 17 => format!("REFUND 1 {one} {id} {}", n / 2),
        18 => format!("SUSPEND {one} {}", 100 * u32::from(seconds)),
        19 => format!("RESUME {one}"),
        // The last release has no plans.
        20 if !limit.starts_with('@') => format!("OVERRIDE {one} SET '{limit}' FOR {seconds}s"),
        20 | 21 => format!("OVERRIDE {one} DEL"),
        22..25 => format!("CREDIT {one} '{limit}' {} ID credit{seconds} KEEP 5s", i16::from(n) - 1),
        25 => format!("RESET {one}"),
        26 => {
            format!("HOLDS {one} {}", if n < 2 { format!("ID {id}") } else { format!("COUNT {n}") })
        }
        27 => {
            return Call {
                line: format!("{} {one} {seconds}", ["EXPIRE", "DEL"][usize::from(n % 2)]),
                keys,
            };
        }
        _ => return any_of_first_release(random),
    };
    Call { line: format!("CL.{line}"), keys }
}
