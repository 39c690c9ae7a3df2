//! Without the module: keys with so many ids that they are sorted sets.

use crate::relay::Relay;
use crate::servers::{Group, Launch, calls, tcp_url};
use crate::support::{LONG, Worker, ms, until, without_module};
use futures_util::future::{join_all, try_join_all};
use weir_client::{Charge, Error, Info, Reason, TestClock, Weir};

async fn ids(weir: &Weir, key: &str) -> u64 {
    let Ok(Some(Info::Limit(info))) = weir.info(key).await else { panic!("{key} is no limit") };
    info.ids
}

#[tokio::test]
async fn holds_settle_in_a_loop_and_their_own_calls_forget_the_old_ids() {
    let (server, clock) = (Launch::managed().start(), TestClock::default());
    let writers =
        [(); 2].map(|()| without_module(server.url()).clock(clock.clone()).build().unwrap());
    for round in 0..600 {
        let hold = writers[round % 2].hold("tokens", "total 1000000").cost(40).await.unwrap();
        hold.settle(10).await.unwrap();
    }
    assert_eq!(ids(&writers[0], "tokens").await, 600);
    server.client().expect("TYPE tokens", "zset");
    assert!(
        writers[0].take("tokens", "total 1000000").id("lasting").keep(LONG * 100).await.is_ok()
    );

    clock.advance(ms(301_000));
    let newcomer = without_module(server.url()).clock(clock).build().unwrap();
    server.client().ok("CONFIG RESETSTAT");
    for _ in 0..80 {
        assert!(newcomer.take("tokens", "total 1000000").await.unwrap().allowed);
    }
    assert!(calls(&server, "evalsha") < 120, "it fetches ahead what it will forget");
    assert_eq!(newcomer.peek("tokens", "total 1000000").await.unwrap().remaining, Some(993_919));
    assert_eq!(ids(&newcomer, "tokens").await, 1);
    server.client().expect("TYPE tokens", "string");
}

#[tokio::test]
async fn thousands_of_abandoned_carts_come_back_through_refusals() {
    let (server, clock) = (Launch::managed().start(), TestClock::default());
    let [weir, newcomer] =
        [(); 2].map(|()| without_module(server.url()).clock(clock.clone()).build().unwrap());
    weir.set_stock("seats", 3_000).await.unwrap();
    let carts: Vec<_> =
        (0..3_000).map(|cart| (cart.to_string(), ms([1_000, 900_000][cart % 2]))).collect();
    let holds =
        carts.iter().map(|(id, ttl)| weir.take("seats", "stock").id(id).hold(*ttl).into_future());
    assert!(try_join_all(holds).await.unwrap().iter().all(|cart| cart.allowed));
    clock.advance(ms(1_000));
    let mut reasons = Vec::new();
    while reasons.last() != Some(&Reason::Ok) && reasons.len() < 10 {
        reasons.push(newcomer.take("seats", "stock").cost(1_500).await.unwrap().reason);
    }
    assert_eq!((reasons[0], reasons.last()), (Reason::Busy, Some(&Reason::Ok)), "{reasons:?}");
    assert_eq!(weir.take("seats", "stock").await.unwrap().reason, Reason::Limited);
}

#[tokio::test(flavor = "multi_thread")]
async fn four_prefetchers_share_a_key() {
    let server = Launch::managed().start();
    let writers = [(); 4].map(|()| without_module(server.url()).build().unwrap());
    for round in 0..100 {
        let sites = writers.each_ref().map(|weir| weir.prefetch("site", "total 100000000"));
        for _ in 0..30 {
            for decision in try_join_all(sites.iter().map(|site| site.take())).await.unwrap() {
                assert!(decision.allowed, "round {round}: {decision:?}");
            }
        }
    }
    assert!(ids(&writers[0], "site").await > 200);
}

#[tokio::test]
async fn a_user_who_may_not_write_sorted_sets_is_told_so_and_nothing_is_half_written() {
    let server = Launch::managed().start();
    let (weir, mut admin) = (without_module(server.url()).build().unwrap(), server.client());
    admin.ok("ACL SETUSER app -zadd");
    for id in 0..16 {
        assert!(weir.take("k", "total 99").id(&id.to_string()).await.unwrap().allowed);
    }
    let both = [Charge::new("other", "total 99"), Charge::new("k", "total 99")];
    let result = weir.take_all(&both).id("one more").await;
    assert!(matches!(result, Err(Error::Denied(_))), "{result:?}");
    assert_eq!((ids(&weir, "k").await, weir.info("other").await.unwrap()), (16, None));
}

/// Fills a cart and pays for it, again and again, and repeats each call until it has an answer.
async fn buy_until_sold_out(weir: &Weir, buyer: String) -> u64 {
    let mut bought = 0;
    loop {
        let cart = format!("{buyer}:{bought}");
        let hold = async || weir.take("seats", "stock").id(&cart).hold(LONG * 10).await.ok();
        if !until("the cart has an answer", hold).await.allowed {
            return bought;
        }
        let settle = async || weir.settle(&["seats"], &cart, &[1]).await.ok();
        assert!(until("the payment has an answer", settle).await.allowed, "{cart}");
        bought += 1;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn four_processes_sell_exactly_5000_carts_through_lost_replies_and_a_failover() {
    let client =
        |url: &str| without_module(url).sentinel("weir").build().unwrap().wait_for_replicas(2);
    if let Some(url) = Worker::job() {
        let (weir, process) = (client(&url), std::process::id());
        let buyers = (0..32).map(|buyer| buy_until_sold_out(&weir, format!("{process}:{buyer}")));
        return Worker::report(join_all(buyers).await.into_iter().sum::<u64>());
    }
    let mut group = Group::start_with(3, Launch::managed);
    // A Sentinel names the server's own port, so replies are lost by closing the connections there.
    let (url, weir) =
        (tcp_url(&group.sentinel), client(&tcp_url(&group.sentinel)).wait_for_replicas(0));
    client(&url).set_stock("seats", 5_000).await.unwrap();
    let mut workers = [(); 4].map(|()| Worker::start(&url));
    for goal in (100..2_000).step_by(100) {
        let has_sold = async || weir.stock("seats").await.ok().filter(|stock| stock.sold >= goal);
        until("the sale goes on", has_sold).await;
        group.nodes[0].client().ok("CLIENT KILL USER app");
    }
    group.nodes[0].kill();
    // The old primary is gone, so a sale has one replica left to confirm it, until that comes back.
    until("a replica has taken over", async || weir.add_stock("seats", 0, None).await.ok()).await;
    group.nodes[0].restart();
    let sold = tokio::task::block_in_place(|| workers.each_mut().map(Worker::result));
    let sold: u64 = sold.iter().map(|count| count.parse::<u64>().unwrap()).sum();
    let stock = weir.stock("seats").await.unwrap();
    assert_eq!((sold, stock.sold, stock.held, stock.available), (5_000, 5_000, 0, 0));
}

#[tokio::test]
async fn a_lost_reply_to_a_write_of_a_sorted_set_is_found_by_its_id() {
    let server = Launch::managed().start();
    let relay = Relay::start(&server);
    let weir = without_module(&relay.url).build().unwrap();
    for id in 0..40 {
        relay.lose_replies(usize::from(id > 20));
        let decision = weir.take("k", "total 99").id(&id.to_string()).await.unwrap();
        assert_eq!(decision.remaining, Some(98 - id));
    }
}
