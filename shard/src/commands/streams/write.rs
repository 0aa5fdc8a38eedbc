//! Adding and removing entries.

use proto::{Args, Reply};

use super::ids::{self, Wanted};
use super::limit;
use super::references::References;
use crate::command::{Error, Result};
use crate::commands::parse::{Options, Word, integer};
use crate::keyspace::digits;
use crate::types::stream::{Id, Log, Stream, Threshold, Trim, Words};
use crate::{Draft, Keyspace, Role};

const MAX_ENTRY_BYTES: usize = 1 << 30;
/// Unless told otherwise, an approximate trim drops this many full nodes at most.
const DEFAULT_TRIMMED_NODES: usize = 100;

pub fn xadd(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, now) = (&args[1], keys.now());
    let node_limits = keys.settings().stream_node;
    let (mut trimming, mut may_create, mut at) = (Trimming::new(keys), true, 2);
    let mut is_idempotent = false;
    let wanted = loop {
        match args.get(at) {
            None | Some(b"*") => break Wanted::Any,
            Some(_) if let Some(next) = trimming.read(args, at)? => at = next,
            Some(word) if word.eq_ignore_ascii_case(b"nomkstream") => {
                may_create = false;
                at += 1;
            }
            Some(word)
                if trimming.is_replayed
                    && let Some(len) = idempotence_words(word) =>
            {
                is_idempotent = true;
                at += len;
            }
            Some(id) => break Wanted::parse(id)?,
        }
    };
    // Redis spells out the id of an entry that it added, and passes a repeat on as it was sent.
    if is_idempotent && wanted == Wanted::Any {
        out.null();
        return Ok(());
    }
    let references = trimming.references;
    let trim = trimming.finish(node_limits.entries)?;
    let words = args.iter_from(at + 1);
    if words.len() == 0 || words.len() % 2 == 1 {
        return Err(Error::arity("xadd"));
    }
    if wanted == Wanted::Exact(Id::MIN) {
        return Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"));
    }
    let fields = Words { bytes: words.clone().map(<[u8]>::len).sum(), words };
    if fields.stored_bytes() > MAX_ENTRY_BYTES {
        return Err(Error::fixed("ERR Elements are too large to be stored"));
    }
    keys.admit_growth(key, fields.stored_bytes() + size_of::<Stream>())?;
    let added = keys.edit(key, |draft: &mut Draft<Stream>| {
        if !may_create && !draft.existed() {
            out.null();
            return Ok(None);
        }
        let log = &mut draft.stream_or_new().log;
        let id = wanted.after(log.last_id, now)?;
        log.append(id, &fields, node_limits);
        draft.changed("xadd");
        id.reply(out);
        Ok(Some((id, trim.and_then(|trim| apply(trim, references, draft)))))
    })?;
    if let Some((id, trimmed)) =
        added.filter(|_| keys.is_recording() && references == References::Kept)
    {
        id.spell(|id| match trimmed {
            Some(Trimmed { left, .. }) => {
                let left = digits(left);
                let fields = args.iter_from(at + 1);
                keys.record_list(&[b"XADD", key, b"MAXLEN", b"=", &left, id], fields);
            }
            None => keys.record_list(&[b"XADD", key, id], args.iter_from(at + 1)),
        });
    }
    Ok(())
}

/// The length of an option with which Redis 8 adds an entry only once.
fn idempotence_words(option: &[u8]) -> Option<usize> {
    match Word::new(option).name() {
        b"idmp" => Some(3),
        b"idmpauto" => Some(2),
        _ => None,
    }
}

pub fn xtrim(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (mut trimming, mut at) = (Trimming::new(keys), 2);
    while at < args.len() {
        at = trimming.read(args, at)?.ok_or(Error::SYNTAX)?;
    }
    if trimming.threshold.is_none() && trimming.limit == Some(0) {
        return Err(Error::fixed(
            "ERR syntax error, XTRIM must be called with a trimming strategy",
        ));
    }
    let references = trimming.references;
    let trim = trimming.finish(keys.settings().stream_node.entries)?.ok_or(Error::SYNTAX)?;
    let trimmed = keys.edit(&args[1], |draft| Ok(apply(trim, references, draft)))?;
    out.integer(trimmed.map_or(0, |trimmed| trimmed.dropped));
    if let Some(Trimmed { left, .. }) = trimmed.filter(|_| references == References::Kept) {
        keys.record(&[b"XTRIM", &args[1], b"MAXLEN", b"=", &digits(left)]);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Trimmed {
    dropped: usize,
    /// The effect names this, since an approximate trim depends on how entries lie in nodes.
    left: usize,
}

/// `None` if it dropped nothing.
fn apply(trim: Trim, references: References, draft: &mut Draft<Stream>) -> Option<Trimmed> {
    let stream = draft.stream()?;
    let dropped = match references {
        References::Kept => stream.log.trim(trim),
        _ => references.trim(stream, trim.threshold),
    };
    let trimmed = Trimmed { dropped, left: stream.log.len() };
    (trimmed.dropped > 0).then_some(trimmed).inspect(|_| draft.changed("xtrim"))
}

/// The trimming options, as far as they have been read.
#[derive(Default)]
struct Trimming {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<i64>,
    references: References,
    is_replayed: bool,
}

impl Trimming {
    fn new(keys: &Keyspace) -> Self {
        Self { is_replayed: keys.role() == Role::Replaying, ..Self::default() }
    }

    /// Takes the option at `args[at]` if it is one of these, and says where the next one is.
    fn read(&mut self, args: Args, at: usize) -> Result<Option<usize>> {
        let word = Word::new(&args[at]);
        if self.is_replayed
            && let Some(references) = References::named(word.name())
        {
            self.references = references;
            return Ok(Some(at + 1));
        }
        let Some(mut value) = args.get(at + 1) else { return Ok(None) };
        if word.name() == b"limit" {
            let count = Some(integer(value)?).filter(|&count| count >= 0);
            self.limit = Some(count.ok_or(Error::fixed("ERR The LIMIT argument must be >= 0."))?);
            return Ok(Some(at + 2));
        }
        if !matches!(word.name(), b"maxlen" | b"minid") {
            return Ok(None);
        }
        if self.threshold.is_some() {
            return Err(Error::fixed(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        let mut next = at + 2;
        if let (b"~" | b"=", Some(threshold)) = (value, args.get(next)) {
            self.is_approximate = value == b"~";
            (value, next) = (threshold, next + 1);
        }
        self.threshold = Some(if word.name() == b"minid" {
            Threshold::MinId(ids::exact(value)?)
        } else {
            let len = integer(value)?.try_into();
            Threshold::MaxLen(
                len.map_err(|_| Error::fixed("ERR The MAXLEN argument must be >= 0."))?,
            )
        });
        Ok(Some(next))
    }

    fn finish(self, node_entries: usize) -> Result<Option<Trim>> {
        let approximate = match self.limit {
            // Redis and Valkey leave the limit in when they make a trim exact.
            Some(_) if !self.is_approximate && self.is_replayed => None,
            Some(1..) if self.threshold.is_none() => {
                return Err(Error::fixed(
                    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
                ));
            }
            Some(_) if !self.is_approximate => {
                return Err(Error::fixed(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            Some(count) => Some(limit(count)),
            None => self.is_approximate.then(|| {
                DEFAULT_TRIMMED_NODES
                    * if node_entries == 0 { 100 } else { node_entries.min(10_000) }
            }),
        };
        Ok(self.threshold.map(|threshold| Trim { threshold, approximate }))
    }
}

pub fn xdel(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let deleted = keys.edit(&args[1], |draft: &mut Draft<Stream>| {
        let Some(stream) = draft.stream() else { return Ok(0) };
        let deleted = ids::list(args, 2)?.filter(|&id| stream.log.delete(id)).count();
        if deleted > 0 {
            draft.changed("xdel");
        }
        Ok(deleted)
    })?;
    out.integer(deleted);
    Ok(())
}

pub fn xsetid(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, last_id) = (&args[1], ids::exact(&args[2])?);
    let (mut entries_added, mut max_deleted_id) = (None, Id::MIN);
    let mut options = Options::new(args, 3);
    while let Some(word) = options.word() {
        match word.name() {
            b"entriesadded" => match u64::try_from(options.integer()?) {
                Ok(count) => entries_added = Some(count),
                Err(_) => return Err(Error::fixed("ERR entries_added must be positive")),
            },
            b"maxdeletedid" => max_deleted_id = ids::exact(options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted_id {
            return Err(id_below("the provided max_deleted_entry_id"));
        }
    }
    keys.refuse_if_full(key)?;
    keys.edit(key, |draft: &mut Draft<Stream>| {
        let log = &mut draft.stream().ok_or(Error::NO_SUCH_KEY)?.log;
        check_counters(log, last_id, entries_added)?;
        log.last_id = last_id;
        log.entries_added = entries_added.unwrap_or(log.entries_added);
        if max_deleted_id != Id::MIN {
            log.max_deleted_id = max_deleted_id;
        }
        draft.changed("xsetid");
        Ok(())
    })?;
    out.ok();
    Ok(())
}

fn check_counters(log: &Log, last_id: Id, entries_added: Option<u64>) -> Result {
    if last_id < log.max_deleted_id {
        Err(id_below("current max_deleted_entry_id"))
    } else if last_id < log.top_id() {
        Err(id_below("the target stream top item"))
    } else if entries_added.is_some_and(|added| added < log.len() as u64) {
        Err(Error::fixed(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ))
    } else {
        Ok(())
    }
}

fn id_below(what: &str) -> Error {
    Error::new(format!("ERR The ID specified in XSETID is smaller than {what}"))
}
