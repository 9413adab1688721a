//! The API's description in OpenAPI 3.1. The schemas of the answers are derived from their types.

mod operation;
mod operations;
mod parameters;

use std::sync::LazyLock;

use axum::{http::header::CONTENT_TYPE, response::IntoResponse};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

const INTRODUCTION: &str = "\
The routes that operators and their scripts use. The devices' signed protocol, the Git mirror, the push webhook and \
the dashboard are left out.

The roles are viewer, support, operator and admin, and each may do all that the one before it may. `x-least-role` is \
the lowest that may use an operation. An operator with a match sees and reaches only the devices that it selects.

A later release may add fields to any answer. Times are in Unix seconds.";

pub async fn serve() -> impl IntoResponse {
    // The fields' descriptions are their comments, which speak Rust.
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_string().replace("`None`", "`null`"));
    ([(CONTENT_TYPE, "application/json")], TEXT.as_str())
}

fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for operation in operations::all() {
        paths[operation.path][operation.method] = operation.describe(&mut schemas);
    }
    let token =
        "A named operator's token, or the server's own: `token` is an admin and `read-token` a viewer.";
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Trimtab", "version": env!("CARGO_PKG_VERSION"), "description": INTRODUCTION},
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": token}},
        },
    })
}
