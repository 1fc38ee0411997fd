//! A fresh system for one scenario: stock PostgreSQL, the broker, and each service as a process.

use std::{cell::Cell, collections::BTreeMap, fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use embedded::Durability;
use faults::{AwsProxy, Fault, Link};
use futures::future::try_join_all;
use tokio::time::Instant;
use uuid::Uuid;

use super::target::{Running, Target, until};
use crate::{Infra, Launch, PROJECT, Process, services};

/// How a scenario's system differs from the default.
#[derive(Clone, Default)]
pub struct Setup {
    /// The binary that runs the services, if not this one.
    pub dev: Option<PathBuf>,
    pub extra_replicas: usize,
    pub gateway_latency: Duration,
    /// Whether the services reach the broker through [`Stack::broker_link`].
    pub broker_link: bool,
    /// Whether the services reach PostgreSQL through [`Stack::database_link`].
    pub database_link: bool,
    /// Where the services export their spans.
    pub collector: Option<String>,
    /// What a proxy before the broker does.
    pub broker_fault: Option<Fault>,
    /// Further settings for every service.
    pub settings: Vec<(&'static str, String)>,
}

impl Setup {
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.settings.push((name, value.to_string()));
        self
    }
}

/// The parts of a system that the benchmark started itself.
pub struct Stack {
    pub processes: Vec<Process>,
    pub launches: Vec<Launch>,
    pub broker_link: Link,
    pub database_link: Link,
    _proxy: AwsProxy,
    pub infra: Infra,
}

/// What a stack has used so far.
pub struct Usage {
    pub requests: u64,
    pub cpu_times: Vec<(String, Duration)>,
    pub peak_memory: Option<f64>,
}

impl Stack {
    async fn start(setup: Setup) -> Result<Self> {
        let infra = Infra::start(&PROJECT, Durability::Durable).await?;
        let proxy = AwsProxy::to(infra.broker.url()).await?;
        setup.broker_fault.into_iter().for_each(|fault| proxy.inject(fault));
        let broker = if setup.broker_fault.is_some() { proxy.address() } else { infra.broker.address() };
        let database = infra.postgres.address();
        let (broker_link, database_link) = (Link::to(broker).await?, Link::to(database).await?);
        let broker = if setup.broker_link { broker_link.address() } else { broker };
        let reached = if setup.database_link { database_link.address() } else { database };
        let mut launches = Vec::new();
        for service in services() {
            let url = infra.postgres.url(service.name()).replace(&database.to_string(), &reached.to_string());
            for _ in 0..=setup.extra_replicas {
                let mut launch = infra.launch(service.name())?;
                launch.dev = setup.dev.clone().unwrap_or(launch.dev);
                launches.push(
                    launch
                        .set("DATABASE_URL", &url)
                        .set("AWS_ENDPOINT_URL", format!("http://{broker}"))
                        .set("PAYMENT_GATEWAY", "simulated")
                        .set("PAYMENT_FAILURE_RATE", 0.5)
                        .set("PAYMENT_LATENCY", format!("{}ms", setup.gateway_latency.as_millis()))
                        .set("OTEL_EXPORTER_OTLP_ENDPOINT", setup.collector.as_deref().unwrap_or_default())
                        .set("RUST_LOG", "warn"),
                );
            }
        }
        let set = |launch| setup.settings.iter().fold(launch, |launch: Launch, (name, value)| launch.set(name, value));
        let launches: Vec<_> = launches.iter().map(|launch| set(launch.among(&launches))).collect();
        let processes = try_join_all(launches.iter().map(Launch::start)).await?;
        Ok(Self { processes, launches, broker_link, database_link, _proxy: proxy, infra })
    }

    /// The first replica of `service`, and how to start it again.
    pub fn replica(&mut self, service: &str) -> (&mut Process, &Launch) {
        let mut replicas = self.processes.iter_mut().zip(&self.launches);
        replicas.find(|(process, _)| process.service() == service).expect("it is one of the services")
    }

    pub fn usage(&self) -> Usage {
        Usage { requests: self.requests(), cpu_times: self.cpu_times(), peak_memory: self.peak_memory() }
    }

    /// AWS requests so far.
    pub fn requests(&self) -> u64 {
        self.infra.broker.requests().values().sum()
    }

    /// The most memory that any service has held, in MiB. Linux only.
    pub fn peak_memory(&self) -> Option<f64> {
        let peak = |process: &Process| {
            let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).ok()?;
            let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
            kibibytes.trim().parse::<f64>().ok()
        };
        self.processes.iter().filter_map(peak).reduce(f64::max).map(|kibibytes| kibibytes / 1024.0)
    }

    /// The CPU time so far of each service, and of this process. Linux only.
    fn cpu_times(&self) -> Vec<(String, Duration)> {
        let time = |pid: u32| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            // User and system time, in hundredths of a second.
            let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).flat_map(str::parse::<u64>);
            Some(Duration::from_millis(ticks.sum::<u64>() * 10))
        };
        let services = self.processes.iter().map(|process| (process.service(), process.pid()));
        let all = services.chain([("broker and load", std::process::id())]);
        all.filter_map(|(name, pid)| Some((name.to_owned(), time(pid)?))).collect()
    }
}

/// What a scenario loads: a fresh stack, or a running system.
pub struct System {
    pub target: Target,
    pub stack: Option<Stack>,
    /// How many messages were sent that cannot be handled, and so stay in the queues.
    pub poison: Cell<u64>,
}

impl System {
    pub async fn start(setup: Setup) -> Result<Self> {
        let stack = Stack::start(setup).await?;
        let replicas = stack.launches.iter().filter(|launch| launch.service == "order");
        let hosts = replicas.map(|launch| launch.address().to_owned()).collect();
        let postgres = &stack.infra.postgres;
        let target = Target::connect(hosts, &postgres.url("order"), &postgres.url("payment")).await?;
        Ok(Self { target, stack: Some(stack), poison: Cell::new(0) })
    }

    pub async fn join(running: &Running) -> Result<Self> {
        let host = running.order.trim_start_matches("http://").trim_end_matches('/').to_owned();
        let target = Target::connect(vec![host], &running.order_database, &running.payment_database).await?;
        Ok(Self { target, stack: None, poison: Cell::new(0) })
    }

    /// The stack, in a scenario that never takes a running system.
    pub fn own(&mut self) -> &mut Stack {
        self.stack.as_mut().expect("this scenario starts its own system")
    }

    /// Waits until `ids` have settled and the outboxes and queues are empty, and says when that was.
    /// A running system's queues cannot be seen.
    pub async fn quiet(&self, ids: &[Uuid]) -> Result<Instant> {
        self.target.sample_settled(ids).await?;
        let (mut depths, mut seen_empty) = (BTreeMap::new(), Instant::now());
        let quiet = until("the orders to settle, and the outboxes and queues to empty", async || {
            // Work moves both ways between outboxes and queues, so a single pass could miss it.
            for _ in 0..2 {
                if let Some(stack) = &self.stack {
                    depths = stack.infra.broker.depths().await;
                    depths.retain(|_, depth| *depth > 0);
                }
                if depths.values().sum::<u64>() > self.poison.get() || !self.target.outboxes_are_empty().await? {
                    return Ok(false);
                }
            }
            seen_empty = Instant::now();
            self.target.all_settled(ids).await
        });
        quiet.await.with_context(|| format!("the queues hold {depths:?}"))?;
        // With the queues unseen, orders may have settled while they were being looked up.
        Ok(if self.stack.is_some() { seen_empty } else { Instant::now() })
    }
}
