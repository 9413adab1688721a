//! A device whose link needs a firewall, a service, its user, a package and a password, with `state_dir` on a small card.

use std::{process::Command, time::Duration};

use trimtab_tests::{Device, Dice, Lab, hosting::serve_https_across_boots};

use crate::{
    harms,
    run::{Outcome, Run, Site, Step, commit_aside},
};

/// The link is a path that is there while this runs, and while the access point takes the password that it has read.
const UPLINK: &str = r#"read -r word </etc/wifi.conf
exec 3<> <(:)
while :; do
  read -r accepted </lab/accepted
  if [[ " $accepted " == *" $word "* && -x /usr/bin/modem && ! -e /lab/outage ]]; then
    [ -L /run/uplink/repo ] || ln -s /lab/origin.git /run/uplink/repo
  else
    [ ! -L /run/uplink/repo ] || rm /run/uplink/repo
  fi
  read -rt 0.3 -u 3
done"#;

const IMAGE: &str = r#"
useradd -r uplink; chmod 755 /lab; echo word-0 | tee accepted >/etc/wifi.conf; echo "the device's own" >/etc/taken
ln -s /run/uplink/repo uplink.git
mkdir -p m/DEBIAN m/usr/bin; cp /bin/true m/usr/bin/modem
printf 'Package: t-modem\nVersion: 1\nArchitecture: all\nMaintainer: T <t@example.com>\nDescription: t\n' >m/DEBIAN/control
dpkg-deb -Znone -b m modem.deb; dpkg -i modem.deb; rm -f modem.deb /etc/apt/sources.list.d/*; : >/etc/apt/sources.list
cat >mount-card <<'END'
mknod /dev/loop-control c 10 237; for n in $(seq 0 63); do mknod /dev/loop$n b 7 $n; done
until mount -o loop /var/lib/containers/card /srv; do sleep 0.2; done
END
install='[Install]\nWantedBy=multi-user.target\n'
printf "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=sh /lab/mount-card\n$install" >/usr/lib/systemd/system/card.service
printf "[Service]\nUser=uplink\nRuntimeDirectory=uplink\nExecStart=bash /lab/uplink\n$install" >/usr/lib/systemd/system/uplink.service
systemctl -q enable --now card uplink nftables
"#;

const SITE: Site = Site {
    boot: Lab::try_reboot,
    state_dir: "/srv/state",
    log: "journalctl -q -o short-monotonic --no-hostname -u trimtab-agent",
    originals: "cat /etc/{taken,nftables.conf,hosts,hostname} /lab/token /lab/pi/agent.toml /usr/lib/systemd/system/uplink.service | sha256sum",
};

fn set_up() -> Lab {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    serve_https_across_boots(&lab, &device);
    lab.write("uplink", UPLINK);
    // The test host has no mkfs, and this folder of it is no overlay.
    lab.sh("truncate -s 96M /var/lib/containers/card; mkdir card; mv pi/state card");
    let mut format = Command::new("mkfs.ext4");
    format.args(["-qF", "-m", "0", "-d", "card", "../var/lib/containers/card"]).current_dir(&lab.folder);
    assert!(format.status().unwrap().success());
    lab.sh(IMAGE);
    device.set("repo", "https://localhost:8443/uplink.git");
    device.set("state_dir", "/srv/state");
    for (key, value) in [("settle", "2s"), ("confirm", "5s"), ("poll", "1s"), ("interval", "2s")] {
        lab.setting(key, &format!("\"{value}\""));
    }
    lab.setting("budget", "{ per = \"10s\" }");
    lab
}

fn commit(lab: &Lab, role: &str, password: u64) -> String {
    lab.role(role);
    lab.sh(&format!(
        "grep -qsx {password} password || echo word-{password} | trimtab -C fleet secret set wifi >&2; echo {password} >password"
    ));
    commit_aside(lab)
}

fn fault(dice: &mut Dice, password: u64, since: &[String]) -> (&'static str, Step) {
    let script = |text: &str| Step::Script(text.into());
    match dice.below(8) {
        0..=2 => ("a power cut", Step::PowerCut),
        3 | 4 => ("a kill", script("systemctl kill -s KILL trimtab-agent || :")),
        5 => ("an outage", script("touch outage")),
        // A password that the device has never had would strand it, whatever the agent does.
        _ => {
            let has_it = format!("grep -qsE '{}' /srv/state/applied/in-force.json", since.join("|"));
            (
                "the access point takes only the newest password",
                script(&format!("! {has_it} || echo word-{password} >accepted")),
            )
        }
    }
}

pub fn run(seed: u64) -> Outcome {
    let (mut dice, lab) = (Dice::new(seed), set_up());
    let (mut story, mut steps, mut password) = (vec![format!("seed {seed}")], Vec::new(), 0);
    harms::FILES.iter().for_each(|(path, text)| lab.write(&format!("fleet/{path}"), text));
    lab.push();
    let good = format!("{}\n{}", harms::GOOD, harms::UPLINK);
    let first = commit(&lab, &good, 0);
    // The commits that have the newest password.
    let mut since = vec![first.clone()];
    for _ in 0..1 + dice.below(2) {
        for _ in 0..dice.pick(&[1, 1, 1, 3]) {
            if dice.below(4) == 0 {
                (password, since) = (password + 1, Vec::new());
                let accept = Step::Script(format!("sed -i 's/$/ word-{password}/' accepted"));
                steps.extend((dice.below(2) == 0).then_some(accept));
            }
            let role = harms::role(&mut dice);
            let id = commit(&lab, &role, password);
            story.push(format!("{id} has word-{password}:\n{role}"));
            since.push(id.clone());
            steps.extend([Step::Push(id), Step::Wait(Duration::from_millis(dice.below(1500)))]);
        }
        for _ in 0..dice.below(3) {
            let longest = dice.pick(&[2_000, 12_000]);
            let (name, fault) = fault(&mut dice, password, &since);
            story.push(name.into());
            steps.extend([Step::Wait(Duration::from_millis(dice.below(longest))), fault]);
        }
        steps.extend([
            Step::Wait(Duration::from_millis(dice.below(10_000))),
            Step::Script("rm -f outage".into()),
        ]);
    }
    let fixes: Vec<_> =
        (0..=password).map(|word| commit(&lab, &format!("{good}\ndir.\"/mended\" = {{}}"), word)).collect();

    let originals = lab.sh(SITE.originals);
    lab.serve(&first);
    Device::new(&lab, "pi").run_as_unit("RestartSec=1\n[Unit]\nAfter=card.service");
    let mut run = Run { site: SITE, lab, story };
    run.converge(&first);
    steps.iter().for_each(|step| run.take(step));

    let accepted: usize = run.sh("grep -o '[0-9]*$' accepted").parse().unwrap();
    run.end(&fixes[accepted], &originals)
}
