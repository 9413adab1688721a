//! What a `file`, `dir`, `link` or `app` would do to the paths that the agent needs.
//!
//! Each harm is the rest of a sentence that starts with "it".

use super::{Mean, Means, Needed, Role, Text};
use crate::{
    path::is_below,
    spec::{
        Spec,
        access::Access,
        file::{Extent, File},
    },
};

impl Means {
    pub(super) fn harm_to_path(&self, path: &str, spec: &Spec, edited: Option<&[u8]>) -> Option<String> {
        self.paths().find_map(|needed| {
            if needed.holds(path) {
                Some(format!("is inside {needed}, where the device's keys and records are"))
            } else if needed.path == path {
                harm_at(needed, spec, edited)
            } else if is_below(&needed.path, path) {
                let what = match spec {
                    Spec::Dir(dir) if lacks(&dir.access, 0o500) => "shut",
                    Spec::Dir(_) => return None,
                    _ => verb(spec),
                };
                Some(format!("would {what} a directory that holds {needed}"))
            } else {
                None
            }
        })
    }

    pub(super) fn change_to_fixed(&self, path: &str, spec: &Spec, edited: Option<&[u8]>) -> Option<String> {
        self.paths().find(|needed| needed.path == path && matches!(needed.role, Role::AgentToml(_)))?;
        let text = if let Spec::File(file) = spec { text(file, edited) } else { Text::Whole(b"") };
        self.0.iter().find_map(|mean| {
            if let Mean::Fixed(vet) = mean { Some(format!("it {}", vet(text)?)) } else { None }
        })
    }

    pub(super) fn harm_by_mount(&self, dir: &str) -> Option<String> {
        let needed = self.paths().find(|needed| needed.is_at_or_below(dir) || needed.holds(dir));
        let hidden = needed.map(ToString::to_string).or_else(|| {
            hides_the_system(dir)
                .then(|| "a part of the system without which nothing can be unmounted".into())
        })?;
        Some(format!("would hide {hidden}: mount it elsewhere"))
    }

    /// An app replaces and sweeps what is below its `dir`.
    pub(super) fn harm_by_app(&self, dir: &str) -> Option<String> {
        let needed = self.paths().find(|needed| needed.is_at_or_below(dir) || needed.holds(dir))?;
        Some(format!("would share its `dir` with {needed}: give the app a directory of its own"))
    }
}

/// Whether a mount at `dir` covers any of what systemd and `umount` run on.
fn hides_the_system(dir: &str) -> bool {
    const NEEDED: [&str; 12] = [
        "/bin",
        "/sbin",
        "/lib64",
        "/lib/systemd",
        "/etc/systemd/system",
        "/etc/ld.so.cache",
        "/run/systemd",
        "/run/dbus",
        "/dev/null",
        "/proc/1",
        "/sys/fs/cgroup",
        "/etc/passwd",
    ];
    let dir = dir.strip_prefix("/usr").filter(|rest| rest.starts_with('/')).unwrap_or(dir);
    // As in /lib/aarch64-linux-gnu.
    let has_libraries = dir.strip_prefix("/lib/").is_some_and(|rest| rest.contains("-linux-"));
    has_libraries
        || dir == "/usr"
        || NEEDED.iter().any(|needed| *needed == dir || is_below(needed, dir) || is_below(dir, needed))
}

pub(super) fn verb(spec: &Spec) -> &'static str {
    if *spec == Spec::Absent { "remove" } else { "replace" }
}

fn harm_at(needed: &Needed, spec: &Spec, edited: Option<&[u8]>) -> Option<String> {
    match (spec, &needed.role) {
        (Spec::Link(link), _) if needed.link.as_ref() == Some(&link.target) => None,
        (Spec::Dir(dir), Role::StateDir | Role::Way) => {
            let bits = if matches!(needed.role, Role::StateDir) { 0o700 } else { 0o500 };
            lacks(&dir.access, bits).then(|| format!("would shut the agent out of {needed}"))
        }
        (Spec::File(file), Role::Program) if file.extent != Extent::Initial => {
            Some(format!("would overwrite {needed}, with no way back: use `[agent.update]`"))
        }
        (Spec::File(file), Role::Program) => {
            lacks(&file.access, 0o500).then(|| format!("has a `mode` with which {needed} cannot run"))
        }
        (Spec::File(file), Role::AgentToml(_) | Role::Named(_)) if lacks(&file.access, 0o400) => {
            Some(format!("has a `mode` with which {needed} cannot be read"))
        }
        (Spec::File(file), Role::AgentToml(vet)) => vet(text(file, edited)),
        (Spec::File(file), Role::Named(key)) => {
            if *key == "ssh_key" && file.access.mode.is_some_and(|mode| mode.0 & 0o077 != 0) {
                return Some(format!("has a `mode` with which ssh refuses {needed}: write \"0600\""));
            }
            let is_empty = matches!(text(file, edited), Text::Whole(bytes) if bytes.trim_ascii().is_empty());
            (is_empty && file.extent != Extent::Initial).then(|| format!("would empty {needed}"))
        }
        // Its text is judged as that of any file that defines the unit.
        (Spec::File(_), Role::UnitFile) => None,
        _ => Some(format!("would {} {needed}", verb(spec))),
    }
}

pub(super) fn text<'a>(file: &'a File, edited: Option<&'a [u8]>) -> Text<'a> {
    match (&file.extent, edited) {
        (Extent::Edit(_), Some(whole)) => Text::Whole(whole),
        (Extent::Edit(_), None) => Text::Lines(file.content.bytes()),
        _ => Text::Whole(file.content.bytes()),
    }
}

fn lacks(access: &Access, bits: u32) -> bool {
    access.mode.is_some_and(|mode| mode.0 & bits != bits)
}

#[cfg(test)]
mod tests {
    use super::hides_the_system;

    #[test]
    fn a_mount_may_lie_beside_the_system_and_not_over_it() {
        for dir in [
            "/usr",
            "/usr/bin",
            "/bin/umount",
            "/usr/lib",
            "/usr/lib/arm-linux-gnueabihf",
            "/etc",
            "/run",
            "/proc",
        ] {
            assert!(hides_the_system(dir), "{dir}");
        }
        for dir in
            ["/usr/local", "/usr/lib/firmware", "/dev/shm", "/run/app", "/etc/systemd/network", "/usrbin"]
        {
            assert!(!hides_the_system(dir), "{dir}");
        }
    }
}
