//! The seeded run: a stream of orders and cancels, under one fault after another.
//!
//! `CRASH_ORDERS`, `CRASH_FAULTS` and `CRASH_SEED` set its size and its choices. The seed fixes what
//! is ordered and what breaks; how that interleaves is up to the machine.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::{StreamExt, future::join};
use testkit::until;
use tokio::{
    sync::mpsc,
    time::{sleep, sleep_until},
};

use crate::{
    Cluster, Gateway, chaos,
    customer::{BAD_CARD, GOOD_CARD},
    provider::Provider,
};

/// Each round has its share of the orders, and two faults that may overlap.
const ROUND: Duration = Duration::from_millis(1800);
const BACKLOG_ROUNDS: u64 = 3;
const CUSTOMERS_AT_ONCE: usize = 1000;

// Every link runs on these threads, and a starved link is one more fault that never heals.
#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn nothing_is_lost_and_nobody_is_charged_twice() {
    let (orders, seed) = (variable("CRASH_ORDERS", 500), variable("CRASH_SEED", 1));
    // One replica's orders expire soon, so that deadlines race with charges. The other's must be paid.
    let [hasty, patient] =
        ["4s", "1h"].map(|timeout| [&[("ORDER_PAYMENT_TIMEOUT", timeout)], Gateway::IMPATIENT].concat());
    let cluster = &Cluster::replicated(&hasty, &patient).await;
    let kinds = chaos::kinds(&cluster.provider);
    let rounds = variable("CRASH_FAULTS", kinds.len() as u64).div_ceil(2).max(1);
    println!("CRASH_ORDERS={orders} CRASH_FAULTS={} CRASH_SEED={seed}", 2 * rounds);
    let (started, mut random) = (Instant::now(), Rng::with_seed(seed));

    let (arrive, mut arrivals) = mpsc::channel(1);
    let customers = futures::stream::poll_fn(move |context| arrivals.poll_recv(context));
    let customers = customers.for_each_concurrent(CUSTOMERS_AT_ONCE, |random| shop(cluster, random));
    let trouble = async move {
        let mut kinds = chaos::deal(kinds, random.fork());
        for round in 0..rounds {
            let mut pair = [kinds.next().unwrap(), kinds.next().unwrap()];
            // One for each service, so that two never fight over a process.
            pair.sort_by_key(|kind| kind.needs_payment());
            let [first, second] = pair;
            let first_hits = if first.needs_payment() { &cluster.payment } else { &cluster.order };
            // Faults teach little against a system that is far behind, so a slow machine takes longer.
            let most_open = (BACKLOG_ROUNDS * orders).div_ceil(rounds) as i64;
            let open = async || cluster.order.count("orders WHERE status = 'CREATED'").await;
            until("the backlog to shrink", async || open().await <= most_open).await;
            println!("{:>4}s  {} open; {first:?} and {second:?}", started.elapsed().as_secs(), open().await);
            let first = first.strike(cluster, first_hits, ROUND, random.fork());
            let second = second.strike(cluster, &cluster.payment, ROUND, random.fork());

            let share = (orders * (round + 1) / rounds - orders * round / rounds) as u32;
            let stream = async {
                let begun = Instant::now();
                for index in 0..share {
                    sleep_until((begun + ROUND * index / share).into()).await;
                    arrive.send(random.fork()).await.unwrap();
                }
            };
            tokio::join!(first, second, stream);
        }
    };
    join(customers, trouble).await;

    println!("{:>4}s  waiting for quiet", started.elapsed().as_secs());
    let endings = cluster.audit().await;
    println!("{:>4}s  the promise holds: {endings:#?}", started.elapsed().as_secs());
    assert_eq!(endings.values().sum::<usize>() as u64, orders);
}

/// One in five has a bad card. One in four cancels, mostly while the saga is under way.
async fn shop(cluster: &Cluster, mut random: Rng) {
    let card = if random.u8(..5) == 0 { BAD_CARD } else { GOOD_CARD };
    let id = cluster.place_with(random.u64(50..100_000), card).await;
    if random.u8(..4) == 0 {
        sleep(ROUND.mul_f64(random.f64().powi(3))).await;
        cluster.cancel(id).await;
    }
}

fn variable(name: &str, default: u64) -> u64 {
    let Ok(text) = std::env::var(name) else { return default };
    text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
}
