//! Makes decisions for a while, and prints how many it made, how many were grants, and the seconds.
//!
//!     load CASE SOCKET CALLERS UNITS_A_SECOND SECONDS
//!     load auth HOST:PORT[,...] CONNECTIONS SECONDS

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use weir_client::Weir;

#[derive(Default)]
struct Counts {
    decisions: u64,
    grants: u64,
}

/// Decides in rounds of `round`, so that looking at the clock adds little to a fast decision.
async fn repeat<F>(until: Instant, round: u64, pause: Duration, decide: impl Fn() -> F) -> Counts
where
    F: Future<Output = bool>,
{
    let mut counts = Counts::default();
    while Instant::now() < until {
        for _ in 0..round {
            counts.grants += u64::from(decide().await);
        }
        counts.decisions += round;
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }
    counts
}

/// Each caller has a thread to itself, and all decide on one key.
fn on_threads<F>(runtime: &Runtime, callers: usize, run: impl Fn() -> F + Sync) -> Vec<Counts>
where
    F: Future<Output = Counts>,
{
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..callers).map(|_| scope.spawn(|| runtime.block_on(run()))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The callers are tasks on the runtime that `#[tokio::main]` gives, and each is given its own key.
fn as_tasks<F>(runtime: &Runtime, callers: usize, run: impl Fn(String) -> F) -> Vec<Counts>
where
    F: Future<Output = Counts> + Send + 'static,
{
    let tasks = (0..callers).map(|caller| run(format!("user:{caller}")));
    runtime.block_on(async { tasks.collect::<JoinSet<_>>().join_all().await })
}

/// Asks a gateway's `/auth` again and again, as a proxy does for one caller.
async fn visit(gateway: String, caller: usize, until: Instant) -> Counts {
    let address = format!("10.0.{}.{}", caller / 256, caller % 256);
    let request = format!(
        "GET /auth HTTP/1.1\r\nHost: weir\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\n\
         X-Forwarded-Host: example.com\r\nX-Forwarded-For: {address}\r\n\r\n"
    );
    let mut socket = BufReader::new(TcpStream::connect(gateway).await.unwrap());
    let mut counts = Counts::default();
    while Instant::now() < until {
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while socket.read_line(&mut head).await.unwrap() > 2 {}
        counts.decisions += 1;
        counts.grants += u64::from(head.starts_with("HTTP/1.1 200"));
    }
    counts
}

fn report(counts: &[Counts], started: Instant) {
    let seconds = started.elapsed().as_secs_f64();
    let sum = |figure: fn(&Counts) -> u64| counts.iter().map(figure).sum::<u64>();
    println!("{} {} {seconds}", sum(|counts| counts.decisions), sum(|counts| counts.grants));
}

fn load_gateways(addresses: &str, connections: usize, seconds: f64) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let started = Instant::now();
    let until = started + Duration::from_secs_f64(seconds);
    let callers = addresses.split(',').cycle().zip(0..connections);
    let visits = callers.map(|(gateway, caller)| visit(gateway.into(), caller, until));
    report(&runtime.block_on(async { visits.collect::<JoinSet<_>>().join_all().await }), started);
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [case, addresses, connections, seconds] = &arguments[..]
        && case == "auth"
    {
        return load_gateways(addresses, connections.parse().unwrap(), seconds.parse().unwrap());
    }
    let [case, socket, callers, rate, seconds] = &arguments[..] else {
        panic!("usage: load CASE SOCKET CALLERS UNITS_A_SECOND SECONDS")
    };
    let (callers, rate): (usize, NonZeroU32) = (callers.parse().unwrap(), rate.parse().unwrap());
    let (url, limit) = (format!("unix://{socket}"), format!("{rate}/s"));
    let runtime = Runtime::new().unwrap();
    let builder = Weir::builder(&url).timeout(Duration::from_secs(30));
    let (case, builder) = match case.strip_suffix("-no-module") {
        Some(case) => (case, builder.without_module()),
        None => (case.as_str(), builder),
    };
    let weir = builder.build().unwrap();
    let site = weir.prefetch("site", &limit);
    let governor = governor::RateLimiter::direct(governor::Quota::per_second(rate));
    let policy = redis_cell_rs::Policy::from_tokens_per_second(rate.get() as usize)
        .max_burst(rate.get() as usize);
    let client = redis::Client::open(url).unwrap();
    let connection = runtime.block_on(client.get_multiplexed_async_connection()).unwrap();
    let limit = Arc::<str>::from(limit);

    let started = Instant::now();
    let until = started + Duration::from_secs_f64(seconds.parse().unwrap());
    let prefetched = async || black_box(&site).take().await.unwrap().allowed;
    let counts = match case {
        "governor" => on_threads(&runtime, callers, || {
            repeat(until, 1_000, Duration::ZERO, async || black_box(&governor).check().is_ok())
        }),
        "prefetch" => {
            on_threads(&runtime, callers, || repeat(until, 1_000, Duration::ZERO, prefetched))
        }
        "prefetch-10" | "prefetch-100" => on_threads(&runtime, callers, || {
            let round = if case == "prefetch-10" { 10 } else { 100 };
            repeat(until, round, Duration::from_millis(1), prefetched)
        }),
        "redis-cell-rs" => as_tasks(&runtime, callers, |key| {
            let mut connection = connection.clone();
            async move {
                let (key, mut counts) = (redis_cell_rs::Key::from(key), Counts::default());
                // `repeat` would make each call clone the connection, which a user need not do.
                while Instant::now() < until {
                    for _ in 0..10 {
                        let command = redis::Cmd::from(redis_cell_rs::Cmd::new(&key, &policy));
                        let verdict = command.query_async(&mut connection).await.unwrap();
                        counts.grants +=
                            u64::from(matches!(verdict, redis_cell_rs::Verdict::Allowed(_)));
                        counts.decisions += 1;
                    }
                }
                counts
            }
        }),
        "take" | "take-detail" | "take-hot" => as_tasks(&runtime, callers, |key| {
            let key = if case == "take-hot" { "site".into() } else { key };
            let (weir, limit, has_detail) = (weir.clone(), limit.clone(), case == "take-detail");
            async move {
                let take = || weir.take(&key, &limit);
                let decide = async || {
                    if has_detail { take().detail() } else { take() }.await.unwrap().allowed
                };
                repeat(until, 10, Duration::ZERO, decide).await
            }
        }),
        _ => panic!("there is no case {case}"),
    };
    report(&counts, started);
}
