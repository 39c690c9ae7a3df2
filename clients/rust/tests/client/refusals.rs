//! Refusals that the client remembers.

use crate::servers::calls;
use crate::support::{lone, ms, patient};
use std::time::Instant;

#[tokio::test]
async fn a_flood_does_not_reach_the_server_and_a_lifted_refusal_ends_within_a_second() {
    let (server, _) = lone();
    let weir = patient(server.url()).remember_refusals(10).build().unwrap();
    assert!(weir.take("k", "2/h").await.unwrap().allowed);
    let (started, mut waits) = (Instant::now(), Vec::new());
    for _ in 0..1_000 {
        waits.push(weir.take("k", "2/h").cost(2).await.unwrap().retry_after.unwrap());
    }
    assert!(calls(&server, "cl.take") <= 2 + started.elapsed().as_secs());
    assert!(waits[999] < waits[0] && waits[999] > ms(1_700_000), "the wait runs on");
    assert!(weir.take("k", "2/h").await.unwrap().allowed, "another cost is another call");
    assert!(
        weir.take("k", "2/h").cost(2).force().await.unwrap().allowed,
        "and so is another option"
    );

    weir.delete("k").await.unwrap();
    tokio::time::sleep(ms(1_000)).await;
    assert!(weir.take("k", "2/h").cost(2).await.unwrap().allowed);
}

#[tokio::test]
async fn a_refusal_ends_with_its_wait() {
    let (server, _) = lone();
    let weir = patient(server.url()).remember_refusals(10).build().unwrap();
    let wait = loop {
        let decision = weir.take("k", "1/200ms").await.unwrap();
        if !decision.allowed {
            break decision.retry_after.unwrap();
        }
    };
    tokio::time::sleep(wait).await;
    assert!(weir.take("k", "1/200ms").await.unwrap().allowed);
}

#[tokio::test]
async fn only_so_many_are_remembered_and_none_by_default() {
    let (server, forgetful) = lone();
    let weir = patient(server.url()).remember_refusals(2).build().unwrap();
    for key in ["a", "b", "c", "a"] {
        assert!(!weir.take(key, "total 0").await.unwrap().allowed);
        assert!(!forgetful.take("d", "total 0").await.unwrap().allowed);
    }
    assert_eq!(calls(&server, "cl.take"), 8);
}

#[tokio::test]
async fn a_node_counts_its_refusals_by_reason() {
    let (_server, weir) = lone();
    weir.suspend_forever("banned").await.unwrap();
    for (key, cost) in [("a", 1), ("a", 1), ("a", 1), ("a", 2), ("banned", 1)] {
        let _ = weir.take(key, "@api 1/h").cost(cost).await.unwrap();
    }
    let api = weir.nodes().await.unwrap()[0].refusal_stats().await.unwrap()["api"];
    assert_eq!([api.limited, api.locked, api.suspended, api.other], [2, 0, 1, 1]);
}
