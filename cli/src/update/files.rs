//! Getting a release, and seeing it as a device's patches do.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use trimtab_fleet::{Digest, spec::download::Unpacked};

use super::table::is_template;

/// Far more than a device has room for.
const LARGEST: u64 = 16 << 30;

/// What is patched.
#[derive(Clone, Copy)]
pub enum Form {
    /// The file without its compression. A device keeps an app's file.
    Archive,
    /// The agent's program. A device has that even if its agent came from a package.
    Program,
    /// Nothing: an OS image has no patches.
    Image,
}

pub struct Release {
    pub sha256: Digest,
    pub size: u64,
    pub unpacked: Unpacked,
    pub unpacked_file: PathBuf,
    /// What a device knows it by, when a patch starts from it.
    pub base: Digest,
}

pub struct Files {
    form: Form,
    scratch: TempDir,
    count: usize,
    runtime: Runtime,
}

fn measure(path: &Path) -> io::Result<(Digest, u64)> {
    Ok((Digest::of_reader(File::open(path)?)?, path.metadata()?.len()))
}

impl Files {
    pub fn new(form: Form) -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder (set TMPDIR)")?;
        Ok(Self { form, scratch, count: 0, runtime: Builder::new_current_thread().enable_all().build()? })
    }

    fn next_path(&mut self) -> PathBuf {
        self.count += 1;
        self.scratch.path().join(self.count.to_string())
    }

    pub fn download(&mut self, url: &str, sha256: Option<Digest>) -> Result<Release> {
        ensure!(!is_template(url), "its URL is a template");
        let path = self.next_path();
        let downloaded = self.runtime.block_on(trimtab_agent::download_new(url, &path));
        downloaded.map_err(|error| anyhow!(error.replace("check `url`", "check its URL")))?;
        let release = self.read(&path).context("its file cannot be used")?;
        ensure!(sha256.is_none_or(|sha256| sha256 == release.sha256), "its URL now has another file");
        Ok(release)
    }

    pub fn open(&mut self, path: &Path) -> Result<Release> {
        self.read(path).with_context(|| format!("cannot use {}", path.display()))
    }

    fn read(&mut self, path: &Path) -> Result<Release> {
        let (mut file, mut unpacked_file) = (File::open(path)?, self.next_path());
        ensure!(file.metadata()?.is_file(), "it is no ordinary file");
        match self.form {
            Form::Archive => {
                let mut stream = trimtab_agent::decompressed(&file)?.0.take(LARGEST);
                let size = io::copy(&mut stream, &mut File::create(&unpacked_file)?)?;
                ensure!(size < LARGEST, "it unpacks to over {} GiB", LARGEST >> 30);
            }
            Form::Program => trimtab_agent::extract_program(&mut file, "trimtab-agent", &unpacked_file)?,
            Form::Image => unpacked_file = path.into(),
        }
        let ((sha256, size), (inner, inner_size)) = (measure(path)?, measure(&unpacked_file)?);
        ensure!(inner_size > 0, "it is empty");
        let mut start = Vec::new();
        File::open(&unpacked_file)?.take(512).read_to_end(&mut start)?;
        let is_text = !start.contains(&0)
            && str::from_utf8(&start).map_or_else(|error| error.error_len().is_none(), |_| true);
        ensure!(
            !is_text || start.starts_with(b"#!"),
            "it is text, such as a page that asks you to sign in, and no archive or program: check the URL"
        );
        let base = if let Form::Archive = self.form { sha256 } else { inner };
        Ok(Release {
            sha256,
            size,
            unpacked: Unpacked { sha256: inner, size: inner_size },
            unpacked_file,
            base,
        })
    }
}
