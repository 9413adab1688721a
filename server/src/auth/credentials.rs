//! Checking a token, a session, a proof of the join token or a webhook's signature.

use std::net::IpAddr;

use trimtab_protocol::{Digest, report::join_proof};

use super::{
    guesses::{Guesses, Secret},
    mac::{is_same, mac},
    role::Role,
    tokens::Tokens,
    webhook,
};
use crate::error::{Error, Result};

const ROLES: [Role; 2] = [Role::Operator, Role::Reader];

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

    fn token(&self, role: Role) -> &str {
        match role {
            Role::Reader => &self.tokens.reader,
            Role::Operator => &self.tokens.operator,
        }
    }

    /// From the role's token, so that a new token signs its holders out.
    fn derive(&self, purpose: &str, role: Role) -> String {
        hex::encode(mac(&self.tokens.cookie, format!("{purpose} {}", self.token(role))))
    }

    /// The value of a signed-in browser's cookie.
    pub fn session(&self, role: Role) -> String {
        self.derive("session", role)
    }

    /// Every form that changes something carries it, and no other site can read it.
    pub fn csrf(&self, role: Role) -> String {
        self.derive("csrf", role)
    }

    pub fn role_of_session(&self, session: &str) -> Option<Role> {
        ROLES.into_iter().find(|role| is_same(self.session(*role), session))
    }

    pub fn role_of_token(&self, from: IpAddr, token: &str) -> Result<Option<Role>> {
        let role = ROLES.into_iter().find(|role| is_same(self.token(*role), token.trim()));
        self.guesses.count(Secret::SignIn, from, role.map(|role| self.token(role))).map(|()| role)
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
