//! Stripe's HTTP conventions: which answers are final, and which leave the outcome unknown.

use std::{fmt, net::IpAddr, time::Duration};

use anyhow::{Context, ensure};
use handler::{Failure, Result};
use reqwest::{
    RequestBuilder, Response, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect::Policy,
};
use serde::{Deserialize, de::DeserializeOwned};
use uuid::Uuid;

const API_VERSION: &str = "2026-09-30.endive";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Parameters<'a> = [(&'a str, &'a str)];

pub struct Client {
    http: reqwest::Client,
    base: String,
}

/// Stripe's final no. Its message is left out, since that can quote keys and customers' data.
#[derive(Deserialize)]
pub struct Refusal {
    r#type: String,
    code: Option<String>,
    decline_code: Option<String>,
    param: Option<String>,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: Refusal,
}

impl Client {
    pub fn new(base: Url, secret_key: &str) -> Result<Self> {
        ensure!(
            base.scheme() == "https" || base.scheme() == "http" && is_loopback(&base),
            "STRIPE_API_BASE must start with https://; http:// would expose the key, so it is only for loopback"
        );
        let mut bearer = HeaderValue::try_from(format!("Bearer {secret_key}"))
            .context("STRIPE_SECRET_KEY holds a character that no key has")?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        headers.insert("stripe-version", HeaderValue::from_static(API_VERSION));
        let http = reqwest::Client::builder()
            .default_headers(headers)
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(Policy::none());
        Ok(Self { http: http.build()?, base: format!("{}/v1", base.as_str().trim_end_matches('/')) })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &Parameters<'_>) -> Result<T, Failure> {
        let response = send(self.http.get(format!("{}/{path}", self.base)).query(query)).await?;
        read(response).await?.map_err(Failure::permanent)
    }

    /// Only for a request that moves no money twice even under a new key.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        key: &str,
        form: &Parameters<'_>,
    ) -> Result<Result<T, Refusal>, Failure> {
        let url = format!("{}/{path}", self.base);
        let post = |key: &str| send(self.http.post(&url).header("idempotency-key", key).form(form));
        let mut response = post(key).await?;
        // Stripe repeats a key's error for a day, however long ago its cause went away.
        if is_set(&response, "idempotent-replayed") && matches!(response.status().as_u16(), 400 | 500..) {
            response = post(&format!("{key}-{}", Uuid::now_v7())).await?;
        }
        read(response).await
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    request.send().await.map_err(no_answer)
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<Result<T, Refusal>, Failure> {
    match response.status().as_u16() {
        200..300 => response.json().await.map(Ok).map_err(no_answer),
        status @ (400 | 402 | 404) if !is_set(&response, "stripe-should-retry") => {
            let refusal = response.json::<ErrorBody>().await.map_err(no_answer)?.error;
            // A 404 means a wrong URL or account, which is never the order's fault.
            if status == 404 { Err(Failure::permanent(refusal)) } else { Ok(Err(refusal)) }
        }
        // A refused key, a request still running, a rate limit: none says what became of the money.
        _ => Err(Failure::outage(format!("Stripe answered {}", response.status()))),
    }
}

fn is_set(response: &Response, header: &str) -> bool {
    response.headers().get(header).is_some_and(|value| value == "true")
}

fn no_answer(error: reqwest::Error) -> Failure {
    Failure::outage(anyhow::Error::new(error.without_url()).context("no usable answer from Stripe"))
}

impl Refusal {
    /// Whether it is about the card or the sum, and not about a key or a parameter that this service chose.
    pub fn blames_the_order(&self) -> bool {
        match self.r#type.as_str() {
            "card_error" => true,
            "idempotency_error" => false,
            // The refusal of a spent payment method names no parameter, and has no code.
            _ => matches!(self.param.as_deref(), None | Some("amount" | "currency" | "payment_method")),
        }
    }

    /// The most exact code that a customer may see: a thief is not told that the card is known.
    pub fn reason(&self) -> &str {
        let secret = |code: &str| matches!(code, "fraudulent" | "lost_card" | "stolen_card" | "merchant_blacklist");
        let decline_code = self.decline_code.as_deref().filter(|code| !secret(code));
        decline_code.or(self.code.as_deref()).unwrap_or(&self.r#type)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Stripe refused: {}", self.reason())?;
        self.param.iter().try_for_each(|param| write!(formatter, " ({param})"))
    }
}
