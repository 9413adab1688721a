//! Writing a release into its table, and leaving the rest of the file as it is.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml_edit::{Array, DocumentMut, InlineTable, Item, TableLike, Value};
use trimtab_fleet::spec::{
    artifact::{Arch, Artifact},
    download::Download,
};

const BOM: &str = "\u{feff}";

pub struct Table<'a> {
    path: &'a str,
    keys: &'a [&'a str],
    document: DocumentMut,
    has_bom: bool,
    has_crlf: bool,
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// The strings of a key that has one for all architectures, or one for each.
fn by_arch(item: Option<&Item>) -> Vec<(Arch, &str)> {
    let each = item.and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
    let each = each.filter_map(|(name, item)| Some((name.parse().ok()?, item.as_str()?)));
    each.chain(item.and_then(Item::as_str).map(|text| (Arch::Any, text))).collect()
}

/// Keeps the comments around the old value.
fn put(table: &mut dyn TableLike, key: &str, text: &str) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) if old.as_str() == Some(text) => {}
        Some(old) => {
            let decor = old.decor().clone();
            *old = text.into();
            *old.decor_mut() = decor;
        }
        None => drop(table.insert(key, toml_edit::value(text))),
    }
}

fn put_by_arch(table: &mut dyn TableLike, key: &str, texts: impl Iterator<Item = (Arch, String)>) {
    for (arch, text) in texts {
        if arch == Arch::Any {
            return put(table, key, &text);
        }
        if table.get(key).is_none_or(|item| !item.is_table_like()) {
            let mut dotted = InlineTable::new();
            dotted.set_dotted(true);
            table.insert(key, toml_edit::value(dotted));
        }
        if let Some(each) = table.get_mut(key).and_then(Item::as_table_like_mut) {
            // It may go by Debian's name.
            let name = each.iter().map(|(name, _)| name).find(|name| name.parse() == Ok(arch));
            let name = name.unwrap_or(arch.name()).to_owned();
            put(each, &name, &text);
        }
    }
}

fn describe(download: &Download, has_lines: bool) -> InlineTable {
    let number = |size: u64| Value::from(size.cast_signed());
    let mut entry = InlineTable::from_iter([("size", number(download.size))]);
    if let Some(unpacked) = download.unpacked {
        let fields = [("sha256", unpacked.sha256.to_string().into()), ("size", number(unpacked.size))];
        entry.insert("unpacked", InlineTable::from_iter(fields).into());
    }
    if let Some(hash) = download.manifest_hash {
        entry.insert("manifest_hash", hash.to_string().into());
    }
    let mut patches = Array::from_iter(download.patches.iter().map(|patch| {
        let [from, sha256] = [patch.from, patch.sha256].map(|digest| Value::from(digest.to_string()));
        InlineTable::from_iter([("from", from), ("sha256", sha256), ("size", number(patch.size))])
    }));
    if has_lines {
        patches.iter_mut().for_each(|patch| patch.decor_mut().set_prefix("\n  "));
        patches.set_trailing("\n");
        patches.set_trailing_comma(true);
    }
    if !patches.is_empty() {
        entry.insert("patches", patches.into());
    }
    entry
}

impl<'a> Table<'a> {
    pub fn open(path: &'a str, bytes: &[u8], keys: &'a [&'a str]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| anyhow!("{path} is not in UTF-8: save it as that"))?;
        let document = text.trim_start_matches(BOM).parse().with_context(|| format!("cannot read {path}"))?;
        Ok(Self { path, keys, document, has_bom: text.starts_with(BOM), has_crlf: text.contains("\r\n") })
    }

    /// Refuses what would lose something that a person has written, or leave some devices on the old file.
    pub fn check(&self, urls: &BTreeMap<Arch, &str>) -> Result<()> {
        let (path, name) = (self.path, self.keys.join("."));
        let table = self.keys.iter().try_fold(self.document.as_item(), |item, key| item.get(key));
        let get = |key: &str| table.and_then(|table| table.get(key));
        ensure!(
            get("source").is_none(),
            "[{name}] in {path} has a `source`, and no download: change that folder's files"
        );
        for key in ["version", "sha256"] {
            ensure!(
                !by_arch(get(key)).iter().any(|(_, text)| is_template(text)),
                "`{key}` of [{name}] in {path} is a template: change the vars that it uses, or put a plain value there"
            );
        }
        for (arch, old) in by_arch(get("url")) {
            let new = match (arch, urls.get(&arch)) {
                (Arch::Any, None) => {
                    remark!(
                        "warning: [{name}] in {path} had one file for all architectures. A device of any that has no --url now gets none"
                    );
                    urls.values().next()
                }
                (_, Some(new)) => Some(new),
                (_, None) => bail!(
                    "[{name}] in {path} has a file for {0}: give --url {0}=URL too, or take {0} out of `url` and `sha256`",
                    arch.name()
                ),
            };
            ensure!(
                !is_template(old) || new.is_some_and(|new| is_template(new)),
                "`url` of [{name}] in {path} is a template, which may keep a secret out of the repo: give the new template with --url, and a copy of the release with --file"
            );
        }
        Ok(())
    }

    pub fn set(&mut self, version: &str, artifacts: &BTreeMap<Arch, Artifact>) -> Result<()> {
        let malformed = || anyhow!("`{}` in {} is not a table: correct it", self.keys.join("."), self.path);
        let mut item = self.document.as_item_mut();
        for key in self.keys {
            let mut new = toml_edit::Table::new();
            new.set_implicit(true);
            let new = if item.is_table() { Item::Table(new) } else { toml_edit::value(InlineTable::new()) };
            item = item.as_table_like_mut().ok_or_else(malformed)?.entry(key).or_insert(new);
        }
        let has_header = item.as_table().is_some_and(|table| !table.is_dotted());
        let table = item.as_table_like_mut().ok_or_else(malformed)?;
        put(table, "version", version);
        put_by_arch(table, "url", artifacts.iter().map(|(arch, own)| (*arch, own.url.clone())));
        put_by_arch(table, "sha256", artifacts.iter().map(|(arch, own)| (*arch, own.sha256.to_string())));

        let entries = artifacts
            .values()
            .filter_map(|own| Some((own.sha256.to_string(), describe(own.download.as_ref()?, has_header))));
        let entries: Vec<_> = entries.collect();
        match (entries.is_empty(), has_header) {
            (true, _) => table.remove("download"),
            (false, true) => {
                let mut all = toml_edit::Table::from_iter(
                    entries.into_iter().map(|(name, entry)| (name, entry.into_table())),
                );
                all.set_implicit(true);
                table.insert("download", Item::Table(all))
            }
            (false, false) => table.insert("download", toml_edit::value(InlineTable::from_iter(entries))),
        };
        Ok(())
    }

    pub fn text(&self) -> String {
        let text = self.document.to_string();
        let text = if self.has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        format!("{}{text}", if self.has_bom { BOM } else { "" })
    }
}
