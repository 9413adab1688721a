//! docs/guides/tls.md, followed with the .deb, a real nginx and a certificate that is renewed.

use trimtab_tests::{Device, Lab, assert_has, code_blocks, eventually, hosting::issue, warnings};

use crate::{transports::start_sshd, tutorial::clean_host};

const NAME: &str = "fleet.example.com";
const HOOK: &str = "/etc/letsencrypt/renewal-hooks/deploy/trimtab";

/// With a device `d` that knows the server by [`NAME`], and a first commit.
fn lab() -> Lab {
    let lab = clean_host();
    lab.sh(&format!("dpkg -i packages/*.deb; echo '127.0.0.1 {NAME}' >>/etc/hosts; mkdir -p /etc/trimtab"));
    let device = lab.device("d");
    device.set("server", &format!("https://{NAME}"));
    device.set("ca_file", "/lab/ca.pem");
    lab.setting("heartbeat", "\"2s\"");
    ["poll", "interval"].iter().for_each(|key| lab.setting(key, "\"1h\""));
    lab.greet("one");
    lab
}

/// Does what certbot does, and returns the new certificate's serial number.
fn renew(lab: &Lab) -> String {
    issue(lab, NAME, "20200101000000Z", "20990101000000Z");
    lab.sh(&format!(
        "live=/etc/letsencrypt/live/{NAME}; install -dm700 $live; install -m600 host.pem $live/fullchain.pem; install -m600 host.key $live/privkey.pem
        [ ! -e {HOOK} ] || {HOOK}; openssl x509 -noout -serial <host.pem"
    ))
}

fn install_hook(lab: &Lab, index: usize) {
    lab.write("hook", &code_blocks("docs/guides/tls.md", "sh")[index]);
    lab.sh(&format!("install -D hook {HOOK}"));
}

fn wait_for_certificate(lab: &Lab, serial: &str) {
    let served = || {
        lab.try_sh(&format!("openssl s_client -connect {NAME}:443 </dev/null | openssl x509 -noout -serial"))
            .out
    };
    eventually(served, |served| served == serial);
}

fn start_server(lab: &Lab, flags: &str) {
    lab.write("../etc/trimtab/server.env", &format!("{flags}\nTRIMTAB_TOKEN=word\n"));
    lab.sh("systemctl daemon-reload; systemctl restart trimtab-server");
}

fn metric(lab: &Lab, name: &str) -> String {
    lab.try_sh(&format!("curl -s --cacert ca.pem -H 'Authorization: Bearer word' https://{NAME}/metrics | sed -n 's/^trimtab_{name} //p'")).out
}

/// The device polls once an hour, so only a hint over its stream can bring the commit.
fn assert_is_hinted(lab: &Lab, device: &Device, greeting: &str) {
    eventually(|| metric(lab, "lines"), |lines| lines == "1");
    device.wait_until_well_at(&lab.greet(greeting));
}

/// The status code of a request through the proxy, from that address. The answer goes to the files `headers` and `page`.
fn ask(lab: &Lab, from: &str, path: &str, arguments: &str) -> String {
    lab.sh(&format!(
        "curl -s --cacert ca.pem --interface {from} -D headers -o page -w '%{{http_code}}' {arguments} 'https://{NAME}{path}'"
    ))
}

fn assert_a_session_works_and_ends(lab: &Lab) {
    let browse = |path: &str, arguments: &str| ask(lab, "127.0.0.5", path, arguments);
    let field = |name: &str| {
        lab.sh(&format!("grep -om1 'name=\"{name}\" value=\"[^\"]*' page | sed -n '1s/.*\"//p'"))
    };
    let newcomer = lab.device("new");
    lab.sh("rm fleet/devices/new.toml; install -m600 /var/lib/trimtab-server/join-token join-token");
    newcomer.set("server", &format!("https://{NAME}"));
    newcomer.set("ca_file", "/lab/ca.pem");
    newcomer.set("join_token_file", "/lab/join-token");
    newcomer.once();

    assert_eq!(browse("/sign-in", "-c jar -d token=word"), "303");
    let cookie = lab.sh("grep -i ^set-cookie: headers");
    ["; Secure", "; HttpOnly", "; SameSite=Lax"].iter().for_each(|flag| assert_has(&cookie, flag));
    assert_eq!(browse("/enrolments", "-b jar"), "200");
    assert_has(&lab.read("page"), &format!("--server 'https://{NAME}'"));

    let (csrf, fingerprint) = (field("csrf"), field("fingerprint"));
    let reject = format!("-b jar --data-urlencode 'fingerprint={fingerprint}'");
    assert_eq!(browse("/enrolments/new/reject", &reject), "403");
    assert_eq!(browse("/enrolments/new/reject", &format!("{reject} -d csrf={csrf}")), "303");
    browse("/enrolments", "-b jar");
    assert_has(&lab.read("page"), "No device asks to join.");

    // The jar keeps the cookie, as a thief would.
    assert_eq!(browse("/sign-out", &format!("-b jar -d csrf={csrf}")), "303");
    assert_eq!(browse("/enrolments", "-b jar"), "401");
}

fn assert_clients_are_told_apart(lab: &Lab) {
    let claim = "-H 'X-Forwarded-For: 192.0.2.1'";
    let newest_address = || {
        ask(lab, "127.0.0.5", "/api/v1/audit?limit=1", "-H 'Authorization: Bearer word'");
        serde_json::from_str::<serde_json::Value>(&lab.read("page")).unwrap()["entries"][0]["address"].take()
    };
    assert_eq!(ask(lab, "127.0.0.6", "/sign-in", &format!("{claim} -d token=word")), "303");
    assert_eq!(newest_address(), "127.0.0.6");
    // Past the proxy, from an address that is not trusted.
    lab.sh(&format!("curl -sf --interface 127.0.0.7 {claim} -d token=word http://127.0.0.1:8470/sign-in"));
    assert_eq!(newest_address(), "127.0.0.7");

    let guesses = format!(
        "curl -s --cacert ca.pem --interface 127.0.0.8 -w '\\n%{{http_code}}\\n' -d token=wrong 'https://{NAME}/sign-in?[1-40]'"
    );
    eventually(|| lab.sh(&format!("{guesses} | tail -1")), |code| code == "429");
    assert_eq!(ask(lab, "127.0.0.9", "/sign-in", "-d token=wrong"), "401");
}

#[test]
#[ignore = "needs root"]
fn the_documented_nginx_carries_sessions_and_the_stream_and_takes_up_a_renewal() {
    let lab = lab();
    let (device, first) = (Device::new(&lab, "d"), renew(&lab));
    let site = &code_blocks("docs/guides/tls.md", "nginx")[0];
    let configure = |site: &str| {
        lab.write("../etc/nginx/conf.d/trimtab.conf", site);
        lab.sh("systemctl restart nginx");
    };
    lab.sh("systemctl unmask nginx; rm /etc/nginx/sites-enabled/default");
    configure(site);
    install_hook(&lab, 0);
    start_server(
        &lab,
        &format!(
            "FLAGS=--repo /lab/origin.git --fleet {} --poll 200ms --listen 127.0.0.1:8470 --trusted-proxy 127.0.0.1",
            lab.fleet_id
        ),
    );
    wait_for_certificate(&lab, &first);
    let _agent = device.run();
    assert_is_hinted(&lab, &device, "two");
    wait_for_certificate(&lab, &renew(&lab));
    assert_is_hinted(&lab, &device, "three");
    assert_a_session_works_and_ends(&lab);
    assert_clients_are_told_apart(&lab);

    // As a tunnel that passes no other upgrade.
    configure(
        &site
            .replace("Upgrade $http_upgrade", "Upgrade $only")
            .replace("server {", "map $http_upgrade $only { websocket websocket; }\nserver {"),
    );
    assert_is_hinted(&lab, &device, "four");

    configure(&site.replace("proxy_read_timeout 1h", "proxy_read_timeout 900ms"));
    device.wait_for(|report| warnings(report).contains("keeps being cut"));
    configure(site);
    device.wait_for(|report| warnings(report) == "null");
}

#[test]
#[ignore = "needs root"]
fn the_packaged_server_follows_a_repo_over_ssh_and_takes_up_a_renewal_without_a_restart() {
    let lab = lab();
    lab.key("deploy");
    start_sshd(&lab, "");
    install_hook(&lab, 1);
    let first = renew(&lab);
    lab.write(
        "../etc/systemd/system/trimtab-server.service.d/key.conf",
        "[Service]\nLoadCredential=key:/lab/deploy\n",
    );
    let repo = "ssh://root@localhost:2222/lab/origin.git --ssh-key /run/credentials/trimtab-server.service/key --poll 500ms";
    start_server(
        &lab,
        &code_blocks("docs/guides/tls.md", "text")[0]
            .replace("REPO", repo)
            .replace("FLEET-ID", &lab.fleet_id),
    );
    wait_for_certificate(&lab, &first);
    let (device, invocation) =
        (Device::new(&lab, "d"), || lab.sh("systemctl show -P InvocationID trimtab-server"));
    let (_agent, before) = (device.run(), invocation());
    assert_is_hinted(&lab, &device, "two");
    wait_for_certificate(&lab, &renew(&lab));
    assert_eq!(invocation(), before);

    // Restarts end streams young too, and no proxy is to blame.
    for _ in 0..3 {
        lab.sh("systemctl restart trimtab-server");
        eventually(|| metric(&lab, "lines"), |lines| lines == "1");
    }
    assert_eq!(warnings(&device.wait_until_well_at(&lab.greet("three"))), "null");

    let data = "/var/lib/trimtab-server";
    lab.sh(&format!(
        "trimtab-server backup --data {data} backup.db; {}",
        code_blocks("docs/reference/server.md", "sh")[1]
    ));
    assert_is_hinted(&lab, &device, "four");
}
