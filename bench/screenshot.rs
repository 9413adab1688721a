//! Makes docs/dashboard.png, of a simulated fleet whose model is a script. It leaves a picture of every page in target/tmp.
//! With `DEVICES` set, it makes only those, of a fleet of that size.

use serde_json::{Value, json};
use trimtab_fleet::{Fleet, Tree};
use trimtab_tests::{Behaviour, Browser, Door, GitHost, Lab, Member, Server, Wire, eventually, project};

const DEVICES: usize = 240;

fn ring(number: usize) -> &'static str {
    match number {
        _ if number.is_multiple_of(40) => "canary",
        _ if number % 4 == 1 => "early",
        _ => "stable",
    }
}

/// What a device that has that version reports.
fn release(lab: &Lab, version: &str, trailer: &str) -> Value {
    lab.role(&format!("file.\"/version\".content = \"{version}\""));
    let commit = lab.sh(&format!(
        "cd fleet; git add -A; git commit -qm 'Update the player to {version}' -m '{trailer}'; git push -q origin main; git rev-parse main"
    ));
    let files = ["fleet.toml", "devices/all.csv", "roles/main/role.toml"]
        .map(|path| (path, lab.read(&format!("fleet/{path}"))));
    let fleet =
        Fleet::read(files.iter().map(|(path, text)| (*path, text.as_bytes())).collect::<Tree>()).unwrap();
    json!({"commit": commit, "digest": fleet.render("pi-000000").unwrap().digest, "version": version})
}

fn gap(number: usize) -> Option<Value> {
    let remedies =
        [("run:reset-usb", "runs `usbreset printer`"), ("reboot:last-resort", "reboots the device")];
    let remedies = remedies.map(|(id, does)| json!({"id": id, "does": does, "automatic": false}));
    let (resource, rest, severity, remedies) = match number {
        _ if number % 48 == 14 => {
            ("probe:printer", "cannot connect to 127.0.0.1:9100", "high", &remedies[..])
        }
        75 | 183 => ("file:/etc/resolv.conf", "keeps being changed by another program", "low", &[][..]),
        _ => return None,
    };
    Some(json!({
        "resource": resource, "reason": format!("{resource} {rest}"), "severity": severity, "escalated": true,
        "age_seconds": 1500, "failed_repairs": if number.is_multiple_of(2) { 3 } else { 10 }, "remedies": remedies,
    }))
}

fn report(member: &mut Member, wire: &mut Wire, number: usize, release: &Value) {
    let chromium = if number.is_multiple_of(9) { "119.0" } else { "120.0" };
    let mut status = json!({
        "commit": release["commit"], "source": "current", "sync": "synced", "health": "healthy",
        "versions": {"app:player": release["version"], "package:chromium": chromium},
    });
    if let Some(gap) = gap(number) {
        status["health"] = if gap["severity"] == "high" { "degraded" } else { "healthy" }.into();
        (status["sync"], status["reasons"], status["gaps"]) =
            ("escalated".into(), json!({"sync": gap["reason"]}), json!([gap]));
    }
    let drift = json!({
        "id": "drift", "age_seconds": number.pow(2) * 97 % 172_799, "type": "drift",
        "resource": "file:/etc/motd", "want": "mode 0644", "have": "mode 0600", "repaired": true,
    });
    let rest = json!({"digest": release["digest"], "heartbeat_seconds": if number % 96 == 22 { 0 } else { 600 }, "events": [drift]});
    let [status, rest] =
        [status, rest].map(|fields| fields.to_string()).map(|text| text[1..text.len() - 1].to_owned());
    member.report(wire, &status, &rest).unwrap();
}

fn main() {
    let lab = Lab::local();
    let other_size = std::env::var("DEVICES").ok().map(|count| count.parse().unwrap());
    let mut members = Member::enrol_all(&lab, other_size.unwrap_or(DEVICES));
    let inventory = lab.read("fleet/devices/all.csv");
    let rows = inventory
        .lines()
        .skip(1)
        .enumerate()
        .map(|(number, row)| row.replace("canary", "stable").replace("stable", ring(number)) + "\n");
    lab.write("fleet/devices/all.csv", &format!("id,site,ring,key\n{}", rows.collect::<String>()));
    lab.waves(&[("canary", "1s"), ("early", "30m")]);
    lab.sh("sed -i 's/^name = .*/name = \"visitor-centres\"/' fleet/fleet.toml");
    let old = release(&lab, "1.4.2", "Trimtab-Waves: skip");

    let model = GitHost::start(&lab);
    let answer = json!({"remedy": "run:reset-usb", "reason": "Restarts have not helped, and the printer has left the USB bus."});
    model.behave(Behaviour::InTurn(vec![(
        200,
        "",
        json!({"choices": [{"message": {"content": answer.to_string()}}]}).to_string(),
    )]));
    let flags = format!(
        "--repo origin.git --poll 200ms --adviser-url http://{} --adviser-model example",
        model.address
    );
    let server = Server::start_with(&lab, "127.0.0.1:0", &flags);
    let door = Door::of(&lab, &server);
    let mut report_all = |release: &Value, chosen: fn(usize) -> bool| {
        let mut wire = door.connect().unwrap();
        members
            .iter_mut()
            .enumerate()
            .filter(|(number, _)| chosen(*number))
            .for_each(|(number, member)| report(member, &mut wire, number, release))
    };
    report_all(&old, |_| true);
    let new = release(&lab, "1.5.0", "");
    server.wait_for_tip(new["commit"].as_str().unwrap());
    // The canaries soak from one report to the next.
    let soak = || {
        report_all(&new, |number| ring(number) == "canary");
        server.json("/api/v1/rollout")
    };
    eventually(soak, |rollout| rollout["waves"][1]["commit"] == new["commit"]);
    report_all(&new, |number| ring(number) == "early" && number < 190);
    server.wait_for_gaps(|gaps| gaps[0]["advice"].is_object());
    server.wait_for("pi-000022", |seen| seen.axis("link") == "offline");

    let mut browser = Browser::start();
    let mut take = |path: &str, (width, height, scheme), file: &str| {
        browser.emulate(width, height, scheme);
        browser.visit(&format!("{}{path}?token={}", server.url, server.token));
        browser.wait_for_text("#live", "Live");
        std::fs::write(project().join(file), browser.screenshot()).unwrap();
    };
    if other_size.is_none() {
        take("/", (1280, 1220, "light"), "docs/dashboard.png");
    }
    let gap = server.json("/api/v1/gaps")["gaps"][0]["id"].take();
    server.cli(&format!("gap approve {} --device pi-000014", gap.as_str().unwrap()));
    let plan = format!("/rollouts/{}", new["commit"].as_str().unwrap());
    for (index, path) in
        ["/", "/devices", "/devices/pi-000014", "/rollouts", &plan, "/enrolments", "/activity"]
            .into_iter()
            .enumerate()
    {
        for (width, scheme) in [(1280, "light"), (1280, "dark"), (390, "light")] {
            take(path, (width, 1400, scheme), &format!("target/tmp/page-{index}-{width}-{scheme}.png"));
        }
    }
    println!("{}", server.cli("gap list"));
}
