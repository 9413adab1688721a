//! The credential for a Git host that is reached over HTTP.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use trimtab_fleet::secrets::Concealed;

/// `TOKEN`, or `USER:TOKEN` for a host that cares about the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(Concealed<String>);

impl Token {
    pub fn new(text: &str) -> Self {
        Self(Concealed::new(text.trim().into()))
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let text = fs::read_to_string(path)
            .map_err(|error| format!("cannot read `token_file` {}: {error}", path.display()))?;
        Ok(Self::new(text.trim_start_matches('\u{feff}')))
    }

    /// A bare token gets the user of the URL, which reads as a token too.
    pub(crate) fn for_user_of(&self, url: Option<&Self>) -> Self {
        let user = url
            .and_then(|url| url.0.expose().split(':').next())
            .filter(|user| !user.is_empty() && user != self.0.expose());
        match user.filter(|_| !self.0.expose().contains(':')) {
            Some(user) => Self::new(&format!("{user}:{}", self.0.expose())),
            None => self.clone(),
        }
    }

    pub(crate) fn user_and_password(&self) -> String {
        let text = self.0.expose();
        if text.contains(':') { text.clone() } else { format!("x-access-token:{text}") }
    }

    /// The value of an `Authorization` header.
    pub(crate) fn basic(&self) -> String {
        format!("Basic {}", STANDARD.encode(self.user_and_password()))
    }

    /// A host may quote what it was sent.
    pub(crate) fn scrub(&self, message: String) -> String {
        let (basic, text) = (self.basic(), self.0.expose());
        let forms =
            [basic.trim_start_matches("Basic "), text.split_once(':').map_or(text, |(_, password)| password)];
        forms
            .into_iter()
            .filter(|form| !form.is_empty())
            .fold(message, |message, form| message.replace(form, "<token>"))
    }
}
