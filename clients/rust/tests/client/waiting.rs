//! `block` where the process decides: in memory, and without the module.

use crate::servers::{Launch, calls};
use crate::support::{LONG, ms, without_module};
use futures_util::future::join_all;
use std::sync::Mutex;
use weir_client::{Charge, Reason, Weir};

async fn on_both_stores(test: impl AsyncFn(Weir)) {
    test(Weir::from_url("memory://").unwrap()).await;
    let server = Launch::managed().start();
    test(without_module(server.url()).build().unwrap()).await;
}

#[tokio::test]
async fn callers_are_served_in_the_order_in_which_they_came() {
    on_both_stores(async |weir| {
        let (first, order) =
            (weir.hold("slot", "concurrent 1").await.unwrap(), Mutex::new(Vec::new()));
        let (weir, served) = (&weir, &order);
        let callers = (0..20).map(|caller| async move {
            let hold = weir.hold("slot", "concurrent 1").block(LONG).await.unwrap();
            served.lock().unwrap().push(caller);
            hold.release().await.unwrap();
        });
        let release = async {
            tokio::time::sleep(ms(50)).await;
            first.release().await.unwrap();
        };
        tokio::join!(join_all(callers), release);
        assert_eq!(order.into_inner().unwrap(), Vec::from_iter(0..20));
    })
    .await;
}

#[tokio::test]
async fn a_bucket_is_waited_for_and_a_hopeless_wait_is_refused_at_once() {
    on_both_stores(async |weir| {
        let charges = [Charge::new("k", "1/30ms"), Charge::new("count", "total 9")];
        let takes = (0..5).map(|_| weir.take_all(&charges).block(LONG).into_future());
        assert!(join_all(takes).await.iter().all(|take| take.as_ref().unwrap().allowed));
        assert_eq!(weir.peek("count", "total 9").await.unwrap().remaining, Some(4));

        let take =
            async |cost| weir.take("rare", "1/d").cost(cost).block(LONG * 100).await.unwrap();
        let reasons = [take(1).await.reason, take(1).await.reason, take(2).await.reason];
        assert_eq!(reasons, [Reason::Ok, Reason::Limited, Reason::Never]);

        weir.set_stock("seats", 0).await.unwrap();
        assert!(!weir.take("seats", "stock").block(ms(30)).await.unwrap().allowed);
    })
    .await;
}

#[tokio::test]
async fn only_the_first_caller_asks_and_it_sees_what_another_process_frees() {
    let server = Launch::managed().start();
    let [weir, other] = [(); 2].map(|()| without_module(server.url()).build().unwrap());
    other.set_stock("seats", 0).await.unwrap();
    let buyers = (0..100).map(|_| weir.take("seats", "stock").block(LONG).into_future());
    let restock = async {
        tokio::time::sleep(ms(100)).await;
        let (started, before) = (std::time::Instant::now(), calls(&server, "evalsha"));
        tokio::time::sleep(ms(200)).await;
        let questions = u128::from(calls(&server, "evalsha") - before);
        assert!(questions <= started.elapsed().as_millis() / 25 + 3, "{questions}");
        other.add_stock("seats", 100, None).await.unwrap();
    };
    let (sales, ()) = tokio::join!(join_all(buyers), restock);
    assert!(sales.into_iter().all(|sale| sale.unwrap().allowed));
}
