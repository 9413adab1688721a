//! The paths and signatures that version 0.1.0 has for what lives in `trimtab-sys` and `trimtab-protocol`.

pub mod bounds {
    pub use trimtab_sys::bounds::{Stderr as Voice, *};
}

pub mod record {
    use std::{io, path::Path};

    use serde::de::DeserializeOwned;
    pub use trimtab_sys::record::{make_folder, mend_twice, remove, write, write_bytes, write_twice};

    /// `None` if there is no such file. A damaged one is an error of kind `InvalidData`.
    pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
        Ok(trimtab_sys::record::read(path)?)
    }

    pub fn read_twice<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
        Ok(trimtab_sys::record::read_twice(path)?)
    }
}

pub mod web {
    pub use trimtab_sys::web::*;

    pub mod line {
        pub use trimtab_protocol::frame::{FrameStream as Line, *};
    }
}
