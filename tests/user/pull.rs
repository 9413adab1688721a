use trimtab_tests::{Behaviour, GitHost, Lab, assert_has, eventually};

/// `x-access-token:s3cret-token` and `bot:n3w-token` as HTTP sends them.
const OLD: &str = "Basic eC1hY2Nlc3MtdG9rZW46czNjcmV0LXRva2Vu";
const NEW: &str = "Basic Ym90Om4zdy10b2tlbg==";

#[test]
fn both_protocol_versions_fetch_a_tip_a_difference_and_a_proof_across_merges() {
    for behaviour in [Behaviour::Honest, Behaviour::Version0] {
        let lab = Lab::local();
        let (device, host) = (lab.device("d"), GitHost::start(&lab));
        host.behave(behaviour);
        device.set("repo", &host.url());
        lab.sh("mkdir -p fleet/roles/main; head -c 200000 /dev/urandom | base64 >fleet/roles/main/large");
        lab.greet("one");
        device.converge();
        lab.sh("echo more >>fleet/roles/main/large");
        lab.greet("two");
        device.converge();
        let sizes: Vec<_> = host.fetches().iter().map(|fetch| fetch.answer_bytes).collect();
        assert!(sizes.len() == 2 && sizes[0] > 200_000 && sizes[1] < 3000, "{sizes:?}");

        lab.sh("cd fleet; git switch -qc side HEAD~; git commit -q --allow-empty -m Side; git switch -q main
            for n in $(seq 20); do git commit -q --allow-empty --no-gpg-sign -m $n; done; git merge -q --no-edit side; rm -r ../d/state/cache");
        lab.greet("three");
        device.converge();
        assert_eq!(device.read("greeting"), "three");
    }
}

#[test]
fn a_device_enforces_what_it_has_without_the_repo_or_its_cache() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", &GitHost::start(&lab).url());
    lab.greet("one");
    device.converge();
    lab.sh("rm -rf origin.git d/state/cache");
    device.assert_keeps("one", "unreachable", "404 Not Found: check `repo`");
}

#[test]
fn a_hundred_polls_without_a_change_fetch_and_write_nothing() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    device.declare(r#"agent = { poll = "1ms", interval = "20ms", settle = "1s" }"#);
    let commit = lab.greet("one");
    lab.sh("cd origin.git; for n in $(seq 300); do echo create refs/heads/branch-$n main; done | git update-ref --stdin");
    let _agent = device.run();
    device.wait_until_well_at(&commit);
    // Until its trial has ended, the agent opens new connections and writes its verdict.
    eventually(|| lab.read("d/state/course.json"), |course| course.contains(r#""trial":null"#));
    let polled = host.requests().len();
    eventually(|| host.requests().len(), |count| *count > polled + 4);
    let (before, start) = (lab.fingerprint("d"), host.requests().len());
    let requests = eventually(|| host.requests(), |requests| requests.len() >= start + 100);
    assert!(
        requests[start..].iter().all(|request| !request.is_fetch && request.answer_bytes < 100),
        "{requests:?}"
    );
    assert_eq!(lab.fingerprint("d"), before);
}

#[test]
fn a_host_that_stalls_in_a_pack_stops_neither_repairs_nor_the_next_poll() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    lab.greet("one");
    device.converge();
    host.behave(Behaviour::Stalling);
    let commit = lab.greet("two");
    let agent = device.run();
    eventually(|| host.fetches().len(), |count| *count == 2);
    lab.write("d/root/greeting", "edited");
    eventually(|| device.read("greeting"), |text| text == "one");
    assert!(!device.log().contains("cannot pull"), "the repair came only after the fetch had ended");
    drop(agent);

    device.set("fetch_timeout", "3s");
    let _agent = device.run();
    device.wait_for(|report| report.reason("source").contains("passed its deadline of 3 s"));
    host.behave(Behaviour::Honest);
    device.wait_until_well_at(&commit);
}

#[test]
fn a_rejected_token_is_said_once_and_not_tried_again_until_it_changes() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    host.behave(Behaviour::Guarded(OLD.into()));
    device.set("repo", &host.url());
    let commit = lab.greet("one");
    assert_has(device.once().reason("source"), "401 Unauthorized: it wants a token, so set `token_file`");
    device.set("token_file", "token");
    lab.write("d/token", "s3cret-token\n");
    device.converge();

    lab.write("d/token", "wrong-token");
    let (start, _agent) = (host.requests().len(), device.run());
    device.wait_for(|report| report.reason("source").contains("it rejects the token"));
    // Each repair takes a pass, and passes are as frequent as polls.
    for _ in 0..8 {
        lab.write("d/root/greeting", "edited");
        eventually(|| device.read("greeting"), |text| text == "one");
    }
    assert_eq!((host.requests().len() - start, device.log().matches("rejects").count()), (1, 1));
    lab.write("d/token", "s3cret-token");
    device.wait_until_well_at(&commit);
}

#[test]
fn a_redirect_is_followed_and_the_token_stays_behind() {
    let lab = Lab::local();
    let (device, home, other) = (lab.device("d"), GitHost::start(&lab), GitHost::start(&lab));
    home.behave(Behaviour::RedirectingTo(other.address.clone()));
    device.set("repo", &home.url().replace("//", "//bot:n3w-token@"));
    lab.greet("one");
    device.converge();
    assert_eq!(home.requests()[0].authorization.as_deref(), Some(NEW));
    assert!(
        other.fetches().len() == 1 && other.requests().iter().all(|request| request.authorization.is_none())
    );
    home.behave(Behaviour::RedirectingTo(home.address.clone()));
    device.assert_keeps("one", "unreachable", "redirects more than 10 times");
}

#[test]
fn proxy_variables_and_the_proxy_setting_are_honoured() {
    let lab = Lab::local();
    let (mut device, host, proxy) = (lab.device("d"), GitHost::start(&lab), GitHost::start(&lab));
    device.set("repo", &host.url());
    lab.greet("one");
    device.agent = format!("http_proxy=http://{} trimtab-agent", proxy.address);
    device.converge();
    assert!(host.requests().is_empty() && proxy.fetches()[0].target.starts_with(&host.url()));

    let through_proxy = proxy.requests().len();
    device.agent = format!("no_proxy=127.0.0.1 {}", device.agent);
    device.converge();
    assert_eq!(proxy.requests().len(), through_proxy);

    let direct = host.requests().len();
    device.agent = "trimtab-agent".into();
    device.set("proxy", &format!("http://{}", proxy.address));
    device.converge();
    assert!(host.requests().len() == direct && proxy.requests().len() > through_proxy);
}

#[test]
fn whatever_is_not_the_repo_gets_its_own_reason_and_no_token_is_printed() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url().replace("//", "//bot:n3w-token@"));
    lab.greet("one");
    device.converge();
    lab.greet("two");
    let git =
        |body: &[u8]| Behaviour::Canned(200, "application/x-git-upload-pack-advertisement", body.into());
    for (behaviour, why) in [
        (Behaviour::Canned(200, "text/html", b"<h1>Hotel Wi-Fi</h1>".into()), "captive portal"),
        (
            Behaviour::Canned(200, "text/plain", b"abc\trefs/heads/main\n".into()),
            "does not speak Git's smart HTTP",
        ),
        (Behaviour::Canned(502, "text/html", Vec::new()), "502 Bad Gateway"),
        (git(b"\x1b[2Jgarbage"), "is not Git's protocol"),
        (git(b"0040short"), "was cut off"),
        (git(b"0000"), "it has no branch main"),
        (git(b"000eversion 2\n0019object-format=sha256\n0000"), "SHA-256"),
        (git(b"0019ERR n3w-token expired"), "says \"<token> expired\""),
        (git(format!("01fdERR {}n3w-token", "x".repeat(492)).as_bytes()), "says \"xxx"),
        (Behaviour::Corrupting, "the pack is damaged"),
    ] {
        host.behave(behaviour);
        let printed = format!("{:?}", device.assert_keeps("one", "unreachable", why));
        assert!(!printed.contains("n3w") && !printed.contains("\\u{1b}"), "{printed}");
    }
    host.behave(Behaviour::Honest);
    device.converge_by(&["write file:/greeting"]);
}

#[test]
fn a_commit_rotates_the_token_and_a_mistyped_one_cannot_cut_the_device_off() {
    let lab = Lab::local();
    let (device, first, second) = (lab.device("d"), GitHost::start(&lab), GitHost::start(&lab));
    first.behave(Behaviour::Guarded(OLD.into()));
    second.behave(Behaviour::Guarded(NEW.into()));
    device.set("repo", &first.url().replace("//", "//s3cret-token@"));
    lab.sh(&format!(
        "printf '[[agent.source]]\\nurl = \"{}\"\\ntoken = \"{{{{ secrets.git }}}}\"\\n' >>fleet/fleet.toml",
        second.url()
    ));
    let rotate = |token: &str, greeting: &str| {
        lab.sh(&format!("echo {token} | trimtab -C fleet secret set git"));
        lab.greet(greeting);
        device.converge();
        assert_eq!(device.read("greeting"), greeting);
        device.converge().json["warnings"].to_string()
    };
    assert_eq!(rotate("bot:n3w-token", "one"), "null");
    // The first host is shut down, so only the last list that worked can bring the correction.
    first.behave(Behaviour::Canned(410, "text/plain", Vec::new()));
    let warning = rotate("bot:typo-token", "two");
    assert_has(&warning, "it rejects the token");
    assert!(!warning.contains("typo-token"));
    assert_eq!(rotate("bot:n3w-token", "three"), "null");
    assert!(second.requests().iter().all(|request| request.authorization.as_deref() != Some(OLD)));
}

#[test]
fn mirrors_are_tried_in_order_and_one_that_lags_is_passed_over() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    lab.push();
    lab.sh(&format!("git clone -q --bare origin.git mirror.git; printf '[[agent.source]]\\nurl = \"%s\"\\n' $PWD/missing.git $PWD/mirror.git {} >>fleet/fleet.toml", host.url()));
    lab.greet("one");
    device.converge();
    lab.greet("two");
    let report = device.converge();
    assert_eq!(device.read("greeting"), "two");
    assert_has(report.json["warnings"][0].as_str().unwrap(), "missing.git");
    assert_has(report.json["warnings"][1].as_str().unwrap(), "does not descend");

    let fetched = host.fetches().len();
    lab.greet("three");
    lab.sh("git -C fleet push -q ../mirror.git main");
    device.converge_by(&["write file:/greeting"]);
    assert_eq!(host.fetches().len(), fetched);

    // The mirror stops syncing while it has the commit in force.
    lab.greet("four");
    device.converge_by(&["write file:/greeting"]);
}

fn list_sources(lab: &Lab, urls: &[&str]) {
    let entries: String = urls.iter().map(|url| format!("[[agent.source]]\nurl = \"{url}\"\n")).collect();
    lab.write("fleet/groups/sources.toml", &format!("match = {{}}\n{entries}"));
}

#[test]
fn a_source_that_works_is_kept_until_every_new_one_has_given_an_accepted_tip() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    list_sources(&lab, &[&host.url()]);
    lab.greet("one");
    device.converge();
    device.converge();
    device.set("repo", "../shut-down.git");
    lab.sh("git clone -q --bare origin.git stale.git");
    list_sources(&lab, &["/mistyped.git", &format!("{}/stale.git", lab.inside)]);
    for greeting in ["two", "three", "four"] {
        lab.greet(greeting);
        device.converge();
        assert_eq!(device.read("greeting"), greeting);
    }
}

#[test]
fn what_one_source_sends_for_a_tip_is_not_held_against_another() {
    let lab = Lab::local();
    let (device, bad, good) = (lab.device("d"), GitHost::start(&lab), GitHost::start(&lab));
    list_sources(&lab, &[&bad.url(), &good.url()]);
    lab.greet("one");
    device.converge();
    bad.behave(Behaviour::SendingPack(b"PACK\0\0\0\x02\0\xff\xff\xff".into()));
    lab.greet("two");
    assert_has(&device.converge().json["warnings"].to_string(), "500000 objects");
    assert_eq!(device.read("greeting"), "two");
}

#[test]
fn a_fetch_that_cannot_succeed_is_not_repeated_at_every_poll() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url().replace("origin", "shallow"));
    lab.greet("one");
    let serve_tip_alone =
        || lab.sh("rm -rf shallow.git; git clone -q --bare --depth 1 file://$PWD/origin.git shallow.git");
    serve_tip_alone();
    device.converge();
    lab.push();
    lab.push();
    serve_tip_alone();
    let agent = device.run();
    device.wait_for(|report| report.reason("source").contains("does not send the history"));
    let (fetches, polls) = (host.fetches().len(), host.requests().len());
    eventually(|| host.requests().len(), |count| *count > polls + 5);
    assert_eq!(host.fetches().len(), fetches);
    drop(agent);

    lab.sh("head -c 3M /dev/urandom >fleet/roles/main/large");
    lab.push();
    device.set("repo", &host.url());
    host.behave(Behaviour::Corrupting);
    let _agent = device.run();
    device.wait_for(|report| report.reason("source").contains("the pack is damaged"));
    let requests = host.requests().len();
    for _ in 0..8 {
        lab.write("d/root/greeting", "edited");
        eventually(|| device.read("greeting"), |text| text == "one");
    }
    assert_eq!(host.requests().len(), requests);
}

#[test]
fn a_listed_mirror_that_is_stuck_holds_nothing_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    let (mirror, origin) = (format!("{}/mirror.git", lab.inside), format!("{}/origin.git", lab.inside));
    list_sources(&lab, &[&mirror]);
    lab.greet("one");
    lab.sh("git clone -q --bare origin.git mirror.git");
    device.converge();
    list_sources(&lab, &[&mirror, &origin]);
    lab.greet("two");
    device.converge_by(&["write file:/greeting"]);

    lab.push_with("--no-gpg-sign");
    lab.sh("git -C fleet push -q ../mirror.git main");
    device.assert_keeps("two", "refused", "is unsigned");
    lab.greet("three");
    device.converge_by(&["write file:/greeting"]);
    assert_has(&device.converge().json["warnings"].to_string(), "is unsigned");
}
