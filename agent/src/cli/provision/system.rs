//! Whether the device's own programs are as new as those that Trimtab is tested with. docs/reference/systems.md has the same list.

use std::time::Duration;

use crate::host::child;

/// The program, its name in a message, its oldest version, and what needs it.
const OLDEST: [(&str, &str, &[u32], &str); 4] = [
    ("systemctl", "systemd", &[247], "`service`"),
    ("apt-get", "apt", &[2, 2], "`package`"),
    ("podman", "podman", &[3, 0], "`container`"),
    ("docker", "Docker", &[20, 10], "`container`"),
];

/// The first number in what `--version` prints.
async fn version(program: &str) -> Option<Vec<u32>> {
    let mut command = child::clean(program);
    command.arg("--version");
    let printed = child::succeed(command, b"", Duration::from_secs(30)).await.ok()?;
    let number = printed
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .find(|word| word.starts_with(char::is_numeric))?;
    Some(number.split('.').map_while(|part| part.parse().ok()).collect())
}

fn dotted(version: &[u32]) -> String {
    version.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
}

/// What the device has, or else what is too old.
pub async fn survey() -> Result<String, String> {
    let (mut found, mut old) = (Vec::new(), Vec::new());
    for (program, name, oldest, user) in OLDEST {
        let Some(version) = version(program).await else { continue };
        found.push(format!("{name} {}", dotted(&version)));
        if version[..] < *oldest {
            old.push(format!(
                "{name} {} is older than {}, so {user} may not work",
                dotted(&version),
                dotted(oldest)
            ));
        }
    }
    match (&old[..], &found[..]) {
        ([], []) => {
            Ok("it has no systemd, apt or container engine, so only the other kinds can be used".into())
        }
        ([], _) => Ok(format!("it has {}", found.join(", "))),
        _ => Err(format!("{}: upgrade to Debian or Raspberry Pi OS 11, or newer", old.join("; "))),
    }
}
