//! The dashboard in headless Chromium. The screenshots go to target/screenshots.

use crate::dashboard::Dashboard;
use crate::servers::{Cluster, Launch, Process, Server, eventually};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};

/// One tab, which is driven through Chromium's DevTools protocol. It can reach only loopback.
struct Browser {
    process: Process,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
    /// Each address that a page has asked for, and each complaint of the browser's.
    requests: Vec<String>,
    complaints: Vec<String>,
    _profile: tempfile::TempDir,
}

impl Browser {
    fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let line = "exec chromium --headless --no-sandbox --no-proxy-server --disable-background-networking \
            --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --hide-scrollbars \
            --remote-debugging-pipe --user-data-dir=\"$0\" 3<&0 4>&1 >/dev/null 2>&1";
        let mut command = Command::new("sh");
        command.args(["-c", line]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command);
        let messages = BufReader::new(process.0.stdout.take().unwrap());
        let (requests, complaints) = Default::default();
        let mut browser =
            Self { process, messages, session: None, requests, complaints, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.process.0.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.messages.read_until(0, &mut bytes).unwrap();
            assert!(bytes.pop().is_some(), "Chromium has ended; `make test-dashboard` installs it");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            match message["method"].as_str() {
                None => {
                    assert!(message["error"].is_null(), "{message}");
                    return message["result"].take();
                }
                Some("Network.requestWillBeSent") => {
                    self.requests
                        .push(message["params"]["request"]["url"].as_str().unwrap().into());
                }
                Some("Log.entryAdded" | "Runtime.exceptionThrown") => {
                    self.complaints.push(message.to_string())
                }
                Some(_) => {}
            }
        }
    }

    fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script }))["result"]["value"].take()
    }

    fn wait_until(&mut self, script: &str) {
        eventually(script, || self.evaluate(script) == true);
    }

    fn open(&mut self, url: &str, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let feature = json!({ "name": "prefers-color-scheme", "value": scheme });
        self.call("Emulation.setEmulatedMedia", json!({ "features": [feature] }));
        self.evaluate("window.isOld = true");
        self.call("Page.navigate", json!({ "url": url }));
        self.wait_until("!window.isOld && document.readyState == 'complete'");
    }

    fn screenshot(&mut self, name: &str) {
        let picture = self.call("Page.captureScreenshot", json!({ "captureBeyondViewport": true }));
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        let png = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), png).unwrap();
    }
}

/// A month of one customer's use, and then an hour in which it runs wild, and a password is guessed.
fn cluster_after_an_incident() -> Cluster {
    const DAY_MS: i64 = 86_400_000;
    let launch = || Launch::weir().config("cluster-node-timeout 9000000000").with_stopped_clock();
    let cluster = Cluster::start_with(3, 0, launch);
    let set_clock = |ms| cluster.nodes.iter().for_each(|node| node.set_clock(ms));
    let send = |key: &str, count: u32, command: &str| {
        let line = command.replace("KEY", key);
        let replies = cluster.owner_of(key).client().pipeline((0..count).map(|_| line.clone()));
        assert!(!replies.iter().any(|reply| reply.is_error()), "{line}: {replies:?}");
    };
    let quota = "CL.TAKE KEY '@quota calendar 9000/day history=30'";
    let mut random = fastrand::Rng::with_seed(1);
    send("weir:policies", 1, "CL.SHARE KEY SET api '120/m and calendar 50000/day'");
    for day in 0..30 {
        set_clock(day * DAY_MS);
        send("{acme}:quota", 1, &format!("{quota} COST {}", random.u32(2_000..8_000)));
    }
    send("{acme}:wallet", 1, "CL.CREDIT KEY wallet 5000 EXPIRES 9d");
    for minute in 0..=60 {
        set_clock(30 * DAY_MS + minute * 60_000);
        for customer in ["globex", "initech", "hooli"] {
            send(&format!("{{{customer}}}:rate"), random.u32(40..90), "CL.TAKE KEY '@api 120/m'");
        }
        let calls = if (34..=41).contains(&minute) { random.u32(400..600) } else { 60 };
        send("{acme}:rate", calls, "CL.TAKE KEY '@api 120/m'");
        send("{acme}:quota", 20, &format!("{quota} COST {}", random.u32(1..9)));
        let login = "CL.TAKE KEY '@login sliding 5/1m lockout=10m'";
        (0..random.u32(5..20)).for_each(|user| send(&format!("login:user{user}"), 1, login));
        send(
            "login:admin",
            if (12..=17).contains(&minute) { random.u32(20..40) } else { 0 },
            login,
        );
    }
    send("{acme}:quota", 1, &format!("{quota} COST 500 ID export-17 HOLD 10m"));
    cluster
}

#[test]
fn the_pages_fit_a_phone_and_a_desk_in_light_and_dark_and_load_nothing_from_elsewhere() {
    let cluster = cluster_after_an_incident();
    let dashboard = Dashboard::start(&cluster.url(), "", cluster.nodes[0].clock_variables());
    let (site, mut browser) = (format!("http://{}/", dashboard.address), Browser::start());
    for (name, path, words) in [
        ("overview", "", "08:34 to 08:41 UTC"),
        ("key", "key?name={acme}:quota", "export-17"),
        ("pattern", "key?name={acme}*", "5,000 will expire"),
    ] {
        for (screen, width, scheme) in [("desk", 1200, "light"), ("phone", 360, "dark")] {
            browser.open(&format!("{site}{path}"), width, scheme);
            browser.screenshot(&format!("{name}-{screen}"));
            assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width, "{name}");
            let text = browser.evaluate("document.body.innerText");
            assert!(text.as_str().unwrap().contains(words), "{text}");
            let red =
                browser.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)");
            assert_eq!(red.as_u64().unwrap() < 128, scheme == "dark");
        }
    }
    browser.requests.retain(|url| !url.starts_with(&site) && !url.starts_with("data:"));
    assert_eq!((&browser.requests, &browser.complaints), (&Vec::new(), &Vec::new()));
}

#[test]
fn a_key_stays_text_and_the_page_refreshes_without_disturbing_its_reader() {
    let (server, mut client) = Server::with_client();
    let dashboard = Dashboard::start(&server.url(), "", Vec::new());
    let mut browser = Browser::start();
    browser.open(&format!("http://{}/", dashboard.address), 800, "light");
    browser.evaluate("document.querySelector('input').value = 'half typed'");
    let key = "\"'><img src=x onerror=alert(1)></code>&amp; #?%41";
    client.run_words(&["CL.TAKE", key, "total 1", "ID", "<b>", "HOLD", "1h"]);
    client.run_words(&["CL.TAKE", key, "total 1"]);
    browser.wait_until("!!document.querySelector('td a')");
    assert_eq!(browser.evaluate("document.querySelector('input').value"), "half typed");
    assert_eq!(browser.evaluate("document.querySelector('td a').innerText"), key);
    browser.evaluate("document.querySelector('td a').click()");
    browser.wait_until("!!document.querySelector('.verdict')");
    assert_eq!(browser.evaluate("document.querySelector('input').value"), key);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, b').length"), 0);
    assert_eq!(browser.complaints, Vec::<String>::new());
}
