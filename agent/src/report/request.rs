//! One plain request to the server, and its answer.

use std::time::Duration;

use reqwest::{RequestBuilder, Response, StatusCode};
use trimtab_fleet::{report::Answer, text::clipped};
use trimtab_sys::web;

pub const TIMEOUT: Duration = Duration::from_secs(30);

pub fn complaint(code: StatusCode, answer: Answer) -> String {
    answer.error.map_or(format!("it answers {code}: check `server`"), |error| clipped(&error, 400))
}

pub async fn send(request: RequestBuilder) -> Result<Response, String> {
    request.timeout(TIMEOUT).send().await.map_err(|error| web::explain(&error))
}

pub async fn read(mut response: Response) -> Result<(StatusCode, Vec<u8>), String> {
    let mut body = Vec::new();
    while let Some(chunk) =
        response.chunk().await.map_err(|error| web::explain(&error))?.filter(|_| body.len() < 64 << 10)
    {
        body.extend(chunk);
    }
    Ok((response.status(), body))
}

pub async fn answer(response: Response) -> Result<(StatusCode, Answer), String> {
    let (code, body) = read(response).await?;
    // A captive portal answers 200 too, and the events must not be dropped for that.
    let answer = serde_json::from_slice(&body)
        .map_err(|_| format!("it answers {code}, and not as a Trimtab server: check `server`"))?;
    Ok((code, answer))
}
