//! The timers and limits that all providers share.

use std::time::Duration;

/// Deadlines, backoff and rate limits. The defaults suit a real cloud.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The deadline of one request to the cloud. Default 30 s.
    pub request_timeout: Duration,
    /// The deadline of one call of the contract, with all its waits. A write that was sent in
    /// that time gets as long again for its reply. Default 3 min.
    pub call_timeout: Duration,
    /// How far the cloud's reads may lag a write. A write that has not shown by then is taken to
    /// have been lost or overwritten. Default 90 s.
    pub read_lag: Duration,
    /// The first wait after a throttle or failure; it doubles, with jitter. Default 1 s.
    pub backoff: Duration,
    /// The longest wait after a throttle or failure. Default 60 s.
    pub max_backoff: Duration,
    /// How long a template is kept while its group shows no change. Default 10 min.
    pub template_ttl: Duration,
    /// How long a catalogue's offerings and prices are kept. Default 1 h.
    pub offerings_ttl: Duration,
    /// The least average time between background reads. Default 50 ms.
    pub read_interval: Duration,
    /// How many background reads may come at once. Default 200.
    pub read_burst: u32,
    /// Seeds the jitter and request ids. Default: a new value each time.
    pub seed: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            request_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(180),
            read_lag: Duration::from_secs(90),
            backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(60),
            template_ttl: Duration::from_secs(600),
            offerings_ttl: Duration::from_secs(3600),
            read_interval: Duration::from_millis(50),
            read_burst: 200,
            seed: fastrand::u64(..),
        }
    }
}

impl Tuning {
    /// Makes jitter and request ids repeatable. Give each provider its own seed: a cloud drops a
    /// request whose id it has seen.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Divides the waits by `factor`, for a mock cloud that runs on short timers. Deadlines
    /// stay, because a loaded machine is no faster for it.
    #[must_use]
    pub fn faster(mut self, factor: u32) -> Self {
        for wait in [
            &mut self.read_lag,
            &mut self.backoff,
            &mut self.max_backoff,
            &mut self.template_ttl,
            &mut self.offerings_ttl,
            &mut self.read_interval,
        ] {
            *wait /= factor.max(1);
        }
        self
    }
}
