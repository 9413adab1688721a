//! Where alerts go. A target's URL is a secret, so it never leaves this file but in a request.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::{Client, StatusCode, Url};
use trimtab_protocol::Digest;
use trimtab_sys::web::{self, Busy};

use super::{notice::Notice, shape::Shape};

const ANSWER_TIME: Duration = Duration::from_secs(20);

#[derive(Args)]
#[group(id = "alerts")]
pub struct Options {
    /// Post here when a rollout halts, or devices escalate or go silent. Repeat it for more targets. SHAPE is slack,
    /// teams, discord, google-chat, ntfy, alertmanager, json or json-with-endings
    // Parsed later, since clap would print a value that it refuses.
    #[arg(long, env = "TRIMTAB_ALERT_URL", hide_env_values = true, value_name = "[SHAPE=]URL")]
    alert_url: Vec<String>,
}

impl Options {
    /// One that is given twice counts once.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let mut targets = Vec::<Target>::new();
        for (index, text) in self.alert_url.iter().flat_map(|value| split(value)).enumerate() {
            let target = Target::parse(index + 1, text)?;
            if targets.iter().all(|other| other.id != target.id) {
                targets.push(target);
            }
        }
        Ok(targets)
    }
}

/// At white space before another URL. Other white space is part of the URL that it is in.
fn split(value: &str) -> Vec<&str> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for word in value.split_inclusive(char::is_whitespace) {
        if word.contains("://") && !value[start..end].trim().is_empty() {
            parts.push(value[start..end].trim());
            start = end;
        }
        end += word.len();
    }
    parts.push(value[start..].trim());
    parts
}

pub struct Target {
    /// Its place among those given, from 1.
    number: usize,
    /// The same on every server, in whatever order the targets are given.
    pub(super) id: String,
    pub(super) shape: Shape,
    url: Url,
}

/// Why a target has not taken a request.
pub struct Refusal {
    pub reason: String,
    /// How long it asks to be left alone.
    pub wait: Option<Duration>,
}

impl Target {
    pub(super) fn parse(number: usize, text: &str) -> Result<Self> {
        let (shape, url) = match text.split_once('=').filter(|(name, _)| !name.contains([':', '/'])) {
            None => (None, text),
            Some((name, url)) => {
                let shape =
                    Shape::ALL.into_iter().find(|shape| shape.as_str() == name).with_context(|| {
                        let known = Shape::ALL.map(Shape::as_str).join(", ");
                        format!("--alert-url names an unknown shape in target {number}: write one of {known}")
                    })?;
                (Some(shape), url)
            }
        };
        // The first target would get the second's secret as part of its path.
        let path = url.split('?').next().unwrap_or_default();
        let is_list = path.split([',', ';']).skip(1).any(|part| part.contains("://"));
        ensure!(
            !is_list,
            "--alert-url has several URLs in target {number}: repeat the flag, or put spaces between them"
        );
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.with_context(|| {
            format!("--alert-url is not a URL in target {number}: write https://HOST/PATH, or SHAPE=https://HOST/PATH")
        })?;
        let shape = shape.unwrap_or_else(|| Shape::of(&url));
        if shape == Shape::Alertmanager && url.path() == "/" {
            url.set_path("/api/v2/alerts");
        }
        let id = Digest::of(format!("{} {url}", shape.as_str()).as_bytes()).short();
        Ok(Self { number, id, shape, url })
    }

    pub fn post(
        &self,
        client: &Client,
        notices: &[Notice],
        now: i64,
    ) -> impl Future<Output = Result<(), Refusal>> + use<> {
        let request = self.shape.request(client, &self.url, notices, now);
        async move {
            let Some(request) = request else { return Ok(()) };
            let sent = request.timeout(ANSWER_TIME).send().await;
            let response = sent.map_err(|error| Refusal { reason: web::explain(&error), wait: None })?;
            let status = response.status();
            if status.is_success() {
                return Ok(());
            }
            // The answer's text is left out, since it may repeat the URL.
            let wait = Busy::of(status, response.headers()).and_then(|busy| busy.wait);
            Err(Refusal { reason: format!("it answers {status}: {}", fix(status)), wait })
        }
    }
}

fn fix(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "give --alert-url the address that it redirects to",
        400 | 415 | 422 => "check the shape and the URL in --alert-url",
        429 => "it limits how much it is sent, so wait",
        500.. => "check the service",
        _ => "check --alert-url",
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let host = self.url.host_str().unwrap_or_default();
        write!(f, "{host} (target {}, {})", self.number, self.shape.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_value_may_hold_several_targets_and_a_url_keeps_its_commas_spaces_and_equals_signs() {
        let value = " http://a/x y?b=1,2\n ntfy=http://b/t  alertmanager=http://c:9093 ntfy=http://b/t ";
        let targets = Options { alert_url: vec![value.into()] }.targets().unwrap();
        assert_eq!(
            targets.iter().map(|target| (target.shape, target.url.as_str())).collect::<Vec<_>>(),
            [
                (Shape::Json, "http://a/x%20y?b=1,2"),
                (Shape::Ntfy, "http://b/t"),
                (Shape::Alertmanager, "http://c:9093/api/v2/alerts")
            ]
        );
        assert!(Options { alert_url: vec!["http://a/x,http://b/y".into()] }.targets().is_err());
    }
}
