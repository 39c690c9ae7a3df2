//! Servers that speak only TLS.

use crate::servers::{Certificates, Cluster, Launch, Server};
use crate::support::patient;
use weir_client::redis::{ClientTlsConfig, TlsCertificates};
use weir_client::{Error, OnError, Weir};

/// It allows calls in an outage, so that a mistake which passed for one would show as a grant.
fn client(cluster: &Cluster, trusted: &Certificates, shown: Option<&Certificates>) -> Weir {
    let read = |files: &Certificates, name| std::fs::read(files.path(name)).unwrap();
    let certificates = TlsCertificates {
        root_cert: Some(read(trusted, "ca.crt")),
        client_tls: shown.map(|shown| ClientTlsConfig {
            client_cert: read(shown, "weir.crt"),
            client_key: read(shown, "weir.key"),
        }),
    };
    let builder = patient(cluster.url().replace("redis:", "rediss:"));
    builder.certificates(certificates).on_error(OnError::Allow).build().unwrap()
}

#[tokio::test]
async fn every_shard_is_reached_and_a_bad_certificate_is_no_outage() {
    let (ours, strangers) = (Certificates::new(), Certificates::new());
    let cluster = Cluster::start_with(3, 0, || ours.launch());
    let weir = client(&cluster, &ours, Some(&ours));
    for key in ["a", "b", "c"] {
        assert_eq!(weir.take(key, "total 9").await.unwrap().remaining, Some(8));
    }
    let result = client(&cluster, &strangers, Some(&ours)).take("a", "total 9").await;
    assert!(
        matches!(&result, Err(Error::Denied(cause)) if cause.contains("certificate")),
        "{result:?}"
    );
}

#[tokio::test]
async fn a_server_that_rejects_the_clients_certificate_is_no_outage() {
    let (ours, strangers) = (Certificates::new(), Certificates::new());
    let cluster = Cluster::start_with(3, 0, || ours.launch());
    for shown in [None, Some(&strangers)] {
        let result = client(&cluster, &ours, shown).take("a", "total 9").await;
        assert!(
            matches!(&result, Err(Error::Denied(cause)) if cause.contains("alert")),
            "{result:?}"
        );
    }
}

fn trusting(url: String, root: Option<String>) -> Weir {
    let root_cert = root.map(|path| std::fs::read(path).unwrap());
    let builder = patient(url).certificates(TlsCertificates { root_cert, client_tls: None });
    builder.on_error(OnError::Allow).build().unwrap()
}

#[tokio::test]
async fn nodes_that_are_named_by_address_may_have_a_certificate_for_the_hosts_name() {
    let files = Certificates::for_subject("DNS:localhost");
    let cluster = Cluster::start_with(3, 0, || files.launch().config("tls-auth-clients no"));
    let url = |host: &str| format!("rediss://{host}:{}", cluster.nodes[0].port());
    let weir = trusting(url("localhost"), Some(files.path("ca.crt")));
    for key in ["a", "b", "c"] {
        assert_eq!(weir.take(key, "total 9").await.unwrap().remaining, Some(8));
    }
    let result = trusting(url("127.0.0.1"), Some(files.path("ca.crt"))).take("a", "total 9").await;
    assert!(matches!(&result, Err(Error::Denied(cause)) if cause.contains("name")), "{result:?}");
}

#[tokio::test]
async fn a_self_signed_certificate_works_as_the_root_or_with_insecure() {
    let launch = |subject| Launch::weir().on_loopback().with_tls(subject).start();
    let (server, stranger) = (launch("DNS:cache.example.com"), launch("IP:127.0.0.1"));
    let url = format!("rediss://127.0.0.1:{}", server.port());
    let root_of = |server: &Server| Some(server.path("tls.crt").display().to_string());
    let insecure = patient(format!("{url}/#insecure")).build().unwrap();
    for (weir, left) in [(trusting(url.clone(), root_of(&server)), 8), (insecure, 7)] {
        assert_eq!(weir.take("k", "total 9").await.unwrap().remaining, Some(left));
    }
    for root in [None, root_of(&stranger)] {
        let result = trusting(url.clone(), root).take("k", "total 9").await;
        assert!(matches!(result, Err(Error::Denied(_))), "{result:?}");
    }
}
