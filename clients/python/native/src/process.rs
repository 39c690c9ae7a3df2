//! What belongs to one process, and so must not be used in a forked child: the runtimes, and whatever
//! has tasks or sockets in them.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// How late a renewal or another timer may be while no caller drives the callers' runtime.
const TICK: Duration = Duration::from_millis(20);
/// Enough for a task to send a command, and for another to be woken by what has come meanwhile.
const TURNS_IN_A_TICK: usize = 4;

static FORKS: AtomicU64 = AtomicU64::new(0);

/// Servers such as uWSGI fork from C, which Python's own hooks may miss.
pub fn watch_for_forks() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only changes an atomic, which is allowed in the child of a fork.
    unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
}

/// A value that only the process that made it may use. A child leaks it, since dropping it would end
/// the parent's holds, and take the parent's sockets out of the poller that both share.
pub struct Owned<T> {
    forks: u64,
    value: Option<ManuallyDrop<T>>,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { forks: FORKS.load(Relaxed), value: Some(ManuallyDrop::new(value)) }
    }

    /// `None` in a child.
    pub fn get(&self) -> Option<&T> {
        self.value.as_deref().filter(|_| self.forks == FORKS.load(Relaxed))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            drop(self.value.take().map(ManuallyDrop::into_inner));
        }
    }
}

/// A value that each process makes for itself, when it first needs it.
///
/// Use it only while holding the GIL. A thread that forks holds that too, so no child finds it locked.
pub struct PerProcess<T>(Mutex<Option<Owned<Arc<T>>>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn get(&self) -> Option<Arc<T>> {
        self.0.lock().unwrap().as_ref()?.get().cloned()
    }

    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let value = Arc::new(make()?);
        *self.0.lock().unwrap() = Some(Owned::new(value.clone()));
        Ok(value)
    }

    /// The next use makes another.
    pub fn take(&self) -> Option<Arc<T>> {
        self.0.lock().unwrap().take()?.get().cloned()
    }
}

/// A runtime, and how its thread drives it.
pub struct Driven {
    runtime: PerProcess<Arc<Runtime>>,
    thread: PerProcess<()>,
    drive: fn(&Runtime),
}

/// Blocking callers drive this one themselves, since handing a call to another thread and back costs
/// more than the call. Its thread gives it a few turns now and then, for work that nobody waits for.
static BY_CALLERS: Driven = Driven::new(|runtime| {
    loop {
        std::thread::sleep(TICK);
        runtime.block_on(async {
            for _ in 0..TURNS_IN_A_TICK {
                tokio::task::yield_now().await;
            }
        });
    }
});

/// For asyncio and gevent, whose threads must not block.
pub static IN_BACKGROUND: Driven = Driven::new(|runtime| runtime.block_on(std::future::pending()));

impl Driven {
    const fn new(drive: fn(&Runtime)) -> Self {
        Self { runtime: PerProcess::new(), thread: PerProcess::new(), drive }
    }

    pub fn for_callers_that(may_block: bool) -> &'static Self {
        if may_block { &BY_CALLERS } else { &IN_BACKGROUND }
    }

    /// Opens the runtime's files. It starts no thread, since the process may be about to fork.
    pub fn make(&self) -> io::Result<Arc<Runtime>> {
        let build = || Builder::new_current_thread().enable_all().build().map(Arc::new);
        Ok(Arc::clone(&*self.runtime.get_or_make(build)?))
    }

    pub fn start(&self) -> io::Result<Arc<Runtime>> {
        let runtime = self.make()?;
        self.thread.get_or_make(|| {
            let (drive, runtime) = (self.drive, runtime.clone());
            std::thread::Builder::new().name("weir".into()).spawn(move || drive(&runtime)).map(drop)
        })?;
        Ok(runtime)
    }
}
