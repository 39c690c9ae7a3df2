//! Runs the program, with its output in a pipe or on a terminal.

use crate::servers::{Cluster, Launch, Process};
use std::io::Read;
use std::process::{Command, Stdio};

const PROGRAM: &str = env!("CARGO_BIN_EXE_weir-cli");

/// A key on each of three shards, in their order.
pub const KEYS: [&str; 3] = ["b", "c", "a"];

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A server with the settings that `doctor` asks for.
pub fn well() -> Launch {
    Launch::weir().config("lazyfree-lazy-expire yes")
}

/// `line` is the arguments as they are typed.
pub fn command(url: &str, line: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_clear().args(["--url", url, "--timeout", "30"]).args(shlex::split(line).unwrap());
    command
}

pub fn run(url: &str, line: &str) -> Run {
    Run::of(&mut command(url, line))
}

impl Run {
    /// No run may print a control code, whatever the keys and the errors are.
    pub fn of(command: &mut Command) -> Self {
        let done = command.output().unwrap();
        let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let run = Self { code: done.status.code().unwrap(), out, err };
        assert!(
            !(run.out.clone() + &run.err).contains(|c: char| c.is_control() && c != '\n'),
            "{run:?}"
        );
        run
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.code, 0, "{self:?}");
        serde_json::from_str(&self.out).unwrap()
    }

    /// The lines of the output, with single spaces between their words.
    pub fn lines(&self) -> Vec<String> {
        self.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }
}

/// Takes once under `limit` on each shard.
pub fn take_on_each_shard(cluster: &Cluster, limit: &str) {
    for (node, key) in cluster.nodes.iter().zip(KEYS) {
        node.client().ok(&format!("CL.TAKE {key} '{limit}'"));
    }
}

/// The program on a terminal of 80 columns and 24 rows, which util-linux's `script` provides.
pub struct Terminal(Process);

impl Terminal {
    pub fn start(url: &str, line: &str) -> Self {
        let line = format!(
            "stty cols 80 rows 24; exec {} --url {url} --timeout 30 {line}",
            shlex::try_quote(PROGRAM).unwrap()
        );
        let mut command = Command::new("script");
        command
            .args(["--quiet", "--command", &line, "/dev/null"])
            .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")]);
        Self(Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())))
    }

    /// What the program writes from now on, until `text` has appeared.
    #[track_caller]
    pub fn read_until(&mut self, text: &str) -> String {
        let (screen, mut seen, started) =
            (self.0.0.stdout.as_mut().unwrap(), Vec::new(), std::time::Instant::now());
        while !seen.ends_with(text.as_bytes()) {
            let mut byte = [0];
            let has_more = screen.read(&mut byte).unwrap() == 1 && started.elapsed().as_secs() < 60;
            assert!(has_more, "no {text:?} in {}", seen.escape_ascii());
            seen.extend(byte);
        }
        String::from_utf8(seen).unwrap()
    }
}

/// A file for the program to read. Dropping it deletes it.
pub struct Input(tempfile::NamedTempFile);

impl Input {
    pub fn of(contents: impl AsRef<[u8]>) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, contents).unwrap();
        Self(file)
    }
}

impl std::fmt::Display for Input {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.path().display().fmt(out)
    }
}

/// No server listens there.
pub const NO_SERVER: &str = "unix:///dev/null/socket";

/// Replays `log`, which comes on standard input.
pub fn replay(log: impl AsRef<[u8]>, options: &str) -> Run {
    let input = Input::of(log);
    Run::of(command(NO_SERVER, &format!("replay - {options}")).stdin(input.0.reopen().unwrap()))
}

impl Run {
    /// Checks that the program could not run, and said `words` about it.
    #[track_caller]
    pub fn failed_with(&self, words: &str) {
        assert!(
            self.code == 2 && self.out.is_empty() && self.err.contains(words),
            "{words}: {self:?}"
        );
    }
}
