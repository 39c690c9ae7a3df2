//! A process that is slow, or short of files, must not take that for an outage. Each client here
//! allows calls in an outage and asks about a spent key, so a mistaken outage shows as a grant.

use crate::relay::Relay;
use crate::servers::{Launch, Server, tcp_url};
use crate::site::{Site, application};
use crate::support::{Worker, limit_files, lone, ms, until};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::task::{JoinSet, yield_now};
use weir_client::{Decision, Error, OnError, RateLimitLayer, Reason, Weir};

const TIMEOUT: Duration = ms(500);
const SPENT: &str = "total 0";

fn allowing(url: &str) -> Weir {
    Weir::builder(url).timeout(TIMEOUT).on_error(OnError::Allow).build().unwrap()
}

async fn connected(url: &str) -> Weir {
    let weir = allowing(url);
    until("it connects", async || (!take(&weir).await.degraded).then_some(())).await;
    weir
}

async fn take(weir: &Weir) -> Decision {
    weir.take("k", SPENT).await.unwrap()
}

/// Holds up the runtime for `time`, in each of so many turns.
async fn hog(time: Duration, turns: usize) {
    for _ in 0..turns {
        std::thread::sleep(time);
        yield_now().await;
    }
}

#[tokio::test]
async fn a_runtime_that_blocks_again_and_again_lets_no_call_through() {
    let (server, _) = lone();
    let weir = connected(&server.url()).await;
    let site = weir.prefetch("k", SPENT);
    let takes = join_all((0..2_000).map(|_| take(&weir)));
    let prefetched = join_all((0..200).map(|_| site.take()));
    let (takes, prefetched, ()) = tokio::join!(biased; takes, prefetched, hog(TIMEOUT + ms(50), 3));
    assert!(takes.iter().all(|decision| decision.reason == Reason::Never));
    assert!(prefetched.into_iter().all(|decision| !decision.unwrap().allowed));
}

#[tokio::test]
async fn a_new_client_on_a_runtime_with_slow_turns_lets_no_call_through() {
    let (server, _) = lone();
    let weir = allowing(&server.url());
    tokio::spawn(hog(TIMEOUT / 5, usize::MAX));
    let decisions = join_all((0..20).map(|_| take(&weir))).await;
    assert!(decisions.iter().all(|decision| decision.reason == Reason::Never), "{decisions:?}");
}

#[tokio::test]
async fn a_silent_server_is_an_outage_for_a_slow_runtime_too() {
    let (server, _) = lone();
    let weir = connected(&server.url()).await;
    server.signal(libc::SIGSTOP);
    tokio::spawn(hog(TIMEOUT / 15, usize::MAX));
    assert!(take(&weir).await.degraded);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flood_of_2000_connections_on_a_spent_key_lets_none_through() {
    limit_files(None);
    let (server, _) = lone();
    // The application's own work on the whole flood takes several timeouts.
    let layer = RateLimitLayer::new(allowing(&server.url()), SPENT).cost(|_| {
        std::thread::sleep(TIMEOUT / 300);
        1
    });
    let site = Site::serve(application(layer)).await;
    let sockets = join_all((0..2_000).map(|_| site.connect())).await;
    let requests = sockets.into_iter().map(|socket| Site::exchange(socket, "GET /", ""));
    let answers = requests.collect::<JoinSet<_>>().join_all().await;
    assert_eq!(answers.iter().filter(|answer| answer.status != 429).count(), 0);
}

#[tokio::test]
async fn too_few_files_are_an_error_and_no_outage() {
    if let Some(url) = Worker::job() {
        let clients = [allowing(&url), allowing(&url.replace("127.0.0.1", "localhost"))];
        limit_files(Some(64));
        let files: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        let takes = clients.iter().cycle().take(10).map(async |weir| weir.take("k", SPENT).await);
        for result in join_all(takes).await {
            assert!(matches!(result, Err(Error::Overloaded(_))), "{result:?}");
        }
        drop(files);
        for weir in &clients {
            assert_eq!(take(weir).await.reason, Reason::Never);
        }
        return Worker::report("none was allowed");
    }
    let server = Launch::weir().on_loopback().start();
    assert_eq!(Worker::start(&tcp_url(&server)).result(), "none was allowed");
}

#[tokio::test]
async fn connections_that_are_dropped_silently_cost_about_one_timeout() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = connected(&relay.url).await;
    let keys: Vec<_> = (0..16).map(|key| key.to_string()).collect();
    let wait = async |key| weir.take(key, SPENT).block(ms(600_000)).await.unwrap();
    join_all(keys.iter().map(wait)).await;
    relay.drop_silently();
    assert!(take(&weir).await.degraded);
    for key in &keys {
        assert!(!weir.take(key, SPENT).await.unwrap().degraded && !wait(key).await.degraded);
    }

    // A caller that would wait in line finds out before its block, and loses no verdict.
    relay.drop_silently();
    tokio::time::sleep(ms(1_000)).await;
    assert_eq!(wait(&keys[0]).await.reason, Reason::Never);
}

#[tokio::test]
async fn many_calls_on_one_lost_connection_dont_condemn_the_server() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let weir = connected(&relay.url).await;
    relay.lose_replies(1);
    assert!(join_all((0..10).map(|_| take(&weir))).await.iter().all(|lost| lost.degraded));
    assert_eq!(take(&weir).await.reason, Reason::Never);
}

#[test]
fn a_runtime_that_stands_still_holds_up_no_other() {
    let (server, _) = Server::with_client();
    let runtimes = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let weir = runtimes[0].block_on(connected(&server.url()));
    let mut client = server.client();
    let mut opened = || client.info("stats", "total_connections_received").parse::<u32>().unwrap();
    let before = opened();
    for runtime in runtimes.iter().cycle().take(20) {
        assert_eq!(runtime.block_on(take(&weir)).reason, Reason::Never);
    }
    assert_eq!(opened() - before, 3, "the second runtime's connections");
}
