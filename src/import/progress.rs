//! Telling the operator how it goes, on standard error, and hearing when they want it to stop.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// How often the status is written where it cannot be redrawn.
const LOG_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Progress(Rc<Shared>);

struct Shared {
    /// Hidden unless standard error is a terminal.
    line: ProgressBar,
    logged: Cell<Instant>,
    signals: RefCell<Signals>,
    signal_count: Cell<usize>,
    /// How many signals ask for an orderly end. One more calls the import off.
    orderly_signals: usize,
}

impl Progress {
    pub fn new(follows: bool) -> io::Result<Self> {
        let style = ProgressStyle::with_template("{elapsed_precise} {wide_msg}");
        let line = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        Ok(Self(Rc::new(Shared {
            line: line.with_finish(ProgressFinish::AndClear),
            logged: Cell::new(Instant::now()),
            signals: Signals::new([SIGINT, SIGTERM])?.into(),
            signal_count: Cell::new(0),
            orderly_signals: follows.into(),
        })))
    }

    /// Shows what is going on. It fails if the import is called off, so long work calls it often.
    pub fn show(&self, status: impl FnOnce() -> String) -> anyhow::Result<()> {
        let Shared { line, logged, signals, signal_count, orderly_signals } = &*self.0;
        signal_count.update(|count| count + signals.borrow_mut().pending().count());
        anyhow::ensure!(signal_count.get() <= *orderly_signals, "called off by a signal");
        if !line.is_hidden() {
            line.set_message(status());
        } else if logged.get().elapsed() >= LOG_PERIOD {
            logged.set(Instant::now());
            self.say(status());
        }
        Ok(())
    }

    pub fn is_asked_to_stop(&self) -> bool {
        self.0.signal_count.get() > 0
    }

    /// Writes a line that stays.
    pub fn say(&self, news: impl Display) {
        self.make_way(|| _ = writeln!(io::stderr(), "{news}"));
    }

    pub fn make_way(&self, write: impl FnOnce()) {
        self.0.line.suspend(write);
    }
}
