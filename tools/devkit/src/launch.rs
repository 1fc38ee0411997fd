//! The settings that a service's process starts with.

use std::{
    collections::BTreeMap,
    env,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use anyhow::Result;

use crate::Process;

/// Variables that could lead a service to a real account or database, or away from its own.
const NEVER_INHERITED: [&str; 8] =
    ["AWS_", "PG", "DATABASE_URL", "RESOURCE_PREFIX", "LISTEN", "ADMIN_", "NO_PROXY", "no_proxy"];

/// How to start one replica of a service. Starting it again uses the same ports.
#[derive(Clone)]
pub struct Launch {
    /// The `dev` binary that runs it.
    pub dev: PathBuf,
    /// The service's name.
    pub service: String,
    pub(crate) variables: BTreeMap<String, String>,
}

impl Launch {
    /// A replica on free ports, with nothing from this process's environment. `dev` is the path of
    /// that binary: `env!("CARGO_BIN_EXE_dev")` in a test.
    pub fn new(dev: impl Into<PathBuf>, service: &str, database_url: &str, aws_endpoint: &str) -> Self {
        let variables = local_settings(database_url, aws_endpoint);
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { dev: dev.into(), service: service.to_owned(), variables }
            .set("AWS_CONFIG_FILE", "/dev/null")
            .set("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
            .set("NO_PROXY", "127.0.0.1")
            .set("LISTEN", free_address())
            .set("ADMIN_LISTEN", free_address())
    }

    /// Adds a variable, or replaces it.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }

    /// Its whole environment.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// Its public API, as `HOST:PORT`.
    pub fn address(&self) -> &str {
        &self.variables["LISTEN"]
    }

    /// Its console, as `HOST:PORT`.
    pub fn admin_address(&self) -> &str {
        &self.variables["ADMIN_LISTEN"]
    }

    /// Starts the process and waits until it is ready.
    pub async fn start(&self) -> Result<Process> {
        let mut process = Process::spawn(self)?;
        process.ready().await?;
        Ok(process)
    }

    /// Lets the caller's settings through, such as `RUST_LOG`.
    pub fn inherit(mut self) -> Self {
        let text = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.variables.extend(text.filter(|(name, _)| !NEVER_INHERITED.iter().any(|start| name.starts_with(start))));
        self
    }

    /// Sets its admin peers to the other services in `launches`.
    pub fn among(&self, launches: &[Self]) -> Self {
        let peers = launches.iter().filter(|peer| peer.service != self.service);
        let urls: Vec<_> = peers.map(|peer| format!("http://{}", peer.admin_address())).collect();
        self.clone().set("ADMIN_PEERS", urls.join(","))
    }
}

/// The least that a service needs to run on a local database and broker.
pub(crate) fn local_settings<'a>(
    database_url: &'a str,
    aws_endpoint: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let settings = [
        ("AWS_ENDPOINT_URL", aws_endpoint),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("DATABASE_URL", database_url),
    ];
    settings.into_iter()
}

/// A loopback address that nothing listens on, and that this process has not lately handed out.
///
/// Its port is below those that the system gives to outgoing connections, so it stays free.
pub fn free_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..5_000).into());
    let next = || SocketAddr::from((Ipv4Addr::LOCALHOST, 10_000 + (NEXT.fetch_add(1, Relaxed) % 5_000) as u16));
    let mut candidates = std::iter::repeat_with(next).take(5_000);
    candidates.find(|address| TcpListener::bind(address).is_ok()).expect("a free port from 10000 to 14999")
}
