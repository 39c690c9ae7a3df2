//! `memory://`, which needs no server.

use crate::support::ms;
use weir_client::{Charge, Error, Info, Reason, Source, TestClock, Weir};

fn stopped() -> (TestClock, Weir) {
    let clock = TestClock::default();
    // A remembered refusal would outlast the clock's jump.
    let builder = Weir::builder("memory://").clock(clock.clone()).remember_refusals(10);
    (clock, builder.build().unwrap())
}

#[tokio::test]
async fn limits_and_holds_follow_the_test_clock() {
    let (clock, weir) = stopped();
    assert!(weir.take("k", "2/m").cost(2).await.unwrap().allowed);
    assert_eq!(weir.take("k", "2/m").await.unwrap().retry_after, Some(ms(30_000)));
    clock.advance(ms(30_000));
    assert!(weir.clone().take("k", "2/m").await.unwrap().allowed);

    weir.set_stock("seats", 3).await.unwrap();
    assert!(weir.take("seats", "stock").id("cart").hold(ms(500)).await.unwrap().allowed);
    let both = [Charge::new("seats", "stock").cost(2), Charge::new("j", "9/h")];
    weir.hold_all(&both).await.unwrap().finish().await.unwrap();
    assert_eq!(weir.stock("seats").await.unwrap().available, 0);
    clock.advance(ms(500));
    let stock = weir.stock("seats").await.unwrap();
    assert_eq!((stock.available, stock.held, stock.sold), (1, 0, 2));
}

#[tokio::test]
async fn without_a_test_clock_time_passes() {
    let weir = Weir::from_url(" MEMORY:// ").unwrap();
    let take = async || weir.take("k", "1/20ms").await.unwrap().allowed.then_some(());
    take().await.unwrap();
    crate::support::until("the bucket has refilled", take).await;
}

#[tokio::test]
async fn policies_are_shared_and_keys_are_deleted() {
    let (_, weir) = stopped();
    weir.share("api", "1/h").await.unwrap();
    let decision = weir.take("k", "@api 5/h").detail().await.unwrap();
    assert_eq!((decision.limit, decision.source), (Some(1), Some(Source::Shared)));
    assert!(matches!(weir.info("k").await, Ok(Some(Info::Limit(info))) if info.used == 1));
    assert!(weir.delete("k").await.unwrap() && !weir.delete("k").await.unwrap());
    assert!(weir.unshare("api").await.unwrap() && !weir.unshare("api").await.unwrap());
    assert_eq!(weir.take("k", "@api 5/h").await.unwrap().remaining, Some(4));
    assert!(matches!(weir.share("api", "stock").await, Err(Error::Command(_))));
}

#[tokio::test]
async fn the_keys_are_bounded_and_stock_is_never_dropped() {
    let weir = Weir::builder("memory://").max_keys(2).build().unwrap();
    weir.set_stock("seats", 1).await.unwrap();
    for key in ["a", "b"] {
        assert_eq!(weir.take(key, "1/h").await.unwrap().reason, Reason::Ok);
    }
    assert_eq!(weir.info("a").await.unwrap(), None);
    weir.set_stock("beds", 1).await.unwrap();
    let error = weir.take("c", "1/h").await.unwrap_err();
    assert!(error.to_string().contains("memory is full"), "{error}");
    assert_eq!(weir.stock("seats").await.unwrap().available, 1);
}

#[tokio::test]
async fn what_needs_a_server_says_so_and_charges_nothing() {
    let (_, weir) = stopped();
    for error in [
        weir.wait_for_replicas(1).take("k", "1/h").await.unwrap_err(),
        weir.nodes().await.unwrap_err(),
    ] {
        assert!(matches!(&error, Error::Invalid(text) if text.contains("needs a server")));
    }
    assert_eq!(weir.info("k").await.unwrap(), None);
}

#[test]
fn settings_that_do_not_go_with_the_url_are_named() {
    for (builder, words) in [
        (Weir::builder("memory://other"), "nothing after"),
        (Weir::builder("memory://").or_url("redis://localhost"), "no other URL"),
        (Weir::builder("redis://localhost").or_url("memory://"), "no other URL"),
        (Weir::builder("memory://").sentinel("group"), "no Sentinel"),
        (Weir::builder("memory://").max_keys(0), "max_keys"),
        (Weir::builder("redis://localhost").max_keys(5), "for memory://"),
        (Weir::builder("redis://localhost").clock(TestClock::default()), "for memory://"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
