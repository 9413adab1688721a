//! The flags for single sign-on, and checking them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Url;
use trimtab_protocol::secrets::Concealed;

use super::{
    provider::{Registration, is_protected},
    roles::Mapping,
};

const SECRET_VARIABLE: &str = "TRIMTAB_OIDC_SECRET";

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Single sign-on, which is off unless it has an issuer")]
pub struct Options {
    /// The issuer URL of an OpenID Connect provider
    #[arg(long, value_name = "URL", requires_all = ["oidc_client_id", "oidc_public_url", "oidc_role"])]
    oidc_issuer: Option<String>,
    /// The id under which the provider knows this server
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// The client's secret, unless that is in TRIMTAB_OIDC_SECRET or it has none
    #[arg(long, value_name = "FILE", requires = "oidc_issuer")]
    oidc_secret_file: Option<PathBuf>,
    /// This server's address in a browser. Register URL/sign-in/callback with the provider
    #[arg(long, value_name = "URL", requires = "oidc_issuer")]
    oidc_public_url: Option<String>,
    /// Give a group a role, as in admin:it. With a match, as in support,site=oslo:helpdesk, only for those devices. Repeatable
    #[arg(long, value_name = "ROLE[,LABEL=VALUE]:GROUP", requires = "oidc_issuer")]
    oidc_role: Vec<Mapping>,
    /// The claim that lists a person's groups
    #[arg(long, default_value = "groups", value_name = "CLAIM", requires = "oidc_issuer")]
    oidc_groups_claim: String,
    /// The claim that names a person, in place of the verified email address or else the subject. People must not be able to change it
    #[arg(long, value_name = "CLAIM", requires = "oidc_issuer")]
    oidc_name_claim: Option<String>,
    /// A scope to ask for beside openid and email, such as groups. Repeatable
    #[arg(long, value_name = "SCOPE", requires = "oidc_issuer")]
    oidc_scope: Vec<String>,
}

pub struct Settings {
    /// Without a slash at its end.
    pub public_origin: String,
    /// With spaces between them.
    pub scopes: String,
    pub name_claim: Option<String>,
    pub groups_claim: String,
    pub mappings: Vec<Mapping>,
}

/// No message repeats the text, which may hold a password.
fn plain_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    })
}

impl Options {
    pub(super) fn read(&self) -> Result<Option<(Settings, Registration)>> {
        let (Some(issuer), Some(client_id), Some(public)) =
            (&self.oidc_issuer, &self.oidc_client_id, &self.oidc_public_url)
        else {
            return Ok(None);
        };
        let issuer = plain_url(issuer).filter(is_protected).context(
            "--oidc-issuer is not an issuer's URL: write https://HOST or https://HOST/PATH (http is only for loopback)",
        )?;
        ensure!(
            !issuer.path().contains("/.well-known/"),
            "--oidc-issuer names the provider's description: leave out /.well-known/ and what follows it"
        );
        let names = [
            ("client-id", Some(client_id)),
            ("groups-claim", Some(&self.oidc_groups_claim)),
            ("name-claim", self.oidc_name_claim.as_ref()),
        ];
        for (flag, name) in names {
            ensure!(
                name.is_none_or(|name| !name.trim().is_empty()),
                "--oidc-{flag} is empty: give it a value"
            );
        }
        let public = plain_url(public)
            .filter(|url| url.path() == "/")
            .context("--oidc-public-url is not this server's address: write https://HOST, without a path")?;
        let mut scopes = vec!["openid", "email"];
        for scope in self.oidc_scope.iter().flat_map(|scopes| scopes.split_whitespace()) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        let settings = Settings {
            public_origin: public.origin().ascii_serialization(),
            scopes: scopes.join(" "),
            name_claim: self.oidc_name_claim.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            mappings: self.oidc_role.clone(),
        };
        Ok(Some((settings, Registration { issuer, client_id: client_id.clone(), secret: self.secret()? })))
    }

    fn secret(&self) -> Result<Option<Concealed<String>>> {
        let text = match &self.oidc_secret_file {
            Some(file) => std::fs::read_to_string(file)
                .with_context(|| format!("cannot read --oidc-secret-file {}", file.display()))?,
            None => std::env::var_os(SECRET_VARIABLE).unwrap_or_default().to_string_lossy().into(),
        };
        let secret = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            secret.bytes().all(|byte| matches!(byte, b' '..=b'~'))
                && (self.oidc_secret_file.is_none() || !secret.is_empty()),
            "the client's secret is not one line of plain text: put it alone in --oidc-secret-file or {SECRET_VARIABLE}"
        );
        Ok((!secret.is_empty()).then(|| Concealed::new(secret.into())))
    }
}
