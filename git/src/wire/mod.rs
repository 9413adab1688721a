//! The part of Git's wire protocol, versions 0 and 2, that fetches one branch.
//!
//! Nothing here does I/O of its own, and every byte read may be hostile.

mod pack;
mod packet;

use std::ops::ControlFlow;

use trimtab_fleet::text::{clipped, one_line};

use self::packet::{DELIMITER, FLUSH, Packet, line};
pub use self::{
    pack::{Commits, Scanner},
    packet::{Incoming, Packets},
};
use crate::PullError;

/// What a host can do, from its greeting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub version_2: bool,
    shallow: bool,
    filter: bool,
    /// In version 0, it serves more than what its refs point at.
    any_object: bool,
    resumes: bool,
    /// In version 0, the options of [`V0_OPTIONS`] that the host offers.
    options: Vec<&'static str>,
}

/// How a host calls itself if it can leave out the start of a pack, as a server's mirror can.
pub const RESUMING_AGENT: &str = "trimtab-mirror";
/// The argument that asks for that, before a number of bytes. Git itself ignores it.
pub const SKIP: &str = "server-option=skip=";

impl Capabilities {
    /// Whether it may be asked for single trees and files.
    pub(crate) fn serves_objects(&self) -> bool {
        self.version_2 || self.any_object
    }

    /// Whether it can send a commit or a tree without what that points at.
    pub(crate) fn filters(&self) -> bool {
        self.filter && self.shallow
    }

    pub(crate) fn resumes(&self) -> bool {
        self.version_2 && self.resumes
    }
}

/// Its name in version 0.1.0.
pub type Dialect = Capabilities;

/// The acknowledgements are never read, but Azure DevOps refuses a client that does not ask for them.
const V0_OPTIONS: [&str; 6] =
    ["multi_ack", "multi_ack_detailed", "side-band-64k", "ofs-delta", "no-progress", "thin-pack"];
const V2_OPTIONS: [&str; 3] = ["ofs-delta", "no-progress", "thin-pack"];

/// One fetch: `tip` and its ancestors to `depth`, without what `have` holds.
#[derive(Clone, Copy, Debug)]
pub struct Want<'a> {
    pub tip: &'a str,
    /// A commit held with its whole tree, but without its parents.
    pub have: Option<&'a str>,
    /// With 0 it is the whole history, and `have` is held with all of its own.
    pub depth: u32,
    /// Trees and files may be left out.
    pub commits_only: bool,
}

/// What one fetch asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Request<'a> {
    Commit(Want<'a>, Omit),
    /// Each without what it points at, where the host can do that.
    Objects(&'a [String]),
}

/// What a host that filters leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Omit {
    Nothing,
    Files,
    TreesAndFiles,
}

impl<'a> From<Want<'a>> for Request<'a> {
    fn from(want: Want<'a>) -> Self {
        Self::Commit(want, if want.commits_only { Omit::TreesAndFiles } else { Omit::Nothing })
    }
}

pub fn is_commit_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Reads a host's first words. In version 0 they include the tip of `branch`, if there is one.
pub fn read_greeting(
    packets: &mut Packets<impl Incoming>,
    branch: &str,
) -> Result<(Capabilities, Option<String>), PullError> {
    let mut first = packets.text()?;
    if first.as_deref().is_some_and(|line| line.starts_with("# service=")) {
        while packets.text()?.is_some() {}
        first = packets.text()?;
    }
    if first.as_deref() == Some("version 1") {
        first = packets.text()?;
    }
    let Some(first) = first else { return Ok((Capabilities::default(), None)) };
    let mut capabilities = Capabilities { version_2: first == "version 2", ..Capabilities::default() };
    let mut note = |capability: &str| match capability {
        "object-format=sha256" => Err(PullError::Unreachable(
            "the repo uses SHA-256 objects: create it with SHA-1, Git's default".into(),
        )),
        _ => {
            capabilities.shallow |= capability == "shallow";
            capabilities.filter |= capability == "filter";
            capabilities.any_object |= capability == "allow-reachable-sha1-in-want";
            capabilities.resumes |= capability.strip_prefix("agent=") == Some(RESUMING_AGENT);
            capabilities.options.extend(V0_OPTIONS.iter().find(|option| **option == capability));
            Ok(())
        }
    };

    let mut tip = None;
    if first == "version 2" {
        while let Some(line) = packets.text()? {
            line.strip_prefix("fetch=").unwrap_or(&line).split(' ').try_for_each(&mut note)?;
        }
    } else {
        let (reference, offered) = first.split_once('\0').ok_or_else(|| not_git(first.as_bytes()))?;
        offered.split(' ').try_for_each(&mut note)?;
        tip = tip_in(reference, branch).or(read_tip(packets, branch)?);
        if !capabilities.options.contains(&"side-band-64k") {
            return Err(PullError::Unreachable(
                "the host's Git lacks side-band-64k: serve the repo with a current Git".into(),
            ));
        }
    }
    Ok((capabilities, tip))
}

/// Version 2 only. Its answer costs the same however many refs the repo has.
pub fn list_request(branch: &str) -> Vec<u8> {
    [
        line("command=ls-refs"),
        DELIMITER.into(),
        line(&format!("ref-prefix refs/heads/{branch}")),
        FLUSH.into(),
    ]
    .concat()
    .into()
}

/// Reads a list of refs to its end.
pub fn read_tip(packets: &mut Packets<impl Incoming>, branch: &str) -> Result<Option<String>, PullError> {
    let mut tip = None;
    while let Some(line) = packets.text()? {
        tip = tip.or_else(|| tip_in(&line, branch));
    }
    Ok(tip)
}

pub(crate) fn tip_in(line: &str, branch: &str) -> Option<String> {
    let mut words = line.split(' ');
    let (id, name) = (words.next()?, words.next()?);
    (name.strip_prefix("refs/heads/") == Some(branch) && is_commit_id(id)).then(|| id.into())
}

/// The whole negotiation in one request: with at most one commit held, there is nothing to find out.
pub fn fetch_request(capabilities: &Capabilities, want: Want) -> Vec<u8> {
    encode(capabilities, want.into(), 0)
}

/// The answer is to begin `skip` bytes into its pack.
pub(crate) fn encode(capabilities: &Capabilities, request: Request, skip: u64) -> Vec<u8> {
    let (ids, depth, have, omit): (Vec<&str>, _, _, _) = match request {
        Request::Commit(want, omit) => (vec![want.tip], want.depth, want.have, omit),
        Request::Objects(ids) => (ids.iter().map(String::as_str).collect(), 0, None, Omit::TreesAndFiles),
    };
    let filter = match omit {
        Omit::Files if capabilities.filter => Some("filter blob:none"),
        Omit::TreesAndFiles if capabilities.filter => Some("filter tree:0"),
        _ => None,
    };
    let mut limits = String::new();
    if capabilities.shallow && depth > 0 {
        limits.extend(have.map(|have| line(&format!("shallow {have}"))));
        limits += &line(&format!("deepen {depth}"));
    }
    limits.extend(filter.map(line));
    // A host that cannot be told where our history ends would take all of it as held.
    let have = have.filter(|_| capabilities.shallow || depth == 0);
    let end = have.map(|have| line(&format!("have {have}"))).unwrap_or_default() + &line("done");
    let wanted = |option: &&str| *option != "thin-pack" || omit != Omit::TreesAndFiles;
    let wants = |from: usize| ids.iter().skip(from).map(|id| line(&format!("want {id}"))).collect::<String>();

    let request = if capabilities.version_2 {
        let skip = if skip > 0 { line(&format!("{SKIP}{skip}")) } else { String::new() };
        let options: String = V2_OPTIONS.into_iter().filter(wanted).map(line).collect();
        [&line("command=fetch"), &skip, DELIMITER, &options, &wants(0), &limits, &end, FLUSH].concat()
    } else {
        let options =
            V0_OPTIONS.into_iter().filter(|option| capabilities.options.contains(option)).filter(wanted);
        let options: Vec<_> = options
            .chain(capabilities.shallow.then_some("shallow"))
            .chain(filter.map(|_| "filter"))
            .collect();
        let first = line(&format!("want {} {}", ids.first().unwrap_or(&""), options.join(" ")));
        [&first, &wants(1), &limits, FLUSH, &end].concat()
    };
    request.into()
}

/// Passes the pack in a fetch's answer to `sink`, until that breaks. What comes before it only repeats what we asked for.
pub fn read_pack(
    packets: &mut Packets<impl Incoming>,
    mut sink: impl FnMut(&[u8]) -> Result<ControlFlow<()>, PullError>,
) -> Result<(), PullError> {
    let mut in_pack = false;
    loop {
        match packets.packet()? {
            Packet::Data([1, bytes @ ..]) => {
                in_pack = true;
                if sink(bytes)?.is_break() {
                    return Ok(());
                }
            }
            Packet::Data([3, message @ ..]) => return Err(host_error(message)),
            Packet::End if in_pack => return Ok(()),
            Packet::Data(_) | Packet::Delimiter | Packet::End => {}
        }
    }
}

/// Not shortened here: a token that the host quotes can only be removed while it is whole.
fn host_error(message: &[u8]) -> PullError {
    PullError::Unreachable(format!(
        "the host's Git says \"{}\": check the repo on the host",
        one_line(String::from_utf8_lossy(message).trim())
    ))
}

fn not_git(start: &[u8]) -> PullError {
    let start = clipped(&String::from_utf8_lossy(start), 4);
    PullError::Unreachable(format!(
        "the answer is not Git's protocol (\"{start}\" where a packet should start): check `repo`, any proxy, and that the host's shell prints nothing"
    ))
}
