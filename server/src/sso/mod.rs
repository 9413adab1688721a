//! Single sign-on by OpenID Connect: the code flow with PKCE. The server keeps nothing about a sign-in that is under way,
//! so one server can begin it and another finish it.

mod attempt;
mod claims;
mod id_token;
mod options;
mod provider;
mod roles;

use anyhow::anyhow;
use reqwest::Url;
use trimtab_sys::web;

pub use self::{attempt::Attempt, options::Options};
use self::{claims::Claims, options::Settings, provider::Provider};
use crate::{auth::Person, error::Result};

pub const START_PATH: &str = "/sign-in/sso";
pub const CALLBACK_PATH: &str = "/sign-in/callback";

pub struct SingleSignOn {
    settings: Settings,
    provider: Provider,
}

impl SingleSignOn {
    /// `None` unless the options name a provider. It sends no request, so the server starts while the provider is down.
    pub fn new(options: &Options, web: &web::Options) -> anyhow::Result<Option<Self>> {
        let Some((settings, registration)) = options.read()? else { return Ok(None) };
        let client = web::client(web).map_err(|message| anyhow!(message))?;
        Ok(Some(Self { settings, provider: Provider::new(registration, client) }))
    }

    /// It names the public address, since the attempt's cookie must be set for the host that the provider sends the browser back to.
    pub fn start_link(&self, then: &str) -> String {
        let query = serde_urlencoded::to_string([("then", then)]).unwrap_or_default();
        format!("{}{START_PATH}?{query}", self.settings.public_origin)
    }

    pub fn is_secure(&self) -> bool {
        self.settings.public_origin.starts_with("https:")
    }

    fn redirect_uri(&self) -> String {
        format!("{}{CALLBACK_PATH}", self.settings.public_origin)
    }

    /// The provider's page for signing in.
    pub async fn authorization_url(&self, attempt: &Attempt) -> Result<Url> {
        let mut url = self.provider.metadata().await?.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.provider.registration.client_id),
            ("redirect_uri", &self.redirect_uri()),
            ("scope", &self.settings.scopes),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &attempt.challenge()),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Trades the code that the browser has brought back for who the person is, and what they may do.
    pub async fn person(&self, attempt: &Attempt, code: &str) -> Result<Person> {
        let (provider, Settings { name_claim, groups_claim, mappings, .. }) =
            (&self.provider, &self.settings);
        let metadata = provider.metadata().await?;
        let tokens = provider.redeem(&metadata, code, &attempt.verifier, &self.redirect_uri()).await?;
        let expected = id_token::Expected {
            issuer: &metadata.issuer,
            client_id: &provider.registration.client_id,
            nonce: &attempt.nonce,
        };
        // Sign-ins are rare. With keys that are fetched for each, a new key works at once and a withdrawn one never does.
        let keys = provider.keys(&metadata).await?;
        let mut claims = Claims::new(id_token::verify(&tokens.id_token, &keys, &expected)?);
        if !(claims.has(groups_claim) && claims.has(name_claim.as_deref().unwrap_or(claims::EMAIL)))
            && let Some(more) = provider.user_info(&metadata, &tokens).await?
        {
            claims.add_user_info(more)?;
        }
        let name = claims.name(name_claim.as_deref())?;
        roles::assign(mappings, name, &claims.groups(groups_claim), groups_claim)
    }
}
