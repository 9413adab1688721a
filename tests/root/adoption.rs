use trimtab_tests::{Device, Lab, assert_has};

#[test]
#[ignore = "needs root"]
fn a_role_drafted_from_a_running_nginx_changes_nothing_and_then_guards_it() {
    let lab = Lab::in_test_host();
    lab.sh("mkdir /etc/systemd/system/web.service.d; cd /etc/systemd/system
        printf '[Service]\\nExecStart=/usr/sbin/nginx -g \"daemon off;\"\\n[Install]\\nWantedBy=multi-user.target\\n' >web.service
        printf '[Service]\\nNice=3\\n' >web.service.d/nice.conf; chown www-data:adm /etc/nginx/nginx.conf; systemctl -q enable --now web");
    let adopt = |arguments: &str| format!("trimtab-agent adopt fleet/roles/web {arguments}");
    for (slip, part) in [
        ("--unit nope", "no valid unit"),
        ("--package nope", "is not installed"),
        ("--unit apt-daily", "adopt its timer"),
    ] {
        assert_has(&lab.refused(&adopt(slip)), part);
    }
    lab.sh(&adopt("--file /etc/nginx --unit web.service --unit nginx --unit systemd-journald --package nginx --package git"));
    let role = lab.read("fleet/roles/web/role.toml");
    [
        "nice.conf",
        "owner = \"www-data\"\ngroup = \"adm\"",
        "state = \"masked\"",
        "[package.\"git\"]\nversion = \"1:",
    ]
    .iter()
    .for_each(|part| assert_has(&role, part));

    let device = Device::new(&lab, "pi");
    device.declare("labels.role = \"web\"");
    lab.push();
    let state = || (lab.fingerprint("/etc /var/lib/dpkg"), lab.sh("systemctl show -P InvocationID web"));
    let before = state();
    device.converge_by(&[]);
    assert_eq!(state(), before);
    lab.sh("systemctl stop web; rm /etc/nginx/mime.types");
    device.converge_by(&["write file:/etc/nginx/mime.types", "start service:web"]);
}
