//! What a file has beside its content, mode and owner: extended attributes, which hold its ACL, capabilities and
//! SELinux label, and the flags that `chattr` sets.

use std::{collections::BTreeMap, ffi::OsStr, fs::File, io, os::unix::ffi::OsStrExt};

use rustix::{
    fs::{
        IFlags, XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr, ioctl_getflags, ioctl_setflags,
    },
    io::Errno,
};
use serde::{Deserialize, Serialize};

/// The kernel's limit for one value, and for all names together.
const LARGEST: usize = 64 << 10;
/// Those that a person sets, and that do not forbid a change.
const FLAGS: IFlags = IFlags::NODUMP.union(IFlags::NOATIME).union(IFlags::SYNC).union(IFlags::DIRSYNC);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    /// By name, both in hex.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extended: BTreeMap<String, String>,
    flags: u32,
}

impl Attributes {
    pub fn of(file: &File) -> io::Result<Self> {
        let mut buffer = vec![0; LARGEST];
        let names = match flistxattr(file, &mut buffer[..]) {
            Err(Errno::NOTSUP | Errno::NOSYS) => Vec::new(),
            length => buffer[..length?].to_vec(),
        };
        let mut extended = BTreeMap::new();
        // These two vouch for one content, and the kernel renews them.
        for name in names
            .split(|byte| *byte == 0)
            .filter(|name| !matches!(*name, b"" | b"security.ima" | b"security.evm"))
        {
            let length = fgetxattr(file, OsStr::from_bytes(name), &mut buffer[..])?;
            extended.insert(hex::encode(name), hex::encode(&buffer[..length]));
        }
        Ok(Self { extended, flags: ioctl_getflags(file).map_or(0, |flags| (flags & FLAGS).bits()) })
    }

    pub fn has_capabilities(&self) -> bool {
        self.extended.contains_key(&hex::encode("security.capability"))
    }

    /// Gives `file` these and no others. Call it after a change of owner, which drops capabilities, and before
    /// setting the mode, which an ACL changes.
    pub fn put_on(&self, file: &File) -> io::Result<()> {
        let (present, decode) =
            (Self::of(file)?, |text: &String| hex::decode(text).map_err(io::Error::other));
        for name in present.extended.keys().filter(|name| !self.extended.contains_key(*name)) {
            // A security module keeps its label.
            let _ = fremovexattr(file, OsStr::from_bytes(&decode(name)?));
        }
        // `user.` before the ACL, which may take away the right to write that it needs.
        for (name, value) in
            self.extended.iter().rev().filter(|(name, value)| present.extended.get(*name) != Some(value))
        {
            let name = decode(name)?;
            fsetxattr(file, OsStr::from_bytes(&name), &decode(value)?, XattrFlags::empty()).map_err(
                |error| {
                    let (name, error) = (String::from_utf8_lossy(&name), io::Error::from(error));
                    io::Error::new(error.kind(), format!("its attribute {name} cannot be kept ({error})"))
                },
            )?;
        }
        if present.flags != self.flags {
            ioctl_setflags(file, (ioctl_getflags(file)? - FLAGS) | IFlags::from_bits_retain(self.flags))?;
        }
        Ok(())
    }
}

/// Whether `chattr +i` or `+a` forbids even root to replace or remove it.
pub fn is_immutable(file: &File) -> bool {
    ioctl_getflags(file).is_ok_and(|flags| flags.intersects(IFlags::IMMUTABLE | IFlags::APPEND))
}
