//! The money: PaymentIntents, their refunds, and what each operation does to them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Operation, Request, reply::Reply};

/// A good card that was not saved: the first confirmation spends it.
pub const SINGLE_USE_CARD: &str = "pm_singleUse";

/// The test payment methods, and why each is declined, if it is.
const PAYMENT_METHODS: [(&str, Option<&str>); 6] = [
    (SINGLE_USE_CARD, None),
    ("pm_card_visa", None),
    ("pm_card_pendingRefund", None),
    ("pm_card_visa_chargeDeclined", Some("generic_decline")),
    ("pm_card_visa_chargeDeclinedInsufficientFunds", Some("insufficient_funds")),
    ("pm_card_authenticationRequired", Some(AUTHENTICATION_REQUIRED)),
];
const AUTHENTICATION_REQUIRED: &str = "authentication_required";

/// One PaymentIntent. Amounts are in minor units.
#[derive(Clone, Debug)]
pub struct Intent {
    /// Such as `pi_1`.
    pub id: String,
    /// Its `metadata[order_id]`.
    pub order_id: String,
    /// What it asks for.
    pub amount: u64,
    /// In lower case.
    pub currency: String,
    /// Stripe's name for its state; only `succeeded` has taken money.
    pub status: &'static str,
    /// Its refunds, oldest first.
    pub refunds: Vec<Refund>,
    refund_metadata: BTreeMap<String, BTreeMap<String, String>>,
    payment_method: Option<String>,
    may_redirect: bool,
    decline: Option<&'static str>,
}

/// One refund.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refund {
    /// What it gives back.
    pub amount: u64,
    /// `succeeded`, `pending` or `failed`.
    pub status: &'static str,
}

#[derive(Default)]
pub struct Ledger {
    pub intents: BTreeMap<String, Intent>,
}

impl Ledger {
    pub fn execute(&mut self, request: &Request) -> Reply {
        if self.uses_spent_card(request) {
            return Reply::spent_payment_method();
        }
        // A refund's id ends in that of its intent.
        let intent = request.target.rsplit('-').next().unwrap_or_default();
        match (request.operation, self.intents.get_mut(intent)) {
            (Operation::Create, _) => self.create(request),
            (_, None) => Reply::invalid(404, "resource_missing", "No such payment_intent."),
            (Operation::Confirm, Some(intent)) => intent.confirm(request),
            (Operation::Cancel, Some(intent)) => intent.cancel(),
            (Operation::Retrieve, Some(intent)) => Reply::new(200, intent.json()),
            (Operation::Refund, Some(intent)) => intent.refund(request.amount()),
            (Operation::UpdateRefund, Some(intent)) => intent.update_refund(request),
            (Operation::ListRefunds, Some(intent)) => {
                let data: Vec<_> = (0..intent.refunds.len()).rev().map(|index| intent.refund_json(index)).collect();
                Reply::new(200, json!({"object": "list", "data": data, "has_more": false}))
            }
        }
    }

    fn uses_spent_card(&self, request: &Request) -> bool {
        let holds_it = |intent: &Intent, status| {
            intent.status == status && intent.payment_method.as_deref() == Some(SINGLE_USE_CARD)
        };
        let uses_it = match request.operation {
            Operation::Create => request.get("payment_method") == Some(SINGLE_USE_CARD),
            Operation::Confirm => {
                self.intents.get(&request.target).is_some_and(|it| holds_it(it, "requires_confirmation"))
            }
            _ => false,
        };
        uses_it && self.intents.values().any(|intent| holds_it(intent, "succeeded"))
    }

    fn create(&mut self, request: &Request) -> Reply {
        let payment_method = request.get("payment_method");
        if payment_method.is_some_and(|id| PAYMENT_METHODS.iter().all(|(known, _)| id != *known)) {
            return Reply::bad_parameter("payment_method", "resource_missing");
        }
        let intent = Intent {
            id: format!("pi_{}", self.intents.len() + 1),
            order_id: request.get("metadata[order_id]").unwrap_or_default().into(),
            amount: request.amount().unwrap_or_default(),
            currency: request.get("currency").unwrap_or_default().into(),
            status: payment_method.map_or("requires_payment_method", |_| "requires_confirmation"),
            refunds: Vec::new(),
            refund_metadata: BTreeMap::new(),
            payment_method: payment_method.map(String::from),
            may_redirect: request.get("automatic_payment_methods[allow_redirects]") != Some("never"),
            decline: None,
        };
        let reply = Reply::new(200, intent.json());
        self.intents.insert(intent.id.clone(), intent);
        reply
    }
}

impl Intent {
    /// What was taken from the customer.
    pub fn charged(&self) -> u64 {
        if self.status == "succeeded" { self.amount } else { 0 }
    }

    /// What has been given back.
    pub fn refunded(&self) -> u64 {
        self.refunds_in("succeeded")
    }

    fn refunds_in(&self, status: &str) -> u64 {
        let refunds = self.refunds.iter().filter(|refund| refund.status == status);
        refunds.map(|refund| refund.amount).sum()
    }

    fn confirm(&mut self, request: &Request) -> Reply {
        if self.status != "requires_confirmation" {
            let message = format!("A PaymentIntent that is {} cannot be confirmed.", self.status);
            return Reply::invalid(400, "payment_intent_unexpected_state", &message);
        }
        if self.may_redirect && request.get("return_url").is_none() {
            return Reply::bad_parameter("return_url", "parameter_missing");
        }
        let card = PAYMENT_METHODS.iter().find(|(id, _)| self.payment_method.as_deref() == Some(id));
        match card.and_then(|(_, decline)| *decline) {
            None => self.status = "succeeded",
            Some(AUTHENTICATION_REQUIRED) if request.get("error_on_requires_action") != Some("true") => {
                self.status = "requires_action";
            }
            decline => {
                (self.status, self.decline) = ("requires_payment_method", decline);
                let mut error = self.json()["last_payment_error"].take();
                error["payment_intent"] = self.json();
                return Reply::new(402, json!({"error": error}));
            }
        }
        Reply::new(200, self.json())
    }

    fn cancel(&mut self) -> Reply {
        if !self.status.starts_with("requires_") {
            let message = format!("A PaymentIntent that is {} cannot be canceled.", self.status);
            return Reply::invalid(400, "payment_intent_unexpected_state", &message);
        }
        (self.status, self.decline) = ("canceled", None);
        Reply::new(200, self.json())
    }

    fn refund(&mut self, amount: Option<u64>) -> Reply {
        let left = self.charged() - self.refunded() - self.refunds_in("pending");
        let amount = amount.unwrap_or(left);
        if self.charged() == 0 {
            return Reply::invalid(400, "payment_intent_unexpected_state", "Nothing was charged.");
        }
        if left == 0 {
            return Reply::invalid(400, "charge_already_refunded", "The charge has been refunded.");
        }
        if amount > left {
            return Reply::bad_parameter("amount", "amount_too_large");
        }
        let slow = self.payment_method.as_deref() == Some("pm_card_pendingRefund");
        self.refunds.push(Refund { amount, status: if slow { "pending" } else { "succeeded" } });
        Reply::new(200, self.refund_json(self.refunds.len() - 1))
    }

    fn update_refund(&mut self, request: &Request) -> Reply {
        let Some(index) = (0..self.refunds.len()).find(|&index| self.refund_id(index) == request.target) else {
            return Reply::invalid(404, "resource_missing", "No such refund.");
        };
        let entries = request.parameters.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix("metadata[")?.strip_suffix(']')?.to_owned(), value.clone()))
        });
        self.refund_metadata.entry(request.target.clone()).or_default().extend(entries);
        Reply::new(200, self.refund_json(index))
    }

    fn refund_id(&self, index: usize) -> String {
        format!("re_{index}-{}", self.id)
    }

    fn refund_json(&self, index: usize) -> Value {
        let (id, Refund { amount, status }) = (self.refund_id(index), &self.refunds[index]);
        let metadata = self.refund_metadata.get(&id).cloned().unwrap_or_default();
        json!({"object": "refund", "id": id, "amount": amount, "status": status, "metadata": metadata})
    }

    fn json(&self) -> Value {
        let error = self.decline.map(|decline| {
            let code = if decline == AUTHENTICATION_REQUIRED { decline } else { "card_declined" };
            json!({"type": "card_error", "code": code, "decline_code": decline, "message": "Declined."})
        });
        json!({
            "object": "payment_intent",
            "id": self.id,
            "amount": self.amount,
            "currency": self.currency,
            "status": self.status,
            "client_secret": format!("{}_secret_double", self.id),
            "last_payment_error": error,
        })
    }
}
