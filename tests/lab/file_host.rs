//! A web server for the lab's folder `files/`, which resumes downloads and can break them off.

use crate::{Lab, Process, eventually};

pub struct FileHost<'a> {
    lab: &'a Lab,
    pub url: String,
    _process: Process,
}

impl<'a> FileHost<'a> {
    pub fn start(lab: &'a Lab) -> Self {
        lab.write("file_host.py", include_str!("../tools/file_host.py"));
        lab.sh("mkdir -p files");
        let process = lab.spawn("python3 -u file_host.py files", "files.log");
        let port = eventually(|| lab.read("files.log"), |log| log.contains('\n'));
        Self { lab, url: format!("http://127.0.0.1:{}", port.trim()), _process: process }
    }

    /// The `url` and `sha256` lines for a file.
    pub fn keys(&self, name: &str) -> String {
        format!(
            "url = \"{}/{name}\"\nsha256 = \"{}\"",
            self.url,
            self.lab.sh(&format!("sha256sum files/{name} | cut -c-64"))
        )
    }

    /// Each GET so far, as "NAME FIRST-BYTE".
    pub fn downloads(&self) -> Vec<String> {
        self.lab
            .read("files.log")
            .lines()
            .filter_map(|line| line.strip_prefix("GET ").map(String::from))
            .collect()
    }
}
