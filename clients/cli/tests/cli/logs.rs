//! Logs as people have them. Each has the same four calls, of which `1/m` refuses the second.

use crate::support::{Run, replay};
use serde_json::json;

const CSV: &str =
    "time,key\n1800000000,192.0.2.1\n1800000059,192.0.2.1\n1800000060,192.0.2.1\n1800000060,::1\n";
const ACCESS: &str = r#"192.0.2.1 - - [15/Jan/2027:08:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl [1]"
shop.example:443 192.0.2.1 - ann [x] [15/Jan/2027:10:00:59 +0200] "GET /a,b HTTP/1.1" 200 5
::1 - - [15/Jan/2027:08:01:00 +0000] "\x16\x03" 400 0
192.0.2.1, 10.0.0.1 - - [2027-01-15T08:01:00+00:00] "GET / HTTP/1.1" 200 5"#;
const JSON: &str = r#"{"ts": 1800000000.0, "request": {"time": 0, "ip": "192.0.2.1"}, "n": 1}
{"request": {"ip": "192.0.2.\u0031"}, "ts": "2027-01-15T08:00:59Z", "n": "1"}
{"t\u0073": 1800000060000, "request.ip": "192.0.2.1", "n": 1.0}
{"ts": "1800000060", "Request": {"IP": "::1"}, "n": 1, "tags": [{"ip": 1}]}"#;

#[track_caller]
fn read(log: impl AsRef<[u8]>, options: &str, unreadable_lines: u64) -> Run {
    let done = replay(log, &format!("--limit 1/m --json {options}"));
    let row = &done.json()[0];
    assert_eq!(
        json!([row["calls"], row["callers"], row["hardest_hit"], row["unreadable_lines"]]),
        json!([4, 2, [{ "key": "192.0.2.1", "refused": 1 }], unreadable_lines]),
        "{}",
        done.err
    );
    assert_eq!(
        row["timeline"][59],
        json!({ "at_ms": 1_800_000_059_000_u64, "calls": 1, "refused": 1 })
    );
    done
}

#[test]
fn every_format_is_read_however_it_was_saved() {
    for (log, options) in [(CSV, ""), (ACCESS, ""), (JSON, "--key request.ip --cost n")] {
        let utf16 = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            log.into(),
            format!("\u{feff}{log}"),
            log.replace('\n', "\r\n"),
            format!("\n{}", log.replace('\n', "\n\n \r\n")),
        ];
        for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(read(saved, options, 0).err, "");
        }
    }
}

/// The four calls, each in a line like `pattern`.
fn log_like(pattern: &str) -> String {
    let calls =
        [("192.0.2.1", "00:00"), ("192.0.2.1", "00:59"), ("192.0.2.1", "01:00"), ("::1", "01:00")];
    let lines = calls.iter().zip(50_001..).map(|((caller, time), port)| {
        pattern.replace("CALLER", caller).replace("TIME", time).replace("PORT", &port.to_string())
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_logs_of_proxies_and_containers_give_their_callers() {
    let nginx = r#"- - [15/Jan/2027:08:TIME +0000] "GET / HTTP/1.1" 200 5 "-" "curl""#;
    for (pattern, options) in [
        (r#"Jan 15 08:TIME 10.0.0.9 haproxy[7]: CALLER:PORT [15/Jan/2027:08:TIME.000] web api/a 0/0/1/2/3 200 "GET /""#.into(), ""),
        (format!("web-1  | CALLER {nginx}"), ""),
        (format!("2027-01-15T08:TIME.123456789Z CALLER {nginx}"), ""),
        (format!(r#"10.0.0.1 {nginx} "198.51.100.7, CALLER""#), "--key x-forwarded-for"),
        (r#"[2027-01-15T08:TIME.000Z] "GET / HTTP/2" 200 - 0 5 2 1 "CALLER" "curl" "id" "shop" "10.0.0.2:80""#.into(), ""),
        (r#"{"ts": "2027-01-15T08:TIMEZ", "key": "CALLER:PORT"}"#.into(), ""),
    ] {
        read(log_like(&pattern), options, 0);
    }
    for (pattern, options, words) in [
        (
            "Jan 15 08:TIME lb haproxy[7]: unix:1 [15/Jan/2027:08:TIME.000] web".into(),
            "",
            "no address",
        ),
        (format!("10.0.0.1 {nginx}"), "--key x-forwarded-for", "no X-Forwarded-For"),
        (
            r#"[2027-01-15T08:TIME.000Z] "GET / HTTP/2" 200 - 0 5 2 1 "-" "curl""#.into(),
            "",
            "no X-Forwarded-For",
        ),
    ] {
        replay(log_like(&pattern), &format!("--limit 1/m {options}")).failed_with(words);
    }
    let by_name =
        replay(log_like(&format!("web-1  | host-PORT.example {nginx}")), "--limit 1/m --json");
    assert_eq!(by_name.json()[0]["callers"], 4);
}

#[test]
fn csv_is_read_however_it_was_written() {
    for separator in [";", "\t", "|", " , "] {
        read(CSV.replace(',', separator), "", 0);
    }
    read(format!("{CSV},\ntime,key"), "", 0);
    read(format!("Calls, by user\n{CSV}"), "", 1);
    let quoted = "Note;\"Client IP\";When\n\"a;\n\nb\"\"\";192.0.2.1;2027-01-15 09:00:00\n;::1;15.01.2027 09:01:00;\n\
        5\" disk; \"192.0.2.1\";2027-01-15T08:00:59Z\n;192.0.2.1;1800000060,5";
    read(quoted, "--time when --key 'client ip' --tz Europe/Paris", 0);
}

#[test]
fn unreadable_lines_are_counted_and_the_first_is_shown() {
    let bad = format!(
        "\nsoon\x1b[2J,a\n1800000000,\n1800000000\n1800000000,a,b\n{}\n1800000000,\"a\n1,b\n",
        "x".repeat(3 << 20)
    );
    let err = read(format!("{CSV}{bad}"), "", 7).err;
    assert!(err.starts_with(r"Warning: 7 lines could not be read. The first is line 7, since 'soon\x1b[2J' is no time"), "{err}");
    read(format!("00 +0000] \"GET /\"\n{ACCESS}\n192.0.2.1 - - [15/Jan/20"), "", 2);
    read(format!("{JSON}\n{{\"ts\": 1, \"request\": null}}\n{{\"ts\"\n[]"), "--key request.ip", 3);
}

#[test]
fn a_log_with_no_readable_line_is_an_error_that_says_why() {
    let cases: [(&[u8], &str, &str); 10] = [
        (b"::1 - - [15/Jan/2027:08:00:00 +0000]\r::2", "", "carriage returns"),
        (b"", "", "has no calls"),
        (b"time,key\n", "", "has no calls"),
        (b"\x1f\x8b\x08\x00", "", "zcat"),
        (
            b"time,user\n1800000000,a\n",
            "",
            "no field 'key' (name the right one with --key): time,user",
        ),
        (CSV.as_bytes(), "--cost tokens", "no field 'tokens'"),
        (
            b"time,key\n01/02/2027 08:00:00,a\n",
            "",
            "line 2, since '01/02/2027 08:00:00' is no time",
        ),
        (b"time;key;n\n1800000000;a;1.000\n", "--cost n", "the cost '1.000'"),
        (JSON.as_bytes(), "--key request.ip --time when", "no field 'when'"),
        (ACCESS.as_bytes(), "--cost bytes", "read by address"),
    ];
    for (log, options, words) in cases {
        replay(log, &format!("--limit 1/m {options}")).failed_with(words);
    }
}
