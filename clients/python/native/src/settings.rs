//! From the package's `Settings` to a client.

use crate::clock::TestClock;
use crate::interpreter::call_python;
use crate::request::Millis;
use pyo3::prelude::*;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use weir_client::redis::{ClientTlsConfig, TlsCertificates};
use weir_client::{Credentials, OnError, Result, Weir};

const REFUSALS_REMEMBERED: usize = 10_000;

#[derive(FromPyObject)]
pub struct Settings {
    urls: Vec<String>,
    service: Option<String>,
    username: Option<String>,
    password: Option<String>,
    /// A function that returns a user or None, and a password.
    #[pyo3(from_py_with = shared)]
    credentials: Option<Arc<Py<PyAny>>>,
    tls: Option<Tls>,
    timeout_ms: Millis,
    on_error: String,
    local_share: f64,
    allows_unknown_names: bool,
    remembers_refusals: bool,
    max_connections: Option<usize>,
    max_keys: Option<usize>,
    has_module: bool,
    clock: Option<Py<TestClock>>,
}

#[derive(Clone, FromPyObject)]
struct Tls {
    ca_certs: Option<PathBuf>,
    ca_path: Option<PathBuf>,
    ca_data: Option<String>,
    certfile: Option<PathBuf>,
    keyfile: Option<PathBuf>,
    checks_hostname: bool,
}

fn shared(object: &Bound<PyAny>) -> PyResult<Option<Arc<Py<PyAny>>>> {
    Ok((!object.is_none()).then(|| object.clone().unbind().into()))
}

impl Settings {
    pub fn is_in_memory(&self) -> bool {
        self.urls[0].starts_with("memory://")
    }

    pub fn build(&self) -> Result<Weir> {
        let on_error = match self.on_error.as_str() {
            "allow" => OnError::Allow,
            "refuse" => OnError::Refuse,
            "local" => OnError::Local { share: self.local_share },
            _ => OnError::Raise,
        };
        let mut builder = Weir::builder(&self.urls[0])
            .timeout(self.timeout_ms.into())
            .on_error(on_error)
            .refuse_when_overloaded();
        for url in &self.urls[1..] {
            builder = builder.or_url(url);
        }
        if let Some(service) = &self.service {
            builder = builder.sentinel(service);
        }
        if let Some(username) = &self.username {
            builder = builder.user(username);
        }
        if let Some(password) = &self.password {
            builder = builder.password(password);
        }
        if let Some(provider) = self.credentials.clone() {
            builder = builder.credentials(move || credentials_from(provider.clone()));
        }
        if let Some(tls) = self.tls.clone() {
            if !tls.checks_hostname {
                builder = builder.accept_any_host_name();
            }
            builder = builder.certificates_from(move || tls.certificates());
        }
        if self.allows_unknown_names {
            builder = builder.allow_unknown_names();
        }
        if self.remembers_refusals {
            builder = builder.remember_refusals(REFUSALS_REMEMBERED);
        }
        if let Some(count) = self.max_connections {
            builder = builder.max_connections(count);
        }
        if let Some(count) = self.max_keys {
            builder = builder.max_keys(count);
        }
        if !self.has_module {
            builder = builder.without_module();
        }
        if let Some(clock) = &self.clock {
            builder = builder.clock(clock.get().0.clone());
        }
        builder.build()
    }
}

async fn credentials_from(provider: Arc<Py<PyAny>>) -> Result<Credentials, String> {
    let ask = move |py: Python| {
        let login = provider.call0(py).and_then(|login| login.extract(py));
        login.map_err(|error| format!("credential_provider raised {error}"))
    };
    let answer = tokio::task::spawn_blocking(|| call_python(ask)).await.ok().flatten();
    let (user, password) = answer.ok_or("Python is exiting")??;
    Ok(Credentials { user, password })
}

impl Tls {
    /// The files are read for each new connection, so that a renewed certificate is used.
    fn certificates(&self) -> Result<TlsCertificates, String> {
        let mut roots = Vec::from_iter(self.ca_data.clone().map(String::into_bytes));
        if let Some(file) = &self.ca_certs {
            roots.push(read("ssl_ca_certs", file)?);
        }
        if let Some(folder) = &self.ca_path {
            let entries = folder.read_dir().map_err(|error| format!("ssl_ca_path: {error}"))?;
            for file in entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()) {
                roots.push(read("ssl_ca_path", &file)?);
            }
        }
        let client_tls = match &self.certfile {
            Some(file) => Some(ClientTlsConfig {
                client_cert: read("ssl_certfile", file)?,
                client_key: read("ssl_keyfile", self.keyfile.as_ref().unwrap_or(file))?,
            }),
            None => None,
        };
        Ok(TlsCertificates {
            client_tls,
            root_cert: (!roots.is_empty()).then(|| roots.join(&b'\n')),
        })
    }
}

fn read(option: &str, file: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(file).map_err(|error| format!("{option} can't be read: {error}"))
}
