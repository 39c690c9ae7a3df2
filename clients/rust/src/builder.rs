//! The client's settings.

use crate::error::one_line;
use crate::outage::refusals::Refusals;
use crate::outage::{Leniency, Outages};
use crate::store::Store;
use crate::store::memory::MemoryStore;
use crate::store::module::WithModule;
use crate::store::no_module::NoModule;
use crate::store::transport::{CredentialsHook, Dialer, Directory, Group, Transport};
use crate::{Credentials, Error, OnError, Result, TestClock, Weir};
use redis::{ConnectionInfo, IntoConnectionInfo};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(3_600);
const MOST_CONNECTIONS: usize = 1_000_000;
const DEFAULT_MAX_KEYS: usize = 1_000_000;
const MEMORY: &str = "memory://";

/// The settings for a [`Weir`].
///
/// ```
/// # use {std::time::Duration, weir_client::{OnError, Weir}};
/// let weir = Weir::builder("redis://sentinel-1:26379")
///     .or_url("redis://sentinel-2:26379")
///     .sentinel("mymaster")
///     .user("app")
///     .password("secret")
///     .timeout(Duration::from_millis(100))
///     .on_error(OnError::Local { share: 0.25 })
///     .remember_refusals(10_000)
///     .build()?;
/// # Ok::<(), weir_client::Error>(())
/// ```
#[must_use]
pub struct Builder {
    urls: Vec<String>,
    group: Option<String>,
    user: Option<String>,
    password: Option<String>,
    hook: Option<Arc<CredentialsHook>>,
    timeout: Duration,
    on_error: OnError,
    refusals: usize,
    max_connections: usize,
    has_module: bool,
    clock: Option<TestClock>,
    max_keys: Option<usize>,
    leniency: Leniency,
    #[cfg(feature = "tls")]
    certificates: Option<Arc<crate::store::transport::CertificatesHook>>,
    #[cfg(feature = "tls")]
    checks_host_name: bool,
}

impl Builder {
    pub(crate) fn new(url: String) -> Self {
        Self {
            urls: vec![url],
            group: None,
            user: None,
            password: None,
            hook: None,
            timeout: Duration::from_secs(1),
            on_error: OnError::Raise,
            refusals: 0,
            max_connections: 64,
            has_module: true,
            clock: None,
            max_keys: None,
            leniency: Leniency::default(),
            #[cfg(feature = "tls")]
            certificates: None,
            #[cfg(feature = "tls")]
            checks_host_name: true,
        }
    }

    /// Adds a node of the cluster, or a Sentinel, to start from if the others are down.
    pub fn or_url(mut self, url: impl Into<String>) -> Self {
        self.urls.push(url.into());
        self
    }

    /// Says that the URLs are Sentinels, and names the group whose primary to use.
    pub fn sentinel(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// The user on the servers, in place of the URL's. Sentinels keep the URL's.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// The password on the servers, in place of the URL's. Sentinels keep the URL's.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// For a password that expires, such as a token of IAM or Entra. The client calls `hook` when it
    /// connects and every few seconds, so the hook should keep a token for as long as that is good.
    /// When the answer changes, open connections log in again.
    ///
    /// ```
    /// # use weir_client::{Credentials, Weir};
    /// # async fn current_token() -> std::io::Result<String> { Ok(String::new()) }
    /// let hook = || async { current_token().await.map(|password| Credentials { user: None, password }) };
    /// let weir = Weir::builder("redis://cache.example.com").user("app").credentials(hook).build()?;
    /// # Ok::<(), weir_client::Error>(())
    /// ```
    pub fn credentials<F, E>(self, hook: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: std::fmt::Display,
    {
        Self { hook: Some(Arc::new(CredentialsHook::new(hook))), ..self }
    }

    /// Takes the password from the first line of a file, which is read again as
    /// [`credentials`](Self::credentials) describes.
    pub fn password_file(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.credentials(move || {
            let fault = |fault: &dyn std::fmt::Display| format!("{}: {fault}", path.display());
            let text = std::fs::read_to_string(&path).map_err(|error| fault(&error));
            std::future::ready(text.and_then(|text| {
                let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
                match line {
                    "" => Err(fault(&"its first line is empty")),
                    password => Ok(Credentials { user: None, password: password.into() }),
                }
            }))
        })
    }

    /// The root to trust in place of the system's, and the client's own certificate. The root may be
    /// the server's own self-signed certificate.
    #[cfg(feature = "tls")]
    pub fn certificates(self, certificates: redis::TlsCertificates) -> Self {
        self.certificates_from(move || Ok(certificates.clone()))
    }

    /// As [`certificates`](Self::certificates), for those that are renewed. The client calls `hook`
    /// in [`build`](Self::build), and before each new connection.
    #[cfg(feature = "tls")]
    pub fn certificates_from(
        self,
        hook: impl Fn() -> Result<redis::TlsCertificates, String> + Send + Sync + 'static,
    ) -> Self {
        Self { certificates: Some(Arc::new(hook)), ..self }
    }

    /// Accepts a certificate from a trusted root whatever host it names.
    #[cfg(feature = "tls")]
    pub fn accept_any_host_name(self) -> Self {
        Self { checks_host_name: false, ..self }
    }

    /// How long a server may be silent before that is an outage. The default is one second. Time in
    /// which this process is too busy to listen doesn't count.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// What a take gives during an outage. The default is [`OnError::Raise`].
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Under [`OnError::Local`], allows a call whose limit is a bare `@name` that the server has never
    /// reported on. By default it is refused.
    pub fn allow_unknown_names(mut self) -> Self {
        self.leniency.allows_unknown_names = true;
        self
    }

    /// Makes a take give a degraded refusal in place of [`Error::Overloaded`], unless the choice is
    /// [`OnError::Raise`].
    pub fn refuse_when_overloaded(mut self) -> Self {
        self.leniency.refuses_when_overloaded = true;
        self
    }

    /// Remembers up to `count` refusals, each until its wait is over and for a second at most, so
    /// that a flood doesn't reach the server. The default is none.
    pub fn remember_refusals(self, count: usize) -> Self {
        Self { refusals: count, ..self }
    }

    /// The most connections on which callers [wait in line](crate::Take::block), and the most on
    /// which they [wait for replicas](Weir::wait_for_replicas). Further callers queue in the
    /// process. The default is 64.
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_connections: count, ..self }
    }

    /// For a server that can't load the module, such as a managed one. The client then decides by
    /// itself, and writes what the module would with a script. It lacks `warmup` and statistics.
    pub fn without_module(self) -> Self {
        Self { has_module: false, ..self }
    }

    /// For a test on `memory://` or [without the module](Self::without_module): a clock that the test
    /// moves. A server still expires its keys by its own.
    pub fn clock(self, clock: TestClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// For `memory://`: the most keys that it holds. The default is a million. For one more, the
    /// limit with the most keys loses one. A key without an expiry, such as stock, is never dropped.
    pub fn max_keys(self, count: usize) -> Self {
        Self { max_keys: Some(count), ..self }
    }

    /// Checks the settings. It connects to nothing, so a program can start during an outage.
    pub fn build(self) -> Result<Weir> {
        if self.timeout.is_zero() || self.timeout > LONGEST_TIMEOUT {
            let fault =
                format!("the timeout must be over 0 and at most an hour: {:?}", self.timeout);
            return Err(Error::Invalid(fault));
        }
        if !(1..=MOST_CONNECTIONS).contains(&self.max_connections) {
            let count = self.max_connections;
            return Err(Error::Invalid(format!(
                "max_connections must be from 1 to {MOST_CONNECTIONS}: {count}"
            )));
        }
        let outages = Outages::new(self.on_error, self.leniency)?;
        if self.urls.iter().any(|url| url.trim().to_ascii_lowercase().starts_with(MEMORY)) {
            // There is no server to spare, and a remembered refusal would ignore a test's clock.
            let outages = Outages::new(OnError::Raise, self.leniency)?;
            return Ok(Weir::new(Arc::new(self.memory()?), self.timeout, outages, None));
        }
        let refusals = NonZeroUsize::new(self.refusals).map(Refusals::new);
        let store: Arc<dyn Store> = match self.transport()? {
            transport if self.has_module => Arc::new(WithModule(transport)),
            transport => Arc::new(NoModule::new(transport, self.timeout, self.clock)),
        };
        Ok(Weir::new(store, self.timeout, outages, refusals))
    }

    fn memory(&self) -> Result<MemoryStore> {
        let fault = match &self.urls[..] {
            [url] if !url.trim().eq_ignore_ascii_case(MEMORY) => {
                "write memory:// with nothing after it"
            }
            [_, _, ..] => "memory:// goes with no other URL",
            _ if self.group.is_some() => "memory:// has no Sentinel",
            _ if self.max_keys == Some(0) => "max_keys must be at least 1",
            _ => {
                let max_keys = self.max_keys.unwrap_or(DEFAULT_MAX_KEYS);
                return Ok(MemoryStore::new(self.clock.clone(), max_keys));
            }
        };
        Err(Error::Invalid(fault.into()))
    }

    fn transport(&self) -> Result<Arc<Transport>> {
        if self.clock.is_some() && self.has_module || self.max_keys.is_some() {
            let fault = "`clock` and `max_keys` are for memory://, since a server has its own";
            return Err(Error::Invalid(fault.into()));
        }
        let seeds = self.urls.iter().map(|url| self.seed(url));
        let mut seeds = seeds.collect::<Result<Vec<_>>>()?;
        let group = self.group.clone().map(|name| Group { name, settings: self.login(&seeds[0]) });
        for seed in &mut seeds {
            // A Sentinel has no databases: the URL's is for the group's servers.
            let settings = match group {
                Some(_) => seed.redis_settings().clone().set_db(0),
                None => self.login(seed),
            };
            *seed = seed.clone().set_redis_settings(settings);
        }
        let dialer = Dialer {
            timeout: self.timeout,
            hook: self.hook.clone(),
            #[cfg(feature = "tls")]
            tls: Arc::new(crate::store::transport::Tls::new(
                &seeds,
                self.certificates.clone(),
                self.checks_host_name,
            )?),
        };
        let directory = Directory::new(seeds, group, dialer);
        Ok(Transport::new(directory, self.timeout, self.max_connections))
    }

    fn seed(&self, url: &str) -> Result<ConnectionInfo> {
        // The URL stays out of the message, since it may hold a password.
        url.into_connection_info().map_err(|error| {
            let forms = "redis://host:port, rediss://host:port, unix:///path or memory://";
            Error::Invalid(format!("bad URL ({}); write {forms}", one_line(error)))
        })
    }

    fn login(&self, seed: &ConnectionInfo) -> redis::RedisConnectionInfo {
        let mut settings = seed.redis_settings().clone();
        if let Some(user) = &self.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &self.password {
            settings = settings.set_password(password);
        }
        settings
    }
}
