//! The client as a dependency of a crate outside the workspace.

use crate::servers::{output, tool};
use std::fs;
use std::path::Path;

#[test]
fn every_future_compiles_deep_inside_a_handler_or_a_task() {
    let (client, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let manifest = format!(
        r#"
        [package]
        name = "outside"
        edition = "2024"

        [dependencies]
        axum = {{ version = "0.8", default-features = false }}
        tokio = "1"
        weir-client = {{ path = {client:?}, features = ["axum"] }}

        [lib]
        path = {:?}
        "#,
        client.join("tests/outside/lib.rs")
    );
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::copy(client.join("../../Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
    // With the workspace's versions and its build folder, a second run checks only the new crate.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut check = tool(env!("CARGO"));
    check.args(["check", "--offline", "--quiet", "--target-dir"]).arg(target);
    output(check.env("CARGO_INCREMENTAL", "0").current_dir(&folder));
}
