//! One operation, and how OpenAPI writes it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};
use trimtab_protocol::api::Role;

use crate::{auth::Permission, http::failure::ErrorBody};

/// Of every operation that takes a token.
const ERRORS: [(u16, &str); 6] = [
    (400, "A parameter is malformed."),
    (401, "The token is missing, wrong or expired."),
    (408, "The request took over a minute."),
    (429, "This address has sent too many wrong tokens, or another limit is reached."),
    (500, "The database fails."),
    (503, "The server has not read the repo yet, or cannot reach its database."),
];

#[derive(Clone, Copy)]
enum Access {
    Anyone,
    Readers,
    With(Permission),
}

enum Answer {
    Json(fn(&mut SchemaGenerator) -> Schema),
    Text(&'static str),
}

pub struct Operation {
    pub method: &'static str,
    pub path: &'static str,
    id: &'static str,
    summary: &'static str,
    access: Access,
    parameters: Vec<Value>,
    answer: Option<Answer>,
    upgrade: Option<&'static str>,
    errors: Vec<(u16, &'static str)>,
}

impl Operation {
    /// Any role may use it, unless it [`needs`](Self::needs) more.
    pub fn new(method: &'static str, path: &'static str, id: &'static str, summary: &'static str) -> Self {
        let (parameters, errors) = Default::default();
        Self {
            method,
            path,
            id,
            summary,
            access: Access::Readers,
            parameters,
            answer: None,
            upgrade: None,
            errors,
        }
    }

    pub fn needs(self, permission: Permission) -> Self {
        Self { access: Access::With(permission), ..self }
    }

    pub fn without_token(self) -> Self {
        Self { access: Access::Anyone, ..self }
    }

    pub fn takes(mut self, parameters: impl IntoIterator<Item = Value>) -> Self {
        self.parameters.extend(parameters);
        self
    }

    pub fn answers<T: JsonSchema>(self) -> Self {
        Self { answer: Some(Answer::Json(SchemaGenerator::subschema_for::<T>)), ..self }
    }

    pub fn answers_text(self, media_type: &'static str) -> Self {
        Self { answer: Some(Answer::Text(media_type)), ..self }
    }

    /// It may become a WebSocket.
    pub fn upgrades(self, meaning: &'static str) -> Self {
        Self { upgrade: Some(meaning), ..self }
    }

    pub fn fails(mut self, code: u16, when: &'static str) -> Self {
        self.errors.push((code, when));
        self
    }

    pub fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let group = self.path.trim_start_matches("/api/v1").split(['/', '.']).nth(1);
        let tag = group.filter(|_| self.path.starts_with("/api/") && self.least_role().is_some());
        let mut described = json!({
            "operationId": self.id,
            "summary": self.summary,
            "tags": [tag.unwrap_or("server")],
            "parameters": self.parameters,
            "responses": self.responses(schemas),
            "security": [],
        });
        if let Some(role) = self.least_role() {
            let is_fleet_wide = matches!(self.access, Access::With(own) if own.reaches_whole_fleet());
            let scope = if is_fleet_wide { ", without a match" } else { "" };
            described["description"] = format!("It takes at least the role {role}{scope}.").into();
            described["x-least-role"] = role.as_str().into();
            described["security"] = json!([{"token": []}]);
        }
        described
    }

    fn least_role(&self) -> Option<Role> {
        match self.access {
            Access::Anyone => None,
            Access::Readers => Some(Role::Viewer),
            Access::With(permission) => Some(permission.least_role()),
        }
    }

    fn responses(&self, schemas: &mut SchemaGenerator) -> Value {
        let mut responses = json!({});
        if let Some(answer) = &self.answer {
            let content = match answer {
                Answer::Json(schema) => json!({"application/json": {"schema": schema(schemas)}}),
                Answer::Text(media_type) => json!({*media_type: {"schema": {"type": "string"}}}),
            };
            responses["200"] = json!({"description": "It has succeeded.", "content": content});
        }
        if let Some(meaning) = self.upgrade {
            responses["101"] = json!({"description": meaning});
        }
        let usual = ERRORS.iter().filter(|_| self.least_role().is_some());
        let forbidden = matches!(self.access, Access::With(_))
            .then_some(&(403, "The operator's role or match does not allow it."));
        let content = json!({"application/json": {"schema": schemas.subschema_for::<ErrorBody>()}});
        for (code, when) in usual.chain(forbidden).chain(&self.errors) {
            responses[code.to_string()] = json!({"description": when, "content": content});
        }
        responses
    }
}
