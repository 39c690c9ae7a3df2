//! Three whole jobs, with clients that lose replies, walk away and die.

use crate::harness::{Client, Reply, Server, eventually, in_parallel};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

/// A third of the time the first reply is lost, and the command is sent again on a new connection.
fn unreliably(
    server: &Server,
    client: &mut Client,
    random: &mut fastrand::Rng,
    line: &str,
) -> Reply {
    if random.u8(0..3) == 0 {
        client.ok(line);
        *client = server.client();
    }
    client.ok(line)
}

#[test]
fn a_flash_sale_sells_exactly_its_stock_and_one_to_a_buyer() {
    let (server, mut owner) = Server::with_client();
    owner.ok("CL.STOCK item SET 100");
    let abandoned = AtomicI64::new(0);
    let sales = in_parallel(50, |index| {
        let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(index as u64));
        let (mut buyers, mut cart) = (Vec::new(), 0);
        eventually("the sale is over", || {
            cart += 1;
            let (buyer, id) = (random.u32(0..150), format!("cart{index}:{cart}"));
            let (keys, will_pay) = (format!("2 item buyer{buyer}"), random.u8(0..3) > 0);
            let mut call = |line: String| unreliably(&server, &mut client, &mut random, &line);
            if call(format!("CL.MTAKE {keys} stock 1 'total 1' 1 ID {id} HOLD 300")).is_allowed() {
                if !will_pay {
                    abandoned.fetch_add(1, SeqCst);
                } else if call(format!("CL.SETTLE {keys} {id} 1 1")).is_allowed() {
                    buyers.push(buyer);
                }
            }
            let levels = client.ok("CL.STOCK item ADD 0");
            assert_eq!(levels[1].int() + levels[2].int() + levels[3].int(), 100);
            levels[3].is("100")
        });
        buyers
    });
    let sales = sales.concat();
    assert_eq!((sales.len(), BTreeSet::from_iter(&sales).len()), (100, 100));
    assert!(abandoned.into_inner() > 0);
    owner.expect("CL.STOCK item ADD 0", "[0, 0, 0, 100, ok]");
}

#[test]
fn a_token_proxy_is_charged_exactly_what_it_used() {
    let (server, mut owner) = Server::with_client();
    let [minute, month] = ["'sliding 1000000/1m'", "'calendar 20000/month'"];
    let (running, started_ms) = (AtomicI64::new(0), owner.now_ms());
    let month_ends_ms = started_ms + owner.ok(&format!("CL.TAKE probe {month}"))[4].int();
    if month_ends_ms - started_ms < 60_000 {
        owner.let_pass_ms(month_ends_ms - started_ms);
    }
    let costs = in_parallel(12, |index| {
        let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(index as u64));
        let mut costs = Vec::new();
        for id in (0..).map(|n| format!("request{index}:{n}")) {
            let actual = random.i64(10..200);
            let mut call = |line: String| unreliably(&server, &mut client, &mut random, &line);
            let reply = call(format!(
                "CL.MTAKE 3 minute month slots {minute} 100 {month} 100 'concurrent 4' 1 ID {id} HOLD 1h"
            ));
            if !reply[2][1].is_allowed() {
                break;
            }
            if reply.is_allowed() {
                assert!(running.fetch_add(1, SeqCst) < 4);
                std::thread::yield_now();
                running.fetch_sub(1, SeqCst);
                assert!(
                    call(format!("CL.SETTLE 3 minute month slots {id} {actual} {actual} 1"))
                        .is_allowed()
                );
                costs.push(actual);
            }
        }
        costs
    });
    let costs = costs.concat();
    assert!(costs.iter().any(|cost| *cost < 100) && costs.iter().any(|cost| *cost > 100));
    let spent: i64 = costs.iter().sum();
    assert!((19_500..20_500).contains(&spent), "{spent}");
    for (key, used) in [("minute", spent), ("month", spent), ("slots", 0)] {
        assert_eq!(owner.ok(&format!("CL.INFO {key}")).field("used").int(), used, "{key}");
    }
}

#[test]
fn a_worker_pool_gets_its_slots_back_from_killed_workers() {
    let (server, mut owner) = Server::with_client();
    // Each worker is killed in its fourth job, so thirty die holding one of three slots.
    let leases = in_parallel(30, |index| {
        let mut client = server.client();
        let jobs = (0..4).map(|job| {
            let (id, hold_ms) =
                (format!("worker{index}:{job}"), if job < 3 { 3_600_000 } else { 60 });
            let (take, mut asked_ms) =
                (format!("CL.TAKE pool 'concurrent 3' ID {id} HOLD {hold_ms}"), 0);
            eventually("a slot is free", || {
                asked_ms = client.now_ms();
                client.ok(&take).is_allowed()
            });
            let from_ms = client.now_ms() + 1;
            if job == 3 {
                return from_ms..asked_ms + hold_ms;
            }
            client.expect(&format!("CL.RENEW 1 pool {id} 1h"), "[0, ok]");
            client.let_pass_ms(2);
            let until_ms = client.now_ms();
            client.expect(&format!("CL.RELEASE 1 pool {id}"), "[0, ok]");
            from_ms..until_ms
        });
        jobs.collect::<Vec<_>>()
    });
    let leases = leases.concat();
    let holders_at = |ms| leases.iter().filter(|lease| lease.contains(&ms)).count();
    assert!(leases.iter().all(|lease| holders_at(lease.start) <= 3));
    owner.await_reply("CL.PEEK pool 'concurrent 3' COST 3", "[0, 3, 3, 0, 0, 0, ok]");
}
