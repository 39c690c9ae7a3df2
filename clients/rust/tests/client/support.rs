//! What the client's tests share.

use crate::servers::{Launch, Process, Server};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use weir_client::{Builder, Weir};

/// A timeout that a loaded machine doesn't reach.
pub const LONG: Duration = Duration::from_secs(30);
/// A timeout that a test waits out. Calls that must succeed under it are repeated until they do.
pub const SHORT: Duration = Duration::from_millis(300);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn patient(url: impl Into<String>) -> Builder {
    Weir::builder(url).timeout(LONG)
}

/// A server, and a client of it with a long timeout.
pub fn lone() -> (Server, Weir) {
    let server = Launch::weir().start();
    let weir = patient(server.url()).build().unwrap();
    (server, weir)
}

/// A client of a [`Launch::managed`] server.
pub fn without_module(url: impl Into<String>) -> Builder {
    patient(url).user("app").password("secret").without_module()
}

/// Polls until `attempt` gives something, and fails the test if that never happens.
pub async fn until<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(result) = attempt().await {
            return result;
        }
        assert!(started.elapsed() < LONG, "gave up waiting until {what}");
        tokio::time::sleep(ms(5)).await;
    }
}

/// The units in use on a key, as the server has them.
pub fn used(server: &Server, key: &str) -> i64 {
    let info = server.client().ok(&format!("CL.INFO {key}"));
    if info.is("nil") { 0 } else { info.field("used").int() }
}

pub async fn await_used(server: &Server, key: &str, units: i64) {
    until(&format!("{key} has {units} in use"), async || {
        (used(server, key) == units).then_some(())
    })
    .await;
}

/// Waits until so many callers are in line on the server.
pub async fn await_waiting(server: &Server, callers: usize) {
    let waiting = || server.client().info("weir", "weir_waiting");
    until("the line has its length", async || (waiting() == callers.to_string()).then_some(()))
        .await;
}

/// Sets how many files this process may have open. `None` is as many as the system lets it.
pub fn limit_files(count: Option<u64>) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit), 0);
        limit.rlim_cur = count.unwrap_or(limit.rlim_max);
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

/// Another process, which runs the calling test with a job. The test then does just that job.
pub struct Worker(Process);

impl Worker {
    pub fn start(job: &str) -> Self {
        Self::start_with(job, Vec::new())
    }

    pub fn start_with(job: &str, variables: Vec<(&str, String)>) -> Self {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([&test, "--exact", "--nocapture"]).env("WEIR_TEST_JOB", job);
        Self(Process::spawn(command.envs(variables).stdout(Stdio::piped())))
    }

    /// In a worker, its job.
    pub fn job() -> Option<String> {
        std::env::var("WEIR_TEST_JOB").ok()
    }

    pub fn report(result: impl std::fmt::Display) {
        println!("\nreport: {result}");
    }

    /// Waits for what the worker reports.
    pub fn result(&mut self) -> String {
        let mut lines =
            BufReader::new(self.0.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.strip_prefix("report: ")?.to_owned())).expect("a report")
    }
}
