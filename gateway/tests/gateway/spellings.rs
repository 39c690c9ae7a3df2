//! The ways of writing one request that servers treat alike.

use crate::harness::Gateway;
use fastrand::Rng;

type Change = fn(&str, &mut Rng) -> String;

/// The servers, each with the changes to a path that it undoes.
const SERVERS: [&[Change]; 6] = [
    // FastAPI decodes everything.
    &[encode_a_letter, encode_a_slash],
    // nginx then tidies the path.
    &[double_a_slash, add_a_dot, add_a_detour, encode_a_letter, encode_a_slash],
    // Express ignores case.
    &[change_case],
    // Tomcat drops parameters first.
    &[double_a_slash, add_a_detour, encode_a_letter, add_a_parameter],
    // IIS takes either slash.
    &[change_case, add_a_detour, encode_a_letter, turn_a_slash],
    // A parser of URLs resolves dots, and leaves an encoded slash within its segment.
    &[add_a_dot, add_a_detour_with_an_encoded_slash, add_a_detour_with_an_empty_segment],
];

/// A spelling of `path` that some server takes for it.
pub fn respell(path: &str, random: &mut Rng) -> String {
    let mut path = path.to_owned();
    for change in *random.choice(&SERVERS).unwrap() {
        for _ in 0..random.usize(..3) {
            path = change(&path, random);
        }
    }
    let (start, end) = (["", "", "", "http://app.test"], ["", "", "/", "?", "?a=/../b", "#top"]);
    format!("{}{path}{}", random.choice(start).unwrap(), random.choice(end).unwrap())
}

/// Puts `new` in the place of one of the signs that are `wanted`, unless that is within an escape.
fn replace_one(
    path: &str,
    random: &mut Rng,
    wanted: impl Fn(usize, char) -> bool,
    new: impl FnOnce(char) -> String,
) -> String {
    let is_in_escape = |at: usize| path[at.saturating_sub(2)..=at].contains('%');
    let places = path.char_indices().filter(|&(at, sign)| wanted(at, sign) && !is_in_escape(at));
    match random.choice(places.collect::<Vec<_>>()) {
        Some((at, sign)) => format!("{}{}{}", &path[..at], new(sign), &path[at + 1..]),
        None => path.into(),
    }
}

fn replace_a_slash(path: &str, random: &mut Rng, new: &str) -> String {
    let keeps_the_start = new.starts_with('/');
    replace_one(path, random, |at, sign| sign == '/' && (at > 0 || keeps_the_start), |_| new.into())
}

fn encode_a_letter(path: &str, random: &mut Rng) -> String {
    replace_one(path, random, |_, sign| sign != '/', |sign| format!("%{:02x}", sign as u8))
}

fn change_case(path: &str, random: &mut Rng) -> String {
    replace_one(path, random, |_, sign| sign.is_lowercase(), |sign| sign.to_uppercase().collect())
}

fn encode_a_slash(path: &str, random: &mut Rng) -> String {
    replace_a_slash(path, random, "%2F")
}

fn turn_a_slash(path: &str, random: &mut Rng) -> String {
    let new = random.choice(["\\", "%5c"]).unwrap();
    replace_a_slash(path, random, new)
}

fn double_a_slash(path: &str, random: &mut Rng) -> String {
    replace_a_slash(path, random, "//")
}

fn add_a_dot(path: &str, random: &mut Rng) -> String {
    replace_a_slash(path, random, "/./")
}

fn add_a_detour(path: &str, random: &mut Rng) -> String {
    replace_a_slash(path, random, "/health/../")
}

fn add_a_detour_with_an_encoded_slash(path: &str, random: &mut Rng) -> String {
    replace_a_slash(path, random, "/a%2Fb/../")
}

fn add_a_detour_with_an_empty_segment(path: &str, random: &mut Rng) -> String {
    replace_a_slash(path, random, "/a//../../")
}

fn add_a_parameter(path: &str, random: &mut Rng) -> String {
    let (parameter, is_last) =
        (random.choice([";x=1", ";.css", ";%2F..%2Fb"]).unwrap(), random.bool());
    if is_last {
        return format!("{path}{parameter}");
    }
    replace_a_slash(path, random, &format!("{parameter}/"))
}

#[test]
fn no_spelling_of_a_request_passes_a_spent_route() {
    let rules = "routes:
- name: export
  match: {methods: GET, hosts: app.test, path: '/orgs/{id}/export', headers: {x-plan: pro}}
  except: [{path: [/health, /health/*, '*.css']}, {addresses: 10.0.0.0/8}]
  by: [address, method, host, path, path:id, secret:authorization, query:team, cookie:sid]
  limit: total 1";
    let gateway = Gateway::start(rules, "");
    let mut connection = gateway.connect();
    let plain = "X-Forwarded-Host: app.test\nX-Plan: pro\nAuthorization: Bearer k\nCookie: sid=abc";
    assert_eq!(connection.auth("GET /orgs/acme/export?team=a+b 192.0.2.1", plain).status, 200);

    let (mut random, mut too_ambiguous) = (Rng::with_seed(34), 0);
    for _ in 0..3_000 {
        let path = respell("/orgs/acme/export", &mut random);
        let path = path.split(['?', '#']).next().unwrap();
        let mut one_of = |choices: &[&'static str]| *random.choice(choices).unwrap();
        let method = one_of(&["GET", "get", "HEAD"]);
        let query = one_of(&[
            "team=a+b",
            "t%65am=a%20b",
            "team=x&team=a+b",
            "team=a+b&team=",
            "team=a+b#x",
        ]);
        let address = one_of(&["192.0.2.1", "::ffff:192.0.2.1", "10.0.0.1, 192.0.2.1:80"]);
        let headers = [
            ("X-Forwarded-Host", one_of(&["app.test", "APP.test:443", "app.test."])),
            ("x-plan", one_of(&["pro", "PRO", "free\nX-Plan: pro"])),
            (
                "Authorization",
                one_of(&["Bearer k", "bearer k", "BEARER \tk", "x\nAuthorization: Bearer k"]),
            ),
            (
                "Cookie",
                one_of(&["sid=abc", "a=b;sid=\"abc\"", "sid=x; sid=%61bc", "sid=\"\\141bc\""]),
            ),
        ];
        let headers = headers.map(|(name, value)| format!("{name}: {value}\n")).concat();
        let visit = format!("{method} {path}?{query} {address}");
        match connection.auth(&visit, &headers).status {
            400 => too_ambiguous += 1,
            status => assert_eq!(status, 429, "{visit}\n{headers}"),
        }
    }
    assert!(too_ambiguous < 150, "{too_ambiguous} were not judged by their routes");
}
