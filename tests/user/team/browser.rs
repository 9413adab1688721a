//! The dashboard under a real pointer and keyboard.

use serde_json::json;
use trimtab_tests::{Browser, Impostor, Lab, Server, assert_has};

use super::{ask_to_join, audit, operators::start, report, troubled};

fn open(server: &Server, path: &str) -> Browser {
    let mut browser = Browser::start();
    browser.emulate(1200, 900, "light");
    browser.visit(&format!("{}{path}?token={}", server.url, server.token));
    browser.wait_for_text("#live", "Live");
    browser
}

/// The action of the form that is at that place.
fn action_at((x, y): (f64, f64)) -> String {
    format!("document.elementFromPoint({x}, {y}).closest('form')?.getAttribute('action')")
}

#[test]
#[ignore = "needs Chromium"]
fn clicks_on_hold_only_hold_and_a_resume_under_the_pointer_lifts_no_later_hold() {
    let lab = Lab::local();
    Impostor::new(&lab, "d", "");
    let server = &start(&lab, "");
    let mut browser = open(server, "/");
    let hold = browser.point_at("[action='/rollout/hold'] button");
    browser.click_at(hold);
    browser.click_at(hold);
    browser.wait_for_text("#rollout", "An operator holds it: token");
    assert_eq!(browser.value(&action_at(hold)), "/rollout/hold");
    browser.click_at(hold);

    browser.wait_until("!document.querySelector('[action=\"/rollout/resume\"] button').disabled");
    let resume = browser.point_at("[action='/rollout/resume'] button");
    let bo = server.add_operator("bo --role operator");
    ["resume", "hold"]
        .iter()
        .for_each(|verb| drop(server.ask(&bo, "POST", &format!("/api/v1/rollout/{verb}"))));
    browser.wait_for_text("#rollout", "An operator holds it: bo");
    browser.click_at(resume);
    // If the page has seen the moment in between, it has disabled the button.
    browser.wait_until("notice.innerText.includes('bo has since ordered to hold') || document.querySelector('form:hover button').disabled");
    assert_eq!(server.json("/api/v1/rollout")["state"], "held");
    assert_eq!(
        audit(server)
            .iter()
            .filter(|line| line.starts_with("token done") && line.contains("rollout"))
            .count(),
        1
    );
    assert_eq!(browser.errors, [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_button_keeps_its_place_and_its_devices_under_the_pointer_and_a_reboot_asks_first() {
    let lab = Lab::local();
    let devices = ["a", "b", "c"].map(|id| Impostor::new(&lab, id, ""));
    let server = start(&lab, "");
    let mut fields = troubled();
    fields["gaps"][0]["remedies"] = json!([{"id": "reboot:now", "does": "reboots", "automatic": false}]);
    devices.iter().for_each(|device| report(device, &server, &json!({})));
    report(&devices[0], &server, &fields);
    let (gap, mut browser) = (server.gap("probe:p", 1), open(&server, "/"));
    browser.value("window.confirm = (question) => { window.asked = question; return true }; document.querySelector('#attention details').open = true");
    let (approve, action) =
        (browser.point_at("#attention [action$=approve] button"), format!("/gaps/{gap}/approve"));

    // A worse gap comes in above it, and another device gets its own.
    report(&devices[1], &server, &fields);
    devices[2].report_gaps(&server, &[Impostor::gap("probe:worse", "critical", 0)]);
    browser.wait_for_text("#attention li", "probe:worse");
    browser.wait_for_text(&format!("#gap-{gap}"), "2 devices");
    assert_eq!(browser.value(&action_at(approve)), action);
    browser.click_at(approve);
    browser.wait_for_text("#notice", "it was for 1 device, and would now reach 2 (a, b)");
    assert_has(browser.value("window.asked").as_str().unwrap(), "This reboots 1 device");

    // Both gaps close. The row stays under the pointer, and does nothing.
    devices.iter().for_each(|device| report(device, &server, &json!({})));
    browser.wait_for_text("#attention", "Nothing.");
    assert_eq!(browser.value(&action_at(approve)), action);
    assert_eq!(browser.value("document.querySelector('.gone button').disabled"), true);
    browser.point_at(".brand");
    browser.wait_until(
        "!document.querySelector('.gone') && document.querySelector('main').style.marginTop == '0px'",
    );
    assert!(server.device("a").remedies().is_empty() && browser.errors.is_empty(), "{:?}", browser.errors);
}

#[test]
#[ignore = "needs Chromium"]
fn the_focus_follows_its_device_and_an_open_page_tells_of_a_hanging_server_and_a_removal() {
    let lab = Lab::local();
    let devices = ["a", "b", "c"].map(|id| Impostor::new(&lab, id, ""));
    let server = start(&lab, "");
    devices.iter().for_each(|device| report(device, &server, &json!({})));
    let mut browser = open(&server, "/devices");
    browser.value("document.querySelector('#device-c a').focus()");
    report(&devices[2], &server, &troubled());
    browser.wait_until("document.querySelector('tbody.device').id == 'device-c'");
    browser.press("Enter");
    browser.wait_until("document.querySelector('h1').innerText == 'c' && live.innerText == 'Live'");

    let is_armed = "document.querySelector('#task-say button').disabled == false";
    browser.wait_until(is_armed);
    lab.sh(&format!("kill -STOP {}", server.process.id()));
    browser.wait_for_text("#live", "No answer since");
    assert_eq!(browser.value(is_armed), false);
    lab.sh(&format!("kill -CONT {}", server.process.id()));
    browser.wait_until(is_armed);
    lab.sh("rm fleet/devices/c.toml");
    lab.push();
    browser.wait_for_text("main", "the inventory has no such device");
    browser.wait_for_text("#live", "Live");
}

#[test]
#[ignore = "needs Chromium"]
fn every_page_fits_a_phone_and_gives_times_in_the_readers_zone() {
    let lab = Lab::local();
    let long = "w".repeat(63);
    let device =
        Impostor::new(&lab, &long, &format!("labels = {{ ring = \"canary\", {long} = \"{long}\" }}"));
    lab.role(&format!("file.\"/{long}/{long}\".content = \"x\""));
    let server = start(&lab, "");
    let mut fields = troubled();
    fields["versions"] = json!({&long: long});
    fields["events"] = json!([{"id": "e", "age_seconds": 32_400, "type": "drift", "resource": format!("file:/{long}"), "want": long, "have": long, "repaired": true}]);
    report(&device, &server, &fields);
    ask_to_join(&lab, &server, &"m".repeat(63));
    server.cli(&format!("gap approve {} run:b --all", server.gap("probe:p", 1)));
    server.add_operator(&format!("{long} --role viewer"));
    let tip = lab.greet("two");
    server.wait_for_tip(&tip);

    let mut browser = open(&server, "/");
    browser.emulate(390, 800, "dark");
    browser.call("Emulation.setTimezoneOverride", json!({"timezoneId": "Asia/Kathmandu"}));
    for path in [
        "/".into(),
        "/devices".into(),
        "/enrolments".into(),
        "/activity".into(),
        "/rollouts".into(),
        format!("/rollouts/{tip}"),
        format!("/devices/{long}"),
    ] {
        browser.visit(&format!("{}{path}", server.url));
        browser.wait_until(&format!("location.pathname == '{path}' && live.innerText == 'Live'"));
        let too_wide = "document.querySelectorAll('details').forEach(it => it.open = true);
            [...document.querySelectorAll('html, .card, nav')].filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.outerHTML.slice(0, 200))";
        assert_eq!(browser.value(too_wide), json!([]), "{path}");
    }
    let time =
        server.device(&long).json["events"].as_array().unwrap().last().unwrap()["time"].as_i64().unwrap()
            + 5 * 3600
            + 45 * 60;
    browser.wait_for_text(
        "#timeline",
        &format!("{:02}:{:02}:{:02}", time / 3600 % 24, time / 60 % 60, time % 60),
    );
}
