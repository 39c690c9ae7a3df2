use crate::servers::{Cluster, Server, address_of, calls, eventually};
use crate::support::{KEYS, Run, Terminal, command, run};

#[test]
fn a_snapshot_has_the_pace_of_each_name_and_the_keys_of_every_shard() {
    let cluster = Cluster::start(3, 0);
    let flood = |limit: &str| {
        for (index, (node, key)) in cluster.nodes.iter().zip(KEYS).enumerate() {
            let take = format!("CL.TAKE {key} '{limit}' COST 1000");
            node.client().pipeline(std::iter::repeat_n(take, 1_000 * (index + 1)));
        }
    };
    flood("@earlier total 0");
    let mut top = command(&cluster.url(), "top --interval 3");
    let started = std::time::Instant::now();
    let top = std::thread::spawn(move || Run::of(&mut top));
    eventually("the first look is over", || {
        cluster.nodes.iter().all(|node| calls(node, "cl.top") == 2)
    });
    flood("@api total 1000000000");
    let (lines, seconds) = (top.join().unwrap().lines(), started.elapsed().as_secs_f64());

    assert!(lines[0].starts_with("Weir on 3 primaries and 0 replicas: "), "{lines:?}");
    assert_eq!(
        [&lines[2], &lines[4]],
        ["NAME ALLOWED/S REFUSED/S SHADOWED/S UNITS/S", "earlier 0 0 0 0"]
    );
    let pace: f64 = lines[3]
        .strip_prefix("api ")
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap();
    assert!((6_000.0 / seconds - 1.0..=2_000.0).contains(&pace), "{lines:?}");
    assert_eq!(lines[6..10], ["REFUSALS MOST REFUSED KEYS", "3,000 a", "2,000 c", "1,000 b"]);
    let heaviest: Vec<_> = lines[11..].iter().map(|line| line.split_once(' ').unwrap().1).collect();
    assert_eq!(heaviest, ["HEAVIEST KEYS", "a", "c", "b"]);
}

#[test]
fn on_a_terminal_it_redraws_and_goes_on_when_its_first_node_dies() {
    let mut cluster = Cluster::start(3, 0);
    let mut terminal = Terminal::start(&cluster.url(), "top --interval 0.1");
    terminal.read_until("HEAVIEST KEYS");
    cluster.nodes[0].kill();
    terminal.read_until(&format!("Left out: primary {} is down", address_of(&cluster.nodes[0])));
    cluster.nodes[1].client().run_words(&[&b"CL.TAKE"[..], b"{c}\x1b]0;title\x07", b"total 0"]);
    assert!(!terminal.read_until(r"{c}\x1b]0;title\x07").contains('\x07'));
}

#[test]
fn count_bounds_each_table() {
    let (server, mut client) = Server::with_client();
    client.pipeline((0..9).map(|key| format!("CL.TAKE k{key} '@n{key} total 0'")));
    let top = run(&server.url(), "top --interval 0.01 -n 2");
    assert_eq!((top.out.matches("\nn").count(), top.out.matches("  k").count()), (2, 2), "{top:?}");
}
