//! Makes the client that the flags describe, and tries it before the gateway serves.

use super::describe;
use crate::arguments::{Counting, OnError};
use anyhow::{Context, bail, ensure};
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::timeout;
use tracing::warn;
use weir_client::redis::{ClientTlsConfig, TlsCertificates};
use weir_client::{Builder, Error, Weir};

/// A long `--timeout` must not keep a gateway from starting in an outage.
const LONGEST_TRIAL: Duration = Duration::from_secs(10);

/// Fails on a mistake, such as a wrong password, with which no request could ever be decided. An
/// outage is none: the gateway must start, to apply `--on-error`.
pub async fn try_out(options: &Counting) -> anyhow::Result<()> {
    if options.url.iter().all(String::is_empty) {
        ensure!(!options.no_module, "--no-module is for a server, but --url names none");
        return Ok(());
    }
    let weir = client(Counting { on_error: OnError::Raise, ..options.clone() })?;
    match timeout(LONGEST_TRIAL, weir.peek("weir:gateway", "1/s").into_future()).await {
        Ok(Ok(_)) => {}
        // The login worked. The user may well be allowed just the keys of the rules.
        Ok(Err(Error::Denied(cause))) if cause.contains("NOPERM") => {}
        Ok(Err(Error::Unavailable(_) | Error::Full(_) | Error::Overloaded(_))) | Err(_) => {
            warn!("no server answers yet, so --on-error decides until one does");
        }
        Ok(Err(mistake)) => bail!(describe(&mistake)),
    }
    Ok(())
}

pub fn client(options: Counting) -> anyhow::Result<Weir> {
    let mut urls = options.url.into_iter().filter(|url| !url.is_empty());
    let builder = match urls.next() {
        Some(first) => urls.fold(Weir::builder(first), Builder::or_url),
        None => {
            warn!("there is no --url, so the counts are this process's own, and end with it");
            Weir::builder("memory://").max_keys(options.max_keys.get() as usize)
        }
    };
    let mut builder = builder
        .timeout(options.timeout)
        .remember_refusals(options.remember_refusals as usize)
        .on_error(match options.on_error {
            OnError::Allow => weir_client::OnError::Allow,
            OnError::Refuse => weir_client::OnError::Refuse,
            OnError::Local => weir_client::OnError::Local { share: options.local_share },
            OnError::Raise => weir_client::OnError::Raise,
        });
    if options.no_module {
        builder = builder.without_module();
    }
    if let Some(group) = options.sentinel {
        builder = builder.sentinel(group);
    }
    if let Some(user) = options.user {
        builder = builder.user(user);
    }
    if let Some(password) = options.password {
        builder = builder.password(password);
    }
    if let Some(file) = options.password_file {
        builder = builder.password_file(file);
    }
    let root_cert = read(options.cacert)?;
    let client_tls = read(options.cert)?.zip(read(options.key)?);
    let client_tls =
        client_tls.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    if root_cert.is_some() || client_tls.is_some() {
        builder = builder.certificates(TlsCertificates { root_cert, client_tls });
    }
    Ok(builder.build()?)
}

fn read(path: Option<PathBuf>) -> anyhow::Result<Option<Vec<u8>>> {
    path.map(|path| std::fs::read(&path).with_context(|| format!("can't read {}", path.display())))
        .transpose()
}
