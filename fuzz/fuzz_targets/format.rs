//! A fleet's own files: the input is tried as a role, as a sheet, as a shard and as a group.
#![no_main]

use trimtab_fleet::{Fleet, Tree};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for path in ["roles/r/role.toml", "devices/all.csv", "devices/by-id/a/a.csv", "groups/g.toml"] {
        let files = [
            ("fleet.toml", &b"format = 1\nname = 'x'\nvars = { n = 1, l = [1] }"[..]),
            ("devices/d.toml", b"labels.kind = 'gateway'"),
            ("roles/r/collect", b""),
            (path, bytes),
        ];
        let Ok(fleet) = Fleet::read(Tree::from_iter(
            files.into_iter().filter(|(name, _)| *name != "roles/r/collect" || path.starts_with("roles")),
        )) else {
            continue;
        };
        let _ = trimtab_fleet::inventory::reshard::plan(fleet.tree());
        for desired in fleet.devices().take(4).filter_map(|device| fleet.render(&device.id).ok()) {
            // A device renders its stored excerpt after every restart.
            let again =
                Fleet::read(fleet.excerpt(&desired)).and_then(|excerpt| excerpt.render(&desired.device));
            assert_eq!(again.map(|again| again.digest), Ok(desired.digest));
        }
    }
});
