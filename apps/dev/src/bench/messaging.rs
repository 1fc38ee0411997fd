//! Ordered events, short receives and schedules, which the saga does not load, on a service made for the purpose.

use std::{collections::HashMap, net::Ipv4Addr, ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use aws::{Aws, provision::provision};
use chrono::{DateTime, Utc};
use embedded::{Broker, Durability, Postgres};
use event::{Event, event};
use faults::{AwsProxy, Fault};
use handler::{Draft, Handler, Handlers, Outgoing, Schedule, Tx, sql};
use serde::{Deserialize, Serialize};
use service::{Logic, NoSettings, Running, Service};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::{Instant, timeout},
};
use topology::{Queue, Topic, Topology};
use utoipa::ToSchema;

use super::{Bench, median, report::Times, target::STALLED_AFTER};

const ORDERED_EVENTS: usize = 20_000;
const BACKLOG: usize = 20_000;
const TIMERS: usize = 1_000;
const TIMERS_AT_ONCE: usize = 20_000;
const ITEMS_TO_A_COMMIT: usize = 500;
/// Time to commit timers before the first is due.
const HEAD_START: Duration = Duration::from_secs(1);
const MONTH: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
struct Numbered {
    key: usize,
    number: usize,
}

event!(Numbered, "bench.numbered", key: usize);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
struct Plain {
    number: usize,
}

event!(Plain, "bench.plain", number: usize);

#[derive(Clone, Serialize, Deserialize)]
struct Alarm {
    number: usize,
    due: DateTime<Utc>,
}

event!(Alarm, "bench.alarm", number: usize);

#[derive(Clone, Serialize, Deserialize)]
struct Tick {
    number: usize,
}

event!(Tick, "bench.tick", number: usize);

impl Bench {
    pub async fn ordered(&mut self) -> Result<()> {
        // One key is handled one event at a time.
        for (keys, events) in [(1, ORDERED_EVENTS / 10), (self.scaled(10_000), ORDERED_EVENTS)] {
            let (mut probe, events, started) = (Probe::start().await?, self.scaled(events), Instant::now());
            probe.emit(0..events, move |number, out| out.publish(Numbered { key: number % keys, number })).await?;
            let mut next = HashMap::new();
            for _ in 0..events {
                let (Numbered { key, number }, _) = handled(&mut probe.numbered).await?;
                let expected = next.insert(key, number + keys).unwrap_or(key);
                ensure!(number == expected, "key {key} got event {number} in place of {expected}");
            }
            let name = format!("{events} events, keys: {keys}");
            self.report.add(name, events as f64 / started.elapsed().as_secs_f64(), "events/s");
        }
        Ok(())
    }

    /// Events from commit to handler, with full answers and then short ones, through the same proxy.
    pub async fn short_receives(&mut self) -> Result<()> {
        let (events, mut rounds) = (self.scaled(BACKLOG), Vec::new());
        for _ in 0..self.options.rounds {
            let full = rate_of_plain(events, None).await?;
            rounds.push((full, rate_of_plain(events, Some(Fault::ShortReceives { most: 5 })).await?));
        }
        let (full, short) = median(rounds, |(full, short)| short / full);
        self.report.add("full answers", full, "events/s");
        self.report.add("answers of 1 to 5", short, "events/s");
        self.report.add("short against full", short / full, "x").at_least(0.5);
        Ok(())
    }

    pub async fn schedules(&mut self) -> Result<()> {
        let mut probe = Probe::start().await?;
        let alone = self.time_alarms("none waiting", &mut probe).await?;

        let (waiting, started, due) = (self.scaled(1_000_000), Instant::now(), Utc::now() + MONTH);
        let later = move |number, out: &mut Outgoing| out.run(Draft::new(Alarm { number, due }).at(due).keyed(number));
        probe.emit(0..waiting, later).await?;
        self.report.add("scheduling", waiting as f64 / started.elapsed().as_secs_f64(), "timers/s");

        let crowded = self.time_alarms(&format!("{waiting} waiting"), &mut probe).await?;
        self.report.add("rate, against none waiting", crowded / alone, "x").at_least(0.8);

        let ticks = Vec::from_iter(std::iter::from_fn(|| probe.ticks.try_recv().ok()));
        ensure!(!ticks.is_empty(), "the recurring job never ran");
        self.report.latency("a job that ran each second meanwhile: lateness", &Times::new(ticks));
        Ok(())
    }

    /// Reports how late timers fire, and returns how many fire in a second when all are due.
    async fn time_alarms(&mut self, name: &str, probe: &mut Probe) -> Result<f64> {
        let alarm = |number, due| Draft::new(Alarm { number, due }).at(due);
        let (first, gap) = (Utc::now() + HEAD_START, self.time() / TIMERS as u32);
        probe.emit(0..TIMERS, move |number, out| out.run(alarm(number, first + gap * number as u32))).await?;
        let mut lateness = Vec::new();
        for _ in 0..TIMERS {
            let (Alarm { due, .. }, fired) = handled(&mut probe.alarms).await?;
            lateness.push((fired - due).to_std().context("a timer fired early")?);
        }
        let lateness = Times::new(lateness);
        self.report.time(format!("{name}: lateness, median"), lateness.median());
        self.report.time(format!("{name}: lateness, worst"), lateness.percentile(100)).at_most(1000.0);

        let (timers, started) = (self.scaled(TIMERS_AT_ONCE), Instant::now());
        probe.emit(0..timers, move |number, out| out.run(alarm(number, Utc::now()))).await?;
        for _ in 0..timers {
            handled(&mut probe.alarms).await?;
        }
        let rate = timers as f64 / started.elapsed().as_secs_f64();
        self.report.add(format!("{name}: all due at once"), rate, "timers/s");
        Ok(rate)
    }
}

async fn rate_of_plain(events: usize, fault: Option<Fault>) -> Result<f64> {
    let (postgres, broker) = infra().await?;
    let proxy = AwsProxy::to(broker.url()).await?;
    fault.into_iter().for_each(|fault| proxy.inject(fault));
    let (mut probe, started) = (Probe::start_at(&proxy.url(), (postgres, broker)).await?, Instant::now());
    probe.emit(0..events, |number, out| out.publish(Plain { number })).await?;
    for _ in 0..events {
        handled(&mut probe.plain).await?;
    }
    Ok(events as f64 / started.elapsed().as_secs_f64())
}

async fn infra() -> Result<(Postgres, Broker)> {
    Ok((Postgres::start(Durability::Durable).await?, Broker::start((Ipv4Addr::LOCALHOST, 0).into()).await?))
}

/// An event, and when its handler ran.
type Handled<E> = (E, DateTime<Utc>);

/// A service in this process, whose handlers only tell that they ran.
struct Probe {
    numbered: UnboundedReceiver<Handled<Numbered>>,
    plain: UnboundedReceiver<Handled<Plain>>,
    alarms: UnboundedReceiver<Handled<Alarm>>,
    /// How late each run of a recurring job was.
    ticks: UnboundedReceiver<Duration>,
    service: Running,
    _infra: (Postgres, Broker),
}

impl Probe {
    async fn start() -> Result<Self> {
        let (postgres, broker) = infra().await?;
        Self::start_at(&broker.url(), (postgres, broker)).await
    }

    /// Reaches the broker through `endpoint`.
    async fn start_at(endpoint: &str, (postgres, broker): (Postgres, Broker)) -> Result<Self> {
        let topology = Topology::default()
            .topic(Topic::new("plain-topic").published_by("probe").carries::<Plain>())
            .queue(Queue::new("plain-queue").consumed_by("probe").subscribes_to("plain-topic"))
            .topic(Topic::new("numbered-topic").published_by("probe").carries::<Numbered>().ordered())
            .queue(Queue::new("numbered-queue").consumed_by("probe").subscribes_to("numbered-topic").ordered());
        provision(&Aws::local(&broker.url(), "").await, &topology).await?;

        let ((tell_numbered, numbered), (tell_alarm, alarms)) = (unbounded_channel(), unbounded_channel());
        let ((tell_plain, plain), (tell_tick, ticks)) = (unbounded_channel(), unbounded_channel());
        let service = Service::new("probe", topology, move |_: NoSettings| {
            let handlers = Handlers::default()
                .timer(sql(tell_lateness).with(tell_tick.clone()))
                .recurring(Tick { number: 0 }, Schedule::every(Duration::from_secs(1))?)
                .on(telling(tell_numbered.clone()))
                .on(telling(tell_plain.clone()))
                .timer(telling(tell_alarm.clone()));
            Ok(Logic { handlers, ..Logic::default() })
        });
        let url = postgres.create_database("probe").await?;
        let variables = [("DATABASE_URL", &*url), ("LISTEN", "127.0.0.1:0"), ("ADMIN_LISTEN", "127.0.0.1:0")];
        let service = service.start(endpoint, &variables).await?;
        Ok(Self { numbered, plain, alarms, ticks, service, _infra: (postgres, broker) })
    }

    /// Emits once for each number, in order.
    async fn emit(
        &self,
        numbers: Range<usize>,
        emit: impl Fn(usize, &mut Outgoing) -> Result<()> + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        for first in numbers.clone().step_by(ITEMS_TO_A_COMMIT) {
            let end = numbers.end.min(first + ITEMS_TO_A_COMMIT);
            self.service.runtime().emit(move |out| (first..end).try_for_each(|number| emit(number, out))).await?;
        }
        Ok(())
    }
}

fn telling<E: Event>(tell: UnboundedSender<Handled<E>>) -> Handler<E> {
    sql(move |_: &mut Tx, event: E| {
        _ = tell.send((event, Utc::now()));
        async { Ok(()) }
    })
    .batched()
}

async fn tell_lateness(tx: &mut Tx, (tell, _): (UnboundedSender<Duration>, Tick)) -> Result<()> {
    let due = tx.cause().event.time.context("a run says when it was due")?;
    _ = tell.send((Utc::now() - due).to_std()?);
    Ok(())
}

async fn handled<E>(events: &mut UnboundedReceiver<Handled<E>>) -> Result<Handled<E>> {
    timeout(STALLED_AFTER, events.recv()).await.ok().flatten().context("gave up waiting for a handler to run")
}
