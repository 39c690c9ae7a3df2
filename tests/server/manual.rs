//! The manual's transcripts, and the tests that it names.

use crate::harness::Server;
use std::path::{Path, PathBuf};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn texts(folders: &[&str], extension: &str) -> Vec<String> {
    let paths = folders.iter().flat_map(|folder| files_in(Path::new(folder)));
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    paths.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// A `redis` block starts on an empty server. Each "> " line is a command, and what follows it is
/// the reply.
#[test]
fn every_transcript_is_what_a_server_answers() {
    let (_server, mut client) = Server::with_client();
    let mut commands = 0;
    for page in texts(&["docs"], "md").into_iter().chain([include_str!("../../README.md").into()]) {
        for block in page.split("```redis").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            client.script(
                "CL.SHARE weir:policies DEL api\nFLUSHALL\nCL.STATS RESET\nCL.POLICY DEL api",
            );
            for exchange in block.split("\n> ").skip(1) {
                let (command, reply) = exchange.split_once('\n').unwrap();
                client.expect(command, reply);
                commands += 1;
            }
        }
    }
    assert!(commands > 40, "only {commands} commands were found");
}

#[test]
fn every_test_that_backs_a_guarantee_exists() {
    let source = texts(&["core/src", "src", "tests"], "rs").concat();
    let quoted = include_str!("../../docs/guarantees.md").split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted.filter(|word| word.matches('_').count() >= 3).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(source.contains(&format!("fn {name}(")), "{name}");
    }
}
