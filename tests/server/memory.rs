//! Behaviour at `maxmemory`.

use crate::harness::{Launch, Server, contents};
use crate::samples;

#[test]
fn over_maxmemory_existing_keys_are_decided_and_nothing_new_is_made() {
    let (_server, mut client) = Server::with_client();
    samples::fill(&mut client);
    let keys: Vec<_> = contents(&mut client).into_keys().collect();
    client.ok("CONFIG SET maxmemory 1");
    for line in samples::refusals() {
        assert!(!client.ok(&line).is_allowed(), "{line}");
    }
    samples::LOOKS.iter().for_each(|line| _ = client.ok(line));
    client.script(
        "SET none 1 !! OOM
         CL.THROTTLE none 1 1 60 !! OOM
         CL.INCR none !! OOM
         CL.MINCR 2 up none 1 none 1 none !! OOM
         CL.TAKE none 5/1d !! OOM
         CL.MTAKE 2 brief none 'fixed 5/1d' 1 5/1d 1 !! OOM
         CL.TAKE brief 'fixed 5/1d' ID new !! OOM
         CL.STOCK none SET 1 !! OOM
         CL.STOCK stock ADD 1 ID new !! OOM
         CL.THROTTLE throttle 5 1 86400 => [0, 6, 3, -1, *]
         CL.INCR up => [0, 11, 1, *, ok]
         CL.TAKE brief 'fixed 5/1d' => [0, 5, 0, 0, *, 1, ok]
         CL.RENEW 1 stock b 1h => [0, ok]
         CL.SETTLE 1 stock b 1 => [0, ok]
         CL.RELEASE 1 slots b => [0, ok]
         CL.TAKE stock stock => [0, 2, 0, 0, -1, 1, ok]",
    );
    assert!(contents(&mut client).into_keys().eq(keys));
}

#[test]
fn an_evicting_server_takes_new_keys_and_eviction_never_reopens_a_sale() {
    for policy in [
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ] {
        // Below 100, eviction has a time limit, and falls behind on a slow machine.
        let config = format!("maxmemory-policy {policy}\nmaxmemory-eviction-tenacity 100");
        let server = Launch::weir().config(&config).start();
        let mut client = server.client();
        client.script("CL.STOCK sale SET 1\nCL.TAKE sale stock\nCL.TAKE sale stock");
        let used: u64 = client.info("memory", "used_memory").parse().unwrap();
        client.ok(&format!("CONFIG SET maxmemory {}", used + 600_000));
        let mut errors = 0;
        for batch in 0..300 {
            let lines = (0..10).flat_map(|n| {
                [
                    format!("CL.THROTTLE t{batch}:{n} 5 1 3600"),
                    format!("CL.INCR c{batch}:{n} EX 3600"),
                    format!("CL.TAKE h{batch}:{n} 5/1h ID a HOLD 1h"),
                ]
            });
            errors += client.pipeline(lines).iter().filter(|reply| reply.is_error()).count();
            assert!(!client.ok("CL.TAKE sale stock").is_allowed());
        }
        // Now and then a server's sample has nothing to evict, and it refuses a plain SET too.
        assert!(errors < 20, "{policy}: {errors} of 9,000 calls");
        assert_ne!(client.info("stats", "evicted_keys"), "0", "{policy}");
        assert!(policy.starts_with("allkeys") || client.ok("EXISTS sale").is("1"));
    }
}

#[test]
fn an_evicting_server_without_the_function_command_takes_new_keys() {
    let config = "maxmemory 8mb\nmaxmemory-policy allkeys-lru";
    let mut server =
        Launch::weir().config(config).config("rename-command FUNCTION other").prepare();
    if !server.try_restart() {
        // Redis 6.2 never had it.
        server = Launch::weir().config(config).start();
    }
    let (mut client, padding) = (server.client(), "x".repeat(2_000));
    for n in 0..5_000 {
        client.ok(&format!("CL.TAKE {n}{padding} 5/1h"));
    }
    assert_ne!(client.info("stats", "evicted_keys"), "0");
}

#[test]
fn a_server_with_nothing_left_to_evict_takes_no_new_key() {
    let server = Launch::weir().config("maxmemory-policy volatile-lru").start();
    server.client().script(
        "CL.INCR lasting
         CONFIG SET maxmemory 1
         CL.INCR new !! OOM
         CL.INCR lasting => [0, 2, 1, -1, ok]",
    );
}

#[test]
fn over_maxmemory_a_script_is_not_stopped_halfway() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "SET a 1
         CONFIG SET maxmemory 1
         EVAL \"redis.call('DEL', 'a') return redis.call('CL.INCR', 'new')\" 0 => [0, 1, 1, -1, ok]",
    );
    if Launch::is_at_least([7, 0]) {
        let mut run = |flags: &str| {
            client.run_words(&[
                "EVAL",
                &format!("#!lua {flags}\nreturn redis.call('CL.INCR', 'other')"),
                "0",
            ])
        };
        assert!(run("").to_string().contains("OOM"));
        assert!(run("flags=allow-oom").is_allowed());
    }
}
