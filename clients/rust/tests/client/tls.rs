//! A cluster that speaks only TLS.

use crate::servers::{Certificates, Cluster};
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
