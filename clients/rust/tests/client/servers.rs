//! The module's own harness, which starts real servers. weir-cli's tests use this file too.

/// The harness finds the module and its tools from its package's folder, which is the workspace's.
macro_rules! env {
    ("CARGO_MANIFEST_DIR") => {
        concat!(std::env!("CARGO_MANIFEST_DIR"), "/../..")
    };
    ($name:literal) => {
        std::env!($name)
    };
}

#[allow(dead_code, unused_imports, unexpected_cfgs, reason = "it has more than these tests need")]
#[path = "../../../../tests/server/harness/mod.rs"]
mod harness;

pub use harness::*;

pub fn address_of(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port())
}

pub fn tcp_url(server: &Server) -> String {
    format!("redis://{}", address_of(server))
}

/// How often a server has run a command, such as `cl.take`.
pub fn calls(server: &Server, command: &str) -> u64 {
    let stats = server.client().info("commandstats", &format!("cmdstat_{command}"));
    let count = stats.split(',').find_map(|field| field.strip_prefix("calls="));
    count.map_or(0, |count| count.parse().unwrap())
}

/// A folder with the authority `ca.crt`, and `weir.crt` with `weir.key`, which it has signed for
/// 127.0.0.1. rustls doesn't accept a certificate that is its own authority, as the harness's is.
pub struct Certificates(tempfile::TempDir);

impl Certificates {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        for rest in [
            "-subj /CN=ca -keyout ca.key -out ca.crt",
            "-subj /CN=weir -keyout weir.key -out weir.crt -CA ca.crt -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        ] {
            output(
                tool("openssl")
                    .current_dir(&folder)
                    .args(request.split(' ').chain(rest.split(' '))),
            );
        }
        Self(folder)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// A server that speaks only TLS on its port, and wants the client's certificate too.
    pub fn launch(&self) -> Launch {
        let [ca, cert, key] = ["ca.crt", "weir.crt", "weir.key"].map(|name| self.path(name));
        let files = format!("tls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}");
        Launch::weir().with_tls("IP:127.0.0.1").config(&files).config("tls-auth-clients yes")
    }
}
