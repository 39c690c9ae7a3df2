//! One server, in a folder of its own.

use super::{Client, Process, START_MS, clock, eventually, free_port, module, output, tool};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Mutex;
use tempfile::TempDir;

/// A server that is yet to start.
pub struct Launch {
    config: Vec<String>,
    port: u16,
    flags: Vec<&'static str>,
    docker_flags: Vec<String>,
    has_stopped_clock: bool,
    /// The certificate and its key, if the port speaks TLS.
    tls: Option<String>,
}

impl Launch {
    /// A server without the module.
    pub fn plain() -> Self {
        let docker_flags = vec!["--network=host".into()];
        Self {
            config: Vec::new(),
            port: 0,
            flags: Vec::new(),
            docker_flags,
            has_stopped_clock: false,
            tls: None,
        }
    }

    /// A server without the module, whose user `app`, with the password `secret`, may run only what
    /// the manual says that a client needs there. That is stricter than any managed host.
    pub fn managed() -> Self {
        let guide = include_str!("../../../docs/guides/managed-host.md");
        let access = guide.lines().find(|line| line.starts_with("on ~")).expect("an access string");
        Self::plain().config(&format!("user app >secret {access}"))
    }

    pub fn weir() -> Self {
        Self::with_load_arguments("")
    }

    pub fn with_load_arguments(arguments: &str) -> Self {
        Self::plain().config(&format!("loadmodule {} {arguments}", module()))
    }

    pub fn sentinel() -> Self {
        Self { flags: vec!["--sentinel"], ..Self::plain().on_loopback() }
    }

    /// Adds lines to the config file.
    pub fn config(mut self, lines: &str) -> Self {
        self.config.push(lines.to_owned());
        self
    }

    /// The wall clock shows [`START_MS`] until the test moves it.
    pub fn with_stopped_clock(self) -> Self {
        Self { has_stopped_clock: true, ..self }
    }

    /// Its port and its cluster bus speak TLS, with one certificate for all servers of `subject`.
    pub fn with_tls(self, subject: &'static str) -> Self {
        static MADE: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());
        let make = || {
            let mut openssl = tool("openssl");
            openssl.args("req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=weir".split(' '));
            output(openssl.args(["-addext", &format!("subjectAltName={subject}")]))
        };
        Self { tls: Some(MADE.lock().unwrap().entry(subject).or_insert_with(make).clone()), ..self }
    }

    /// Listens on a port too, for replicas and other programs.
    pub fn on_loopback(self) -> Self {
        Self { port: free_port(), ..self }
    }

    /// Runs in a container on `network`, where others reach it by the container's name.
    pub fn in_network(self, network: &str) -> Self {
        let docker_flags = vec![format!("--network={network}")];
        Self { docker_flags, port: 6379, ..self.config("bind 0.0.0.0\nprotected-mode no") }
    }

    /// Starts a server without the module that takes MODULE LOAD.
    pub fn allowing_module_commands() -> Server {
        Self::plain().with_module_commands().start()
    }

    pub fn with_module_commands(self) -> Self {
        // Redis 6.2 has no such setting, and always takes them.
        if Self::is_at_least([7, 0]) { self.config("enable-module-command yes") } else { self }
    }

    pub fn with_debug_command(self) -> Self {
        if Self::is_at_least([7, 0]) { self.config("enable-debug-command yes") } else { self }
    }

    /// Whether the servers that the tests start have what Redis had in this version.
    pub fn is_at_least(version: [u32; 2]) -> bool {
        static RUNNING: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            Launch::plain().start().client().info("server", "redis_version")
        });
        RUNNING.split('.').map(|part| part.parse::<u32>().unwrap()).ge(version)
    }

    pub fn replica_of(self, primary: &Server) -> Server {
        let replica = self.config(&format!("replicaof 127.0.0.1 {}", primary.port())).start();
        replica.await_link();
        // A primary streams nothing to a new replica until it has heard from it.
        primary.client().ok("PUBLISH hello replica");
        replica.catch_up_with(primary);
        replica
    }

    /// Writes the config file and starts nothing.
    pub fn prepare(self) -> Server {
        let folder = tempfile::Builder::new().prefix("weir-").tempdir().unwrap();
        let (path, port) = (folder.path().display(), self.port);
        let mut lines =
            vec![format!("dir {path}\nunixsocket {path}/socket\nport {port}\nbind 127.0.0.1")];
        if self.flags.is_empty() {
            lines.push("save \"\"\nrepl-diskless-sync-delay 0\nrepl-ping-replica-period 3600\nrepl-timeout 7200".into());
        }
        if let Some(certificate) = &self.tls {
            fs::write(folder.path().join("tls.crt"), certificate).unwrap();
            lines.push(format!("port 0\ntls-port {port}\ntls-cluster yes\ntls-auth-clients no"));
            lines.extend(
                ["cert", "key", "ca-cert"].map(|part| format!("tls-{part}-file {path}/tls.crt")),
            );
        }
        lines.extend(self.config.iter().cloned());
        fs::write(folder.path().join("server.conf"), lines.join("\n") + "\n").unwrap();
        if self.has_stopped_clock {
            clock::install(folder.path());
        }
        Server { process: None, folder, launch: self }
    }

    #[track_caller]
    pub fn start(self) -> Server {
        let mut server = self.prepare();
        server.restart();
        server
    }
}

pub struct Server {
    process: Option<Process>,
    folder: TempDir,
    launch: Launch,
}

fn image() -> Option<String> {
    std::env::var("WEIR_IMAGE").ok()
}

impl Server {
    /// A server with the module, and a client of it.
    #[track_caller]
    pub fn with_client() -> (Self, Client) {
        let server = Launch::weir().start();
        let client = server.client();
        (server, client)
    }

    /// A server with the module and a stopped clock, and a client of it.
    #[track_caller]
    pub fn with_stopped_clock() -> (Self, Client) {
        let server = Launch::weir().with_stopped_clock().start();
        let client = server.client();
        (server, client)
    }

    pub fn has_stopped_clock(&self) -> bool {
        self.launch.has_stopped_clock
    }

    /// Puts a stopped clock so many milliseconds after its start.
    pub fn set_clock(&self, after_ms: i64) {
        clock::set(self.folder.path(), START_MS + after_ms);
    }

    /// As `set_clock`, and waits until `client` is shown the new time. A server may go on with the
    /// time that it read a moment ago.
    pub fn set_clock_and_wait(&self, after_ms: i64, client: &mut Client) {
        self.set_clock(after_ms);
        eventually("the clock has moved", || client.now_ms() == START_MS + after_ms);
    }

    /// The variables that make another program show this server's stopped clock.
    pub fn clock_variables(&self) -> Vec<(&'static str, String)> {
        clock::variables(self.folder.path())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn port(&self) -> u16 {
        self.launch.port
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.path("socket").display())
    }

    pub fn container(&self) -> String {
        self.folder.path().file_name().unwrap().display().to_string()
    }

    pub fn try_client(&self) -> Option<Client> {
        Client::connect(&self.path("socket"))
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        self.try_client().expect("a running server")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    /// A container's log arrives a little after the reply that it goes with.
    #[track_caller]
    pub fn await_log(&self, words: &str) {
        eventually(&format!("the log has: {words}"), || self.log().contains(words));
    }

    /// Empties the log, for a test that has seen what would otherwise fail it there.
    pub fn clear_log(&self) {
        fs::write(self.path("log"), "").unwrap();
    }

    pub fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        let path = self.path("server.conf");
        fs::write(&path, edit(fs::read_to_string(&path).unwrap())).unwrap();
    }

    /// Takes the module out of the config file.
    pub fn drop_module(&self) {
        self.edit_config(|text| text.replace("loadmodule", "# loadmodule"));
    }

    /// Starts from the config file and the data as they are, and says whether that worked.
    pub fn try_restart(&mut self) -> bool {
        self.kill();
        let binary = std::env::var("WEIR_SERVER").unwrap_or("redis-server".into());
        let mut command = tool(if image().is_some() { "docker" } else { &binary });
        let variables = match self.launch.has_stopped_clock {
            true => self.clock_variables(),
            false => Vec::new(),
        };
        if let Some(image) = image() {
            let (path, owner) =
                (self.folder.path().display(), self.folder.path().metadata().unwrap());
            command.args(["run", "--rm", "--label", &image, "--name", &self.container()]);
            command.arg(format!("--volume={path}:{path}")).arg(format!("--user={}", owner.uid()));
            command.args(variables.iter().map(|(name, value)| format!("--env={name}={value}")));
            command.args(&self.launch.docker_flags).args(["--entrypoint", &binary, &image]);
        } else {
            command.envs(variables);
        }
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        command.arg(self.path("server.conf")).args(&self.launch.flags);
        let mut process = Process::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));
        eventually("the server is up or has given up", || {
            let reply = self.try_client().and_then(|mut client| client.try_run("PING"));
            reply.is_some_and(|reply| reply.is("PONG")) || process.has_ended()
        });
        self.process = (!process.has_ended()).then_some(process);
        self.process.is_some()
    }

    #[track_caller]
    pub fn restart(&mut self) {
        assert!(self.try_restart(), "the server did not start");
    }

    pub fn signal(&self, signal: i32) {
        match image() {
            None => self.process.as_ref().unwrap().signal(signal),
            Some(_) => {
                _ = output(tool("docker").args([
                    "kill",
                    "-s",
                    &signal.to_string(),
                    &self.container(),
                ]))
            }
        }
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let (Some(mut process), Some(_)) = (self.process.take(), image()) {
            // The container may have ended by itself.
            let _ = tool("docker").args(["kill", &self.container()]).output();
            let _ = process.0.wait();
        }
    }

    pub fn await_link(&self) {
        let mut client = self.client();
        eventually("the replica is linked", || {
            client.info("replication", "master_link_status") == "up"
        });
    }

    pub fn catch_up_with(&self, primary: &Self) {
        let offset = |client: &mut Client| -> u64 {
            client.info("replication", "master_repl_offset").parse().unwrap()
        };
        let (wanted, mut client) = (offset(&mut primary.client()), self.client());
        eventually("the replica has caught up", || offset(&mut client) >= wanted);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            return eprintln!("--- the server's log ---\n{log}");
        }
        // "==" starts each of valgrind's findings.
        for sign in ["caught a panic", "BUG REPORT", "== CRITICAL ==", "\n=="] {
            assert!(!log.contains(sign), "{log}");
        }
    }
}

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
