//! Units that are fetched in batches.

use crate::relay::Relay;
use crate::servers::{Server, calls};
use crate::support::{LONG, SHORT, Worker, await_used, lone, ms, patient, until, used};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio::time::sleep;
use weir_client::{Error, OnError, Prefetch, Reason, Weir};

const PLENTY: &str = "total 1000000000";

async fn spend(site: &Prefetch, units: u64) {
    for _ in 0..units {
        assert!(site.take().await.unwrap().allowed);
    }
}

/// Spends until the batch has at least `spare` units, and returns how many that took.
async fn spend_until_spare(server: &Server, site: &Prefetch, spare: i64) -> i64 {
    let mut spent = 0;
    while used(server, "k") - spent < spare {
        spend(site, 16).await;
        spent += 16;
    }
    spent
}

#[tokio::test]
async fn batches_start_at_one_follow_demand_and_what_is_left_goes_back() {
    let (server, weir) = lone();
    let site = weir.prefetch_with_max_age("k", PLENTY, LONG);
    spend(&site, 1).await;
    assert_eq!(used(&server, "k"), 1);
    spend(&site, 9_999).await;
    assert_eq!((calls(&server, "cl.take"), used(&server, "k")), (14, 16_383), "each batch doubles");
    site.close().await.unwrap();
    assert_eq!(used(&server, "k"), 10_000);

    let slow = weir.prefetch_with_max_age("slow", PLENTY, ms(20));
    for taken in 1..=3 {
        spend(&slow, 1).await;
        assert_eq!(used(&server, "slow"), taken);
        sleep(ms(30)).await;
    }
}

#[tokio::test]
async fn unspent_units_go_back_by_themselves_also_after_a_drop() {
    let (server, weir) = lone();
    let site = weir.prefetch_with_max_age("k", PLENTY, SHORT);
    let spent = spend_until_spare(&server, &site, 1).await;
    drop(site);
    await_used(&server, "k", spent).await;
}

#[tokio::test]
async fn a_cost_is_granted_whole_or_not_at_all() {
    let (server, weir) = lone();
    let site = weir.prefetch_with_max_age("k", "fixed 100/h", LONG);
    for _ in 0..14 {
        assert_eq!(site.take_cost(7).await.unwrap().granted, 7);
    }
    let refusal = site.take_cost(7).await.unwrap();
    assert_eq!((refusal.reason, refusal.remaining), (Reason::Limited, Some(2)));
    assert!(refusal.retry_after.unwrap() > LONG);
    assert_eq!(site.take_cost(101).await.unwrap().granted, 0);
    spend(&site, 2).await;
    assert!(!site.take().await.unwrap().allowed);
    assert_eq!(used(&server, "k"), 100);
}

#[tokio::test]
async fn a_suspension_arrives_within_max_age_and_its_end_within_a_second() {
    let (server, weir) = lone();
    let site = weir.prefetch("k", PLENTY);
    spend(&site, 100_000).await;
    server.client().ok("CL.SUSPEND k FOREVER");
    // The runtime stands still too, so that no timer can end the batch in the take's place.
    std::thread::sleep(ms(101));
    let (before, started) = (calls(&server, "cl.take"), Instant::now());
    for _ in 0..1_000 {
        assert_eq!(site.take().await.unwrap().reason, Reason::Suspended);
    }
    assert!(calls(&server, "cl.take") - before <= 1 + started.elapsed().as_secs());
    server.client().ok("CL.RESUME k");
    sleep(ms(1_000)).await;
    spend(&site, 1).await;
}

#[tokio::test]
async fn a_policy_can_change_under_a_prefetch() {
    let (server, weir) = lone();
    let site = weir.prefetch("k", "@site fixed 1000000/h");
    for policy in ["off", "fixed 5/h shadow", "fixed 1000/h"] {
        server.client().ok(&format!("CL.POLICY SET site '{policy}'"));
        sleep(ms(101)).await;
        spend(&site, 300).await;
    }
    let mut granted = 300;
    while site.take().await.unwrap().allowed {
        granted += 1;
        assert!(granted <= 1_000);
    }
    assert!(used(&server, "k") >= 900);
}

#[tokio::test]
async fn a_batch_whose_reply_is_lost_is_charged_once_or_goes_back() {
    let (server, _) = lone();
    let relay = Relay::start(&server);
    let site = patient(&relay.url).build().unwrap().prefetch_with_max_age("k", PLENTY, LONG);
    spend(&site, 1).await;
    relay.lose_replies(1);
    spend(&site, 2).await;
    assert_eq!(used(&server, "k"), 3);
    relay.lose_replies(3);
    assert!(matches!(site.take().await, Err(Error::Unavailable(_))));
    await_used(&server, "k", 3).await;
}

#[tokio::test]
async fn in_an_outage_on_error_decides_for_every_waiting_caller() {
    let (server, _) = lone();
    let weir = Weir::builder(server.url()).timeout(SHORT).on_error(OnError::Allow).build().unwrap();
    let site = weir.prefetch("k", PLENTY);
    server.signal(libc::SIGSTOP);
    let callers =
        std::iter::repeat_n(site.clone(), 200).map(async |site| site.take().await.unwrap());
    let decisions =
        tokio::time::timeout(LONG, callers.collect::<JoinSet<_>>().join_all()).await.unwrap();
    assert!(decisions.iter().all(|decision| decision.allowed && decision.degraded));
    server.signal(libc::SIGCONT);
    until("it recovers", async || (!site.take().await.unwrap().degraded).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn threads_get_exactly_what_is_charged() {
    let (server, weir) = lone();
    // So short an age makes batches end while threads are spending them.
    let site = weir.prefetch_with_max_age("k", PLENTY, ms(2));
    let threads = (1..=8).map(|cost| {
        let site = site.clone();
        async move {
            for _ in 0..20_000 {
                assert_eq!(site.take_cost(cost).await.unwrap().granted, cost);
            }
        }
    });
    threads.collect::<JoinSet<_>>().join_all().await;
    site.close().await.unwrap();
    await_used(&server, "k", 36 * 20_000).await;
}

/// Takes in bursts with pauses between them, until the key `stop` exists.
async fn demand(job: &str) {
    let [url, limit, burst, pause_ms] = job.split('|').collect::<Vec<_>>()[..] else {
        panic!("{job}")
    };
    let weir = patient(url).build().unwrap();
    let (site, mut granted) = (weir.prefetch("k", limit), 0);
    assert!(weir.incr("ready", 1).await.unwrap().allowed);
    while weir.info("stop").await.unwrap().is_none() {
        for _ in 0..burst.parse().unwrap() {
            granted += site.take().await.unwrap().granted;
        }
        sleep(ms(pause_ms.parse().unwrap())).await;
    }
    site.close().await.unwrap();
    Worker::report(granted);
}

/// The units that eight processes get, whose demands differ a thousandfold. `run` moves the server's
/// clock, so the limit's worth is exact however busy the machine is.
async fn granted_to_eight(limit: &str, run: impl AsyncFnOnce(&Server)) -> u64 {
    let (server, mut client) = Server::with_stopped_clock();
    let demands = ["1000|1", "500|2", "300|5", "100|5", "700|150", "20|10", "5|20", "1|30"];
    let mut workers =
        demands.map(|demand| Worker::start(&format!("{}|{limit}|{demand}", server.url())));
    client.await_reply("GET ready", "8");
    run(&server).await;
    client.ok("SET stop 1");
    workers.iter_mut().map(|worker| worker.result().parse::<u64>().unwrap()).sum()
}

/// Waits until the limit has had no unit left for longer than a batch lives.
async fn await_spent(server: &Server, limit: &str) {
    let mut last_had_units = Instant::now();
    until("the limit is spent", async || {
        if server.client().ok(&format!("CL.PEEK k '{limit}'"))[2].int() > 0 {
            last_had_units = Instant::now();
        }
        (last_had_units.elapsed() > ms(150)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn eight_processes_never_get_more_than_the_limit_and_use_nearly_all_of_it() {
    if let Some(job) = Worker::job() {
        return demand(&job).await;
    }
    // Each limit has 50,000 units at the start, and gains so many with each step of the clock.
    for (limit, step_ms, gain) in
        [("50000/100ms", 50, 25_000), ("fixed 50000/100ms", 101, 50_000), ("total 50000", 0, 0)]
    {
        let granted = granted_to_eight(limit, async |server| {
            for step in 0..=5 {
                server.set_clock(step * step_ms);
                await_spent(server, limit).await;
            }
        })
        .await;
        let worth = 50_000 + 5 * gain;
        println!("{limit}: {granted} of {worth}");
        assert!(granted <= worth && granted * 100 >= worth * 95, "{limit}: {granted} of {worth}");
    }
}

#[tokio::test]
async fn a_suspension_and_its_end_reach_eight_processes() {
    if let Some(url) = Worker::job() {
        let weir = patient(url).build().unwrap();
        let site = weir.prefetch("k", PLENTY);
        spend(&site, 10_000).await;
        for (phase, is_allowed) in [("suspended", false), ("resumed", true)] {
            assert!(weir.incr(format!("before:{phase}"), 1).await.unwrap().allowed);
            until(phase, async || {
                let _ = site.take().await.unwrap();
                weir.info(phase).await.unwrap()
            })
            .await;
            assert_eq!(site.take().await.unwrap().allowed, is_allowed, "{phase}");
        }
        return Worker::report("in time");
    }
    let (server, mut client) = Server::with_client();
    let mut workers = [(); 8].map(|()| Worker::start(&server.url()));
    // A phase is announced when the promised time has passed, and must then be in force.
    for (phase, command, promised_ms) in
        [("suspended", "CL.SUSPEND k FOREVER", 100), ("resumed", "CL.RESUME k", 1_000)]
    {
        client.await_reply(&format!("GET before:{phase}"), "8");
        client.ok(command);
        sleep(ms(promised_ms + 1)).await;
        client.ok(&format!("SET {phase} 1"));
    }
    assert!(workers.iter_mut().all(|worker| worker.result() == "in time"));
}

struct CountingAllocator;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[tokio::test]
async fn a_take_that_has_units_neither_waits_nor_allocates() {
    let (server, weir) = lone();
    let site = weir.prefetch_with_max_age("k", PLENTY, Duration::from_secs(600));
    let spent = spend_until_spare(&server, &site, 1_000).await;
    let before = ALLOCATIONS.get();
    for taken in 1..=1_000 {
        let poll = pin!(site.take()).poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(Ok(decision)) = poll else { panic!("the take had to wait") };
        assert_eq!(decision.remaining, Some(1_000_000_000 - spent as u64 - taken));
    }
    assert!(before > 0 && ALLOCATIONS.get() == before);
}

#[tokio::test]
async fn a_batch_that_a_trial_would_have_refused_says_so() {
    let (_server, weir) = lone();
    let site = weir.prefetch_with_max_age("k", "10/h shadow", LONG);
    for taken in 0..1_000 {
        let decision = site.take().await.unwrap();
        assert!(decision.allowed && (taken < 20 || decision.reason == Reason::Shadow), "{taken}");
    }
}

#[tokio::test]
async fn batches_serve_every_waiting_caller_also_when_they_come_too_old_to_keep() {
    for max_age in [ms(100), ms(10)] {
        let (server, _) = lone();
        let relay = Relay::start(&server);
        relay.delay_by(ms(30));
        let site = patient(&relay.url).build().unwrap().prefetch_with_max_age("k", PLENTY, max_age);
        let callers =
            std::iter::repeat_n(site.clone(), 64).map(async |site| spend(&site, 10).await);
        callers.collect::<JoinSet<_>>().join_all().await;
        let server_calls = calls(&server, "cl.take") + calls(&server, "cl.refund");
        assert!(server_calls * 20 <= 640, "{max_age:?}: {server_calls}");
        site.close().await.unwrap();
        await_used(&server, "k", 640).await;
    }
}

/// Both keys see the same demand at the same moments, so a busy machine affects them alike.
#[tokio::test]
async fn under_sliding_a_light_process_gets_about_its_share_beside_a_heavy_one() {
    const LIMIT: &str = "sliding 100/400ms";
    let (_server, weir) = lone();
    let [heavy, light] = [(); 2].map(|()| weir.prefetch("prefetched", LIMIT));
    let (mut plain, mut prefetched) = (0, 0);
    let started = Instant::now();
    for round in (0..).take_while(|_| started.elapsed() < ms(4_000)) {
        for _ in 0..4 {
            let _ = (heavy.take().await.unwrap(), weir.take("plain", LIMIT).await.unwrap());
        }
        // The first window has room for both, so it is left out.
        if round % 5 == 0 && started.elapsed() > ms(400) {
            prefetched += light.take().await.unwrap().granted;
            plain += weir.take("plain", LIMIT).await.unwrap().granted;
        }
        sleep(ms(1)).await;
    }
    println!("{prefetched} with prefetching, and {plain} without");
    assert!(plain > 0 && prefetched * 4 >= plain * 3, "{prefetched} against {plain}");
}
