//! Users whose steps fail, and users that depend on each other.

use trimtab_tests::{Device, Lab, assert_has, eventually};

#[test]
#[ignore = "needs root"]
fn a_key_and_a_group_are_revoked_although_the_uid_cannot_change() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let [kept, revoked] = ["kept", "revoked"].map(|name| {
        lab.key(name);
        lab.read(&format!("{name}.pub")).trim().to_owned()
    });
    lab.role(&format!(
        "user.ann = {{ uid = 1500, groups = [\"sudo\"], ssh_keys = {:?} }}",
        [&kept, &revoked]
    ));
    lab.push();
    device.converge();
    lab.sh("systemd-run -q -u busy --uid ann sleep 900");
    eventually(|| lab.try_sh("pgrep -u ann -x sleep").code, |code| *code == 0);

    lab.role(&format!("user.ann = {{ uid = 1600, shell = \"/bin/sh\", groups = [\"video\"], password = \"!\", ssh_keys = {:?} }}", [&kept]));
    lab.push();
    let report = device.once();
    assert_has(report.reason("sync"), "user:ann: cannot modify");
    assert_eq!(report.actions()[..2], ["write file:/home/ann/.ssh/authorized_keys", "leave user:ann"]);
    let look = "echo $(id -u ann; id -nG ann; getent passwd ann | cut -d: -f7; getent shadow ann | cut -d: -f2; grep -o '[a-z]*$' ~ann/.ssh/authorized_keys | grep -v rimtab || :)";
    assert_eq!(lab.sh(look), "1500 ann video /bin/sh ! kept");

    lab.role("user.ann.state = \"absent\"");
    lab.push();
    let expiry = || lab.sh("getent shadow ann | cut -d: -f8");
    assert_has(device.once().reason("sync"), "the account is expired, so nobody can log in");
    assert_eq!((lab.sh(look), expiry()), ("1500 ann video /bin/sh !".into(), "1".into()));
    lab.role("user.ann.groups = [\"video\"]");
    lab.push();
    device.converge_by(&["readmit user:ann"]);
    assert_eq!(expiry(), "");

    lab.role("user.ann.state = \"absent\"");
    lab.push();
    lab.sh("systemctl stop busy");
    device.converge();
    assert_ne!(lab.try_sh("id ann").code, 0);
}

#[test]
#[ignore = "needs root"]
fn the_order_of_users_changes_neither_their_ids_nor_their_groups() {
    let mut users = [
        "a.groups = [\"b\", \"d\"]",
        "b.groups = [\"a\"]",
        "c.uid = 1000",
        "d.system = true",
        "heir.uid = 1700",
        "old.state = \"absent\"",
    ];
    for _ in 0..2 {
        let lab = Lab::in_test_host();
        let device = Device::new(&lab, "pi");
        lab.sh("useradd -u 1700 old");
        lab.role(&format!("[user]\n{}", users.join("\n")));
        lab.push();
        let report = device.converge();
        assert!(!report.actions().concat().contains("failed"), "{report:#?}");
        assert_eq!(
            lab.sh("for name in a b c heir; do echo $(id -u $name; id -g $name; id -nG $name | xargs -n1 | sort); done; id -gn d"),
            "1001 1001 a b d\n1002 1002 a b\n1000 1000 c\n1700 1700 heir\nd"
        );
        users.reverse();
    }
}

#[test]
#[ignore = "needs root"]
fn an_account_comes_back_from_a_rollback_with_its_name_its_expiry_and_its_subordinate_ids() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.sh("useradd -m gone; useradd -m -c 'Z, Room 1' -e 2031-01-01 z; useradd -m a; chage -M 30 z; userdel gone");
    let look = || lab.sh("grep -h '^[az]:' /etc/{passwd,shadow,subuid,subgid} | sort");
    let before = look();
    lab.role("dir.\"/srv\" = {}");
    lab.push();
    device.converge();
    lab.role("user.a.state = \"absent\"\nuser.z.state = \"absent\"\nservice.bad = { command = [\"false\"], after = [\"user:a\", \"user:z\"] }");
    lab.push();
    assert_eq!((device.once().axis("sync"), look()), ("rolled-back", before));
}
