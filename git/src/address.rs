//! Where a repository is.

use std::{fmt, path::PathBuf, str::FromStr};

use reqwest::Url;

use crate::Token;

/// Prints without any credential that it was written with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Http { url: Url, token: Option<Token> },
    Ssh(SshAddress),
    Local(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshAddress {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
    pub path: String,
}

impl FromStr for Address {
    /// It never quotes the address, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "is not a repository's address: write https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or a local path";
        let text = text.trim();
        if text.is_empty() || text.contains(char::is_control) {
            return Err(FORMS);
        }
        match text.split_once("://") {
            Some(("file", path)) if path.starts_with('/') => Ok(Self::Local(path.into())),
            Some(("http" | "https", _)) => http(Url::parse(text).map_err(|_| FORMS)?),
            Some(("ssh", _)) => {
                let url = Url::parse(text).map_err(|_| FORMS)?;
                let user = Some(decoded(url.username())).filter(|user| !user.is_empty());
                let path = decoded(url.path());
                let path = path.strip_prefix('/').filter(|rest| rest.starts_with('~')).unwrap_or(&path);
                ssh(user, url.host_str().unwrap_or_default(), url.port(), path).ok_or(FORMS)
            }
            Some(_) => Err(FORMS),
            None => match text.split_once(':').filter(|(login, _)| !login.contains('/')) {
                Some((login, path)) => {
                    let (user, host) = login
                        .rsplit_once('@')
                        .map_or((None, login), |(user, host)| (Some(user.into()), host));
                    // `user:password@host/path` is a URL that lost its scheme.
                    ssh(user, host, None, path)
                        .filter(|_| !path.split('/').next().unwrap_or(path).contains('@'))
                        .ok_or(FORMS)
                }
                None => Ok(Self::Local(text.into())),
            },
        }
    }
}

fn http(mut url: Url) -> Result<Address, &'static str> {
    if url.query().is_some() || url.fragment().is_some() {
        return Err(
            "has a `?` or `#` part, which Git does not use: remove it, and put any token in `token_file`",
        );
    }
    let token = match (decoded(url.username()), url.password().map(decoded)) {
        (user, None) if user.is_empty() => None,
        (user, None) => Some(Token::new(&user)),
        (user, Some(password)) => Some(Token::new(&format!("{user}:{password}"))),
    };
    // These fail only for URLs without a host, which http ones never are.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(Address::Http { url, token })
}

/// `None` if ssh or git-upload-pack could take a part for an option.
fn ssh(user: Option<String>, host: &str, port: Option<u16>, path: &str) -> Option<Address> {
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let plain = |word: &str| {
        !word.is_empty()
            && !word.starts_with('-')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@+".contains(c))
    };
    let usable =
        plain(host) && user.as_deref().is_none_or(plain) && !path.is_empty() && !path.starts_with('-');
    usable.then(|| Address::Ssh(SshAddress { user, host: host.into(), port, path: path.into() }))
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Http { url, .. } => url.fmt(f),
            Self::Local(path) => path.display().fmt(f),
            Self::Ssh(SshAddress { host, port: Some(port), path, .. }) => write!(f, "{host}:{port}:{path}"),
            Self::Ssh(SshAddress { host, port: None, path, .. }) => write!(f, "{host}:{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_a_url_is_used_but_never_printed() {
        let address: Address = "https://bot:hunter%402@git.example.com/fleet.git".parse().unwrap();
        assert_eq!(address.to_string(), "https://git.example.com/fleet.git");
        assert!(!format!("{address:?}").contains("hunter"));
        let Address::Http { token, .. } = address else { panic!("not HTTP") };
        assert_eq!(token.unwrap().user_and_password(), "bot:hunter@2");
    }

    #[test]
    fn both_ssh_spellings_are_read() {
        let parsed = |text: &str| text.parse::<Address>().unwrap().to_string();
        assert_eq!(parsed("git@example.com:team/fleet.git"), "example.com:team/fleet.git");
        assert_eq!(parsed("ssh://git@example.com:2222/~/my%20fleet"), "example.com:2222:~/my fleet");
        assert_eq!(parsed("./odd:name"), "./odd:name");
    }

    #[test]
    fn nothing_that_ssh_could_take_for_an_option_gets_through() {
        for text in [
            "-oProxyCommand=x:repo",
            "ssh://-F/repo",
            "host:--upload-pack=x",
            "a$(b)@host:repo",
            "bot:pw@host/repo",
            "git://host/repo",
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
