//! Checking a token, a session, a proof of the join token or a webhook's signature.

use std::net::IpAddr;

use trimtab_protocol::{Digest, api::Role, report::join_proof};

use super::{
    guesses::{Guesses, Secret},
    mac::{is_same, mac},
    operator::{Credential, Operator, Person, SHARED_NAMES},
    tokens::Tokens,
    webhook,
};
use crate::{
    clock::now,
    error::{Error, Result},
    scope::Scope,
    store::Store,
};

/// What a named operator's token starts with, so that a scanner for secrets can know it.
pub const TOKEN_PREFIX: &str = "trimtab_";

/// For a token or a cookie that the server has made. Those are too long to be found by trying.
pub fn hash(secret: &str) -> String {
    Digest::of(secret.as_bytes()).to_string()
}

pub struct Auth {
    tokens: Tokens,
    guesses: Guesses,
    /// Browsers share cookies between ports, so each fleet has a name of its own.
    pub cookie_name: String,
}

impl Auth {
    pub fn new(tokens: Tokens, fleet: Digest) -> Self {
        Self { tokens, guesses: Guesses::default(), cookie_name: format!("trimtab-{}", fleet.short()) }
    }

    /// Only the servers of this fleet can make it.
    pub fn seal(&self, purpose: &str, text: &str) -> String {
        hex::encode(mac(&self.tokens.cookie, format!("{purpose} {text}")))
    }

    /// Every form that changes something carries it, and no other site can read it.
    pub fn csrf(&self, operator: &Operator) -> String {
        match &operator.credential {
            Credential::Token(hash) | Credential::Session(hash) => self.seal("csrf", hash),
            Credential::Provider(person) => self.seal("csrf", &person.name),
        }
    }

    /// The server's own two tokens, each with its hash. They may be short, so the hash has a key.
    fn shared(&self) -> impl Iterator<Item = (&str, String, Person)> {
        let tokens = [(&self.tokens.operator, Role::Admin), (&self.tokens.reader, Role::Viewer)];
        tokens.into_iter().zip(SHARED_NAMES).map(|((token, role), name)| {
            (
                token.as_str(),
                self.seal("token", token),
                Person { name: name.into(), role, scope: Scope::default() },
            )
        })
    }

    /// `None` once it has been removed or replaced, or has expired. It may block.
    pub fn holder(&self, store: &Store, credential: &Credential) -> Result<Option<Person>> {
        match credential {
            Credential::Provider(person) => Ok(Some(person.clone())),
            Credential::Session(hash) => match store.read(|reader| reader.session(hash, now()))? {
                Some(shown) => self.holder(store, &shown),
                None => Ok(None),
            },
            Credential::Token(hash) => {
                if let Some((.., person)) = self.shared().find(|(_, own, _)| is_same(own, hash)) {
                    return Ok(Some(person));
                }
                let named = store.read(|reader| reader.operator_with(hash))?;
                let current = named.filter(|named| named.expires.is_none_or(|expires| now() < expires));
                Ok(current.map(|named| Person {
                    name: named.name,
                    role: named.role,
                    scope: Scope(named.labels.into()),
                }))
            }
        }
    }

    pub fn with_cookie(&self, store: &Store, from: IpAddr, cookie: &str) -> Result<Option<Operator>> {
        let credential = Credential::Session(hash(cookie));
        Ok(self.holder(store, &credential)?.map(|person| Operator::new(person, credential, from)))
    }

    pub fn with_token(&self, store: &Store, from: IpAddr, token: &str) -> Result<Option<Operator>> {
        let token = token.trim();
        let shared = self.shared().find(|(own, ..)| is_same(own, token)).map(|(_, hash, _)| hash);
        let credential =
            shared.or_else(|| token.starts_with(TOKEN_PREFIX).then(|| hash(token))).map(Credential::Token);
        let person = credential.as_ref().map_or(Ok(None), |credential| self.holder(store, credential))?;
        self.guesses.count(Secret::SignIn, from, person.as_ref().map(|_| token))?;
        Ok(person.zip(credential).map(|(person, credential)| Operator::new(person, credential, from)))
    }

    pub fn check_join_proof(&self, from: IpAddr, body: &[u8], proof: &[u8]) -> Result<()> {
        let token = self.tokens.join.as_str();
        let proved = is_same(join_proof(token, body), proof).then_some(token);
        self.guesses.count(Secret::Join, from, proved)?;
        let message = "the join token is not this server's: check `join_token_file`";
        proved.map(drop).ok_or_else(|| Error::Unauthenticated(message.into()))
    }

    pub fn check_webhook<'a>(
        &self,
        from: IpAddr,
        header: impl Fn(&str) -> Option<&'a str>,
        body: &[u8],
    ) -> Result<()> {
        let secret = self.tokens.hook.as_str();
        let proved = webhook::is_genuine(secret, header, body).then_some(secret);
        self.guesses.count(Secret::Webhook, from, proved)?;
        let message = "the webhook's signature is missing or wrong: give the forge TRIMTAB_HOOK_SECRET, or the file hook-secret, as its secret";
        proved.map(drop).ok_or_else(|| Error::Unauthenticated(message.into()))
    }

    pub fn forget_old_guesses(&self) {
        self.guesses.forget_old();
    }
}
