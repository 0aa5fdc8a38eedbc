//! What the traced server held, as far as that can be told, and so what each event asks of another.
//!
//! A trace shows no replies. A read says neither how large its value is nor whether it hit, yet a
//! cache that misses it must write something. So each key's last known size, TTL and contents are
//! kept. And a capture has the application's writes after its own misses, which a cache that hits
//! would never be sent: those are folded into their reads.

use ahash::HashMap;
use shard::Removal;

use super::contents::{Contents, is_opaque};
use super::families::{BLIND_SPREAD, Families};
use super::merge::Timed;
use super::sample::fingerprint;
use super::{Assumptions, DEFAULT_VALUE_BYTES, Guesses};
use crate::peer::member_count;
use crate::request::{Command, value_bytes};
use crate::{Chunk, Novelty, Op, Payload, Request};

/// A server evicts only keys that have been idle for many times as long as a write takes to follow
/// a miss. A write that follows a read of any other key is a coincidence.
const IDLE_PER_FILL_TIME: u64 = 20;
/// More values than this in one go are no coincidence either.
const FEW_VALUES: usize = 3;
/// No policy makes much of any further use in one go.
const MAX_FILL_WRITES: usize = 16;
/// A read that a whole new value follows as soon as this needs no fill of its own.
const AT_ONCE_MS: u64 = 50;
const FILLS_PER_COINCIDENCE: u64 = 50;

#[derive(Clone, Copy, Default)]
struct Facts {
    value_bytes: Option<u32>,
    /// Zero is no TTL.
    ttl_ms: u64,
    /// The key is gone from this time on.
    end_ms: u64,
    used_ms: u64,
    family: u16,
    /// How many flushes it has been told of.
    flushes: u16,
    /// Whether `end_ms` is sure, and no part of what the caches hold for the key is a guess.
    is_certain: bool,
    /// `ttl_ms` is only what was left of the TTL in a snapshot.
    is_ttl_partial: bool,
    has_contents: bool,
    is_guessed: bool,
    is_shown: bool,
}

/// Times are since the start of the replay.
pub struct Origin {
    assumptions: Assumptions,
    start_ms: u64,
    /// By fingerprint.
    facts: HashMap<u64, Facts>,
    max_keys: usize,
    families: Families,
    contents: Contents,
    flushes: u16,
    fills: u64,
    fills_after_eviction: u64,
    /// Whether the server had no keys at the start but those that have been loaded.
    pub knows_all_keys: bool,
    pub guesses: Guesses,
}

impl Origin {
    pub fn new(assumptions: Assumptions, start_ms: u64, max_bytes: u64) -> Self {
        Self {
            assumptions,
            start_ms,
            facts: HashMap::default(),
            max_keys: max_bytes as usize / (2 * size_of::<(u64, Facts)>()),
            families: Families::default(),
            contents: Contents::new(start_ms),
            flushes: 0,
            fills: 0,
            fills_after_eviction: 0,
            knows_all_keys: false,
            guesses: Guesses::default(),
        }
    }

    pub fn contents_bytes(&self) -> u64 {
        self.contents.used_memory()
    }

    /// Takes note of a key of a snapshot, and drops its contents if they do not matter.
    pub fn load(&mut self, key: &[u8], request: &mut Request) {
        let fingerprint = fingerprint(request.db, key);
        let mut facts = self.recall(key, fingerprint).0;
        self.store(key, fingerprint, &mut facts, request);
        (facts.is_certain, facts.is_ttl_partial) = (self.knows_all_keys, request.ttl_ms > 0);
        self.families.add_size(facts.family, fingerprint, request.value_bytes);
        let longest = &mut self.families.get(facts.family).longest_ttl_left_ms;
        *longest = request.ttl_ms.max(*longest);
        self.facts.insert(fingerprint, facts);
    }

    /// Learns what values are like from an event that is still some way off.
    #[inline]
    pub fn foresee(&mut self, key: &[u8], Timed { event, fingerprint, .. }: &Timed) {
        let ttl_ms = event.ttl_ms.filter(|&ms| ms > 0);
        if event.value_bytes.is_some() || ttl_ms.is_some() {
            let family = self.families.number_of(key);
            if let Some(bytes) = event.value_bytes {
                self.families.add_size(family, *fingerprint, bytes);
            }
            if let Some(ttl_ms) = ttl_ms {
                self.families.get(family).add_ttl(*fingerprint, ttl_ms);
            }
        }
    }

    /// Adds the request for a read to `out`, given the changes that may be its `fill`. Returns
    /// whether they are, in which case they are part of that request.
    #[inline]
    pub fn read(
        &mut self,
        key: &[u8],
        read: &Timed,
        fill: &[&Timed],
        out: &mut Chunk<Request>,
    ) -> bool {
        let Timed { ref event, fingerprint, time_ms: now, stands_for } = *read;
        let (mut facts, is_new) = self.recall(key, fingerprint);
        let (was_certain, was_present) = (facts.is_certain, facts.end_ms > now);
        let mut op = if self.assumptions.fills { Op::Fetch } else { Op::Read };
        let mut is_filled = false;
        if event.is_captured && op == Op::Fetch {
            is_filled = self.is_fill(key, read, &facts, fill);
            let is_refilled = self.families.get(facts.family).is_refilled();
            let is_replaced = fill
                .first()
                .is_some_and(|next| next.event.op == Op::Write && next.time_ms <= now + AT_ONCE_MS);
            if is_filled {
                self.fills += 1;
                self.fills_after_eviction += u64::from(was_present);
                self.fill(key, read, &mut facts, fill);
            } else if is_replaced || (was_certain && !(was_present && is_refilled)) {
                op = Op::Read;
            }
        } else {
            let next = fill.first().map(|write| &write.event).filter(|_| !facts.is_shown);
            facts.value_bytes =
                event.value_bytes.or(facts.value_bytes).or(next.and_then(|it| it.value_bytes));
            if let Some(ttl_ms) = event.ttl_ms.or(next.and_then(|it| it.ttl_ms)) {
                (facts.ttl_ms, facts.is_ttl_partial) = (ttl_ms, false);
            }
        }

        let mut request = Request { stands_for, ..Request::new(op, event.db, now) };
        let is_unheard_of = was_certain && !facts.is_shown;
        self.guesses.unheard_of_reads += u64::from(is_unheard_of);
        if !is_unheard_of {
            self.describe(key, read, &mut facts, &mut request);
        }
        request.extra_writes = self.families.get(facts.family).extra_writes;
        if is_filled && facts.ttl_ms > 0 {
            request.ttl_ms = facts.end_ms.saturating_sub(now).max(1);
        }
        if is_new {
            let was_there = event.is_captured && fill.is_empty() && !was_certain;
            let could_last = request.ttl_ms == 0 || request.ttl_ms > now;
            let may_be_evicted = is_filled && could_last && self.has_evicted();
            request.novelty =
                if was_there || may_be_evicted { Novelty::Older } else { Novelty::New };
        }
        // A cache may hold what was guessed about the key, and must now be put right.
        let correction = (is_filled && !was_certain && !is_new).then(|| Request {
            op: Op::Write,
            extra_writes: 0,
            ..request.clone()
        });
        for request in [Some(request), correction].into_iter().flatten() {
            emit(out, key, request);
        }
        self.guesses.reads += 1;
        self.facts.insert(fingerprint, Facts { used_ms: now, ..facts });
        is_filled
    }

    /// Adds the request for any other event to `out`.
    pub fn change(&mut self, key: &[u8], change: &Timed, out: &mut Chunk<Request>) {
        let mut facts = self.recall(key, change.fingerprint).0;
        if change.event.op == Op::Run && facts.is_guessed && facts.value_bytes.is_none() {
            // The caches hold a made-up string, on which the command could fail.
            emit(out, key, Request::new(Op::Delete, change.event.db, change.time_ms));
        }
        let request = self.apply(key, change, change.time_ms, &mut facts);
        self.facts.insert(change.fingerprint, Facts { used_ms: change.time_ms, ..facts });
        if let Some(command) = request.command_across_keys() {
            self.follow_other_keys(command, change);
        }
        emit(out, key, request);
    }

    /// To be called between chunks. It keeps the memory in bounds.
    pub fn tidy(&mut self, now: u64) {
        self.contents.tidy(self.start_ms + now);
        if self.facts.len() > self.max_keys {
            let total: u128 = self.facts.values().map(|facts| u128::from(facts.used_ms)).sum();
            let mean = (total / self.facts.len() as u128) as u64;
            self.facts.retain(|_, facts| facts.used_ms > mean);
            (self.knows_all_keys, self.guesses.has_forgotten_keys) = (false, true);
        }
    }

    /// What is known of a key, and whether this is the first that is heard of it.
    #[inline]
    fn recall(&mut self, key: &[u8], fingerprint: u64) -> (Facts, bool) {
        let flushes = self.flushes;
        match self.facts.get(&fingerprint) {
            Some(&facts) if facts.flushes == flushes => (facts, false),
            Some(&facts) => (Facts { flushes, end_ms: 0, is_certain: false, ..facts }, false),
            None => {
                self.guesses.keys += 1;
                let (family, ttl_ms) = (self.families.number_of(key), self.assumptions.ttl_ms);
                let is_certain = self.knows_all_keys;
                (Facts { family, ttl_ms, flushes, is_certain, ..Facts::default() }, true)
            }
        }
    }

    /// Whether the captured server was short of memory, so that a larger one might have had keys
    /// which it lacked. A few fills look like that by coincidence.
    fn has_evicted(&self) -> bool {
        self.fills_after_eviction > self.fills / FILLS_PER_COINCIDENCE
    }

    /// Whether the captured server missed `read`, and was sent `fill` because of that.
    fn is_fill(&mut self, key: &[u8], read: &Timed, facts: &Facts, fill: &[&Timed]) -> bool {
        let family = self.families.get(facts.family);
        if facts.end_ms <= read.time_ms {
            if facts.is_certain {
                family.after_absent.count(!fill.is_empty());
            }
            return !fill.is_empty();
        }
        family.after_present.count(!fill.is_empty());
        let Some(first) = fill.first().filter(|_| !family.is_rewritten()) else { return false };
        let fill_time_ms = first.time_ms - read.time_ms + 1;
        let was_idle = read.time_ms - facts.used_ms >= IDLE_PER_FILL_TIME * fill_time_ms;
        if fill.iter().any(|change| matches!(change.event.op, Op::Write | Op::Add | Op::Delete)) {
            return was_idle;
        }
        // Commands add to what is there, so they are a fill only if they write about as much.
        let commands = fill.iter().filter_map(|change| change.event.payload.command());
        let values: usize = commands.filter(|it| it.may_grow()).map(|it| it.args().len() - 2).sum();
        let mut keys = self.contents.keys(read.event.db, self.start_ms + read.time_ms);
        let members = keys.peek(key).and_then(|entry| member_count(entry.value));
        members.is_some_and(|members| 4 * values >= 3 * members)
            && (was_idle || values > FEW_VALUES)
    }

    fn fill(&mut self, key: &[u8], read: &Timed, facts: &mut Facts, fill: &[&Timed]) {
        self.remove(key, read, read.time_ms, facts);
        for change in fill {
            self.apply(key, change, read.time_ms, facts);
        }
        let writes = fill.iter().filter(|change| change.event.op != Op::Delete).count();
        self.families.get(facts.family).extra_writes = (writes.clamp(1, MAX_FILL_WRITES) - 1) as u8;
        if let Some(bytes) = facts.value_bytes.filter(|_| facts.has_contents) {
            self.families.add_size(facts.family, read.fingerprint, bytes);
        }
    }

    /// Gives `request` the value and the TTL that the application would write for the key.
    #[inline]
    fn describe(&mut self, key: &[u8], timed: &Timed, facts: &mut Facts, request: &mut Request) {
        let Timed { ref event, fingerprint, time_ms, .. } = *timed;
        request.ttl_ms = match facts.is_ttl_partial {
            true => self.families.get(facts.family).guess_ttl(fingerprint, facts.ttl_ms),
            false => facts.ttl_ms,
        };
        if facts.has_contents && request.op == Op::Fetch {
            request.payload =
                self.contents.copy(event.db, key, fingerprint, self.start_ms + time_ms);
        }
        facts.is_shown |= facts.value_bytes.is_some();
        if let Some(bytes) = facts.value_bytes.or(self.assumptions.value_bytes) {
            request.value_bytes = bytes;
            facts.is_guessed |= facts.value_bytes.is_none();
            return;
        }
        let guess = self.families.guess_size(facts.family, fingerprint);
        let default = (DEFAULT_VALUE_BYTES, if event.is_captured { BLIND_SPREAD } else { 1.0 });
        (request.value_bytes, request.spread) = guess.unwrap_or(default);
        self.guesses.guessed_reads += u64::from(request.op.is_read());
        if !std::mem::replace(&mut facts.is_guessed, true) {
            self.guesses.guessed_keys += 1;
            self.guesses.default_keys += u64::from(guess.is_none());
            self.guesses.spread_keys += u64::from(request.spread > 1.05);
        }
    }

    /// Makes a change at the time `now`, which for a fill is that of its read, and returns its request.
    fn apply(&mut self, key: &[u8], change: &Timed, now: u64, facts: &mut Facts) -> Request {
        let Timed { ref event, fingerprint, time_ms, .. } = *change;
        let mut request = Request::new(event.op, event.db, now);
        let is_present = facts.end_ms > now;
        let with_wait = |ttl_ms| if ttl_ms == 0 { 0 } else { ttl_ms + time_ms - now };
        match event.op {
            Op::Write | Op::Add => {
                match event.value_bytes {
                    Some(bytes) => request.value_bytes = bytes,
                    None => self.describe(key, change, facts, &mut request),
                }
                let ttl_ms = event.ttl_ms.unwrap_or(facts.ttl_ms);
                (request.ttl_ms, request.payload) = (with_wait(ttl_ms), event.payload.clone());
                if event.op == Op::Write || !is_present {
                    let value_bytes = event.value_bytes.or(facts.value_bytes);
                    self.store(key, fingerprint, facts, &mut request);
                    (facts.value_bytes, facts.ttl_ms) = (value_bytes, ttl_ms);
                }
            }
            Op::Delete => self.remove(key, change, now, facts),
            Op::Expire => {
                (facts.ttl_ms, facts.is_ttl_partial) =
                    (event.ttl_ms.unwrap_or(facts.ttl_ms), false);
                request.ttl_ms = with_wait(facts.ttl_ms);
                if is_present {
                    facts.end_ms = end_of(&request);
                }
                if facts.has_contents {
                    self.contents.change(key, &request, self.start_ms + now);
                }
            }
            Op::Run => {
                request.payload = event.payload.clone();
                self.run(key, &request, facts);
                request.value_bytes = facts.value_bytes.unwrap_or(0);
            }
            Op::Fetch | Op::Read | Op::Load => unreachable!("a trace has no such change"),
        }
        request
    }

    fn store(&mut self, key: &[u8], fingerprint: u64, facts: &mut Facts, request: &mut Request) {
        let matters = |value| self.assumptions.keeps_strings || !is_opaque(value);
        if !matches!(&request.payload, Payload::Value(value) if matters(value)) {
            request.payload = Payload::None;
        }
        let had_contents = facts.has_contents;
        *facts = Facts {
            value_bytes: Some(request.value_bytes),
            ttl_ms: request.ttl_ms,
            end_ms: end_of(request),
            is_certain: true,
            is_ttl_partial: false,
            has_contents: !matches!(request.payload, Payload::None),
            is_shown: true,
            ..*facts
        };
        if facts.has_contents || had_contents {
            let op = if facts.has_contents { Op::Write } else { Op::Delete };
            let now_ms = self.start_ms + request.time_ms;
            self.contents.change(key, &Request { op, history: None, ..request.clone() }, now_ms);
            self.contents.forget_copy(fingerprint);
        }
    }

    fn remove(&mut self, key: &[u8], timed: &Timed, now: u64, facts: &mut Facts) {
        (facts.end_ms, facts.is_certain) = (0, true);
        if std::mem::take(&mut facts.has_contents) {
            let now_ms = self.start_ms + now;
            self.contents.keys(timed.event.db, now_ms).remove(key, Removal::Del);
            self.contents.forget_copy(timed.fingerprint);
        }
    }

    /// Runs a command on the contents, and learns from them what has become of its first key.
    fn run(&mut self, key: &[u8], request: &Request, facts: &mut Facts) {
        let Request { db, time_ms: now, .. } = *request;
        let command = request.payload.command().expect("a request to run has a command");
        for other in command.keys().filter(|&other| other != key) {
            let mut its = self.recall(other, fingerprint(db, other)).0;
            self.make_up_contents(db, other, now, &mut its);
            self.facts.insert(fingerprint(db, other), its);
        }
        let is_partial = !facts.is_certain && !facts.is_shown;
        self.make_up_contents(db, key, now, facts);
        self.contents.change(key, request, self.start_ms + now);
        self.learn(db, key, now, facts);
        self.guesses.partial_keys += u64::from(is_partial && facts.has_contents);
    }

    fn follow_other_keys(&mut self, command: &Command, change: &Timed) {
        let db = change.event.db;
        for key in command.keys() {
            let mut facts = self.recall(key, fingerprint(db, key)).0;
            self.learn(db, key, change.time_ms, &mut facts);
            self.facts.insert(fingerprint(db, key), facts);
        }
        if command.keys().next().is_none() {
            (self.flushes, self.knows_all_keys) = (self.flushes.wrapping_add(1), false);
        }
    }

    /// A command can work only on a string that is there.
    fn make_up_contents(&mut self, db: u16, key: &[u8], now: u64, facts: &mut Facts) {
        if let Some(value_bytes) =
            facts.value_bytes.filter(|_| !facts.has_contents && facts.end_ms > now)
        {
            let ttl_ms = if facts.end_ms == u64::MAX { 0 } else { facts.end_ms - now };
            let write = Request { value_bytes, ttl_ms, ..Request::new(Op::Write, db, now) };
            self.contents.change(key, &write, self.start_ms + now);
            facts.has_contents = true;
        }
    }

    fn learn(&mut self, db: u16, key: &[u8], now: u64, facts: &mut Facts) {
        let mut keys = self.contents.keys(db, self.start_ms + now);
        let entry = keys.peek(key);
        (facts.is_certain, facts.has_contents) = (true, entry.is_some());
        let Some(entry) = entry else { return facts.end_ms = 0 };
        let end_ms = entry.deadline.map_or(u64::MAX, |deadline| deadline - self.start_ms);
        if std::mem::replace(&mut facts.end_ms, end_ms) != end_ms {
            facts.ttl_ms = entry.deadline.map_or(0, |_| (end_ms - now).max(1));
            facts.is_ttl_partial = false;
        }
        (facts.value_bytes, facts.is_shown) = (Some(value_bytes(entry.value)), true);
    }
}

fn end_of(request: &Request) -> u64 {
    if request.ttl_ms == 0 { u64::MAX } else { request.time_ms + request.ttl_ms }
}

#[inline]
fn emit(out: &mut Chunk<Request>, key: &[u8], request: Request) {
    // A read's large value is shared with the contents, and takes no more memory for being here.
    let bytes = if request.op.is_read() { 0 } else { request.payload.bytes() };
    out.push(key, request, bytes);
}
