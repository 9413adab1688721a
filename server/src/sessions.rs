//! Finding out who sends a request, and signing browsers in and out. All of it may block.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use crate::{
    auth::{Auth, Credential, Operator, hash, random_secret},
    clock::now,
    error::{Error, Result},
    locks::lock,
    order::{Action, Order, anonymous_entry},
    rate::{LeakyBucket, Rate},
    state::State,
};

/// Anyone can be refused, so only this many refusals of strangers go into the audit trail.
const STRANGERS: Rate = Rate { burst: 200.0, per_second: 0.1 };

pub struct Sessions {
    pub auth: Arc<Auth>,
    state: Arc<State>,
    /// In seconds.
    longest: u32,
    strangers: Mutex<LeakyBucket>,
}

/// What a browser gets to keep.
pub struct Cookie {
    pub value: String,
    pub seconds: u32,
}

impl Sessions {
    pub fn new(auth: Arc<Auth>, state: Arc<State>, longest: u32) -> Self {
        Self { auth, state, longest, strangers: Mutex::default() }
    }

    /// `what` is what the token was shown for.
    pub fn with_token(&self, from: IpAddr, token: &str, what: &str) -> Result<Operator> {
        self.auth.with_token(&self.state.store, from, token)?.ok_or_else(|| {
            let why = "that is not one of the server's tokens, or it has expired or been removed: ask an admin for a new one";
            self.refuse_stranger(from, what, Error::Unauthenticated(why.into()))
        })
    }

    pub fn with_cookie(&self, from: IpAddr, cookie: &str) -> Result<Option<Operator>> {
        self.auth.with_cookie(&self.state.store, from, cookie)
    }

    /// False once their token or their session has ended.
    pub fn is_current(&self, operator: &Operator) -> Result<bool> {
        Ok(self.auth.holder(&self.state.store, &operator.credential)?.is_some())
    }

    /// Notes the refusal, and returns it.
    pub fn refuse_stranger(&self, from: IpAddr, what: &str, why: Error) -> Error {
        if lock(&self.strangers).try_add(STRANGERS) {
            let entry = anonymous_entry(from, Action::SignIn, what, Some(&why));
            if let Err(error) = self.state.write(|transaction| transaction.add_audit_entry(&entry, false, ""))
            {
                tracing::error!("a refusal is missing from the audit trail: {error}");
            }
        }
        why
    }

    /// The session lasts for `at_most` seconds if that is less than the server's setting.
    pub fn begin(&self, operator: &Operator, what: &str, at_most: u32) -> Result<Cookie> {
        let cookie = Cookie { value: random_secret()?, seconds: self.longest.min(at_most) };
        self.state.write(|transaction| {
            let expires = now() + i64::from(cookie.seconds);
            transaction.add_session(
                &hash(&cookie.value),
                &operator.person.name,
                expires,
                &operator.credential,
            )?;
            Order::new(operator, Action::SignIn, what).record(transaction, Vec::new())
        })?;
        Ok(cookie)
    }

    pub fn end(&self, operator: &Operator) -> Result<()> {
        let Credential::Session(hash) = &operator.credential else { return Ok(()) };
        Ok(self.state.write(|transaction| {
            transaction.remove_session(hash)?;
            Order::new(operator, Action::SignOut, "sign out").record(transaction, Vec::new())
        })?)
    }
}
