//! A device's page in Chromium.

use trimtab_tests::{Browser, Lab};

use super::online;

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_one_runs_a_task_reads_a_log_and_finds_a_device_by_a_vital() {
    let lab = Lab::local();
    lab.setting("logs", "\"on-request\"");
    let (_device, server, _agent) = online(
        &lab,
        r#"service.app.command = ["sh", "-c", "echo '<b>served</b>'; exec sleep 600"]
        task.say = { command = ["echo", "<i>said</i>", "$word"], parameters.word = ["one", "two"] }
        vital.queue.command = ["echo", "12"]"#,
    );
    let mut browser = Browser::start();
    browser.visit(&format!("{}/?token={}", server.url, server.token));
    browser.wait_for_text("#live", "Live");
    browser.press("/");
    browser.type_text("queue over 11");
    browser.wait_for_text("table.devices thead", "queue");
    browser.wait_for_text("h1", "1 of 1 device");

    browser.visit(&format!("{}/devices/d", server.url));
    browser.wait_until(
        "document.querySelector('.steps[aria-label^=queue] path')?.getAttribute('d').startsWith('M')",
    );
    browser.value("window.confirm = () => true; document.querySelector('#task-say select').value = 'two'; document.querySelector('#task-say button').click()");
    browser.wait_for_text("#task-say pre", "<i>said</i> two");
    browser.value("document.querySelector('#logs select').value = 'service:app'; document.querySelector('#logs button').click()");
    browser.wait_for_text("#lines", "<b>served</b>");
    assert_eq!(
        browser.value("document.scripts.length"),
        0,
        "a page that refreshed itself would cost the device data"
    );
}
