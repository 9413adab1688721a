//! A sign-in that is under way. The browser carries it in a sealed cookie.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use trimtab_protocol::Digest;

use crate::{
    auth::{Auth, is_same, random_secret},
    error::Result,
};

/// A browser drops a cookie of over 4,096 bytes, and nginx by default refuses an answer whose headers have more.
const LONGEST_PAGE: usize = 1500;

pub struct Attempt {
    /// The page that was asked for.
    pub then: String,
    /// Ties the provider's answer to this browser.
    pub(super) state: String,
    /// Ties the ID token to this attempt.
    pub(super) nonce: String,
    /// Ties the code to this attempt. It never reaches the browser.
    pub(super) verifier: String,
}

impl Attempt {
    pub const SECONDS: u32 = 600;

    /// With the value of its cookie.
    pub fn begin(auth: &Auth, then: &str, now: i64) -> Result<(Self, String)> {
        let then = if then.len() <= LONGEST_PAGE { then } else { "/" };
        let expires = now + i64::from(Self::SECONDS);
        let text = format!("{expires}.{}.{}", URL_SAFE_NO_PAD.encode(then), random_secret()?);
        Ok((Self::derive(auth, &text, then.into()), format!("{text}.{}", auth.seal("sso-cookie", &text))))
    }

    /// `None` unless the cookie is from this fleet's servers, has not expired, and belongs to that state.
    pub fn resume(auth: &Auth, cookie: &str, state: &str, now: i64) -> Option<Self> {
        let (text, _) =
            cookie.rsplit_once('.').filter(|(text, seal)| is_same(auth.seal("sso-cookie", text), seal))?;
        let mut fields = text.split('.');
        let expires: i64 = fields.next()?.parse().ok()?;
        let then = String::from_utf8(URL_SAFE_NO_PAD.decode(fields.next()?).ok()?).ok()?;
        Some(Self::derive(auth, text, then)).filter(|attempt| now < expires && is_same(&attempt.state, state))
    }

    fn derive(auth: &Auth, text: &str, then: String) -> Self {
        let [state, nonce, verifier] =
            ["sso-state", "sso-nonce", "sso-verifier"].map(|purpose| auth.seal(purpose, text));
        Self { then, state, nonce, verifier }
    }

    /// By PKCE's method S256.
    pub(super) fn challenge(&self) -> String {
        URL_SAFE_NO_PAD.encode(Digest::of(self.verifier.as_bytes()).as_bytes())
    }
}
