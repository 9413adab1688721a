//! The request that each service takes.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::{
    Client, RequestBuilder, Url,
    header::{CONTENT_TYPE, USER_AGENT},
};
use serde_json::{Value, json};
use trimtab_protocol::text::clipped;

use super::{
    key::Event,
    notice::{Notice, inert},
};
use crate::clock::HOUR;

/// Alertmanager calls an alert resolved this many seconds after it last got it. A restart of the server must not do that.
const LEASE: i64 = HOUR;
/// Longer than Alertmanager usually waits before it notifies.
const TEST_LEASE: i64 = 300;
/// Discord may block a client whose name has another form.
const DISCORD_AGENT: &str = concat!("DiscordBot (trimtab, ", env!("CARGO_PKG_VERSION"), ")");
const SUPPRESS_EMBEDS: u32 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Its receivers may take any request for a new alert, so they get no endings.
    Json,
    JsonWithEndings,
    Slack,
    Teams,
    Discord,
    GoogleChat,
    Ntfy,
    Alertmanager,
}

impl Shape {
    pub const ALL: [Self; 8] = [
        Self::Json,
        Self::JsonWithEndings,
        Self::Slack,
        Self::Teams,
        Self::Discord,
        Self::GoogleChat,
        Self::Ntfy,
        Self::Alertmanager,
    ];

    pub fn as_str(self) -> &'static str {
        ["json", "json-with-endings", "slack", "teams", "discord", "google-chat", "ntfy", "alertmanager"]
            [self as usize]
    }

    /// For a URL that is given without a shape.
    pub fn of(url: &Url) -> Self {
        let (host, path) = (url.host_str().unwrap_or_default(), url.path().trim_end_matches('/'));
        let is_under =
            |domain| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        let is_discord = is_under("discord.com") || is_under("discordapp.com");
        match host {
            // Slack's workflows, under other paths, take whatever fields their author has named.
            "hooks.slack.com" | "hooks.slack-gov.com" if path.starts_with("/services/") => Self::Slack,
            "chat.googleapis.com" => Self::GoogleChat,
            "ntfy.sh" => Self::Ntfy,
            _ if is_discord && path.ends_with("/slack") => Self::Slack,
            _ if is_discord => Self::Discord,
            _ if is_under("api.powerplatform.com") => Self::Teams,
            _ if path.ends_with("/api/v2/alerts") => Self::Alertmanager,
            _ => Self::Json,
        }
    }

    /// The least time between two requests. Slack and Google Chat take one a second.
    pub fn spacing(self) -> Duration {
        match self {
            Self::Json | Self::JsonWithEndings | Self::Alertmanager => Duration::ZERO,
            _ => Duration::from_secs(1),
        }
    }

    /// Only Alertmanager takes more than one notice in a request. `None` if there is none.
    pub fn request(self, client: &Client, url: &Url, notices: &[Notice], now: i64) -> Option<RequestBuilder> {
        let notice = notices.first()?;
        let post = |url: Url, body: Value| {
            client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string())
        };
        Some(match self {
            Self::Json | Self::JsonWithEndings => post(url.clone(), own_json(notice)),
            Self::Slack => post(
                url.clone(),
                json!({"text": notice.markdown(), "unfurl_links": false, "unfurl_media": false}),
            ),
            Self::Teams => post(url.clone(), adaptive_card(notice)),
            // Without `wait`, Discord reports success for a message that it then drops.
            Self::Discord => post(
                with_defaults(url, &[("wait", "true")]),
                json!({"content": notice.markdown(), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS}),
            )
            .header(USER_AGENT, DISCORD_AGENT),
            // It refuses any field that it does not know.
            Self::GoogleChat => post(url.clone(), json!({"text": notice.markdown()})),
            Self::Ntfy => {
                let is_alarm = notice.ended.is_none() && notice.key.event != Event::Test;
                let (priority, title) =
                    (if is_alarm { "high" } else { "default" }, clipped(&notice.fleet, 100));
                // In the query, since a header cannot hold every name.
                let url = with_defaults(url, &[("title", &title), ("priority", priority)]);
                client.post(url).header(CONTENT_TYPE, "text/plain; charset=utf-8").body(notice.plain())
            }
            Self::Alertmanager => {
                post(url.clone(), notices.iter().map(|notice| postable_alert(notice, now)).collect())
            }
        })
    }
}

/// What the operator has put into the query stays as it is.
fn with_defaults(url: &Url, defaults: &[(&str, &str)]) -> Url {
    let missing = defaults.iter().filter(|(name, _)| url.query_pairs().all(|(given, _)| given != *name));
    let mut url = url.clone();
    url.query_pairs_mut().extend_pairs(missing);
    url
}

fn own_json(notice: &Notice) -> Value {
    let mut body = json!({
        "event": notice.key.event.as_str(),
        "fleet": notice.fleet,
        "cause": notice.key.to_string(),
        "reason": notice.reason,
        "count": notice.count,
        "devices": notice.devices,
        "text": notice.markdown(),
    });
    if notice.ended.is_some() {
        body["ended"] = std::mem::replace(&mut body["event"], "ended".into());
    }
    body
}

/// A `TextRun` is the one element in which Teams reads no Markdown.
fn adaptive_card(notice: &Notice) -> Value {
    let inlines = json!([
        {"type": "TextRun", "text": format!("{}: ", inert(&notice.fleet)), "weight": "Bolder"},
        {"type": "TextRun", "text": notice.plain()},
    ]);
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": inlines}],
    });
    json!({
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card}],
    })
}

/// The labels tell alerts apart, so they hold nothing that changes. The annotations may end up in a chat.
fn postable_alert(notice: &Notice, now: i64) -> Value {
    let event = notice.key.event;
    let name = [
        "TrimtabDatabase",
        "TrimtabEscalated",
        "TrimtabHalted",
        "TrimtabLimit",
        "TrimtabSilent",
        "TrimtabTest",
    ];
    let ends = notice.ended.unwrap_or(now + if event == Event::Test { TEST_LEASE } else { LEASE });
    let time = |seconds| Timestamp::from_second(seconds).unwrap_or_default().to_string();
    json!({
        "labels": {"alertname": name[event as usize], "fleet": notice.fleet, "cause": notice.key.to_string()},
        "annotations": {
            "summary": notice.summary,
            "description": notice.markdown(),
            "count": notice.count.to_string(),
            "devices": notice.devices.join(", "),
        },
        "startsAt": time(notice.began.min(ends)),
        "endsAt": time(ends),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shape_is_told_by_a_services_own_address_and_by_no_lookalike() {
        for (url, shape) in [
            ("https://hooks.slack.com/services/T/B/x", Shape::Slack),
            ("https://hooks.slack.com/triggers/T/1/x", Shape::Json),
            ("https://a.b.environment.api.powerplatform.com:443/powerautomate/x?sig=y", Shape::Teams),
            ("https://discord.com/api/webhooks/1/x", Shape::Discord),
            ("https://ptb.discordapp.com/api/webhooks/1/x/slack", Shape::Slack),
            ("https://notdiscord.com/api/webhooks/1/x", Shape::Json),
            ("https://chat.googleapis.com/v1/spaces/A/messages?key=k&token=t", Shape::GoogleChat),
            ("https://:token@ntfy.sh/topic", Shape::Ntfy),
            ("http://monitor:9093/prefix/api/v2/alerts", Shape::Alertmanager),
            ("https://example.com/ntfy.sh", Shape::Json),
        ] {
            assert_eq!(Shape::of(&url.parse().unwrap()), shape, "{url}");
        }
    }

    #[test]
    fn the_longest_notice_fits_discord_and_ntfy() {
        let long = |text: &str| text.repeat(5000);
        let notice = Notice {
            fleet: long("😀"),
            summary: clipped(&long("s"), 150),
            reason: long("😀"),
            devices: vec![long("d"); 20],
            ..Notice::test(0)
        };
        assert!(notice.markdown().chars().count() <= 2000 && notice.plain().len() <= 4096);
    }
}
