//! What exporting spans costs the saga.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::Result;
use axum::{Router, body::Bytes, routing::post};
use prost::Message;
use tokio::net::TcpListener;

use super::{Bench, median, report::progress, stack::Setup};

impl Bench {
    /// Every trace is sampled. Each round is compared with one just before it that exports nothing.
    pub async fn export(&mut self) -> Result<()> {
        let (listener, received) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
        let (collector, counted) = (format!("http://{}", listener.local_addr()?), received.clone());
        let count = async move |body: Bytes| _ = counted.fetch_add(spans_in(body), Relaxed);
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(count))).into_future());

        let mut rounds = Vec::new();
        for _ in 0..self.options.rounds {
            let off = self.flood(&self.warm(Setup::default()).await?).await?.rate();
            let mut system = self.warm(Setup { collector: Some(collector.clone()), ..Setup::default() }).await?;
            let round = self.flood(&system).await?;
            for process in &mut system.own().processes {
                process.terminate().await?;
            }
            let spans = received.swap(0, Relaxed) as f64 / (self.warm_up() + round.ids.len()) as f64;
            progress(format_args!("  {:.0} sagas/s against {off:.0}", round.rate()));
            rounds.push((round.rate(), off, spans));
        }
        let (on, off, spans) = median(rounds, |(on, off, _)| on / off);
        self.report.add("export on", on, "sagas/s");
        self.report.add("export off, just before", off, "sagas/s");
        self.report.add("on against off", on / off, "x");
        // A saga has 11 spans. Fewer means that some were dropped, which inflates the rate.
        self.report.add("spans received", spans, "a saga");
        Ok(())
    }
}

fn spans_in(body: Bytes) -> usize {
    let resources = Request::decode(body).unwrap_or_default().resources;
    resources.iter().flat_map(|resource| &resource.scopes).map(|scope| scope.spans.len()).sum()
}

/// Just enough of OTLP to count spans, since the collector shares the services' cores.
#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(bytes = "bytes", repeated, tag = 2)]
    spans: Vec<Bytes>,
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1 as otlp};

    use super::*;

    #[test]
    fn it_counts_the_spans_of_a_real_request() {
        let scope = otlp::ScopeSpans { spans: vec![otlp::Span::default(); 3], ..Default::default() };
        let resource = otlp::ResourceSpans { scope_spans: vec![scope; 2], ..Default::default() };
        assert_eq!(spans_in(ExportTraceServiceRequest { resource_spans: vec![resource] }.encode_to_vec().into()), 6);
    }
}
