//! A mistake is an error that names its cause, whatever `on_error` is.

use crate::servers::{Group, Launch, tcp_url};
use crate::support::{lone, ms, patient};
use weir_client::{Builder, Error, OnError, Weir, key_for};

/// The error of a take under each `on_error`, more often than it takes to open the breaker.
async fn fault(builder: impl Fn() -> Builder, limit: &str) -> Error {
    let mut errors = Vec::new();
    for on_error in [OnError::Raise, OnError::Allow, OnError::Refuse, OnError::Local { share: 1.0 }]
    {
        let weir = builder().on_error(on_error).build().unwrap();
        for _ in 0..5 {
            errors.push(weir.take("k", limit).await.unwrap_err());
        }
        errors.push(weir.prefetch("k", limit).take().await.unwrap_err());
        errors.push(weir.hold("k", limit).await.unwrap_err());
    }
    assert!(errors.iter().all(|error| error.to_string() == errors[0].to_string()), "{errors:?}");
    errors.remove(0)
}

#[tokio::test]
async fn a_bad_limit() {
    let (server, _) = lone();
    let error = fault(|| patient(server.url()), "100/\x1b[2J").await;
    assert!(matches!(&error, Error::Command(message) if message.contains("bad limit")), "{error}");
    assert!(!error.to_string().contains('\x1b'));
}

#[tokio::test]
async fn a_missing_module() {
    let server = Launch::plain().start();
    let error = fault(|| patient(server.url()), "9/s").await;
    assert!(
        matches!(&error, Error::ModuleMissing { command, .. } if command == "CL.TAKE"),
        "{error}"
    );
}

#[tokio::test]
async fn a_bad_login_or_a_denied_command() {
    let users = "user app on >pw ~* +cl.take\nuser reader on >pw ~* +cl.peek";
    let server = Launch::weir().on_loopback().config(users).start();
    server.client().ok("CONFIG SET requirepass secret");
    let url = tcp_url(&server);
    let logins: [&dyn Fn() -> Builder; 3] =
        [&|| patient(&url), &|| patient(&url).password("wrong"), &|| {
            patient(&url).user("reader").password("pw")
        }];
    for login in logins {
        let error = fault(login, "9/s").await;
        assert!(matches!(error, Error::Denied(_)), "{error}");
    }
    let app = patient(url.replace("//", "//app:pw@")).build().unwrap();
    assert!(app.take("k", "9/s").await.unwrap().allowed, "a user needs no other command");
}

#[tokio::test]
async fn a_sentinel_and_a_server_mixed_up() {
    let group = Group::start(1);
    let (sentinel, server) = (tcp_url(&group.sentinel), tcp_url(&group.nodes[0]));
    let cases: [(&dyn Fn() -> Builder, _); 4] = [
        (&|| patient(&sentinel), "is a Sentinel"),
        (&|| patient(&sentinel).sentinel("other"), "no group named \"other\""),
        (&|| patient(&server).sentinel("weir"), "is no Sentinel"),
        (&|| patient(&server).or_url(&server), "must be the only URL"),
    ];
    for (builder, words) in cases {
        let error = fault(builder, "9/s").await.to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn bad_settings_and_arguments() {
    let (server, weir) = lone();
    let build = |builder: Builder| builder.build().unwrap_err();
    let cases = [
        (Weir::from_url("http://user:secret@host").unwrap_err(), "bad URL"),
        (build(patient(server.url()).timeout(ms(0))), "timeout must be over 0"),
        (
            build(patient(server.url()).on_error(OnError::Local { share: f64::NAN })),
            "share must be",
        ),
        (build(patient(server.url()).max_connections(0)), "max_connections must be"),
        (weir.take_all(&[]).await.unwrap_err(), "at least one key"),
        (weir.hold_all(&[]).await.unwrap_err(), "at least one key"),
        (
            weir.settle(&["a", "b"], "id", &[1, 2, 3]).await.unwrap_err(),
            "2 keys need as many real costs",
        ),
        (
            weir.take("k", "9/s").block(std::time::Duration::MAX).await.unwrap_err(),
            "block is too long",
        ),
    ];
    for (error, words) in cases {
        assert!(
            error.to_string().contains(words) && !error.to_string().contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn users_text_is_one_short_part_of_a_key() {
    assert_eq!(
        key_for("{app}", [&b"a:b {c}\n\xff%"[..], b"e@x.org/~"]),
        "{app}:a%3Ab%20%7Bc%7D%0A%FF%25:e@x.org/~"
    );
    let long = |last: &str| key_for("p", ["a".repeat(999) + last]);
    assert_eq!(long("a"), "p:#41edece42d63e8d9bf515a9ba6932e1c20cbc9f5a5d134645adb5db1b9737ea3");
    assert_ne!(long("a"), long("b"));
}
