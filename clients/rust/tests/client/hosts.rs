//! Stand-ins for what managed hosts do: tokens that expire, older protocols, and idle connections.

use crate::relay::Relay;
use crate::servers::{Launch, calls, tcp_url};
use crate::support::{LONG, patient, until, without_module};
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_client::{Credentials, Error, OnError, Weir};

async fn left(weir: &Weir) -> Option<u64> {
    weir.take("k", "total 99").await.ok()?.remaining
}

#[tokio::test]
async fn a_new_token_reaches_open_connections_and_new_ones() {
    let server = Launch::managed().start();
    let (token, mut admin) = (Arc::new(Mutex::new(Ok("secret"))), server.client());
    let current = token.clone();
    let hook = move || {
        let token: Result<&str, &str> = *current.lock().unwrap();
        async move { token.map(|it| Credentials { user: Some("app".into()), password: it.into() }) }
    };
    let weir = patient(server.url()).without_module().credentials(hook).build().unwrap();
    assert_eq!(left(&weir).await, Some(98));

    admin.ok("ACL SETUSER app resetpass >second");
    *token.lock().unwrap() = Ok("second");
    until("every connection has logged in again", async || {
        (calls(&server, "auth") >= 4).then_some(())
    })
    .await;
    assert_eq!(left(&weir).await, Some(97));

    // While the identity service is away, the last token is still good.
    *token.lock().unwrap() = Err("the service is away");
    admin.ok("CLIENT KILL USER app");
    assert!(until("it has connected again", async || left(&weir).await).await <= 96);
}

#[tokio::test]
async fn a_password_file_is_read_again_and_a_missing_one_is_no_outage() {
    let (server, folder) = (Launch::managed().start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("password");
    let builder = patient(server.url()).without_module().user("app").on_error(OnError::Allow);
    let weir = builder.password_file(&file).build().unwrap();
    let result = weir.take("k", "total 99").await;
    assert!(matches!(&result, Err(Error::Denied(it)) if it.contains("password")), "{result:?}");

    std::fs::write(&file, "\u{feff}secret\r\n").unwrap();
    assert_eq!(left(&weir).await, Some(98));
    server.client().script("ACL SETUSER app resetpass >second\nCLIENT KILL USER app");
    std::fs::write(&file, "second").unwrap();
    until("the new password works", async || left(&weir).await).await;
}

#[tokio::test]
async fn a_server_with_only_resp2_works_with_or_without_hello() {
    for (words, replacement) in [("HELLO\r\n$1\r\n3", "HELLO\r\n$1\r\n9"), ("HELLO", "HOWDY")] {
        for has_module in [true, false] {
            let launch = if has_module { Launch::weir() } else { Launch::plain() };
            let mut server = launch.config("user app on >secret ~* +@all").start();
            let relay = Relay::start(&server);
            relay.reword(words, replacement);
            let builder = patient(format!("{}/2", relay.url)).user("app").password("secret");
            let weir = if has_module { builder } else { builder.without_module() }.build().unwrap();
            weir.share("plan", "2/h").await.unwrap();
            assert!(weir.take("k", "@plan").block(LONG).detail().await.unwrap().allowed);
            assert!(weir.info("k").await.unwrap().is_some());
            assert!(server.client().ok("CLIENT LIST").to_string().contains("db=2 "));

            // A connection that has closed while it was idle is not used again.
            server.restart();
            tokio::time::sleep(crate::support::ms(100)).await;
            assert_eq!(left(&weir).await, Some(98));
        }
    }
}

#[tokio::test]
async fn garnet_is_refused() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        while socket.read(&mut [0; 1_024]).await.is_ok_and(|length| length > 0) {
            let hello = "%2\r\n+garnet_version\r\n+1.0\r\n+mode\r\n+standalone\r\n";
            socket.write_all(hello.as_bytes()).await.unwrap();
        }
    });
    let weir = without_module(url).on_error(OnError::Allow).build().unwrap();
    assert!(weir.take("k", "1/h").await.unwrap_err().to_string().contains("Garnet"));
}

#[tokio::test]
async fn an_idle_connection_is_kept_alive() {
    let server = Launch::weir().on_loopback().config("tcp-keepalive 0").start();
    let weir = patient(tcp_url(&server)).build().unwrap();
    assert_eq!(left(&weir).await, Some(98));
    // In this table the third column is the peer, and timer 02 in the sixth is that of keep-alive.
    let kept_alive = || {
        let (table, peer) = (std::fs::read_to_string("/proc/net/tcp").unwrap(), server.port());
        let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row[2].ends_with(&format!(":{peer:04X}")) && row[5].starts_with("02:"))
            .count()
    };
    until("every connection has the timer", async || (kept_alive() == 4).then_some(())).await;
}
