//! `[apt_source.NAME]`: where apt gets packages, and the key that must have signed them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec,
    access::{Access, Mode},
    file::{self, File},
    format::{Format, Input, Members, Properties},
    graph::Graph,
    service::MANAGED,
};
use crate::{Problem, json_schema::of, tree::Content};

/// apt also reads the files in the folder of this name with `.d`.
pub const SOURCES: &str = "/etc/apt/sources.list";
const ARMOUR: &[u8] = b"-----BEGIN PGP PUBLIC KEY BLOCK-----";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AptSource {
    pub url: String,
    pub suite: String,
    pub components: Vec<String>,
    pub architectures: Vec<String>,
    pub key: Content,
    /// apt tells the two forms of a key apart by the ending of its file's name.
    pub is_armoured: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    url: String,
    suite: String,
    components: Option<Vec<String>>,
    #[serde(default)]
    architectures: Vec<String>,
    key: String,
}

impl AptSource {
    pub fn file(id: &ResourceId) -> String {
        format!("{SOURCES}.d/trimtab-{}.sources", id.name())
    }
}

impl Format for AptSource {
    const PROPERTIES: Properties = Properties {
        keys: &["url", "suite", "components", "architectures", "key"],
        may_hold_fact: |key| matches!(key, "url" | "suite"),
        ..Properties::COMPOSITE
    };

    /// One malformed source would keep apt from reading any.
    fn read(input: &Input) -> Result<Spec, Problem> {
        let Keys { url, suite, components, architectures, key } = input.keys()?;
        let refuse =
            |key: &str, message: &str| Err(input.body.place_of(key).problem(format!("{key} {message}")));
        let is_flat = suite.ends_with('/');
        let components =
            components.unwrap_or_else(|| (!is_flat).then(|| "main".into()).into_iter().collect());
        let words = [("url", &url), ("suite", &suite)].into_iter();
        let words = words.chain(components.iter().map(|word| ("components", word)));
        for (key, word) in words.chain(architectures.iter().map(|word| ("architectures", word))) {
            if word.is_empty()
                || word.len() > 1024
                || word.contains(|c: char| c.is_whitespace() || c.is_control())
            {
                return refuse(
                    key,
                    "is empty or has a space in it: give each word of a `deb` line its own key or item",
                );
            }
        }
        if !["https://", "http://", "file:/"].iter().any(|scheme| url.starts_with(scheme))
            && !input.scope.has_stand_ins()
        {
            return refuse("url", "is not a URL: write \"https://HOST/PATH\"");
        }
        if is_flat != components.is_empty() {
            return refuse(
                "components",
                "must be given unless `suite` ends in `/`, and only then: write it as the `deb` line has it",
            );
        }
        let key = input.scope.file(&key, input.body.place_of("key"))?.1.content.clone();
        let bytes = key.load().map_err(|error| input.body.place_of("key").problem(error.to_string()))?;
        let is_armoured = bytes.split(|&byte| byte == b'\n').any(|line| line.trim_ascii_end() == ARMOUR);
        // The first byte of a packet that holds a public key, in OpenPGP's old and new framing.
        if !is_armoured && !matches!(bytes.first(), Some(0x98..=0x9a | 0xc6)) {
            return refuse(
                "key",
                "names no OpenPGP public key: put the source's .asc or .gpg file in the role's folder, and name that",
            );
        }
        Ok(Spec::AptSource(Self { url, suite, components, architectures, key, is_armoured }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>()]
    }

    fn take_members(&mut self, id: &ResourceId) -> Result<Members, String> {
        let key = format!(
            "/etc/apt/keyrings/trimtab-{}.{}",
            id.name(),
            if self.is_armoured { "asc" } else { "gpg" }
        );
        let fields = [
            ("Types", "deb".into()),
            ("URIs", self.url.clone()),
            ("Suites", self.suite.clone()),
            ("Components", self.components.join(" ")),
            ("Architectures", self.architectures.join(" ")),
            ("Signed-By", key.clone()),
        ];
        let lines = fields
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}: {value}\n"));
        let readable = Access { mode: Some(Mode(0o644)), ..Access::default() };
        Ok(Members::from([
            (ResourceId::new(Kind::File, &key)?, Spec::File(File::whole(self.key.clone(), readable))),
            file::generated(&Self::file(id), MANAGED.to_owned() + &lines.collect::<String>(), Some(0o644))?,
        ]))
    }

    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        graph.order_members(index, |_| false);
        Ok(())
    }

    /// A file that lists the same source may be on its way out.
    fn imply(&self, graph: &mut Graph, index: usize) {
        let lists = graph.below(&format!("{SOURCES}.d")).into_iter().chain(graph.at_path(SOURCES));
        let by_hand = lists.filter(|&other| !graph.vertex(other).id.name().contains("/trimtab-")).collect();
        graph.prefer_after(index, by_hand);
    }

    fn attributes(&self) -> Value {
        serde_json::json!({"url": self.url, "suite": self.suite})
    }
}
