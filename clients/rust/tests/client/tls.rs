//! A cluster that speaks only TLS.

use crate::servers::{Certificates, Cluster};
use crate::support::patient;
use weir_client::redis::{ClientTlsConfig, TlsCertificates};
use weir_client::{Error, OnError};

#[tokio::test]
async fn every_shard_is_reached_and_a_bad_certificate_is_no_outage() {
    let (ours, strangers) = (Certificates::new(), Certificates::new());
    let cluster = Cluster::start_with(3, 0, || ours.launch());
    let client = |trusted: &Certificates| {
        let read = |name| std::fs::read(ours.path(name)).unwrap();
        let certificates = TlsCertificates {
            root_cert: Some(std::fs::read(trusted.path("ca.crt")).unwrap()),
            client_tls: Some(ClientTlsConfig {
                client_cert: read("weir.crt"),
                client_key: read("weir.key"),
            }),
        };
        let builder = patient(cluster.url().replace("redis:", "rediss:"));
        builder.certificates(certificates).on_error(OnError::Allow).build().unwrap()
    };
    let weir = client(&ours);
    for key in ["a", "b", "c"] {
        assert_eq!(weir.take(key, "total 9").await.unwrap().remaining, Some(8));
    }
    let result = client(&strangers).take("a", "total 9").await;
    assert!(
        matches!(&result, Err(Error::Denied(cause)) if cause.contains("certificate")),
        "{result:?}"
    );
}

#[tokio::test]
async fn a_server_that_rejects_the_clients_certificate_is_no_outage() {
    let (ours, strangers) = (Certificates::new(), Certificates::new());
    let cluster = Cluster::start_with(3, 0, || ours.launch());
    let read = |name| std::fs::read(strangers.path(name)).unwrap();
    let foreign = ClientTlsConfig { client_cert: read("weir.crt"), client_key: read("weir.key") };
    for client_tls in [None, Some(foreign)] {
        let root_cert = Some(std::fs::read(ours.path("ca.crt")).unwrap());
        let builder = patient(cluster.url().replace("redis:", "rediss:"));
        let builder = builder.certificates(TlsCertificates { root_cert, client_tls });
        let weir = builder.on_error(OnError::Allow).build().unwrap();
        let result = weir.take("a", "total 9").await;
        assert!(
            matches!(&result, Err(Error::Denied(cause)) if cause.contains("alert")),
            "{result:?}"
        );
    }
}
