//! The server's log at the default level and at `debug`.

use serde_json::json;
use trimtab_tests::{Behaviour, GitHost, Impostor, Lab, Server, assert_has, eventually};

const SECRETS: [(&str, &str); 6] = [
    ("TRIMTAB_TOKEN", "hush-operator"),
    ("TRIMTAB_READ_TOKEN", "hush-reader"),
    ("TRIMTAB_JOIN_TOKEN", "hush-join"),
    ("TRIMTAB_HOOK_SECRET", "hush-hook"),
    ("TRIMTAB_COOKIE_KEY", "hush-cookie"),
    ("TRIMTAB_ADVISER_KEY", "hush-adviser"),
];

#[test]
fn the_debug_level_explains_requests_pulls_waves_and_commands_and_shows_no_secret() {
    let lab = Lab::local();
    let (canary, stranger) = (lab.device("canary"), lab.device("stranger"));
    lab.sh("rm fleet/devices/stranger.toml");
    lab.device("other");
    canary.declare("labels.ring = \"canary\"");
    lab.setting("heartbeat", "\"1s\"");
    lab.setting("settle", "\"500ms\"");
    lab.waves(&[("canary", "1h")]);
    lab.role("run.mend.command = [\"true\"]\nprobe.p = { command = [\"test\", \"!\", \"-e\", \"sick\"], remedies = [\"run:mend\"] }");
    lab.push();
    let (forge, outside) = (GitHost::start(&lab), GitHost::start(&lab));
    outside.behave(Behaviour::Canned(500, "text/plain", Vec::new()));
    lab.write("repo-token", "hush-repo");
    let database = lab.postgres().map(|url| format!("--database {}", url.replace('@', ":hush-database@")));
    let _server = lab.spawn(
        &format!(
            "env TRIMTAB_LOG=debug {} trimtab-server serve --fleet {} --listen 127.0.0.1:0 --data data --poll 200ms --mirror \
             --repo {} --token-file repo-token {} --alert-url http://{host}/hush-alert \
             --adviser-url 'http://{host}/v1?key=hush-url' --adviser-model tiny --adviser-threshold 0",
            SECRETS.map(|(variable, value)| format!("{variable}={value}")).join(" "),
            lab.fleet_id,
            forge.url(),
            database.unwrap_or_default(),
            host = outside.address,
        ),
        "server.log",
    );
    let logged = |parts: &[&str]| {
        let has = |line: &&str| parts.iter().all(|part| line.contains(part));
        let log = eventually(|| lab.read("server.log"), |log| log.lines().any(|line| has(&line)));
        log.lines().find(has).unwrap().to_owned()
    };
    let url = logged(&["Dashboard: ", "/"]).replace("Dashboard: ", "").trim_end_matches('/').to_owned();
    logged(&["pull: commit ", "is the tip, and is verified"]);
    logged(&["pull: the tip has not moved"]);

    stranger.set("server", &url);
    lab.write("join-token", "hush-join");
    stranger.set("join_token_file", "../join-token");
    stranger.once();
    logged(&["route=/api/v1/reports", "a report is refused: the server's inventory has no device stranger"]);
    logged(&["route=/api/v1/enrolments", "answered 202"]);

    canary.set("server", &url);
    let _agent = canary.run();
    logged(&["route=/fleet.git/info/refs", "answered 200"]);
    logged(&["wave canary opens: "]);
    logged(&["wave canary waits: "]);
    lab.write("canary/root/sick", "");
    logged(&["stream{device=canary}", "a report is stored: ", "degraded"]);
    logged(&["wave canary halts: "]);
    logged(&["cannot send an alert"]);
    logged(&["the adviser makes no proposal"]);

    let curl = |path: &str, arguments: &str| lab.sh(&format!("curl -s {arguments} '{url}{path}'"));
    for (token, verdict) in [("hush-reader", "denied"), ("hush-operator", "allowed")] {
        curl(
            "/api/v1/rollout/hold?commit=hush-query",
            &format!("-X POST -H 'Authorization: Bearer {token}'"),
        );
        logged(&["route=/api/v1/rollout/{order}", &format!("the command hold is {verdict}")]);
    }
    assert_has(&curl("/?token=hush-operator&q=hush-search", "-L -c jar"), "Sign out");
    curl("/?status=hush-status", "-b jar");
    curl("/sign-in", "-d token=hush-guess");
    curl("/hush-path", "");
    curl("/hooks/git", "-H 'X-Gitlab-Token: hush-hook' -d '{}'");
    logged(&["route=/hooks/git", "answered 202"]);

    let cookie = lab.sh("grep trimtab- jar | cut -f7");
    let log = lab.read("server.log");
    assert!(cookie.len() == 40 && !log.contains(&cookie) && !log.contains("hush"), "{log}");
    // The mirror's token starts with `canary:`, which is `Y2FuYXJ5O` in a header.
    assert_eq!(lab.try_sh("grep -E 'canary:[0-9a-f]|Y2FuYXJ5O' server.log").code, 1, "{log}");
}

#[test]
fn the_default_level_says_nothing_of_requests_refusals_or_pulls_that_find_nothing() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let forge = GitHost::start(&lab);
    let server = Server::start_with(&lab, "127.0.0.1:0", &format!("--repo {} --poll 200ms", forge.url()));
    // On PostgreSQL it also says that it leads, which comes before the next pull.
    let wait_for_pulls = || {
        let before = forge.requests().len();
        eventually(|| forge.requests().len(), |count| *count > before + 6);
    };
    wait_for_pulls();
    let at_start = lab.read("server.log");
    assert_has(&at_start, " INFO the inventory is from commit ");

    assert_eq!(device.report(&server, &json!({})), "200");
    assert_eq!(device.report(&server, &json!({"commit": "nonsense"})), "400");
    assert_eq!(server.code("/metrics", ""), "401");
    assert_has(&server.get("/"), "1 device");
    wait_for_pulls();
    assert_eq!(lab.read("server.log"), at_start);
}
