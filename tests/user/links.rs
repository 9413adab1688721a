//! Webhooks, hints, heartbeats and the mirror.

use trimtab_fleet::report::{Heartbeat, to_header};
use trimtab_tests::{Behaviour, GitHost, Impostor, Lab, Server, assert_has, eventually};

#[test]
fn only_a_webhook_with_the_secret_counts_in_the_forms_of_github_gitlab_and_gitea() {
    let lab = Lab::local();
    lab.write("data/hook-secret", "whsec_c2VjcmV0\n");
    lab.greet("one");
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --poll 1h");
    lab.write("payload", r#"{"after": "not what was pushed"}"#);
    let python = |expression: &str| {
        lab.sh(&format!(
            "python3 -c \"import hmac, base64; body = open('payload', 'rb').read(); print({expression})\""
        ))
    };
    let hex = python("hmac.new(b'whsec_c2VjcmV0', body, 'sha256').hexdigest()");
    let standard = python("base64.b64encode(hmac.digest(b'secret', b'id.7.' + body, 'sha256')).decode()");
    let post = |header: &str| {
        server.code(
            "/hooks/git",
            &format!("-H 'webhook-id: id' -H 'webhook-timestamp: 7' -H '{header}' --data-binary @payload"),
        )
    };
    for header in [
        format!("X-Hub-Signature-256: sha256={hex}"),
        format!("X-Gitea-Signature: {hex}"),
        "X-Gitlab-Token: whsec_c2VjcmV0".into(),
        format!("webhook-signature: v1,old v1,{standard}"),
    ] {
        let commit = lab.push();
        assert_eq!([post(&format!("{header}0")), post(&header)], ["401", "202"], "{header}");
        server.wait_for_tip(&commit);
    }
    assert_eq!(post("X-Gitlab-Token;"), "401");
}

#[test]
fn a_hint_brings_a_commit_to_a_device_that_hardly_polls_and_idle_reports_shrink_to_heartbeats() {
    let lab = Lab::local();
    let (device, forge) = (lab.device("d"), GitHost::start(&lab));
    lab.setting("poll", "\"1h\"");
    lab.setting("settle", "\"1s\"");
    lab.setting("heartbeat", "\"1s\"");
    let first = lab.greet("one");
    let server = Server::start_with(&lab, "127.0.0.10:0", "--repo origin.git --poll 1h");
    device.set("server", &server.url);
    device.set("repo", &forge.url());
    let _agent = device.run();
    device.wait_until_well_at(&first);
    let second = lab.greet("two");
    server.hook();
    device.wait_until_well_at(&second);

    // More than ten, so that one of them is answered.
    let counts = || ["reports_total", "heartbeats_total"].map(|name| server.metric(name));
    let mut since = counts();
    let is_quiet = || {
        let now = counts();
        since = if now[0] == since[0] { since } else { now };
        now[1] > since[1] + 11
    };
    eventually(is_quiet, |is_quiet| *is_quiet);
    assert_eq!(server.metric("lines"), 1);
    let days = server.device("d").json["usage"].as_array().cloned().unwrap();
    assert!(days.iter().map(|day| day["bytes"].as_u64().unwrap()).sum::<u64>() > 2000);

    // What was pushed while the server was away is not left to the next poll.
    let address = server.kill();
    let third = lab.greet("three");
    let _server = Server::start_with(&lab, &address, "--repo origin.git --poll 1h");
    device.wait_until_well_at(&third);
}

#[test]
fn hints_are_spaced_out() {
    let lab = Lab::local();
    let devices = ["a", "b", "c"].map(|id| lab.device(id));
    lab.setting("poll", "\"1h\"");
    lab.setting("settle", "\"1h\"");
    let first = lab.greet("one");
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --poll 200ms --hint-rate 1");
    devices.iter().for_each(|device| device.set("server", &server.url));
    let _agents = devices.each_ref().map(|device| device.run());
    devices.iter().for_each(|device| {
        drop(server.wait_for(&device.id, |seen| seen.is_well() && seen.axis("commit") == first))
    });
    eventually(|| server.metric("lines"), |lines| *lines == 3);
    let began = std::time::Instant::now();
    lab.greet("two");
    eventually(|| devices.each_ref().map(|device| device.read("greeting")), |all| all == &["two"; 3]);
    assert!(began.elapsed().as_secs() >= 2, "three hints at one a second cannot take less");
}

#[test]
fn a_heartbeat_counts_once_and_only_with_the_key_and_after_a_report() {
    let lab = Lab::local();
    let (own, other) = (Impostor::new(&lab, "d", ""), Impostor::new(&lab, "e", ""));
    lab.push();
    let server = Server::start(&lab);
    let post = |bytes: &[u8]| {
        std::fs::write(lab.folder.join("beat"), bytes).unwrap();
        server.code("/api/v1/heartbeats/d", "--data-binary @beat")
    };
    let beat = |from: &Impostor, counter| {
        post(&Heartbeat::new(&from.signer, &own.nonce.borrow(), counter).to_bytes())
    };
    assert_eq!(beat(&own, 50), "409");
    assert_eq!(own.report(&server, &serde_json::json!({})), "200");
    assert_eq!(
        [beat(&own, 50), beat(&own, 50), beat(&other, 51), post(b"short"), beat(&own, 51)],
        ["200", "409", "409", "400", "200"]
    );
    assert_eq!(server.metric("heartbeats_total"), 2);
    let upgrade = "-H 'Connection: upgrade' -H 'Upgrade: trimtab/1' -H 'Trimtab-Signature: AAAA'";
    assert_eq!([server.code("/api/v1/lines/d", upgrade), server.code("/api/v1/lines/d", "")], ["400", "426"]);

    // The key and its answer are RFC 6455's own example.
    let signature = to_header(&Heartbeat::new(&own.signer, &own.nonce.borrow(), 52).to_bytes());
    let head = lab.sh(&format!(
        "exec 3<>/dev/tcp/{}; printf '%s\\r\\n' 'GET /api/v1/lines/d HTTP/1.1' 'Host: a' 'Connection: keep-alive, Upgrade' 'Upgrade: WebSocket' \\
          'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==' 'Trimtab-Signature: {signature}' '' >&3; sed '/^.$/q' <&3",
        server.url.trim_start_matches("http://").replace(':', "/")
    ));
    assert_has(&head, "sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}

#[test]
fn the_mirror_serves_enrolled_devices_in_place_of_the_forge_and_they_fall_back_without_it() {
    let lab = Lab::local();
    let (device, forge, spare) = (lab.device("d"), GitHost::start(&lab), GitHost::start(&lab));
    forge.behave(Behaviour::Guarded("Basic Ym90OnRva2Vu".into()));
    lab.write("token", "bot:token");
    let first = lab.greet("one");
    let flags = format!("--repo {} --token-file token --poll 200ms --mirror", forge.url());
    let server = Server::start_with(&lab, "127.0.0.11:0", &flags);
    device.set("server", &server.url);
    device.set("repo", &spare.url());
    device.converge();
    lab.sh("for n in 1 2 3; do git -C fleet commit -q --allow-empty -m $n; done");
    server.wait_for_tip(&lab.greet("two"));
    device.converge_by(&["write file:/greeting"]);
    device.declare(&format!("pin = \"{first}\""));
    server.wait_for_tip(&lab.push());
    assert_eq!(
        (device.converge().axis("commit"), server.device("d").axis("standing")),
        (first.as_str(), "well")
    );
    assert!(spare.requests().is_empty(), "{:?}", spare.requests());

    let clone = |user: &str| {
        lab.try_sh(&format!(
            "GIT_TERMINAL_PROMPT=0 git clone -q {}/fleet.git stolen",
            server.url.replace("//", &format!("//{user}"))
        ))
        .code
    };
    assert!(
        [clone(""), clone("d:guess@"), clone(&format!("d:{}@", server.token))].iter().all(|code| *code != 0)
    );
    assert_eq!(server.code("/fleet.git/git-receive-pack", "-d x"), "404");

    // A damaged mirror is made again, and a device does without it meanwhile.
    let address = server.kill();
    lab.sh("sed -i /^pin/d fleet/devices/d.toml; chmod -R u+w data/mirror.git; truncate -s 10 data/mirror.git/objects/pack/*.pack");
    lab.greet("three");
    device.converge();
    assert_eq!((device.read("greeting").as_str(), spare.fetches().is_empty()), ("three", false));
    let (server, asked) = (Server::start_with(&lab, &address, &flags), spare.requests().len());
    server.wait_for_tip(&lab.greet("four"));
    device.converge();
    assert_eq!((device.read("greeting").as_str(), spare.requests().len()), ("four", asked));
}

#[test]
fn a_failing_service_shows_its_last_log_lines_without_secrets_also_after_the_rollback() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd fleet; echo 'p@ss/hunter22' | trimtab secret set word");
    lab.greet("one");
    let server = Server::start(&lab);
    device.set("server", &server.url);
    device.converge();
    lab.role(r#"service.s = { command = ["sh", "-c", "echo \"<b>login as $WORD failed\"; exit 1"], env.WORD = "{{ secrets.word }}" }"#);
    lab.push();
    assert_eq!(device.once().axis("sync"), "rolled-back");
    let page = server.get("/devices/d");
    assert_has(&page, "&lt;b&gt;login as &lt;secret&gt; failed");
    assert!(!page.contains("hunter22") && lab.try_sh("grep -rq hunter22 data").code == 1);
}
