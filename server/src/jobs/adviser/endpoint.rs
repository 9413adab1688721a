//! One request to OpenAI's chat completions, or to whatever is compatible with them.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use reqwest::{
    Client, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
};
use serde_json::{Value, json};
use trimtab_fleet::duration::Span;
use trimtab_protocol::{secrets::Concealed, text::clipped};
use trimtab_sys::web;

use super::{
    question::{INSTRUCTIONS, Question},
    redact::redacted,
};

/// A model that reasons counts its thoughts among them.
const TOKENS: u32 = 4096;
const LARGEST: usize = 256 << 10;
/// After a refusal that only a person can mend.
const PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
const KEY_VARIABLE: &str = "TRIMTAB_ADVISER_KEY";

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "The adviser, which is off unless it has a URL")]
pub struct Options {
    /// An OpenAI-compatible API, up to and with its /v1. It is sent gaps, their history and log lines
    #[arg(
        long,
        env = "TRIMTAB_ADVISER_URL",
        hide_env_values = true,
        value_name = "URL",
        requires = "adviser_model"
    )]
    adviser_url: Option<String>,
    /// The model to ask there
    #[arg(long, value_name = "NAME", requires = "adviser_url")]
    adviser_model: Option<String>,
    /// Its API key, unless that is in TRIMTAB_ADVISER_KEY or it needs none
    #[arg(long, value_name = "FILE", requires = "adviser_url")]
    adviser_key_file: Option<PathBuf>,
    /// Ask about gaps with at least this score
    #[arg(long, default_value = "50", value_name = "SCORE")]
    pub(super) adviser_threshold: u32,
    /// The most requests in any 24 h
    #[arg(long, default_value = "100", value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000))]
    pub(super) adviser_budget: u32,
    /// How long one answer may take
    #[arg(long, default_value = "2m", value_name = "DURATION")]
    adviser_timeout: Span,
}

/// Why there is no answer.
#[derive(Debug, PartialEq, Eq)]
pub enum AskError {
    /// The request has reached nobody.
    Absent(String),
    /// It may work after at least `wait`.
    Later { problem: String, wait: Duration },
    /// The endpoint lacks a parameter, which the next request does without.
    Reworded,
    /// The endpoint objects to the request. That may be about this gap alone, or about the model's name or the key.
    Rejected(String),
    /// Asking about this gap again would give the same.
    Useless(String),
}

/// The parts of a request that not every endpoint takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    Temperature,
    /// Without it, `max_tokens` is sent, which OpenAI's own reasoning models refuse.
    CompletionTokens,
    MaxLength,
    Schema,
}

/// Each with a word by which a refusal names it. Of two that fit, the first is given up first.
const EXTRAS: [(Extra, &str); 6] = [
    (Extra::Temperature, "temperature"),
    (Extra::CompletionTokens, "max_completion_tokens"),
    (Extra::MaxLength, "maxLength"),
    (Extra::MaxLength, "response_format"),
    (Extra::Schema, "response_format"),
    (Extra::Schema, "json_schema"),
];

pub struct Endpoint {
    pub model: String,
    /// It may hold a credential, so only its host is ever shown.
    url: Url,
    key: Option<Concealed<String>>,
    timeout: Duration,
    client: Client,
    lacks: Vec<Extra>,
}

fn read_key(options: &Options) -> Result<Option<Concealed<String>>> {
    let text = match &options.adviser_key_file {
        Some(file) => std::fs::read_to_string(file)
            .with_context(|| format!("cannot read --adviser-key-file {}", file.display()))?,
        // A key that is not UTF-8 must fail the check below, and not pass for no key.
        None => std::env::var_os(KEY_VARIABLE).unwrap_or_default().to_string_lossy().into(),
    };
    let key = text.trim_start_matches('\u{feff}').trim();
    anyhow::ensure!(
        key.bytes().all(|byte| byte.is_ascii_graphic())
            && (options.adviser_key_file.is_none() || !key.is_empty()),
        "the adviser's key is not one word of plain text: give the key alone"
    );
    Ok((!key.is_empty()).then(|| Concealed::new(key.into())))
}

impl Endpoint {
    pub fn new(options: &Options, web: &web::Options) -> Result<Option<Self>> {
        let Some((url, model)) = options.adviser_url.as_ref().zip(options.adviser_model.clone()) else {
            return Ok(None);
        };
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.context("--adviser-url is not a URL: write https://HOST/v1")?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        url.set_path(&format!("{base}/chat/completions"));
        let client = web::client(web).map_err(|message| anyhow!(message))?;
        Ok(Some(Self {
            model,
            url,
            key: read_key(options)?,
            timeout: options.adviser_timeout.get(),
            client,
            lacks: Vec::new(),
        }))
    }

    fn body(&self, question: &Question) -> Value {
        let has = |extra| !self.lacks.contains(&extra);
        let messages = [("system", INSTRUCTIONS), ("user", &question.text)]
            .map(|(role, content)| json!({"role": role, "content": content}));
        let mut body = json!({"model": self.model, "messages": messages});
        body[if has(Extra::CompletionTokens) { "max_completion_tokens" } else { "max_tokens" }] =
            TOKENS.into();
        if has(Extra::Temperature) {
            body["temperature"] = 0.into();
        }
        if has(Extra::Schema) {
            let schema =
                json!({"name": "remedy", "strict": true, "schema": question.schema(has(Extra::MaxLength))});
            body["response_format"] = json!({"type": "json_schema", "json_schema": schema});
        }
        body
    }

    /// What the model says.
    pub async fn ask(&mut self, question: &Question) -> Result<String, AskError> {
        let mut request =
            self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").timeout(self.timeout);
        if let Some(mut bearer) =
            self.key.as_ref().and_then(|key| HeaderValue::from_str(&format!("Bearer {}", key.expose())).ok())
        {
            bearer.set_sensitive(true);
            request = request.header(AUTHORIZATION, bearer);
        }
        let host = self.url.host_str().unwrap_or_default();
        let failed = |error: reqwest::Error| match (error.is_connect(), error.is_timeout()) {
            (true, _) => AskError::Absent(format!("cannot reach {host}: {}", web::explain(&error))),
            (_, true) => {
                later(format!("{host} gives no answer in time: raise --adviser-timeout if the model is slow"))
            }
            _ => later(format!("the request to {host} broke off: {}", web::cause(&error))),
        };
        let (mut response, mut body) =
            (request.body(self.body(question).to_string()).send().await.map_err(failed)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(failed)?.filter(|_| body.len() <= LARGEST) {
            body.extend(chunk);
        }
        match response.status() {
            StatusCode::OK if body.len() > LARGEST => Err(AskError::Useless("its answer has no end".into())),
            StatusCode::OK => content(&serde_json::from_slice(&body).unwrap_or_default()),
            code => Err(self.refusal(code, response.headers(), &String::from_utf8_lossy(&body))),
        }
    }

    fn refusal(&mut self, code: StatusCode, headers: &HeaderMap, body: &str) -> AskError {
        let answer: Value = serde_json::from_str(body).unwrap_or_default();
        let (error, complaint) = (&answer["error"], complaint(&answer));
        let said = Some(complaint.as_str()).filter(|words| !words.is_empty()).map(|words| {
            let words = self.key.iter().fold(words.to_owned(), |words, key| words.replace(key.expose(), "…"));
            format!(" ({})", clipped(&redacted(&words), 200))
        });
        let problem = |fix: &str| format!("the endpoint answers {code}{}: {fix}", said.unwrap_or_default());
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let (fix, at_least) = match code.as_u16() {
            400 | 413 | 422 => {
                let words = if answer.is_null() { body } else { &complaint };
                let lacking =
                    EXTRAS.iter().find(|(extra, word)| !self.lacks.contains(extra) && words.contains(word));
                self.lacks.extend(lacking.map(|(extra, _)| *extra));
                return lacking.map_or_else(
                    || {
                        AskError::Rejected(problem(
                            "check --adviser-model and the key, and restart the server",
                        ))
                    },
                    |_| AskError::Reworded,
                );
            }
            401 | 403 => ("check its key", PAUSE),
            402 | 429
                if code == 402
                    || error["type"] == "insufficient_quota"
                    || error["code"] == "insufficient_quota" =>
            {
                ("add credit, or raise the account's limit", PAUSE)
            }
            408 | 409 | 429 | 500.. if header("x-should-retry") == Some("false") => {
                ("it is asked again later", PAUSE)
            }
            408 | 409 | 429 | 500.. => ("it is asked again later", Duration::ZERO),
            _ => ("check --adviser-url and --adviser-model", PAUSE),
        };
        let asked = asked_wait(header("retry-after-ms"), header(RETRY_AFTER.as_str()), SystemTime::now());
        AskError::Later {
            problem: problem(fix),
            wait: asked.unwrap_or_default().clamp(at_least, LONGEST_WAIT),
        }
    }
}

/// What an error says and names, in OpenAI's shape or FastAPI's, or in one inside the other as Mistral has it.
/// The rest of it may repeat the whole request.
fn complaint(answer: &Value) -> String {
    match answer {
        Value::String(words) => words.clone(),
        Value::Array(parts) => joined(parts.iter()),
        _ => joined(
            ["error", "message", "param", "detail", "msg", "loc"].iter().filter_map(|key| answer.get(key)),
        ),
    }
}

fn joined<'a>(parts: impl Iterator<Item = &'a Value>) -> String {
    parts.map(complaint).filter(|words| !words.is_empty()).collect::<Vec<_>>().join(": ")
}

fn later(problem: String) -> AskError {
    AskError::Later { problem, wait: Duration::ZERO }
}

/// `Retry-After` has seconds or a date, and OpenAI's `retry-after-ms` goes before it.
fn asked_wait(milliseconds: Option<&str>, after: Option<&str>, now: SystemTime) -> Option<Duration> {
    let number = |text: Option<&str>, unit: f64| {
        Duration::try_from_secs_f64(text?.trim().parse::<f64>().ok()? * unit).ok()
    };
    let date = || httpdate::parse_http_date(after?).ok()?.duration_since(now).ok();
    number(milliseconds, 0.001).or_else(|| number(after, 1.0)).or_else(date)
}

fn content(completion: &Value) -> Result<String, AskError> {
    let choice = &completion["choices"][0];
    let (message, useless) = (&choice["message"], |why: &str| Err(AskError::Useless(why.into())));
    match (
        choice["finish_reason"].as_str(),
        message["refusal"].as_str().filter(|words| !words.is_empty()),
        message["content"].as_str(),
    ) {
        _ if !message.is_object() => {
            Err(later("the endpoint's answer is no chat completion: check --adviser-url".into()))
        }
        (_, Some(_), _) => useless("it refuses to answer"),
        (Some("length"), ..) => useless("its answer was cut off"),
        (Some("content_filter"), ..) => useless("a content filter held its answer back"),
        (_, _, Some(text)) => Ok(text.into()),
        _ => useless("its answer has no text"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint() -> Endpoint {
        let (url, key) = ("http://127.0.0.1/".parse().unwrap(), Some(Concealed::new("sk-own".into())));
        Endpoint {
            model: "m".into(),
            url,
            key,
            timeout: PAUSE,
            client: web::client(&web::Options::default()).unwrap(),
            lacks: Vec::new(),
        }
    }

    #[test]
    fn what_may_pass_is_retried_after_the_wait_that_is_asked_for_and_the_rest_after_an_hour() {
        let quota = r#"{"error": {"type": "insufficient_quota", "code": "credit_balance_exhausted", "message": "m"}}"#;
        for (code, header, body, seconds) in [
            (429, ("retry-after", "7"), r#"{"error": {"code": "rate_limit_exceeded"}}"#, 7),
            (429, ("retry-after", "1e18"), "", 86_400),
            (429, ("x-should-retry", "false"), "", 3600),
            (429, ("retry-after", "7"), quota, 3600),
            (408, ("retry-after", "-1"), "", 0),
            (409, ("retry-after", "NaN"), "[]", 0),
            (500, ("via", ""), "<html>", 0),
            (503, ("retry-after-ms", "2000"), r#"{"error": {"code": 503, "message": "Loading model"}}"#, 2),
            (401, ("via", ""), r#"{"error": {"message": "sk-own is wrong"}}"#, 3600),
            (404, ("via", ""), r#"{"error": "no such model"}"#, 3600),
            (307, ("location", "/elsewhere"), "", 3600),
        ] {
            let headers = HeaderMap::from_iter([(header.0.parse().unwrap(), header.1.parse().unwrap())]);
            let AskError::Later { problem, wait } =
                endpoint().refusal(StatusCode::from_u16(code).unwrap(), &headers, body)
            else {
                panic!("{code}")
            };
            assert_eq!((wait.as_secs(), problem.contains("sk-own")), (seconds, false), "{problem}");
        }
    }

    #[test]
    fn a_wait_may_be_a_date_and_milliseconds_go_first() {
        let (date, now) = (Some("Thu, 01 Jan 1970 00:01:00 GMT"), SystemTime::UNIX_EPOCH);
        assert_eq!(asked_wait(None, date, now), Some(Duration::from_secs(60)));
        assert_eq!(asked_wait(Some("500"), date, now), Some(Duration::from_millis(500)));
    }

    #[test]
    fn a_parameter_is_given_up_once_and_then_the_refusal_stands() {
        let mut endpoint = endpoint();
        let mut refuse = || {
            endpoint.refusal(
                StatusCode::BAD_REQUEST,
                &HeaderMap::new(),
                r#"{"error": {"param": "response_format"}}"#,
            )
        };
        assert!(matches!(
            [refuse(), refuse(), refuse()],
            [AskError::Reworded, AskError::Reworded, AskError::Rejected(_)]
        ));
    }

    #[test]
    fn an_error_that_only_repeats_a_parameter_does_not_refuse_it() {
        let refuse = |field: &str| {
            let body =
                json!({"detail": [{"loc": ["body", field], "msg": "no", "input": {"temperature": 0}}]});
            endpoint().refusal(StatusCode::UNPROCESSABLE_ENTITY, &HeaderMap::new(), &body.to_string())
        };
        assert!(matches!(
            [refuse("user"), refuse("temperature")],
            [AskError::Rejected(_), AskError::Reworded]
        ));
    }

    #[test]
    fn a_parameter_is_found_in_an_object_that_stands_for_the_message() {
        let detail = json!([{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"], "msg": "Extra inputs are not permitted", "input": 200}]);
        let (mut endpoint, body) =
            (endpoint(), json!({"object": "error", "message": {"detail": detail}, "param": null}));
        endpoint.refusal(StatusCode::UNPROCESSABLE_ENTITY, &HeaderMap::new(), &body.to_string());
        assert!(endpoint.lacks == [Extra::CompletionTokens]);
    }

    #[test]
    fn only_a_completion_that_has_ended_by_itself_has_content() {
        let read = |finish: &str, message: Value| {
            content(&json!({"choices": [{"finish_reason": finish, "message": message}]}))
        };
        assert_eq!(read("stop", json!({"content": "{}", "refusal": null})), Ok("{}".into()));
        for (finish, message) in [
            ("length", json!({"content": "{}"})),
            ("content_filter", json!({"content": "{}"})),
            ("stop", json!({"content": null, "refusal": "no"})),
            ("tool_calls", json!({"content": null})),
        ] {
            assert!(matches!(read(finish, message), Err(AskError::Useless(_))), "{finish}");
        }
        assert!(matches!(content(&json!({"choices": []})), Err(AskError::Later { .. })));
    }
}
