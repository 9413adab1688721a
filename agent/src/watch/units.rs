//! systemd's signals, which it sends to whoever connects to its own socket.
//!
//! A hint needs only the unit that a signal is about, so no D-Bus library is linked for it.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    runtime::Handle,
};

use crate::host::{
    init::bus::{BEGIN, OBJECTS, SOCKET, escaped, greeting},
    task::Waker,
};

/// The last part of each followed unit's object path.
pub struct Units(Arc<Mutex<BTreeSet<Vec<u8>>>>);

impl Units {
    pub fn new(runtime: &Handle, hint: Waker) -> Self {
        let this = Self(Arc::default());
        let followed = Self(this.0.clone());
        runtime.spawn(async move {
            // The connection ends when systemd is upgraded.
            loop {
                let refused = followed
                    .listen(&hint)
                    .await
                    .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
                tokio::time::sleep(Duration::from_secs(if refused { 3600 } else { 2 })).await;
            }
        });
        this
    }

    pub fn follow(&self, units: &BTreeSet<String>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            units.iter().map(|unit| escaped(unit).into_bytes()).collect();
    }

    async fn listen(&self, hint: &Waker) -> io::Result<()> {
        let mut stream = BufReader::new(UnixStream::connect(SOCKET).await?);
        stream.write_all(greeting().as_bytes()).await?;
        let mut answer = String::new();
        (&mut stream).take(256).read_line(&mut answer).await?;
        if !answer.starts_with("OK") {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        stream.write_all(BEGIN).await?;
        hint();
        loop {
            // The fixed header has the byte order, and the lengths of the body and of the fields before it.
            let mut fixed = [0; 16];
            stream.read_exact(&mut fixed).await?;
            let number = |at: usize| {
                let bytes = [fixed[at], fixed[at + 1], fixed[at + 2], fixed[at + 3]];
                u64::from(if fixed[0] == b'l' {
                    u32::from_le_bytes(bytes)
                } else {
                    u32::from_be_bytes(bytes)
                })
            };
            let mut fields = Vec::new();
            (&mut stream).take(number(12).next_multiple_of(8)).read_to_end(&mut fields).await?;
            tokio::io::copy(&mut (&mut stream).take(number(4)), &mut tokio::io::sink()).await?;
            // The agent's own questions load and unload units, and only the bodies of those signals name them.
            let mut paths =
                fields.split(|&byte| byte == 0).filter_map(|text| text.strip_prefix(OBJECTS.as_bytes()));
            if paths.any(|unit| self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(unit)) {
                hint();
            }
        }
    }
}
