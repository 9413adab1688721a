//! A person's name and groups, from what the provider says about them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::error::{Error, Result};

pub const EMAIL: &str = "email";
/// Neither a named operator nor a shared token has a colon in its name.
const PREFIX: &str = "sso:";
const LONGEST_NAME: usize = 255;
/// Escaping loses nothing, so two people never get one name, nor names that look alike through another alphabet.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-').remove(b'+').remove(b'@');
/// Without an `@`, a subject cannot pass for somebody's email address.
const ESCAPED_IN_SUBJECT: &AsciiSet = &ESCAPED.add(b'@');

pub struct Claims {
    id_token: Value,
    user_info: Value,
}

/// A claim's own name may have dots in it, as a URL does. Otherwise they lead into an object.
fn find<'a>(source: &'a Value, claim: &str) -> Option<&'a Value> {
    let nested = || claim.split('.').try_fold(source, |value, key| value.get(key));
    source.get(claim).or_else(nested).filter(|value| !value.is_null())
}

impl Claims {
    pub fn new(id_token: Value) -> Self {
        Self { id_token, user_info: Value::Null }
    }

    pub fn add_user_info(&mut self, user_info: Value) -> Result<()> {
        if user_info["sub"] != self.id_token["sub"] {
            return Err(Error::Unauthenticated(
                "the provider's user info is about someone else than its ID token: tell the provider's admin"
                    .into(),
            ));
        }
        self.user_info = user_info;
        Ok(())
    }

    fn get(&self, claim: &str) -> Option<&Value> {
        find(&self.id_token, claim).or_else(|| find(&self.user_info, claim))
    }

    pub fn has(&self, claim: &str) -> bool {
        self.get(claim).is_some()
    }

    fn text(&self, claim: &str) -> Option<&str> {
        self.get(claim)?.as_str().filter(|text| !text.is_empty())
    }

    /// The address and its proof must come from one source. Some providers send the proof as a string.
    fn verified_email(&self) -> Option<&str> {
        let sources = [&self.id_token, &self.user_info].into_iter();
        sources
            .filter(|source| source["email_verified"] == true || source["email_verified"] == "true")
            .find_map(|source| source[EMAIL].as_str().filter(|address| address.contains('@')))
    }

    /// A chosen claim has no fallback, since a value of another claim could be somebody else's value of this one.
    pub fn name(&self, claim: Option<&str>) -> Result<String> {
        let escape = |text, set| utf8_percent_encode(text, set).to_string();
        let email = self.verified_email().map(|address| escape(address, ESCAPED));
        let name = match claim {
            None => email.or_else(|| self.text("sub").map(|subject| escape(subject, ESCAPED_IN_SUBJECT))),
            Some(EMAIL) => email,
            Some(claim) => self.text(claim).map(|text| escape(text, ESCAPED)),
        };
        let problem = match (name, claim.unwrap_or("sub")) {
            (Some(name), _) if name.len() <= LONGEST_NAME => return Ok(format!("{PREFIX}{name}")),
            (Some(_), _) => format!("your name at the provider is longer than {LONGEST_NAME} characters"),
            (None, EMAIL) => "the provider has no verified email address for you".into(),
            (None, claim) => format!("the provider sends no text in the claim `{claim}`"),
        };
        Err(Error::Forbidden(format!("{problem}: ask an admin to check your account and --oidc-name-claim")))
    }

    /// Some providers send a single group as a string.
    pub fn groups(&self, claim: &str) -> Vec<&str> {
        match self.get(claim) {
            Some(Value::Array(groups)) => groups.iter().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nobody_gets_the_name_of_another() {
        let name = |claims, claim| Claims::new(claims).name(claim).unwrap_or_else(|_| "refused".into());
        let email =
            |address: &str, verified| json!({"sub": "7", "email": address, "email_verified": verified});
        assert_eq!(name(email("ana@example.com", true), None), "sso:ana@example.com");
        assert_eq!(name(email("ana@example.com", false), None), "sso:7");
        assert_eq!(name(email("8", true), None), "sso:7");
        assert_eq!(name(email("\u{430}na@example.com", true), None), "sso:%D0%B0na@example.com");
        assert_eq!(name(json!({"sub": "ana@example.com"}), None), "sso:ana%40example.com");
        assert_eq!(name(json!({"sub": "ana%40example.com"}), None), "sso:ana%2540example.com");
        assert_eq!(name(json!({"sub": "7", "upn": "ana@corp"}), Some("upn")), "sso:ana@corp");
        assert_eq!(name(email("ana@example.com", false), Some(EMAIL)), "refused");
        assert_eq!(name(email("ana@example.com", true), Some("upn")), "refused");
        assert_eq!(name(json!({"sub": "7".repeat(256)}), None), "refused");
        assert_eq!(name(json!({"sub": ""}), None), "refused");
    }

    #[test]
    fn user_info_fills_gaps_only_about_the_same_person() -> Result<()> {
        let mut claims =
            Claims::new(json!({"sub": "7", "email": "ana@example.com", "realm": {"roles": ["a", 1]}}));
        assert!(claims.add_user_info(json!({"sub": "8"})).is_err());
        claims
            .add_user_info(json!({"sub": "7", "email_verified": true, "https://example.com/groups": "b"}))?;
        assert_eq!(claims.name(None)?, "sso:7");
        assert_eq!(
            [claims.groups("realm.roles"), claims.groups("https://example.com/groups")],
            [["a"], ["b"]]
        );
        Ok(())
    }
}
