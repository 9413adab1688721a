//! What the agent's benchmarks manage: files of 40 lines in /etc/managed, and five running units.

use trimtab_tests::Lab;

/// It has CFEngine, a Git host and GNU time.
pub const IMAGE: &str = "cfengine-1 trixie cfengine3,curl,fcgiwrap,git,nginx,openssh-client,openssl,time";

/// The sources are in the role's `files/`.
pub fn declare(lab: &Lab, files: usize) {
    let mut role = String::new();
    for number in 0..files {
        let text: String =
            (0..40).map(|line| format!("setting{line} = a value of file {number}\n")).collect();
        lab.write(&format!("fleet/roles/main/files/{number}.conf"), &text);
        role += &format!(
            "[file.\"/etc/managed/{number}.conf\"]\nsource = \"files/{number}.conf\"\nmode = \"0640\"\n"
        );
    }
    lab.role(&(1..=5).fold(role, |role, number| format!("{role}[service.work{number}]\n")));
    lab.sh("for n in 1 2 3 4 5; do printf '[Service]\\nExecStart=sleep infinity\\n' >/etc/systemd/system/work$n.service; done; systemctl daemon-reload");
    ["interval", "poll", "settle"].iter().for_each(|key| lab.unset(key));
}
