//! Asking systemd for units' properties over its own socket, as `systemctl show` does.
//!
//! Starting that program costs several times all the rest of a pass. This one question needs so little of D-Bus
//! that no library is linked for it, and whenever it fails, `systemctl` is asked after all.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

use super::properties::{self, JOB_TYPE, PROPERTIES, Properties};

pub const SOCKET: &str = "/run/systemd/private";
pub const OBJECTS: &str = "/org/freedesktop/systemd1/unit/";
const JOBS: &str = "/org/freedesktop/systemd1/job/";
/// The pass waits for this answer, so a systemd that is silent for longer is asked in the background.
const TIMEOUT: Duration = Duration::from_millis(500);
const LARGEST: usize = 4 << 20;
/// Questions that are sent before their answers are read. Those must fit systemd's queue.
const AT_ONCE: usize = 32;

/// What a client says once its greeting has been accepted. systemd 247 overlooks it if it comes any sooner.
pub const BEGIN: &[u8] = b"BEGIN\r\n";

/// What a client says first.
pub fn greeting() -> String {
    format!("\0AUTH EXTERNAL {}\r\n", hex::encode(rustix::process::geteuid().as_raw().to_string()))
}

/// The last part of a unit's object path.
pub fn escaped(unit: &str) -> String {
    let escape =
        |(at, byte): (usize, u8)| match byte.is_ascii_alphabetic() || (byte.is_ascii_digit() && at > 0) {
            true => char::from(byte).to_string(),
            false => format!("_{byte:02x}"),
        };
    unit.bytes().enumerate().map(escape).collect()
}

/// For each unit, its properties, written as `systemctl show` writes them.
pub fn show(units: &[String]) -> io::Result<Vec<Properties>> {
    let stream = UnixStream::connect(SOCKET)?;
    stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| stream.set_write_timeout(Some(TIMEOUT)))?;
    let (mut reader, mut answer) = (BufReader::with_capacity(32 << 10, &stream), String::new());
    (&stream).write_all(greeting().as_bytes())?;
    (&mut reader).take(256).read_line(&mut answer)?;
    if !answer.starts_with("OK") {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    (&stream).write_all(BEGIN)?;
    let paths: Vec<_> = units.iter().map(|unit| format!("{OBJECTS}{}", escaped(unit))).collect();
    let show_units = |reader: &mut _| -> io::Result<Vec<_>> {
        let shown: Option<_> = get_all(reader, &paths, &PROPERTIES)?.into_iter().collect();
        shown.ok_or(io::ErrorKind::InvalidInput.into())
    };
    let shown = show_units(&mut reader)?;
    let jobs: Vec<_> = shown.iter().filter_map(properties::job).collect();
    if jobs.is_empty() {
        return Ok(shown);
    }
    let job_paths: Vec<_> = jobs.iter().map(|job| format!("{JOBS}{job}")).collect();
    let types = jobs.into_iter().zip(get_all(&mut reader, &job_paths, &[JOB_TYPE])?);
    let types = types.filter_map(|(job, shown)| Some((job.into(), shown?.remove(JOB_TYPE)?))).collect();
    Ok(properties::with_job_types(show_units(&mut reader)?, &types))
}

/// For each object, those of its properties that are `wanted`, or `None` if systemd does not have it.
fn get_all(
    reader: &mut BufReader<&UnixStream>,
    paths: &[String],
    wanted: &[&'static str],
) -> io::Result<Vec<Option<Properties>>> {
    let (mut all, mut message) = (Vec::new(), Vec::new());
    for batch in paths.chunks(AT_ONCE) {
        let questions: Vec<_> = (1..).zip(batch).flat_map(|(serial, path)| question(serial, path)).collect();
        reader.get_mut().write_all(&questions)?;
        for _ in batch {
            // systemd answers in order, and sends its signals in between.
            all.push(loop {
                match receive(reader, &mut message)? {
                    (RETURN, body) => {
                        let found = Cursor { bytes: &message[body..], at: 0 }.properties(wanted);
                        break Some(found.ok_or(io::ErrorKind::InvalidData)?);
                    }
                    (SIGNAL, _) => {}
                    _ => break None,
                }
            });
        }
    }
    Ok(all)
}

const RETURN: u8 = 2;
const SIGNAL: u8 = 4;
/// systemd reads this much together with [`BEGIN`], and overlooks a message that lies wholly in there until more arrives.
/// So the first question is made longer, with a field that D-Bus has its readers ignore.
const GREETING_BUFFER: usize = 256;
const UNKNOWN_FIELD: u8 = 200;

/// `GetAll`, of every interface.
fn question(serial: u32, path: &str) -> Vec<u8> {
    let length = |bytes: usize| u32::try_from(bytes).unwrap_or(0).to_le_bytes();
    let mut fields = Vec::new();
    let known = [(1, b'o', path), (2, b's', "org.freedesktop.DBus.Properties"), (3, b's', "GetAll")];
    let padding = "-".repeat(GREETING_BUFFER);
    for (code, kind, text) in
        known.into_iter().chain((serial == 1).then_some((UNKNOWN_FIELD, b's', &*padding)))
    {
        fields.extend([&[code, 1, kind, 0], &length(text.len()), text.as_bytes(), &[0]].concat());
        fields.resize(fields.len().next_multiple_of(8), 0);
    }
    // The body's signature, a byte of padding, and an empty string.
    fields.extend([8, 1, b'g', 0, 1, b's', 0]);
    [&[b'l', 1, 0, 1], &length(5), &serial.to_le_bytes(), &length(fields.len()), &fields[..], &[0; 6]]
        .concat()
}

/// Reads all but the fixed header into `message`. Returns its type, and where its body starts.
fn receive(reader: &mut impl Read, message: &mut Vec<u8>) -> io::Result<(u8, usize)> {
    let mut fixed = [0; 16];
    reader.read_exact(&mut fixed)?;
    let length =
        |at| Cursor { bytes: &fixed, at }.length().filter(|length| fixed[0] == b'l' && *length <= LARGEST);
    let (body, fields) = length(4).zip(length(12)).ok_or(io::ErrorKind::InvalidData)?;
    message.resize(fields.next_multiple_of(8) + body, 0);
    reader.read_exact(message).map(|()| (fixed[1], fields.next_multiple_of(8)))
}

/// Every value is aligned, counting from the start of the body.
struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
}

fn alignment(kind: u8) -> usize {
    match kind {
        b'y' | b'g' | b'v' => 1,
        b'n' | b'q' => 2,
        b'x' | b't' | b'd' | b'(' | b'{' => 8,
        _ => 4,
    }
}

/// What follows the first whole type.
fn after_one(signature: &[u8]) -> Option<&[u8]> {
    let mut depth = 0;
    let end = signature.iter().position(|kind| {
        depth += i32::from(b"({".contains(kind)) - i32::from(b")}".contains(kind));
        depth == 0 && *kind != b'a'
    });
    signature.get(end? + 1..)
}

impl<'a> Cursor<'a> {
    fn take(&mut self, alignment: usize, count: usize) -> Option<&'a [u8]> {
        let start = self.at.next_multiple_of(alignment);
        self.at = start.checked_add(count)?;
        self.bytes.get(start..self.at)
    }

    fn number<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N, N)?.try_into().ok()
    }

    fn length(&mut self) -> Option<usize> {
        u32::from_le_bytes(self.number()?).try_into().ok()
    }

    /// A string or, after `g`, a signature.
    fn text(&mut self, kind: u8) -> Option<&'a [u8]> {
        let length = if kind == b'g' { self.number::<1>()?[0].into() } else { self.length()? };
        self.take(1, length.checked_add(1)?)?.get(..length)
    }

    fn array(&mut self, of: u8) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.take(alignment(of), length)
    }

    /// Passes over a value of each type in `signature`. Units have no variant in a variant.
    fn skip(&mut self, mut signature: &[u8]) -> Option<()> {
        while let [kind, rest @ ..] = signature {
            signature = if *kind == b'a' { after_one(signature)? } else { rest };
            match kind {
                b's' | b'o' | b'g' => self.text(*kind),
                b'a' => self.array(*rest.first()?),
                b'(' => self.take(8, 0),
                b')' => continue,
                b'v' => None,
                _ => self.take(alignment(*kind), alignment(*kind)),
            }?;
        }
        Some(())
    }

    fn written(&mut self, signature: &[u8]) -> Option<String> {
        Some(match signature {
            b"s" => String::from_utf8_lossy(self.text(b's')?).into(),
            b"b" => if self.length()? == 0 { "no" } else { "yes" }.into(),
            b"i" => i32::from_le_bytes(self.number()?).to_string(),
            b"t" => u64::from_le_bytes(self.number()?).to_string(),
            b"ay" => hex::encode(self.array(b'y')?),
            // A job's number and path.
            b"(uo)" => self.take(8, 0).and(self.length()).zip(self.text(b'o'))?.0.to_string(),
            _ => return None,
        })
    }

    fn properties(mut self, wanted: &[&'static str]) -> Option<Properties> {
        let (end, mut found) = (self.length()?.checked_add(8)?, HashMap::with_capacity(wanted.len()));
        while self.at < end {
            self.take(8, 0)?;
            let (name, signature) = (self.text(b's')?, self.text(b'g')?);
            match wanted.iter().find(|wanted| wanted.as_bytes() == name) {
                Some(name) => drop(found.insert(*name, self.written(signature)?)),
                None => self.skip(signature)?,
            }
        }
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_question_reaches_past_what_systemd_reads_with_the_greeting() {
        assert!(super::question(1, "/").len() > super::GREETING_BUFFER);
    }
}
