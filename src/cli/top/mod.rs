//! `slotcache top`: a live view of a running server.
//!
//! A thread asks for `INFO` at each interval and reconnects as needed, so the screen answers keys
//! even while the server does not. `history` turns the samples into rates, and `view` draws them,
//! with `charts` or a `listing` of keys below.

mod charts;
mod columns;
mod history;
mod link;
mod listing;
pub mod options;
mod sample;
mod style;
mod view;

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, SendError, Sender, TryRecvError, bounded, unbounded};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};

use self::history::History;
use self::link::Link;
use self::listing::{Listing, Query, Topic};
use self::sample::Sample;
use self::view::View;
use super::target::Target;

const KEY_WAIT: Duration = Duration::from_millis(50);

enum Update {
    Sample(Box<Result<Sample>>),
    Listing(Listing),
}

/// Runs until the user quits or `count` updates have been shown. Only the first sample must succeed.
pub fn run(
    target: Target,
    interval: Duration,
    count: Option<usize>,
    topic: Option<Topic>,
) -> Result<()> {
    let mut link = Link::new(target);
    let view = View::new(link.to_string(), History::new(link.sample()?), interval, topic);
    let ((sender, updates), (queries, asked)) = (bounded(1), unbounded());
    queries.send(view.query())?;
    thread::spawn(move || poll(link, interval, count.unwrap_or(usize::MAX), &asked, &sender));
    if !io::stdout().is_terminal() {
        return match print(view, &updates) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            printed => Ok(printed?),
        };
    }
    let shown = interact(&mut ratatui::try_init()?, view, &updates, &queries);
    ratatui::restore();
    Ok(shown?)
}

/// Answers the latest of the `queries` as it comes, and again before each sample.
fn poll(
    mut link: Link,
    interval: Duration,
    count: usize,
    queries: &Receiver<Option<Query>>,
    updates: &Sender<Update>,
) -> Result<(), SendError<Update>> {
    let mut query = None;
    for _ in 0..count {
        let (due, mut is_due) = (Instant::now() + interval, false);
        while !is_due {
            match queries.recv_deadline(due) {
                Ok(new) => query = queries.try_iter().last().unwrap_or(new),
                Err(_) => is_due = true,
            }
            if let Some(query) = query {
                updates.send(Update::Listing(link.list(query)))?;
            }
        }
        updates.send(Update::Sample(link.sample().into()))?;
    }
    Ok(())
}

fn print(mut view: View, updates: &Receiver<Update>) -> io::Result<()> {
    for update in updates {
        let is_sample = matches!(update, Update::Sample(_));
        apply(update, &mut view);
        if is_sample {
            writeln!(io::stdout(), "{}", view.print_out())?;
        }
    }
    Ok(())
}

fn apply(update: Update, view: &mut View) {
    match update {
        Update::Sample(sample) => view.update(*sample),
        Update::Listing(listing) => view.listing = Some(listing),
    }
}

fn interact(
    terminal: &mut DefaultTerminal,
    mut view: View,
    updates: &Receiver<Update>,
    queries: &Sender<Option<Query>>,
) -> io::Result<()> {
    let (mut has_changed, mut asked) = (true, view.query());
    loop {
        if has_changed {
            terminal.draw(|frame| view.draw(frame.area(), frame.buffer_mut()))?;
        }
        has_changed = event::poll(KEY_WAIT)?;
        if has_changed && let Some(key) = event::read()?.as_key_press_event() {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                KeyCode::Up | KeyCode::Char('k') => view.rows.select_previous(),
                KeyCode::Down | KeyCode::Char('j') => view.rows.select_next(),
                KeyCode::Home => view.rows.select_first(),
                KeyCode::End => view.rows.select_last(),
                KeyCode::Char('h') => view.toggle(Topic::Hotkeys),
                KeyCode::Char('b') => view.toggle(Topic::Bigkeys),
                KeyCode::Char('p') => view.toggle(Topic::Prefixes),
                _ => {}
            }
        }
        if std::mem::replace(&mut asked, view.query()) != asked && queries.send(asked).is_err() {
            return Ok(());
        }
        match updates.try_recv() {
            Ok(update) => {
                apply(update, &mut view);
                has_changed = true;
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
    }
}
