//! Starts gateways on loopback, and asks them things.

use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;
use weir_harness::{Client, Process, Server, eventually, tool};

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
pub const METHOD: &str = "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

pub struct Gateway {
    pub process: Process,
    pub grpc: String,
    pub http: String,
    /// Empty without `--resp`.
    pub resp: String,
    pub folder: TempDir,
}

/// The program, with none of the `WEIR_` variables of whoever runs the tests.
pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir-gateway"));
    command.env_clear();
    command
}

/// What a gateway says that must not start with these flags.
#[track_caller]
pub fn failed_start(mut command: Command, flags: &str) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    command.envs([("WEIR_GRPC", "127.0.0.1:0"), ("WEIR_HTTP", "127.0.0.1:0")]);
    let mut process =
        Process::spawn(command.args(flags.split_whitespace()).stderr(log.reopen().unwrap()));
    let said = || fs::read_to_string(&log).unwrap();
    eventually("the gateway ends or serves", || process.has_ended() || said().contains("serving"));
    assert!(!said().contains("serving") && !process.0.wait().unwrap().success(), "{}", said());
    said()
}

/// The flags for a `Launch::managed` server.
pub fn without_module(url: &str) -> String {
    format!("--url {url} --no-module --user app --password secret")
}

/// Replaces a file in one step, as deployment tools do.
pub fn replace(path: &Path, text: &str) {
    let draft = path.with_file_name(".draft");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

impl Gateway {
    /// With these rules in `rules.yaml`.
    pub fn start(rules: &str, flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("rules.yaml"), rules).unwrap();
        Self::launch(program(), folder, &format!("--config rules.yaml {flags}"))
    }

    /// With a timeout that a busy machine doesn't reach.
    pub fn on(server: &Server, rules: &str, flags: &str) -> Self {
        Self::start(rules, &format!("--url {} --timeout 60 {flags}", server.url()))
    }

    pub fn launch(mut command: Command, folder: TempDir, flags: &str) -> Self {
        command.args(["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
        command.args(flags.split_whitespace()).current_dir(&folder);
        let process =
            Process::spawn(command.stderr(File::create(folder.path().join(".log")).unwrap()));
        let (grpc, http, resp) = Default::default();
        let mut gateway = Self { process, grpc, http, resp, folder };
        eventually("the gateway serves", || {
            assert!(!gateway.process.has_ended(), "{}", gateway.log());
            gateway.log().contains("serving gRPC") && gateway.log().ends_with('\n')
        });
        let log = gateway.log();
        let mut addresses = log.split_whitespace().filter(|word| word.starts_with("127.0.0.1:"));
        gateway.grpc = addresses.next().unwrap().into();
        gateway.http = addresses.next().unwrap().into();
        gateway.resp = addresses.next().unwrap_or_default().into();
        gateway
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path(".log")).unwrap()
    }

    pub fn connect(&self) -> Connection {
        Connection::to(&self.http)
    }

    pub fn redis_client(&self) -> Client {
        Client::connect_to_port(&self.resp).expect("an open RESP port")
    }

    /// Asks `/auth` about a request such as `GET /path 203.0.113.9`, with further header lines.
    pub fn auth(&self, visit: &str, headers: &str) -> Response {
        self.connect().auth(visit, headers)
    }

    /// Asks `/json` about descriptors of the domain `d`, written as for [`request`].
    pub fn ask(&self, descriptors: &str) -> Response {
        self.connect().ask(descriptors)
    }

    /// Calls a method with grpcurl, which learns it by reflection.
    pub fn grpcurl(&self, method: &str, request: &Value) -> Command {
        let mut grpcurl = tool("grpcurl");
        grpcurl.args(["-plaintext", "-d", &request.to_string(), &self.grpc, method]);
        grpcurl
    }

    /// The value of a series such as `reloads_total{result="ok"}`, or 0 if it is not there yet.
    pub fn metric(&self, series: &str) -> u64 {
        let page = self.connect().send("GET /metrics", "", "").body;
        let name = format!("weir_gateway_{series} ");
        page.lines().find_map(|line| line.strip_prefix(&name)).map_or(0, |it| it.parse().unwrap())
    }
}

/// Spaces part descriptors, and commas their entries. After the entries, `+5` is a descriptor's own
/// hits, `-5` negative ones, and `@3/HOUR` its own limit: `user=1,path=/a user=2,+5`.
pub fn request(descriptors: &str) -> Value {
    let descriptor = |text: &str| {
        let mut descriptor = json!({"entries": []});
        for part in text.split(',') {
            if let Some((key, value)) = part.split_once('=') {
                let entries = descriptor["entries"].as_array_mut().unwrap();
                entries.push(json!({"key": key, "value": value}));
            } else if let Some((count, unit)) = part[1..].split_once('/') {
                descriptor["limit"] = json!({"requests_per_unit": count, "unit": unit});
            } else {
                descriptor["hits_addend"] = part[1..].into();
                descriptor["is_negative_hits"] = part.starts_with('-').into();
            }
        }
        descriptor
    };
    let descriptors: Vec<_> = descriptors.split_whitespace().map(descriptor).collect();
    json!({"domain": "d", "descriptors": descriptors})
}

/// Each line is a request, `=>` and the summary of its answer.
#[track_caller]
pub fn script(gateway: &Gateway, lines: &str) {
    for line in lines.trim().lines() {
        let (descriptors, wanted) = line.split_once("=>").unwrap();
        assert_eq!(gateway.ask(descriptors).summary(), wanted.trim(), "{line}");
    }
}

/// One HTTP/1.1 connection. It sends a path as it is written, where a library would tidy it.
pub struct Connection(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

impl Connection {
    pub fn to(address: &str) -> Self {
        Self::from("127.0.0.1", address)
    }

    /// From the loopback address `own`.
    pub fn from(own: &str, address: &str) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::new(own.parse().unwrap(), 0).into()).unwrap();
        socket.connect(&address.parse::<SocketAddr>().unwrap().into()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Self(BufReader::new(socket.into()))
    }

    /// Stops sending, and waits until the other side has seen that.
    pub fn hang_up(mut self) {
        self.0.get_ref().shutdown(Shutdown::Write).unwrap();
        let _ = self.0.read_to_end(&mut Vec::new());
    }

    pub fn auth(&mut self, visit: &str, headers: &str) -> Response {
        let names = ["X-Forwarded-Method", "X-Forwarded-Uri", "X-Forwarded-For"];
        let lines = names.iter().zip(visit.splitn(3, ' '));
        let lines: String = lines.map(|(name, value)| format!("{name}: {value}\n")).collect();
        self.send("GET /auth", &(lines + headers), "")
    }

    pub fn ask(&mut self, descriptors: &str) -> Response {
        self.send("POST /json", "", &request(descriptors).to_string())
    }

    #[track_caller]
    pub fn send(&mut self, line: &str, headers: &str, body: &str) -> Response {
        self.try_send(line, headers.as_bytes(), body).expect("the connection was closed")
    }

    pub fn try_send(&mut self, line: &str, headers: &[u8], body: &str) -> Option<Response> {
        self.write(line, headers, body);
        self.receive(!line.starts_with("HEAD "))
    }

    pub fn write(&mut self, line: &str, headers: &[u8], body: &str) {
        let length = body.len();
        let start = format!("{line} HTTP/1.1\r\nHost: app.test\r\nContent-Length: {length}\r\n");
        let mut bytes = start.into_bytes();
        for header in headers.split(|byte| *byte == b'\n').filter(|header| !header.is_empty()) {
            bytes.extend([header, b"\r\n"].concat());
        }
        bytes.extend([b"\r\n", body.as_bytes()].concat());
        // A server may answer, and close, before it has read a request that is too large.
        let _ = self.0.get_mut().write_all(&bytes);
    }

    fn receive(&mut self, has_body: bool) -> Option<Response> {
        let mut lines = (&mut self.0).lines().map_while(Result::ok);
        let status = lines.next()?.split(' ').nth(1)?.parse().ok()?;
        let headers = lines.map_while(|line| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()))
        });
        let mut response = Response { status, headers: headers.collect(), body: String::new() };
        let length = response
            .header("content-length")
            .filter(|_| has_body)
            .map_or(0, |it| it.parse().unwrap());
        (&mut self.0).take(length).read_to_string(&mut response.body).ok()?;
        Some(response)
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).first().copied()
    }

    pub fn headers(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(own, _)| own == name).map(|(_, value)| &value[..]).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// The answer of `/json` in short: its status, then for each descriptor the units left, or
    /// `over`, or `-` if it has no limit.
    #[track_caller]
    pub fn summary(&self) -> String {
        let json = self.json();
        let each = json["statuses"].as_array().unwrap().iter().map(|status| {
            match (status["code"].as_str().unwrap(), status["limitRemaining"].as_u64()) {
                ("OVER_LIMIT", _) => "over".into(),
                (_, Some(0xffff_ffff)) => "unlimited".into(),
                _ if status["currentLimit"].is_null() => "-".into(),
                (_, left) => left.unwrap_or(0).to_string(),
            }
        });
        format!("{} {}", self.status, each.collect::<Vec<String>>().join(" "))
    }
}

/// Every key of a server, in order and with spaces between.
pub fn keys(server: &Server) -> String {
    let keys = server.client().ok("KEYS *");
    let mut keys: Vec<_> =
        keys.items().iter().map(|key| key.bytes().escape_ascii().to_string()).collect();
    keys.sort();
    keys.join(" ")
}
