//! The faults of the seeded run. To add one, give it a variant, a place in `KINDS` and an arm in `strike`.

use std::time::Duration;

use fastrand::Rng;
use faults::Fault as Aws;
use tokio::time::sleep;

use crate::{
    Cluster, Gateway,
    cluster::Service,
    provider::{Fault, Provider},
    replica::Peer,
};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Kill,
    Terminate,
    CrashPostgres,
    Cut(Peer),
    /// The connections of that time stay silent for good.
    Hang(Peer),
    ScrambleMessages,
    Broker(Aws),
    Provider(&'static Fault<Gateway>),
}

const KINDS: [Kind; 13] = [
    Kind::Kill,
    Kind::Kill,
    Kind::Terminate,
    Kind::CrashPostgres,
    Kind::Cut(Peer::Database),
    Kind::Cut(Peer::Broker),
    Kind::Hang(Peer::Database),
    Kind::Hang(Peer::Broker),
    Kind::ScrambleMessages,
    Kind::Broker(Aws::LoseReply),
    Kind::Broker(Aws::DropDeletes),
    Kind::Broker(Aws::Forbid),
    Kind::Broker(Aws::FailEntries { count: 3, sender_fault: false }),
];

/// Every kind of fault that can strike with this provider.
pub fn kinds(provider: &Gateway) -> Vec<Kind> {
    let of_link = Provider::address(provider).map(|_| [Kind::Cut(Peer::Provider), Kind::Hang(Peer::Provider)]);
    let own = Gateway::FAULTS.iter().map(Kind::Provider);
    KINDS.into_iter().chain(of_link.into_iter().flatten()).chain(own).collect()
}

/// The faults of a run: every kind in a shuffled order, again and again.
pub fn deal(kinds: Vec<Kind>, mut random: Rng) -> impl Iterator<Item = Kind> {
    std::iter::repeat(kinds).flat_map(move |mut kinds| {
        random.shuffle(&mut kinds);
        kinds
    })
}

impl Kind {
    /// Breaks something within `window`, and mends it. A fault of a process or a link hits `service`.
    pub async fn strike(self, cluster: &Cluster, service: &Service, window: Duration, mut random: Rng) {
        let replica = &service.replicas[random.usize(..service.replicas.len())];
        let lasts = window.mul_f64(0.1 + 0.4 * random.f64());
        sleep((window / 3).mul_f64(random.f64())).await;
        match self {
            Self::Kill => replica.kill().await,
            Self::Terminate => replica.terminate().await,
            Self::CrashPostgres => service.postgres.stop().await.unwrap(),
            Self::Cut(peer) => replica.link(peer).cut(),
            Self::Hang(peer) => replica.link(peer).hang_all(),
            Self::ScrambleMessages => cluster.proxy.inject(Aws::Scramble { seed: random.u64(..), max_delay: window }),
            Self::Broker(fault) => cluster.proxy.inject(fault),
            Self::Provider(fault) => (fault.start)(&cluster.provider),
        }
        sleep(lasts).await;
        match self {
            Self::Kill | Self::Terminate => replica.start().await,
            Self::CrashPostgres => service.postgres.start_again().await.unwrap(),
            Self::Cut(peer) | Self::Hang(peer) => replica.link(peer).heal(),
            Self::ScrambleMessages | Self::Broker(_) => cluster.proxy.heal(),
            Self::Provider(fault) => (fault.end)(&cluster.provider),
        }
    }

    /// Whether it makes sense only against the payment service.
    pub fn needs_payment(self) -> bool {
        matches!(self, Self::Cut(Peer::Provider) | Self::Hang(Peer::Provider))
    }
}
