//! A link to one port of this machine. It counts what passes, and can drop as a mobile link does.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

#[derive(Default)]
struct State {
    bytes: usize,
    /// After how many bytes towards the device it drops, and how many are left until then.
    drops: Option<(usize, usize)>,
    /// How many more bytes may go towards the device at all.
    allowance: Option<usize>,
}

pub struct Relay {
    /// The URL that it was given, with its own address.
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn to(url: &str) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let target = url.split('/').nth(2).unwrap().to_owned();
        let relay = Self {
            url: url.replace(&target, &listener.local_addr().unwrap().to_string()),
            state: state.clone(),
        };
        thread::spawn(move || {
            for device in listener.incoming().flatten() {
                let Ok(host) = TcpStream::connect(&target) else { continue };
                let back = (host.try_clone().unwrap(), device.try_clone().unwrap(), true);
                for (from, to, is_down) in [(device, host, false), back] {
                    let state = state.clone();
                    thread::spawn(move || (carry(&from, &to, is_down, &state), to.shutdown(Shutdown::Both)));
                }
            }
        });
        relay
    }

    /// Both ways, since the last call.
    pub fn take_bytes(&self) -> usize {
        std::mem::take(&mut self.state.lock().unwrap().bytes)
    }

    pub fn drop_every(&self, bytes: usize) {
        self.state.lock().unwrap().drops = Some((bytes, bytes));
    }

    /// After that many bytes, it stays open and carries nothing more. `None` mends it for new connections.
    pub fn stall_after(&self, bytes: Option<usize>) {
        self.state.lock().unwrap().allowance = bytes;
    }

    pub fn is_stalled(&self) -> bool {
        self.state.lock().unwrap().allowance == Some(0)
    }
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, is_down: bool, state: &Mutex<State>) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = [0; 16384];
    while let mut count @ 1.. = from.read(&mut buffer)? {
        let (mut is_dropped, mut is_stalled) = (false, false);
        let mut state = state.lock().unwrap();
        if let Some((period, left)) = state.drops.as_mut().filter(|_| is_down) {
            (count, is_dropped) = (count.min(*left), count >= *left);
            *left = if is_dropped { *period } else { *left - count };
        }
        if let Some(left) = state.allowance.as_mut().filter(|_| is_down) {
            (count, is_stalled) = (count.min(*left), count >= *left);
            *left -= count;
        }
        state.bytes += count;
        drop(state);
        to.write_all(&buffer[..count])?;
        if is_stalled {
            // Until the device goes away, which closes this connection too.
            while to.peek(&mut [0]).is_ok_and(|count| count > 0) {
                thread::yield_now();
            }
        }
        if is_dropped || is_stalled {
            break;
        }
    }
    Ok(())
}
