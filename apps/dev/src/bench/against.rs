//! This build's services against another's, in turns, so that a machine's drift hits both alike.

use anyhow::Result;

use super::{Bench, median, report::progress, stack::Setup};

impl Bench {
    pub async fn against(&mut self) -> Result<()> {
        let other = Setup { dev: self.options.other_build.clone(), ..Setup::default() };
        let (mut latencies, mut rates) = (Vec::new(), Vec::new());
        for _ in 0..self.options.rounds {
            let (ours, theirs) = (self.warm(Setup::default()).await?, self.warm(other.clone()).await?);
            let [mut our_time, mut their_time] = [0.0; 2];
            for _ in 0..4 {
                our_time += ours.one_by_one(self.time() / 8).await?.median().as_secs_f64();
                their_time += theirs.one_by_one(self.time() / 8).await?.median().as_secs_f64();
            }
            let latency = *latencies.push_mut(our_time / their_time);
            // Ended first, so that its checkpoint and vacuum cost the other nothing.
            let our_rate = self.flood(&ours).await?.rate();
            drop(ours);
            let rate = *rates.push_mut(our_rate / self.flood(&theirs).await?.rate());
            progress(format_args!("  {latency:.2} of its idle median, {rate:.2} of its rate"));
        }
        self.report.add("idle median against the other build's", median(latencies, |ratio| *ratio), "x");
        self.report.add("full rate against the other build's", median(rates, |ratio| *ratio), "x");
        Ok(())
    }
}
