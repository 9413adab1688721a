//! Who is asking, and what they may do.

mod credentials;
mod guesses;
mod mac;
mod nonces;
mod role;
mod tokens;
mod webhook;

pub use self::{
    credentials::Auth,
    guesses::subscriber,
    mac::is_same,
    nonces::Nonces,
    role::{Operator, Permission, Role},
    tokens::Tokens,
};
