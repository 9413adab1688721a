//! Changing inventory entries where they stand, with the comments and columns around them kept.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value};
use trimtab_fleet::{
    Fleet, Tree,
    document::text_of,
    inventory::{
        reshard::{self, Changes},
        shard::{FOLDER, is_sharded},
        with_cells,
    },
    tree::File,
};

use crate::{repo::Repo, shard};

pub enum Field {
    Key(String),
    Recipient(String),
    Retired,
    Label(String, String),
    NoLabel(String),
}

impl Field {
    fn cell(&self) -> (String, String) {
        match self {
            Self::Key(key) => ("key".into(), key.clone()),
            Self::Recipient(recipient) => ("recipient".into(), recipient.clone()),
            Self::Retired => ("retired".into(), "true".into()),
            Self::Label(name, value) => (name.clone(), value.clone()),
            Self::NoLabel(name) => (name.clone(), String::new()),
        }
    }
}

/// By device.
#[derive(Default)]
pub struct Entries(BTreeMap<String, Vec<Field>>);

impl Entries {
    /// Of two values for one label, the first counts.
    pub fn set(&mut self, id: &str, field: Field) {
        let fields = self.0.entry(id.into()).or_default();
        let is_set = |own: &Field| matches!((own, &field), (Field::Label(own, _), Field::Label(name, _)) if own == name);
        if !fields.iter().any(is_set) {
            fields.push(field);
        }
    }

    /// Writes nothing unless the fleet still reads afterwards.
    pub fn write(mut self, repo: &Repo, tree: Tree, fleet: &Fleet) -> Result<()> {
        let mut new = BTreeMap::new();
        if is_sharded(&tree) {
            (new, self.0) = self.0.into_iter().partition(|(id, _)| fleet.find(id).is_none());
        }
        let (files, edited) = self.apply(tree, fleet)?;
        let additions = (!new.is_empty()).then(|| as_rows(&new, edited.tree())).transpose()?;
        additions.iter().try_for_each(|changes| shard::refuse_ignored(repo, changes))?;
        files.iter().try_for_each(|(path, text)| repo.write(path, text))?;
        additions.iter().try_for_each(|changes| shard::apply(repo, changes))
    }

    /// Returns the files that change, each with its text, and the fleet that results.
    pub fn apply(self, mut tree: Tree, fleet: &Fleet) -> Result<(Vec<(String, String)>, Fleet)> {
        let (mut sheets, mut files) = (BTreeMap::<_, BTreeMap<_, _>>::new(), Vec::new());
        let bytes = |path: &str| tree.get(path).map_or(&[][..], File::bytes);
        for (id, fields) in self.0 {
            let path =
                fleet.find(&id).map_or(format!("devices/{id}.toml"), |device| device.at.file.to_string());
            if path.ends_with(".toml") {
                let text = with_fields(&text_of(&path, bytes(&path))?, &fields)
                    .with_context(|| format!("cannot edit {path}"))?;
                files.push((path, text));
                continue;
            }
            let cells = cells(&path, &fields)?;
            sheets.entry(path).or_default().insert(id, cells);
        }
        for (path, changes) in sheets {
            let text = with_cells(&path, bytes(&path), &changes)?;
            files.push((path, text));
        }
        files.iter().for_each(|(path, text)| tree.insert(path, File::plain(text.as_str())));
        Ok((files, Fleet::read(tree)?))
    }
}

fn cells(path: &str, fields: &[Field]) -> Result<Vec<(String, String)>> {
    let is_reserved = |field: &&Field| matches!(field, Field::Label(name, _) if ["id", "key", "recipient", "pin", "retired"].contains(&name.as_str()));
    if let Some(field) = fields.iter().find(is_reserved) {
        anyhow::bail!(
            "`{}` cannot be a label in {path}, where that column means something else: rename it",
            field.cell().0
        );
    }
    Ok(fields.iter().map(Field::cell).collect())
}

/// What gives each new device a row in a sharded inventory. The files outside its folder stay as they are.
fn as_rows(new: &BTreeMap<String, Vec<Field>>, tree: &Tree) -> Result<Changes> {
    const SHEET: &str = "devices/accepted.csv";
    let ids: String = new.keys().flat_map(|id| [id, "\n"]).collect();
    let rows = new.iter().map(|(id, fields)| Ok((id.clone(), cells(FOLDER, fields)?)));
    let text = with_cells(SHEET, format!("id\n{ids}").as_bytes(), &rows.collect::<Result<_>>()?)?;
    let mut sharded = Tree::from_iter([(SHEET, text)]);
    tree.under(FOLDER).for_each(|(path, _, file)| sharded.insert(path, file.clone()));
    let mut changes = reshard::plan(&sharded)?;
    changes.removals.remove(SHEET);
    Ok(changes)
}

fn with_fields(text: &str, fields: &[Field]) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    for field in fields {
        let (name, value) = field.cell();
        match field {
            Field::Label(..) => {
                let labels = document.entry("labels").or_insert(InlineTable::new().into());
                put(labels.as_table_like_mut().context("`labels` is not a table")?, &name, value.into());
                labels.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
            }
            Field::NoLabel(_) => {
                document
                    .get_mut("labels")
                    .and_then(Item::as_table_like_mut)
                    .and_then(|labels| labels.remove(&name));
            }
            Field::Retired => put(document.as_table_mut(), &name, true.into()),
            Field::Key(_) | Field::Recipient(_) => put(document.as_table_mut(), &name, value.into()),
        }
    }
    let edited = document.to_string().replace("\r\n", "\n");
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

fn put(table: &mut dyn TableLike, name: &str, mut value: Value) {
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(name, value.into())),
    }
}
