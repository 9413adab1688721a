//! Single sign-on, in a browser and with a real provider.

use std::net::TcpListener;

use serde_json::json;
use trimtab_tests::{Browser, Impostor, Lab, Process, Server, assert_has, eventually, project};

use super::audit;

/// With characters that must be escaped on the way to the provider.
const SECRET: &str = "pass:word+100%";
const ROLES: &str = "--oidc-role viewer:staff --oidc-role operator,site=oslo:oslo --oidc-role admin:it";

/// Where a provider and a server will listen. To a browser, they are two sites.
struct Sites<'a> {
    lab: &'a Lab,
    issuer: String,
    public: String,
}

/// Nothing else uses these hosts, so the port stays free.
fn free_address(host: &str) -> String {
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

impl<'a> Sites<'a> {
    /// Each test has a `network` of its own.
    fn new(lab: &'a Lab, network: u8) -> Self {
        let [provider, server] = [1, 2].map(|host| format!("127.77.{network}.{host}"));
        let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        lab.sh(&format!(
            "{make} -keyout ca.key -out ca.pem -subj /CN=ca 2>&1
            {make} -keyout provider.key -out provider.pem -subj /CN=provider -CA ca.pem -CAkey ca.key \
              -addext subjectAltName=IP:{provider} -addext basicConstraints=CA:FALSE 2>&1"
        ));
        let people = json!({
            "ana": {"email": "ana@example.com", "email_verified": true, "groups": ["staff", "oslo"]},
            "ana@example.com": {"email": "ana@example.com", "email_verified": false, "groups": ["staff"]},
            "bo": {"email": "bo@example.com", "email_verified": true, "groups": ["sales"]},
        });
        lab.write("people.json", &people.to_string());
        lab.write("secret", &format!("{SECRET}\n"));
        for site in ["oslo", "rome"] {
            Impostor::new(lab, &format!("in-{site}"), &format!("labels.site = \"{site}\""));
        }
        lab.push();
        Self { lab, issuer: format!("https://{}", free_address(&provider)), public: free_address(&server) }
    }

    fn provider(&self) -> Process {
        let folder = project().join("tests/tools/provider");
        assert!(
            folder.join("node_modules/oidc-provider").exists(),
            "the provider is missing, so single sign-on is NOT TESTED: run `npm ci --prefix tests/tools/provider`"
        );
        let Self { lab, issuer, public } = self;
        let command =
            format!("node {}/provider.js {issuer} http://{public}/sign-in/callback", folder.display());
        let process = lab.spawn(&command, "provider.log");
        eventually(|| lab.read("provider.log"), |log| log.contains("listening"));
        process
    }

    fn server(&self, data: &str, address: &str) -> Server<'a> {
        let Self { lab, issuer, public } = self;
        let flags = format!(
            "--repo origin.git --poll 200ms --ca-file ca.pem --oidc-issuer {issuer} --oidc-client-id trimtab \
            --oidc-secret-file secret --oidc-public-url http://{public} --oidc-scope groups {ROLES}"
        );
        Server::start_in(lab, data, address, &flags)
    }
}

fn browser() -> Browser {
    let mut browser = Browser::start();
    browser.call("Security.setIgnoreCertificateErrors", json!({"ignore": true}));
    browser
}

fn click(browser: &mut Browser, selector: &str) {
    let place = browser.point_at(selector);
    browser.click_at(place);
}

fn log_in_at_provider(browser: &mut Browser, login: &str) {
    click(browser, "#login");
    browser.type_text(login);
    browser.press("Enter");
}

/// As a browser that neither site knows.
fn sign_in(browser: &mut Browser, url: &str, login: &str) {
    browser.visit("about:blank");
    browser.call("Network.clearBrowserCookies", json!({}));
    browser.visit(url);
    click(browser, "#sso");
    log_in_at_provider(browser, login);
}

#[test]
#[ignore = "needs Chromium, and the provider from npm"]
fn groups_decide_who_gets_in_and_a_token_works_while_the_provider_is_down() {
    let lab = Lab::local();
    let sites = Sites::new(&lab, 1);
    let server = sites.server("data", &sites.public);
    assert_eq!(server.code("/sign-in/sso", ""), "503");
    assert_has(&lab.read("page"), "single sign-on does not work now, but a token does");
    server.sign_in(&server.token, "jar");

    let (provider, mut browser) = (sites.provider(), browser());
    eventually(|| server.code("/sign-in/sso", ""), |code| code == "303");
    let page = format!("{}/devices?q=in-&from=0", server.url);
    sign_in(&mut browser, &page, "ana");
    browser.wait_for_text(".who", "sso:ana@example.com");
    assert_eq!(browser.value("location.href"), page);
    // She is a viewer of everything too, which does not make her an operator of everything.
    browser.wait_for_text("header .pill", "operator");
    browser.wait_for_text("main", "in-oslo");
    assert_eq!(browser.value("document.body.innerText.includes('in-rome')"), false);

    drop(provider);
    browser.visit(&server.url);
    browser.wait_until("location.pathname == '/' && document.querySelector('.who') != null");
    eventually(|| server.code("/sign-in/sso", ""), |code| code == "503");
    server.sign_in(&server.token, "jar");

    // It comes back with another key. This account has claimed Ana's address, and has it as its subject too.
    let _provider = sites.provider();
    eventually(|| server.code("/sign-in/sso", ""), |code| code == "303");
    sign_in(&mut browser, &page, "ana@example.com");
    browser.wait_for_text(".who", "sso:ana%40example.com");
    server.cli("operator remove sso:ana%40example.com");
    browser.visit(&server.url);
    browser.wait_for_text("h1", "Sign in");

    sign_in(&mut browser, &page, "bo");
    browser.wait_for_text(".banner", "none of the groups of sso:bo@example.com has a role here (sales)");
    sign_in(&mut browser, &page, "nobody");
    browser.wait_for_text(".banner", "the provider has not signed you in (access_denied)");
    let mut lines = audit(&server);
    lines.retain(|line| line.contains("single sign-on"));
    let expected =
        ["sso:ana@example.com done", "sso:ana%40example.com done", "unknown refused", "unknown refused"];
    assert_eq!(lines, expected.map(|start| format!("{start} sign in with single sign-on")));
    assert!(!lab.read("server.log").contains(SECRET));
    assert_eq!(browser.errors, [""; 0]);
}

#[test]
#[ignore = "needs the provider from npm"]
fn an_answer_counts_once_and_only_in_the_browser_that_asked_at_whichever_server() {
    let lab = Lab::local();
    let sites = Sites::new(&lab, 2);
    let (_provider, server) = (sites.provider(), sites.server("data", &sites.public));
    // On PostgreSQL another server begins the sign-in. Its port differs, which cookies do not care about.
    let other = lab.postgres().map(|_| sites.server("other", "127.77.2.2:0"));
    let first = other.as_ref().unwrap_or(&server);
    let follow = |jar: &str, url: &str| {
        lab.sh(&format!("curl -s --cacert ca.pem -b {jar} -c {jar} -o page -w '%{{redirect_url}}' '{url}'"))
    };
    let answer = |jar: &str| {
        let form = follow(jar, &follow(jar, &format!("{}/sign-in/sso?then=//elsewhere.invalid", first.url)));
        let callback = follow(jar, &follow(jar, &format!("{form}?login=ana")));
        callback.strip_prefix(&server.url).expect(&callback).to_owned()
    };
    let state =
        |path: &str| path.split(['?', '&']).find(|pair| pair.starts_with("state=")).unwrap().to_owned();
    let (mine, theirs) = (answer("mine"), answer("theirs"));

    lab.sh(r"sed -E 's/-sso\t[0-9]+/-sso\t9999999999/' mine >altered");
    for cookies in ["", "-b theirs", "-b altered"] {
        assert_eq!(server.code(&mine, cookies), "401", "{cookies}");
        assert_has(&lab.read("page"), "not the last one that this browser began");
    }
    // With the right state, another's code still lacks its verifier.
    assert_eq!(server.code(&theirs.replace(&state(&theirs), &state(&mine)), "-b mine"), "401");
    assert_has(&lab.read("page"), "does not accept this sign-in's code");

    lab.sh("cp mine copy");
    assert_eq!(follow("mine", &format!("{}{mine}", server.url)), format!("{}/", server.url));
    assert_eq!([server.code("/", "-b mine"), first.code("/", "-b mine")], ["200", "200"]);
    assert_eq!([server.code(&mine, "-b mine"), server.code(&mine, "-b copy")], ["401", "401"]);
}

#[test]
fn wrong_flags_are_refused_with_their_fix_and_without_any_there_is_no_button() {
    let lab = Lab::local();
    lab.push();
    let serve = format!(
        "trimtab-server serve --repo origin.git --fleet {} --listen 127.0.0.1:0 --data data",
        lab.fleet_id
    );
    let good = "--oidc-issuer https://127.0.0.1 --oidc-client-id c --oidc-public-url https://fleet.invalid --oidc-role admin:it";
    for (from, to, complaint) in [
        ("https://127.0.0.1", "http://id.invalid", "http is only for loopback"),
        ("fleet.invalid", "fleet.invalid/trimtab", "without a path"),
        ("--oidc-role admin:it", "", "--oidc-role"),
        ("admin:it", "it=admin", "write ROLE:GROUP"),
        ("admin:it", "admin:it --oidc-secret-file absent", "cannot read --oidc-secret-file absent"),
        ("admin:it", "admin:it --trusted-proxy nginx", "write an IP address"),
    ] {
        assert_has(&lab.try_sh(&format!("timeout 60 {serve} {}", good.replace(from, to))).err, complaint);
    }
    let server = Server::start(&lab);
    assert!(!server.get("/sign-in").contains("single sign-on"));
    assert_eq!([server.code("/sign-in/sso", ""), server.code("/sign-in/callback", "")], ["404", "404"]);
}
