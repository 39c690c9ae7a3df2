//! Callers that wait in line, over a bounded number of connections.

use crate::servers::Server;
use crate::support::{LONG, await_waiting, lone, ms, patient, until};
use futures_util::future::join_all;
use std::sync::Mutex;
use tokio::task::JoinSet;
use weir_client::{OnError, Reason};

#[tokio::test]
async fn a_crowd_on_one_key_waits_over_a_few_connections() {
    let (server, mut client) = Server::with_stopped_clock();
    let weir = patient(server.url()).on_error(OnError::Allow).build().unwrap();
    let callers = std::iter::repeat_n(weir.clone(), 1_200)
        .map(async |weir| weir.take("k", "sliding 20/s").block(LONG * 20).await.unwrap());
    let mut callers: JoinSet<_> = callers.collect();
    for _ in 0..20 {
        assert_eq!(callers.join_next().await.unwrap().unwrap().reason, Reason::Ok);
    }
    await_waiting(&server, 8).await;
    assert!(callers.try_join_next().is_none());
    let connections: u32 = client.info("clients", "connected_clients").parse().unwrap();
    assert!(connections < 20, "{connections}");

    let late = weir.take("k", "sliding 20/s").block(ms(50)).await.unwrap();
    assert_eq!((late.reason, late.degraded), (Reason::Limited, false), "the server's verdict");
    callers.shutdown().await;
    await_waiting(&server, 0).await;
}

#[tokio::test]
async fn callers_are_served_in_the_order_in_which_they_came() {
    let (server, weir) = lone();
    let (first, served) = (weir.hold("k", "concurrent 1").await.unwrap(), Mutex::new(Vec::new()));
    let callers = (0..30).map(async |number| {
        let hold = weir.hold("k", "concurrent 1").block(LONG).await.unwrap();
        served.lock().unwrap().push(number);
        hold.finish().await.unwrap();
    });
    tokio::join!(join_all(callers), async {
        await_waiting(&server, 8).await;
        first.finish().await.unwrap();
    });
    assert_eq!(served.into_inner().unwrap(), Vec::from_iter(0..30));
}

#[tokio::test]
async fn lines_that_use_every_connection_shut_out_no_other_key() {
    let (server, _) = lone();
    let weir = patient(server.url()).max_connections(2).build().unwrap();
    let mut holds = Vec::new();
    for key in ["a", "b", "c"] {
        holds.push(weir.hold(key, "concurrent 1").await.unwrap());
    }
    let wait = |key: &'static str| {
        let weir = weir.clone();
        tokio::spawn(async move { weir.hold(key, "concurrent 1").block(LONG * 20).await })
    };
    let _stuck = [wait("a"), wait("b")];
    await_waiting(&server, 2).await;
    assert!(weir.take("free", "9/s").block(LONG * 20).await.unwrap().allowed);
    let hopeless = weir.take("x", "total 1").cost(2).block(LONG * 20);
    assert_eq!(hopeless.await.unwrap().reason, Reason::Never);

    let third = wait("c");
    until("the third has tried", async || {
        let top = server.client().ok("CL.TOP");
        top.items().iter().any(|row| row[0].is("c")).then_some(())
    })
    .await;
    holds.pop().unwrap().finish().await.unwrap();
    assert!(third.await.unwrap().is_ok());
    await_waiting(&server, 2).await;
}
