//! Certificates for tests of TLS.

use super::{Launch, output, tool};

/// A folder with the authority `ca.crt`, and `weir.crt` with `weir.key`, which it has signed.
pub struct Certificates(tempfile::TempDir);

impl Certificates {
    #[expect(clippy::new_without_default, reason = "it runs a program")]
    pub fn new() -> Self {
        Self::for_subject("IP:127.0.0.1")
    }

    pub fn for_subject(subject: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        for rest in [
            "-subj /CN=ca -keyout ca.key -out ca.crt",
            &format!(
                "-subj /CN=weir -keyout weir.key -out weir.crt -CA ca.crt -CAkey ca.key \
                 -addext basicConstraints=CA:FALSE -addext subjectAltName={subject}"
            ),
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
