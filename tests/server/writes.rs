//! What a write sets off, and that nothing else does.

use crate::harness::{Client, Launch, Server, Stream, assert_same_contents, contents};
use crate::samples;

fn subscriber(server: &Server) -> Client {
    let mut client = server.client();
    client.script("CONFIG SET notify-keyspace-events K$z\nPSUBSCRIBE __keyspace@0__:*");
    client
}

#[test]
fn a_write_aborts_watch_and_emits_one_event_named_after_the_command() {
    let (server, mut client) = Server::with_client();
    let (mut watcher, mut events) = (server.client(), subscriber(&server));
    for (key, line) in samples::writes() {
        watcher.ok(&format!("WATCH {key}"));
        client.ok(&line);
        watcher.script("MULTI\nEXEC => nil");
        let event = line.split(' ').next().unwrap().to_lowercase();
        let message = events.receive().unwrap();
        assert!(
            message.is(&format!("[pmessage, *, __keyspace@0__:{key}, {event}]")),
            "{line}: {message}"
        );
    }
    events.expect("PING end", "[pong, end]");
}

#[test]
fn a_write_invalidates_client_caches() {
    let (server, mut client) = Server::with_client();
    let mut cache = server.client();
    cache.script("HELLO 3\nCLIENT TRACKING on\nGET k");
    client.ok("CL.INCR k");
    assert!(cache.receive().unwrap().is("[[k]]"));
}

#[test]
fn refusals_looks_and_errors_write_nothing() {
    let server = Launch::weir().config("repl-diskless-sync no").start();
    let mut client = server.client();
    samples::fill(&mut client);
    let (mut watcher, mut events) = (server.client(), subscriber(&server));
    let (mut stream, before) = (Stream::attach(&server), contents(&mut client));
    watcher.ok("WATCH none");
    before.keys().for_each(|key| _ = watcher.run_words(&[b"WATCH", &key[..]]));

    for line in samples::refusals() {
        assert!(!client.ok(&line).is_allowed(), "{line}");
    }
    samples::LOOKS.iter().for_each(|line| _ = client.ok(line));
    samples::ERRORS.iter().for_each(|line| client.expect_error(line, "ERR"));

    assert_eq!(stream.names(), "");
    watcher.script("MULTI\nEXEC => []");
    events.expect("PING end", "[pong, end]");
    assert_same_contents(&mut client, &before);
}

#[test]
fn decisions_are_the_same_in_multi_in_lua_and_on_resp3() {
    let (server, mut plain) = Server::with_client();
    let [mut multi, mut lua, mut resp3] = [1, 2, 3].map(|database| {
        let mut client = server.client();
        client.ok(&format!("SELECT {database}"));
        client
    });
    resp3.ok("HELLO 3");
    let lines = samples::writes().into_iter().map(|(_, line)| line).chain(samples::refusals());
    for line in lines {
        // Times differ from call to call, and only they are this large.
        let words = plain.ok(&line).to_string();
        let words = words.split_inclusive([' ', '[']).map(|word| {
            match word.trim_end_matches([',', ' ', ']']).parse::<u64>() {
                Ok(1_000..) => format!("~{word}"),
                _ => word.to_owned(),
            }
        });
        let pattern: String = words.collect();
        multi.script(&format!("MULTI\n{line} => QUEUED\nEXEC => [{pattern}]"));
        lua.expect(&format!("EVAL 'return redis.call(unpack(ARGV))' 0 {line}"), &pattern);
        resp3.expect(&line, &pattern);
    }
}

#[test]
fn a_key_moves_whole_and_del_resets_it() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE a 'total 3' COST 2 ID x HOLD 1h
         RENAME a b
         CL.PEEK a 'total 3' => [0, 3, 3, 0, 0, 0, ok]",
    );
    let dump = client.ok("DUMP b");
    assert!(client.run_words(&[b"RESTORE", &b"c"[..], b"0", dump.bytes()]).is("OK"));
    client.script(
        "COPY c d
         CL.RELEASE 1 c x => [0, ok]
         CL.TAKE d 'total 3' COST 2 ID x HOLD 1h => [0, 3, 1, 0, *, 2, replayed]
         DEL b
         CL.TAKE b 'total 3' COST 3 ID x => [0, 3, 0, 0, -1, 3, ok]",
    );
}
