//! What the agent owns on the device, and what was there before.
//!
//! A record is written before the change that it describes, and is a file of its own: an update
//! costs one small write, and damage costs one record. Without a record nothing is ever pruned.

use std::{
    any::Any,
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use trimtab_fleet::{Digest, tree::Content};
use trimtab_sys::record::{self, ReadError};

use crate::host::{entry::content_of, explain, fault_point, if_exists, list, uptime};

/// For how long the status tells of a hand edit that is gone.
const LOST_EDIT_SHOWN: Duration = Duration::from_secs(86_400);

/// One sort of record. All of that sort make a table, which is a folder below `owned/`.
pub trait Record: Any + PartialEq + Serialize + DeserializeOwned {
    const TABLE: &'static str;

    /// Whether agent 0.1.0 would take this record for a damaged one, and delete it.
    /// Such a record is kept in a second folder, where that agent does not look.
    fn is_newer(_name: &str) -> bool {
        false
    }
}

/// What it takes to open a table.
#[derive(Clone, Copy)]
pub struct Schema {
    table: &'static str,
    parse: fn(&str) -> Option<Rc<dyn Any>>,
    is_newer: fn(&str) -> bool,
}

impl Schema {
    pub const fn of<T: Record>() -> Self {
        let parse = |json: &str| Some(Rc::new(serde_json::from_str::<T>(json).ok()?) as Rc<dyn Any>);
        Self { table: T::TABLE, parse, is_newer: T::is_newer }
    }
}

/// A record that says something only by being there.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Flag;

impl Record for Flag {
    const TABLE: &'static str = "pending";
}

#[derive(Serialize, Deserialize)]
struct Named {
    name: String,
    record: Box<RawValue>,
}

#[derive(Clone)]
struct Table {
    schema: Schema,
    records: BTreeMap<String, Rc<dyn Any>>,
    /// Records that are only in memory, since they could not be written.
    unsaved: BTreeMap<String, Box<RawValue>>,
    /// Files and folders that may hold a sound record, with why they could not be read.
    unreadable: BTreeMap<PathBuf, String>,
}

#[derive(Clone)]
pub struct Records {
    folder: PathBuf,
    tables: Vec<Table>,
    /// False in a copy for a dry run, which changes only the memory.
    durable: bool,
    /// Files to delete, once it is certain that they are damaged.
    damaged: Vec<PathBuf>,
    /// What to tell a person about a record that is lost, and about the last one that could not be written.
    loss: Option<String>,
    write_failure: Option<String>,
    /// The same about the last hand edit of which no copy was kept, and the uptime until which to tell it.
    lost_edit: Option<(String, Duration)>,
}

impl Records {
    pub fn open(folder: PathBuf, schemas: impl IntoIterator<Item = Schema>) -> Self {
        let mut this = Self {
            folder,
            tables: Vec::new(),
            durable: true,
            damaged: Vec::new(),
            loss: None,
            write_failure: None,
            lost_edit: None,
        };
        for schema in schemas {
            this.table_for(schema);
        }
        this
    }

    /// Goes on in `folder`, which is another OS slot's. What `is_shared`, by its table and name, is taken along.
    /// With `is_fresh`, all else in that folder is about an image that is gone. It is safe to repeat.
    pub fn move_to(
        &mut self,
        folder: PathBuf,
        is_fresh: bool,
        is_shared: &dyn Fn(&str, &str) -> bool,
    ) -> io::Result<()> {
        let emptied = if is_fresh { if_exists(fs::remove_dir_all(&folder)).map(drop) } else { Ok(()) };
        let (old, mut copied) = (self.reopen(folder), Ok(()));
        let copy = |from: PathBuf, to: PathBuf| match if_exists(fs::File::open(from))? {
            Some(mut file) => record::write_with(&to, &mut |out| io::copy(&mut file, out).map(drop)),
            None => record::remove(&to),
        };
        for (Table { schema, records, .. }, own) in old.tables.iter().zip(&self.tables) {
            for name in records.keys().chain(own.records.keys()).filter(|name| is_shared(schema.table, name))
            {
                let original = copy(old.original_file(name), self.original_file(name));
                copied =
                    copied.and(original.and_then(|()| copy(old.file(schema, name), self.file(schema, name))));
            }
        }
        self.reopen(self.folder.clone());
        emptied.and(copied)
    }

    /// Reads the same tables from `folder`, and returns what it had before.
    pub fn reopen(&mut self, folder: PathBuf) -> Self {
        let schemas: Vec<_> = self.tables.iter().map(|table| table.schema).collect();
        std::mem::replace(self, Self::open(folder, schemas))
    }

    /// A copy for a dry run, whose changes never reach the disk.
    pub fn scratch(&self) -> Self {
        Self { durable: false, ..self.clone() }
    }

    fn table<T: Record>(&self) -> Option<&Table> {
        let table = self.tables.iter().find(|table| table.schema.table == T::TABLE);
        debug_assert!(table.is_some(), "the kind that uses the table {} must list it", T::TABLE);
        table
    }

    /// Opens it, if this is its first use.
    fn table_for(&mut self, schema: Schema) -> usize {
        self.tables.iter().position(|table| table.schema.table == schema.table).unwrap_or_else(|| {
            let index = self.tables.len();
            self.tables.push(Table {
                schema,
                records: BTreeMap::new(),
                unsaved: BTreeMap::new(),
                unreadable: BTreeMap::new(),
            });
            for is_newer in [false, true] {
                self.load(index, self.folder_of(&schema, is_newer));
            }
            index
        })
    }

    fn folder_of(&self, schema: &Schema, is_newer: bool) -> PathBuf {
        self.folder.join(if is_newer { format!("{}-2", schema.table) } else { schema.table.into() })
    }

    fn file(&self, schema: &Schema, name: &str) -> PathBuf {
        self.folder_of(schema, (schema.is_newer)(name)).join(format!("{}.json", Digest::of(name.as_bytes())))
    }

    /// Reads one record, or a folder of them.
    fn load(&mut self, index: usize, path: PathBuf) {
        let failure = if path.extension().is_some() {
            self.load_record(index, &path).err()
        } else {
            let files = list(&path).map(|entries| entries.into_iter().map(|entry| entry.path()));
            let is_record = |file: &PathBuf| file.extension().is_some_and(|ending| ending == "json");
            let loaded = files.map(|files| files.filter(is_record).for_each(|file| self.load(index, file)));
            loaded.err().map(|error| explain(&path.to_string_lossy(), &error))
        };
        self.tables[index].unreadable.extend(failure.map(|failure| (path, failure)));
    }

    fn load_record(&mut self, index: usize, file: &Path) -> Result<(), String> {
        let table = &mut self.tables[index];
        let error = match record::read::<Named>(file) {
            Ok(None) => return Ok(()),
            Ok(Some(Named { name, record })) => {
                let record = (table.schema.parse)(record.get());
                let record = record.ok_or_else(|| format!("{} is from a newer agent", file.display()))?;
                table.unsaved.remove(&name);
                table.records.insert(name, record);
                return Ok(());
            }
            Err(error @ ReadError::Damaged(_)) => {
                self.damaged.push(file.into());
                error
            }
            // The card has lost it, and waiting would leave its resource unmanaged for good.
            Err(ReadError::Io(error)) if error.raw_os_error() == Some(libc::EIO) => error.into(),
            Err(ReadError::Io(error)) => return Err(explain(&file.to_string_lossy(), &error)),
            Err(error @ ReadError::Newer { .. }) => return Err(error.to_string()),
        };
        self.loss = Some(format!(
            "a record of ownership is lost, so its resource will not be pruned ({error}): check the card"
        ));
        Ok(())
    }

    /// Fails if there may be a record of this name, in any table, that could not be read.
    pub fn check(&self, name: &str) -> Result<(), String> {
        self.tables.iter().try_for_each(|table| self.check_in(table, name))
    }

    pub fn are_all_read(&self) -> bool {
        self.tables.iter().all(|table| table.unreadable.is_empty())
    }

    fn check_in(&self, table: &Table, name: &str) -> Result<(), String> {
        if table.unreadable.is_empty() {
            return Ok(());
        }
        match self.file(&table.schema, name).ancestors().take(2).find_map(|path| table.unreadable.get(path)) {
            Some(failure) => Err(format!("its record cannot be read, since {failure}")),
            None => Ok(()),
        }
    }

    pub fn get<T: Record>(&self, name: &str) -> Option<&T> {
        self.table::<T>()?.records.get(name)?.downcast_ref()
    }

    /// In the order of their names.
    pub fn all<T: Record>(&self) -> impl DoubleEndedIterator<Item = (&str, &T)> {
        let records = self.table::<T>().into_iter().flat_map(|table| &table.records);
        records.filter_map(|(name, record)| Some((name.as_str(), record.downcast_ref()?)))
    }

    /// Writes nothing if nothing changed, and changes nothing if the write fails.
    pub fn put<T: Record>(&mut self, name: &str, record: T) -> Result<(), String> {
        self.store(name, record, false)
    }

    /// For notes that must not stand in the way of a repair: on a full disk they last until the agent ends.
    pub fn put_anyway<T: Record>(&mut self, name: &str, record: T) {
        let _ = self.store(name, record, true);
    }

    /// As [`Records::put_anyway`]. A record that is not there begins as the default.
    pub fn update<T: Record + Clone + Default>(&mut self, name: &str, update: impl FnOnce(&mut T)) {
        let mut record = self.get(name).cloned().unwrap_or_default();
        update(&mut record);
        self.put_anyway(name, record);
    }

    fn store<T: Record>(&mut self, name: &str, record: T, anyway: bool) -> Result<(), String> {
        if self.get(name) == Some(&record) {
            return Ok(());
        }
        let json = to_raw_value(&record).map_err(|error| error.to_string())?;
        let index = self.table_for(Schema::of::<T>());
        self.write(index, name, json, anyway)?;
        self.tables[index].records.insert(name.into(), Rc::new(record));
        Ok(())
    }

    fn write(&mut self, index: usize, name: &str, json: Box<RawValue>, anyway: bool) -> Result<(), String> {
        if !self.durable {
            return Ok(());
        }
        let (table, named) = (&self.tables[index], Named { name: name.into(), record: json });
        let written = self.check_in(table, name).and_then(|()| {
            let written = fault_point().and_then(|()| record::write(&self.file(&table.schema, name), &named));
            written.map_err(|error| unrecorded(&error))
        });
        let unsaved = &mut self.tables[index].unsaved;
        match written {
            Ok(()) => drop(unsaved.remove(name)),
            Err(failure) if anyway => {
                unsaved.insert(named.name, named.record);
                self.write_failure = Some(format!("the agent keeps its records in memory, since {failure}"));
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    pub fn remove<T: Record>(&mut self, name: &str) {
        let index = self.table_for(Schema::of::<T>());
        self.remove_in(index, name);
    }

    /// Whether the next agent would find it. It may, even after [`Records::remove`] on a failing disk.
    pub fn is_on_disk<T: Record>(&self, name: &str) -> bool {
        self.file(&Schema::of::<T>(), name).try_exists().unwrap_or(true)
    }

    fn remove_in(&mut self, index: usize, name: &str) {
        let table = &mut self.tables[index];
        table.unsaved.remove(name);
        if table.records.remove(name).is_some() && self.durable {
            let (table, file) = (&self.tables[index], self.file(&self.tables[index].schema, name));
            let remove = || fault_point().and_then(|()| record::remove(&file));
            if let Some(Err(error)) = self.check_in(table, name).is_ok().then(remove) {
                tracing::warn!("cannot remove {}: {error}", file.display());
            }
        }
    }

    /// Reads what could not be read before, and writes what could not be written.
    pub fn catch_up(&mut self) {
        for file in self.damaged.drain(..).filter(|_| self.durable) {
            if matches!(record::read::<Named>(&file), Err(ReadError::Damaged(_))) {
                let _ = fs::remove_file(file);
            }
        }
        self.write_failure = None;
        for index in 0..self.tables.len() {
            for path in std::mem::take(&mut self.tables[index].unreadable).into_keys() {
                self.load(index, path);
            }
            for (name, json) in std::mem::take(&mut self.tables[index].unsaved) {
                let _ = self.write(index, &name, json, true);
            }
        }
    }

    /// What a person should know about the disk.
    pub fn warning(&self) -> Option<String> {
        let unreadable = self.tables.iter().find_map(|table| table.unreadable.values().next());
        let unreadable = unreadable.map(|failure| {
            format!("a record of ownership cannot be read, so its resource is left alone: {failure}")
        });
        let records = unreadable.or_else(|| self.loss.clone()).or_else(|| self.write_failure.clone());
        let edit = self.lost_edit.iter().filter(|(_, until)| uptime() < *until).map(|(text, _)| text.clone());
        edit.chain(records).reduce(|edit, records| format!("{edit}; {records}"))
    }

    /// A hand edit of `path` has been replaced, and `error` kept it from being copied.
    pub fn note_lost_edit(&mut self, path: &str, error: &io::Error) {
        let text = format!("a hand edit of {path} is gone with no copy kept, since {}", unrecorded(error));
        self.lost_edit = Some((text, uptime() + LOST_EDIT_SHOWN));
    }

    fn original_file(&self, path: &str) -> PathBuf {
        self.folder.join("originals").join(Digest::of(path.as_bytes()).to_string())
    }

    /// Keeps a copy of the content that `path` had before the agent took it over.
    pub fn keep_original(&self, path: &str, content: &Content) -> Result<(), String> {
        let write = || {
            fault_point().and_then(|()| {
                record::write_with(&self.original_file(path), &mut |file| content.copy_to(file))
            })
        };
        if self.durable { write().map_err(|error| unrecorded(&error)) } else { Ok(()) }
    }

    /// `None` if the copy is lost or damaged. An error may pass, and is no reason to give it up.
    pub fn original(&self, path: &str, sha256: Digest) -> io::Result<Option<Content>> {
        let content = if_exists(fs::File::open(self.original_file(path)))?.map(content_of).transpose()?;
        Ok(content.filter(|content| content.digest() == sha256))
    }

    pub fn remove_original(&self, path: &str) {
        if self.durable {
            let _ = fs::remove_file(self.original_file(path));
        }
    }
}

/// Says that `state_dir` cannot be used.
pub fn unrecorded(error: &io::Error) -> String {
    explain("`state_dir`", error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Number(u32);

    impl Record for Number {
        const TABLE: &'static str = "numbers";
    }

    fn open(folder: &Path) -> Records {
        Records::open(folder.join("owned"), [Schema::of::<Number>()])
    }

    #[test]
    fn a_record_that_cannot_be_read_is_neither_absent_nor_overwritten_and_is_read_again() {
        let folder = tempfile::tempdir().unwrap();
        let mut first = open(folder.path());
        first.put("a", Number(7)).unwrap();
        let (file, aside) = (first.file(&Schema::of::<Number>(), "a"), folder.path().join("aside"));
        fs::rename(&file, &aside).and_then(|()| std::os::unix::fs::symlink(&file, &file)).unwrap();

        let mut records = open(folder.path());
        assert!(records.check("a").is_err() && records.check("b").is_ok() && records.warning().is_some());
        assert!(records.put("a", Number(0)).is_err());
        records.put_anyway("a", Number(0));
        fs::rename(&aside, &file).unwrap();
        records.catch_up();
        assert_eq!((records.get("a"), records.warning()), (Some(&Number(7)), None));
        assert_eq!(open(folder.path()).get("a"), Some(&Number(7)));
    }

    #[test]
    fn a_sound_record_of_a_newer_agent_is_kept_and_a_damaged_one_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let [newer, damaged] = ["a", "b"].map(|name| open(folder.path()).file(&Schema::of::<Number>(), name));
        record::write(&newer, &serde_json::json!({"name": "a", "record": {"complex": [1, 2]}})).unwrap();
        fs::write(&damaged, "{").unwrap();
        let mut records = open(folder.path());
        records.catch_up();
        assert_eq!((newer.exists(), records.check("a").is_ok()), (true, false));
        assert_eq!((damaged.exists(), records.check("b").is_ok()), (false, true));
    }

    #[test]
    fn a_shared_record_follows_the_booted_slot_with_its_original_and_the_others_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (mut records, original) = (open(folder.path()), Content::new(*b"old"));
        let go = |records: &mut Records, name, is_fresh| {
            records
                .move_to(folder.path().join(name), is_fresh, &|_, name| name.starts_with("/data"))
                .unwrap();
            Vec::from_iter(records.all::<Number>().map(|(name, number)| format!("{name}={}", number.0)))
        };
        ["/etc", "/data/a", "/data/b"].into_iter().for_each(|name| records.put(name, Number(1)).unwrap());
        records.keep_original("/data/a", &original).unwrap();
        assert_eq!(go(&mut records, "other", true), ["/data/a=1", "/data/b=1"]);
        assert!(records.original("/data/a", original.digest()).unwrap().is_some());
        ["/etc", "/data/a"].into_iter().for_each(|name| records.put(name, Number(2)).unwrap());
        records.remove::<Number>("/data/b");
        assert_eq!(go(&mut records, "owned", false), ["/data/a=2", "/etc=1"]);
        assert_eq!(go(&mut records, "other", false), ["/data/a=2", "/etc=2"]);
        assert_eq!(go(&mut records, "owned", true), ["/data/a=2"]);
    }

    #[test]
    fn a_scratch_copy_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut scratch = open(folder.path()).scratch();
        scratch.put("a", Number(1)).and_then(|()| scratch.keep_original("/a", &Content::new([]))).unwrap();
        assert_eq!(scratch.get("a"), Some(&Number(1)));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
