//! TLS, with the certificates that managed hosts really have.

use crate::error::one_line;
use crate::seldom::Seldom;
use crate::{Error, Result};
use redis::{ConnectionAddr, ConnectionInfo, TlsCertificates};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub type CertificatesHook = dyn Fn() -> Result<TlsCertificates, String> + Send + Sync;

pub struct Tls {
    /// The servers that the user named.
    seeds: Vec<ConnectionInfo>,
    hook: Option<Arc<CertificatesHook>>,
    checks_host_name: bool,
    /// With the PEM texts that it was made from. `None` unless a URL asks for TLS.
    current: Mutex<Option<(Vec<u8>, TlsConnector)>>,
}

impl Tls {
    pub fn new(
        seeds: &[ConnectionInfo],
        hook: Option<Arc<CertificatesHook>>,
        checks_host_name: bool,
    ) -> Result<Self> {
        let has_tls = |seed: &ConnectionInfo| matches!(seed.addr(), ConnectionAddr::TcpTls { .. });
        let tls = Self { seeds: seeds.to_vec(), hook, checks_host_name, current: Mutex::default() };
        if tls.hook.is_some() || seeds.iter().any(has_tls) {
            let fault = |error| format!("can't use the certificates: {}", one_line(error));
            tls.renew().map_err(|error| Error::Invalid(fault(error)))?;
        }
        Ok(tls)
    }

    /// Makes the connector again if the certificates have changed.
    fn renew(&self) -> Result<(), Box<dyn std::error::Error>> {
        let certificates = self.hook.as_ref().map(|hook| hook()).transpose()?;
        let mut texts = Vec::new();
        if let Some(TlsCertificates { root_cert, client_tls }) = &certificates {
            texts.extend(root_cert.iter().flatten());
            texts.extend(
                client_tls.iter().flat_map(|own| own.client_cert.iter().chain(&own.client_key)),
            );
        }
        let current = &mut *self.current.lock().unwrap();
        if current.as_ref().is_none_or(|(known, _)| *known != texts) {
            let config = config(&self.seeds, certificates.as_ref(), self.checks_host_name)?;
            *current = Some((texts, Arc::new(config).into()));
        }
        Ok(())
    }

    pub async fn secure(&self, stream: TcpStream, host: &str) -> io::Result<TlsStream<TcpStream>> {
        // While a renewal is half done, the files don't fit together, and the old ones stay in use.
        if let Err(error) = self.renew() {
            static FAILURES: Seldom = Seldom::new();
            FAILURES.warn(format_args!("the new certificates can't be used: {}", one_line(error)));
        }
        let current = self.current.lock().unwrap().as_ref().map(|(_, connector)| connector.clone());
        let connector = current.expect("a node has TLS only if a seed has");
        let name = ServerName::try_from(host.to_owned());
        let name = name.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        connector.connect(name, stream).await
    }
}

fn config(
    seeds: &[ConnectionInfo],
    certificates: Option<&TlsCertificates>,
    checks_host_name: bool,
) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    #[allow(deprecated, reason = "rustls's other provider needs CMake to build")]
    let own_provider = || Arc::new(crypto::ring::default_provider());
    let provider = CryptoProvider::get_default().cloned().unwrap_or_else(own_provider);
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut verifier = Verifier {
        provider: builder.crypto_provider().clone(),
        own_roots: None,
        given: Vec::new(),
        host_names: Vec::new(),
        checks_host_name,
        trusts_all: false,
    };
    for seed in seeds {
        match seed.addr() {
            ConnectionAddr::TcpTls { host, insecure, .. } => {
                verifier.host_names.extend(ServerName::try_from(host.clone()));
                verifier.trusts_all |= insecure;
            }
            _ if certificates.is_some() => return Err("they need a URL with rediss://".into()),
            _ => {}
        }
    }
    if let Some(pem) = certificates.and_then(|given| given.root_cert.as_ref()) {
        verifier.given = read_certificates(pem)?;
        let roots = verifier.own_roots.insert(RootCertStore::empty());
        verifier.given.iter().try_for_each(|root| roots.add(root.clone()))?;
    }
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match certificates.and_then(|given| given.client_tls.as_ref()) {
        Some(own) => {
            let key = PrivateKeyDer::from_pem_slice(&own.client_key).map_err(|error| {
                format!("no private key in PEM form, without a password: {error}")
            })?;
            builder.with_client_auth_cert(read_certificates(&own.client_cert)?, key)?
        }
        None => builder.with_no_client_auth(),
    })
}

fn read_certificates(
    pem: &[u8],
) -> Result<Vec<CertificateDer<'static>>, Box<dyn std::error::Error>> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() {
        Err("the PEM text has no certificate".into())
    } else {
        Ok(certificates)
    }
}

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    /// The roots that the user gave in place of the system's, and the same as certificates.
    own_roots: Option<RootCertStore>,
    given: Vec<CertificateDer<'static>>,
    /// Those of the user's URLs.
    host_names: Vec<ServerName<'static>>,
    checks_host_name: bool,
    /// Whether a URL ends in `#insecure`.
    trusts_all: bool,
}

/// A self-signed certificate that the user didn't give is refused for being a root's, which tells
/// nobody what to do.
fn name_an_unknown_root(error: rustls::Error) -> rustls::Error {
    match error.to_string().contains("CaUsedAsEndEntity") {
        true => rustls::CertificateError::UnknownIssuer.into(),
        false => error,
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // A server that shows the very certificate which the user gave is the one that they meant.
        // The usual check refuses that, since a self-signed certificate is mostly marked as a root's.
        if self.trusts_all || self.given.contains(own) {
            return Ok(ServerCertVerified::assertion());
        }
        let own = ParsedCertificate::try_from(own)?;
        let roots = self.own_roots.as_ref();
        let algorithms = self.provider.signature_verification_algorithms.all;
        let roots = roots.unwrap_or_else(|| &SYSTEM_ROOTS);
        verify_server_cert_signed_by_trust_anchor(&own, roots, intermediates, now, algorithms)
            .map_err(name_an_unknown_root)?;
        // A cluster or a Sentinel may name its nodes by address, and certify only the name in the URL.
        let stands_for_host = matches!(name, ServerName::IpAddress(_))
            && self.host_names.iter().any(|host| verify_server_name(&own, host).is_ok());
        if self.checks_host_name && !stands_for_host {
            verify_server_name(&own, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
