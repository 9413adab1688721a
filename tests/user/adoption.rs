//! Drafting a role from a running device. Units and packages are in the tests that need root.

use trimtab_tests::{Lab, assert_has};

#[test]
fn a_drafted_role_changes_nothing_holds_no_key_and_repairs_what_it_names() {
    let lab = Lab::local();
    lab.unset("trim_blocks");
    let device = lab.device("d");
    lab.sh(r#"mkdir -p d/root/etc/app/{empty,.git}; cp key d/root/etc/app/tls.key; cd d/root/etc/app
        printf '{{ not a template }}\r\n\377' >main.conf; echo '*' >.gitignore; echo x >.git/config; echo y >README.md
        echo z >'odd "{{ name }}"'; echo run >run; chmod 750 run; chmod 700 empty; ln -s main.conf current; mkfifo pipe"#);
    let adopt = |arguments: &str| device.command(&format!("adopt {arguments}"));
    assert_has(&lab.refused(&adopt("fleet/roles/old --file /etc/nope")), "there is no /etc/nope");
    assert_has(&lab.refused(&adopt("fleet/roles/old --unit ssh")), "leave out --unit");
    assert!(!lab.exists("fleet/roles/old"));

    let said = lab.sh(&adopt("fleet/roles/old --file /etc/app/ --file /etc/app/run"));
    ["tls.key is left out", "pipe is left out", "not everyone may read /etc/app/run", "10 resources"]
        .iter()
        .for_each(|part| assert_has(&said, part));
    assert_has(&lab.refused(&adopt("fleet/roles/old --file /etc/app")), "exists already");
    device.declare("labels.role = \"old\"");
    lab.push();
    assert_eq!(lab.sh("trimtab -C fleet check 2>&1"), "The fleet is valid for 1 device.");
    let before = lab.fingerprint("d/root");
    device.converge_by(&[]);
    assert_eq!(lab.fingerprint("d/root"), before);

    lab.sh("mv d/root/etc/app was; rm was/{tls.key,pipe}");
    device.converge();
    lab.sh("diff -r --no-dereference was d/root/etc/app");
    assert_eq!((lab.mode("d/root/etc/app/run"), lab.mode("d/root/etc/app/empty")), (0o750, 0o700));
}
