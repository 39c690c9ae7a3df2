//! The guard.

use crate::servers::calls;
use crate::support::{
    LONG, SHORT, Worker, await_used, await_waiting, lone, ms, patient, until, used,
};
use weir_client::{Charge, Error, Reason, Weir};

#[tokio::test]
async fn a_hold_is_settled_finished_released_or_refused() {
    let (server, weir) = lone();
    let hold = async || weir.hold("k", "total 10").cost(4).await;
    hold().await.unwrap().settle(1).await.unwrap();
    hold().await.unwrap().release().await.unwrap();
    let last = hold().await.unwrap();
    assert_eq!(last.decision().remaining, Some(5));
    let id = last.id().to_owned();
    last.finish().await.unwrap();
    assert_eq!(used(&server, "k"), 5);
    assert!(weir.refund(&["k"], id, &[3]).await.unwrap().allowed);

    let refused = weir.hold("k", "total 10").cost(7).await;
    assert!(matches!(refused, Err(Error::Refused(decision)) if decision.remaining == Some(6)));
    let both = [Charge::new("k", "total 10").cost(2), Charge::new("j", "total 10").cost(5)];
    weir.hold_all(&both).await.unwrap().settle_each(&[1, 3]).await.unwrap();
    assert_eq!((used(&server, "k"), used(&server, "j"), calls(&server, "cl.release")), (5, 3, 1));
}

#[tokio::test]
async fn a_drop_a_panic_a_cancellation_and_a_bad_settle_each_free_a_slot() {
    let (server, weir) = lone();
    let hold = async |weir: Weir| weir.hold("k", "concurrent 1").ttl(LONG * 9).await.unwrap();
    let guard = hold(weir.clone()).await;
    std::thread::spawn(move || drop(guard)).join().unwrap();
    await_used(&server, "k", 0).await;

    let guard = hold(weir.clone()).await;
    assert!(tokio::spawn(async move { panic!("while {} is held", guard.id()) }).await.is_err());
    await_used(&server, "k", 0).await;

    let owned = weir.clone();
    let task = tokio::spawn(async move { hold(owned).await.lost().await });
    await_used(&server, "k", 1).await;
    task.abort();
    await_used(&server, "k", 0).await;

    weir.set_stock("s", 5).await.unwrap();
    let sale = weir.hold("s", "stock").ttl(LONG * 9).await.unwrap();
    assert!(matches!(sale.settle(2).await, Err(Error::Command(_))));
    await_used(&server, "s", 0).await;
}

#[tokio::test]
async fn a_task_that_is_cancelled_before_the_grant_arrives_leaks_nothing() {
    let (server, weir) = lone();
    assert!(weir.take("connect", "9/s").await.unwrap().allowed);
    server.signal(libc::SIGSTOP);
    assert!(
        tokio::time::timeout(SHORT, weir.hold("k", "concurrent 1").ttl(LONG * 9)).await.is_err()
    );
    server.signal(libc::SIGCONT);
    until("the release arrives", async || (calls(&server, "cl.release") == 1).then_some(())).await;
    assert_eq!((used(&server, "k"), calls(&server, "cl.take")), (0, 2));
}

#[tokio::test]
async fn a_hold_outlives_its_ttl_only_while_its_process_lives() {
    let ttl = ms(1_500);
    if let Some(url) = Worker::job() {
        let weir = patient(url).build().unwrap();
        let hold = weir.hold("k", "concurrent 1").ttl(ttl).await.unwrap();
        Worker::report(hold.id());
        return hold.lost().await;
    }
    let (server, weir) = lone();
    let mut worker = Worker::start(&server.url());
    let id = worker.result();
    tokio::time::sleep(ttl * 2).await;
    assert_eq!(used(&server, "k"), 1);
    drop(worker);
    assert!(weir.id_status("k", id).await.unwrap().unwrap().time_left.unwrap() <= ttl);
    await_used(&server, "k", 0).await;
}

#[tokio::test]
async fn the_caller_learns_that_a_hold_was_taken_away() {
    let (_server, weir) = lone();
    let hold = weir.hold("k", "concurrent 1").ttl(ms(3_000)).await.unwrap();
    assert!(!hold.is_lost());
    assert!(weir.release(&["k"], hold.id()).await.unwrap().allowed);
    tokio::time::timeout(LONG, hold.lost()).await.unwrap();
    assert!(matches!(
        hold.finish().await,
        Err(Error::HoldLost { reason: Reason::Released, settled: false })
    ));
}

#[tokio::test]
async fn the_caller_learns_that_a_hold_could_not_be_renewed() {
    let (server, weir) = lone();
    let hold = weir.hold("k", "total 9").cost(5).ttl(SHORT).await.unwrap();
    server.signal(libc::SIGSTOP);
    tokio::time::timeout(LONG / 2, hold.lost()).await.unwrap();
    server.signal(libc::SIGCONT);
    assert!(matches!(hold.settle(2).await, Err(Error::HoldLost { settled: true, .. })));
    assert_eq!(used(&server, "k"), 2);

    let starved = weir.hold("k", "total 9").ttl(SHORT).await.unwrap();
    std::thread::sleep(SHORT);
    assert!(starved.is_lost(), "the renewing task never got to run");
}

#[tokio::test]
async fn a_block_outlasts_the_timeout() {
    let (server, weir) = lone();
    let first = weir.hold("k", "concurrent 1").await.unwrap();
    let timeout = ms(1_000);
    let hasty = Weir::builder(server.url()).timeout(timeout).build().unwrap();
    let (second, ()) =
        tokio::join!(hasty.hold("k", "concurrent 1").ttl(timeout).block(LONG), async {
            await_waiting(&server, 1).await;
            tokio::time::sleep(timeout * 3 / 2).await;
            first.finish().await.unwrap();
        });
    let second = second.unwrap();
    assert!(!second.is_lost(), "its ttl starts at the grant");
    second.finish().await.unwrap();

    let _third = weir.hold("k", "concurrent 1").await.unwrap();
    let refused = weir.hold("k", "concurrent 1").block(ms(50)).await;
    assert!(matches!(refused, Err(Error::Refused(decision)) if decision.reason == Reason::Limited));
}

#[tokio::test]
async fn a_task_that_is_cancelled_at_any_point_leaves_no_slot_held() {
    let (server, weir) = lone();
    for turns in 0..60 {
        let weir = weir.clone();
        let task = tokio::spawn(async move {
            weir.hold("k", "concurrent 99").ttl(LONG * 9).await.unwrap().finish().await.unwrap();
        });
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        task.abort();
        assert!(!task.await.is_err_and(|error| error.is_panic()));
    }
    // This comes after every take on the shared connection.
    assert!(weir.peek("k", "concurrent 99").await.unwrap().allowed);
    await_used(&server, "k", 0).await;
}

#[tokio::test]
async fn a_hold_that_knows_its_running_cost_settles_at_that_on_any_exit() {
    let (server, weir) = lone();
    let hold = async |key| {
        let hold = weir.hold(key, "total 5000").cost(1_000).ttl(LONG * 9).await.unwrap();
        hold.set_cost(100).unwrap();
        hold.set_cost(900).unwrap();
        hold
    };
    drop(hold("dropped").await);
    let guard = hold("cancelled").await;
    tokio::spawn(async move { guard.lost().await }).abort();
    hold("finished").await.finish().await.unwrap();
    hold("settled").await.settle(7).await.unwrap();
    hold("released").await.release().await.unwrap();
    let both = [Charge::new("a", "total 9"), Charge::new("b", "total 9")];
    let pair = weir.hold_all(&both).cost(5).await.unwrap();
    assert!(pair.set_cost_each(&[1]).is_err() && pair.set_cost_each(&[1, 8]).is_ok());
    drop(pair);
    let expected = [("dropped", 900), ("cancelled", 900), ("finished", 900), ("settled", 7)];
    for (key, units) in expected.into_iter().chain([("released", 0), ("a", 1), ("b", 8)]) {
        await_used(&server, key, units).await;
    }
}

#[tokio::test]
async fn a_hold_under_the_callers_id_is_charged_once_and_released_by_a_drop() {
    let (server, weir) = lone();
    assert!(weir.take("k", "total 9").cost(4).id("job").hold(LONG * 9).await.unwrap().allowed);
    let hold = weir.hold("k", "total 9").cost(4).id("job").await.unwrap();
    assert_eq!((hold.id(), hold.decision().reason), ("job", Reason::Replayed));
    drop(hold);
    await_used(&server, "k", 0).await;
    weir.hold("k", "total 9").cost(20).partial().await.unwrap().finish().await.unwrap();
    assert_eq!(used(&server, "k"), 9);
}

#[test]
fn a_program_that_just_ends_gives_back_its_holds_and_batches() {
    if let Some(url) = Worker::job() {
        let weir = patient(url).build().unwrap();
        let site = weir.prefetch_with_max_age("site", "total 1000", LONG * 9);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            for _ in 0..100 {
                assert!(site.take().await.unwrap().allowed);
            }
            let _slot = weir.hold("slots", "concurrent 1").ttl(LONG * 9).await.unwrap();
            let tokens = weir.hold("tokens", "total 99").cost(50).ttl(LONG * 9).await.unwrap();
            tokens.set_cost(7).unwrap();
            tokio::spawn(async move { tokens.lost().await });
        });
        Worker::report("ended");
        std::process::exit(0);
    }
    let (server, _) = lone();
    assert_eq!(Worker::start(&server.url()).result(), "ended");
    assert_eq!(["site", "slots", "tokens"].map(|key| used(&server, key)), [100, 0, 7]);
}
