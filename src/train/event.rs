//! What a run tells its caller, and how the caller stops it.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Choice, Epoch};
use crate::config::Config;
use crate::data::Report;
use crate::error::Interrupted;

/// Steps are reported no more often than this, since each report makes two threads wait for each other.
const BETWEEN_STEPS: Duration = Duration::from_millis(10);

/// Receives events, on the thread that started the run. `Break` stops the run with an [`Interrupted`] error, after a
/// checkpoint if it keeps them.
pub type Observer<'a> = &'a mut dyn FnMut(Event) -> ControlFlow<()>;

/// Something that happened in a run.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The run is about to start, or to go on.
    Started {
        /// What was read.
        data: Box<Report>,
        /// The settings.
        config: Box<Config>,
        /// The device, and why it was chosen.
        device: String,
        /// The estimate of the main memory needed, in bytes.
        memory: u64,
    },
    /// Training starts again on train plus validation.
    Refitting {
        /// The epochs that it will take.
        epochs: usize,
    },
    /// Steps were taken. It comes at most every 10 ms within an epoch.
    Stepped {
        /// The steps so far.
        done: usize,
        /// The steps after which training ends, unless validation improves again.
        expected: usize,
    },
    /// An epoch ended.
    Epoch(Epoch),
    /// Validation users are being ranked, to fit a blend and to judge it.
    Blending {
        /// The lists so far.
        done: usize,
        /// All lists.
        lists: usize,
    },
    /// The run has settled on its score.
    Blended(Box<Choice>),
    /// Users are being ranked for the test score.
    Testing {
        /// The users so far.
        done: usize,
        /// All users with a test pair.
        users: usize,
    },
}

/// The working thread's line to the observer.
pub(super) struct Reporter {
    events: Sender<Event>,
    answers: Receiver<ControlFlow<()>>,
    stops: Cell<bool>,
    /// When the last event was sent, if it was of a step.
    stepped: Cell<Option<Instant>>,
}

impl Reporter {
    /// Runs `work` in `pool`, while this thread shows its events to `observer`.
    pub fn relay<T: Send>(pool: &rayon::ThreadPool, observer: Observer<'_>, work: impl FnOnce(&Self) -> T + Send) -> T {
        let ((events, inbox), (outbox, answers), mut result) = (channel(), channel(), None);
        let reporter = Self { events, answers, stops: Cell::new(false), stepped: Cell::new(None) };
        pool.in_place_scope(|scope| {
            let result = &mut result;
            scope.spawn(move |_| *result = Some(work(&reporter)));
            // The closure owns the answers' end, so an observer that panics stops the work too.
            inbox.into_iter().for_each(move |event| _ = outbox.send(observer(event)));
        });
        result.expect("the scope waits for the work")
    }

    /// Whether the observer has ever asked to stop.
    pub fn stops(&self) -> bool {
        self.stops.get()
    }

    /// Waits until the observer has seen the event.
    pub fn tell(&self, event: Event) {
        let answer = self.events.send(event).ok().and_then(|()| self.answers.recv().ok());
        self.stops.set(self.stops() || answer.is_none_or(|answer| answer.is_break()));
        self.stepped.set(None);
    }

    /// The same, failing if the run is to stop.
    pub fn ask(&self, event: Event) -> Result<()> {
        self.tell(event);
        ensure!(!self.stops(), Interrupted);
        Ok(())
    }

    /// Reports steps if it is time to, and says whether to take more.
    pub fn stepped(&self, done: usize, expected: usize) -> bool {
        let now = Instant::now();
        if self.stepped.get().is_none_or(|last| now - last >= BETWEEN_STEPS) {
            self.tell(Event::Stepped { done, expected });
            self.stepped.set(Some(now));
        }
        !self.stops()
    }
}
