use super::*;

fn canonical(text: &str) -> String {
    parse(text.as_bytes()).unwrap().limit.unwrap().to_string()
}

#[test]
fn spellings_come_to_one_form() {
    let forms: &[(&str, &[&str])] = &[
        ("gcra 10/1s", &["10r/s", "10 req/s", "10rps", "10 QPS", "10-S", "10 calls in 1 sec"]),
        ("gcra 100/1m", &["100 requests per minute", "100 a minute", "100rpm", "100 each min;"]),
        ("gcra 5/10s", &["5 every 10 seconds", "5 times in 10s"]),
        (
            "gcra 1000/1h",
            &["1000-H", "1,000/hour", "1_000/h", "1k an hour", "1K req/h", "1000 hourly"],
        ),
        ("gcra 1500/1m burst=10000", &["1.5k/min burst=10k", "1,500/m burst=10,000"]),
        ("gcra 1/2s", &["0.5/s", ".5 rps", "0.50/1s"]),
        ("gcra 3/2s burst=2", &["1.5/s", "1.5000/s"]),
        ("gcra 1/1500ms", &["1/1.5s", "1/1s500ms", "1/1,500ms"]),
        ("gcra 1/90m", &["1/1h30m", "1 per 1 hour 30 minutes", "1/1.5h"]),
        ("gcra 10/1h and gcra 100/1d", &["10/hour;100/day", "10/h,100/d", "10/h, AND 100 daily"]),
        ("gcra 20/5m burst=5 and gcra 10/1h", &["20/5m burst=5,10/h", "20/5m burst=5 and 10/h"]),
        ("gcra 9/1m and gcra 9/1m shadow and fixed 9/1m lockout=1s..1s", &[]),
        ("calendar 100/quarter", &["calendar 100 quarterly", "calendar 100/3 months"]),
        ("calendar 100/day tz=US/Eastern at=09:40", &["calendar 100/day at=9:40 tz=us/eastern"]),
        ("calendar 9/day tz=+08:00 and gcra 100/1s", &["calendar 9/day tz=+8,100/s"]),
        ("total 1000", &["total 1,000", "total 1k"]),
        ("off shadow", &["unlimited shadow"]),
        ("off", &["unlimited", " Unlimited "]),
        ("total 1000000000000000", &["total unlimited"]),
        ("gcra 5/15m", &["5 attempts per 15 minutes", "5 Tries in 15m", "5/pt15m"]),
        ("gcra 100/1m burst=20", &["100/m, burst=20", "100/m; burst=20", "100/PT1M and burst=20"]),
        ("gcra 10/1s burst=20", &["10r/s burst=20 nodelay"]),
        ("gcra 1000000/1h", &["1e+06/h", "1E6/PT1H", "0.001e9 an hour"]),
        ("gcra 1/36h lockout=1m..1h", &["1/P1DT12H lockout=1m..PT1H"]),
        ("calendar 5/month", &["calendar 5/P1M"]),
        ("calendar 5/day", &["calendar 5/P1D"]),
        (
            "gcra 100/1m",
            &[
                "100/m",
                "100 / 60 s",
                "100 per Minute",
                " GCRA\t100/60000MS\n",
                "100/1 min",
                "100\u{a0}PER\u{a0}1 minutes",
                "+100/m burst=100",
            ],
        ),
        ("gcra 5/2s burst=20", &["5/2sec Burst = 20", "@a.b:c_d-1 5/2 seconds burst=20"]),
        ("gcra 0/1ms", &["0/ms", "0/1 millis", "0 per msec"]),
        ("gcra 1000000000000000/3653d", &[]),
        (
            "fixed 1/1w warmup=30s shadow",
            &["Fixed 1/7 days SHADOW warmup=30 secs", "fixed 1/wk warmup=30s shadow"],
        ),
        ("sliding 5/15m lockout=1m..1h", &["sliding 5/15min lockout = 1 min .. 1 hr slots=128"]),
        ("sliding 5/1d slots=2 lockout=1h..1h", &["sliding 5/day lockout=hour slots=2"]),
        (
            "calendar 9/month tz=Europe/Berlin day=31",
            &["calendar 9 per 1 Month day=31 TZ=europe/berlin"],
        ),
        ("calendar 9/day tz=+08:00", &["calendar 9/d tz=+8", "calendar 9/1d tz=+0800"]),
        ("calendar 9/minute tz=UTC", &["calendar 9/m tz=utc", "calendar 9/min tz=-00:00"]),
        ("calendar 9/year tz=-18:00", &["calendar 9/yr tz=-18"]),
        ("concurrent 3 shadow", &["Concurrent 03 shadow"]),
        ("total 7", &["TOTAL  7 "]),
    ];
    for (form, spellings) in forms {
        for text in spellings.iter().chain([form]) {
            assert_eq!(canonical(text), *form, "{text}");
        }
    }
    assert_eq!([canonical("Stock"), canonical("OFF")], ["stock", "off"]);
    let Named { name, limit, .. } = parse(b" @Api ").unwrap();
    assert_eq!(name, Name::parse(b"Api").ok());
    assert_eq!((name.unwrap().as_str(), limit), ("Api", None));
    assert!(parse(format!("{:512}", "1/s").as_bytes()).is_ok());
}

#[test]
fn each_error_names_the_word_at_fault() {
    let faults = [
        ("", "empty"),
        ("100", "'100' needs a period, as in 100/1m"),
        ("100 by minute", "not 'by'"),
        ("2000/month,30/second", "write 'calendar 2000/month'"),
        ("1 per 2 months", "as in 1/60d"),
        ("60,1", "write 60/1m"),
        ("1,5/s", "as in 1.5"),
        ("1.000/h", "write 1000 or 1"),
        ("1.125/h", "write 1125 or 1.1250"),
        ("1M/day", "1,000,000/1d"),
        ("1.5M/day", "as in 1,500,000/1d"),
        ("2 million tokens per hour", "as in 2,000,000/1h"),
        ("10, 10 s", "as in 10/10s"),
        ("3/lifetime", "'total 3'"),
        ("3 times ever", "'total 3'"),
        ("5/P1M", "'calendar 5/month'"),
        ("1e16/h", "from 0 to"),
        ("fixed 0.5/s", "write 'fixed 1/2s'"),
        ("sliding 2.5/m", "write 'sliding 5/2m'"),
        ("0.000000001/d", "round the count"),
        ("10/s burst=5,100/m", "put 'and' between rules"),
        ("10/s 100/m", "'and' joins rules"),
        ("10/s and", "missing after 'and'"),
        ("10/s, brust=5", "an option follows its rule after a space"),
        ("10/s and 20/1000ms", "keep the tighter one"),
        ("10/s and total 5", "CL.MTAKE"),
        ("off, 10/s", "stands alone"),
        ("1/s lockout=1s, 1/m lockout=1s", "only one rule may have lockout"),
        ("1/1s,1/2s,1/3s,1/4s,1/5s,1/6s", "at most 5 rules"),
        ("calendar 1/hour at=00:30", "a day or longer"),
        ("calendar 1/day at=24:00", "'24:00'"),
        ("100/", "missing"),
        ("100/60", "'60' needs a unit"),
        ("100/60 burst=5", "'60' needs a unit"),
        ("100/2 fortnights", "not 'fortnights'"),
        ("100/month", "'calendar 100/month'"),
        ("100/30s1m", "'1m' is no option"),
        ("100/1.5ms", "'1.5ms' must come to a whole number of milliseconds"),
        ("100/mss", "'mss'"),
        ("100/0s", "'0s' must be from 1 ms to 10 years"),
        ("100/3654d", "'3654d'"),
        ("100/99999999999999999999w", "10 years"),
        ("-1/m", "'-1'"),
        ("1000000000000001/m", "'1000000000000001'"),
        ("leaky 100/m", "'leaky' is no rule"),
        ("total 5/1m", "'5/1m'"),
        ("stock 5", "CL.STOCK"),
        ("stock shadow", "'shadow' is for every rule but stock"),
        ("100/m brust=5", "'brust=5' is no option"),
        ("100/m =5", "'=5' is no option"),
        ("100/m burst", "'burst' must be written as in burst=20"),
        ("100/m shadow=yes", "'shadow=yes'"),
        ("100/m burst=x", "'x'"),
        ("100/m burst=1 BURST=2", "'BURST' is given twice"),
        ("fixed 100/m burst=5", "'burst' is for gcra"),
        ("sliding 1/m slots=1", "'1'"),
        ("sliding 1/m slots=4097", "'4097'"),
        ("total 5 lockout=1m", "'lockout'"),
        ("1/m lockout=1h..1m", "'1m' must be at least"),
        ("1/m lockout=60", "lockout: '60' needs a unit"),
        ("calendar 1/day warmup=1s", "'warmup'"),
        ("calendar 1/2d", "'2d'"),
        ("calendar 1/s", "'s'"),
        ("calendar 1/week day=2", "'day' is for calendar COUNT/month"),
        ("calendar 1/month day=32", "'32'"),
        ("calendar 1/day tz=Mars/Olympus", "'Mars/Olympus'"),
        ("calendar 1/day tz=+18:01", "'+18:01'"),
        ("calendar 1/day tz=+8:60", "'+8:60'"),
        ("calendar 1/day tz=+8:5", "'+8:5'"),
        ("@ 1/m", "'@'"),
        ("@a/b 1/m", "'@a/b'"),
        ("@api shadow", "'shadow' is no rule"),
    ];
    for (text, words) in faults {
        let error = parse(text.as_bytes()).unwrap_err().to_string();
        let (_, fault) = error.split_once("': ").unwrap();
        assert!(fault.contains(words), "{text}: {error}");
    }
    for text in [&b"1/\xff"[..], &[b' '; 513], format!("@{} 1/s", "n".repeat(65)).as_bytes()] {
        assert!(parse(text).is_err());
    }
}

#[test]
fn valid_text_that_is_seldom_meant_is_pointed_out() {
    let oddities = |text: &str| parse(text.as_bytes()).unwrap().oddities;
    assert_eq!(oddities("calendar 100/1M"), [grammar::CAPITAL_M]);
    assert_eq!(oddities("5/s burst=0, 9 / M"), [grammar::CAPITAL_M, grammar::BURST_OF_ZERO]);
    for text in ["100/1m", "100/Min", "0/1h", "1000-M", "calendar 1/day tz=Europe/Madrid"] {
        assert_eq!(oddities(text), [""; 0], "{text}");
    }
}
