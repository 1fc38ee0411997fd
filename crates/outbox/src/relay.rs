//! The loops of one lane: claim, deliver, remove, and renew leases meanwhile.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use database::{Database, column};
use futures::StreamExt;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::timeout,
};
use worker::{Backoff, PACE, Renewals, Supervisor, batches, unhurried_batches};

use crate::{
    Feed, LEASE, Row, Sink, Undelivered, group,
    lane::{InFlight, Lane},
    limits::{Outages, Turns},
    metrics::LaneMetrics,
    parcel,
    permits::{BYTES_IN_A_CLAIM, Permit, Permits},
    retry,
    store::{self, Due},
    window::Window,
};

/// How often a lane polls for rows that no local commit announced: timers, retries and expired leases.
const POLL: Duration = Duration::from_millis(400);
const ROWS_IN_FLIGHT: u32 = 1024;
pub(crate) const ROWS_IN_A_PROBE: u32 = 10;
const BATCHES_AT_ONCE: usize = 16;

pub(crate) fn start(
    destination: String,
    feed: Feed,
    sink: impl Sink,
    database: &Database,
    supervisor: &Supervisor,
) -> Arc<Lane> {
    let (capacity, size, calls, ordered) = match feed {
        Feed::Batches { size, ordered } => (ROWS_IN_FLIGHT, size, BATCHES_AT_ONCE, ordered),
        Feed::Tasks { concurrency } => (concurrency, 1, concurrency as usize, false),
    };
    // An ordered key's next row waits for this one, so nothing is gained by letting batches fill.
    let pace = if ordered { Duration::ZERO } else { PACE };
    let (to_deliver, claimed) = mpsc::unbounded_channel();
    let (to_remove, delivered) = mpsc::unbounded_channel();
    let in_flight = Arc::default();
    let lane = Arc::new(Lane {
        metrics: LaneMetrics::new(supervisor.metrics(), &destination, &in_flight, capacity),
        destination,
        feed,
        limits: sink.limits(),
        database: database.clone(),
        supervisor: supervisor.clone(),
        permits: Permits::new(capacity),
        leases: Renewals::default(),
        in_flight,
        to_deliver,
        to_remove,
        wake: Notify::new(),
        sink_is_up: watch::Sender::new(true),
        outages: Outages::default(),
    });

    let this = lane.clone();
    supervisor.spawn(async move {
        this.supervisor.stopping().run_until_cancelled(this.claim_forever(capacity.div_ceil(4))).await;
        this.permits.all_returned().await;
    });
    let (this, sink) = (lane.clone(), Arc::new(sink));
    let deliver = move |batch| this.clone().deliver(sink.clone(), batch);
    supervisor.spawn_daemon(batches(claimed, size, pace).for_each_concurrent(calls, deliver));
    let this = lane.clone();
    let remove = move |batch| this.clone().remove(batch);
    supervisor.spawn_daemon(unhurried_batches(delivered, ROWS_IN_FLIGHT as usize / 2, 2 * pace).for_each(remove));
    supervisor.spawn_daemon(lane.clone().renew_forever());
    lane
}

impl Lane {
    async fn claim_forever(&self, most: u32) {
        let (mut probes, mut window) = (0, Window::default());
        let mut turns = self.limits.as_ref().map(|limits| Turns::new(limits, &self.outages));
        loop {
            // While the sink is down, only a few rows at a time are tried, to detect when it is back.
            let probing = turns.is_none() && !*self.sink_is_up.borrow();
            let wanted = if probing { most.min(ROWS_IN_A_PROBE) } else { most };
            let (found, pause) = match &mut turns {
                Some(turns) => self.claim_in_turn(wanted, turns).await,
                None => self.claim(wanted, &mut window).await,
            };
            if probing && found > 0 {
                probes += 1;
                _ = timeout(Backoff::OUTAGE.after(probes), self.sink_is_up.subscribe().wait_for(|up| *up)).await;
            } else if !pause.is_zero() {
                probes = 0;
                _ = timeout(pause, self.wake.notified()).await;
            }
        }
    }

    /// Waits until the lane may take `rows` more. None if it was paused or stopped meanwhile.
    async fn permit_to_claim(&self, rows: u32) -> Option<Permit> {
        self.supervisor.resumed(&self.destination).await;
        let permit = self.permits.acquire_for_claim(rows).await;
        self.supervisor.may_work(&self.destination).then_some(permit)
    }

    /// Like [`Self::claim`], within the lane's limits.
    async fn claim_in_turn(&self, wanted: u32, turns: &mut Turns<'_>) -> (usize, Duration) {
        let Some(mut permit) = self.permit_to_claim(wanted).await else { return (0, POLL) };
        let claimed = turns.claim(&self.database, &self.destination, wanted).await;
        let (rows, next_turn) = self.observe(claimed).unwrap_or_default();
        let taken = rows.len();
        for row in rows {
            let permit = permit.split(&row.message);
            self.take(row, permit, None);
        }
        (taken, next_turn.unwrap_or(POLL).min(POLL))
    }

    /// Returns how many messages it took, and how long the next claim can wait.
    async fn claim(&self, wanted: u32, window: &mut Window) -> (usize, Duration) {
        let Some(mut permit) = self.permit_to_claim(wanted).await else { return (0, POLL) };
        let started = Instant::now();
        let claim = store::claim(&self.database, &self.destination, wanted, window.look_back(started));
        let Some(rows) = self.observe(claim.await) else { return (0, POLL) };
        let bytes: usize = rows.iter().map(|due| due.row.message.body.len()).sum();
        let full = rows.len() == wanted as usize || bytes >= BYTES_IN_A_CLAIM as usize;
        let left = rows.first().filter(|_| full).map(|due| Duration::try_from_secs_f64(due.last_overdue_seconds));
        window.claimed(started, Instant::now(), left.map(Result::unwrap_or_default));

        let mut taken = 0;
        for Due { row, parcel, .. } in rows {
            if parcel {
                self.observe(parcel::unpack(&self.database, row.message.id).await);
                self.wake.notify_one();
            } else {
                let permit = permit.split(&row.message);
                self.take(row, permit, None);
                taken += 1;
            }
        }
        (taken, if full { Duration::ZERO } else { POLL })
    }

    /// Passes on the rows that were delivered, and reschedules or parks the others.
    async fn deliver(self: Arc<Self>, sink: Arc<impl Sink>, batch: Vec<(Row, InFlight)>) {
        let (rows, in_flight): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let started = Instant::now();
        let results = Vec::from_iter(sink.deliver(&rows).await.into_iter().map(|result| result.map_err(Into::into)));
        self.metrics.attempted(&results, started.elapsed());
        let mut failures = results.iter().filter_map(|result| Some(&result.as_ref().err()?.failure));
        let outage = failures.find(|failure| failure.is_outage());
        self.supervisor.health().observe(&self.destination, outage.map_or(Ok(()), Err));
        // A row that has failed before may be stuck on its own, and says nothing about the sink.
        let got_through = outage.is_none() || results.iter().any(Result::is_ok);
        if got_through || rows.iter().any(|row| row.attempts == 1) {
            self.sink_is_up.send_replace(got_through);
        }
        // Tasks are delivered one to a batch, so `rows[0]` is the only row.
        let frees_a_turn = self
            .limits
            .as_ref()
            .is_some_and(|limits| self.outages.observe(&rows[0], got_through) || limits.count_running_calls());

        let mut failed = Vec::new();
        for ((row, in_flight), result) in rows.into_iter().zip(in_flight).zip(results) {
            match result {
                Ok(()) => self.finish(row, in_flight),
                Err(failure) => failed.push((row, in_flight, failure)),
            }
        }
        // If this fails, their leases expire and they are claimed again. Their parcel is then not deleted.
        if !failed.is_empty() && self.observe(Box::pin(self.put_back(&failed)).await).is_some() {
            let taken_out = failed.into_iter().filter(|(row, in_flight, _)| in_flight.parcel.wraps(&row.message));
            taken_out.for_each(|(row, in_flight, _)| self.finish(row, in_flight));
        }
        if frees_a_turn {
            self.wake.notify_one();
        }
    }

    /// Leaves each failed message in a row of its own, to be tried again or parked.
    async fn put_back(&self, failed: &[(Row, InFlight, Undelivered)]) -> sqlx::Result<()> {
        let sink_is_up = *self.sink_is_up.borrow();
        let retries = column(failed, |(row, _, failure)| retry::decide(row, failure, sink_is_up));
        failed.iter().zip(&retries).for_each(|((row, ..), retry)| retry::log(row, retry));
        let packed = failed.iter().filter(|(row, in_flight, _)| in_flight.parcel.wraps(&row.message));
        parcel::take_out(&self.database, &Vec::from_iter(packed.map(|(row, ..)| &row.message))).await?;
        let unwritten = failed.iter().zip(&retries).filter(|((.., failure), _)| !failure.parked);
        store::reschedule(&self.database, &Vec::from_iter(unwritten.map(|(_, retry)| retry))).await?;
        self.metrics.rescheduled(&retries);
        Ok(())
    }

    /// A crash or an error here only delivers these rows again, and consumers drop the copies.
    async fn remove(self: Arc<Self>, batch: Vec<(Row, InFlight)>) {
        if self.is_ordered() {
            self.observe(group::remove_heads(&self.database, &column(&batch, |(row, _)| row)).await);
            self.wake.notify_one();
        } else {
            let leases: Vec<_> = batch.iter().filter_map(|(_, in_flight)| in_flight.parcel.settle_one()).collect();
            self.observe(store::remove_delivered(&self.database, &leases).await);
        }
    }

    async fn renew_forever(self: Arc<Self>) {
        loop {
            let leases = self.leases.due_for_renewal(LEASE).await;
            self.observe(store::renew(&self.database, &leases).await);
        }
    }

    fn observe<T>(&self, result: sqlx::Result<T>) -> Option<T> {
        self.supervisor.health().observe("database", result)
    }
}
