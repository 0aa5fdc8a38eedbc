//! `slotcache top`: a live view of a running server.
//!
//! A thread asks for `INFO` at each interval and reconnects as needed, so the screen answers keys
//! even while the server does not. `history` turns the samples into rates, and `view` draws them.

mod history;
mod link;
pub mod options;
mod sample;
mod view;

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, TryRecvError, bounded};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};

use self::history::History;
use self::link::Link;
pub use self::link::Target;
use self::sample::Sample;
use self::view::View;

const KEY_WAIT: Duration = Duration::from_millis(50);

/// Runs until the user quits or `count` updates have been shown. Only the first sample must succeed.
pub fn run(target: Target, interval: Duration, count: Option<usize>) -> Result<()> {
    let mut link = Link::new(target);
    let view = View::new(link.to_string(), History::new(link.sample()?), interval);
    let (sender, samples) = bounded(1);
    thread::spawn(move || {
        for _ in 0..count.unwrap_or(usize::MAX) {
            thread::sleep(interval);
            if sender.send(link.sample()).is_err() {
                return;
            }
        }
    });
    if !io::stdout().is_terminal() {
        return match print(view, &samples) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            printed => Ok(printed?),
        };
    }
    let shown = interact(&mut ratatui::try_init()?, view, &samples);
    ratatui::restore();
    Ok(shown?)
}

fn print(mut view: View, samples: &Receiver<Result<Sample>>) -> io::Result<()> {
    samples.iter().try_for_each(|sample| {
        view.update(sample);
        writeln!(io::stdout(), "{}", view.print_out())
    })
}

fn interact(
    terminal: &mut DefaultTerminal,
    mut view: View,
    samples: &Receiver<Result<Sample>>,
) -> io::Result<()> {
    let mut has_changed = true;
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
                _ => {}
            }
        }
        match samples.try_recv() {
            Ok(sample) => {
                view.update(sample);
                has_changed = true;
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
    }
}
