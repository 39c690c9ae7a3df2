//! The command line. Each flag is also a variable that starts with `WEIR_`.

use clap::builder::BoolishValueParser;
use clap::{Args, Parser, ValueEnum};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;
use weir_client::Addresses;

/// Weir's rate limits for Envoy, nginx, Traefik, Caddy and any Redis client.
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    /// A YAML file of rules, or a folder of them. It is read again when it changes
    #[arg(long, short, env = "WEIR_CONFIG", value_name = "FILE-OR-FOLDER")]
    pub config: Option<PathBuf>,
    /// Check the rules and exit
    #[arg(long, env = "WEIR_CHECK", requires = "config", value_parser = BoolishValueParser::new())]
    pub check: bool,
    /// With --check, a request whose routes and keys to show, such as: POST /login 'X-Plan: pro'
    #[arg(value_name = "METHOD URL HEADER", requires = "check")]
    pub request: Vec<String>,
    /// The least that is logged: error, warn, info or debug
    #[arg(long, env = "WEIR_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: tracing::Level,
    #[command(flatten)]
    pub serving: Serving,
    #[command(flatten)]
    pub answering: Answering,
    #[command(flatten)]
    pub counting: Counting,
}

#[derive(Args)]
#[command(next_help_heading = "Serving")]
pub struct Serving {
    /// Where to serve Envoy's rate limit protocol
    #[arg(long, env = "WEIR_GRPC", value_name = "HOST:PORT", default_value = "127.0.0.1:8081")]
    pub grpc: String,
    /// Where to serve /auth, /json, /healthcheck and /metrics
    #[arg(long, env = "WEIR_HTTP", value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    pub http: String,
    /// Where to serve Weir's commands to Redis clients. Without a password it must be loopback
    #[arg(long, env = "WEIR_RESP", value_name = "HOST:PORT")]
    pub resp: Option<String>,
    /// The password that those clients must give
    #[arg(long, env = "WEIR_RESP_PASSWORD", hide_env_values = true, value_name = "PASSWORD")]
    #[arg(requires = "resp")]
    pub resp_password: Option<String>,
    /// Serve TLS on every port, with this certificate
    #[arg(long, env = "WEIR_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, env = "WEIR_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Serve only clients whose certificate this authority has signed
    #[arg(long, env = "WEIR_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// The most connections on each port. Further ones are closed at once
    #[arg(long, env = "WEIR_MAX_CONNECTIONS", value_name = "COUNT", default_value = "4096")]
    pub max_connections: NonZeroU32,
    /// The threads that serve requests. One uses the least CPU for each
    #[arg(long, env = "WEIR_THREADS", value_name = "COUNT", default_value = "1")]
    pub threads: NonZeroU16,
}

#[derive(Args)]
#[command(next_help_heading = "Answering")]
pub struct Answering {
    /// The addresses and networks in X-Forwarded-For that are your own proxies
    #[arg(long, env = "WEIR_TRUSTED_PROXIES", value_name = "LIST", value_delimiter = ',')]
    pub trusted_proxies: Vec<String>,
    /// Which draft the RateLimit headers follow
    #[arg(long, env = "WEIR_HEADER_STYLE", value_name = "STYLE", default_value = "draft12")]
    #[arg(ignore_case = true)]
    pub header_style: HeaderStyle,
    /// Count as usual, but let every request through
    #[arg(long, env = "WEIR_SHADOW_MODE", value_parser = BoolishValueParser::new())]
    pub shadow_mode: bool,
    /// Treat every descriptor as if it had quota_mode
    #[arg(long, env = "WEIR_QUOTA_MODE", value_parser = BoolishValueParser::new())]
    pub quota_mode: bool,
    /// Have Envoy add Retry-After and the RateLimit headers to its responses
    #[arg(long, env = "WEIR_RESPONSE_HEADERS", value_parser = BoolishValueParser::new())]
    pub response_headers: bool,
    /// Give Envoy the request and the rules' metadata as dynamic metadata
    #[arg(long, env = "WEIR_DYNAMIC_METADATA", value_parser = BoolishValueParser::new())]
    pub dynamic_metadata: bool,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Counting")]
pub struct Counting {
    /// A server, a node of a cluster, or a Sentinel: redis://, rediss:// or unix://. Repeat it to
    /// name others to start from. Without it, the counts are kept in this process
    #[arg(long, short, env = "WEIR_URL", hide_env_values = true, value_delimiter = ' ')]
    pub url: Vec<String>,
    /// The servers don't have the module, as on a managed host, so decide in this process
    #[arg(long, env = "WEIR_NO_MODULE", value_parser = BoolishValueParser::new())]
    pub no_module: bool,
    /// The most keys to keep in this process, if there is no --url
    #[arg(long, env = "WEIR_MAX_KEYS", value_name = "COUNT", default_value = "1000000")]
    pub max_keys: NonZeroU32,
    /// The URLs are Sentinels, which watch the group of this name
    #[arg(long, env = "WEIR_SENTINEL", value_name = "GROUP", requires = "url")]
    pub sentinel: Option<String>,
    /// The user on the servers, in place of the URL's
    #[arg(long, env = "WEIR_USER", requires = "url")]
    pub user: Option<String>,
    /// The password on the servers, in place of the URL's
    #[arg(long, env = "WEIR_PASSWORD", hide_env_values = true, requires = "url")]
    pub password: Option<String>,
    /// A file with that password. It is read again every few seconds, for a token that expires
    #[arg(long, env = "WEIR_PASSWORD_FILE", value_name = "FILE", requires = "url")]
    #[arg(conflicts_with = "password")]
    pub password_file: Option<PathBuf>,
    /// The servers' certificate or authority to trust, in place of the system's
    #[arg(long, env = "WEIR_CACERT", value_name = "FILE", requires = "url")]
    pub cacert: Option<PathBuf>,
    /// The certificate to show to the servers
    #[arg(long, env = "WEIR_CERT", value_name = "FILE", requires_all = ["key", "url"])]
    pub cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, env = "WEIR_KEY", value_name = "FILE", requires = "cert")]
    pub key: Option<PathBuf>,
    /// How long a server may be silent before that is an outage
    #[arg(long, env = "WEIR_TIMEOUT", value_name = "SECONDS", default_value = "1")]
    #[arg(value_parser = seconds)]
    pub timeout: Duration,
    /// What a request gets during an outage
    #[arg(long, env = "WEIR_ON_ERROR", value_name = "ANSWER", default_value = "local")]
    #[arg(ignore_case = true)]
    pub on_error: OnError,
    /// The part of each limit that this process grants under --on-error local
    #[arg(long, env = "WEIR_LOCAL_SHARE", value_name = "FRACTION", default_value = "1")]
    pub local_share: f64,
    /// Remember this many refusals for up to a second, so that a flood doesn't reach the server
    #[arg(long, env = "WEIR_REMEMBER_REFUSALS", value_name = "COUNT", default_value = "0")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=10_000_000))]
    pub remember_refusals: u32,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum HeaderStyle {
    Draft12,
    Draft8,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OnError {
    /// It goes through
    Allow,
    /// It is refused
    Refuse,
    /// This process limits it by itself
    Local,
    /// The proxy gets an error, and decides
    Raise,
}

impl Answering {
    /// How to find a request's caller.
    pub fn addresses(&self) -> weir_client::Result<Addresses> {
        let proxies = self.trusted_proxies.iter().filter(|proxy| !proxy.trim().is_empty());
        // The peer is the proxy, whatever its address is.
        Addresses::default().trusted_hops(1).trusted_proxies(proxies)
    }
}

impl From<HeaderStyle> for weir_client::HeaderStyle {
    fn from(style: HeaderStyle) -> Self {
        match style {
            HeaderStyle::Draft12 => Self::Draft12,
            HeaderStyle::Draft8 => Self::Draft8,
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.ok_or("give a number of seconds, such as 0.25")
}
