use stripe_double::{Fault, Operation, SECRET_KEY, SINGLE_USE_CARD, StripeDouble};
use uuid::Uuid;

use super::*;

fn gateway(base: &str) -> Result<Stripe> {
    Stripe::new(Settings {
        stripe_secret_key: Some(SECRET_KEY.into()),
        stripe_api_base: base.parse().unwrap(),
        stripe_timeout: Duration::from_secs(30),
    })
}

/// The gateway, and the double that it talks to.
async fn connect() -> (Stripe, StripeDouble) {
    let double = StripeDouble::start().await.unwrap();
    (gateway(&double.url()).unwrap(), double)
}

fn expired(charge: Charge) -> Charge {
    Charge { expires: Some(chrono::Utc::now()), ..charge }
}

fn statuses(double: &StripeDouble) -> Vec<&'static str> {
    double.ledger().iter().map(|intent| intent.status).collect()
}

fn charge(amount: &str, currency: &str, card: Option<&str>) -> Charge {
    let (amount, payment_method) = (amount.parse().unwrap(), card.map(String::from));
    Charge {
        order_id: Uuid::now_v7(),
        amount,
        currency: currency.into(),
        payment_method,
        expires: None,
        reference: None,
    }
}

async fn prepared(stripe: &Stripe, card: &str) -> Charge {
    let charge = charge("19.99", "USD", Some(card));
    let Charged::Prepared { reference } = stripe.charge(&charge).await.unwrap() else { panic!("not prepared") };
    Charge { reference: Some(reference), ..charge }
}

async fn paid(stripe: &Stripe, card: &str) -> Refund {
    let charge = prepared(stripe, card).await;
    let Charged::Approved { reference } = stripe.charge(&charge).await.unwrap() else { panic!("not approved") };
    Refund { order_id: charge.order_id, amount: charge.amount, currency: charge.currency, reference }
}

fn failure<T: std::fmt::Debug>(result: Result<T>) -> Failure {
    result.unwrap_err().downcast().unwrap()
}

#[tokio::test]
async fn an_order_that_cannot_be_charged_is_declined_with_the_reason() {
    let (stripe, double) = connect().await;
    let visa = Some("pm_card_visa");
    for (charge, reason) in [
        (charge("19.99", "USD", None), "payment_method_missing"),
        (charge("19.99", "USD", Some("pm_unknown&amount=50")), "resource_missing"),
        (charge("0.49", "USD", visa), "amount_too_small"),
        (charge("1000000", "USD", visa), "amount_too_large"),
        (charge("19.99", "MGA", visa), "currency_not_supported"),
    ] {
        assert_eq!(stripe.charge(&charge).await.unwrap(), Charged::Declined { reason: reason.into() });
    }
    assert!(double.ledger().is_empty());
}

#[tokio::test]
async fn a_decline_stays_the_same_after_its_key_is_forgotten() {
    let (stripe, double) = connect().await;
    for (card, reason) in [
        ("pm_card_visa_chargeDeclined", "generic_decline"),
        ("pm_card_visa_chargeDeclinedInsufficientFunds", "insufficient_funds"),
        ("pm_card_authenticationRequired", "authentication_required"),
    ] {
        let charge = prepared(&stripe, card).await;
        for _ in 0..2 {
            assert_eq!(stripe.charge(&charge).await.unwrap(), Charged::Declined { reason: reason.into() });
            double.forget_keys(&[Operation::Confirm]);
        }
    }
}

#[tokio::test]
async fn an_unknown_outcome_is_an_outage_and_its_repeat_moves_the_money_once() {
    use Fault::*;
    for fault in [Down, LoseReply, RateLimit, Unauthorized, ServerError, ServerErrorAfterEffect] {
        for forgotten in [&[][..], &[Operation::Confirm, Operation::Refund]] {
            let (stripe, double) = connect().await;
            let charge = prepared(&stripe, "pm_card_visa").await;
            double.fail_next(Operation::Confirm, fault);
            let unknown = failure(stripe.charge(&charge).await);
            assert!(unknown.is_outage() && !unknown.to_string().contains("sk_"), "{fault:?}: {unknown:?}");
            double.forget_keys(forgotten);
            let Charged::Approved { reference } = stripe.charge(&charge).await.unwrap() else { panic!("{fault:?}") };

            let refund =
                Refund { order_id: charge.order_id, amount: charge.amount, currency: charge.currency, reference };
            double.fail_next(Operation::Refund, fault);
            assert!(failure(stripe.refund(&refund).await).is_outage(), "{fault:?}");
            double.forget_keys(forgotten);
            stripe.refund(&refund).await.unwrap();

            let ledger: Vec<_> = double.ledger().iter().map(|intent| (intent.charged(), intent.refunded())).collect();
            assert_eq!(ledger, [(1999, 1999)], "{fault:?}");
        }
    }
}

#[tokio::test]
async fn a_refused_refund_can_be_tried_again_at_once() {
    let (stripe, double) = connect().await;
    let refund = paid(&stripe, "pm_card_visa").await;
    double.fail_next(Operation::Refund, Fault::RefuseRefund);
    assert_eq!(failure(stripe.refund(&refund).await), Failure::permanent("Stripe refused: charge_disputed"));
    stripe.refund(&refund).await.unwrap();
}

#[tokio::test]
async fn a_pending_refund_waits_until_it_has_succeeded() {
    let (stripe, double) = connect().await;
    let refund = paid(&stripe, "pm_card_pendingRefund").await;
    for _ in 0..3 {
        assert!(failure(stripe.refund(&refund).await).is_outage());
        double.forget_keys(&[Operation::Refund]);
    }
    double.settle_refunds("succeeded");
    stripe.refund(&refund).await.unwrap();
    assert_eq!(double.requests(Operation::Refund).len(), 1);
}

#[tokio::test]
async fn a_failed_refund_is_parked_and_its_retry_asks_anew_under_one_key() {
    let (stripe, double) = connect().await;
    let refund = paid(&stripe, "pm_card_pendingRefund").await;
    for (asked, ending) in (1..).zip(["failed", "canceled", "succeeded"]) {
        double.fail_next(Operation::Refund, Fault::Down);
        for _ in 0..2 {
            assert!(failure(stripe.refund(&refund).await).is_outage());
        }
        double.settle_refunds(ending);
        match ending {
            "succeeded" => stripe.refund(&refund).await.unwrap(),
            _ => assert!(matches!(failure(stripe.refund(&refund).await), Failure::Permanent(_))),
        }
        assert_eq!(double.ledger()[0].refunds.len(), asked);
    }
    let keys: Vec<_> = double.requests(Operation::Refund).into_iter().map(|request| request.key.unwrap()).collect();
    assert_eq!(keys, [0, 0, 1, 1, 2, 2].map(|failed| format!("{}-refund-{failed}", refund.order_id)));
    assert_eq!(double.ledger()[0].refunded(), 1999);
}

#[tokio::test]
async fn a_spent_payment_method_is_declined_at_either_step_and_leaves_no_open_intent() {
    let (stripe, double) = connect().await;
    let overtaken = prepared(&stripe, SINGLE_USE_CARD).await;
    paid(&stripe, SINGLE_USE_CARD).await;
    // No decline while the intent is open.
    double.fail_next(Operation::Cancel, Fault::Down);
    assert!(failure(stripe.charge(&overtaken).await).is_outage());

    for charge in [overtaken, charge("19.99", "USD", Some(SINGLE_USE_CARD))] {
        assert_eq!(stripe.charge(&charge).await.unwrap(), Charged::Declined { reason: "invalid_request_error".into() });
    }
    assert_eq!(statuses(&double), ["canceled", "succeeded"]);
}

#[tokio::test]
async fn a_fault_of_this_service_is_parked_and_not_declined() {
    let (stripe, double) = connect().await;
    let first = prepared(&stripe, "pm_card_visa").await;
    let same_key = Charge { currency: "EUR".into(), reference: None, ..first };
    assert_eq!(failure(stripe.charge(&same_key).await), Failure::permanent("Stripe refused: idempotency_error"));

    let wrong_url = gateway(&format!("{}/v1", double.url())).unwrap();
    assert_eq!(failure(wrong_url.charge(&same_key).await), Failure::permanent("Stripe refused: url_invalid"));

    let answer = stripe.client.post::<Intent>("payment_intents", "key", &[("retired", "true")]).await.unwrap();
    assert!(answer.is_err_and(|refusal| !refusal.blames_the_order()));
}

#[tokio::test]
async fn an_expired_charge_is_not_created() {
    let (stripe, double) = connect().await;
    let charge = expired(charge("19.99", "USD", Some("pm_card_visa")));
    assert_eq!(stripe.charge(&charge).await.unwrap(), Charged::Withdrawn);
    assert!(double.ledger().is_empty());
}

#[tokio::test]
async fn a_charge_that_expires_after_an_attempt_is_withdrawn_unless_the_money_moved() {
    use Fault::*;
    let approved = Charged::Approved { reference: "pi_1".into() };
    for (attempt, outcome, status) in [(Down, Charged::Withdrawn, "canceled"), (LoseReply, approved, "succeeded")] {
        for fault in [Down, LoseReply, ServerError, ServerErrorAfterEffect] {
            let (stripe, double) = connect().await;
            let charge = prepared(&stripe, "pm_card_visa").await;
            double.fail_next(Operation::Confirm, attempt);
            assert!(failure(stripe.charge(&charge).await).is_outage());

            let charge = expired(charge);
            double.fail_next(Operation::Cancel, fault);
            assert!(failure(stripe.charge(&charge).await).is_outage(), "{fault:?}");
            assert_eq!(stripe.charge(&charge).await.unwrap(), outcome, "{fault:?}");
            assert_eq!((statuses(&double), double.requests(Operation::Confirm).len()), (vec![status], 1));
        }
    }
}

#[test]
fn plain_http_is_only_for_loopback() {
    for base in ["https://stripe.example", "http://localhost:1", "http://127.0.0.1:1", "http://[::1]:1"] {
        assert!(gateway(base).is_ok(), "{base}");
    }
    for base in ["http://stripe.example", "http://localhost.example", "http://192.0.2.1", "ftp://localhost"] {
        assert!(gateway(base).is_err_and(|error| error.to_string().contains("only for loopback")), "{base}");
    }
}
