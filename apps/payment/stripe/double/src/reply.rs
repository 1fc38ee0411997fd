//! Answers in Stripe's shapes.

use axum::{
    Json,
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
    /// Whether this is the saved answer to an earlier request with the same key.
    pub replayed: bool,
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, body, replayed: false }
    }

    pub fn error(status: u16, kind: &str, code: Option<&str>, message: &str) -> Self {
        Self::new(status, json!({"error": {"type": kind, "code": code, "message": message}}))
    }

    pub fn invalid(status: u16, code: &str, message: &str) -> Self {
        Self::error(status, "invalid_request_error", Some(code), message)
    }

    pub fn bad_parameter(name: &str, code: &str) -> Self {
        let mut reply = Self::invalid(400, code, &format!("Check the parameter {name}."));
        reply.body["error"]["param"] = name.into();
        reply
    }

    pub fn spent_payment_method() -> Self {
        let message = "The PaymentMethod has been used, and belongs to no Customer.";
        Self::new(400, json!({"error": {"type": "invalid_request_error", "message": message}}))
    }

    pub fn server_error() -> Self {
        Self::error(500, "api_error", None, "Something went wrong.")
    }

    pub fn unauthorized() -> Self {
        // Stripe, too, echoes part of the key, which a client must keep out of its log.
        Self::error(401, "invalid_request_error", None, "Invalid API key: sk_test_****uble")
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("a valid status");
        let mut response = (status, Json(self.body)).into_response();
        if self.replayed {
            response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
        }
        response
    }
}
