//! Hand edits that the agent overwrote or pruned, as `saved/NUMBER-PATH`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use trimtab_fleet::tree::Content;
use trimtab_sys::record;

use super::content::is_at;
use crate::host::list;

const MOST_FILES: usize = 100;
/// So that a program that fights over one file cannot push out every other edit.
const MOST_OF_ONE_PATH: usize = 5;
const MOST_BYTES: u64 = 32 << 20;

pub struct Saved(PathBuf);

impl Saved {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("saved"))
    }

    pub fn keep(&self, path: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        self.keep_content(path, &Content::new(bytes))
    }

    /// Returns where the copy is. The oldest copies make way for it.
    pub fn keep_content(&self, path: &str, content: &Content) -> io::Result<PathBuf> {
        let flat = path.trim_start_matches('/').replace('/', "_");
        let label = &flat[flat.ceil_char_boundary(flat.len().saturating_sub(200))..];
        let entries = list(&self.0)?.into_iter();
        let mut earlier: Vec<_> = entries
            .filter_map(|entry| {
                let name = entry.file_name().into_string().ok()?;
                let (number, of) = name.split_once('-')?;
                Some((number.parse::<u64>().ok()?, of == label, entry.metadata().ok()?.len(), entry.path()))
            })
            .collect();
        earlier.sort_by(|a, b| b.cmp(a));
        if let Some((.., same)) = earlier.iter().find(|(_, ours, _, file)| *ours && is_at(content, file)) {
            return Ok(same.clone());
        }

        let file = self
            .0
            .join(format!("{:06}-{label}", earlier.first().map_or(1, |newest| newest.0.saturating_add(1))));
        record::write_with(&file, &mut |copy| content.copy_to(copy))?;
        let (mut files, mut of_path, mut total) = (1, 1, content.size());
        for (_, ours, size, old) in earlier {
            if files >= MOST_FILES || (ours && of_path >= MOST_OF_ONE_PATH) || total + size > MOST_BYTES {
                fs::remove_file(old)?;
            } else {
                (files, of_path, total) = (files + 1, of_path + usize::from(ours), total + size);
            }
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_edited_without_end_does_not_push_out_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let saved = Saved::new(folder.path());
        let precious = saved.keep("/etc/precious", b"mine").unwrap();
        let copies: Vec<_> = (0..20).map(|round| saved.keep("/etc/noisy", &[round]).unwrap()).collect();
        assert_eq!(fs::read(precious).unwrap(), b"mine");
        assert_eq!(fs::read(&copies[19]).unwrap(), [19]);
        assert_eq!(fs::read_dir(&saved.0).unwrap().count(), 1 + MOST_OF_ONE_PATH);
    }
}
