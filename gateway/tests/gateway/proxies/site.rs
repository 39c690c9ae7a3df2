//! A proxy in front of an application, with a gateway and a server whose clock stands still.

use crate::harness::{Connection, EXAMPLES, Gateway, Response, program};
use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use weir_harness::{Launch, Process, Server, eventually, free_port, tcp_url, tool};

/// The address from which the balancer reaches the proxy.
const BALANCER: &str = "127.0.0.2";
/// The address from which [`Site::send`] comes.
pub const CALLER: &str = "127.0.0.3";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proxy {
    Envoy,
    Nginx,
    Traefik,
    Caddy,
}

/// What a site is made of. In its config, only the manual's ports are replaced.
pub struct Setup {
    pub proxy: Proxy,
    pub config: String,
    /// Within the examples, or an absolute path.
    pub rules: String,
    pub flags: &'static str,
    /// A plain balancer stands before the proxy.
    pub has_balancer: bool,
    /// The gateway and Caddy are told to trust it. Traefik and Envoy always are.
    pub names_balancer: bool,
    /// The application has Weir's middleware.
    pub limits_itself: bool,
}

pub struct Site {
    _processes: Vec<Process>,
    pub address: String,
    application: String,
    pub gateway: Gateway,
    pub server: Server,
}

pub fn example(name: &str) -> String {
    fs::read_to_string(format!("{EXAMPLES}/{name}")).unwrap()
}

impl Setup {
    pub fn of(proxy: Proxy) -> Self {
        let config = example(match proxy {
            Proxy::Envoy => "envoy.yaml",
            Proxy::Nginx => "nginx.conf",
            Proxy::Traefik => "traefik.yaml",
            Proxy::Caddy => "Caddyfile",
        });
        let flags = if proxy == Proxy::Envoy { "--response-headers" } else { "" };
        Self {
            proxy,
            config,
            rules: "rules".into(),
            flags,
            has_balancer: false,
            names_balancer: true,
            limits_itself: false,
        }
    }

    pub fn start(self) -> Site {
        let server = Launch::weir().on_loopback().with_stopped_clock().start();
        let mut command = program();
        command.env("WEIR_CONFIG", Path::new(EXAMPLES).join(&self.rules));
        if self.has_balancer && self.names_balancer {
            command.env("WEIR_TRUSTED_PROXIES", BALANCER);
        }
        let flags = format!("--url {} --timeout 60 {}", server.url(), self.flags);
        let gateway = Gateway::launch(command, tempfile::tempdir().unwrap(), &flags);
        let folder = gateway.folder.path();

        let [proxy_port, application_port, spare_port] = [(); 3].map(|()| free_port());
        let port_of = |address: &str| address.rsplit(':').next().unwrap().parse().unwrap();
        let mut ports = vec![
            (8000, proxy_port),
            (8080, port_of(&gateway.http)),
            (8081, port_of(&gateway.grpc)),
        ];
        // Where a config has two tiers, the application is behind the second.
        match self.config.contains(":3001") {
            true => ports.extend([(3000, spare_port), (3001, application_port)]),
            false => ports.push((3000, application_port)),
        }
        let mut processes = vec![
            serve(self.application(application_port, &server), folder, application_port),
            serve(self.proxy(folder, &ports), folder, proxy_port),
        ];
        let mut port = proxy_port;
        if self.has_balancer {
            port = free_port();
            processes.push(serve(balancer(folder, port, proxy_port), folder, port));
        }
        let [address, application] = [port, application_port].map(|it| format!("127.0.0.1:{it}"));
        eventually("the proxy reaches the application", || {
            [200, 401].contains(&Connection::to(&address).send("GET /health", "", "").status)
        });
        Site { _processes: processes, address, application, gateway, server }
    }

    fn application(&self, port: u16, server: &Server) -> Command {
        let mut python = tool("python");
        python.envs([("PYTHONPATH", "clients/python/src"), ("PYTHONDONTWRITEBYTECODE", "1")]);
        python.env("REDIS_URL", tcp_url(server));
        python.args(["-m", "uvicorn", "--app-dir", "gateway/tests/gateway/proxies"]);
        python.args(["--port", &port.to_string(), "--no-access-log", "--lifespan", "off"]);
        match self.limits_itself {
            true => python.args(["--factory", "application:limited_by_itself"]),
            false => python.arg("application:app"),
        };
        python
    }

    fn proxy(&self, folder: &Path, ports: &[(u16, u16)]) -> Command {
        let write =
            |name, text: &str| fs::write(folder.join(name), with_ports(text, ports)).unwrap();
        match self.proxy {
            Proxy::Envoy => {
                let own = "use_remote_address: true";
                let hops = u8::from(self.has_balancer);
                let with_hops = format!("{own}\n                xff_num_trusted_hops: {hops}");
                write("envoy.yaml", &self.config.replace(own, &with_hops));
                write(
                    "jwks.json",
                    r#"{"keys": [{"kty": "oct", "alg": "HS256", "k": "c2VjcmV0"}]}"#,
                );
                command_in(folder, "envoy -c envoy.yaml --concurrency 1 --disable-hot-restart")
            }
            Proxy::Nginx => nginx(folder, "proxy", &with_ports(&self.config, ports)),
            Proxy::Traefik => {
                let trusted = if self.has_balancer { BALANCER } else { "" };
                let main = format!(
                    "global: {{checkNewVersion: false, sendAnonymousUsage: false}}
entryPoints: {{web: {{address: '127.0.0.1:8000', forwardedHeaders: {{trustedIPs: [{trusted}]}}}}}}
providers: {{file: {{filename: traefik.yaml}}}}"
                );
                write("main.yaml", &main.replace(", forwardedHeaders: {trustedIPs: []}", ""));
                write("traefik.yaml", &self.config);
                command_in(folder, "traefik --configFile=main.yaml")
            }
            Proxy::Caddy => {
                // The gateway doesn't need it, but a site behind a balancer has it for its application.
                let trusted = format!("servers {{\ntrusted_proxies static {BALANCER}\n}}\n");
                let trusted =
                    if self.has_balancer && self.names_balancer { &trusted[..] } else { "" };
                let options = format!("admin off\nauto_https off\npersist_config off\n{trusted}");
                write("Caddyfile", &format!("{{\n{options}}}\n{}", self.config));
                command_in(folder, "caddy run --adapter caddyfile --config Caddyfile")
            }
        }
    }
}

impl Site {
    pub fn send(&self, line: &str, headers: &str) -> Response {
        self.connect().send(line, headers, "name=eve")
    }

    pub fn connect(&self) -> Connection {
        Connection::from(CALLER, &self.address)
    }

    /// How often the application has run a handler.
    pub fn ran(&self, handler: &str) -> u32 {
        let line = format!("GET /ran/{handler}");
        Connection::to(&self.application).send(&line, "", "").body.parse().unwrap()
    }

    /// The slow handlers wait for this.
    pub fn let_application_answer(&self) {
        assert_eq!(Connection::to(&self.application).send("POST /answer", "", "").status, 200);
    }

    pub fn status_without_gateway(mut self) -> u16 {
        self.gateway.process.0.kill().unwrap();
        self.gateway.process.0.wait().unwrap();
        self.send("GET /", "").status
    }
}

/// nginx with `config` in its `http` block.
pub fn nginx(folder: &Path, name: &str, config: &str) -> Command {
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths = paths.map(|kind| format!("{kind}_temp_path {name}-{kind};")).concat();
    let main = format!(
        "daemon off; master_process off; pid {name}.pid; events {{}}
         http {{ access_log off; {paths}\n{config}\n}}"
    );
    fs::write(folder.join(format!("{name}.conf")), main).unwrap();
    command_in(folder, &format!("nginx -p . -c {name}.conf -e stderr"))
}

/// It adds the caller to `X-Forwarded-For`, and passes on all else as it came.
fn balancer(folder: &Path, port: u16, proxy_port: u16) -> Command {
    let config = format!(
        "server {{
            listen 127.0.0.1:{port};
            location / {{
                proxy_pass http://127.0.0.1:{proxy_port};
                proxy_bind {BALANCER};
                proxy_http_version 1.1;
                proxy_set_header Host $http_host;
                proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            }}
        }}"
    );
    nginx(folder, "balancer", &config)
}

fn command_in(folder: &Path, line: &str) -> Command {
    let (name, flags) = line.split_once(' ').unwrap();
    let mut command = tool(name);
    command.args(flags.split_whitespace()).current_dir(folder);
    command.envs(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|home| (home, folder)));
    command
}

/// Starts a program, and waits until it listens on `port`.
fn serve(mut command: Command, folder: &Path, port: u16) -> Process {
    let log = folder.join(format!("{port}.log"));
    let output = File::create(&log).unwrap();
    let mut process = Process::spawn(command.stdout(output.try_clone().unwrap()).stderr(output));
    eventually("the program listens", || {
        assert!(!process.has_ended(), "{}", fs::read_to_string(&log).unwrap());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}

/// Replaces each whole number that is the first of a pair.
fn with_ports(text: &str, ports: &[(u16, u16)]) -> String {
    let pieces = text.split_inclusive(|it: char| !it.is_ascii_digit());
    let replaced = pieces.map(|piece| {
        let number = piece.trim_end_matches(|it: char| !it.is_ascii_digit());
        let own = ports.iter().find(|(shown, _)| shown.to_string() == number);
        own.map_or(piece.into(), |(_, own)| piece.replace(number, &own.to_string()))
    });
    replaced.collect()
}
