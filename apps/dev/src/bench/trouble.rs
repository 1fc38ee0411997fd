//! What one input's trouble, or the database's, costs the rest of the saga.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use aws::Aws;
use contracts::PaymentFailed;
use event::Envelope;
use futures::future::try_join_all;
use hyper::{Request, StatusCode};
use producer::{Entry, Producer, Target};
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    Bench,
    http::Connection,
    load::{ORDER, placed_id},
    median, plain,
    report::Times,
    stack::{Setup, System},
    target::until,
};

const LOCKED_ROWS: usize = 100;
const POISON: usize = 10_000;
const DEAD_ROWS: usize = 500_000;

impl Bench {
    /// One input in a hundred is a request that is refused, or an event for an order that does not exist.
    pub async fn bad_inputs(&mut self) -> Result<()> {
        let mut rounds = Vec::new();
        for _ in 0..self.options.rounds {
            let clean = self.flood(&self.warm(Setup::default()).await?).await?;
            let system = self.warm(Setup::default()).await?;
            let keyed = || Request::post("/order/create").header("Idempotency-Key", "taken");
            Connection::open(&system.target.hosts[0]).await?.send(keyed(), r#"{"product":"Other","amount":1}"#).await?;
            let (poisoner, started) = (system.poisoner().await, Instant::now());
            let placing = system.spread(clean.ids.len(), self.options.connections, async |connection, number| {
                if number % 100 == 0 {
                    connection.expect(StatusCode::UNPROCESSABLE_ENTITY, keyed(), ORDER).await?;
                }
                // A saga has two or three events.
                if number % 400 == 0 {
                    system.poison(&poisoner, 10).await?;
                }
                placed_id(&connection.send(Request::post("/order/create"), ORDER).await?)
            });
            rounds.push((system.finish(placing.await?, started).await?.rate(), clean.rate()));
        }
        let (rate, clean) = median(rounds, |(rate, clean)| rate / clean);
        self.report.add("1% refused or poisoned", rate, "sagas/s");
        self.report.add("against none, just before", rate / clean, "x").at_least(0.8);
        Ok(())
    }

    /// How long a create takes while other work is stuck.
    pub async fn stuck_work(&mut self) -> Result<()> {
        let system = self.warm(Setup::default()).await?;
        let calm = self.median_create(&system).await?;
        self.report.time("create, median", calm);

        let ids = system.flood(LOCKED_ROWS, 1).await?.ids;
        let mut operator = system.connect("order").await?;
        let mut locks = operator.begin().await?;
        sqlx::query("SELECT FROM orders WHERE id = ANY($1) FOR UPDATE").bind(&ids).execute(&mut *locks).await?;
        let cancel_again_and_again = async |id: &Uuid| -> Result<!> {
            let mut connection = Connection::open(&system.target.hosts[0]).await?;
            loop {
                connection
                    .expect(StatusCode::SERVICE_UNAVAILABLE, Request::post(format!("/order/{id}/cancel")), "")
                    .await?;
            }
        };
        let locked = tokio::select! {
            failed = try_join_all(ids.iter().map(cancel_again_and_again)) => return failed.map(drop),
            time = self.median_create(&system) => time?,
        };
        locks.rollback().await?;
        self.report.add("with 100 locked orders being cancelled", locked.div_duration_f64(calm), "x").at_most(3.0);

        let system = self.warm(Setup::default()).await?;
        let poisoner = system.poisoner().await;
        system.poison(&poisoner, self.scaled(POISON)).await?;
        let poisoned = self.median_create(&system).await?;
        self.report.add("with 10,000 events for unknown orders", poisoned.div_duration_f64(calm), "x").at_most(3.0);
        Ok(())
    }

    /// 1,000 connections place orders for four deadlines' time.
    pub async fn overload(&mut self) -> Result<()> {
        let setup = Setup::default().with("ORDER_PAYMENT_TIMEOUT", "15s").with("PAYMENT_FAILURE_RATE", 0);
        let (system, shed) = (self.warm(setup).await?, Cell::new(0));
        let (started, time) = (Instant::now(), Duration::from_secs(60).mul_f64(self.options.scale));
        let caller = async |_| {
            let (mut connection, mut ids) = (Connection::open(&system.target.hosts[0]).await?, Vec::new());
            while started.elapsed() < time {
                match connection.ask(Request::post("/order/create"), ORDER).await? {
                    (StatusCode::SERVICE_UNAVAILABLE, _) => shed.update(|shed| shed + 1),
                    (_, body) => ids.push(placed_id(&body)?),
                }
            }
            anyhow::Ok(ids)
        };
        let round = system.finish(try_join_all((0..1000).map(caller)).await?.concat(), started).await?;
        self.report.add("accepted", round.ids.len() as f64, "");
        self.report.add("answered 503", f64::from(shed.get()), "");
        self.report.add("timed out", round.cancelled as f64, "").at_most(0.0);
        Ok(())
    }

    pub async fn large_events(&mut self) -> Result<()> {
        let setup = Setup::default().with(plain::HANDLERS, "shared").with("BENCH_PADDING", 250_000);
        let mut system = System::start(setup).await?;
        let round = system.flood(self.scaled(2000), self.options.connections).await?;
        self.report.add("with events of 250 KB", round.rate(), "sagas/s");
        self.report
            .add("peak memory of a service", system.own().peak_memory().unwrap_or(f64::NAN), "MiB")
            .at_most(128.0);
        Ok(())
    }

    /// A backlog of charges, while an old snapshot keeps dead rows in the outbox, as a long `pg_dump` does.
    pub async fn old_snapshot(&mut self) -> Result<()> {
        let (usual, slowed) = (self.drain_charges(0).await?, self.drain_charges(self.scaled(DEAD_ROWS)).await?);
        self.report.add("a backlog of charges", usual, "sagas/s");
        self.report.add("behind 500,000 dead rows", slowed / usual, "x").at_least(0.5);
        Ok(())
    }

    /// The steady state: as many dedup records and timeline pages expire as are written.
    pub async fn expiry(&mut self) -> Result<()> {
        let mut system = self.warm(Setup::default()).await?;
        let before = self.flood(&system).await?.rate();
        let age = "UPDATE handled_messages SET time = time - interval '40 days';
                   UPDATE timeline_pages SET time = time - interval '40 days'";
        let mut databases = [system.connect("order").await?, system.connect("payment").await?];
        for (name, database) in ["order", "payment"].into_iter().zip(&mut databases) {
            system.own().replica(name).0.kill().await?;
            sqlx::raw_sql(age).execute(&mut *database).await?;
            sqlx::raw_sql("VACUUM").execute(database).await?;
        }
        // A start begins a sweep.
        let (started, stack) = (Instant::now(), system.own());
        stack.processes = try_join_all(stack.launches.iter().map(crate::Launch::start)).await?;
        let orders = self.flood(&system).await?.ids.len();
        for database in &mut databases {
            let swept = "SELECT least((SELECT min(time) FROM handled_messages), (SELECT min(time) FROM timeline_pages))
                                > now() - interval '1 day'";
            until("the sweep", async || Ok(sqlx::query_scalar(swept).fetch_one(&mut *database).await?)).await?;
        }
        let rate = orders as f64 / started.elapsed().as_secs_f64();
        self.report.add("while as many rows expire", rate, "sagas/s");
        self.report.add("against none, just before", rate / before, "x").at_least(0.8);
        Ok(())
    }

    async fn drain_charges(&self, dead_rows: usize) -> Result<f64> {
        let system = self.warm(Setup::default()).await?;
        let (mut dump, mut operator) = (system.connect("payment").await?, system.connect("payment").await?);
        sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM payments")
            .execute(&mut dump)
            .await?;
        let prepare = format!(
            "INSERT INTO outbox (id, destination, subject, body, attempts, due_at)
             SELECT gen_random_uuid(), 'task:payment.charge', '', '', 1, now() - interval '1 hour'
             FROM generate_series(1, {dead_rows});
             DELETE FROM outbox WHERE body = '';
             INSERT INTO pauses VALUES ('task:payment.charge')"
        );
        sqlx::raw_sql(AssertSqlSafe(prepare)).execute(&mut operator).await?;
        // A replica obeys a pause within 2 s.
        sleep(Duration::from_secs(2)).await;
        let ids = system.place(self.scaled(40_000), self.options.connections).await?;
        let waiting = "SELECT count(*) >= $1 FROM outbox WHERE destination = 'task:payment.charge'";
        until("the charges to wait", async || {
            sleep(Duration::from_millis(500)).await;
            Ok(sqlx::query_scalar(waiting).bind(ids.len() as i64).fetch_one(&mut operator).await?)
        })
        .await?;
        sqlx::raw_sql("DELETE FROM pauses").execute(&mut operator).await?;
        Ok(system.finish(ids, Instant::now()).await?.rate())
    }

    /// The median latency of creates that come one at a time.
    async fn median_create(&self, system: &System) -> Result<Duration> {
        let (mut connection, mut times) = (Connection::open(&system.target.hosts[0]).await?, Vec::new());
        let started = Instant::now();
        while started.elapsed() < self.time() {
            sleep(Duration::from_millis(20)).await;
            let sent = Instant::now();
            connection.send(Request::post("/order/create"), ORDER).await?;
            times.push(sent.elapsed());
        }
        Ok(Times::new(times).median())
    }
}

impl System {
    async fn connect(&self, service: &str) -> Result<PgConnection> {
        let stack = self.stack.as_ref().expect("this scenario starts its own system");
        Ok(PgConnection::connect(&stack.infra.postgres.url(service)).await?)
    }

    async fn poisoner(&self) -> Producer {
        let stack = self.stack.as_ref().expect("this scenario starts its own system");
        let queue = contracts::topology().queues.into_iter().find(|queue| queue.name == "payment-failed-queue");
        Producer::new(Aws::local(&stack.infra.broker.url(), "").await, Target::Queue(queue.expect("it is declared")))
    }

    /// Sends well-formed events for orders that do not exist. They are retried for about half a minute.
    async fn poison(&self, poisoner: &Producer, count: usize) -> Result<()> {
        let event =
            |_| PaymentFailed { order_id: Uuid::now_v7(), payment_id: Uuid::now_v7(), reason: "declined".into() };
        let bodies = (0..count).map(|number| Envelope::new("/bench", &event(number))?.encode());
        let bodies = bodies.collect::<Result<Vec<_>, _>>()?;
        let entries = Vec::from_iter(bodies.iter().map(|body| Entry { id: Uuid::nil(), body, ordering_key: None }));
        self.poison.update(|poison| poison + count as u64);
        Ok(poisoner.send(&entries).await.into_iter().collect::<Result<(), _>>()?)
    }
}
