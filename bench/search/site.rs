//! A device whose link needs a firewall, a service, its user, a package and a password, with `state_dir` on a small card.

use std::process::Command;

use trimtab_tests::{Device, Lab, hosting::serve_https_across_boots};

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

/// What the device has before any commit, and must have again once no commit declares it.
pub const ORIGINALS: &str = "cat /etc/taken /etc/nftables.conf /lab/token /lab/pi/agent.toml /usr/lib/systemd/system/uplink.service | sha256sum";

pub fn set_up() -> Lab {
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
