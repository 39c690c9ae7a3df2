//! Files as people write and save them, and flags.

use crate::harness::{EXAMPLES, failed_start, program};
use std::fs;
use weir_harness::output;

/// What `--check` prints for a folder of these files, as an error if it fails.
fn check(files: &[(&str, &[u8])]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let done = program().args(["--check", "--config", "."]).current_dir(&folder).output().unwrap();
    let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if done.status.success() { Ok(out) } else { Err(err) }
}

#[test]
fn check_lists_each_rule_as_weir_understands_it() {
    assert_eq!(
        output(program().args(["--check", "--config", &format!("{EXAMPLES}/rules")])),
        "visitors: @visitors calendar 600/minute
login: @login sliding 5/15m lockout=1m..1h
visitors: @visitors gcra 600/1m
  match: every request
  except: path /health
  by: address
login: @login sliding 5/15m lockout=1m..1h
  match: method POST, and path /login
  by: address
api: @api gcra 10/1s and calendar 100000/month
  match: path /api/*
  by: secret:x-api-key
banned: @banned total 0
  match: address 198.51.100.0/24
  by: one count for all callers
"
    );
}

#[test]
fn check_gives_the_routes_and_keys_of_a_request() {
    let run = |rules: &str, request: &[&str]| {
        let mut command = program();
        command.args(["--config", &format!("{EXAMPLES}/{rules}"), "--check"]).args(request);
        command
    };
    assert_eq!(
        output(&mut run(
            "rules",
            &["post", "https://a.test/Login?b", "X-Forwarded-For: 192.0.2.1"]
        )),
        "visitors: takes 1 from the key visitors:192.0.2.1 under @visitors gcra 600/1m
login: takes 1 from the key login:192.0.2.1 under @login sliding 5/15m lockout=1m..1h
"
    );
    assert_eq!(output(&mut run("rules", &["GET", "a.test/health"])), "no route applies\n");
    assert!(output(&mut run("plans", &["GET", "/", "X-Plan: pro"])).starts_with("pro: "));
    for request in [&["/login"][..], &["/login", "POST"], &["GET", "/", "X-Plan=pro"]] {
        let fault = String::from_utf8(run("rules", request).output().unwrap().stderr).unwrap();
        assert!(fault.contains("write a method, a URL"), "{fault}");
    }
}

#[test]
fn large_and_generated_files_load() {
    let start = "name: generated\ndomain: d\ndescriptors:\n";
    let first = "- {key: k, rate_limit: &usual {unit: day, requests_per_unit: 5}}\n";
    let aliases = (1..=100).map(|it| format!("- {{key: k, value: v{it}, rate_limit: *usual}}\n"));
    let plain = (1..25_000).map(|it| {
        format!("- {{key: k, value: v{it}, rate_limit: {{unit: day, requests_per_unit: 5}}}}\n")
    });
    for (rest, count) in [(aliases.collect::<String>(), 101), (plain.collect(), 25_000)] {
        let text = format!("{start}{first}{rest}---\n");
        let files = [("a.yaml", text.as_bytes()), ("b.yaml", b"# None yet.\n")];
        assert_eq!(check(&files).unwrap().lines().count(), count);
    }
    let two_documents = format!("{start}{first}---\n{}{first}", start.replace(": d", ": e"));
    assert_eq!(check(&[("a.yaml", two_documents.as_bytes())]).unwrap().lines().count(), 2);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let text = "# café\nroutes:\n  - name: a\n    limit: 10 per Minute \n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = [
        text.into(),
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        format!("---\n{text}...\n"),
        r#"{"routes": [{"name": "a", "limit": "10/m"}]}"#.into(),
        "routes:\n- <<: {limit: 10/m}\n  name: a\n  except:".into(),
    ];
    for bytes in others.map(String::into_bytes).into_iter().chain([utf16]) {
        let listing = "a: @a gcra 10/1m\n  match: every request\n  by: one count for all callers\n";
        assert_eq!(check(&[("r.yaml", &bytes)]).unwrap(), listing);
    }
}

#[test]
fn a_folder_adds_up_its_yaml_files_and_skips_hidden_ones() {
    let of = |key| format!("domain: d\ndescriptors: [{{key: {key}, rate_limit: {{limit: 1/s}}}}]");
    let (a, b) = (of("a"), of("b"));
    let mut files = vec![("a.yaml", a.as_bytes()), ("more/b.YML", b.as_bytes())];
    files
        .extend([".a.yaml", "a.yaml~", "..data/a.yaml", "README"].map(|name| (name, a.as_bytes())));
    assert_eq!(check(&files).unwrap(), "d.a: gcra 1/1s\nd.b: gcra 1/1s\n");
    assert!(check(&files[2..]).unwrap_err().contains("no .yaml or .yml file"));
    files.push(("z.yaml", a.as_bytes()));
    assert!(
        check(&files).unwrap_err().contains(r#"z.yaml:2: the descriptor "d.a" is there twice"#)
    );
}

#[test]
fn a_fault_is_named_with_its_file_and_line() {
    let in_route = [
        ("{name: a, limit: 100/60}", "'60' needs a unit"),
        ("{name: a, limit: concurrent 5}", "never sees a request end"),
        ("{name: a, limit: '@plan'}", "needs a limit after it"),
        ("{name: a}", "limit"),
        ("{name: 'a:b', limit: 1/s}", "is not 1 to 64 letters"),
        ("{name: first, limit: 1/s}", "there twice"),
        ("{name: a, limit: 1/s, by: [cookie]}", "\"cookie\" is not address"),
        ("{name: a, limit: 1/s, cost: -1}", ""),
        ("{name: a, limit: 1/s, mach: {}}", "mach"),
        ("{name: a, limit: 1/s, except: {}}", "every request"),
        ("{name: a, limit: 1/s, match: {path: login}}", "starts with a slash"),
        ("{name: a, limit: 1/s, match: {methods: 'GET, POST'}}", "is not a method"),
        ("{name: a, limit: 1/s, match: {hosts: ['https://a.test']}}", "is not a host"),
        ("{name: a, limit: 1/s, match: {addresses: []}}", "empty list"),
        ("{name: a, limit: 1/s, match: {addresses: }}", "empty list"),
        ("{name: a, limit: 1/s, match: {addresses: [10.0.0/8]}}", "address or a network"),
        ("{name: a, limit: 1/s, match: {path: /api/.*}}", "write * for any text"),
        ("{name: a, limit: 1/s, match: {path: '/(a|b)'}}", "a list for choices"),
        ("{name: a, limit: 1/s, match: {path: '/a, /b'}}", "such as [/a, /b]"),
        ("{name: a, limit: 1/s, match: {path: '/a/<int:id>'}}", "write {name}"),
        ("{name: a, limit: 1/s, match: {path: '/a/{id}.json'}}", "one whole segment"),
        ("{name: a, limit: 1/s, match: {methods: [ANY]}}", "leave `methods` out"),
        ("{name: a, limit: 1/s, match: {methods: GET|POST}}", "such as [GET, POST]"),
        ("{name: a, limit: 1/s, match: {hosts: .example.com}}", "'*.example.com'"),
        ("{name: a, limit: 1/s, match: {hosts: bücher.de}}", "in ASCII"),
        ("{name: a, limit: 1/s, match: {headers: {}}}", "`headers` is empty"),
        ("{name: a, limit: 1/s, match: {headers: {x-a: }}}", "empty list"),
        ("{name: a, limit: 1/s, match: {headers: {x-a: 007}}}", "in quotes"),
        ("{name: a, limit: 1/s, match: {headers: {'x a': b}}}", "name of a header"),
        ("{name: a, limit: 1/s, match: /a}", "such as `path`"),
        ("{name: a, limit: 1/s, match: }", "`match` is empty"),
        ("{name: a, limit: 1/s, match: [{path: /a}, {}]}", "`match` is empty"),
        ("{name: a, limit: 1/s, by: }", "write [address]"),
        ("{name: a, limit: 1/s, by: path:id}", "a segment of that name"),
    ];
    let in_descriptor = [
        ("{key: ''}", "key is empty"),
        ("{key: first}", "there twice"),
        ("{key: a, share_threshold: true}", "with a `*`"),
        ("{key: a, rate_limit: {unit: fortnight, requests_per_unit: 1}}", "\"fortnight\""),
        ("{key: a, rate_limit: {unit: day, requests_per_unit: 1.5}}", "not a whole number"),
        ("{key: a, rate_limit: {requests_per_unit: 1}}", "just one of"),
        ("{key: a, rate_limit: {unit: day, unlimited: true}}", "just one of"),
        ("{key: a, rate_limit: {unit: day, limit: 1/s}}", "just one of"),
        ("{key: a, rate_limit: {limit: 1/s, shadow_mode: true}}", "shadow_mode"),
        ("{key: a, rate_limit: {limit: 1/s, name: n, replaces: [name: n]}}", "another rule"),
        ("{key: a, rate_limit: {limit: 1/s, charge: later}}", "before or after"),
        ("{key: a, rate_limit: {limit: 1/s, hold_for: 30}}", "needs a unit"),
        ("{key: a, rate_limit: {limit: stock}}", "needs a client"),
    ];
    let routes = "routes:\n- {name: first, limit: 1/s}\n- ";
    let descriptors = "domain: d\ndescriptors:\n- key: first\n- ";
    let mut cases = vec![
        (String::new(), 1, ""),
        ("descriptors: []".into(), 1, "need a `domain`"),
        ("domain: d\nroutes: [{name: d, limit: 1/s}]".into(), 2, "both a route and a domain"),
        ("routes:\n- name: a\n\tlimit: 1/s".into(), 2, "tab"),
        ("domain: a\ndomain: b".into(), 2, "duplicate"),
        (format!("domain: d\ndescriptors: {}", "[{key: a, descriptors: ".repeat(9_000)), 2, ""),
    ];
    cases.extend(in_route.map(|(text, cause)| (format!("{routes}{text}"), 3, cause)));
    cases.extend(in_descriptor.map(|(text, cause)| (format!("{descriptors}{text}"), 4, cause)));
    for (text, line, cause) in cases {
        let fault = check(&[("r.yaml", text.as_bytes())]).unwrap_err();
        assert!(fault.contains(&format!("r.yaml:{line}: ")) && fault.contains(cause), "{fault}");
    }
}

#[test]
fn each_flag_has_a_variable_and_a_row_in_the_manual() {
    let (help, manual) =
        (output(program().arg("-h")), include_str!("../../../docs/reference/gateway.md"));
    let flags = help.lines().filter(|line| line.trim_start().starts_with('-'));
    let flags = flags.filter_map(|line| line.split(' ').find_map(|word| word.strip_prefix("--")));
    let flags: Vec<_> = flags.filter(|flag| !["help", "version"].contains(flag)).collect();
    assert!(flags.len() > 20);
    for flag in flags {
        let variable = format!("[env: WEIR_{}", flag.to_uppercase().replace('-', "_"));
        assert!(help.contains(&variable) && manual.contains(&format!("`--{flag}")), "--{flag}");
    }
}

#[test]
fn a_bad_flag_stops_the_start_and_names_its_cause() {
    for (flags, cause) in [
        ("--url http://user:s3cret@127.0.0.1", "bad URL"),
        ("--trusted-proxies proxy", "no address or network"),
        ("--timeout 0", "timeout must be over 0"),
        ("--tls-cert none.crt --tls-key none.key", "none.key"),
        ("--config none.yaml", "none.yaml"),
        ("--http 8080", "HOST:PORT"),
        ("--no-module --url=", "--url names none"),
    ] {
        let fault = failed_start(program(), flags);
        assert!(fault.contains(cause) && !fault.contains("s3cret"), "{fault}");
    }
    let mut migrated = program();
    migrated.envs([("RUNTIME_ROOT", "/data"), ("RUNTIME_SUBDIRECTORY", "ratelimit")]);
    assert!(failed_start(migrated, "").contains(r#"give --config "/data/ratelimit/config""#));
}
