//! Waits for quiet, then checks what customers were told, both databases, the events that arrived
//! and the provider's ledger against each other.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;
use contracts::CancelReason;
use event::Envelope;
use order::Order;
use payment::Payment;
use testkit::until;
use uuid::Uuid;

use crate::{
    cluster::{Cluster, Service},
    customer::{GOOD_CARD, Receipt},
    provider::{Charge, Provider},
};

/// How long the work that is left may fail to shrink.
const PATIENCE: Duration = Duration::from_secs(120);

/// Everything that is known about one order.
#[derive(Debug, Default)]
struct Case {
    receipt: Option<Receipt>,
    order: Option<Order>,
    payment: Option<Payment>,
    charges: Vec<Charge>,
    /// How often an event of each type took effect where it was sent.
    events: BTreeMap<String, usize>,
}

impl<P: Provider> Cluster<P> {
    /// Panics if any order breaks the promise. Returns how many ended in each way.
    pub async fn audit(&self) -> BTreeMap<String, usize> {
        let witnessed = self.settle().await;
        for replica in self.order.replicas.iter().chain(&self.payment.replicas) {
            let ready = async || self.http.get(replica.url("/health/ready")).send().await?.error_for_status();
            until("every replica to be ready", async || ready().await.is_ok()).await;
        }
        let (mut endings, mut broken) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let ledger = self.provider.charges();
        let has_ledger = ledger.is_some();
        for case in self.cases(witnessed, ledger.unwrap_or_default()).await.into_values() {
            match case.judge(has_ledger) {
                Ok(ending) => *endings.entry(ending).or_default() += 1,
                Err(rule) => broken.entry(rule).or_default().push(case),
            }
        }
        let report = broken
            .iter()
            .map(|(rule, cases)| format!("\n{} orders break \"{rule}\", such as {:#?}", cases.len(), cases[0]));
        assert!(broken.is_empty(), "{}", report.collect::<String>());
        endings
    }

    /// Waits until nothing is left to do, and returns the events that reached the witness.
    async fn settle(&self) -> Vec<Envelope> {
        let (mut witnessed, mut least, mut since, mut quiet_looks) = (Vec::new(), u64::MAX, Instant::now(), 0);
        // One look is not a snapshot, as work moves from place to place. Each move adds a step.
        let mut steps = 0;
        while quiet_looks < 2 {
            self.drain_witness(&mut witnessed).await;
            let mut left = self.broker.depths().await;
            left.insert("held back by the proxy".into(), self.proxy.holds_messages().into());
            let before = std::mem::take(&mut steps);
            for (name, service) in [("order", &self.order), ("payment", &self.payment)] {
                assert_eq!(service.count("outbox WHERE parked").await, 0, "{name} parked good work");
                left.insert(format!("{name} outbox"), service.count("outbox").await.unsigned_abs());
                steps += service.count("timeline").await;
            }
            left.retain(|_, count| *count > 0);
            assert!(!left.keys().any(|queue| queue.ends_with("-dlq")), "good messages were dead-lettered: {left:?}");

            quiet_looks = if left.is_empty() && steps == before { quiet_looks + 1 } else { 0 };
            if left.values().sum::<u64>() < least {
                (least, since) = (left.values().sum(), Instant::now());
            }
            println!("left to do: {left:?}");
            assert!(since.elapsed() < PATIENCE, "work is stuck: {left:?}");
            tokio::time::sleep(Duration::from_millis(250 + least.min(2000))).await;
        }
        witnessed
    }

    async fn drain_witness(&self, events: &mut Vec<Envelope>) {
        let (sqs, url) = (&self.aws.sqs, self.aws.queue_url(&self.witness).await.unwrap());
        loop {
            let received = sqs.receive_message().queue_url(&url).max_number_of_messages(10).wait_time_seconds(0);
            let messages = received.send().await.unwrap().messages.unwrap_or_default();
            if messages.is_empty() {
                return;
            }
            let mut delete = sqs.delete_message_batch().queue_url(&url);
            for (index, message) in messages.into_iter().enumerate() {
                events.push(Envelope::decode(message.body().unwrap()).unwrap());
                let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
                delete = delete.entries(entry.set_receipt_handle(message.receipt_handle).build().unwrap());
            }
            delete.send().await.unwrap();
        }
    }

    async fn cases(&self, witnessed: Vec<Envelope>, ledger: Vec<Charge>) -> HashMap<Uuid, Case> {
        let mut cases = HashMap::<Uuid, Case>::new();
        for receipt in self.receipts.lock().unwrap().iter() {
            cases.entry(receipt.id).or_default().receipt = Some(receipt.clone());
        }
        for order in sqlx::query_as::<_, Order>("SELECT * FROM orders").fetch_all(&self.order.database).await.unwrap() {
            cases.entry(order.id).or_default().order = Some(order.clone());
        }
        let payments = sqlx::query_as::<_, Payment>("SELECT * FROM payments").fetch_all(&self.payment.database);
        for payment in payments.await.unwrap() {
            cases.entry(payment.order_id).or_default().payment = Some(payment.clone());
        }
        for charge in ledger {
            cases.entry(charge.order_id).or_default().charges.push(charge);
        }
        // The witness drops copies by their id, as any consumer does.
        let mut seen = HashSet::new();
        let witnessed = witnessed.into_iter().map(|event| event.metadata).filter(|event| seen.insert(event.id.clone()));
        let witnessed: Vec<_> = witnessed.map(|event| (event.subject.unwrap(), event.r#type)).collect();
        for (subject, r#type) in [handled(&self.order).await, handled(&self.payment).await, witnessed].concat() {
            *cases.entry(subject.parse().unwrap()).or_default().events.entry(r#type).or_default() += 1;
        }
        cases
    }
}

/// The subject and type of each message whose handler committed.
async fn handled(service: &Service) -> Vec<(String, String)> {
    let queues: Vec<_> = contracts::topology().queues.iter().map(|queue| queue.name).collect();
    let steps = sqlx::query_as("SELECT subject, type FROM timeline WHERE step = 'handled' AND place = ANY($1)");
    steps.bind(queues).fetch_all(&service.database).await.unwrap()
}

impl Case {
    /// How the order ended, or the first rule that it breaks.
    fn judge(&self, has_ledger: bool) -> Result<String, &'static str> {
        use order::Status::{Cancelled, Completed as Paid};
        use payment::Status::{Completed, Failed, Refunded, Voided};

        let order = self.order.as_ref().ok_or("an order that was answered with 200 exists")?;
        let receipt = self.receipt.as_ref().ok_or("a repeated request makes no second order")?;
        let payment = self.payment.as_ref().ok_or("every order has a payment")?;
        let charged: u64 = self.charges.iter().map(|charge| charge.charged).sum();
        let refunded: u64 = self.charges.iter().map(|charge| charge.refunded).sum();
        let (paid, took_money) = (order.status == Paid, matches!(payment.status, Completed | Refunded));
        let due = |condition: bool| if condition { receipt.cents } else { 0 };
        let arrived = |r#type: &str| self.events.get(r#type).copied().unwrap_or_default();
        let reason_is_true = match order.cancel_reason {
            None => !receipt.cancelled && receipt.card == GOOD_CARD,
            Some(CancelReason::Requested) => receipt.cancelled,
            Some(CancelReason::PaymentFailed) => payment.status == Failed,
            Some(CancelReason::PaymentTimeout) => true,
        };
        let events = [
            ("order.created", true),
            ("order.cancelled", !paid),
            ("payment.completed", took_money),
            ("payment.failed", payment.status == Failed),
            ("payment.refunded", payment.status == Refunded),
        ];
        let money = [
            (charged <= receipt.cents, "nobody is charged twice"),
            (
                charged - refunded == due(paid),
                "the provider holds the amount of a completed order, and nothing of another",
            ),
            (charged == due(took_money), "every charge and refund is on record"),
            (self.charges.len() <= 1, "a repeated call opens no second charge"),
        ];
        let rules = [
            (
                matches!((order.status, payment.status), (Paid, Completed) | (Cancelled, Failed | Refunded | Voided)),
                "order and payment end, and agree",
            ),
            (
                [order.amount, payment.amount].map(|amount| amount.cents().unsigned_abs()) == [receipt.cents; 2],
                "amounts agree",
            ),
            (payment.status != Failed || receipt.card != GOOD_CARD, "an unknown outcome is not a decline"),
            (reason_is_true, "an order ends for a true reason"),
            (self.events.values().all(|count| *count == 1), "no event takes effect twice"),
            (
                events.iter().all(|(r#type, due)| arrived(r#type) == usize::from(*due)),
                "every event arrives, and no false one",
            ),
            (!paid || arrived("order.completed") == 1, "a completed order is announced"),
        ];
        match money.into_iter().filter(|_| has_ledger).chain(rules).find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(rule),
            None if paid => Ok("Completed".into()),
            None => {
                Ok(format!("{:?}, {:?}", order.cancel_reason.ok_or("a cancelled order has a reason")?, payment.status))
            }
        }
    }
}
