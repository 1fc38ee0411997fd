//! The whole system, with a way to break each part.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use aws::{Aws, provision::provision};
use embedded::{Broker, Durability, Postgres};
use event::{Envelope, Event};
use faults::AwsProxy;
use futures::future::join_all;
use sqlx::{AssertSqlSafe, PgPool};
use tokio::sync::OnceCell;
use topology::Queue;
use uuid::Uuid;

use crate::{customer::Receipt, provider::Provider, replica::Replica};

pub type Settings<'a> = &'a [(&'a str, &'a str)];

pub struct Cluster<P> {
    pub order: Service,
    pub payment: Service,
    pub broker: Broker,
    /// Stands between every replica and the broker.
    pub proxy: AwsProxy,
    pub provider: P,
    /// The test's own way to the broker, which no fault touches.
    pub aws: Aws,
    /// Subscribes to the topics that no service does, so that their events are audited too.
    pub witness: Queue,
    pub http: reqwest::Client,
    /// What customers were promised.
    pub receipts: Mutex<Vec<Receipt>>,
}

pub struct Service {
    pub postgres: Arc<Postgres>,
    pub database: PgPool,
    pub replicas: Vec<Replica>,
}

impl<P: Provider> Cluster<P> {
    /// One replica of each service, on a PostgreSQL server that other tests share.
    pub async fn single(settings: Settings<'_>) -> Self {
        static SHARED: OnceCell<Arc<Postgres>> = OnceCell::const_new();
        let postgres = SHARED.get_or_init(postgres).await;
        Self::start([postgres.clone(), postgres.clone()], &[settings]).await
    }

    /// Two replicas of each service, with these settings each, and a server for each service.
    pub async fn replicated(first: Settings<'_>, second: Settings<'_>) -> Self {
        Self::start(tokio::join!(postgres(), postgres()).into(), &[first, second]).await
    }

    async fn start([for_order, for_payment]: [Arc<Postgres>; 2], replicas: &[Settings<'_>]) -> Self {
        let broker = Broker::start((Ipv4Addr::LOCALHOST, 0).into()).await.unwrap();
        let aws = Aws::local(&broker.url(), "").await;
        let topology = contracts::topology();
        let unheard = topology.topics.iter().filter(|topic| topology.subscribers(topic).next().is_none());
        let witness = Queue::new("witness-queue").consumed_by("witness");
        let witness = unheard.fold(witness, |queue, topic| queue.subscribes_to(topic.name));
        provision(&aws, &topology.queue(witness.clone())).await.unwrap();

        let proxy = AwsProxy::to(broker.url()).await.unwrap();
        let provider = P::start().await;
        let service = async |name, postgres: Arc<Postgres>| {
            let database = format!("{name}_{}", Uuid::new_v4().simple());
            let url = postgres.create_database(&database).await.unwrap();
            let peers = Vec::from_iter([postgres.address(), proxy.address()].into_iter().chain(provider.address()));
            let replicas = replicas.iter().map(|settings| Replica::new::<P>(name, &url, &peers, settings));
            Service { replicas: join_all(replicas).await, database: PgPool::connect_lazy(&url).unwrap(), postgres }
        };
        let (order, payment) = tokio::join!(service("order", for_order), service("payment", for_payment));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { order, payment, broker, proxy, provider, aws, witness, http, receipts: Mutex::default() }
    }

    /// Puts a new event on a queue, as if a service had published it.
    pub async fn deliver(&self, queue: &'static str, source: &str, event: &impl Event) {
        let body = Envelope::new(source, event).unwrap().encode().unwrap();
        let url = self.aws.queue_url(&Queue::new(queue)).await.unwrap();
        self.aws.sqs.send_message().queue_url(url).message_body(body).send().await.unwrap();
    }

    /// The undeleted messages of a queue.
    pub async fn depth(&self, queue: &str) -> u64 {
        self.broker.depths().await.get(queue).copied().unwrap_or_default()
    }
}

impl Service {
    /// Counts rows: `count("orders WHERE status = 'CREATED'")`.
    pub async fn count(&self, rows: &str) -> i64 {
        let count = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {rows}")));
        count.fetch_one(&self.database).await.unwrap()
    }

    /// Waits until there are just so many of these rows.
    pub async fn until(&self, count: i64, rows: &str) {
        testkit::until(&format!("{count} of {rows}"), async || self.count(rows).await == count).await;
    }
}

async fn postgres() -> Arc<Postgres> {
    Arc::new(Postgres::start(Durability::Throwaway).await.unwrap())
}
