//! One connection. Commands are written as they are typed into redis-cli.

use super::{PATIENCE, Reply, eventually};
use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

pub struct Client {
    /// A Unix or a TCP socket.
    pub(super) socket: File,
    parser: redis::Parser,
}

fn pack(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut command = redis::Cmd::new();
    words.iter().for_each(|word| _ = command.arg(word.as_ref()));
    command.get_packed_command()
}

fn split(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in {line}"))
}

impl Client {
    pub fn connect(socket: &Path) -> Option<Self> {
        let socket = UnixStream::connect(socket).ok()?;
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Some(Self::on(socket.into()))
    }

    /// To `host:port`.
    pub fn connect_to_port(address: &str) -> Option<Self> {
        let socket = TcpStream::connect(address).ok()?;
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Some(Self::on(socket.into()))
    }

    fn on(socket: OwnedFd) -> Self {
        Self { socket: socket.into(), parser: redis::Parser::new() }
    }

    /// Sends bytes that need not be a command.
    pub fn send_bytes(&mut self, bytes: &[u8]) -> Option<()> {
        self.socket.write_all(bytes).ok()
    }

    /// Sends a command and leaves its reply unread. `None` means that the server is gone.
    pub fn send(&mut self, line: &str) -> Option<()> {
        self.socket.write_all(&pack(&split(line))).ok()
    }

    pub fn receive(&mut self) -> Option<Reply> {
        self.parser.parse_value(&self.socket).ok().map(Reply::from)
    }

    pub fn try_run(&mut self, line: &str) -> Option<Reply> {
        self.send(line).and_then(|()| self.receive())
    }

    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        self.try_run(line).unwrap_or_else(|| panic!("no reply to {line}"))
    }

    /// For arguments that are any bytes.
    #[track_caller]
    pub fn run_words(&mut self, words: &[impl AsRef<[u8]>]) -> Reply {
        self.socket.write_all(&pack(words)).unwrap();
        self.receive().expect("a reply")
    }

    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = String>) -> Vec<Reply> {
        self.pipeline_words(&lines.into_iter().map(|line| split(&line)).collect::<Vec<_>>())
    }

    pub fn pipeline_words(&mut self, commands: &[Vec<impl AsRef<[u8]>>]) -> Vec<Reply> {
        let packed: Vec<_> = commands.iter().map(|words| pack(words)).collect();
        self.socket.write_all(&packed.concat()).unwrap();
        commands.iter().map(|_| self.receive().expect("a reply")).collect()
    }

    /// Runs a command that must not fail.
    #[track_caller]
    pub fn ok(&mut self, line: &str) -> Reply {
        let reply = self.run(line);
        assert!(!reply.is_error(), "{line} => {reply}");
        reply
    }

    /// See [`Reply::is`] for the pattern.
    #[track_caller]
    pub fn expect(&mut self, line: &str, pattern: &str) {
        let reply = self.run(line);
        assert!(reply.is(pattern), "{line}\n     got {reply}\nexpected {pattern}");
    }

    #[track_caller]
    pub fn expect_error(&mut self, line: &str, words: &str) {
        let reply = self.run(line);
        let is_right = reply.is_error() && reply.to_string().contains(words);
        assert!(is_right, "{line}\n     got {reply}\nexpected an error with: {words}");
    }

    /// Runs lines of `command => pattern`, `command !! words of an error`, or a command alone.
    #[track_caller]
    pub fn script(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match (line.split_once(" => "), line.split_once(" !! ")) {
                (Some((command, pattern)), _) => self.expect(command, pattern),
                (_, Some((command, words))) => self.expect_error(command, words),
                _ => _ = self.ok(line),
            }
        }
    }

    /// Repeats a command until its reply matches.
    #[track_caller]
    pub fn await_reply(&mut self, line: &str, pattern: &str) {
        eventually(&format!("{line} => {pattern}"), || self.run(line).is(pattern));
    }

    /// A field of INFO, or nothing if there is none.
    pub fn info(&mut self, section: &str, field: &str) -> String {
        let text = self.ok(&format!("INFO {section}")).to_string();
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_default().to_owned()
    }

    pub fn is_valkey(&mut self) -> bool {
        !self.info("server", "valkey_version").is_empty()
    }

    /// Sends commands in one write, and leaves their replies unread.
    pub fn send_together(&mut self, lines: &[&str]) {
        let packed: Vec<_> = lines.iter().map(|line| pack(&split(line))).collect();
        self.socket.write_all(&packed.concat()).unwrap();
    }

    /// The server's clock, in Unix milliseconds.
    pub fn now_ms(&mut self) -> i64 {
        let time = self.ok("TIME");
        time[0].int() * 1_000 + time[1].int() / 1_000
    }

    pub fn let_pass_ms(&mut self, ms: i64) {
        let until_ms = self.now_ms() + ms;
        eventually("the time has passed", || self.now_ms() > until_ms);
    }
}
