//! Making a pack and its index: from what a host sends, or from the objects of other packs.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use flate2::{Compression, Crc, write::ZlibEncoder};
use git2::Oid;
use trimtab_sys::{draft::Draft, record, section::Section};

use super::{
    id::Hasher,
    index::{self, Row},
    object::{KINDS, Object, damaged},
    reader::{Entry, Form, ID_DELTA, Recent, object_at},
    store::Store,
};

const SIGNATURE: &[u8; 8] = b"PACK\0\0\0\x02";
/// The signature and the number of entries.
const HEADER: u64 = 12;
const CHECKSUM: usize = 20;

pub struct Writer {
    folder: PathBuf,
    draft: Draft,
    offsets: HashMap<Oid, u64>,
}

impl Writer {
    /// `name` is its file's until it is whole.
    pub fn create(folder: &Path, name: &str) -> io::Result<Self> {
        record::make_folder(folder)?;
        let draft = Draft::create(File::open(folder)?, name)?;
        Ok(Self { folder: folder.into(), draft, offsets: HashMap::new() })
    }

    /// Goes on with the start of a pack that was set aside, or left by a power cut. `each` is shown what that has.
    pub fn resume(folder: &Path, name: &str, each: &mut dyn FnMut(&[u8])) -> io::Result<Self> {
        let draft = Draft::resume(File::open(folder)?, name)?;
        let writer = Self { folder: folder.into(), draft, offsets: HashMap::new() };
        writer.read(0, writer.size(), each).map(|()| writer)
    }

    /// Leaves what has arrived on the disk, for [`Writer::resume`].
    pub fn set_aside(self, name: &str) -> io::Result<()> {
        self.draft.place(name)
    }

    pub fn size(&self) -> u64 {
        self.draft.size()
    }

    /// Takes the next bytes of a pack from a host.
    pub fn receive(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.draft.write_all(bytes)
    }

    /// Finds the id of each object of a pack that has arrived whole. A base that the host has left out is added from `held`.
    /// A delta whose base is nowhere is for another device's share, and gets no place in the index.
    ///
    /// Fails with `TimedOut` at the deadline: long chains of deltas can take time that grows with their square.
    pub fn index(self, held: &Store, deadline: Instant) -> io::Result<()> {
        let (mut count, mut stated) = ([0; 4], [0; CHECKSUM]);
        let end = self.size().saturating_sub(CHECKSUM as u64);
        self.draft.file().read_exact_at(&mut count, SIGNATURE.len() as u64)?;
        self.draft.file().read_exact_at(&mut stated, end)?;
        let mut checksum = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        self.read(0, end, &mut |bytes| checksum.update(bytes))?;
        if checksum.finish().as_ref() != stated {
            return Err(damaged("its checksum is wrong"));
        }
        self.index_start((u32::from_be_bytes(count), end), held, deadline)
    }

    /// As [`Writer::index`], for the first `count` entries, which reach to `end`. Each id is worked out, so they need no checksum.
    pub fn index_start(
        mut self,
        (count, end): (u32, u64),
        held: &Store,
        deadline: Instant,
    ) -> io::Result<()> {
        let (hasher, mut recent) = (Hasher::new()?, Recent::default());
        let mut deltas = self.read_entries(count, end, &hasher)?;
        while !deltas.is_empty() {
            let (count, mut waiting) = (deltas.len(), Vec::new());
            for offset in deltas {
                loop {
                    if Instant::now() >= deadline {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    let find = |id| Ok(self.offsets.get(&id).copied());
                    match object_at(self.draft.file(), offset, &find, &mut recent, &held.scratch)? {
                        Ok(object) => break self.note(hasher.watch(object)?.id()?, offset)?,
                        Err(id) => match held.object(id)? {
                            Some(base) => self.add(id, base)?,
                            // It may be the result of a later delta.
                            None => break waiting.push(offset),
                        },
                    }
                }
            }
            if waiting.len() == count {
                break;
            }
            deltas = waiting;
        }
        if self.offsets.is_empty() { Ok(()) } else { self.seal().map(drop) }
    }

    /// Notes the whole objects, drops what follows the entries, and returns the offsets of the deltas.
    fn read_entries(&mut self, count: u32, end: u64, hasher: &Hasher) -> io::Result<Vec<u64>> {
        let pack = self.draft.file().clone();
        let (mut offset, mut deltas) = (HEADER, Vec::new());
        for _ in 0..count {
            let entry = Entry::at(&pack, offset)?;
            let mut data = entry.data(&pack);
            if let Form::Whole(kind) = entry.form {
                self.note(hasher.watch(Object::new(kind, entry.size, &mut data)?)?.id()?, offset)?;
            } else if io::copy(&mut data.by_ref().take(entry.size + 1), &mut io::sink())? == entry.size {
                deltas.push(offset);
            } else {
                return Err(damaged("a delta does not have the size that it states"));
            }
            offset = entry.data_offset + data.total_in();
        }
        if offset != end {
            return Err(damaged("its entries do not fill it"));
        }
        self.draft.rewind_to(offset);
        Ok(deltas)
    }

    /// Writes the pack from these objects of `store`, and fails once it is larger than `fits` allows. Returns its path.
    pub fn gather(
        mut self,
        store: &Store,
        ids: impl Iterator<Item = Oid>,
        fits: impl Fn(u64) -> bool,
    ) -> io::Result<PathBuf> {
        let missing = || damaged("an object is missing");
        let places = ids.map(|id| Ok((store.locate(id)?.ok_or_else(missing)?, id)));
        let mut places = places.collect::<io::Result<Vec<_>>>()?;
        places.sort_unstable();
        self.draft.write_all(&[SIGNATURE.as_slice(), &[0; 4]].concat())?;
        for &((number, offset), id) in &places {
            let (pack, entry) = (store.pack(number), Entry::at(store.pack(number), offset)?);
            let base = match entry.form {
                Form::Whole(_) => None,
                Form::AfterId(base) => Some(base),
                Form::AfterOffset(base) => places
                    .binary_search_by_key(&(number, base), |(place, _)| *place)
                    .ok()
                    .map(|at| places[at].1),
            };
            // A delta stays one if its base is already here, which also rules out a circle.
            match base.filter(|base| self.offsets.contains_key(base)) {
                Some(base) => {
                    self.append(id, ID_DELTA, entry.size, base.as_bytes(), &mut entry.data(pack))?
                }
                None => self.add(id, store.object(id)?.ok_or_else(missing)?)?,
            }
            if !fits(self.size()) {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        self.seal()
    }

    fn note(&mut self, id: Oid, offset: u64) -> io::Result<()> {
        self.offsets.insert(id, offset).map_or(Ok(()), |_| Err(damaged("it holds an object twice")))
    }

    fn add(&mut self, id: Oid, mut object: Object) -> io::Result<()> {
        let kind = (1..).zip(KINDS).find(|(_, kind)| *kind == object.kind).map_or(0, |(number, _)| number);
        self.append(id, kind, object.size, &[], &mut object)
    }

    fn append(&mut self, id: Oid, kind: u8, size: u64, base: &[u8], data: &mut dyn Read) -> io::Result<()> {
        self.note(id, self.size())?;
        let (mut head, mut byte, mut rest) = (Vec::new(), kind << 4 | (size & 0xf) as u8, size >> 4);
        while rest > 0 {
            head.push(byte | 0x80);
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        head.push(byte);
        self.draft.write_all(&[&head, base].concat())?;
        let mut encoder = ZlibEncoder::new(&mut self.draft, Compression::default());
        io::copy(data, &mut encoder)?;
        encoder.finish().map(drop)
    }

    fn read(&self, from: u64, to: u64, each: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        read(self.draft.file(), from, to, each)
    }

    /// Completes the header and the checksum, and names the pack after that, as Git does. Nothing is synced.
    fn seal(mut self) -> io::Result<PathBuf> {
        let offsets = std::mem::take(&mut self.offsets).into_iter();
        let mut rows: Vec<_> = offsets.map(|(id, offset)| Row { id, crc: 0, offset }).collect();
        rows.sort_unstable_by_key(|row| row.offset);
        let header = [SIGNATURE.as_slice(), &(rows.len() as u32).to_be_bytes()].concat();
        self.draft.file().write_all_at(&header, 0)?;
        let mut checksum = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        checksum.update(&header);
        self.read(HEADER, rows.first().map_or(HEADER, |first| first.offset), &mut |bytes| {
            checksum.update(bytes)
        })?;
        for at in 0..rows.len() {
            let (end, mut crc) = (rows.get(at + 1).map_or(self.size(), |next| next.offset), Crc::new());
            self.read(rows[at].offset, end, &mut |bytes| {
                checksum.update(bytes);
                crc.update(bytes);
            })?;
            rows[at].crc = crc.sum();
        }
        let checksum = checksum.finish();
        self.draft.write_all(checksum.as_ref())?;
        let name = Oid::from_bytes(checksum.as_ref()).map_err(io::Error::other)?;
        let mut index = Draft::create(File::open(&self.folder)?, "draft-index")?;
        index.write_all(&index::encode(rows, checksum.as_ref())?)?;
        self.draft.place(format!("pack-{name}.pack"))?;
        index.place(format!("pack-{name}.idx")).map(|()| self.folder.join(format!("pack-{name}.pack")))
    }
}

/// Whether a pack or an index ends in the checksum of the rest. After a power cut, one that was not synced may not.
pub fn is_sealed(path: &Path) -> bool {
    let check = || {
        let file = Arc::new(File::open(path)?);
        let (end, mut stated) = (file.metadata()?.len().saturating_sub(CHECKSUM as u64), [0; CHECKSUM]);
        let mut checksum = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        file.read_exact_at(&mut stated, end)?;
        read(&file, 0, end, &mut |bytes| checksum.update(bytes))?;
        io::Result::Ok(checksum.finish().as_ref() == stated)
    };
    check().unwrap_or(false)
}

fn read(file: &Arc<File>, from: u64, to: u64, each: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    let mut reader = BufReader::new(Section::new(file, from..to));
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let count = bytes.len();
        each(bytes);
        reader.consume(count);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command, time::Duration};

    use super::*;

    fn sh(folder: &Path, script: &str) -> Vec<u8> {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(folder).env("HOME", folder).env("GIT_CONFIG_NOSYSTEM", "1");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Three commits with files that are alike, two of them too large to be held in memory as a base.
    fn repo() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        sh(
            folder.path(),
            "git init -q; git config user.name T; git config user.email t@example.com; touch empty
            for n in 1 2 3; do
                { seq $n 150000; seq 999; } >large; seq $n 2000 >small; tac large >reversed; cat small small >twice$n
                git add -A; git commit -qm $n
            done",
        );
        folder
    }

    fn index(pack: &[u8], into: &Path, held: &[PathBuf]) -> io::Result<()> {
        let mut writer = Writer::create(&into.join("pack"), "draft")?;
        writer.receive(pack)?;
        writer.index(&Store::open(held, into), Instant::now() + Duration::from_secs(600))
    }

    /// Git must find the pack whole, and make the very same index of it.
    fn assert_git_agrees(repo: &Path, name: &str) {
        sh(
            repo,
            &format!("git index-pack -o {name}.idx {name}/pack/*.pack; cmp {name}.idx {name}/pack/*.idx"),
        );
    }

    #[test]
    fn whole_thin_and_merged_packs_get_the_index_that_git_makes() {
        let repo = repo();
        let repo = repo.path();
        for (name, options) in [("ids", ""), ("offsets", "--delta-base-offset")] {
            let pack = sh(repo, &format!("echo HEAD~ | git pack-objects -q --revs --stdout {options}"));
            index(&pack, &repo.join(name), &[]).unwrap();
            assert_git_agrees(repo, name);
        }
        let thin = sh(repo, "printf 'HEAD\\n^HEAD~\\n' | git pack-objects -q --revs --thin --stdout");
        index(&thin, &repo.join("alone"), &[]).unwrap();
        let has = |name: &str| {
            let id = String::from_utf8(sh(repo, &format!("git rev-parse {name}"))).unwrap();
            Store::open(&[repo.join("alone")], repo).object(id.trim().parse().unwrap()).unwrap().is_some()
        };
        assert_eq!(["HEAD", "HEAD:large"].map(has), [true, false], "a delta without its base is left out");
        index(&thin, &repo.join("thin"), &[repo.join("offsets")]).unwrap();
        assert_git_agrees(repo, "thin");

        let ids = String::from_utf8(sh(repo, "git rev-list --objects --no-object-names -1 HEAD")).unwrap();
        let store = Store::open(&["offsets", "thin"].map(|name| repo.join(name)), repo);
        let writer = Writer::create(&repo.join("merged/pack"), "draft").unwrap();
        writer.gather(&store, ids.lines().map(|id| id.parse().unwrap()), |_| true).unwrap();
        assert_git_agrees(repo, "merged");
    }

    #[test]
    fn a_pack_that_is_changed_anywhere_or_cut_short_gives_no_panic_and_no_object_under_a_wrong_id() {
        let repo = repo();
        let repo = repo.path();
        let blobs = "for n in 1 2 3; do { seq 40; echo $n; } | git hash-object -w --stdin; done";
        let pack = sh(repo, &format!("{blobs} | git pack-objects -q --stdout --delta-base-offset"));
        let (into, body) = (repo.join("into"), &pack[..pack.len() - CHECKSUM]);
        for at in 0..pack.len() {
            assert!(index(&pack[..at], &into, &[]).is_err());
        }
        for (at, bit) in (0..body.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            let mut changed = body.to_vec();
            changed[at] ^= 1 << bit;
            changed.extend(aws_lc_rs::digest::digest(&SHA1_FOR_LEGACY_USE_ONLY, &changed).as_ref());
            if index(&changed, &into, &[]).is_ok()
                && Store::open(std::slice::from_ref(&into), repo).packed_ids().unwrap().len() == 3
            {
                assert_git_agrees(repo, "into");
                fs::remove_file(repo.join("into.idx")).unwrap();
            }
            fs::remove_dir_all(&into).unwrap();
        }
    }
}
