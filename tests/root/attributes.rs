//! What only root can give a file: owners, capabilities and `chattr`'s flags.

use trimtab_tests::{Device, Lab, assert_has};

/// `attributes FILE… [-s]` prints them, or with `-s` first sets a capability, a note and the flag "no dump".
const ATTRIBUTES: &str = r#"
import fcntl, os, struct, sys
for path in (word for word in sys.argv[1:] if word[0] != "-"):
    flags, file = bytearray(8), None if os.path.islink(path) else os.open(path, os.O_RDONLY)
    if file:
        fcntl.ioctl(file, 0x80086601, flags)
        if "-s" in sys.argv:
            os.setxattr(path, "security.capability", struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0))
            os.setxattr(path, "user.note", b"kept")
            flags[0] |= 0x40
        if "-i" in sys.argv:
            flags[0] ^= 0x10
        fcntl.ioctl(file, 0x40086602, flags) if "-s" in sys.argv or "-i" in sys.argv else None
    found = os.lstat(path)
    print(oct(found.st_mode & 0o7777), found.st_uid, found.st_gid, flags[0] & 0x40, *sorted(os.listxattr(path, follow_symlinks=False)))
"#;

fn lab() -> Lab {
    let lab = Lab::in_test_host();
    lab.write("attributes", ATTRIBUTES);
    // Not on the overlay, which keeps attributes of its own.
    lab.sh("mkdir /srv/files; mount --bind /var/lib/containers /srv/files");
    lab
}

#[test]
#[ignore = "needs root"]
fn capabilities_attributes_and_set_id_bits_outlast_a_write_a_new_owner_and_pruning() {
    let lab = lab();
    let device = Device::new(&lab, "pi");
    let look = |names: &str| lab.sh(&format!("cd /srv/files; python3 /lab/attributes {names}"));
    lab.sh("cd /srv/files; echo old | tee written edited owned seeded gone; chmod 6755 *; ln -s gone link; chown -h 33:33 link; mkdir dir; chown 33 dir");
    let (all, before) =
        ("written edited owned seeded gone link dir", look("written edited owned seeded gone link dir -s"));
    lab.role(
        r#"file."/srv/files/written".content = "new"
        file."/srv/files/edited" = { content = "new", edit = "line", owner = "www-data" }
        file."/srv/files/owned" = { content = "old\n", owner = "www-data" }
        file."/srv/files/seeded" = { content = "", initial = true, group = "video" }
        file."/srv/files/gone".state = "absent"
        file."/srv/files/link".content = ""
        dir."/srv/files/dir".state = "absent""#,
    );
    lab.push();
    device.converge();
    let kept =
        ["0 0", "33 0", "33 0", "0 44"].map(|ids| format!("0o6755 {ids} 64 security.capability user.note"));
    assert_eq!(look("written edited owned seeded"), kept.join("\n"));

    lab.sh("rm /srv/files/written");
    device.converge();
    lab.role("dir.\"/srv\" = {}");
    lab.push();
    device.converge();
    assert_eq!(look(all), before);
    assert_eq!(lab.sh("cd /srv/files; cat written edited owned seeded link | uniq"), "old");
}

#[test]
#[ignore = "needs root"]
fn a_users_set_id_program_is_not_given_to_root_and_an_immutable_file_is_named() {
    let lab = lab();
    let device = Device::new(&lab, "pi");
    lab.sh("cd /srv/files; cp /bin/sh theirs; chown 33 theirs; chmod 4755 theirs; echo old >fixed");
    lab.role(r#"file."/srv/files/theirs" = { content = "", initial = true, owner = "root" }"#);
    lab.push();
    assert_has(device.once().reason("sync"), "file:/srv/files/theirs: a user has made it set-user-ID");
    assert_eq!(lab.sh("stat -c %u /srv/files/theirs"), "33");

    lab.role(r#"file."/srv/files/fixed".content = "new""#);
    lab.push();
    let toggle = "python3 attributes /srv/files/fixed -i";
    let report = lab.try_sh(&format!("{toggle}; {} || :; {toggle}", device.command("once")));
    assert_has(&report.out, "is immutable or append-only");
}
