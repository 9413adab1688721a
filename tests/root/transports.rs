use serde_json::json;
use trimtab_tests::{Lab, Server, assert_has, eventually};

use trimtab_tests::hosting::{certify, serve_https};

/// A test host shares this machine's clock, so the certificates move instead: to a device in 1970,
/// today's certificate looks as one from 2090 does to us.
#[test]
#[ignore = "needs root"]
fn a_certificate_that_is_not_yet_valid_is_forgiven_and_no_other_fault_is() {
    let lab = Lab::in_test_host();
    let device = lab.device("d");
    serve_https(&lab, &device);
    certify(&lab, "localhost", "20900101000000Z", "20910101000000Z");
    lab.greet("one");
    device.converge();
    lab.greet("two");
    certify(&lab, "another.example", "20900101000000Z", "20910101000000Z");
    device.assert_keeps("one", "unreachable", "not valid for name");
    certify(&lab, "localhost", "20100101000000Z", "20110101000000Z");
    device.assert_keeps("one", "unreachable", "expired");
    certify(&lab, "localhost", "20900101000000Z", "20910101000000Z");
    lab.sh("openssl req -x509 -newkey ed25519 -nodes -keyout other.key -out other.pem -subj /CN=other 2>&1");
    device.set("ca_file", "/lab/other.pem");
    device.assert_keeps("one", "unreachable", "give the host's CA in `ca_file`");
}

pub fn start_sshd(lab: &Lab, options: &str) {
    lab.sh(&format!(
        "systemctl stop git-sshd || :; mkdir -p /run/sshd; [ -e host ] || ssh-keygen -q -t ed25519 -N '' -f host
        systemd-run -q --collect -u git-sshd /usr/sbin/sshd -D -f /dev/null -p 2222 -h /lab/host -o AuthorizedKeysFile=/lab/deploy.pub -o UsePAM=yes {options}"
    ));
    eventually(|| lab.try_sh("ssh-keyscan -p 2222 localhost >known_hosts").code, |code| *code == 0);
}

#[test]
#[ignore = "needs root"]
fn sshd_serves_both_protocol_versions_and_each_refusal_has_its_reason() {
    let lab = Lab::in_test_host();
    let device = lab.device("d");
    ["deploy", "revoked"].iter().for_each(|name| lab.key(name));
    lab.sh("ln -s origin.git \"it's here.git\"");
    for (key, value) in [
        ("repo", "ssh://root@localhost:2222/lab/it's%20here.git"),
        ("ssh_key", "/lab/deploy"),
        ("known_hosts", "/lab/known_hosts"),
    ] {
        device.set(key, value);
    }
    for options in ["", "-o AcceptEnv=GIT_PROTOCOL"] {
        start_sshd(&lab, options);
        for _ in 0..2 {
            lab.sh("for n in $(seq 6); do git -C fleet commit -q --allow-empty -m $n; done");
            let commit = lab.greet("one");
            assert_eq!(device.converge().axis("commit"), commit);
        }
    }
    device.set("ssh_key", "/lab/revoked");
    device.assert_keeps("one", "unreachable", "the host rejects the SSH key");
    device.set("ssh_key", "/lab/deploy");
    lab.sh("echo \"[localhost]:2222 $(cat revoked.pub)\" >known_hosts");
    device.assert_keeps("one", "unreachable", "the host's key is not the one in `known_hosts`");

    // A commit brings the right key and the right host key.
    start_sshd(&lab, "");
    let source = format!(
        "[[agent.source]]\nurl = \"ssh://root@localhost:2222/lab/origin.git\"\nssh_key = \"{{{{ secrets.deploy }}}}\"\nknown_hosts = '''{}'''\n",
        lab.read("known_hosts")
    );
    lab.write("fleet/fleet.toml", &(lab.read("fleet/fleet.toml") + &source));
    lab.sh("trimtab -C fleet secret set deploy <deploy");
    lab.push();
    device.converge();
    lab.sh("rm deploy known_hosts");
    lab.greet("two");
    device.converge_by(&["write file:/greeting"]);
}

#[test]
#[ignore = "needs root"]
fn https_and_ssh_go_through_a_real_proxy_unless_no_proxy_says_otherwise() {
    let lab = Lab::in_test_host();
    let mut device = lab.device("d");
    serve_https(&lab, &device);
    lab.key("deploy");
    start_sshd(&lab, "");
    device.set("ssh_key", "/lab/deploy");
    device.set("known_hosts", "/lab/known_hosts");
    lab.write(
        "proxy.conf",
        "Port 3128\nListen 127.0.0.1\nBasicAuth me pass\nLogFile \"/lab/proxy.log\"\nLogLevel Connect\nMaxClients 9\nStartServers 4\n",
    );
    lab.sh("systemd-run -q -u proxy tinyproxy -d -c /lab/proxy.conf");
    eventually(|| lab.try_sh("curl -s 127.0.0.1:3128").code, |code| *code == 0);
    for (repo, tunnel) in [
        (trimtab_tests::hosting::URL, "CONNECT localhost:8443"),
        ("ssh://root@localhost:2222/lab/origin.git", "CONNECT localhost:2222"),
    ] {
        device.set("repo", repo);
        device.agent = "no_proxy=localhost https_proxy=http://me:pass@127.0.0.1:3128 trimtab-agent".into();
        lab.greet("one");
        device.converge();
        assert!(!lab.read("proxy.log").contains(tunnel));
        device.agent = "https_proxy=http://me:pass@127.0.0.1:3128 trimtab-agent".into();
        lab.greet("two");
        device.converge_by(&["write file:/greeting"]);
        assert_has(&lab.read("proxy.log"), tunnel);
        device.agent = "https_proxy=http://me:wrong@127.0.0.1:3128 trimtab-agent".into();
        assert!(!format!("{:?}", device.assert_keeps("two", "unreachable", "cannot pull")).contains("wrong"));
    }
}

#[test]
#[ignore = "needs root, and TRIMTAB_GITEA set to a Gitea binary"]
fn a_real_gitea_serves_a_private_repo_for_a_token() {
    let lab = Lab::in_test_host();
    let device = lab.device("d");
    lab.install(
        std::env::var("TRIMTAB_GITEA").expect("TRIMTAB_GITEA names no Gitea binary").as_ref(),
        "gitea",
    );
    lab.write("../srv/gitea/app.ini", "RUN_USER = git\nWORK_PATH = /srv/gitea\n[server]\nHTTP_ADDR = 127.0.0.1\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
        [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n[security]\nINSTALL_LOCK = true\n[repository]\nENABLE_PUSH_CREATE_USER = true\n[webhook]\nALLOWED_HOST_LIST = loopback\n[cron.update_checker]\nENABLED = false\n");
    lab.sh("useradd -d /srv/gitea git; chown -R git /srv/gitea
        gitea() { runuser -u git -- gitea -c /srv/gitea/app.ini \"$@\"; }; cd /srv/gitea; gitea migrate
        gitea admin user create --username ops --password long-password --email ops@example.com --must-change-password=false
        gitea admin user generate-access-token --username ops --scopes read:repository --raw >/lab/token
        systemd-run -q -u gitea --uid git gitea -c /srv/gitea/app.ini web");
    eventually(|| lab.try_sh("curl -sf http://127.0.0.1:3000/api/healthz").code, |code| *code == 0);
    lab.sh("git -C fleet remote set-url origin http://ops:long-password@127.0.0.1:3000/ops/fleet.git");
    lab.sh("head -c 500000 /dev/urandom >fleet/manual.pdf");
    let first = lab.greet("one");
    device.set("repo", "http://127.0.0.1:3000/ops/fleet.git");
    assert_has(device.once().reason("source"), "it wants a token");
    device.set("token_file", "/lab/token");
    device.converge();
    assert!(
        lab.sh("du -sb d/state/cache | cut -f1").parse::<u32>().unwrap() < 100_000,
        "it has fetched more than its share"
    );
    lab.sh("for n in $(seq 9); do git -C fleet commit -q --allow-empty -m $n; done");
    lab.greet("two");
    device.converge_by(&["write file:/greeting"]);
    lab.serve(&first);
    device.assert_keeps("two", "refused", "does not descend");
    lab.write("token", &"0".repeat(40));
    device.assert_keeps("two", "unreachable", "it rejects the token");

    // Its own webhook tells a server that would not look for an hour, and whose mirror is filled from it.
    let tip = lab.greet("three");
    lab.write("token", "ops:long-password");
    let server = Server::start_with(
        &lab,
        "127.0.0.1:0",
        "--repo http://127.0.0.1:3000/ops/fleet.git --token-file token --poll 1h --mirror",
    );
    server.wait_for_tip(&tip);
    let config = json!({"url": format!("{}/hooks/git", server.url), "content_type": "json", "secret": lab.read("data/hook-secret").trim()});
    let hook = json!({"type": "gitea", "active": true, "events": ["push"], "config": config});
    lab.sh(&format!(
        "curl -sf -u ops:long-password -H 'Content-Type: application/json' -d '{hook}' http://127.0.0.1:3000/api/v1/repos/ops/fleet/hooks"
    ));
    server.wait_for_tip(&lab.greet("four"));
    lab.write("token", "");
    device.set("server", &server.url);
    device.converge();
}
