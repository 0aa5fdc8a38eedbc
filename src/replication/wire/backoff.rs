//! How long a replica leaves its master alone after a failure.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(100);
/// A link that has lasted this long owes nothing to the failures before it.
const STABLE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Failure {
    NoLink,
    BrokenStream,
    /// After this failure, and those below it, the next try costs the master a snapshot.
    BrokenSnapshot,
    UnusableCommand,
    /// The next snapshot will fail in the same way, until somebody steps in.
    UnusableSnapshot,
}

#[derive(Default)]
pub struct Backoff {
    after_cheap: Duration,
    after_costly: Duration,
}

impl Backoff {
    /// `lasted` is the time from connecting to the failure.
    pub fn pause_after(&mut self, failure: Failure, lasted: Duration) -> Duration {
        let seconds = Duration::from_secs;
        if matches!(failure, Failure::BrokenStream | Failure::UnusableCommand) {
            self.after_cheap = Duration::ZERO;
            if lasted >= STABLE {
                self.after_costly = Duration::ZERO;
            }
        }
        let (pause, factor, least, most) = match failure {
            Failure::NoLink | Failure::BrokenStream => {
                (&mut self.after_cheap, 2, SHORTEST, seconds(1))
            }
            Failure::BrokenSnapshot | Failure::UnusableCommand => {
                (&mut self.after_costly, 4, 2 * SHORTEST, seconds(60))
            }
            Failure::UnusableSnapshot => {
                (&mut self.after_costly, 4, seconds(5).max(4 * lasted), seconds(300))
            }
        };
        *pause = (factor * *pause).min(most).max(least);
        *pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses_ms<const N: usize>(
        backoff: &mut Backoff,
        failure: Failure,
        lasted: u64,
    ) -> [u128; N] {
        [(); N].map(|()| backoff.pause_after(failure, Duration::from_secs(lasted)).as_millis())
    }

    #[test]
    fn the_more_a_try_costs_the_master_the_longer_the_pause() {
        let first = |failure| pauses_ms(&mut Backoff::default(), failure, 0);
        assert_eq!(first(Failure::NoLink), [100, 200, 400, 800, 1000, 1000]);
        assert_eq!(first(Failure::BrokenStream), [100; 6]);
        assert_eq!(first(Failure::UnusableCommand), [200, 800, 3200, 12_800, 51_200, 60_000]);
        assert_eq!(first(Failure::UnusableSnapshot)[..4], [5000, 20_000, 80_000, 300_000]);
    }

    #[test]
    fn only_a_stable_stream_clears_the_record() {
        let backoff = &mut Backoff::default();
        assert_eq!(pauses_ms(backoff, Failure::BrokenSnapshot, 100), [200, 800]);
        assert_eq!(pauses_ms(backoff, Failure::UnusableSnapshot, 100), [400_000; 2]);
        assert_eq!(pauses_ms(backoff, Failure::NoLink, 0), [100]);
        assert_eq!(pauses_ms(backoff, Failure::UnusableCommand, 1), [60_000]);
        assert_eq!(pauses_ms(backoff, Failure::UnusableCommand, 100), [200]);
    }
}
