//! The rules of the source's layout, checked on its text.

mod imports;
mod names;
mod source;

use std::{fs, io};

use source::Files;
use trimtab_tests::project;

/// Every folder of the project that has a `src/`, so that a new crate is checked without being listed.
fn crates() -> Vec<String> {
    let names =
        fs::read_dir(project()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let has = |name: &str, part: &str| project().join(name).join(part).exists();
    names.filter(|name| has(name, "Cargo.toml") && has(name, "src")).collect()
}

fn faults(crates: &[String], files: Files) -> Vec<String> {
    let (mut faults, mut everything) = (Vec::new(), Vec::new());
    for folder in crates {
        let modules = source::read(folder, files);
        for rule in [imports::cycles, names::axum_outside_http, names::kinds_in_engine] {
            faults.extend(rule(&modules));
        }
        everything.extend(modules);
    }
    faults.extend(names::sysctl_outside_its_files(&everything));
    faults
}

#[test]
fn the_source_keeps_its_layout() {
    // A rule about a folder that has been moved would hold for ever.
    for folder in ["agent/src/engine", "agent/src/resource", "server/src/http"] {
        assert!(project().join(folder).is_dir(), "{folder} is gone: change the rule that names it");
    }
    let faults = faults(&crates(), &|file| match fs::read_to_string(project().join(file)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        text => Some(text.unwrap()),
    });
    assert!(faults.is_empty(), "see docs/development.md for the rules:\n{}", faults.join("\n"));
}

/// The faults of one crate, whose files are named from its `src/`.
fn faults_of(folder: &str, files: &[(&str, &str)]) -> Vec<String> {
    faults(&[folder.into()], &|wanted| {
        files
            .iter()
            .find(|(file, _)| wanted == format!("{folder}/src/{file}"))
            .map(|(_, text)| (*text).into())
    })
}

#[test]
fn siblings_that_import_each_other_are_found_however_the_path_is_written() {
    let with = |b| {
        let root = "mod a; mod b; pub use a::A as Renamed;";
        faults_of("x", &[("lib.rs", root), ("a.rs", "use crate::b::B;"), ("b.rs", b)])
    };
    for b in [
        "use crate::a::A;",
        "use super::{a::{self, A}};",
        "fn f() { call(crate::a::A) }",
        "use crate::Renamed;",
        "mod inner { use super::super::a::*; }",
        "#[cfg(test)] mod tests {} use crate::a;",
    ] {
        let both =
            ["x/src/a.rs: a uses b, which leads back to it", "x/src/b.rs: b uses a, which leads back to it"];
        assert_eq!(with(b), both, "{b}");
    }
    for b in [
        "/// See [`crate::a`].\nconst S: &str = \"crate::a\";",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] mod simulation;",
        "use other::a::A; use crate::OfTheRoot;",
    ] {
        assert_eq!(with(b), [""; 0], "{b}");
    }
}

#[test]
fn a_cycle_is_found_through_a_third_sibling_and_inside_a_folder() {
    let files = [
        ("main.rs", "mod top;"),
        ("top/mod.rs", "mod a; mod b; mod c; mod d;"),
        ("top/a.rs", "use super::b;"),
        ("top/b/mod.rs", "mod deep;"),
        ("top/b/deep.rs", "use crate::top::c;"),
        ("top/c.rs", "use super::{a, d};"),
        ("top/d.rs", ""),
    ];
    let faults = faults_of("x", &files);
    assert_eq!(faults.len(), 3, "{faults:?}");
    assert_eq!(faults[1], "x/src/top/b/deep.rs: top::b uses top::c, which leads back to it");
}

#[test]
fn axum_is_found_outside_http() {
    let files = [
        ("lib.rs", "mod http; mod store;"),
        ("http/mod.rs", "use axum::Json;"),
        ("store.rs", "fn f(_: axum::Error) {}"),
    ];
    assert_eq!(
        faults_of("server", &files),
        ["server/src/store.rs: names axum, which belongs in server/src/http/"]
    );
}

#[test]
fn a_kind_or_an_import_from_resource_is_found_in_the_engine() {
    let with = |engine| {
        let files = [("lib.rs", "mod engine; mod resource;"), ("engine/mod.rs", engine), ("resource.rs", "")];
        faults_of("agent", &files).join("\n")
    };
    for (engine, fault) in [
        ("use crate::resource::table;", "imports from `resource`"),
        ("fn f() { kind == Kind::Run }", "names the kind `run`"),
        ("use trimtab_fleet::spec::{Kind, file::Extent};", "names the kind `file`"),
        ("struct Pass { waits_for_packages: bool }", "names the kind `package`"),
        ("struct LastProbeResult;", "names the kind `probe`"),
        ("fn f() { kind.name() == \"service\" }", "names the kind `service`"),
        ("fn f() { id.starts_with(\"user:\") }", "names the kind `user`"),
    ] {
        assert_eq!(with(engine), format!("agent/src/engine/mod.rs: the engine {fault}"));
    }
    assert_eq!(
        with("/// Such as a service.\nfn run(file: trimtab_fleet::resource::Resource) { apply() }"),
        ""
    );
}

#[test]
fn a_third_file_that_names_sysctl_is_found() {
    let with = |b| {
        let root = "mod a; mod b; mod sysctl;";
        let own = [("sysctl/mod.rs", "mod plan; struct Sysctl;"), ("sysctl/plan.rs", "use super::Sysctl;")];
        faults_of("x", &[[("lib.rs", root), ("a.rs", "// Sysctl"), ("b.rs", b)].as_slice(), &own].concat())
    };
    assert_eq!((with("").len(), with("const SYSCTL: u8 = 0;").len()), (0, 3));
}
