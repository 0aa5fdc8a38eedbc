use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::thread;

use crossbeam_channel::{Receiver, unbounded};
use shard::Atomicity;

use super::stream::StreamSettings;
use super::*;

const SELECT: &str = "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n";

fn log_to(file: File, policy: SyncPolicy) -> &'static Log {
    let stream = ReplicationStream::new(StreamSettings::default(), false);
    let log: &Log = Box::leak(Box::new(Log::over(stream, policy)));
    let mut aof = Appender::new(file, log.guard_for_aof());
    aof.set_listed(0);
    log.resume_aof(aof);
    log
}

fn log_with_file(policy: SyncPolicy) -> (&'static Log, File) {
    let file = tempfile::tempfile().unwrap();
    (log_to(file.try_clone().unwrap(), policy), file)
}

fn text_of(mut file: &File) -> String {
    file.rewind().unwrap();
    io::read_to_string(file).unwrap()
}

/// A changeset whose one effect is the command `word`.
fn writing(word: &str) -> Changeset {
    let mut changeset = Changeset::default();
    changeset.journal.is_on = true;
    changeset.journal.record(Atomicity::Atomic, 0, [word]);
    changeset
}

fn encoded(word: &str) -> String {
    format!("*1\r\n${}\r\n{word}\r\n", word.len())
}

struct Replies(Receiver<()>);

impl Replies {
    fn are_released(&self) -> bool {
        !self.0.is_empty()
    }
}

fn commit_with(log: &Log, ticket: Option<Ticket>, mut changeset: Changeset) -> Replies {
    let (sender, receiver) = unbounded();
    let release = move || _ = sender.send(());
    let changeset = changeset.seal(std::iter::empty());
    let audience = if changeset.has_written() { Audience::Writers } else { Audience::Readers };
    if log.commit(ticket, changeset, audience, release.clone()) == Withheld::Nothing {
        release();
    }
    Replies(receiver)
}

fn commit(log: &Log, changeset: Changeset) -> Replies {
    commit_with(log, log.take_ticket(), changeset)
}

#[test]
fn entries_reach_the_file_in_the_order_of_their_tickets() {
    let (log, file) = log_with_file(SyncPolicy::Everysec);
    let (first, second) = (log.take_ticket(), log.take_ticket());
    let later = commit_with(log, second, writing("b"));
    assert!(!log.write_aof());
    let earlier = commit_with(log, first, writing("a"));
    assert!(!earlier.are_released() && !later.are_released());
    assert!(log.write_aof());
    assert!(earlier.are_released() && later.are_released());
    assert_eq!(text_of(&file), [SELECT, &encoded("a"), &encoded("b")].concat());
    assert_eq!(log.figures().aof_bytes, Some(file.metadata().unwrap().len()));
}

#[test]
fn a_stalled_write_holds_only_those_who_wrote() {
    let (mut disk, pipe) = io::pipe().unwrap();
    let log = log_to(OwnedFd::from(pipe).into(), SyncPolicy::Everysec);
    let large = "v".repeat(4 << 20);
    let written = commit(log, writing(&large));
    let writer = thread::spawn(|| log.write_aof());
    disk.read_exact(&mut [0; SELECT.len()]).unwrap();

    assert!(commit(log, Changeset::default()).are_released());
    assert!(log.figures().aof_buffer_bytes >= large.len());
    assert!(!written.are_released());

    disk.read_exact(&mut encoded(&large).into_bytes()).unwrap();
    assert!(writer.join().unwrap() && written.are_released());
    assert!(log.figures().aof_buffer_bytes < large.len());
}

#[test]
fn with_always_even_a_read_waits_for_the_sync() {
    let (log, _) = log_with_file(SyncPolicy::Always);
    let (written, read) = (commit(log, writing("a")), commit(log, Changeset::default()));
    log.write_aof();
    assert!(!written.are_released() && !read.are_released());
    log.tend_aof(false);
    assert!(written.are_released() && read.are_released());
}

#[test]
fn a_switch_of_files_falls_between_two_entries() {
    let (log, old) = log_with_file(SyncPolicy::No);
    let (new, mut changeset) = (tempfile::tempfile().unwrap(), writing("a"));
    let switched = changeset.switch_aof(new.try_clone().unwrap(), true, log.guard_for_aof());
    let replies = [commit(log, changeset), commit(log, writing("b"))];
    log.flush_aof();
    assert!(switched.wait() && replies.iter().all(Replies::are_released));
    assert_eq!(text_of(&old), [SELECT, &encoded("a")].concat());
    assert_eq!(text_of(&new), [SELECT, &encoded("b")].concat());
}

#[test]
fn a_failed_write_is_acknowledged_kept_and_reported() {
    let log = log_to(File::create("/dev/full").unwrap(), SyncPolicy::Everysec);
    let written = commit(log, writing("a"));
    assert!(log.write_aof() && written.are_released());
    assert!(log.has_aof_failed() && log.aof_error().contains("No space left"));
    assert!(!log.write_aof());
    log.tend_aof(true);
    assert!(log.write_aof());
}

#[test]
fn nothing_after_a_close_is_written_or_acknowledged() {
    let (log, file) = log_with_file(SyncPolicy::Everysec);
    let before = commit(log, writing("a"));
    log.close_aof();
    let after = commit(log, writing("b"));
    log.flush_aof();
    assert!(before.are_released() && !after.are_released());
    assert_eq!(text_of(&file), [SELECT, &encoded("a")].concat());
}

#[test]
fn a_wait_for_the_local_copy_has_it_synced_under_any_policy() {
    let (log, _) = log_with_file(SyncPolicy::No);
    let (mut changeset, (sender, reports)) = (writing("a"), unbounded());
    let wanted = Copies { local: Some(1), replicas: 0 };
    changeset.await_copies(wanted, move |_, is_done| sender.send(is_done).is_ok());
    commit(log, changeset);
    log.write_aof();
    assert_eq!(reports.try_iter().last(), Some(false));
    log.tend_aof(false);
    assert_eq!(reports.try_iter().last(), Some(true));
}

#[test]
fn tickets_are_taken_only_while_a_guard_lives() {
    let (log, _) = log_with_file(SyncPolicy::No);
    let guard = log.guard_for_replicas();
    assert!(log.drop_aof_if(|_| true));
    assert_eq!(log.take_ticket(), Some(0));
    drop(guard);
    assert_eq!(log.take_ticket(), None);
}
