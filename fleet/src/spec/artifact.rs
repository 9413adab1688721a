//! A file to download, which may differ by architecture.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::download::{self, Download, Patch, Unpacked};
use crate::{
    Digest, Problem,
    document::{Node, Value},
    json_schema::{named, whole},
    text::suggestion,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Aarch64,
    Armv7,
    Armv6,
    #[serde(rename = "x86_64")]
    X86_64,
    Riscv64,
    /// The same file for all.
    Any,
}

/// Debian's names are taken too.
const NAMES: [(&str, Arch); 8] = [
    ("aarch64", Arch::Aarch64),
    ("armv7", Arch::Armv7),
    ("armv6", Arch::Armv6),
    ("x86_64", Arch::X86_64),
    ("riscv64", Arch::Riscv64),
    ("arm64", Arch::Aarch64),
    ("armhf", Arch::Armv7),
    ("amd64", Arch::X86_64),
];

impl std::str::FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = NAMES.iter().find(|(name, _)| *name == text).map(|(_, arch)| *arch);
        found.ok_or_else(|| {
            format!("`{text}` is no architecture: {}", suggestion(text, &NAMES.map(|(name, _)| name)))
        })
    }
}

impl Arch {
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, arch)| *arch == self).map_or("any", |(name, _)| name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Artifact {
    /// May hold a secret, so messages name only [`Artifact::host`].
    pub url: String,
    pub sha256: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub download: Option<Download>,
}

pub fn host_of(url: &str) -> &str {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    rest.split(['/', '?', '#']).next().and_then(|authority| authority.rsplit('@').next()).unwrap_or("")
}

impl Artifact {
    pub fn host(&self) -> &str {
        host_of(&self.url)
    }

    pub fn unpacked(&self) -> Option<Unpacked> {
        self.download.as_ref()?.unpacked
    }

    pub fn patches(&self) -> &[Patch] {
        self.download.as_ref().map_or(&[], |download| &download.patches)
    }

    /// The file's own URL with the patch's name in it. A query stays, since it may be a token.
    pub fn url_of(&self, patch: &Patch) -> String {
        let (place, query) = self.url.split_at(self.url.find(['?', '#']).unwrap_or(self.url.len()));
        let folder = place.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| folder.contains("://"));
        format!("{}/{}{query}", folder.unwrap_or(place), patch.file_name(self.sha256))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Artifacts(BTreeMap<Arch, Artifact>);

impl Artifacts {
    /// The best file for a device. An armv7 runs what was built for armv6.
    pub fn for_arch(&self, arch: Arch) -> Result<&Artifact, String> {
        let older = if arch == Arch::Armv7 { Arch::Armv6 } else { arch };
        [arch, older, Arch::Any].iter().find_map(|arch| self.0.get(arch)).ok_or_else(|| {
            format!("there is no file for {0}: add `{0}` to the tables `url` and `sha256`", arch.name())
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Artifact> {
        self.0.values()
    }

    pub fn by_arch(&self) -> impl Iterator<Item = (Arch, &Artifact)> {
        self.0.iter().map(|(arch, artifact)| (*arch, artifact))
    }

    /// Reads `url`, `sha256` and `download` of `body`.
    pub fn read(body: &Node) -> Result<Self, Problem> {
        let (urls, mut hashes) = (by_arch::<Url>(body, "url")?, by_arch::<Digest>(body, "sha256")?);
        if urls.is_empty() || !urls.keys().eq(hashes.keys()) {
            return Err(body.place_of("sha256").problem(
                "each url needs its sha256: make both strings, or both tables of the same architectures",
            ));
        }
        let downloads = download::read_all(body)?;
        let pair = |(arch, Url(url))| {
            let sha256 = hashes.remove(&arch)?;
            Some((arch, Artifact { url, sha256, download: downloads.get(&sha256).cloned() }))
        };
        Ok(Self(urls.into_iter().filter_map(pair).collect()))
    }
}

/// The schemas of the keys `url`, `sha256` and `download`.
pub(crate) fn schema() -> serde_json::Value {
    let by_arch = serde_json::json!({"anyOf": [whole::<String>(), named(whole::<String>())]});
    serde_json::json!({"url": by_arch, "sha256": by_arch, "download": named(whole::<Download>())})
}

fn by_arch<T: DeserializeOwned>(body: &Node, key: &str) -> Result<BTreeMap<Arch, T>, Problem> {
    let missing = || body.at.problem(format!("`{key}` is missing: add a line `{key} = \"…\"`"));
    let node = body.get(key).ok_or_else(missing)?;
    let Value::Table(table) = node.value.structure() else {
        return Ok([(Arch::Any, node.decode(key)?)].into());
    };
    let mut values = BTreeMap::new();
    for (name, node) in table {
        let arch: Arch = name.parse().map_err(|message: String| node.at.problem(message))?;
        if values.insert(arch, node.decode(key)?).is_some() {
            return Err(node
                .at
                .problem(format!("{key} has {} twice, under two names: keep one", arch.name())));
        }
    }
    Ok(values)
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Url(String);

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
        if rest.is_none_or(|rest| rest.is_empty() || rest.contains(char::is_control)) {
            return Err("is not a URL: write \"https://HOST/PATH\"");
        }
        Ok(Self(url))
    }
}
