//! The manual's config for each proxy, run by that proxy with only its ports changed.

use crate::harness::{Connection, EXAMPLES, Gateway, program};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use weir_harness::{Launch, Process, Server, eventually, free_port, tool};

/// A proxy in front of an application, with a gateway and its server.
struct Site {
    _proxy: Process,
    address: String,
    gateway: Gateway,
    server: Server,
}

impl Site {
    /// `command` runs in a folder that has `config` and the `other_files`. In each of them, the
    /// manual's ports are replaced.
    fn start(config: &str, other_files: &[(&str, &str)], command: &str) -> Self {
        Self::start_with("", config, other_files, command)
    }

    fn start_with(flags: &str, config: &str, other_files: &[(&str, &str)], command: &str) -> Self {
        let (server, folder) = (Launch::weir().start(), tempfile::tempdir().unwrap());
        let mut gateway = program();
        gateway.env("WEIR_CONFIG", format!("{EXAMPLES}/rules"));
        let flags = format!("--url {} --timeout 60 {flags}", server.url());
        let gateway = Gateway::launch(gateway, folder, &flags);

        let port = |address: &str| address.rsplit(':').next().unwrap().to_owned();
        let address = format!("127.0.0.1:{}", free_port());
        let ports = [
            ("8000", port(&address)),
            ("8080", port(&gateway.http)),
            ("8081", port(&gateway.grpc)),
            ("3000", start_application().to_string()),
        ];
        let with_ports = |text: &str| {
            let pieces = text.split_inclusive(|it: char| !it.is_ascii_digit());
            let replaced = pieces.map(|piece| {
                let number = piece.trim_end_matches(|it: char| !it.is_ascii_digit());
                let own = ports.iter().find(|(shown, _)| *shown == number);
                own.map_or(piece.into(), |(shown, own)| piece.replace(shown, own))
            });
            replaced.collect::<String>()
        };
        let shown = fs::read_to_string(format!("{EXAMPLES}/{config}")).unwrap();
        for (name, text) in other_files.iter().chain([&(config, &shown[..])]) {
            fs::write(gateway.path(name), with_ports(text)).unwrap();
        }

        let (command, log) = (with_ports(command), gateway.path("proxy.log"));
        let (name, flags) = command.split_once(' ').unwrap();
        let mut proxy = tool(name);
        proxy.args(flags.split_whitespace()).current_dir(&gateway.folder);
        for home in ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            proxy.env(home, gateway.folder.path());
        }
        let output = File::create(&log).unwrap();
        let mut proxy = Process::spawn(proxy.stdout(output.try_clone().unwrap()).stderr(output));
        eventually("the proxy reaches the application", || {
            assert!(!proxy.has_ended(), "{}", fs::read_to_string(&log).unwrap());
            TcpStream::connect(&address).is_ok()
                && Connection::to(&address).send("GET /", "", "").status == 200
        });
        Self { _proxy: proxy, address, gateway, server }
    }

    fn send(&self, line: &str, headers: &str) -> crate::harness::Response {
        Connection::to(&self.address).send(line, headers, "name=eve")
    }

    fn status_without_gateway(mut self) -> u16 {
        self.gateway.process.0.kill().unwrap();
        self.gateway.process.0.wait().unwrap();
        self.send("GET /", "").status
    }

    /// Five logins pass, however they are dressed up, and the sixth is refused until a reset.
    fn limits_logins(&self, key: &str) {
        let posing = "X-Forwarded-For: 203.0.113.9\nX-Forwarded-Uri: /\nX-Forwarded-Method: GET";
        for (line, headers) in [
            ("POST /login", ""),
            ("POST /login?next=/", ""),
            ("POST /%6cogin", ""),
            ("POST //x/../login", ""),
            ("POST /login", posing),
        ] {
            let response = self.send(line, headers);
            assert_eq!((response.status, &response.body[..]), (200, "hello"), "{line}");
        }
        let refusal = self.send("POST /login?refuse=403", posing);
        assert_eq!(refusal.status, 429);
        let wait: u32 = refusal.header("retry-after").unwrap().parse().unwrap();
        assert!((700..=900).contains(&wait), "{refusal:?}");
        assert!(refusal.header("ratelimit").unwrap().contains(";a=0;"), "{refusal:?}");
        assert!(refusal.header("ratelimit-policy").unwrap().ends_with(";q=5;w=900"));
        assert_eq!(self.send("GET /other", "").status, 200);
        assert_eq!(self.gateway.metric(r#"decisions_total{rule="login",reason="ok"}"#), 5);

        self.server.client().expect(&format!("CL.RESET {key}"), "1");
        assert_eq!(self.send("POST /login", "").status, 200);
        self.server.client().ok(&format!("CL.SUSPEND {key} FOREVER"));
        assert_eq!(self.send("POST /login", "").status, 429);
    }

    /// The caller's own headers reach the gateway, and so does a shared policy.
    fn limits_by_api_key(&self) {
        self.server.client().ok("CL.SHARE weir:policies SET api 1/1h");
        let with_key = |key| self.send("GET /api/items", &format!("X-Api-Key: {key}")).status;
        assert_eq!(["a", "b", "a"].map(with_key), [200, 200, 429]);
    }
}

/// Answers every request with `hello`, and gives its port.
fn start_application() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let mut lines = BufReader::new(&stream).split(b'\n').map_while(Result::ok);
                lines.find(|line| line == b"\r");
                let response =
                    "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";
                let _ = (&stream).write_all(response.as_bytes());
                // To close with the body unread would reset the connection.
                lines.for_each(drop);
            });
        }
    });
    port
}

const ENVOY: &str = "envoy --config-path envoy.yaml --concurrency 1 --disable-hot-restart";

#[test]
fn envoy_limits_through_the_gateway() {
    let site = Site::start_with("--response-headers", "envoy.yaml", &[], ENVOY);
    site.limits_logins("edge:path:/login:remote_address:127.0.0.1");
    assert_eq!(site.send("GET /", "").header("x-ratelimit-limit"), Some("600"));
    site.server.client().ok("CL.SHARE weir:policies SET visitors 'total 0'");
    assert_eq!(site.send("GET /", "").status, 429);
    assert_eq!(site.status_without_gateway(), 200);
}

#[test]
fn envoy_limits_a_header_that_is_not_utf_8_and_shows_its_own_headers() {
    let by_address = "- actions:\n                                  - remote_address: {}";
    let by_header =
        "- actions: [request_headers: {header_name: x-user, descriptor_key: remote_address}]";
    let config = fs::read_to_string(format!("{EXAMPLES}/envoy.yaml")).unwrap();
    let config = config.replace(by_address, by_header).replace(
        "timeout: 5s",
        "timeout: 5s\n                      enable_x_ratelimit_headers: DRAFT_VERSION_03",
    );
    let command = ENVOY.replace("envoy.yaml", "changed.yaml");
    let site = Site::start("envoy.yaml", &[("changed.yaml", &config)], &command);
    let send = || Connection::to(&site.address).try_send("GET /", b"X-User: \xff", "").unwrap();
    let limit = send().header("x-ratelimit-limit").unwrap().to_owned();
    assert!(limit.starts_with("600, 600;w=60"), "{limit}");
    site.server.client().ok("CL.SUSPEND edge:remote_address:%FF 1h");
    assert_eq!(send().status, 429);
}

fn behind_nginx(config: &str) -> Site {
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths = paths.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let main = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {paths} {config} }}"
    );
    Site::start("nginx.conf", &[("main.conf", &main)], "nginx -p . -c main.conf -e stderr")
}

#[test]
fn nginx_can_let_requests_through_while_the_gateway_is_down() {
    let config = fs::read_to_string(format!("{EXAMPLES}/nginx.conf")).unwrap();
    let start = "location @allow { return 204; } location = /_weir { error_page 502 504 = @allow;";
    let site = behind_nginx(&config.replace("location = /_weir {", start));
    site.limits_logins("login:127.0.0.1");
    assert_eq!(site.status_without_gateway(), 200);
}

#[test]
fn nginx_limits_through_the_gateway() {
    let site = behind_nginx("include nginx.conf;");
    site.limits_logins("login:127.0.0.1");
    site.limits_by_api_key();
    assert!(site.send("GET /api/items", "").header("ratelimit").is_some());
    assert_eq!(site.status_without_gateway(), 500);
}

#[test]
fn traefik_limits_through_the_gateway() {
    let main = "global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints: {web: {address: '127.0.0.1:8000'}}
providers: {file: {filename: traefik.yaml}}";
    let site =
        Site::start("traefik.yaml", &[("main.yaml", main)], "traefik --configFile=main.yaml");
    site.limits_logins("login:127.0.0.1");
    site.limits_by_api_key();
    assert_eq!(site.status_without_gateway(), 500);
}

#[test]
fn caddy_limits_through_the_gateway() {
    let main = "{\nadmin off\nauto_https off\npersist_config off\n}\nimport Caddyfile\n";
    let command = "caddy run --adapter caddyfile --config main";
    let site = Site::start("Caddyfile", &[("main", main)], command);
    site.limits_logins("login:127.0.0.1");
    site.limits_by_api_key();
    assert_eq!(site.status_without_gateway(), 502);
}

#[test]
fn the_manual_shows_the_files_that_these_tests_run() {
    let manual = include_str!("../../../docs/reference/gateway.md");
    let proxies = ["envoy.yaml", "nginx.conf", "traefik.yaml", "Caddyfile"];
    for name in proxies.iter().chain(&["rules/routes.yaml", "rules/envoy.yaml"]) {
        let text = fs::read_to_string(format!("{EXAMPLES}/{name}")).unwrap();
        assert!(manual.contains(&format!("\n{text}```")), "docs/reference/gateway.md lacks {name}");
    }
}
