//! Envoy's protocol, and the matching of envoyproxy/ratelimit.

use crate::harness::{Gateway, METHOD, keys, request, script};
use serde_json::{Value, json};
use weir_harness::{Launch, Server, in_parallel, output, tool};

/// Its clock stands still, so that no window ends during a test.
fn start(descriptors: &str, flags: &str) -> (Server, Gateway) {
    let server = Launch::weir().with_stopped_clock().start();
    let gateway = Gateway::on(&server, &format!("domain: d\ndescriptors:\n{descriptors}"), flags);
    (server, gateway)
}

const TWO_LIMITS: &str = "
- {key: a, rate_limit: {unit: hour, requests_per_unit: 10}}
- {key: b, rate_limit: {unit: hour, requests_per_unit: 2}}";

#[test]
fn a_value_comes_before_a_wildcard_and_that_before_the_key_and_depths_must_agree() {
    let (server, gateway) = start(
        "
- {key: k, rate_limit: {unit: second, requests_per_unit: 10}}
- {key: k, value: 'f*.pdf', rate_limit: {unit: Minute, requests_per_unit: 20}}
- {key: k, value: 'f*', share_threshold: true, rate_limit: {unit: HOUR, requests_per_unit: 30}}
- {key: k, value: f1.pdf, rate_limit: {unit: day, requests_per_unit: '40'}, detailed_metric: true}
- {key: k, value: free}
- {key: k, value: 007, rate_limit: {unit: week, requests_per_unit: 0}}
- {key: k, value: true, rate_limit: {unlimited: true}}
- key: team
  value: t*
  share_threshold: true
  descriptors:
  - {key: user, value_to_metric: true, rate_limit: {unit: month, requests_per_unit: 50}}",
        "",
    );
    script(
        &gateway,
        "k=x k=y k=f1.pdf                    => 200 9 9 39
         k=f2.pdf k=f3.pdf k=f2              => 200 19 19 29
         k=f3                                => 200 28
         k=free k=true other=1 k=x,deeper=1  => 200 - unlimited - -
         k=007                               => 429 over
         team=t1 team=u,user=1               => 200 - -
         team=t1,user=1                      => 200 49
         team=t2,user=1 team=t2,user={a}:b   => 200 48 49",
    );
    assert_eq!(
        keys(&server),
        "d:k:f%2A d:k:f1.pdf d:k:f2.pdf d:k:f3.pdf d:k:x d:k:y d:team:t%2A:user:%7Ba%7D%3Ab \
         d:team:t%2A:user:1"
    );
    for (key, rule) in [("d:k:x", "fixed 10/1s"), ("d:k:f2.pdf", "calendar 20/minute")] {
        assert_eq!(
            server.client().ok(&format!("CL.INFO {key}")).field("rule").bytes(),
            rule.as_bytes()
        );
    }
    let elsewhere = json!({"domain": "other", "descriptors": request("k=007")["descriptors"]});
    assert_eq!(gateway.connect().send("POST /json", "", &elsewhere.to_string()).summary(), "200 -");
}

#[test]
fn a_refusal_charges_nothing_and_a_repeated_descriptor_counts_twice() {
    let (_server, gateway) = start(TWO_LIMITS, "");
    script(
        &gateway,
        "a=1 b=1 a=1  => 200 8 1 8
         a=1 b=1 b=1  => 429 8 over over
         a=1 b=1      => 200 7 0
         a=1 b=1      => 429 7 over",
    );
    let mut three = request("a=1");
    three["hitsAddend"] = 3.into();
    assert_eq!(gateway.connect().send("POST /json", "", &three.to_string()).summary(), "200 4");
}

#[test]
fn after_a_check_with_zero_own_hits_are_reports_and_are_charged_even_when_over() {
    let (_server, gateway) = start(TWO_LIMITS, "");
    script(
        &gateway,
        "a=1,+0         => 200 10
         a=1,+7 b=1     => 200 3 1
         a=1,+7 b=1     => 429 over 1
         a=1,+0 b=1     => 429 over 1
         a=1,-5         => 200 1
         a=2,+4 b=2,+3  => 429 6 over
         a=2,+0 a=2     => 200 6 5
         a=3,+18446744073709551615 => 429 over",
    );
}

#[test]
fn own_hits_with_no_check_are_a_cost_and_a_refusal_charges_nothing() {
    let rules = "- {key: u, rate_limit: {limit: 10/s and calendar 1000/month}}";
    let (server, gateway) = start(rules, "--response-headers");
    let mut grants = [0; 4];
    for tenth in 0..40 {
        server.set_clock(100 * tenth as i64);
        let response = gateway.ask("u=1,+2");
        match response.status {
            200 => grants[tenth / 10] += 1,
            _ => assert_eq!(response.json()["responseHeadersToAdd"][0]["key"], "retry-after"),
        }
    }
    assert_eq!(grants, [9, 5, 5, 5]);
    assert_eq!(server.client().ok("CL.INFO d:u:1").field("rules")[1][2].int(), 2 * 24);
}

#[test]
fn a_report_is_charged_by_a_gateway_that_never_saw_its_check() {
    let (server, checking) = start(TWO_LIMITS, "");
    let reporting = Gateway::on(&server, &format!("domain: d\ndescriptors:\n{TWO_LIMITS}"), "");
    script(&checking, "a=1,+0 b=1,+0 z=1,@5/HOUR,+0 => 200 10 2 5");
    script(&reporting, "a=1,+4 b=1,+3 => 429 6 over \n z=1,@5/HOUR,+6 => 429 over");
    script(&checking, "a=1,+0 b=1,+0 z=1,@5/HOUR,+0 => 429 6 over over");
    server.set_clock(3_601_000);
    script(&reporting, "b=1,+3 => 429 over \n b=1 => 200 1");
}

#[test]
fn a_report_is_charged_in_an_outage_too() {
    let mut server = Launch::weir().start();
    server.kill();
    let rules = "domain: d\ndescriptors: [{key: a, rate_limit: {limit: 10/d}}]";
    let gateway = Gateway::start(rules, &format!("--url {} --on-error local", server.url()));
    let statuses = ["a=1,+0", "a=1,+11", "a=1,+0"].map(|request| gateway.ask(request).status);
    assert_eq!([statuses[0], statuses[2]], [200, 429]);
}

#[test]
fn charge_settles_what_own_hits_are() {
    let (_server, gateway) = start(
        "
- {key: cost, rate_limit: {limit: total 5, charge: before}}
- {key: report, rate_limit: {limit: total 5, charge: After}}",
        "",
    );
    script(
        &gateway,
        "cost=1,+0              => 200 5
         cost=1,+6 report=1,+6  => 429 over over
         cost=1,+0 report=1,+0  => 429 5 over",
    );
}

#[test]
fn a_debt_of_thousands_of_years_is_a_refusal_in_both_forms() {
    let (_server, gateway) = start("- {key: u, rate_limit: {limit: 1/h, charge: after}}", "");
    script(&gateway, "u=1,+100000000 => 429 over \n u=1 => 429 over");
    let answer = output(&mut gateway.grpcurl(METHOD, &request("u=1")));
    assert!(answer.contains("OVER_LIMIT") && answer.contains("315576000000s"), "{answer}");
}

#[test]
fn a_remote_address_counts_by_its_network_unless_a_rule_names_it() {
    let (_server, gateway) = start(
        "
- {key: remote_address, rate_limit: {limit: total 5}}
- {key: remote_address, value: '2001:db8::9', rate_limit: {limit: total 50}}",
        "",
    );
    script(
        &gateway,
        "remote_address=2001:db8::1         => 200 4
         remote_address=2001:db8::2         => 200 3
         remote_address=2001:db8::9         => 200 49
         remote_address=64:ff9b::192.0.2.1  => 200 4
         remote_address=64:ff9b::192.0.2.2  => 200 4
         remote_address=192.0.2.2           => 200 3
         remote_address=2001:db8::1,@9/DAY  => 200 8
         remote_address=2001:db8::2,@9/DAY  => 200 7",
    );
}

#[test]
fn negative_hits_give_back_what_was_used_and_no_more() {
    let rules = format!("{TWO_LIMITS}\n- {{key: smooth, rate_limit: {{limit: 5/h}}}}");
    let (_server, gateway) = start(&rules, "");
    script(
        &gateway,
        "a=1,-3         => 200 10
         a=1,+6         => 200 4
         a=1,-2         => 200 6
         a=1,-100       => 200 10
         a=1,+25        => 429 over
         a=1,-1000      => 200 10
         b=1 b=1        => 200 0 0
         b=1 b=1,-1     => 200 0 1
         smooth=1       => 200 4
         smooth=1,-9    => 200 5",
    );
}

#[test]
fn negative_hits_among_takes_never_leave_more_than_the_limit() {
    let (_server, gateway) = start(TWO_LIMITS, "");
    in_parallel(8, |number| {
        let mut connection = gateway.connect();
        for _ in 0..100 {
            let response = connection.ask(if number % 2 == 0 { "a=1,-1000" } else { "a=1,+10" });
            let status = &response.json()["statuses"][0];
            assert_eq!(status["currentLimit"]["requestsPerUnit"], 10, "{response:?}");
            assert!(status["limitRemaining"].as_u64().unwrap_or(0) <= 10, "{response:?}");
        }
    });
    script(&gateway, "a=1,-1000 => 200 10 \n a=1,+11 => 429 over");
}

#[test]
fn a_descriptors_own_limit_needs_no_rule_and_has_a_count_for_each_unit() {
    let (server, gateway) = start(TWO_LIMITS, "");
    script(
        &gateway,
        "z=1,@2/HOUR z=1,@5/DAY   => 200 1 4
         z=1,@9/HOUR z=1,@3/HOUR  => 200 0 0
         b=1,@0/YEAR              => 429 over",
    );
    assert_eq!(keys(&server), "d:z:1:day d:z:1:hour");
    assert_eq!(gateway.ask("z=1,@1/UNKNOWN").status, 400);
}

#[test]
fn a_rule_replaces_another_and_one_in_shadow_mode_only_counts() {
    let (server, gateway) = start(
        "
- {key: user, rate_limit: {name: every user, unit: hour, requests_per_unit: 1}}
- {key: paid, rate_limit: {replaces: [name: every user], unit: hour, requests_per_unit: 5}}
- {key: staff, rate_limit: {replaces: [name: every user], unlimited: true}}
- {key: new, shadow_mode: true, rate_limit: {name: new, unit: hour, requests_per_unit: 1}}",
        "",
    );
    script(
        &gateway,
        "user=1          => 200 0
         user=1          => 429 over
         user=1 paid=1   => 200 - 4
         staff=1 user=1  => 200 unlimited -
         new=1           => 200 0
         new=1 paid=1    => 200 0 3
         new=1,+0        => 200 0
         new=1,+9        => 200 0",
    );
    assert_eq!(gateway.metric(r#"decisions_total{rule="new",reason="shadow"}"#), 2);
    assert_eq!(gateway.metric(r#"decisions_total{rule="d.paid",reason="ok"}"#), 2);
    let name = format!("every_user-{:.8}", weir_client::hashed("every user"));
    let statistics = server.client().ok("CL.STATS");
    assert_eq!(statistics.field(&name).field("refused").int(), 1);
}

#[test]
fn quotas_refuse_only_when_all_are_spent_and_metadata_names_those_that_are_not() {
    let quota = |name, count| {
        format!(
            "\n- {{key: {name}, quota_mode: true, metadata: {{to: {name}, all: {{{name}: 1}}}}, \
             rate_limit: {{unit: day, requests_per_unit: {count}}}}}"
        )
    };
    let rules = format!("{TWO_LIMITS}{}{}", quota("p", 1), quota("q", 3));
    let (_server, gateway) = start(&rules, "--dynamic-metadata");
    let metadata = || gateway.ask("p=1 q=1").json()["dynamicMetadata"].clone();
    let first = metadata();
    assert_eq!(first["metadata"], json!({"to": "p", "all": {"p": 1.0, "q": 1.0}}));
    assert_eq!(first["descriptors"], json!([{"entries": ["p=1"]}, {"entries": ["q=1"]}]));
    assert_eq!(metadata()["metadata"]["to"], "q");
    script(
        &gateway,
        "p=1 q=1 b=1 b=1 b=1  => 429 over 1 over over over
         p=1 q=1 a=1          => 200 over 0 9
         p=1 q=1 a=1          => 429 over over 9
         p=1,+0 q=2,+0 a=1    => 200 over 3 8",
    );
}

#[test]
fn the_modes_can_be_switched_on_for_every_rule() {
    let (_server, gateway) = start(TWO_LIMITS, "--quota-mode");
    script(&gateway, "b=1 b=1 => 200 0 0 \n a=1 b=1 => 200 9 over \n b=1 => 429 over");
    let (_server, gateway) = start(TWO_LIMITS, "--shadow-mode");
    script(&gateway, "b=1 b=1 => 200 0 0 \n b=1 => 200 over");
}

#[test]
fn a_ban_an_override_and_a_shared_policy_reach_descriptors() {
    let (server, gateway) =
        start("- {key: u, rate_limit: {name: users, unit: hour, requests_per_unit: 5}}", "");
    let mut client = server.client();
    client.ok("CL.SUSPEND d:u:eve 1h");
    client.ok("CL.OVERRIDE d:u:ann SET 100/1d");
    script(&gateway, "u=eve => 429 over \n u=eve,+0 => 429 over \n u=ann u=bob => 200 99 4");
    let limit = |user| gateway.ask(user).json()["statuses"][0]["currentLimit"].clone();
    assert_eq!(limit("u=bob"), json!({"name": "users", "requestsPerUnit": 5, "unit": "HOUR"}));
    assert_eq!(limit("u=ann"), json!({"name": "users", "requestsPerUnit": 100}));
    client.ok("CL.SHARE weir:policies SET users 'fixed 50/1h'");
    script(&gateway, "u=cat => 200 49");
}

#[test]
fn grpc_has_reflection_health_and_the_same_answers() {
    let (_server, gateway) = start("- {key: u, rate_limit: {limit: sliding 1/1h}}", "");
    let call = |method, request: Value| -> Value {
        serde_json::from_str(&output(&mut gateway.grpcurl(method, &request))).unwrap()
    };
    assert_eq!(call(METHOD, request("u=1"))["overallCode"], "OK");
    let status = json!({
        "code": "OVER_LIMIT",
        "currentLimit": {"requestsPerUnit": 1, "unit": "HOUR"},
        "durationUntilReset": "3600s",
    });
    let refusal = json!({"overallCode": "OVER_LIMIT", "statuses": [status]});
    assert_eq!(call(METHOD, request("u=1")), refusal);
    assert_eq!(gateway.ask("u=1").json(), refusal);
    for service in ["", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"] {
        let health = call("grpc.health.v1.Health/Check", json!({"service": service}));
        assert_eq!(health["status"], "SERVING");
    }
    let services = output(tool("grpcurl").args(["-plaintext", &gateway.grpc, "list"]));
    assert!(services.contains("envoy.service.ratelimit.v3.RateLimitService"));
}
