//! One call of each kind, for the tests of what holds for every command.

/// Each rule that a plain take creates a key for. Nothing here runs out while a test does.
pub const RULES: [&str; 6] = [
    "gcra 2/1d",
    "fixed 2/1d",
    "sliding 2/1d",
    "calendar 2/year tz=Asia/Tokyo",
    "total 2",
    "sliding 2/1d lockout=1h..2d",
];

/// In this order each of them writes, and only to the key that it comes with.
pub fn writes() -> Vec<(String, String)> {
    let single = [
        ("throttle", "CL.THROTTLE throttle 1 1 86400"),
        ("throttle", "CL.THROTTLE throttle 1 1 86400"),
        ("refunded", "CL.THROTTLE refunded 1 1 86400"),
        ("refunded", "CL.THROTTLE refunded 1 1 86400 -1"),
        ("up", "CL.INCR up 9 EX 86400"),
        ("up", "CL.INCR up"),
        ("down", "CL.DECR down INIT 10"),
        ("down", "CL.MINCR 1 down -9 0 PX 86400000"),
        ("big", "CL.INCR big 123456789012345678901234567890 BIG"),
        ("stock", "CL.STOCK stock SET 1"),
        ("stock", "CL.TAKE stock stock ID a HOLD 1h"),
        ("stock", "CL.RENEW 1 stock a 2h"),
        ("stock", "CL.RELEASE 1 stock a"),
        ("stock", "CL.STOCK stock ADD 1 ID delivery"),
        ("stock", "CL.MTAKE 1 stock stock 2 ID b HOLD 1h"),
        ("slots", "CL.TAKE slots 'concurrent 1' ID a HOLD 1h"),
        ("slots", "CL.SETTLE 1 slots a 1"),
        ("slots", "CL.TAKE slots 'concurrent 1' ID b HOLD 2h"),
        ("brief", "CL.TAKE brief 'fixed 5/1d'"),
        ("brief", "CL.TAKE brief 'fixed 5/1d' ID a HOLD 1h KEEP 0"),
        ("brief", "CL.SETTLE 1 brief a 3"),
        ("cart", "CL.TAKE cart 'fixed 5/1d' ID a HOLD 1h AMEND"),
        ("cart", "CL.TAKE cart 'fixed 5/1d' COST 4 ID a HOLD 1h AMEND"),
        ("cart", "CL.MTAKE 1 cart 'fixed 5/1d' 3 ID a HOLD 2h AMEND"),
        ("changed", "CL.TAKE changed 5/1d ID a"),
        ("changed", "CL.TAKE changed 'total 5' ID b"),
        ("changed", "CL.REFUND 1 changed b"),
        ("plan", "CL.TAKE plan '9/1d and fixed 2/1d and 1/1d shadow' COST 2 DETAIL"),
        ("plan", "CL.CREDIT plan '9/1d and fixed 2/1d' 1 ID gift"),
        ("plan", "CL.TAKE plan '9/1d and fixed 2/1d' BLOCK 1s"),
        ("purse", "CL.CREDIT purse wallet 5 ID payment"),
        ("purse", "CL.TAKE purse wallet COST 3"),
        ("purse", "CL.GIVEBACK purse wallet 1"),
        ("purse", "CL.CREDIT purse wallet 5 EXPIRES 1d"),
        ("purse", "CL.DRAIN purse wallet LEAVE 4"),
        ("meter", "CL.TAKE meter 'calendar 9/year from=2026-03-15 rollover=9 history=3' LEAVE 1"),
        ("meter", "CL.OVERRIDE meter SET x2"),
        ("banned", "CL.OVERRIDE banned SET 5/1d FOR 1d"),
        ("banned", "CL.SUSPEND banned FOREVER"),
        ("banned", "CL.TAKE banned off FORCE"),
        ("banned", "CL.RESET banned"),
        ("pardoned", "CL.SUSPEND pardoned 1d"),
        ("pardoned", "CL.OVERRIDE pardoned SET off"),
        ("pardoned", "CL.RESUME pardoned"),
        ("pardoned", "CL.OVERRIDE pardoned DEL"),
    ];
    let takes = RULES.iter().enumerate().flat_map(|(index, rule)| {
        let take = |key: String, rest| (key.clone(), format!("CL.TAKE {key} '{rule}' {rest}"));
        [
            take(format!("rule{index}"), ""),
            take(format!("rule{index}"), ""),
            take(format!("held{index}"), "ID a"),
            take(format!("held{index}"), "ID b HOLD 1h"),
        ]
    });
    // So many ids make a sorted set of the key, and their release a string again.
    let crowd = |key: &'static str| {
        (0..18).map(move |n| {
            (key.into(), format!("CL.TAKE {key} 20/1d ID {n} HOLD {}h KEEP 0", n + 1))
        })
    };
    let thinning = (0..15).map(|n| ("thinned".into(), format!("CL.RELEASE 1 thinned {n}")));
    let lasting = [("crowd".into(), "CL.TAKE crowd 'total 19' COST 2".into())];
    let single = single.map(|(key, line)| (key.to_owned(), line.to_owned())).into_iter();
    single
        .chain(takes)
        .chain(crowd("crowd"))
        .chain(lasting)
        .chain(crowd("thinned"))
        .chain(thinning)
        .collect()
}

/// After [`writes`], each of these is refused.
pub fn refusals() -> Vec<String> {
    let single = [
        "CL.THROTTLE throttle 1 1 86400",
        "CL.THROTTLE none 1 1 86400 3",
        "CL.INCR up MAX 10",
        "CL.INCR up IFEQ 3",
        "CL.INCR none XX",
        "CL.DECR down SATURATE",
        "CL.DECR none EX 5",
        "CL.MINCR 3 up none down 1 none 1 none -1 0",
        "CL.TAKE stock stock",
        "CL.TAKE none stock ID a HOLD 1s",
        "CL.TAKE stock stock ID a HOLD 1h",
        "CL.TAKE slots 'concurrent 1' ID c HOLD 1h",
        "CL.TAKE none 5/1s COST 6",
        "CL.MTAKE 2 none stock 5/1s 1 stock 1",
        "CL.TAKE cart 'fixed 5/1d' COST 6 ID a HOLD 3h AMEND",
        "CL.MTAKE 2 cart none 'fixed 5/1d' 3 'total 0' rest",
        "CL.SETTLE 2 cart none a 1 rest",
        "CL.STOCK stock ADD -1",
        "CL.STOCK stock SET 9 NX",
        "CL.STOCK none ADD 1",
        "CL.SETTLE 2 stock none b 1 1",
        "CL.RELEASE 1 slots a",
        "CL.RENEW 2 slots none b 1h",
        "CL.REFUND 1 slots b",
        "CL.TAKE banned off",
        "CL.TAKE plan '9/1d and fixed 2/1d' BLOCK 1",
        "CL.CREDIT plan '9/1d and fixed 2/1d' -1",
        "CL.TAKE crowd 'total 19' ID new",
    ];
    let takes = RULES.iter().enumerate().flat_map(|(index, rule)| {
        [format!("CL.TAKE rule{index} '{rule}'"), format!("CL.TAKE held{index} '{rule}' ID c")]
    });
    single.map(str::to_owned).into_iter().chain(takes).collect()
}

/// After [`writes`], each of these succeeds and has nothing to write.
pub const LOOKS: [&str; 23] = [
    "CL.GIVEBACK none 5/1s 1",
    "CL.THROTTLE throttle 1 1 86400 0",
    "CL.THROTTLE none 1 1 86400 0",
    "CL.THROTTLE none 1 1 86400 -1",
    "CL.INCR up 0",
    "CL.PEEK rule0 'fixed 9/1h'",
    "CL.PEEK none 5/1s",
    "CL.MPEEK 2 stock slots stock 1 'concurrent 1' 1",
    "CL.INFO stock",
    "CL.HOLDS crowd",
    "CL.HOLDS stock ID b",
    "CL.REFUND 1 changed b",
    "CL.CREDIT plan '9/1d and fixed 2/1d' 1 ID gift",
    "CL.SUSPEND banned 1h",
    "CL.RESUME plan",
    "CL.OVERRIDE none DEL",
    "CL.RESET none",
    "CL.SHARE weir:policies DEL none",
    "CL.TAKE none 5/1s COST 0",
    "CL.TAKE none off",
    "CL.TAKE none '1/1d shadow' COST 2",
    "CL.TAKE stock stock COST 2 ID b HOLD 1h",
    "CL.SETTLE 1 slots a 1",
];

/// After [`writes`], each of these is an error, found only once a key is open.
pub const ERRORS: [&str; 15] = [
    "CL.TAKE purse 5/1s",
    "CL.THROTTLE rule0 1 1 1",
    "CL.INCR big",
    "CL.MINCR 2 up rule0 1 none 1 none",
    "CL.TAKE up 5/1s",
    "CL.TAKE stock 5/1s",
    "CL.MTAKE 2 none stock 5/1s 1 5/1s 1",
    "CL.SETTLE 2 held0 stock b 0 3",
    "CL.STOCK rule0 SET 5",
    "CL.REFUND 1 changed b 1",
    "CL.SUSPEND throttle 1h",
    "CL.OVERRIDE stock SET off",
    "CL.CREDIT rule0 2/1d 1",
    "CL.RESET slots",
    "CL.HOLDS up",
];

pub fn fill(client: &mut crate::harness::Client) {
    for (_, line) in writes() {
        let reply = client.ok(&line);
        assert!(!matches!(reply, crate::harness::Reply::List(_)) || reply.is_allowed(), "{line}");
    }
}
