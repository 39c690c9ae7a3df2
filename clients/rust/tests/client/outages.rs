//! Lost replies, a stalled server and a dead one.

use crate::relay::Relay;
use crate::servers::{Launch, Server, calls};
use crate::support::{LONG, SHORT, await_used, lone, ms, patient, until, used};
use std::time::Instant;
use weir_client::{Charge, Decision, Error, OnError, Reason, Weir};

/// A client with a short timeout, once it has connected.
async fn hasty(server: &Server, on_error: OnError) -> Weir {
    let weir = Weir::builder(server.url()).timeout(SHORT).on_error(on_error).build().unwrap();
    recovered(&weir).await;
    weir
}

async fn recovered(weir: &Weir) {
    let is_real = |decision: &Decision| !decision.degraded;
    let _ =
        until("the server decides", async || weir.peek("probe", "9/s").await.ok().filter(is_real))
            .await;
}

#[tokio::test]
async fn a_call_without_an_id_is_not_resent_when_its_reply_is_lost() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    relay.lose_replies(1);
    assert!(matches!(weir.take("k", "total 9").await, Err(Error::Unavailable(_))));
    assert_eq!(weir.take("k", "total 9").await.unwrap().remaining, Some(7));
    relay.lose_replies(1);
    assert!(matches!(weir.incr("n", 1).await, Err(Error::Unavailable(_))));
    assert_eq!(weir.incr("n", 1).await.unwrap().value, 2);
}

#[tokio::test]
async fn a_call_with_an_id_is_resent_and_charged_once() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    relay.lose_replies(2);
    let decision = weir.take("k", "total 9").id("a").await.unwrap();
    assert_eq!(
        (decision.reason, decision.remaining, calls(&server, "cl.take")),
        (Reason::Replayed, Some(8), 3)
    );

    relay.lose_replies(1);
    let hold = weir.hold("k", "total 9").cost(5).await.unwrap();
    relay.lose_replies(1);
    hold.settle(2).await.unwrap();
    assert_eq!(used(&server, "k"), 3);
}

#[tokio::test]
async fn a_settle_whose_replies_are_all_lost_is_not_undone_by_the_drop() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    let hold = weir.hold("k", "total 9").cost(5).await.unwrap();
    relay.lose_replies(3);
    assert!(matches!(hold.settle(2).await, Err(Error::Unavailable(_))));
    until("the settle is sent again", async || (calls(&server, "cl.settle") == 4).then_some(()))
        .await;
    assert_eq!((used(&server, "k"), calls(&server, "cl.release")), (2, 0));
}

#[tokio::test]
async fn a_stalled_server_charges_once_and_gets_an_abandoned_hold_back() {
    let (server, _) = lone();
    let weir = hasty(&server, OnError::Raise).await;
    server.signal(libc::SIGSTOP);
    let (take, hold) =
        tokio::join!(weir.take("k", "total 9"), weir.hold("h", "total 9").ttl(LONG * 9));
    assert!(matches!((take, hold), (Err(Error::Unavailable(_)), Err(Error::Unavailable(_)))));
    server.signal(libc::SIGCONT);
    until("the release arrives", async || (calls(&server, "cl.release") > 0).then_some(())).await;
    await_used(&server, "h", 0).await;
    assert_eq!((used(&server, "k"), calls(&server, "cl.take")), (1, 2));
}

#[tokio::test]
async fn each_on_error_does_what_it_says_and_the_client_recovers() {
    let (server, _) = lone();
    let raise = hasty(&server, OnError::Raise).await;
    let allow = hasty(&server, OnError::Allow).await;
    let refuse = hasty(&server, OnError::Refuse).await;
    server.signal(libc::SIGSTOP);
    let error = raise.take("k", "9/s").await.unwrap_err();
    assert!(
        matches!(&error, Error::Unavailable(cause) if cause.contains("no reply within 300ms")),
        "{error}"
    );
    let grant = allow.take("k", "9/s").cost(3).await.unwrap();
    assert_eq!(
        (grant.allowed, grant.degraded, grant.granted, grant.reason),
        (true, true, 3, Reason::Unavailable)
    );
    assert!(allow.throttle("t", 1, 1, 1, 1).await.unwrap().degraded);
    let refusal = refuse.take("k", "9/s").await.unwrap();
    assert_eq!((refusal.allowed, refusal.degraded), (false, true));
    assert_eq!(refusal.headers(), [("retry-after", "1".into())]);
    server.signal(libc::SIGCONT);
    for weir in [raise, allow, refuse] {
        recovered(&weir).await;
    }
}

#[tokio::test]
async fn stock_holds_and_counters_never_fail_open() {
    for on_error in [OnError::Allow, OnError::Local { share: 1.0 }] {
        let (mut server, _) = lone();
        let weir = patient(server.url()).on_error(on_error).build().unwrap();
        weir.set_stock("s", 100).await.unwrap();
        let both = [Charge::new("k", "99/h"), Charge::new("s", "@sale  STOCK")];
        assert!(weir.take_all(&both).await.unwrap().allowed);
        server.kill();
        assert!(weir.take("k", "99/h").await.unwrap().allowed);
        let refusals = [
            weir.take("s", "stock;").await.unwrap(),
            weir.take("s", "stock").await.unwrap(),
            weir.take_all(&both).await.unwrap(),
            weir.prefetch("s", "stock").take().await.unwrap(),
            weir.take("k", "99/h").id("a").hold(LONG).await.unwrap(),
        ];
        assert!(
            refusals.iter().all(|decision| !decision.allowed && decision.degraded),
            "{refusals:?}"
        );
        assert!(
            matches!(weir.hold("k", "99/h").await, Err(Error::Refused(decision)) if decision.degraded)
        );
        assert!(matches!(weir.incr("n", 1).await, Err(Error::Unavailable(_))));
    }
}

#[tokio::test]
async fn local_limits_to_a_share_of_the_rule_last_seen() {
    let (mut server, _) = lone();
    let weir = patient(server.url()).on_error(OnError::Local { share: 0.25 }).build().unwrap();
    server.client().ok("CL.POLICY SET api '40/h and 1/h shadow'");
    weir.set_override("vip", "80/h", None).await.unwrap();
    for (key, limit) in [
        ("a", "@api 9/s"),
        // The first reply shows that the key's rules are its own, and the second call asks for them.
        ("vip", "@api 9/s"),
        ("vip", "@api 9/s"),
        ("trial", "total 21"),
        ("free", "off"),
        ("fast", "4/200ms"),
    ] {
        assert!(weir.take(key, limit).await.unwrap().allowed);
    }
    assert!(weir.throttle("t", 11, 1, 3_600, 1).await.unwrap().allowed);
    server.kill();

    let granted = async |key: &str, limit: &str| {
        let mut granted = 0;
        for _ in 0..50 {
            let decision = weir.take(key, limit).await.unwrap();
            assert!(decision.degraded);
            granted += decision.granted;
        }
        granted
    };
    assert!(weir.peek("a", "@api 9/s").await.unwrap().allowed);
    assert_eq!(granted("a", "@api 9/s").await, 10);
    let both = [Charge::new("b", "@api 9/s"), Charge::new("a", "@api 9/s")];
    assert!(!weir.take_all(&both).await.unwrap().allowed);
    assert_eq!(granted("b", "@api 9/s").await, 10, "a new key, which the refusal did not charge");
    assert_eq!(granted("vip", "@api 9/s").await, 20);
    assert_eq!(granted("trial", "total 21").await, 5);
    assert_eq!(granted("free", "off").await, 50);
    assert_eq!(granted("c", "@new 28/h").await, 7, "a limit that was never seen");
    assert_eq!(granted("c", "@new").await, 0, "a name that was never explained");
    assert!(matches!(weir.take("c", "7/never").await, Err(Error::Command(_))));
    assert_eq!(weir.take("d", "40/h").cost(50).partial().await.unwrap().granted, 10);
    assert_eq!(weir.throttle("t", 11, 1, 3_600, 1).await.unwrap().remaining, Some(2));
    assert!(granted("fast", "4/200ms").await > 0);
    tokio::time::sleep(ms(200)).await;
    assert!(granted("fast", "4/200ms").await > 0, "it has refilled");
}

#[tokio::test]
async fn a_local_window_grants_no_more_than_the_servers_would() {
    let (mut server, _) = lone();
    let weir = patient(server.url()).on_error(OnError::Local { share: 1.0 }).build().unwrap();
    assert!(weir.take("other", "sliding 10/2s").await.unwrap().allowed);
    server.kill();
    let take = async || weir.take("k", "sliding 10/2s").cost(10).partial().await.unwrap().granted;
    assert!(weir.peek("k", "sliding 10/2s").await.unwrap().degraded);
    let started = Instant::now();
    assert_eq!(take().await, 10);
    // A bucket of the same rate would grant 9 more within the window.
    until("it grants again", async || (take().await > 0).then_some(())).await;
    assert!(started.elapsed() >= ms(1_990), "{:?}", started.elapsed());
}

#[tokio::test]
async fn a_local_limit_is_a_share_of_the_rule_and_not_of_one_keys_state() {
    let (mut server, _) = lone();
    let weir = patient(server.url()).on_error(OnError::Local { share: 0.1 }).build().unwrap();
    server.client().script("CL.CREDIT vip 'fixed 100/d' 1000000\nCL.SUSPEND banned 1d");
    for (key, limit) in
        [("vip", "fixed 100/d"), ("banned", "1/h burst=1000"), ("a", "10/h burst=1")]
    {
        let _ = weir.take(key, limit).await.unwrap();
    }
    server.kill();
    assert_eq!(weir.peek("anyone", "fixed 100/d").await.unwrap().limit, Some(10));
    for (limit, capacity, wait_s) in [("1/h burst=1000", 100, 36_000), ("10/h burst=1", 1, 3_600)] {
        assert!(weir.take(limit, limit).cost(capacity).await.unwrap().allowed);
        let wait = weir.take(limit, limit).await.unwrap().retry_after.unwrap();
        assert!(wait.as_secs().abs_diff(wait_s) < 60, "{limit}: {wait:?}");
    }
}

#[tokio::test]
async fn after_a_few_failures_calls_stop_waiting_until_a_probe_is_answered() {
    let (server, _) = lone();
    let weir = hasty(&server, OnError::Allow).await;
    server.signal(libc::SIGSTOP);
    let started = Instant::now();
    for _ in 0..1_000 {
        assert!(weir.take("k", "total 9999").await.unwrap().degraded);
        assert!(started.elapsed() < LONG, "the calls go on waiting");
    }
    server.signal(libc::SIGCONT);
    recovered(&weir).await;
    assert!((1..=3).contains(&used(&server, "k")), "only the first few calls were sent");
}

#[tokio::test]
async fn a_client_can_start_before_its_server_and_outlives_a_restart() {
    let mut server = Launch::weir().prepare();
    let weir = patient(server.url()).on_error(OnError::Refuse).build().unwrap();
    for _ in 0..5 {
        assert!(weir.take("k", "9/h").await.unwrap().degraded);
    }
    server.restart();
    recovered(&weir).await;
    server.restart();
    tokio::time::sleep(ms(50)).await;
    let decision = weir.take("k", "9/h").await.unwrap();
    assert!(
        decision.allowed && !decision.degraded,
        "a connection that closed while idle costs no call"
    );
}

#[tokio::test]
async fn a_take_whose_id_the_server_would_not_know_again_is_not_resent() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    relay.lose_replies(1);
    let result = weir.take("k", "total 9").id("a").keep(ms(0)).await;
    assert!(matches!(result, Err(Error::Unavailable(_))));
    assert_eq!(used(&server, "k"), 1);
}

#[tokio::test]
async fn a_demoted_server_is_an_outage() {
    let (server, _) = lone();
    let weir = patient(server.url()).on_error(OnError::Allow).build().unwrap();
    assert!(!weir.take("k", "9/h").await.unwrap().degraded);
    let successor = Launch::weir().on_loopback().start();
    server.client().ok(&format!("REPLICAOF 127.0.0.1 {}", successor.port()));
    assert!(weir.take("k", "9/h").await.unwrap().degraded);
}

#[tokio::test]
async fn a_busy_runtime_is_no_outage() {
    let (server, _) = lone();
    let weir = Weir::builder(server.url()).timeout(ms(1_000)).build().unwrap();
    recovered(&weir).await;
    // The take is queued, and the thread stands still before the connection's task can send it.
    let (decision, ()) =
        tokio::join!(biased; weir.take("k", "9/h"), async { std::thread::sleep(ms(2_000)) });
    assert!(decision.unwrap().allowed);
}

#[test]
fn one_client_serves_one_runtime_after_another() {
    let (_server, weir) = lone();
    for left in [8, 7] {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let decision = runtime.block_on(weir.take("k", "total 9").into_future());
        assert_eq!(decision.unwrap().remaining, Some(left));
    }
}

#[tokio::test]
async fn a_cancelled_hold_is_released_even_if_its_take_arrives_after_the_release() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    let has_run = async |command| {
        until(command, async || (calls(&server, command) > 0).then_some(())).await;
    };
    let gate = relay.hold_back_waiters().await;
    tokio::select! {
        _ = weir.hold("pool", "concurrent 1").ttl(LONG * 9).block(LONG) => panic!("it was answered"),
        () = until("the take is sent", async || (relay.writes() > 0).then_some(())) => {}
    }
    has_run("cl.release").await;
    drop(gate);
    has_run("cl.take").await;
    await_used(&server, "pool", 0).await;
}
