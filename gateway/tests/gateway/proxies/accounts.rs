//! Plans, open requests, tokens and failed logins, through Envoy.

use super::site::{CALLER, Proxy, Setup, Site, example};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use weir_harness::{eventually, in_parallel, output, tool};

fn start(has_balancer: bool) -> Site {
    start_with(example("envoy-accounts.yaml"), has_balancer)
}

fn start_with(config: String, has_balancer: bool) -> Site {
    let rules = "accounts/rules.yaml".into();
    Setup { config, rules, has_balancer, ..Setup::of(Proxy::Envoy) }.start()
}

/// The header of a user whose token has these claims.
fn signed_in(claims: &str) -> String {
    let script = "import base64, hmac, sys
def encoded(part): return base64.urlsafe_b64encode(part).rstrip(b'=')
text = encoded(b'{\"alg\":\"HS256\"}') + b'.' + encoded(sys.argv[1].encode())
print((text + b'.' + encoded(hmac.digest(b'secret', text, 'sha256'))).decode())";
    format!("Authorization: Bearer {}", output(tool("python").args(["-c", script, claims])))
}

fn await_field(site: &Site, key: &str, field: &str, wanted: i64) {
    let mut client = site.server.client();
    eventually(&format!("{key} has {field} {wanted}"), || {
        client.ok(&format!("CL.INFO accounts:job:{key}")).field(field).int() == wanted
    });
}

/// Sends `count` requests at once. The application answers only when each has reached it, or has
/// been refused.
fn admitted_of(count: u32, site: &Site, line: &str, headers: &str, handler: &str) -> u32 {
    let (refused, before) = (AtomicU32::new(0), site.ran(handler));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            in_parallel(count as usize, |_| match site.send(line, headers).status {
                429 => _ = refused.fetch_add(1, Relaxed),
                status => assert_eq!(status, 200),
            })
        });
        eventually("all are decided", || {
            refused.load(Relaxed) + site.ran(handler) == before + count
        });
        site.let_application_answer();
    });
    site.ran(handler) - before
}

#[test]
fn twenty_parallel_calls_of_900_tokens_under_1000_a_minute_admit_one() {
    let (site, ada) = (start(false), signed_in(r#"{"sub": "ada"}"#));
    assert_eq!(admitted_of(20, &site, "POST /v1/chat?tokens=60", &ada, "chat"), 1);
    await_field(&site, "tokens:user:ada", "used", 60);
    assert_eq!(site.send("POST /v1/chat?tokens=2000", &ada).status, 200);
    await_field(&site, "tokens:user:ada", "holds", 0);
    assert_eq!((site.send("POST /v1/chat?tokens=1", &ada).status, site.ran("chat")), (429, 2));
}

#[test]
fn a_user_has_three_open_requests_and_each_frees_its_slot_however_it_ends() {
    let site = start(true);
    // Envoy must put its own id in the place of this one.
    let ada = signed_in(r#"{"sub": "ada"}"#) + "X-Request-Id: chosen";
    let mut hanging_up = site.connect();
    hanging_up.write("GET /slow", ada.as_bytes(), "");
    eventually("the request is open", || site.ran("slow") == 1);
    await_field(&site, "open:user:ada", "holds", 1);
    drop(hanging_up);
    await_field(&site, "open:user:ada", "holds", 0);

    assert_eq!(admitted_of(10, &site, "GET /slow", &ada, "slow"), 3);
    await_field(&site, "open:user:ada", "holds", 0);
    assert_eq!(site.send("GET /slow", &ada).status, 200);
    // Only the five requests that ran have used the plan.
    let plan = site.server.client().ok("CL.INFO accounts:plan:free:user:ada");
    assert_eq!(plan.field("used").int(), 5);
}

#[test]
fn callers_who_hang_up_while_envoy_asks_the_gateway_leave_no_slot_taken() {
    let (site, ada) = (start(false), signed_in(r#"{"sub": "ada"}"#));
    site.server.client().ok("CL.SHARE weir:policies SET free off");
    site.server.client().ok("CL.SHARE weir:policies SET open 'concurrent 1000'");
    for pause in 0..300 {
        let mut connection = site.connect();
        connection.write("GET /slow", ada.as_bytes(), "");
        std::thread::sleep(Duration::from_micros(pause * 30));
    }
    site.let_application_answer();
    assert_eq!(site.send("GET /slow", &ada).status, 200);
    await_field(&site, "open:user:ada", "holds", 0);
}

#[test]
fn a_caller_who_may_choose_the_id_frees_no_slot_by_repeating_it() {
    let own = "use_remote_address: true";
    let kept = format!("{own}\n                preserve_external_request_id: true");
    let site = start_with(example("envoy-accounts.yaml").replace(own, &kept), false);
    let ada = signed_in(r#"{"sub": "ada"}"#);
    let with_id = |id: u32| format!("{ada}X-Request-Id: {id}");
    std::thread::scope(|scope| {
        for id in 1..=3 {
            let (site, headers) = (&site, with_id(id));
            scope.spawn(move || site.send("GET /slow", &headers));
            eventually("the request is open", || site.ran("slow") == id);
            assert_eq!(site.send("GET /api/items", &with_id(id)).status, 429);
        }
        eventually("the settles have come", || site.gateway.metric("decision_seconds_count") == 9);
        let status = site.send("GET /api/items", &with_id(4)).status;
        site.let_application_answer();
        assert_eq!((status, site.ran("api")), (429, 0));
    });
}

#[test]
fn only_failed_logins_count_and_parallel_guesses_do_not_outrun_the_count() {
    let site = start(true);
    let log_in = |password| site.connect().send("POST /login", "", password).status;
    for _ in 0..8 {
        assert_eq!(log_in("right"), 200);
        await_field(&site, &format!("login:remote_address:{CALLER}"), "used", 0);
    }
    let statuses = in_parallel(20, |_| log_in("wrong"));
    assert_eq!(statuses.iter().filter(|status| **status == 401).count(), 5);
    await_field(&site, &format!("login:remote_address:{CALLER}"), "holds", 0);
    assert_eq!((log_in("right"), site.ran("login")), (429, 8 + 5));
}

#[test]
fn a_verified_claim_chooses_the_plan() {
    let site = start(false);
    site.server.client().ok("CL.SHARE weir:policies SET free 2/h");
    site.server.client().ok("CL.SHARE weir:policies SET pro 4/h");
    site.server.client().ok("CL.SHARE weir:policies SET open 'concurrent 100'");
    for (claims, runs) in [(r#"{"sub": "ada"}"#, 2), (r#"{"sub": "bo", "plan": "pro"}"#, 2 + 4)] {
        let headers = signed_in(claims) + "X-Plan: pro";
        for _ in 0..6 {
            site.send("GET /api/items", &headers);
        }
        assert_eq!(site.ran("api"), runs);
    }
}
