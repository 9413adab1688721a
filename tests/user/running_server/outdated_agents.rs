//! The dashboard, when a commit is too new for some agents.

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

const MARK: &str = "needs a newer agent";

#[test]
fn a_device_needs_a_newer_agent_only_while_its_own_is_older_than_the_commit_needs() {
    let lab = Lab::local();
    lab.unset("trim_blocks");
    let agents = [("old", "0.1.0"), ("exact", "0.2.0"), ("later", "0.10.0"), ("odd", "nightly")];
    let devices = agents.map(|(id, _)| Impostor::new(&lab, id, ""));
    lab.push();
    let server = Server::start(&lab);
    for (device, (_, agent)) in devices.iter().zip(agents) {
        assert_eq!(device.report(&server, &json!({"agent": agent})), "200");
    }
    assert!(!server.get("/").contains(MARK));

    lab.write("fleet/devices/unheard.toml", "agent.log_level = \"debug\"");
    lab.push();
    let page = eventually(|| server.get("/"), |page| page.contains(MARK));
    let why = "needs agent 0.2.0 or newer, for the setting <code>log_level</code> at devices/unheard.toml:1.";
    assert_has(&page, why);
    assert_has(&page, "<a href=\"/devices?version=agent%3D0.1.0\">1 device with agent 0.1.0</a>");
    assert_has(&server.get("/devices/old"), why);
    for id in ["old", "exact", "later", "odd", "unheard"] {
        // The fleet's page marks it among what needs a person, and in the list.
        let marks = [format!("/?q={id}"), format!("/devices/{id}")]
            .map(|path| server.get(&path).matches(MARK).count());
        assert_eq!(marks, if id == "old" { [2, 1] } else { [0, 0] }, "{id}");
    }

    drop(server);
    let server = Server::start(&lab);
    eventually(|| server.get("/devices/old"), |page| page.contains(MARK));
    assert_eq!(devices[0].report(&server, &json!({"agent": "0.2.0"})), "200");
    assert!(!server.get("/").contains(MARK));
}
