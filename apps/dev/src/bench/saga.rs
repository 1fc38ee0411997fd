//! The scenarios that run the saga, each with its goal.

use std::time::Duration;

use anyhow::Result;
use faults::Fault;
use tokio::time::{Instant, sleep};

use super::{
    Bench,
    baseline::Baseline,
    load::Round,
    median, plain,
    report::progress,
    stack::{Setup, Stack, System},
};

const MILLION: usize = 1_000_000;
const MINUTE: Duration = Duration::from_secs(60);
/// The goal for throughput, as a multiple of the per-message baseline.
const SPEEDUP: f64 = 3.2;
const MEMORY_MIB: f64 = 40.0;

impl Bench {
    pub async fn throughput(&mut self) -> Result<()> {
        self.full_rate = self.against_per_message(Setup::default(), SPEEDUP).await?;
        Ok(())
    }

    pub async fn packed(&mut self) -> Result<()> {
        self.against_per_message(Setup::default().with("PACKED_TOPICS", "*"), 4.5).await.map(drop)
    }

    pub async fn quota(&mut self) -> Result<()> {
        let quota = Setup { broker_fault: Some(Fault::Quota { messages_a_second: 300 }), ..Setup::default() };
        let packed = self.median_rate(&self.warm(quota.clone().with("PACKED_TOPICS", "*")).await?).await?;
        self.report.add("packed", packed, "sagas/s").at_least(2000.0);
        let unpacked = System::start(quota).await?.flood(self.scaled(2000), self.options.connections).await?;
        self.report.add("not packed", unpacked.rate(), "sagas/s");
        Ok(())
    }

    /// The saga on `sql` handlers, whose transactions are their `own` or `shared`.
    pub async fn sql_handlers(&mut self, transactions: &str, goal: f64) -> Result<()> {
        self.against_per_message(Setup::default().with(plain::HANDLERS, transactions), goal).await.map(drop)
    }

    /// Compares each round with a baseline from just before it. Reports the one with the median ratio, and returns its
    /// rate.
    async fn against_per_message(&mut self, setup: Setup, goal: f64) -> Result<f64> {
        let mut rounds = Vec::new();
        for _ in 0..self.options.rounds {
            let per_message = Baseline::per_message(self.time()).await?;
            let system = self.warm(setup.clone()).await?;
            let before = system.stack.as_ref().map(Stack::usage);
            let round = self.flood_at(goal, &system).await?;
            progress(format_args!("  {:.0} sagas/s against {per_message:.0}", round.rate()));
            rounds.push((round, per_message, before.zip(system.stack.as_ref().map(Stack::usage))));
        }
        let peak_memory = rounds.iter().filter_map(|(.., usage)| usage.as_ref()?.1.peak_memory).reduce(f64::max);
        let (round, per_message, usage) = median(rounds, |(round, per_message, _)| round.rate() / per_message);
        let sagas = round.ids.len() as f64;
        let rate = round.rate();
        self.report.add("orders settled and checked", sagas, "");
        self.report.add("full rate", rate, "sagas/s");
        self.report.add("per-message, just before", per_message, "sagas/s");
        self.report.add("against per-message", rate / per_message, "x").at_least(goal);
        self.report.add("against batched", rate / self.baseline.batched, "x");
        if let Some((before, after)) = usage {
            self.report.add("AWS requests", (after.requests - before.requests) as f64 / sagas, "a saga");
            for ((name, after), (_, before)) in after.cpu_times.into_iter().zip(before.cpu_times) {
                self.report.add(format!("CPU of {name}"), (after - before).as_micros() as f64 / sagas, "µs a saga");
            }
        }
        self.memory(peak_memory);
        Ok(rate)
    }

    pub async fn idle_latency(&mut self) -> Result<()> {
        let times = self.warm(Setup::default()).await?.one_by_one(self.time()).await?;
        self.idle_median = times.median();
        self.report.latency("POST to settled", &times);
        let ratio = times.median().div_duration_f64(self.baseline.one_client);
        self.report.add("median against per-message, one client", ratio, "x").at_most(6.0);
        Ok(())
    }

    pub async fn half_load(&mut self) -> Result<()> {
        let (system, rate) = (self.warm(Setup::default()).await?, self.full_rate / 2.0);
        let (_, times) = system.pace(rate, self.time(), self.options.connections).await?;
        self.report.add("offered", rate, "orders/s");
        self.report.latency("POST to settled", &times);
        self.report
            .add("p99 against the idle median", times.p99().div_duration_f64(self.idle_median), "x")
            .at_most(15.0);
        Ok(())
    }

    pub async fn latency_curve(&mut self) -> Result<()> {
        let system = self.warm(Setup::default()).await?;
        for share in [0.1, 0.25, 0.5, 0.75, 0.9] {
            let rate = self.full_rate * share;
            let (_, times) = system.pace(rate, self.time(), self.options.connections).await?;
            self.report.latency(&format!("at {rate:.0} orders/s"), &times);
        }
        Ok(())
    }

    /// In rounds, since orders are taken faster than they settle.
    pub async fn sustained(&mut self) -> Result<()> {
        let (system, minute) = (self.warm(Setup::default()).await?, MINUTE.mul_f64(self.options.scale));
        let (mut rates, mut total) = (Vec::new(), Duration::ZERO);
        for number in 1..=10 {
            let (mut sagas, mut time) = (0, Duration::ZERO);
            while sagas == 0 || total + time < minute * number {
                let round = self.flood(&system).await?;
                (sagas, time) = (sagas + round.ids.len(), time + round.time);
            }
            total += time;
            let rate = *rates.push_mut(sagas as f64 / time.as_secs_f64());
            progress(format_args!("  tenth {number}: {rate:.0} sagas/s"));
        }
        self.report.add("length", total.as_secs_f64(), "s");
        self.report.add("first tenth", rates[0], "sagas/s");
        self.report.add("last tenth", rates[9], "sagas/s");
        self.report.add("last against first", rates[9] / rates[0], "x").at_least(0.8);
        self.memory(system.stack.as_ref().and_then(Stack::peak_memory));
        Ok(())
    }

    pub async fn requests(&mut self) -> Result<()> {
        let mut system = self.warm(Setup::default()).await?;
        let before = system.own().requests();
        let (round, _) = system.pace(300.0, self.time(), self.options.connections).await?;
        let each = (system.own().requests() - before) as f64 / round.ids.len() as f64;
        self.report.add("at 300 orders/s", each, "a saga").at_most(2.4);

        // First the polls that the load left open run out.
        sleep(MINUTE / 2).await;
        let before = system.own().requests();
        sleep(MINUTE).await;
        let idle = (system.own().requests() - before) as f64;
        self.report.add("idle", idle, "a minute").at_most(20.0);
        Ok(())
    }

    pub async fn slow_gateway(&mut self) -> Result<()> {
        let system = self.warm(Setup { gateway_latency: Duration::from_millis(200), ..Setup::default() }).await?;
        self.share("rate", self.median_rate(&system).await?, 0.5, system).await
    }

    pub async fn slow_network(&mut self) -> Result<()> {
        let mut system = self.warm(Setup { broker_link: true, database_link: true, ..Setup::default() }).await?;
        system.own().broker_link.delay(Duration::from_millis(20));
        system.own().database_link.delay(Duration::from_millis(1));
        self.share("rate", self.median_rate(&system).await?, 0.75, system).await
    }

    pub async fn replicas(&mut self) -> Result<()> {
        let mut system = self.warm(Setup { extra_replicas: 1, ..Setup::default() }).await?;
        let before = system.own().infra.broker.received();
        let rounds = self.floods(&system).await?;
        // `order.created` and the payment's result, and then `order.cancelled` for some.
        let needed: usize = rounds.iter().map(|round| 2 * round.ids.len() + round.cancelled).sum();
        let received = system.own().infra.broker.received() - before;
        self.report.add("messages delivered again", received as f64 - needed as f64, "").at_most(0.0);
        self.share("rate", median(rounds, Round::rate).rate(), 0.8, system).await
    }

    pub async fn large_tables(&mut self) -> Result<()> {
        let system = self.warm(Setup::default()).await?;
        let filled = self.fill(&system).await?;
        self.report.add("orders in the tables", filled.len() as f64, "");
        self.share("rate", self.median_rate(&system).await?, 0.8, system).await
    }

    pub async fn backlog(&mut self) -> Result<()> {
        let (orders, connections) = (self.scaled(MILLION), self.options.connections);
        self.report.add("orders waiting", orders as f64, "");

        let mut system = self.warm(Setup::default()).await?;
        system.own().replica("payment").0.kill().await?;
        let ids = system.place(orders, connections).await?;
        let ((payment, launch), started) = (system.own().replica("payment"), Instant::now());
        *payment = launch.start().await?;
        let round = system.finish(ids, started).await?;
        self.share("from the queue", round.rate(), 0.8, system).await?;

        let mut system = self.warm(Setup { broker_link: true, ..Setup::default() }).await?;
        system.own().broker_link.cut();
        let ids = system.place(orders, connections).await?;
        system.own().broker_link.heal();
        let round = system.finish(ids, Instant::now()).await?;
        self.share("from the outbox", round.rate(), 0.8, system).await
    }

    /// A system with its connections open and its statements prepared.
    pub async fn warm(&self, setup: Setup) -> Result<System> {
        let system = match &self.options.running {
            Some(running) => System::join(running).await?,
            None => System::start(setup).await?,
        };
        system.flood(self.warm_up(), self.options.connections).await?;
        Ok(system)
    }

    /// How many orders [`Self::warm`] places.
    pub fn warm_up(&self) -> usize {
        self.scaled(5000)
    }

    /// Settles a million orders, a round at a time, and returns their ids.
    pub async fn fill(&self, system: &System) -> Result<Vec<uuid::Uuid>> {
        let (mut ids, orders) = (Vec::new(), self.scaled(MILLION));
        while ids.len() < orders {
            let round = (orders - ids.len()).min(50_000);
            ids.extend(system.flood(round, self.options.connections).await?.ids);
            progress(format_args!("  {} of {orders} settled", ids.len()));
        }
        Ok(ids)
    }

    /// As many orders as take `--seconds` at the goal's rate.
    pub async fn flood(&self, system: &System) -> Result<Round> {
        self.flood_at(SPEEDUP, system).await
    }

    async fn flood_at(&self, speedup: f64, system: &System) -> Result<Round> {
        let orders = self.baseline.per_message * speedup * self.time().as_secs_f64();
        system.flood(orders.ceil() as usize, self.options.connections).await
    }

    async fn floods(&self, system: &System) -> Result<Vec<Round>> {
        let mut rounds = Vec::new();
        for _ in 0..self.options.rounds {
            let round = rounds.push_mut(self.flood(system).await?);
            progress(format_args!("  {:.0} sagas/s", round.rate()));
        }
        Ok(rounds)
    }

    async fn median_rate(&self, system: &System) -> Result<f64> {
        Ok(median(self.floods(system).await?, Round::rate).rate())
    }

    /// Ends `system`, and compares its rate with a full rate that is measured straight after, since a machine's speed
    /// drifts.
    async fn share(&mut self, name: &str, rate: f64, goal: f64, mut system: System) -> Result<()> {
        self.memory(system.own().peak_memory());
        drop(system);
        progress("  the full rate, to compare");
        let mut fresh = Vec::new();
        for _ in 0..self.options.rounds {
            fresh.push(self.flood(&self.warm(Setup::default()).await?).await?);
        }
        let full_rate = median(fresh, Round::rate).rate();
        self.report.add(name, rate, "sagas/s");
        self.report.add("the full rate, just after", full_rate, "sagas/s");
        self.report.add(format!("{name}, against the full rate"), rate / full_rate, "x").at_least(goal);
        Ok(())
    }

    fn memory(&mut self, peak: Option<f64>) {
        if let Some(peak) = peak {
            self.report.add("peak memory of a service", peak, "MiB").at_most(MEMORY_MIB);
        }
    }
}
