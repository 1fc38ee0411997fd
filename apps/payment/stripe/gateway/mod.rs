//! Stripe: card PaymentIntents and their refunds. The model for a provider of your own.
//!
//! An intent is created, its id is stored, and only then is it confirmed. It can succeed once and
//! be refunded once, so a repeat moves no money even after Stripe has forgotten its key.

mod client;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use handler::{Failure, Result, TaskSettings};
use reqwest::Url;
use serde::Deserialize;

use self::client::{Client, Refusal};
use super::{Charge, Charged, PaymentGateway, Refund};

/// Stripe does not count these in hundredths, so an amount would be off by a power of ten.
const OTHER_UNITS: [&str; 20] = [
    "bhd", "bif", "clp", "djf", "gnf", "jod", "jpy", "kmf", "krw", "kwd", "mga", "omr", "pyg", "rwf", "tnd", "vnd",
    "vuv", "xaf", "xof", "xpf",
];

/// The metadata key that marks a failed refund as brought to an operator.
const REPORTED: &str = "failure_reported";

#[derive(clap::Args)]
#[group(skip)]
pub struct Settings {
    /// Stripe's secret or restricted key; required with PAYMENT_GATEWAY=stripe
    #[arg(long, env, hide_env_values = true)]
    stripe_secret_key: Option<String>,
    /// Where Stripe's API is; http:// is only for loopback
    #[arg(long, env, default_value = "https://api.stripe.com")]
    stripe_api_base: Url,
    /// How long Stripe may take before the outcome counts as unknown and is asked for again
    #[arg(long, env, default_value = "30s", value_parser = service::duration)]
    stripe_timeout: Duration,
}

pub struct Stripe {
    client: Client,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Intent {
    id: String,
    status: String,
    last_payment_error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refunds {
    data: Vec<Repayment>,
}

#[derive(Deserialize)]
struct Repayment {
    id: String,
    amount: i64,
    status: String,
    metadata: Option<HashMap<String, String>>,
}

impl Stripe {
    pub fn new(settings: Settings) -> Result<Self> {
        let key = settings.stripe_secret_key.filter(|key| !key.trim().is_empty());
        let key = key.context("STRIPE_SECRET_KEY is required with PAYMENT_GATEWAY=stripe")?;
        anyhow::ensure!(!settings.stripe_timeout.is_zero(), "STRIPE_TIMEOUT must be above 0");
        Ok(Self { client: Client::new(settings.stripe_api_base, key.trim())?, timeout: settings.stripe_timeout })
    }

    /// Moves no money, so a refusal of the order's own details is a safe decline.
    async fn create(&self, charge: &Charge) -> Result<Charged> {
        let declined = |reason: &str| Ok(Charged::Declined { reason: reason.to_owned() });
        let Some(payment_method) = &charge.payment_method else {
            return declined("payment_method_missing");
        };
        let currency = charge.currency.to_lowercase();
        if OTHER_UNITS.contains(&currency.as_str()) {
            return declined("currency_not_supported");
        }
        let form = [
            ("amount", &*charge.amount.cents().to_string()),
            ("currency", &currency),
            ("payment_method", payment_method),
            ("automatic_payment_methods[enabled]", "true"),
            ("automatic_payment_methods[allow_redirects]", "never"),
            ("metadata[order_id]", &charge.order_id.to_string()),
        ];
        let key = format!("{}-create", charge.order_id);
        match self.client.post("payment_intents", &key, &form).await? {
            Ok(Intent { id, .. }) => Ok(Charged::Prepared { reference: id }),
            Err(refusal) if refusal.blames_the_order() => declined(refusal.reason()),
            Err(refusal) => Err(Failure::permanent(refusal).into()),
        }
    }

    async fn confirm(&self, charge: &Charge, id: &str) -> Result<Charged> {
        // Nobody is there to pass 3-D Secure, so a card that asks for it is declined.
        match self.advance(charge, id, "confirm", &[("error_on_requires_action", "true")]).await? {
            (intent, Some(refusal)) if intent.status == "requires_confirmation" && refusal.blames_the_order() => {
                self.cancel(charge, id, Charged::Declined { reason: refusal.reason().to_owned() }).await
            }
            // A repeat of this call has cancelled it meanwhile.
            (intent, _) if intent.status == "canceled" && charge.expired() => Ok(Charged::Withdrawn),
            (intent, _) if matches!(&*intent.status, "requires_payment_method" | "canceled") => {
                let reason = intent.last_payment_error.as_ref().map_or("canceled", Refusal::reason);
                Ok(Charged::Declined { reason: reason.to_owned() })
            }
            (intent, refusal) => intent.approval(refusal),
        }
    }

    /// Gives `outcome` once the intent can never take money, or the approval if it already has.
    async fn cancel(&self, charge: &Charge, id: &str, outcome: Charged) -> Result<Charged> {
        let (intent, refusal) = self.advance(charge, id, "cancel", &[]).await?;
        if intent.status == "canceled" { Ok(outcome) } else { intent.approval(refusal) }
    }

    /// Asks for `action`, and gives the intent as it stands afterwards.
    async fn advance(
        &self,
        charge: &Charge,
        id: &str,
        action: &str,
        form: &[(&str, &str)],
    ) -> Result<(Intent, Option<Refusal>)> {
        let (path, key) = (format!("payment_intents/{id}"), format!("{}-{action}", charge.order_id));
        Ok(match self.client.post::<Intent>(&format!("{path}/{action}"), &key, form).await? {
            Ok(intent) if matches!(&*intent.status, "succeeded" | "canceled") => (intent, None),
            // This may be an old answer, or the refusal of a repeat. Only the intent knows.
            other => (self.client.get(&path, &[]).await?, other.err()),
        })
    }
}

impl Intent {
    /// The approval if it has taken the money, or else why it is still open.
    fn approval(self, refusal: Option<Refusal>) -> Result<Charged> {
        match (self.status.as_str(), refusal) {
            ("succeeded", _) => Ok(Charged::Approved { reference: self.id }),
            ("requires_confirmation", Some(refusal)) => Err(Failure::permanent(refusal).into()),
            (status, _) => Err(Failure::outage(format!("Stripe's {} is still {status}", self.id)).into()),
        }
    }
}

impl Repayment {
    fn failed(&self) -> bool {
        matches!(&*self.status, "failed" | "canceled")
    }

    fn reported(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.contains_key(REPORTED))
    }
}

#[async_trait]
impl PaymentGateway for Stripe {
    async fn charge(&self, charge: &Charge) -> Result<Charged> {
        match (&charge.reference, charge.expired()) {
            (None, false) => self.create(charge).await,
            (None, true) => Ok(Charged::Withdrawn),
            (Some(id), false) => self.confirm(charge, id).await,
            (Some(id), true) => self.cancel(charge, id, Charged::Withdrawn).await,
        }
    }

    async fn refund(&self, refund: &Refund) -> Result<()> {
        let unsettled = || Err(Failure::outage("Stripe's refund is not settled yet").into());
        // An earlier attempt, or someone at Stripe's dashboard, may have made it.
        let intent = ("payment_intent", &*refund.reference);
        let Refunds { data } = self.client.get("refunds", &[intent, ("limit", "100")]).await?;
        let (failed, live): (Vec<_>, Vec<_>) = data.into_iter().partition(Repayment::failed);
        if live.iter().any(|it| it.status != "succeeded") {
            return unsettled();
        }
        if live.iter().map(|it| it.amount).sum::<i64>() >= refund.amount.cents() {
            return Ok(());
        }
        // A failure is parked once. The mark lets the operator's retry pass, and ask anew.
        if let Some(Repayment { id, .. }) = failed.first().filter(|newest| !newest.reported()) {
            let (path, mark) = (format!("refunds/{id}"), (&*format!("metadata[{REPORTED}]"), "true"));
            self.client
                .post::<Repayment>(&path, &format!("{id}-report"), &[mark])
                .await?
                .map_err(Failure::permanent)?;
            return Err(Failure::permanent(format!("Stripe's refund {id} failed")).into());
        }

        // With no amount, Stripe gives back what is left of the charge, and never more.
        let key = format!("{}-refund-{}", refund.order_id, failed.len());
        match self.client.post::<Repayment>("refunds", &key, &[intent]).await? {
            Ok(repayment) if repayment.status == "succeeded" => Ok(()),
            Err(refusal) if refusal.reason() != "charge_already_refunded" => Err(Failure::permanent(refusal).into()),
            _ => unsettled(),
        }
    }

    /// Stripe takes 100 requests a second from a live account.
    fn limits(&self) -> TaskSettings {
        TaskSettings { concurrency: 32, timeout: self.timeout }
    }
}
