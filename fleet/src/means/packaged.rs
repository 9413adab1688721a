//! The means of an agent that the package has installed and `provision` has set up.

use super::{Mean, Means, Needed, Role, Vet};

/// Of the program, its unit and its package.
pub const NAME: &str = "trimtab-agent";
pub const AGENT_TOML: &str = "/etc/trimtab/agent.toml";
/// Added to the name of agent.toml, it names the last one that worked.
pub const FALLBACK_SUFFIX: &str = ".last-good";
pub const STATE_DIR: &str = "/var/lib/trimtab";
/// Where systemd looks for a program that a unit names without a path.
pub const PROGRAM_FOLDERS: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

impl Means {
    pub fn packaged(vet: Vet) -> Self {
        let plain = [
            (format!("/usr/bin/{NAME}"), Role::Program),
            (AGENT_TOML.into(), Role::AgentToml(vet)),
            (format!("{AGENT_TOML}{FALLBACK_SUFFIX}"), Role::Fallback),
            ("/etc/trimtab/token".into(), Role::Named("token_file")),
            ("/etc/trimtab/ssh-key".into(), Role::Named("ssh_key")),
            ("/etc/trimtab/known-hosts".into(), Role::Named("known_hosts")),
            ("/etc/trimtab/ca.pem".into(), Role::Named("ca_file")),
            (STATE_DIR.into(), Role::StateDir),
            (format!("/usr/lib/systemd/system/{NAME}.service"), Role::UnitFile),
        ];
        let plain = plain.into_iter().map(|(path, role)| Needed { path, role, link: None });
        let links = ["/bin", "/sbin", "/lib"].map(|path| Needed {
            path: path.into(),
            role: Role::Way,
            link: Some(format!("usr{path}")),
        });
        let named = [Mean::Unit(format!("{NAME}.service")), Mean::Package(NAME.into())];
        Self(plain.chain(links).map(Mean::Path).chain(named).collect())
    }
}
