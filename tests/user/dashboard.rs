use serde_json::json;
use trimtab_tests::{Browser, Impostor, Lab, Server};

const ROWS: &str = "[...document.querySelectorAll('tbody.device td > a')].map(link => link.innerText).join()";

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_one_signs_in_filters_opens_a_device_and_sees_it_change_by_keyboard_alone() {
    let lab = Lab::local();
    let (kiosk, hostile) = (lab.device("kiosk"), Impostor::new(&lab, "hostile", "labels.site = \"oslo\""));
    kiosk.declare("labels = { site = \"berlin\", ring = \"canary\" }");
    lab.waves(&[("canary", "1h")]);
    lab.greet("one");
    let server = Server::start(&lab);
    kiosk.set("server", &server.url);
    kiosk.converge();
    let trick = "<img src=x onerror=\"document.title='owned'\"></td></table>";
    let fields = json!({"health": "degraded", "reasons": {"health": trick}, "versions": {trick: trick}, "logs": {trick: [trick]}, "agent": trick});
    hostile.report(&server, &fields);

    // The page that was asked for comes after the sign-in.
    let mut browser = Browser::start();
    browser.visit(&format!("{}/?status=failing", server.url));
    for (token, heading) in [("wrong", "not one of the server's tokens"), (&server.token, "1 of 2 devices")] {
        browser.wait_until("document.activeElement.id == 'token'");
        browser.type_text(token);
        browser.press("Enter");
        browser.wait_for_text("main", heading);
    }
    browser.wait_for_text("#attention", trick);
    assert_eq!(browser.value(ROWS), "hostile");

    browser.visit(&server.url);
    browser.wait_for_text("#live", "Live");
    assert_eq!(browser.value(ROWS), "hostile,kiosk");
    browser.press("/");
    browser.type_text("site=berlin");
    browser.wait_until(&format!(
        "{ROWS} == 'kiosk' && location.search == '?q=site%3Dberlin' && document.activeElement.id == 'q'"
    ));
    browser.call("Page.reload", json!({}));
    browser.wait_until(&format!("{ROWS} == 'kiosk' && q.value == 'site=berlin' && document.activeElement.id != 'q' && live.innerText == 'Live'"));
    let reached = (0..60).find(|_| {
        browser.press("Tab");
        browser.value("document.activeElement.matches('tbody.device td > a')") == true
    });
    assert!(reached.is_some(), "the keyboard does not reach the list");
    browser.press("Enter");
    browser.wait_for_text("h1", "kiosk");

    browser.value("window.mark = 1");
    lab.sh("echo scribble >kiosk/root/greeting");
    kiosk.converge();
    browser.wait_for_text("main", "other content");
    assert_eq!(browser.value("window.mark"), 1, "the page was loaded again");

    let mut backgrounds = Vec::new();
    for (path, scheme) in [("/devices/hostile", "dark"), ("/", "light")] {
        browser.emulate(360, 700, scheme);
        browser.visit(&format!("{}{path}", server.url));
        browser.wait_for_text("main", trick);
        assert_eq!(
            browser.value("[document.documentElement.scrollWidth <= 360, document.images.length]"),
            json!([true, 0]),
            "{path}"
        );
        backgrounds.push(browser.value("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    browser.value("document.querySelector('[action=\"/rollout/hold\"] button').click()");
    browser.wait_for_text("#rollout", "An operator holds it");

    let url = server.url.clone();
    drop(server);
    browser.wait_for_text("#live", "No answer since");
    assert!(
        browser.requests.iter().all(|request| request.starts_with(&url) || request.starts_with("data:")),
        "{:?}",
        browser.requests
    );
    assert_eq!(browser.errors, [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_a_remedy_is_approved_for_the_devices_that_the_filter_shows_and_is_withdrawn() {
    let lab = Lab::local();
    let devices =
        ["oslo", "rome"].map(|site| Impostor::new(&lab, site, &format!("labels.site = \"{site}\"")));
    lab.greet("one");
    let server = Server::start(&lab);
    devices.iter().for_each(|device| device.report_gaps(&server, &[Impostor::gap("probe:p", "high", 0)]));
    let mut browser = Browser::start();
    browser.emulate(360, 700, "light");
    browser.visit(&format!("{}/?label=site=oslo&token={}", server.url, server.token));
    browser.wait_for_text("#attention", "high severity +50");
    browser.value("document.querySelector('#attention details').open = true; document.querySelector('[data-key=\"run:b\"] button').focus()");
    assert_eq!(browser.value("document.documentElement.scrollWidth <= 360"), true);
    browser.press("Enter");
    browser.wait_for_text("#attention", "run:b on 1 device");
    assert_eq!(["oslo", "rome"].map(|id| server.device(id).remedies()), [vec!["approved run:b"], vec![]]);

    browser.visit(&format!("{}/devices/oslo", server.url));
    browser.wait_for_text("#gaps", "Withdraw");
    browser.value("document.querySelector('[action$=withdraw] button').click()");
    browser.wait_for_text("#gaps", "withdrawn");
    assert_eq!(browser.errors, [""; 0]);
}
