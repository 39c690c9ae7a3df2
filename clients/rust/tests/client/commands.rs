//! Each command's method, and what it makes of the reply.

use crate::relay::Relay;
use crate::servers::Server;
use crate::support::{await_waiting, lone, ms, patient};
use std::time::Duration;
use tokio::task::JoinSet;
use weir_client::{Charge, Info, Reason, Role, Source, Status, Tally, TopBy, Weir};

const HOUR: Duration = Duration::from_secs(3_600);

/// With the server's clock stopped, every wait is exact.
fn timeless() -> (Server, Weir) {
    let (server, _) = Server::with_stopped_clock();
    let weir = patient(server.url()).build().unwrap();
    (server, weir)
}

#[tokio::test]
async fn a_take_gives_every_figure() {
    let (_server, weir) = timeless();
    let grant = weir.take("k", "4/h").cost(3).await.unwrap();
    assert_eq!(
        (grant.allowed, grant.reason, grant.degraded, grant.granted),
        (true, Reason::Ok, false, 3)
    );
    assert_eq!((grant.limit, grant.remaining), (Some(4), Some(1)));
    assert_eq!((grant.retry_after, grant.reset_after), (Some(ms(0)), Some(HOUR * 3 / 4)));

    let refusal = weir.take("k", "4/h").cost(2).await.unwrap();
    assert_eq!(
        (refusal.allowed, refusal.reason, refusal.retry_after),
        (false, Reason::Limited, Some(HOUR / 4))
    );
    let never = weir.peek("k", "4/h").cost(5).await.unwrap();
    assert_eq!((never.reason, never.retry_after), (Reason::Never, None));
    let off = weir.take(b"\xff\r\n", "off").await.unwrap();
    assert_eq!((off.allowed, off.limit, off.remaining), (true, None, None));
}

#[tokio::test]
async fn each_option_of_a_take_reaches_the_server() {
    let (server, weir) = timeless();
    let partial = weir.take("k", "4/h").cost(9).partial().await.unwrap();
    assert_eq!((partial.reason, partial.granted), (Reason::Partial, 4));
    let booked = weir.take("k", "4/h").book(HOUR).await.unwrap();
    assert_eq!((booked.reason, booked.retry_after), (Reason::Booked, Some(HOUR / 4)));
    assert_eq!(weir.take("k", "4/h").force().await.unwrap().reason, Reason::Forced);

    let once = async || weir.take("t", "total 9").id("a").keep(ms(500)).await.unwrap().reason;
    assert_eq!([once().await, once().await], [Reason::Ok, Reason::Replayed]);
    server.set_clock(501);
    assert_eq!(once().await, Reason::Ok);
}

#[tokio::test]
async fn detail_gives_each_rule_and_becomes_headers() {
    let (_server, weir) = timeless();
    let take =
        async || weir.take("k", "2/m and fixed 100/d and 1/h shadow").detail().await.unwrap();
    let first = take().await;
    assert_eq!((first.source, first.rules().len()), (Some(Source::Inline), 3));
    let rule = &first.rules()[0];
    assert_eq!((rule.limit, rule.remaining, rule.period), (Some(2), Some(1), Some(ms(60_000))));
    assert_eq!((rule.next_after, rule.reset_after), (Some(ms(30_000)), Some(ms(30_000))));

    assert_eq!(take().await.reason, Reason::Shadow);
    let (minute, day) = (&first.rules()[0].text, &first.rules()[1].text);
    let expected = [
        ("retry-after", "30".to_owned()),
        ("x-ratelimit-limit", "2".into()),
        ("x-ratelimit-remaining", "0".into()),
        ("x-ratelimit-reset", "60".into()),
        ("ratelimit-policy", format!(r#""{minute}";q=2;w=60, "{day}";q=100;w=86400"#)),
        ("ratelimit", format!(r#""{minute}";a=0;w=30, "{day}";a=98;w=86400"#)),
    ];
    assert_eq!(take().await.headers(), expected);
}

#[tokio::test]
async fn headers_say_only_what_is_known_and_enforced() {
    let (_server, weir) = timeless();
    let header = |decision: weir_client::Decision, name| {
        decision.headers().into_iter().find(|header| header.0 == name).map(|header| header.1)
    };
    assert_eq!(
        header(weir.take("a", "4/h").await.unwrap(), "ratelimit").unwrap(),
        r#""default";a=3;w=900"#
    );
    assert_eq!(header(weir.take("a", "4/h").cost(5).await.unwrap(), "retry-after"), None);
    assert_eq!(weir.take("b", "off").detail().await.unwrap().headers(), []);
    assert_eq!(weir.take("c", "1/h shadow").detail().await.unwrap().headers(), []);
    let burst = weir.take("d", "10/s burst=100").detail().await.unwrap();
    assert!(header(burst, "ratelimit-policy").unwrap().ends_with(";q=100;w=10"));
    let three =
        [("e", "9/h"), ("f", "total 5"), ("g", "9/h")].map(|(key, limit)| Charge::new(key, limit));
    let several = weir.take_all(&three).detail().await.unwrap();
    assert_eq!(header(several, "ratelimit").unwrap(), r#""total 5";a=4, "gcra 9/1h";a=8;w=400"#);
    weir.suspend("a", Some(HOUR)).await.unwrap();
    let suspended = weir.take("a", "4/h").detail().await.unwrap();
    assert!(header(suspended, "ratelimit").unwrap().ends_with(";a=0;w=3600"));
    let beside_it = [Charge::new("site", "9/h"), Charge::new("a", "4/h")];
    assert_eq!(
        header(weir.take_all(&beside_it).detail().await.unwrap(), "ratelimit").unwrap(),
        r#""gcra 4/1h";a=0;w=3600, "gcra 9/1h";a=9"#
    );
}

#[tokio::test]
async fn several_keys_are_charged_together_or_not_at_all() {
    let (_server, weir) = timeless();
    let charges = [Charge::new("site", "total 100"), Charge::new("user", "3/h").cost(2)];
    let grant = weir.take_all(&charges).await.unwrap();
    assert_eq!((grant.allowed, grant.remaining), (true, Some(1)));
    for refusal in [weir.take_all(&charges).await.unwrap(), weir.peek_all(&charges).await.unwrap()]
    {
        assert_eq!((refusal.allowed, refusal.retry_after), (false, Some(HOUR / 3)));
        let parts: Vec<_> =
            refusal.parts().iter().map(|part| (part.allowed, part.remaining)).collect();
        assert_eq!(parts, [(true, Some(99)), (false, Some(1))]);
    }
}

#[tokio::test]
async fn a_throttle_is_a_decision_too() {
    let (_server, weir) = timeless();
    let grant = weir.throttle("k", 0, 1, 3_600, 1).await.unwrap();
    assert_eq!(
        (grant.allowed, grant.limit, grant.remaining, grant.reset_after),
        (true, Some(1), Some(0), Some(HOUR))
    );
    let refusal = weir.throttle("k", 0, 1, 3_600, 1).await.unwrap();
    assert_eq!((refusal.reason, refusal.retry_after), (Reason::Limited, Some(HOUR)));
    assert_eq!(weir.throttle("k", 0, 1, 3_600, 2).await.unwrap().reason, Reason::Never);
    assert_eq!(weir.throttle("k", 0, 1, 3_600, -1).await.unwrap().remaining, Some(1));
}

#[tokio::test]
async fn counters_take_every_option() {
    let (_server, weir) = timeless();
    let count = weir.incr("n", 2).bound(3).ttl(HOUR).await.unwrap();
    assert_eq!((count.allowed, count.value, count.applied, count.ttl), (true, 2, 2, Some(HOUR)));
    assert_eq!(weir.incr("n", 2).bound(3).await.unwrap().reason, Reason::Limited);
    assert_eq!(weir.incr("n", 2).bound(3).saturate().await.unwrap().applied, 1);
    assert_eq!(weir.decr("n", 1).if_equal(9).await.unwrap().reason, Reason::Mismatch);
    assert_eq!(weir.decr("n", 5).bound(-2).await.unwrap().value, -2);
    assert_eq!(weir.decr("m", 1).must_exist().await.unwrap().reason, Reason::Missing);
    assert_eq!(weir.decr("m", 30).init(100).await.unwrap().value, 70);
    assert_eq!(weir.incr_big("b", u128::MAX).await.unwrap().value, u128::MAX.to_string());
    assert_eq!(weir.decr_big("b", u128::MAX - 1).bound("1").await.unwrap().value, "1");

    let transfer =
        async || weir.incr_all(&[("m", -40, Some(0)), ("s", 40, None)], false, None).await.unwrap();
    let results = [transfer().await, transfer().await].concat();
    let results: Vec<_> = results.iter().map(|count| (count.allowed, count.value)).collect();
    assert_eq!(results, [(true, 30), (true, 40), (false, 30), (true, 40)]);
    assert_eq!(
        weir.info("s").await.unwrap(),
        Some(Info::Integer { value: "40".into(), ttl: None })
    );
}

#[tokio::test]
async fn stock_is_held_settled_and_refunded_by_id() {
    let (_server, weir) = timeless();
    assert_eq!(weir.stock("s").await.unwrap().reason, Reason::Missing);
    assert!(weir.create_stock("s", 5).await.unwrap().allowed);
    assert_eq!(weir.create_stock("s", 9).await.unwrap().reason, Reason::Exists);
    assert_eq!(weir.set_stock("s", 8).await.unwrap().available, 8);
    for _ in 0..2 {
        assert_eq!(weir.add_stock("s", 2, Some(b"delivery")).await.unwrap().available, 10);
    }
    for id in ["a", "b"] {
        assert!(weir.take("s", "stock").cost(4).id(id).hold(HOUR).await.unwrap().allowed);
    }
    assert!(weir.renew(&["s"], "a", HOUR * 2).await.unwrap().allowed);
    let first = weir.holds("s", None, 1).await.unwrap();
    let second = weir.holds("s", Some(&first.next.unwrap()), 5).await.unwrap();
    assert_eq!(
        (&first.holds[0].id[..], &second.holds[0].id[..], second.next),
        (&b"b"[..], &b"a"[..], None)
    );
    assert_eq!((second.holds[0].units, second.holds[0].time_left), (4, Some(HOUR * 2)));

    assert_eq!(weir.refund(&["s"], "a", &[0]).await.unwrap().reason, Reason::Held);
    assert!(weir.settle(&["s"], "a", &[3]).await.unwrap().allowed);
    assert!(weir.refund(&["s"], "a", &[1]).await.unwrap().allowed);
    assert_eq!(weir.release(&["s"], "a").await.unwrap().reason, Reason::Settled);
    assert_eq!(weir.id_status("s", "a").await.unwrap().unwrap().status, Status::Settled);
    assert_eq!(weir.id_status("s", "z").await.unwrap(), None);
    let stock = weir.stock("s").await.unwrap();
    assert_eq!((stock.available, stock.held, stock.sold), (5, 4, 1));
    let Some(Info::Limit(info)) = weir.info("s").await.unwrap() else { panic!("no limit") };
    assert_eq!(
        (&info.kind[..], info.holds, info.held, info.field("sold")),
        ("stock", 1, 4, Some(1))
    );
}

#[tokio::test]
async fn controls_act_on_one_key() {
    let (_server, weir) = timeless();
    let take = async || weir.take("k", "fixed 2/h").detail().await.unwrap();
    assert_eq!(weir.suspend("k", Some(HOUR)).await.unwrap(), Some(HOUR));
    weir.suspend_forever("k").await.unwrap();
    assert_eq!(take().await.reason, Reason::Suspended);
    let info = weir.info("k").await.unwrap();
    assert!(matches!(info, Some(Info::Limit(info)) if info.used == 0), "a key with only a control");
    assert_eq!([weir.resume("k").await.unwrap(), weir.resume("k").await.unwrap()], [true, false]);

    weir.set_override("k", "fixed 50/h", Some(HOUR)).await.unwrap();
    let overridden = take().await;
    assert_eq!((overridden.limit, overridden.source), (Some(50), Some(Source::Override)));
    assert!(weir.delete_override("k").await.unwrap());

    let credit = weir.credit("k", "fixed 2/h", 10, Some(b"gift")).await.unwrap();
    assert_eq!((credit.allowed, credit.limit, credit.remaining), (true, Some(12), Some(11)));
    assert!(weir.reset("k").await.unwrap());
    assert_eq!(take().await.remaining, Some(11));
    assert!(weir.delete("k").await.unwrap());
    assert_eq!(weir.info("k").await.unwrap(), None);
}

#[tokio::test]
async fn a_node_has_policies_statistics_and_top_keys() {
    let (_server, weir) = lone();
    let [node] = &weir.nodes().await.unwrap()[..] else { panic!("more than one node") };
    assert_eq!(node.role(), Role::Primary);
    node.set_policy("api", "total 1").await.unwrap();
    assert_eq!(node.policy("api").await.unwrap().unwrap(), "total 1");
    assert_eq!(node.policies().await.unwrap().into_keys().collect::<Vec<_>>(), ["api"]);
    for is_first in [true, false, false] {
        assert_eq!(weir.take("k", "@api 9/s").await.unwrap().allowed, is_first);
    }
    assert_eq!(
        node.stats().await.unwrap()["api"],
        Tally { allowed: 1, refused: 2, shadowed: 0, units: 1 }
    );
    assert_eq!(node.top(5, TopBy::Refusals).await.unwrap(), [(b"k".to_vec(), 2)]);
    assert_eq!(node.top(5, TopBy::Shadowed).await.unwrap(), []);
    node.reset_stats().await.unwrap();
    assert_eq!(node.top(5, TopBy::Refusals).await.unwrap(), []);
    assert!(node.delete_policy("api").await.unwrap());
    assert_eq!(node.policy("api").await.unwrap(), None);
}

#[tokio::test]
async fn a_shared_policy_replaces_the_calls_limit() {
    let (_server, weir) = lone();
    weir.share("api", "total 7").await.unwrap();
    let decision = weir.take("k", "@api 9/s").detail().await.unwrap();
    assert_eq!((decision.limit, decision.source), (Some(7), Some(Source::Shared)));
    assert_eq!(
        [weir.unshare("api").await.unwrap(), weir.unshare("api").await.unwrap()],
        [true, false]
    );
}

#[tokio::test]
async fn a_caller_in_line_holds_up_no_other_call_and_leaves_when_cancelled() {
    let (server, weir) = lone();
    weir.set_stock("s", 1).await.unwrap();
    assert!(weir.take("s", "stock").await.unwrap().allowed);
    let wait = |weir: Weir| tokio::spawn(async move { weir.take("s", "stock").block(HOUR).await });
    let cancelled = wait(weir.clone());
    await_waiting(&server, 1).await;
    let served = wait(weir.clone());
    await_waiting(&server, 2).await;
    cancelled.abort();
    await_waiting(&server, 1).await;
    weir.add_stock("s", 2, None).await.unwrap();
    assert!(served.await.unwrap().unwrap().allowed);
    assert_eq!(weir.stock("s").await.unwrap().available, 1);
}

#[tokio::test]
async fn concurrent_calls_share_writes_and_each_gets_its_own_reply() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    assert!(weir.take("first", "9/s").await.unwrap().allowed);
    let mut tasks = JoinSet::new();
    for count in 1..=64 {
        let weir = weir.clone();
        tasks.spawn(async move {
            let decision =
                weir.take(&format!("k{count}"), &format!("total {count}")).await.unwrap();
            assert_eq!(decision.limit, Some(count));
        });
    }
    tasks.join_all().await;
    assert!(relay.writes() < 8, "{} writes", relay.writes());
}

#[tokio::test]
async fn a_refusal_names_its_rule() {
    let (_server, weir) = timeless();
    let rule = async |key, limit, cost| {
        let decision = weir.take(key, limit).cost(cost).detail().await.unwrap();
        decision.refused_by().map(|rule| rule.text.clone())
    };
    assert_eq!(rule("a", "5/m and fixed 8/d", 4).await, None);
    assert_eq!(rule("a", "5/m and fixed 8/d", 2).await.unwrap(), "gcra 5/1m");
    assert_eq!(rule("a", "5/m and fixed 8/d", 5).await.unwrap(), "fixed 8/1d");
    assert_eq!(rule("a", "5/m and fixed 8/d", 6).await.unwrap(), "gcra 5/1m", "it never fits");
    assert_eq!(rule("b", "9/d and 1/m lockout=1h", 1).await, None);
    assert!(rule("b", "9/d and 1/m lockout=1h", 1).await.unwrap().starts_with("gcra 1/1m"));
    weir.suspend_forever("a").await.unwrap();
    assert_eq!(rule("a", "5/m and fixed 8/d", 1).await, None);
}

#[tokio::test]
async fn a_credit_is_known_for_as_long_as_it_is_kept() {
    let (server, weir) = timeless();
    for minutes in [0, 59] {
        server.set_clock(minutes * 60_000);
        let wallet = weir.credit_with_keep("w", "total 0", 500, "payment", HOUR).await.unwrap();
        assert_eq!(wallet.remaining, Some(500));
    }
}

#[tokio::test]
async fn a_url_may_end_in_a_slash_and_policies_are_shared_from_any_database() {
    let server = crate::servers::Launch::weir().on_loopback().start();
    let weir = patient(crate::servers::tcp_url(&server) + "/1/").build().unwrap();
    weir.share("api", "total 3").await.unwrap();
    assert_eq!(weir.take("k", "@api").block(HOUR).await.unwrap().remaining, Some(2));
    assert!(weir.unshare("api").await.unwrap());
    server.client().script("EXISTS k => 0\nSELECT 1\nEXISTS k => 1");
}
