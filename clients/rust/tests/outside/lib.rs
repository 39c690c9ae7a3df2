//! An application that awaits each of the client's futures deep in its own functions, from an axum
//! handler and a spawned task. `tests/client/outside.rs` compiles it as a crate of its own.

use axum::{Router, extract::State, routing::get};
use std::time::Duration;
use weir_client::{Charge, Hold, Node, Prefetch, RateLimitLayer, TopBy, Weir};

const TIME: Duration = Duration::from_secs(1);

/// Defines functions that each await the next. The last awaits `$future`.
macro_rules! nest {
    ($weir:ident, $future:expr, $last:ident) => {
        async fn $last($weir: &Weir) {
            let _ = $future.await;
        }
    };
    ($weir:ident, $future:expr, $name:ident $next:ident $($rest:ident)*) => {
        async fn $name(weir: &Weir) {
            $next(weir).await
        }
        nest!($weir, $future, $next $($rest)*);
    };
}

macro_rules! routes {
    ($weir:ident: $($future:expr;)*) => {
        Router::new()$(.route("/", {
            nest!($weir, $future, a b c d e f g h i j k l m n o p);
            get(async |State(weir): State<Weir>| {
                a(&weir).await;
                tokio::spawn(async move { a(&weir).await });
            })
        }))*
    };
}

/// The example of a hold in the manual.
async fn ask(weir: &Weir, model: impl Future<Output = u64>) -> weir_client::Result<()> {
    let hold = weir.hold("tokens:1", "90k/m").cost(4000).block(Duration::from_secs(10)).await?;
    let tokens = model.await;
    hold.settle(tokens).await
}

async fn hold(weir: &Weir) -> Hold {
    weir.hold("k", "1/s").await.unwrap()
}

async fn node(weir: &Weir) -> Node {
    weir.nodes().await.unwrap().remove(0)
}

fn site(weir: &Weir) -> Prefetch {
    weir.prefetch("k", "1/s")
}

pub fn application(weir: Weir) -> Router {
    let routes = routes! { weir:
        ask(weir, async { 1 });
        weir.take("k", "1/s");
        async { hold(weir).await.amend(2).await };
        weir.take_all(&[Charge::new("k", "1/s")]);
        weir.peek("k", "1/s");
        weir.throttle("k", 1, 1, 1, 1);
        weir.info("k");
        weir.settle(&["k"], "id", &[1]);
        weir.release(&["k"], "id");
        weir.renew(&["k"], "id", TIME);
        weir.refund(&["k"], "id", &[0]);
        weir.id_status("k", "id");
        weir.holds("k", None, 1);
        weir.incr("k", 1);
        weir.decr_big("k", 1);
        weir.incr_all(&[("k", 1, None)], false, None);
        weir.stock("k");
        weir.set_stock("k", 1);
        weir.create_stock("k", 1);
        weir.add_stock("k", 1, None);
        weir.suspend_forever("k");
        weir.resume("k");
        weir.set_override("k", "1/s", None);
        weir.delete_override("k");
        weir.credit("k", "total 0", 1, None);
        weir.credit_with_keep("k", "total 0", 1, "id", TIME);
        weir.reset("k");
        weir.delete("k");
        weir.share("name", "1/s");
        weir.unshare("name");
        hold(weir).await.lost();
        hold(weir).await.finish();
        hold(weir).await.settle_each(&[1]);
        hold(weir).await.release();
        site(weir).take();
        site(weir).take_cost(2);
        site(weir).close();
        node(weir).await.query::<u64>(&weir_client::redis::cmd("DBSIZE"));
        node(weir).await.stats();
        node(weir).await.reset_stats();
        node(weir).await.top(1, TopBy::Units);
        node(weir).await.policies();
        node(weir).await.policy("name");
        node(weir).await.set_policy("name", "1/s");
        node(weir).await.delete_policy("name");
        node(weir).await.scan(b"*", 0);
    };
    routes.layer(RateLimitLayer::new(weir.clone(), "1/s")).with_state(weir)
}
