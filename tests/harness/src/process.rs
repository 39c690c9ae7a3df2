//! The programs that tests start.

use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A program from `PATH`, or one that `scripts/setup.sh` put into the build folder.
pub fn tool(name: &str) -> Command {
    let path = std::env::var("PATH").unwrap_or_default();
    let mut command = Command::new(name);
    command.env("PATH", format!("{ROOT}/target/tools/bin:{path}")).current_dir(ROOT);
    command.stdin(Stdio::null());
    command
}

/// What a program prints. It must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(done.status.success(), "{command:?} failed:\n{out}{err}");
    out
}

/// The library's path, as a server sees it.
pub fn module() -> &'static str {
    // Cargo builds no cdylib for integration tests.
    static PATH: LazyLock<String> = LazyLock::new(|| {
        std::env::var("WEIR_MODULE").unwrap_or_else(|_| {
            output(tool(env!("CARGO")).args(["build", "--release", "--target-dir", "target"]));
            format!("{ROOT}/target/release/libweir.{}", std::env::consts::DLL_EXTENSION)
        })
    });
    &PATH
}

/// A build of the library with a feature that users never get.
pub fn module_with(feature: &str) -> String {
    let folder = format!("{ROOT}/target/{feature}");
    output(tool(env!("CARGO")).args(["build", "--features", feature, "--target-dir", &folder]));
    format!("{folder}/debug/libweir.{}", std::env::consts::DLL_EXTENSION)
}

/// A loopback port that no other test gets. It and its cluster bus port, 10,000 higher, lie below
/// the range that outgoing connections draw from.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let next = || std::process::id() % 20 * 500 + TRIED.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(|| 12_000 + (next() % 10_000) as u16)
        .find(|port| is_free(*port) && is_free(port + 10_000))
        .unwrap()
}

/// A program in the background. It is killed on drop, or if the tests themselves are.
pub struct Process(pub Child);

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        // SAFETY: prctl is safe to call between fork and exec.
        #[cfg(target_os = "linux")]
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        Self(command.spawn().unwrap_or_else(|error| {
            panic!("{command:?}: {error}; `make test` installs what the tests need")
        }))
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// After `SIGSTOP`, it returns only when all threads have stopped, so that none answers a call.
    pub fn signal(&self, signal: i32) {
        let id = self.0.id();
        // SAFETY: the id is that of our own child, which has not been waited for.
        assert_eq!(unsafe { libc::kill(id.cast_signed(), signal) }, 0);
        if signal == libc::SIGSTOP {
            let mut report = MaybeUninit::uninit();
            let events = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
            // SAFETY: `report` has room for the answer, and `WNOWAIT` leaves the child to `Child`.
            assert_eq!(unsafe { libc::waitid(libc::P_PID, id, report.as_mut_ptr(), events) }, 0);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
