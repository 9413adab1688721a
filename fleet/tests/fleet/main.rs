//! The format and the trust rules, through the crate's public interface.

mod inventory;
mod properties;
mod render;
mod rollout;
mod settings;
#[cfg(test)]
mod shards;
mod sharing;
mod templates;
mod vectors;

use trimtab_fleet::{Desired, Fleet, Tree, spec::Spec};

/// A fleet with the device `d`, unless `files` has devices of its own.
fn tree(files: &[(&str, &[u8])]) -> Tree {
    let device = [("devices/d.toml", &b"labels = { site = \"berlin\", gps = \"false\" }"[..])];
    let device = device.into_iter().filter(|_| !files.iter().any(|(path, _)| path.starts_with("devices/")));
    [("fleet.toml", &b"format = 1\nname = \"test\""[..])]
        .into_iter()
        .chain(device)
        .chain(files.iter().copied())
        .collect()
}

fn render(files: &[(&str, &[u8])]) -> Result<Desired, String> {
    Fleet::read(tree(files)).and_then(|fleet| fleet.render("d")).map_err(|problems| problems.to_string())
}

/// Each resource's id, and for a file its content.
fn outline(desired: &Desired) -> Vec<String> {
    let lines = desired.resources.iter().map(|resource| match &resource.spec {
        Spec::File(file) => format!("{} {}", resource.id, String::from_utf8_lossy(file.content.bytes())),
        _ => resource.id.to_string(),
    });
    lines.collect()
}

#[track_caller]
fn assert_problem(result: Result<Desired, String>, expected: &str) {
    let message = result.expect_err(expected);
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}
