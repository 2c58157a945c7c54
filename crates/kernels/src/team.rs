//! Threads that help the caller with work of some microseconds.
//!
//! The caller never waits for a helper that has not begun, and works alone for a while once they
//! hold it up or stay away. So on a busy machine a team is about as fast as one thread. A general pool has the
//! caller wait for every task, and wakes a thread for each, which costs more than such work does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// A thread stays awake this long, for the next work or for the end of this one.
const VIGIL: Duration = Duration::from_micros(150);
/// A longer wait, beyond the caller's own share, means that a helper has lost its core.
const HOLD_UP: Duration = Duration::from_micros(500);
const LEAST_CREDIT: Duration = Duration::from_millis(1);
const MOST_CREDIT: Duration = Duration::from_millis(5);
/// Once its credit is used up, the caller works alone for this long. That doubles while the helpers keep failing within `PROBATION`.
const SHORTEST_SOLO: Duration = Duration::from_millis(16);
const PROBATION: Duration = Duration::from_millis(60);
const LONGEST_SOLO: Duration = Duration::from_secs(1);

type Work<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Shared {
    /// With the thread that waits for it.
    work: Mutex<Option<(Work<'static>, Thread)>>,
    /// A helper may call the work only with a ticket, and then counts itself as finished.
    tickets: AtomicUsize,
    finished: AtomicUsize,
    has_panicked: AtomicBool,
    is_closed: AtomicBool,
}

pub(crate) struct Team {
    shared: Arc<Shared>,
    helpers: Vec<Thread>,
    /// Whoever holds it leads the team.
    lead: Mutex<Lead>,
}

struct Lead {
    solo_until: Instant,
    solo: Duration,
    /// One hold-up among many turns is chance, so the time that they have cost is set against the time that was saved.
    credit: Duration,
}

impl Lead {
    /// `worked` is the caller's own share of a turn, and `waited` the rest.
    fn account(&mut self, worked: Duration, waited: Duration, was_helped: bool, now: Instant) {
        let cost = match was_helped {
            false => worked,
            true if waited > HOLD_UP + worked => waited,
            true => return self.credit = (self.credit + worked / 4).min(MOST_CREDIT),
        };
        self.credit = self.credit.checked_sub(cost).unwrap_or_else(|| {
            self.solo = match now < self.solo_until + PROBATION {
                true => (2 * self.solo).clamp(SHORTEST_SOLO, LONGEST_SOLO),
                false => SHORTEST_SOLO,
            };
            self.solo_until = now + self.solo;
            LEAST_CREDIT
        });
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl std::fmt::Debug for Team {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Team({})", self.threads())
    }
}

impl Team {
    pub fn new(helpers: usize) -> std::io::Result<Self> {
        let lead = Lead {
            solo_until: Instant::now(),
            solo: Duration::ZERO,
            credit: MOST_CREDIT,
        };
        let mut team = Self {
            shared: Arc::default(),
            helpers: Vec::new(),
            lead: Mutex::new(lead),
        };
        for _ in 0..helpers {
            let shared = team.shared.clone();
            team.helpers.push(
                thread::Builder::new()
                    .spawn(move || shared.help())?
                    .thread()
                    .clone(),
            );
        }
        Ok(team)
    }

    pub fn threads(&self) -> usize {
        self.helpers.len() + 1
    }

    /// Whether a caller would now work alone.
    pub fn is_resting(&self) -> bool {
        !self
            .lead
            .try_lock()
            .is_ok_and(|lead| Instant::now() >= lead.solo_until)
    }

    /// Calls `own`, while up to `helpers` other threads call `work`.
    pub fn run(&self, helpers: usize, work: Work, own: impl FnOnce()) {
        let start = Instant::now();
        let Some(mut lead) = self
            .lead
            .try_lock()
            .ok()
            .filter(|lead| start >= lead.solo_until)
        else {
            return own();
        };
        let turn = Turn {
            shared: &self.shared,
            tickets: helpers.min(self.helpers.len()),
        };
        #[expect(
            unsafe_code,
            reason = "a scope would wait for helpers that have not begun, and so for a busy core"
        )]
        // SAFETY: only the holder of a ticket reads this, and `turn` is dropped before `work` can
        // end, also in a panic. That takes back the tickets that are left, and waits for the others.
        let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        *locked(&self.shared.work) = Some((work, thread::current()));
        self.shared.tickets.store(turn.tickets, SeqCst);
        self.helpers[..turn.tickets].iter().for_each(Thread::unpark);
        own();
        let worked = start.elapsed();
        let was_helped = self.shared.tickets.load(SeqCst) < turn.tickets;
        drop(turn);
        assert!(
            !self.shared.has_panicked.swap(false, SeqCst),
            "a helper has panicked"
        );

        let now = Instant::now();
        lead.account(worked, now - start - worked, was_helped, now);
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        self.helpers.iter().for_each(Thread::unpark);
    }
}

/// The time in which helpers may hold the work.
struct Turn<'a> {
    shared: &'a Shared,
    tickets: usize,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let taken = self.tickets - self.shared.tickets.swap(0, SeqCst);
        let start = Instant::now();
        while self.shared.finished.load(SeqCst) < taken {
            if start.elapsed() < VIGIL {
                std::hint::spin_loop()
            } else {
                thread::park()
            }
        }
        self.shared.finished.store(0, SeqCst);
        *locked(&self.shared.work) = None;
    }
}

impl Shared {
    fn help(&self) {
        let mut last = Instant::now();
        while !self.is_closed.load(SeqCst) {
            if self
                .tickets
                .fetch_update(SeqCst, SeqCst, |tickets| tickets.checked_sub(1))
                .is_ok()
            {
                let Some((work, caller)) = locked(&self.work).clone() else {
                    continue;
                };
                if catch_unwind(AssertUnwindSafe(work)).is_err() {
                    self.has_panicked.store(true, SeqCst);
                }
                self.finished.fetch_add(1, SeqCst);
                caller.unpark();
                last = Instant::now();
            } else if last.elapsed() < VIGIL {
                // The caller, or an environment, may be waiting for this core.
                thread::yield_now();
            } else {
                thread::park();
                last = Instant::now();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cpu;

    #[test]
    fn helpers_that_stay_away_are_left_out_for_longer_each_time() {
        let team = Team::new(0).unwrap();
        let mut lead = locked(&team.lead);
        let start = lead.solo_until;
        lead.account(MOST_CREDIT / 2, Duration::ZERO, false, start);
        assert_eq!(lead.solo_until, start);
        for (pause, factor) in [(0, 1), (0, 2), (0, 4), (2, 1)] {
            let now = lead.solo_until + pause * PROBATION;
            lead.account(MOST_CREDIT, Duration::ZERO, false, now);
            assert_eq!(lead.solo_until - now, factor * SHORTEST_SOLO);
        }
    }

    #[test]
    fn every_part_is_done_once_whoever_calls() {
        let cpu = Cpu::new().with_threads(3).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let mut counts = [0; 7];
                    (0..5000).for_each(|_| cpu.each(counts.iter_mut(), |_, count| *count += 1));
                    assert_eq!(counts, [5000; 7]);
                });
            }
        });
    }

    #[test]
    fn a_panic_in_any_part_reaches_the_caller() {
        let cpu = Cpu::new().with_threads(2).unwrap();
        for failing in (0..2).cycle().take(20) {
            let work = || cpu.each(0..2, |_, part| assert_ne!(part, failing));
            assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err());
        }
    }
}
