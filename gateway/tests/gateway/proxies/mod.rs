//! The manual's configs, each run by its proxy in front of a real application.

mod accounts;
mod each;
mod envoy;
mod nginx;
mod site;

use site::example;

const REFERENCE: &str = include_str!("../../../../docs/reference/gateway.md");
const GUIDE: &str = include_str!("../../../../docs/guides/edge.md");

/// `config` with `addition` after `place`. The manual must show the addition.
#[track_caller]
fn with_manuals(addition: &str, place: &str, config: &str) -> String {
    let manual = unindented(&format!("{REFERENCE}{GUIDE}"));
    assert!(manual.contains(&unindented(addition)), "the manual lacks {addition}");
    assert!(config.contains(place), "the config lacks {place}");
    config.replacen(place, &format!("{place}\n{addition}\n"), 1)
}

fn unindented(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_manual_shows_the_files_that_these_tests_run() {
    let proxies = ["envoy.yaml", "nginx.conf", "nginx-login.conf", "traefik.yaml", "Caddyfile"];
    for name in proxies {
        assert!(REFERENCE.contains(&format!("gateway/examples/{name})")), "no link to {name}");
    }
    for name in ["rules/routes.yaml", "rules/envoy.yaml"] {
        let block = format!("\n{}```", example(name));
        assert!(REFERENCE.contains(&block), "docs/reference/gateway.md lacks {name}");
    }
    let files = ["envoy-accounts.yaml", "accounts/rules.yaml", "plans/rules.yaml"];
    let files = files.map(|name| unindented(&example(name)));
    let (_, jobs) = GUIDE.split_once("\n## Give each plan its limit").unwrap();
    let blocks = jobs.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let blocks: Vec<_> = blocks.filter(|block| !block.contains("forwardAuth")).collect();
    assert!(blocks.len() >= 4);
    for block in blocks {
        assert!(
            files.iter().any(|file| file.contains(&unindented(block))),
            "no example has {block}"
        );
    }
}
