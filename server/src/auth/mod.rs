//! Who is asking, and what they may do.

mod credentials;
mod guesses;
mod mac;
mod nonces;
mod operator;
mod random;
mod tokens;
mod webhook;

pub use self::{
    credentials::{Auth, TOKEN_PREFIX, hash},
    guesses::subscriber,
    mac::is_same,
    nonces::Nonces,
    operator::{Credential, Operator, Permission, Person, SHARED_NAMES},
    random::{random_id, random_secret},
    tokens::Tokens,
};
