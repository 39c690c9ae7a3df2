//! The client's settings.

use crate::error::one_line;
use crate::memory::MemoryStore;
use crate::no_module::NoModule;
use crate::outage::Outages;
use crate::refusals::Refusals;
use crate::store::Store;
use crate::transport::{Directory, Group, Transport};
use crate::{Error, OnError, Result, TestClock, Weir};
use redis::{ConnectionInfo, IntoConnectionInfo};
use std::num::NonZeroUsize;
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
    timeout: Duration,
    on_error: OnError,
    refusals: usize,
    max_connections: usize,
    has_module: bool,
    clock: Option<TestClock>,
    max_keys: Option<usize>,
    #[cfg(feature = "tls")]
    certificates: Option<redis::TlsCertificates>,
}

impl Builder {
    pub(crate) fn new(url: String) -> Self {
        Self {
            urls: vec![url],
            group: None,
            user: None,
            password: None,
            timeout: Duration::from_secs(1),
            on_error: OnError::Raise,
            refusals: 0,
            max_connections: 64,
            has_module: true,
            clock: None,
            max_keys: None,
            #[cfg(feature = "tls")]
            certificates: None,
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

    /// The root to trust in place of the system's, and the client's own certificate.
    #[cfg(feature = "tls")]
    pub fn certificates(self, certificates: redis::TlsCertificates) -> Self {
        Self { certificates: Some(certificates), ..self }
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
    /// itself, and writes what the module would with a script. That needs `EVAL`, `EVALSHA`, `GET`,
    /// `SET`, `PTTL`, `TYPE` and `TIME`. It lacks [`block`](crate::Take::block), `warmup`, statistics,
    /// and room for more than 200 ids on a key.
    pub fn without_module(self) -> Self {
        Self { has_module: false, ..self }
    }

    /// For a test on `memory://` or [without the module](Self::without_module): a clock that the test
    /// moves. A server still expires its keys by its own.
    pub fn clock(self, clock: TestClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// For `memory://`: the most keys that it holds. The default is a million. For one more, it
    /// drops the key that would expire first. A key without an expiry, such as stock, is never dropped.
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
        let outages = Outages::new(self.on_error)?;
        if self.urls.iter().any(|url| url.trim().to_ascii_lowercase().starts_with(MEMORY)) {
            // There is no server to spare, and a remembered refusal would ignore a test's clock.
            return Ok(Weir::new(Arc::new(self.memory()?), self.timeout, outages, None));
        }
        let refusals = NonZeroUsize::new(self.refusals).map(Refusals::new);
        let store: Arc<dyn Store> = match self.transport()? {
            transport if self.has_module => Arc::new(transport),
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
        let directory = Directory::new(seeds, group, self.timeout);
        Ok(Transport::new(directory, self.timeout, self.max_connections))
    }

    fn seed(&self, url: &str) -> Result<ConnectionInfo> {
        // The URL stays out of the message, since it may hold a password.
        let info = url.into_connection_info().map_err(|error| {
            let forms = "redis://host:port, rediss://host:port, unix:///path or memory://";
            Error::Invalid(format!("bad URL ({}); write {forms}", one_line(error)))
        })?;
        #[cfg(feature = "tls")]
        if let Some(certificates) = &self.certificates {
            let client = redis::Client::build_with_tls(info, certificates.clone());
            let fault = |error| format!("can't use the certificates: {}", one_line(error));
            let client = client.map_err(|error| Error::Invalid(fault(error)))?;
            return Ok(client.get_connection_info().clone());
        }
        Ok(info)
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
