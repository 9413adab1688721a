//! The guides that each build one role, followed step by step, and the example fleet on a machine that is like a Pi.

use trimtab_tests::{Device, Lab, Report, assert_has, eventually, fenced_blocks, project};

use crate::{
    containers::{self, IDLE, IMAGE, compose_engine},
    main_job::browse,
    packages::{self, DEB},
    system::start_network_manager,
};

/// The test host has no screen. The real programs would take it a minute to install, and then find none.
const SCREEN: &str = r#"
    program() { mkdir -p p/usr/bin; printf '#!/bin/sh\n%s\n' "$2" >p/usr/bin/$1; chmod +x p/usr/bin/$1; }
    program cage 'shift; exec "$@"'; deb cage 1
    program chromium 'for word; do case $word in --user-data-dir=*) mkdir -p "${word#*=}" || exit;; esac; done; exec sleep 900'; deb chromium 1
    mkdir -p p/usr/lib/systemd/system
    printf '[Service]\nExecStart=/bin/sleep 900\n[Install]\nWantedBy=multi-user.target\n' >p/usr/lib/systemd/system/seatd.service; deb seatd 1
"#;
/// A Pi's boot files, and a kernel that has the I2C module built in, since a test host can load none.
const BOARD: &str = r#"
    mkdir -p /boot/firmware /lib/modules/$(uname -r); echo kernel/drivers/i2c/i2c-dev.ko >/lib/modules/$(uname -r)/modules.builtin
    printf 'dtparam=audio=on\n[cm4]\notg_mode=1\n' >/boot/firmware/config.txt; echo 'console=tty1 rootwait' >/boot/firmware/cmdline.txt
"#;

/// A guide whose files have been put into the fleet. It gives its commands one block at a time.
pub struct Guide(std::vec::IntoIter<String>);

impl Guide {
    pub fn begin(lab: &Lab, name: &str) -> Self {
        lab.push();
        lab.sh("git -C fleet push -qu origin main");
        let mut commands = Vec::new();
        for (language, text) in fenced_blocks(&format!("docs/guides/{name}.md")) {
            match text.split_whitespace().nth(1).filter(|path| path.starts_with("roles/")) {
                Some(path) => lab.write(&format!("fleet/{path}"), &text),
                None => commands.extend((language == "sh").then_some(text)),
            }
        }
        Self(commands.into_iter())
    }

    /// Returns what it has printed, and then the commit.
    #[track_caller]
    pub fn step(&mut self, lab: &Lab) -> (String, String) {
        (lab.sh(&format!("cd fleet; {}", self.0.next().unwrap())), lab.sh("git -C fleet rev-parse HEAD"))
    }
}

fn labelled<'a>(lab: &'a Lab, kind: &str) -> Device<'a> {
    let device = Device::new(lab, "pi");
    device.declare(&format!("labels.kind = \"{kind}\""));
    lab.setting("settle", "\"20s\"");
    device
}

#[test]
#[ignore = "needs root"]
fn the_kiosk_guide_serves_its_page_and_restarts_the_browser_for_a_new_one() {
    let lab = packages::lab_with(SCREEN);
    let (device, mut guide) = (labelled(&lab, "kiosk"), Guide::begin(&lab, "kiosk"));
    guide.step(&lab);
    device.converge();
    assert_eq!(
        lab.sh("findmnt -no FSTYPE /var/cache/kiosk; stat -c %U /var/cache/kiosk/profile"),
        "tmpfs\nkiosk"
    );
    guide.step(&lab);
    device.converge_by(&["write file:/srv/kiosk/index.html", "restart service:browser"]);
    assert_has(&browse(&lab, "http://127.0.0.1:8080/"), "<h1>Closed today</h1>");
}

#[test]
#[ignore = "needs root"]
fn the_sensor_guide_builds_a_venv_and_a_failing_pip_leaves_the_old_release_running() {
    let mut lab = Lab::in_test_host();
    lab.sh(&format!(
        r#"{BOARD} mkdir -p wheels/smbus2-0.5.0.dist-info; cd wheels; touch smbus2.py smbus2-0.5.0.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: smbus2\nVersion: 0.5.0\n' >smbus2-0.5.0.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >smbus2-0.5.0.dist-info/WHEEL
        python3 -m zipfile -c smbus2-0.5.0-py3-none-any.whl smbus2.py smbus2-0.5.0.dist-info
        printf '[global]\nno-index = true\nno-compile = true\nfind-links = /lab/wheels\n' >/etc/pip.conf"#
    ));
    let (device, mut guide) = (labelled(&lab, "sensor"), Guide::begin(&lab, "sensor"));
    let (_, good) = guide.step(&lab);
    device.run_as_unit("");
    lab.wait_for_reboot();
    let device = Device::new(&lab, "pi");
    device.wait_until_well_at(&good);
    assert_has(&lab.sh("cat /run/sensor/latest"), &format!("pi on {}", std::env::consts::ARCH));

    let running = || lab.sh("systemctl show -P MainPID sensor; ls /opt/sensor/releases");
    let before = running();
    guide.step(&lab);
    device.wait_for(|report: &Report| {
        report.reason("sync").contains("smbus2==99") && report.axis("health") == "healthy"
    });
    device.wait_until_well_at(&guide.step(&lab).1);
    eventually(running, |now| *now == before);
}

#[test]
#[ignore = "needs root"]
fn the_compose_guide_passes_a_secret_and_keeps_its_volume_through_an_update() {
    let (engine, lab) = (compose_engine(), containers::lab_with(compose_engine()));
    let (device, mut guide) = (labelled(&lab, "monitor"), Guide::begin(&lab, "compose"));
    let file = "fleet/roles/monitor/compose.yaml";
    let own = lab.read(file).replace("registry.example.com/collector", IMAGE);
    lab.write(file, &own.replace("    restart:", &format!("    command: {IDLE}\n    restart:")));
    let inside = |script: &str| lab.sh(&format!("{engine} exec monitor-collector-1 sh -c '{script}'"));
    guide.step(&lab);
    device.converge();
    inside("echo kept >/data/reading");
    guide.step(&lab);
    device.converge();
    assert_eq!(inside("echo $TOKEN $(cat /tag /data/reading)"), "s3cret-token 2 kept");
}

#[test]
#[ignore = "needs root"]
fn the_guide_from_ansible_configures_nginx() {
    let lab = Lab::in_test_host();
    let (device, mut guide) = (labelled(&lab, "web"), Guide::begin(&lab, "from-ansible"));
    assert_has(&guide.step(&lab).0, "add_header X-Frame-Options");
    device.converge();
    let seen = lab.sh("curl -si 127.0.0.1:8080; echo; id -nG deploy; date +%z -d 2026-01-01; grep ^Storage /etc/systemd/journald.conf");
    ["X-Frame-Options: DENY", "\nPI\n", "www-data", "+0100", "Storage=volatile"]
        .iter()
        .for_each(|part| assert_has(&seen, part));
}

/// With the example's supplier as a signed repo of its own, which has one package.
fn example() -> Lab {
    let lab = packages::lab_with(SCREEN);
    start_network_manager(&lab);
    let copy = format!(
        "cp -r '{}'/fleet-repo-example/* '{}'",
        project().display(),
        lab.folder.join("fleet").display()
    );
    assert!(std::process::Command::new("sh").args(["-c", &copy]).status().unwrap().success());
    lab.sh(&format!(
        r#"{BOARD} {DEB} . /etc/os-release; suite=supplier/dists/$VERSION_CODENAME; index=main/binary-$(dpkg --print-architecture)/Packages
        repo=/lab/supplier; deb t-supplied 1; install -D supplier/Packages $suite/$index
        gpg -q --batch --passphrase '' --quick-gen-key supplier ed25519 sign never; gpg -a --export >fleet/roles/pi/supplier.asc
        cd $suite; printf 'Codename: %s\nComponents: main\nDate: %s\nSHA256:\n %s %s %s\n' $VERSION_CODENAME "$(date -Ru -d yesterday)" $(sha256sum <$index | cut -c-64) $(stat -c %s $index) $index | gpg --clearsign >InRelease
        cd /lab/fleet; sed -i '/^# Every other/,$d' fleet.toml
        printf 'match = {{}}\nvars.supplier = {{ url = "file:/lab/supplier", packages = ["t-supplied"] }}\n' >groups/lab.toml"#
    ));
    lab
}

#[test]
#[ignore = "needs root"]
fn the_examples_kiosk_converges_with_one_reboot() {
    let mut lab = example();
    let device = Device::new(&lab, "pi");
    device.declare(r#"labels = { kind = "kiosk", board = "pi5", site = "berlin", ring = "stable" }"#);
    let commit = lab.push();
    device.run_as_unit("");
    lab.wait_for_reboot();
    let report = Device::new(&lab, "pi").wait_until_well_at(&commit);
    assert_eq!(report.json["warnings"], serde_json::Value::Null);
    assert_eq!(
        lab.sh("cat /boot/firmware/*.txt"),
        "console=tty1 rootwait consoleblank=0 cfg80211.ieee80211_regdom=DE\ndtparam=audio=on\n[cm4]\notg_mode=1\n\
         # BEGIN Trimtab\n[all]\ndisable_splash=1\n[all]\ndtparam=watchdog=on\nusb_max_current_enable=1\n# END Trimtab"
    );
    let system = "hostname; date +%Z -d 2026-01-01; . /etc/default/locale; date +%B -d 2026-03-01; findmnt -no FSTYPE /var/scratch
        nmcli -g 802-11-wireless.ssid connection show trimtab-site; nft list ruleset | grep -c 'policy drop'; cat /etc/t-supplied.conf";
    assert_eq!(lab.sh(system), "pi\nCET\nMärz\ntmpfs\nVisitor Centre\n1\nt-supplied 1");
}

#[test]
#[ignore = "needs root"]
fn the_examples_workflow_tries_a_sensor_on_a_machine_that_is_no_device() {
    let lab = example();
    let workflow =
        std::fs::read_to_string(project().join("fleet-repo-example/.github/workflows/plan.yml")).unwrap();
    let command = workflow.rsplit_once("sudo ").unwrap().1.replace('\n', " ");
    assert_eq!(lab.sh(&format!("cd fleet; {command}")).matches("\npasses ").count(), 4);
    assert_eq!(
        lab.sh("ls /opt /var/scratch /etc/apt/sources.list.d 2>&1 | xargs || :").matches("sensor").count(),
        0
    );
}

#[test]
#[ignore = "needs root"]
fn the_guide_to_trying_goes_over_real_ssh_and_sudo_and_back() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.role("file.\"/etc/greeting\".content = \"signed\"");
    let mut guide = Guide::begin(&lab, "try");
    let commit = lab.sh("git -C fleet rev-parse HEAD");
    lab.key("login");
    lab.sh(r#"mkdir -p /etc/trimtab /root/.ssh; sed 's|"\.\./|"/lab/|; s|"state"|"/lab/pi/state"|' pi/agent.toml >/etc/trimtab/agent.toml
        useradd -mp '*' me; echo 'me ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/me; install -Do me login.pub /home/me/.ssh/authorized_keys
        printf 'Host bench\nHostName localhost\nUser me\nIdentityFile /lab/login\nStrictHostKeyChecking no\n' >/root/.ssh/config
        systemctl -q unmask ssh; systemctl start ssh"#);
    device.run_as_unit("");
    device.wait_until_well_at(&commit);

    lab.role("file.\"/etc/greeting\".content = \"it's a try\"\nservice.new.command = [\"sleep\", \"900\"]\ngroup.new = {}");
    assert_has(&guide.step(&lab).0, "It goes back in 30 min");
    let look = "cat /etc/greeting; echo; systemctl is-active new || :; grep -c ^new: /etc/group || :";
    assert_eq!(lab.sh(look), "it's a try\nactive\n1");
    guide.step(&lab);
    assert_eq!(lab.sh(look), "signed\ninactive\n0");
    assert_eq!(guide.step(&lab).0.matches("\npasses ").count(), 4);
    device.wait_until_well_at(&commit);
}
