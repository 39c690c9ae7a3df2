//! The client has every command and every option that the module says it has.

use crate::relay::Relay;
use crate::servers::Reply;
use crate::support::{LONG, lone, patient};
use std::collections::BTreeSet;
use weir_client::{Charge, Cost, CreditOptions, Result, TopBy, Weir};

/// Each command with each of its keywords, as `CL.TAKE PARTIAL`, and each command alone.
type Usage = BTreeSet<String>;

/// The `token` of each argument in a part of `COMMAND DOCS`, and the name of each subcommand.
fn keywords(docs: &Reply) -> Vec<String> {
    let (Reply::List(items) | Reply::Map(items)) = docs else { return Vec::new() };
    let tokens =
        items.windows(2).filter(|pair| pair[0].is("token")).map(|pair| pair[1].to_string());
    let names = items.iter().filter(|item| matches!(item, Reply::Text(_))).map(Reply::to_string);
    let subcommands =
        names.filter_map(|name| Some(name.strip_prefix("cl.")?.split_once('|')?.1.into()));
    tokens.chain(subcommands).chain(items.iter().flat_map(keywords)).collect()
}

fn usage_of(name: &str, words: impl IntoIterator<Item = String>) -> Usage {
    let pairs = words.into_iter().map(|word| format!("{name} {word}"));
    pairs.chain([name.into()]).map(|text| text.to_uppercase()).collect()
}

/// Runs `calls`, and returns what they sent.
async fn sent_by(relay: &Relay, calls: impl Future<Output = Result<()>>) -> Usage {
    calls.await.unwrap();
    let commands = relay.take_commands();
    commands.iter().flat_map(|words| usage_of(&words[0], words[1..].to_vec())).collect()
}

fn both<'a>(keys: [&'a str; 2]) -> [Charge<'a>; 2] {
    keys.map(|key| Charge::new(key, "99/h"))
}

fn chain<'a>(keys: [&'a str; 2]) -> [Charge<'a>; 2] {
    let [first, second] = both(keys);
    [first, second.rest()]
}

async fn takes(weir: &Weir) -> Result<()> {
    let _ = weir.take("a", "99/h").cost(2).partial().id("1").hold(LONG).keep(LONG).detail().await?;
    let _ = weir.take("a", "99/h").force().await?;
    let _ = weir.take("a", "99/h").book(LONG).await?;
    let _ = weir.take("a", "99/h").block(LONG).await?;
    let _ = weir.take_all(&both(["a", "b"])).force().id("2").hold(LONG).keep(LONG).detail().await?;
    let _ = weir.take("a", "99/h").id("2").hold(LONG).amend().await?;
    let _ = weir.take_all(&both(["a", "b"])).id("2").hold(LONG).amend().await?;
    let _ = weir.take_all(&chain(["a", "b"])).id("3").hold(LONG).await?;
    for charges in [&both(["a", "b"])[..1], &both(["a", "b"])] {
        let _ =
            weir.take_all(charges).leave(1).block(LONG).priority(1).tenant("t").weight(2).await?;
    }
    Ok(())
}

async fn holds(weir: &Weir) -> Result<()> {
    let requests = [
        weir.hold("h", "99/h").cost(2).partial().id("1").ttl(LONG).keep(LONG).detail(),
        weir.hold("h", "99/h").force(),
        weir.hold("h", "99/h").book(LONG),
        weir.hold("h", "99/h").leave(1).block(LONG).priority(1).tenant("t").weight(2),
        weir.hold_all(&both(["h", "i"])).force().id("2").keep(LONG).detail(),
        weir.hold_all(&both(["h", "i"])).leave(1).block(LONG).priority(1).tenant("t").weight(2),
        weir.hold_all(&chain(["h", "i"])),
    ];
    for request in requests {
        request.await?.finish().await?;
    }
    weir.hold("h", "99/h").await?.amend(2).await?;
    weir.hold_all(&both(["h", "i"])).await?.amend(2).await
}

async fn the_rest(weir: &Weir) -> Result<()> {
    let _ = weir.peek("a", "99/h").cost(2).leave(1).await?;
    let _ = weir.peek_all(&both(["a", "b"])).leave_percent(1).await?;
    weir.drain("d", "99/h", 1).await?;
    let _ = weir.peek_all(&chain(["a", "b"])).await?;
    let _ = weir.settle_with(&["a", "b"], "3", &[Cost::Units(1), Cost::Rest]).await?;
    let _ = weir.refund_with(&["a", "b"], "3", &[Cost::Units(0), Cost::Rest]).await?;
    let _ = weir.throttle("t", 1, 1, 1, 1).await?;
    let _ = weir.renew(&["a"], "1", LONG).await?;
    let _ = weir.settle(&["a"], "1", &[1]).await?;
    let _ = weir.refund(&["a"], "1", &[0]).await?;
    let _ = weir.release(&["a"], "2").await?;
    weir.id_status("a", "1").await?;
    weir.holds("a", Some(b"0"), 1).await?;
    weir.info("a").await?;
    for step in [weir.incr("n", 1).init(1), weir.decr("n", 1).init(1)] {
        let _ = step.bound(5).saturate().if_equal(1).ttl(LONG).await?;
    }
    let _ = weir.incr_big("n", 1).must_exist().await?;
    let _ = weir.decr_big("n", 1).must_exist().await?;
    weir.incr_all(&[("n", 1, None)], true, Some(LONG)).await?;
    weir.create_stock("s", 1).await?;
    weir.add_stock("s", 1, Some(b"1")).await?;
    weir.add_stock_with_keep("s", 1, "2", LONG).await?;
    let _ = weir.give_back("g", "1/h", 1).await?;
    weir.suspend_forever("c").await?;
    weir.resume("c").await?;
    weir.set_override("c", "1/h", Some(LONG)).await?;
    weir.delete_override("c").await?;
    weir.credit_with_keep("w", "total 0", 1, "1", LONG).await?;
    let expiring = CreditOptions { expires: Some(LONG), ..CreditOptions::default() };
    weir.credit_with("purse", "wallet", 1, expiring).await?;
    weir.reset("c").await?;
    weir.share("p", "1/h").await?;
    weir.unshare("p").await?;
    let node = &weir.nodes().await?[0];
    node.set_policy("q", "1/h").await?;
    node.policy("q").await?;
    node.policies().await?;
    node.delete_policy("q").await?;
    for by in [TopBy::Refusals, TopBy::Units, TopBy::Shadowed] {
        node.top(1, by).await?;
    }
    node.stats().await?;
    node.names_of_the_hour().await?;
    node.keys_of_the_hour().await?;
    node.refusal_stats().await?;
    node.reset_stats().await
}

#[tokio::test]
async fn every_keyword_of_the_command_table_can_be_sent() {
    let (server, _) = lone();
    let docs = server.client().ok("COMMAND DOCS");
    let commands = docs.items().chunks(2).map(|pair| (pair[0].to_string(), &pair[1]));
    let commands = commands.filter(|(name, _)| name.starts_with("cl."));
    let mut table: Usage =
        commands.flat_map(|(name, docs)| usage_of(&name, keywords(docs))).collect();
    assert!(table.contains("CL.CREDIT KEEP") && table.contains("CL.POLICY LIST"), "{table:?}");
    // A `Duration` is always sent as PX, PACKED has all that DETAIL has, and HELP is for people.
    table.retain(|usage| ![" EX", " DETAIL", " HELP"].iter().any(|end| usage.ends_with(end)));

    let relay = Relay::start(&server);
    let weir = patient(&relay.url).build().unwrap();
    // The first call on two keys asks whether the server hides shards.
    let _ =
        weir.peek_all(&["x", "y"].map(|key| weir_client::Charge::new(key, "off"))).await.unwrap();
    relay.take_commands();
    let by_takes = sent_by(&relay, takes(&weir)).await;
    let all = &by_takes | &sent_by(&relay, the_rest(&weir)).await;
    assert_eq!(&table - &all, Usage::new(), "the client lacks these");
    let by_holds = sent_by(&relay, holds(&weir)).await;
    // A take may look its id up before it lines up.
    let by_takes: Usage = by_takes.into_iter().filter(|usage| usage.contains("TAKE")).collect();
    assert_eq!(&(&table & &by_takes) - &by_holds, Usage::new(), "a hold lacks these");
}
