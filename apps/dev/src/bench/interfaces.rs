//! Every other interface, one call at a time, on nearly empty tables and on full ones.

use std::time::Duration;

use anyhow::Result;
use aws::Aws;
use futures::{StreamExt, TryStreamExt, stream};
use hyper::Request;
use serde_json::json;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Bench,
    http::Connection,
    load::{ORDER, placed_id},
    report::Times,
    stack::{Setup, System},
    target::until,
};

const CALLS: usize = 200;
const REDRIVEN_QUEUE: &str = "order-created-queue";

impl Bench {
    pub async fn interfaces(&mut self) -> Result<()> {
        let mut system = self.warm(Setup::default()).await?;
        let ids = system.flood(CALLS, self.options.connections).await?.ids;
        self.time_interfaces("small", &mut system, ids, 100).await?;
        self.beside_waiters(&mut system).await?;
        let ids = self.fill(&system).await?;
        self.report.add("large: orders in the tables", ids.len() as f64, "");
        self.time_interfaces("large", &mut system, ids, self.scaled(10_000)).await
    }

    async fn time_interfaces(&mut self, size: &str, system: &mut System, ids: Vec<Uuid>, letters: usize) -> Result<()> {
        let ids = fastrand::choose_multiple(ids, CALLS);
        let [order, payment] = ["order", "payment"].map(|service| system.own().replica(service).1.clone());
        let calls = [
            ("get an order", order.address(), "GET", "/order/{id}"),
            ("list orders", order.address(), "GET", "/order"),
            ("list orders after any", order.address(), "GET", "/order?after={id}"),
            ("get a payment", payment.address(), "GET", "/payment/{id}"),
            ("timeline", order.admin_address(), "GET", "/api/timeline/{id}"),
            ("erase in both services", order.admin_address(), "DELETE", "/api/timeline/{id}/bodies"),
            ("metrics", order.admin_address(), "GET", "/metrics"),
            ("cancel", order.address(), "POST", "/order/{id}/cancel"),
        ];
        for (name, host, method, path) in calls {
            let mut connection = Connection::open(host).await?;
            let times = each(&ids, async |id| {
                let request = Request::builder().method(method).uri(path.replace("{id}", &id.to_string()));
                connection.send(request, "").await.map(drop)
            });
            self.report.latency(&format!("{size}: {name}"), &times.await?);
        }

        let (mut connection, mut placed) = (Connection::open(order.address()).await?, ids.clone());
        for name in ["create with a key", "repeat with that key"] {
            let times = each(&ids, async |id| {
                let request = Request::post("/order/create").header("idempotency-key", id.to_string());
                placed.push(placed_id(&connection.send(request, ORDER).await?)?);
                Ok(())
            });
            self.report.latency(&format!("{size}: {name}"), &times.await?);
        }
        placed.sort();
        placed.dedup();
        anyhow::ensure!(placed.len() == 2 * ids.len(), "a repeated key placed another order");
        system.finish(placed, Instant::now()).await?;

        self.time_waits(size, system).await?;

        let time = redrive(system, payment.admin_address(), ids[0], letters).await?;
        self.report.time(format!("{size}: redrive and handle {letters} dead letters"), time);

        let (process, launch) = system.own().replica("order");
        process.terminate().await?;
        let started = Instant::now();
        *process = launch.start().await?;
        self.report.time(format!("{size}: start-up"), started.elapsed());
        Ok(())
    }
}

async fn each(ids: &[Uuid], mut call: impl AsyncFnMut(Uuid) -> Result<()>) -> Result<Times> {
    let mut times = Vec::new();
    for id in ids {
        let started = Instant::now();
        call(*id).await?;
        times.push(started.elapsed());
    }
    Ok(Times::new(times))
}

/// The letters are new events about an order that has its payment, so they change nothing.
async fn redrive(system: &mut System, console: &str, order_id: Uuid, letters: usize) -> Result<Duration> {
    let broker = &system.own().infra.broker;
    let aws = Aws::local(&broker.url(), "").await;
    let dead_letters = format!("{REDRIVEN_QUEUE}-dlq");
    let url = aws.sqs.get_queue_url().queue_name(&dead_letters).send().await?.queue_url;
    let send = |_| {
        let letter = json!({
            "specversion": "1.0", "id": Uuid::now_v7(), "source": "/order", "type": "order.created",
            "time": chrono::Utc::now(),
            "data": {"orderId": order_id, "product": "Computer", "amount": "199.00", "currency": "USD"},
        });
        aws.sqs.send_message().set_queue_url(url.clone()).message_body(letter.to_string()).send()
    };
    stream::iter(0..letters).map(send).buffer_unordered(16).try_collect::<Vec<_>>().await?;

    let (mut connection, started) = (Connection::open(console).await?, Instant::now());
    until("the dead letters to be sent back", async || {
        connection.send(Request::post(format!("/api/dead-letters/{REDRIVEN_QUEUE}/redrive")), "").await?;
        Ok(broker.depths().await[&dead_letters] == 0)
    })
    .await?;
    system.quiet(&[]).await?;
    Ok(started.elapsed())
}
