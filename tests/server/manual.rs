//! The manual's transcripts, its links, and the tests that it names.

use crate::harness::Server;
use std::path::{Path, PathBuf};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn files(folders: &[&str], extension: &str) -> Vec<PathBuf> {
    let paths = folders.iter().flat_map(|folder| files_in(Path::new(folder)));
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn pages() -> Vec<PathBuf> {
    [
        files(&["docs"], "md"),
        vec!["README.md".into(), "CHANGELOG.md".into(), "clients/python/README.md".into()],
    ]
    .concat()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

/// What follows `#` in a link to each heading of a page.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |line: &str| {
        let heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.chars().filter(|&sign| sign.is_alphanumeric() || "-_".contains(sign)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// A `redis` block starts on an empty server. Each "> " line is a command, and what follows it is
/// the reply.
#[test]
fn every_transcript_is_what_a_server_answers() {
    let (_server, mut client) = Server::with_client();
    let mut commands = 0;
    for page in pages().iter().map(|page| read(page)) {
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
    assert!(commands > 70, "only {commands} commands were found");
}

#[test]
fn every_link_leads_to_a_file_and_to_a_heading_that_it_has() {
    let mut links = 0;
    for page in pages() {
        let text = prose(&page);
        let targets = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in targets.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let is_right = file.exists()
                && (anchor.is_empty() || anchors(&file).iter().any(|own| own == anchor));
            assert!(is_right, "{} has a broken link to {link}", page.display());
            links += 1;
        }
    }
    assert!(links > 100, "only {links} links were found");
}

#[test]
fn every_test_that_backs_a_guarantee_exists() {
    let paths = files(&["core/src", "src", "tests"], "rs");
    let source: String = paths.iter().map(|path| read(path)).collect();
    let quoted = include_str!("../../docs/reference/guarantees.md").split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted.filter(|word| word.matches('_').count() >= 3).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(source.contains(&format!("fn {name}(")), "{name}");
    }
}
