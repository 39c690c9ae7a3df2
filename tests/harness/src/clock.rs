//! A wall clock that stands still until a test moves it, so that replies are exact.

use super::{output, tool};
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// 2027-01-15 08:00:00 UTC.
pub const START_MS: i64 = 1_800_000_000_000;

pub fn install(folder: &Path) {
    let source = "tests/harness/src/clock.c";
    output(tool("cc").args(["-shared", "-fPIC", source, "-o"]).arg(folder.join("clock.so")));
    File::create(folder.join("clock")).unwrap();
    set(folder, START_MS);
}

/// Overwrites the bytes where they lie, since the server has them mapped.
pub fn set(folder: &Path, at_ms: i64) {
    let mut file = File::options().write(true).open(folder.join("clock")).unwrap();
    file.write_all(&at_ms.to_ne_bytes()).unwrap();
}

/// The environment of a server that is to show this clock.
pub fn variables(folder: &Path) -> Vec<(&'static str, String)> {
    let path = |name: &str| folder.join(name).display().to_string();
    vec![("LD_PRELOAD", path("clock.so")), ("WEIR_CLOCK", path("clock"))]
}
