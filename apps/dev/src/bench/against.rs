//! This build's services against another's, in turns, so that a machine's drift hits both alike.

use anyhow::Result;

use super::{Bench, median, report::progress, stack::Setup};

impl Bench {
    pub async fn against(&mut self) -> Result<()> {
        let (ours, theirs) = (Setup::default(), Setup { dev: self.options.other_build.clone(), ..Setup::default() });
        let (mut latencies, mut rates) = (Vec::new(), Vec::new());
        for _ in 0..self.options.rounds {
            let latency = *latencies.push_mut(self.idle_ratio(ours.clone(), theirs.clone()).await?);
            // One system at a time, each started as another ends. Memory that a virtual machine has not used lately is
            // slower.
            let rate = async |setup: &Setup| anyhow::Ok(self.flood(&self.warm(setup.clone()).await?).await?.rate());
            let rate = *rates.push_mut(rate(&ours).await? / rate(&theirs).await?);
            progress(format_args!("  {latency:.2} of its idle median, {rate:.2} of its rate"));
        }
        self.report.add("idle median against the other build's", median(latencies, |ratio| *ratio), "x");
        self.report.add("full rate against the other build's", median(rates, |ratio| *ratio), "x");
        Ok(())
    }

    async fn idle_ratio(&self, ours: Setup, theirs: Setup) -> Result<f64> {
        let (ours, theirs) = (self.warm(ours).await?, self.warm(theirs).await?);
        let [mut our_time, mut their_time] = [0.0; 2];
        for _ in 0..4 {
            our_time += ours.one_by_one(self.time() / 8).await?.median().as_secs_f64();
            their_time += theirs.one_by_one(self.time() / 8).await?.median().as_secs_f64();
        }
        Ok(our_time / their_time)
    }
}
