//! The obvious use gives the right result. The Python package's tests have the cases that both share.

use crate::site::{Site, application, keys};
use crate::support::{lone, used};
use std::time::Duration;
use weir_client::{Charge, Error, Hold, RateLimitLayer, Reason, key_for};

#[tokio::test]
async fn work_that_is_cancelled_stays_charged_and_work_that_fails_goes_back() {
    let (server, weir) = lone();
    let hold = async |key: &str| {
        let charges = [Charge::new(key, "9000/d").cost(4000), Charge::new("slots", "concurrent 9")];
        weir.hold_all(&charges).await.unwrap()
    };
    drop(hold("dropped").await);
    let fails = async |_: &Hold| Err::<(), _>(Error::Invalid("the model failed".into()));
    assert!(hold("failed").await.run(fails).await.is_err());
    let hangs =
        hold("cancelled").await.run(async |_| std::future::pending::<Result<(), Error>>().await);
    assert!(tokio::time::timeout(Duration::from_millis(1), hangs).await.is_err());
    weir.flush().await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    let keys = ["dropped", "failed", "cancelled", "slots"];
    assert_eq!(keys.map(|key| used(&server, key)), [4000, 0, 4000, 0]);
}

#[tokio::test]
async fn one_cost_for_requests_and_tokens_is_an_error_and_a_suspension_needs_a_time() {
    let (server, weir) = lone();
    let charges = [Charge::new("requests", "5000/d"), Charge::new("tokens", "9000/d").cost(4000)];
    let hold = weir.hold_all(&charges).await.unwrap();
    assert!(matches!(hold.set_cost(1250), Err(Error::Invalid(_))));
    assert!(matches!(hold.settle(1250).await, Err(Error::Invalid(_))));
    weir.flush().await;
    assert_eq!(used(&server, "requests"), 1);

    assert!(matches!(weir.suspend("k", None).await, Err(Error::Invalid(_))));
    weir.suspend("k", Some(Duration::ZERO)).await.unwrap();
    assert_eq!(weir.take("k", "9/s").await.unwrap().reason, Reason::Ok);
}

#[tokio::test]
async fn two_layers_count_apart_and_one_layer_charges_all_its_keys_or_none() {
    let (server, weir) = lone();
    let inner = RateLimitLayer::new(weir.clone(), "1000/d")
        .also(|_| [(key_for("org", ["acme"]), "total 7")]);
    let site = Site::serve(application(inner).layer(RateLimitLayer::new(weir, "10/d"))).await;
    let mut passed = 0;
    for _ in 0..12 {
        passed += u32::from(site.get("/", "").await.status == 200);
    }
    assert_eq!(keys(&server), ["http2:address:127.0.0.1", "http:address:127.0.0.1", "org:acme"]);
    assert_eq!((passed, used(&server, "http2:address:127.0.0.1")), (7, 7));
}

#[tokio::test]
async fn also_may_name_a_requests_own_key_which_keeps_its_limit() {
    let (_server, weir) = lone();
    let limit = RateLimitLayer::new(weir, "total 1")
        .also(|_| [(key_for("http", ["address", "127.0.0.1"]), "off")]);
    let site = Site::serve(application(limit)).await;
    assert_eq!([site.get("/", "").await.status, site.get("/", "").await.status], [200, 429]);
}
