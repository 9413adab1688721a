//! The signatures that forges put on a push webhook.

use trimtab_protocol::report::{from_header, to_header};

use super::mac::{is_same, mac};

pub fn is_genuine<'a>(secret: &str, header: impl Fn(&str) -> Option<&'a str>, body: &[u8]) -> bool {
    let signed = hex::encode(mac(secret, body));
    let github = header("x-hub-signature-256").and_then(|value| value.strip_prefix("sha256="));
    let mut in_hex =
        [github, header("x-gitea-signature"), header("x-forgejo-signature")].into_iter().flatten();
    // GitLab's signing token follows Standard Webhooks. Its older secret token is sent as it is.
    let standard = || {
        let key = from_header(secret.strip_prefix("whsec_")?.as_bytes());
        let start = format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?);
        let expected = format!("v1,{}", to_header(mac(&key, [start.as_bytes(), body].concat()).as_ref()));
        Some(
            !key.is_empty()
                && header("webhook-signature")?.split(' ').any(|signature| is_same(signature, &expected)),
        )
    };
    in_hex.any(|signature| is_same(signature.to_ascii_lowercase(), &signed))
        || header("x-gitlab-token").is_some_and(|token| is_same(token, secret))
        || standard().unwrap_or(false)
}
