//! The command line.

use crate::text::seconds;
use crate::{controls, dashboard, doctor, explain, policies, replay, stats, top, usage};
use anyhow::Context;
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use weir_client::Weir;
use weir_client::redis::{ClientTlsConfig, TlsCertificates};

/// Shows every node of a Weir deployment at once.
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub deployment: Deployment,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serves a page with the last hour: who was refused, when, and by which rule
    Dashboard(dashboard::Options),
    /// The decisions under each name, summed over the nodes
    Stats(stats::Options),
    /// Decisions a second, and the most refused and the heaviest keys, live
    Top(top::Options),
    /// The keys that are nearest to their quota, fullest first
    Usage(usage::Options),
    /// Whether a key is refused now, why and until when, and what it has used of each rule
    Explain(explain::Options),
    /// The keys that are suspended or have an override, and when that ends
    Controls(controls::Options),
    /// Compares the shared policies with a file, sets them from it, or prints them as one
    Policies(policies::Options),
    /// What limits would have done to the traffic in a log. It needs no server.
    Replay(replay::Options),
    /// Looks for faults, says what to do about each, and exits with 1 if it finds one
    Doctor(doctor::Options),
}

impl Command {
    /// Why it can't work without the module, if that is so.
    pub fn need_of_the_module(&self) -> Option<&'static str> {
        match self {
            Self::Stats(_) => Some(
                "stats needs the module, which counts the decisions; without it, see the gateway's /metrics",
            ),
            Self::Top(_) => {
                Some("top needs the module, which ranks the keys; without it, try usage")
            }
            _ => None,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Connecting")]
pub struct Deployment {
    /// Any one node, from which the others are found: redis://, rediss:// or unix://
    #[arg(long, short, global = true, env = "WEIR_URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    url: String,
    /// The nodes don't have the module, as on a managed host
    #[arg(long, global = true, env = "WEIR_NO_MODULE", value_parser = BoolishValueParser::new())]
    no_module: bool,
    /// The URL is a Sentinel, which watches the group of this name
    #[arg(long, global = true, value_name = "GROUP")]
    sentinel: Option<String>,
    /// The user on the nodes, in place of the URL's
    #[arg(long, global = true, env = "WEIR_USER")]
    user: Option<String>,
    /// The password on the nodes, in place of the URL's
    #[arg(long, global = true, env = "WEIR_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// A file with that password
    #[arg(long, global = true, env = "WEIR_PASSWORD_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "password")]
    password_file: Option<PathBuf>,
    /// The certificate to trust, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The certificate to show to the nodes
    #[arg(long, global = true, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    key: Option<OsString>,
    /// How long a node may take to answer, before it counts as down
    #[arg(long, global = true, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    timeout: Duration,
}

impl Deployment {
    pub fn client(self) -> anyhow::Result<Weir> {
        let mut builder = Weir::builder(self.url).timeout(self.timeout);
        if self.no_module {
            builder = builder.without_module();
        }
        if let Some(group) = self.sentinel {
            builder = builder.sentinel(group);
        }
        if let Some(user) = self.user {
            builder = builder.user(user);
        }
        if let Some(password) = self.password {
            builder = builder.password(password);
        }
        if let Some(file) = self.password_file {
            builder = builder.password_file(file);
        }
        let (root_cert, own) =
            (read(self.cacert)?, read(self.cert)?.zip(read(self.key.map(PathBuf::from))?));
        if root_cert.is_some() || own.is_some() {
            let client_tls =
                own.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
            builder = builder.certificates(TlsCertificates { root_cert, client_tls });
        }
        Ok(builder.build()?)
    }
}

fn read(path: Option<PathBuf>) -> anyhow::Result<Option<Vec<u8>>> {
    path.map(|path| std::fs::read(&path).with_context(|| format!("can't read {}", path.display())))
        .transpose()
}
