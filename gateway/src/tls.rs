//! The certificate that the ports serve, which is read again when its files change.

use crate::arguments::Serving;
use anyhow::Context;
use arc_swap::ArcSwap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tracing::{error, info};

const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub struct Tls {
    cert: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
    config: ArcSwap<ServerConfig>,
}

impl Tls {
    /// `None` if the ports speak no TLS.
    pub fn start(options: &Serving) -> anyhow::Result<Option<Arc<Self>>> {
        let (Some(cert), Some(key)) = (&options.tls_cert, &options.tls_key) else {
            return Ok(None);
        };
        let client_ca = options.tls_client_ca.clone();
        // They are looked at before they are loaded, so that no change falls between the two.
        let seen = contents(cert, key, client_ca.as_deref());
        let config = ArcSwap::from_pointee(load(cert, key, client_ca.as_deref())?);
        let tls = Arc::new(Self { cert: cert.clone(), key: key.clone(), client_ca, config });
        let watched = tls.clone();
        std::thread::spawn(move || watched.follow_files(seen));
        Ok(Some(tls))
    }

    /// `protocol` is the name that TLS announces, if it has one.
    pub fn acceptor(&self, protocol: Option<&str>) -> TlsAcceptor {
        let mut config = ServerConfig::clone(&self.config.load());
        config.alpn_protocols = protocol.into_iter().map(Vec::from).collect();
        Arc::new(config).into()
    }

    /// A key that doesn't go with the certificate is a fault, so half of a renewal is never served.
    fn follow_files(&self, mut seen: Vec<Option<Vec<u8>>>) {
        loop {
            std::thread::sleep(TIME_BETWEEN_LOOKS);
            let now = contents(&self.cert, &self.key, self.client_ca.as_deref());
            if now == seen {
                continue;
            }
            seen = now;
            match load(&self.cert, &self.key, self.client_ca.as_deref()) {
                Ok(config) => {
                    self.config.store(Arc::new(config));
                    info!("reloaded the certificate");
                }
                Err(fault) => error!("the last good certificate stays: {fault:#}"),
            }
        }
    }
}

fn contents(cert: &Path, key: &Path, client_ca: Option<&Path>) -> Vec<Option<Vec<u8>>> {
    [cert, key].into_iter().chain(client_ca).map(|path| std::fs::read(path).ok()).collect()
}

fn load(cert: &Path, key: &Path, client_ca: Option<&Path>) -> anyhow::Result<ServerConfig> {
    #[allow(deprecated, reason = "the client uses ring, and one provider is enough to build")]
    let provider = Arc::new(ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone());
    let config = config.with_safe_default_protocol_versions()?;
    let config = match client_ca {
        None => config.with_no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            certificates(path)?.into_iter().try_for_each(|root| roots.add(root))?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            config.with_client_cert_verifier(verifier.build()?)
        }
    };
    let private_key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("can't read a private key from {}", key.display()))?;
    config
        .with_single_cert(certificates(cert)?, private_key)
        .with_context(|| format!("can't serve {} with {}", cert.display(), key.display()))
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("can't read certificates from {}", path.display()))?;
    anyhow::ensure!(!found.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(found)
}
