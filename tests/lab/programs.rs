//! The programs under test: today's, and those of the first release.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

/// Version 0.1.0.
const FIRST_RELEASE: &str = "463b9dc09c5e30c2badf1751b0cc05de90e075af";

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo does not build one package's binaries for another's tests, so this does. `TRIMTAB_BINARIES` names others, such as `dist/x86_64`.
pub fn binaries() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        if let Some(folder) = env::var_os("TRIMTAB_BINARIES") {
            return project().join(folder);
        }
        let folder = profile_folder();
        let mut build = builder(env!("CARGO"));
        build.args(["build", "--quiet", "--bins"]).args(folder.ends_with("release").then_some("--release"));
        assert!(build.status().unwrap().success(), "the binaries do not build");
        folder
    })
}

/// The folder with the programs of 0.1.0, which are built on first use. `TRIMTAB_OLD_BINARIES` names one that has them.
pub fn first_release() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        if let Some(folder) = env::var_os("TRIMTAB_OLD_BINARIES") {
            return project().join(folder);
        }
        let mut build = builder(project().join("tests/tools/build-release"));
        build.arg(FIRST_RELEASE).arg(profile_folder().parent().unwrap());
        let built = build.stderr(Stdio::inherit()).output().unwrap();
        assert!(
            built.status.success(),
            "the programs of 0.1.0 do not build, so compatibility with them is NOT TESTED"
        );
        String::from_utf8(built.stdout).unwrap().trim_end().into()
    })
}

/// As in `target/debug`.
fn profile_folder() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

/// A program that runs Cargo.
fn builder(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Build scripts watch some of the variables that Cargo gives a test, and would all run again.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command.current_dir(project());
    command
}
