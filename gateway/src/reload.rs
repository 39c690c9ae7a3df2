//! Reads the rules again when their files change, and on SIGHUP.

use crate::Gateway;
use crate::rules::{Files, Rules};
use notify::{Config, PollWatcher, RecursiveMode, Watcher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::Signal;
use tokio::sync::Notify;
use tracing::{error, info};

const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// Files count as written once they have stayed the same for this long.
const SETTLING_TIME: Duration = Duration::from_millis(100);

pub struct Reloader {
    path: PathBuf,
    no_module: bool,
    /// What was last read, whether or not it held good rules.
    seen: Result<Files, String>,
    changed: Arc<Notify>,
    _watcher: PollWatcher,
}

impl Reloader {
    /// Gives the first rules too.
    pub fn start(path: PathBuf, no_module: bool) -> anyhow::Result<(Self, Rules)> {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        // The kernel reports on a file, and not on a path. Looking by path also sees a symlink that
        // is swapped anywhere along it, as Kubernetes does, and a change on a network file system.
        let config =
            Config::default().with_poll_interval(TIME_BETWEEN_LOOKS).with_compare_contents(true);
        let mut watcher = PollWatcher::new(move |_| notifier.notify_one(), config)?;
        // The watch begins before the first read, so that no change falls between the two.
        let watched = watcher.watch(&path, RecursiveMode::Recursive);
        let files = Files::read(&path)?;
        watched?;
        let rules = Rules::compile(&files, no_module)?;
        Ok((Self { path, no_module, seen: Ok(files), changed, _watcher: watcher }, rules))
    }

    pub async fn run(mut self, gateway: Arc<Gateway>, mut hangup: Signal) {
        loop {
            let was_asked = tokio::select! {
                () = self.changed.notified() => false,
                _ = hangup.recv() => true,
            };
            let gateway = gateway.clone();
            let reloading = tokio::task::spawn_blocking(move || {
                self.reload(&gateway, was_asked);
                self
            });
            let Ok(reloader) = reloading.await else { return };
            self = reloader;
        }
    }

    fn reload(&mut self, gateway: &Gateway, was_asked: bool) {
        let files = read_when_settled(&self.path);
        if files == self.seen && !was_asked {
            return;
        }
        let compile =
            |files| Rules::compile(files, self.no_module).map_err(|fault| format!("{fault:#}"));
        match files.as_ref().map_err(String::clone).and_then(compile) {
            Ok(rules) => {
                let rules = Arc::new(rules);
                gateway.rules.store(rules.clone());
                gateway.metrics.count_reload(true);
                info!("reloaded {rules}");
            }
            Err(fault) => {
                gateway.metrics.count_reload(false);
                error!("the last good rules stay: {fault}");
            }
        }
        self.seen = files;
    }
}

/// Half of a file can be valid, and would lift the limits in its other half.
fn read_when_settled(path: &Path) -> Result<Files, String> {
    let read = || Files::read(path).map_err(|fault| format!("{fault:#}"));
    let mut files = read();
    loop {
        std::thread::sleep(SETTLING_TIME);
        if std::mem::replace(&mut files, read()) == files {
            return files;
        }
    }
}
