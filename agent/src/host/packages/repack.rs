//! An installed package, laid out again as the tree that `dpkg-deb` builds a package file from.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink},
    path::{Path, PathBuf},
};

use super::dpkg::STATUS;
use crate::host::{explain, if_exists, list, room};

const INFO: &str = "/var/lib/dpkg/info";
const DIVERSIONS: &str = "/var/lib/dpkg/diversions";
const CACHE: &str = "/var/cache/apt/archives";
/// Fields that dpkg adds to a package's own.
const OF_DPKG: [&str; 5] = ["Status", "Conffiles", "Config-Version", "Triggers-Pending", "Triggers-Awaited"];

/// A package's entry in dpkg's database: each field, with the text after its colon.
#[derive(Clone)]
pub struct Installed(Vec<(String, String)>);

impl Installed {
    pub fn read(name: &str, version: &str) -> Result<Self, String> {
        let (bare, arch) = name.split_once(':').map_or((name, None), |(bare, arch)| (bare, Some(arch)));
        let failed = |error| explain(STATUS, &error);
        let (mut entry, mut found) = (Self(Vec::new()), Vec::new());
        for line in BufReader::new(File::open(STATUS).map_err(failed)?).split(b'\n').chain([Ok(Vec::new())]) {
            let line = String::from_utf8_lossy(&line.map_err(failed)?).into_owned();
            let is_wanted = line.is_empty() && [bare, "dpkg"].contains(&entry.field("Package"));
            match (line.split_once(':'), entry.0.last_mut()) {
                (_, Some((_, value))) if line.starts_with([' ', '\t']) => *value += &format!("\n{line}"),
                (Some((key, value)), _) => entry.0.push((key.into(), value.into())),
                (None, _) if is_wanted => found.push(std::mem::replace(&mut entry, Self(Vec::new()))),
                (None, _) => entry.0.clear(),
            }
        }
        let dpkg = found.iter().find(|entry| entry.field("Package") == "dpkg");
        let arch = arch.or(dpkg.map(|dpkg| dpkg.field("Architecture"))).unwrap_or_default();
        let is_meant = |entry: &&Self| {
            (entry.field("Package"), entry.field("Version")) == (bare, version)
                && [arch, "all"].contains(&entry.field("Architecture"))
        };
        found.iter().find(is_meant).cloned().ok_or_else(|| format!("{STATUS} does not have it"))
    }

    fn field(&self, key: &str) -> &str {
        self.0.iter().find(|(name, _)| name == key).map_or("", |(_, value)| value.trim())
    }

    /// Where apt's cache would have the file that it came from.
    pub fn cached(&self) -> PathBuf {
        let [name, version, arch] = ["Package", "Version", "Architecture"].map(|key| self.field(key));
        Path::new(CACHE).join(format!("{name}_{}_{arch}.deb", version.replace(':', "%3a")))
    }

    /// A package file is taken to be half as large as what it installs.
    pub fn check_room(&self, folder: &Path) -> Result<(), String> {
        let kibibytes: u64 = self.field("Installed-Size").parse().unwrap_or_default();
        room::check(folder, kibibytes.saturating_mul(512).max(1), "a copy of it")
    }

    /// What the names of its files in [`INFO`] start with.
    pub fn info_stem(&self) -> Result<String, String> {
        let name = self.field("Package");
        [format!("{name}:{}.", self.field("Architecture")), format!("{name}.")]
            .into_iter()
            .find(|stem| Path::new(&format!("{INFO}/{stem}list")).exists())
            .ok_or_else(|| "dpkg has no list of its files".into())
    }

    /// What is missing from the device, such as documentation that dpkg was told to leave out, is left out again.
    pub fn lay_out(&self, tree: &Path) -> Result<(), String> {
        let stem = self.info_stem()?;
        self.lay_out_from(&stem, tree).map_err(|error| explain("`state_dir`", &error))
    }

    fn lay_out_from(&self, stem: &str, tree: &Path) -> io::Result<()> {
        let control = tree.join("DEBIAN");
        fs::create_dir_all(&control)?;
        for folder in [tree, &control] {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
        }
        for entry in list(Path::new(INFO))? {
            let name = entry.file_name().to_string_lossy().into_owned();
            // With a dot, it belongs to another package, as python3.11.list does.
            let is_part = |part: &&str| !part.contains('.') && !["list", "conffiles"].contains(part);
            if let Some(part) = name.strip_prefix(stem).filter(is_part) {
                fs::copy(entry.path(), control.join(part))?;
            }
        }
        let own = self.0.iter().filter(|(key, _)| !OF_DPKG.contains(&key.as_str()));
        fs::write(
            control.join("control"),
            own.map(|(key, value)| format!("{key}:{value}\n")).collect::<String>(),
        )?;

        let diversions = if_exists(fs::read_to_string(DIVERSIONS))?.unwrap_or_default();
        let diversions: Vec<_> = diversions.lines().collect();
        let by_others = diversions.chunks_exact(3).filter(|diversion| diversion[2] != self.field("Package"));
        let diverted: BTreeMap<_, _> = by_others.map(|diversion| (diversion[0], diversion[1])).collect();
        let listed = fs::read_to_string(format!("{INFO}/{stem}list"))?;
        // In this order, a folder comes before what is in it.
        let paths: BTreeSet<_> =
            listed.lines().filter(|path| path.starts_with('/') && *path != "/.").collect();
        let parents: BTreeSet<_> = paths.iter().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
        let mut conffiles = String::new();
        for path in &paths {
            let (source, copy) = (Path::new(diverted.get(path).unwrap_or(path)), tree.join(&path[1..]));
            // A package's /lib is a link to /usr/lib on the device.
            let meta = if parents.contains(path) { source.metadata() } else { source.symlink_metadata() };
            let Some(meta) = if_exists(meta)? else { continue };
            copy.parent().map(fs::create_dir_all).transpose()?;
            place(source, &copy, &meta)?;
            let mut lines = self.field("Conffiles").lines().map(str::trim);
            if meta.is_file()
                && lines.any(|line| line.rsplit_once(' ').is_some_and(|(name, _)| name == *path))
            {
                conffiles += &format!("{path}\n");
            }
        }
        fs::write(control.join("conffiles"), conffiles)
    }
}

/// A hard link where there can be one, so that the tree takes no room and wears no flash.
fn place(source: &Path, copy: &Path, meta: &fs::Metadata) -> io::Result<()> {
    if meta.is_symlink() {
        return symlink(fs::read_link(source)?, copy);
    } else if meta.is_dir() {
        fs::create_dir_all(copy)?;
    } else if !meta.is_file() || fs::hard_link(source, copy).is_ok() {
        return Ok(());
    } else {
        room::check(copy, meta.len(), "a copy of its files").map_err(io::Error::other)?;
        fs::copy(source, copy)?;
    }
    lchown(copy, Some(meta.uid()), Some(meta.gid()))?;
    fs::set_permissions(copy, meta.permissions())
}
