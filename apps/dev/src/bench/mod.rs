//! `dev bench`: the saga's speed, as a multiple of what PostgreSQL alone does in the same run.
//!
//! Nothing else depends on this folder.

mod against;
mod baseline;
mod export;
mod http;
mod interfaces;
mod load;
mod messaging;
mod pacing;
pub mod plain;
mod reconcile;
mod report;
mod saga;
mod stack;
mod target;
mod tokens;
mod trouble;
mod waits;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use baseline::Baseline;
use clap::{Args, ValueEnum, value_parser};
use report::{Report, progress};

#[derive(Args)]
pub struct Options {
    /// What to measure
    #[arg(default_values = ["throughput", "idle-latency"])]
    scenarios: Vec<Scenario>,
    /// Measure everything, which takes over an hour
    #[arg(long, conflicts_with = "scenarios")]
    all: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// About how long one measurement lasts
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// How many rounds a rate or a ratio is the median of
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u8).range(1..))]
    rounds: u8,
    /// Shrinks the large counts and the ten minutes, as in 0.01
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    scale: f64,
    /// HTTP connections that place orders
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// The `dev` binary that `against` compares with. Without it, that scenario shows the noise
    #[arg(long, value_name = "PATH")]
    other_build: Option<PathBuf>,
    #[command(flatten, next_help_heading = "A running system, which keeps the orders and charges for them")]
    running: Option<target::Running>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Scenario {
    /// Settled sagas a second, with their AWS requests, CPU and memory
    Throughput,
    /// One order at a time, from POST to settled
    IdleLatency,
    /// Latency at half the full rate, open loop
    HalfLoad,
    /// Latency from a tenth to nine tenths of the full rate
    LatencyCurve,
    /// Ten minutes at full load
    Sustained,
    /// AWS requests at 300 orders a second, and when idle
    Requests,
    /// Idle latency and throughput, in turns with the services of --other-build
    Against,
    /// Throughput with every topic packed
    Packed,
    /// Under SNS's quota of 300 messages a second, packed and not
    Quota,
    /// Throughput with `sql` handlers, each in a transaction of its own
    Sql,
    /// Throughput with `sql` handlers that share transactions
    SqlBatched,
    /// 1% of the inputs refused or poisoned
    BadInputs,
    /// A create's latency beside locked rows, and beside 10,000 events that fail
    StuckWork,
    /// 1,000 connections, and a deadline of 15 s
    Overload,
    /// Memory with events of 250 KB
    LargeEvents,
    /// A backlog of charges during a long `pg_dump`
    OldSnapshot,
    /// As many rows expiring as arriving
    Expiry,
    /// A gateway that takes 200 ms
    SlowGateway,
    /// A backlog on three replicas, against a Stripe double that takes 25 calls a second
    Pacing,
    /// The daily reconciliation of a million payments, against a Stripe double
    Reconcile,
    /// 20 ms more for every AWS call, and 1 ms for every database round trip
    SlowNetwork,
    /// Two replicas of each service
    Replicas,
    /// Every span exported over OTLP, to a collector on loopback
    Export,
    /// Sign-in and the rate limit on, with 1,000 callers
    Tokens,
    /// A million settled orders in the tables
    LargeTables,
    /// A million orders waiting, after an outage of payment and after one of the broker
    Backlog,
    /// Get, list, wait, cancel, create with a key, timeline, erasure, metrics, redrive and start-up, on small and large data
    Interfaces,
    /// Ordered events a second, with one key and with 10,000
    Ordered,
    /// Events a second when SQS hands out only a few at a time
    ShortReceives,
    /// How late timers and a recurring job fire, also with a million waiting
    Schedules,
}

impl Scenario {
    fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    /// The scenarios whose figures it is compared with.
    fn needs(self) -> &'static [Self] {
        match self {
            Self::HalfLoad => &[Self::Throughput, Self::IdleLatency],
            Self::LatencyCurve => &[Self::Throughput],
            _ => &[],
        }
    }

    async fn run(self, bench: &mut Bench) -> Result<()> {
        match self {
            Self::Throughput => bench.throughput().await,
            Self::IdleLatency => bench.idle_latency().await,
            Self::HalfLoad => bench.half_load().await,
            Self::LatencyCurve => bench.latency_curve().await,
            Self::Sustained => bench.sustained().await,
            Self::Requests => bench.requests().await,
            Self::Against => bench.against().await,
            Self::Packed => bench.packed().await,
            Self::Quota => bench.quota().await,
            Self::Sql => bench.sql_handlers("own", 0.55).await,
            Self::SqlBatched => bench.sql_handlers("shared", 1.3).await,
            Self::BadInputs => bench.bad_inputs().await,
            Self::StuckWork => bench.stuck_work().await,
            Self::Overload => bench.overload().await,
            Self::LargeEvents => bench.large_events().await,
            Self::OldSnapshot => bench.old_snapshot().await,
            Self::Expiry => bench.expiry().await,
            Self::SlowGateway => bench.slow_gateway().await,
            Self::Pacing => bench.pacing().await,
            Self::Reconcile => bench.reconcile().await,
            Self::SlowNetwork => bench.slow_network().await,
            Self::Replicas => bench.replicas().await,
            Self::Export => bench.export().await,
            Self::Tokens => bench.tokens().await,
            Self::LargeTables => bench.large_tables().await,
            Self::Backlog => bench.backlog().await,
            Self::Interfaces => bench.interfaces().await,
            Self::Ordered => bench.ordered().await,
            Self::ShortReceives => bench.short_receives().await,
            Self::Schedules => bench.schedules().await,
        }
    }
}

/// One run: its options, and what it has measured so far.
struct Bench {
    options: Options,
    baseline: Baseline,
    report: Report,
    /// From [`Scenario::Throughput`].
    full_rate: f64,
    /// From [`Scenario::IdleLatency`].
    idle_median: Duration,
}

impl Bench {
    fn time(&self) -> Duration {
        Duration::from_secs(self.options.seconds)
    }

    fn scaled(&self, count: usize) -> usize {
        (count as f64 * self.options.scale).ceil() as usize
    }
}

pub async fn run(options: Options) -> Result<()> {
    if cfg!(debug_assertions) {
        progress("This is a debug build, whose figures mean little. Use `cargo run --release -- bench`.");
    }
    let chosen = if options.all { Scenario::value_variants() } else { &options.scenarios };
    let needed = chosen.iter().flat_map(|scenario| scenario.needs());
    let scenarios: BTreeSet<_> = needed.chain(chosen).copied().collect();
    if let Some(own) = scenarios.range(Scenario::Requests..).next() {
        ensure!(options.running.is_none(), "{} needs a system of its own, not a running one", own.name());
    }

    let baseline = Baseline::measure(Duration::from_secs(options.seconds)).await?;
    let mut report = Report::default();
    report.scenario = "baseline".into();
    report.add("per-message", baseline.per_message, "sagas/s");
    report.add("batched", baseline.batched, "sagas/s");
    report.time("per-message, one client", baseline.one_client);

    let mut bench = Bench { options, baseline, report, full_rate: f64::NAN, idle_median: Duration::ZERO };
    let mut outcome = Ok(());
    for scenario in scenarios {
        progress(scenario.name());
        bench.report.scenario = scenario.name();
        outcome = scenario.run(&mut bench).await.with_context(|| scenario.name());
        if outcome.is_err() {
            break;
        }
    }
    // What was measured before a failure is still worth having.
    if bench.options.json {
        println!("{}", serde_json::to_string_pretty(&bench.report)?);
    } else {
        println!("{}", bench.report);
    }
    outcome
}

fn median<T>(mut rounds: Vec<T>, rate: impl Fn(&T) -> f64) -> T {
    rounds.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
    rounds.swap_remove(rounds.len() / 2)
}

fn scale(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!(scale > 0.0 && scale <= 1.0, "must be above 0 and at most 1");
    Ok(scale)
}
