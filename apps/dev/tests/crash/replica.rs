//! One process of a service, with its own links to everything that it talks to.

use std::{net::SocketAddr, time::Duration};

use dev::{Launch, Process};
use faults::Link;
use futures::future::try_join_all;
use tokio::{sync::Mutex, time::timeout};

use crate::{cluster::Settings, provider::Provider};

/// What a fault leaves behind is soon picked up.
const SETTINGS: Settings = &[("QUEUE_VISIBILITY_TIMEOUT", "10s"), ("SHUTDOWN_TIMEOUT", "1s")];
/// Far above any `SHUTDOWN_TIMEOUT` here, and below the wait of a long poll.
const EXIT_WITHIN: Duration = Duration::from_secs(15);

/// What a replica talks to.
#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Database,
    Broker,
    Provider,
}

pub struct Replica {
    pub launch: Launch,
    links: Vec<Link>,
    process: Mutex<Process>,
}

impl Replica {
    /// Starts one. `peers` are in the order of [`Peer`].
    pub async fn new<P: Provider>(
        service: &str,
        database_url: &str,
        peers: &[SocketAddr],
        settings: Settings<'_>,
    ) -> Self {
        let links = try_join_all(peers.iter().copied().map(Link::to)).await.unwrap();
        let [database, broker] = [0, 1].map(|peer| links[peer].address().to_string());
        let database_url = database_url.replace(&peers[0].to_string(), &database);
        let launch = Launch::new(env!("CARGO_BIN_EXE_dev"), service, &database_url, &format!("http://{broker}"));
        let launch = P::configure(launch, links.get(Peer::Provider as usize).map(Link::address));
        let launch = SETTINGS.iter().chain(settings).fold(launch, |launch, (name, value)| launch.set(name, value));
        Self { process: Mutex::new(launch.start().await.unwrap()), launch, links }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.launch.address())
    }

    pub fn link(&self, peer: Peer) -> &Link {
        &self.links[peer as usize]
    }

    pub async fn log(&self) -> String {
        self.process.lock().await.log()
    }

    /// `kill -9`. The process must have been running: none may die of a fault elsewhere.
    pub async fn kill(&self) {
        let status = self.process.lock().await.kill().await.unwrap();
        assert_eq!(status.code(), None, "it had already exited");
    }

    /// SIGTERM, which must end in a clean exit.
    pub async fn terminate(&self) {
        let exit = timeout(EXIT_WITHIN, self.process.lock().await.terminate()).await;
        let status = exit.expect("it exits within SHUTDOWN_TIMEOUT").unwrap();
        assert!(status.success(), "{status}");
    }

    /// Starts it again on the same ports, and waits until it is ready.
    pub async fn start(&self) {
        *self.process.lock().await = self.launch.start().await.unwrap();
    }
}
