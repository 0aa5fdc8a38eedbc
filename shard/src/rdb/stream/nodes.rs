//! A stream's entries. Each node is a base id in a string, then a listpack:
//!
//! ```text
//! node:  live entries, deleted entries, number of names, name..., 0, entry...
//! entry: flags, ms − base.ms, seq − base.seq, body, how many elements these were
//! body:  value...  or  number of fields, (name, value)...
//! ```

use std::borrow::Cow;
use std::iter;

use crate::rdb::compact::{Elements, Layout, Listpack};
use crate::rdb::{Error, Limit, Reader, Result, Writer, ensure};
use crate::types::packed::Element;
use crate::types::stream::{Entry, Id, Log, NodeLimits, Weigh, Words};

const DELETED: u64 = 1;
const SHARES_NAMES: u64 = 2;
/// An entry's flags and id.
const HEAD_ELEMENTS: u64 = 3;
const RAW_ID_BYTES: u64 = 16;

/// Nodes are written to Redis's default size.
const NODE_ENTRIES: usize = 100;
const NODE_BYTES: usize = 4096;

/// A log does not share very long field names among entries, and a listpack may. So that a small
/// one cannot take any amount of memory, entries may grow this many times over, plus the slack.
const MAX_GROWTH: usize = 16;
const SLACK_BYTES: usize = 64 << 10;

pub fn write(log: &Log, out: &mut Writer) {
    out.length(nodes(log).count() as u64);
    for entries in nodes(log) {
        out.length(RAW_ID_BYTES);
        out.raw_id(entries[0].id);
        out.string(&pack(&entries));
    }
}

/// Runs of entries, none empty.
fn nodes(log: &Log) -> impl Iterator<Item = Vec<Entry<'_>>> {
    let sized = log.after(Id::MIN).map(|entry| {
        let words = entry.fields().flatten();
        (entry, words.map(|word| word.text(&mut itoa::Buffer::new()).len()).sum::<usize>())
    });
    let mut sized = sized.peekable();
    iter::from_fn(move || {
        let (first, mut bytes) = sized.next()?;
        let fitting = iter::from_fn(|| {
            let (entry, more) = sized.next_if(|(_, more)| bytes + more < NODE_BYTES)?;
            bytes += more;
            Some(entry)
        });
        Some(iter::once(first).chain(fitting).take(NODE_ENTRIES).collect())
    })
}

fn pack(entries: &[Entry]) -> Vec<u8> {
    let (mut node, base) = (Listpack::default(), entries[0].id);
    let names: Vec<_> = entries[0].fields().map(|[name, _]| name).collect();
    for count in [entries.len(), 0, names.len()] {
        node.push_number(count as u64);
    }
    names.iter().for_each(|&name| node.push(name));
    node.push_number(0);
    for entry in entries {
        let shares_names = entry.fields().map(|[name, _]| name).eq(names.iter().copied());
        let fields = entry.fields().len() as u64;
        node.push_number(if shares_names { SHARES_NAMES } else { 0 });
        node.push_number(entry.id.ms - base.ms);
        node.push_number(entry.id.seq.wrapping_sub(base.seq));
        if shares_names {
            entry.fields().for_each(|[_, value]| node.push(value));
        } else {
            node.push_number(fields);
            entry.fields().flatten().for_each(|word| node.push(word));
        }
        node.push_number(entry_elements(fields, shares_names));
    }
    node.finish()
}

fn entry_elements(fields: u64, shares_names: bool) -> u64 {
    HEAD_ELEMENTS + if shares_names { fields } else { 1 + 2 * fields }
}

/// The log's counters are those of a stream that never had other entries.
pub fn read(input: &mut Reader) -> Result<Log> {
    let (mut log, mut max_bytes) = (Log::default(), SLACK_BYTES);
    for _ in 0..input.length()? {
        let (base, listpack) = (input.string()?, input.string()?);
        ensure(base.len() as u64 == RAW_ID_BYTES)?;
        max_bytes += MAX_GROWTH * listpack.len();
        unpack(Reader::new(&base).raw_id()?, &listpack, &mut log, max_bytes, input.limit)?;
    }
    Ok(log)
}

fn unpack(base: Id, listpack: &[u8], log: &mut Log, max_bytes: usize, limit: Limit) -> Result {
    let mut node = Elements::new(Layout::Listpack, listpack)?;
    let (live, deleted, old_len) = (node.unsigned()?, node.unsigned()?, log.len());
    let name_count = node.unsigned()?;
    check_words(name_count, listpack, limit)?;
    let names: Vec<_> = (0..name_count).map(|_| text(&mut node)).collect::<Result<_>>()?;
    ensure(node.integer()? == 0)?;

    for _ in 0..live + deleted {
        let flags = node.unsigned()?;
        let ms = base.ms.wrapping_add_signed(node.integer()?);
        let id = Id { ms, seq: base.seq.wrapping_add_signed(node.integer()?) };
        let shared_names = (flags & SHARES_NAMES != 0).then_some(&names[..]);
        let fields = if shared_names.is_some() { name_count } else { node.unsigned()? };
        check_words(fields, listpack, limit)?;
        let words = body(&mut node, fields, shared_names)?;
        if flags & DELETED == 0 {
            let words = words.iter().map(|word| &**word);
            let fields = Words { bytes: words.clone().map(<[u8]>::len).sum(), words };
            ensure(id > log.last_id && u32::try_from(fields.stored_bytes()).is_ok())?;
            // Nodes start where they did, since `XTRIM ~` drops whole ones.
            let entries = usize::from(log.len() == old_len);
            log.append(id, &fields, NodeLimits { entries, ..NodeLimits::default() });
            limit.check(log.heap_bytes())?;
            if log.heap_bytes() > max_bytes {
                return Err(Error::Inflated);
            }
        }
    }
    ensure(!node.has_more()? && (log.len() - old_len) as u64 == live)
}

/// The list of an entry's words takes many times the two bytes that each may have in a listpack.
fn check_words(fields: u64, listpack: &[u8], limit: Limit) -> Result {
    ensure(fields <= listpack.len() as u64)?;
    limit.check(fields as usize * size_of::<Cow<[u8]>>())
}

/// An entry's names and values in turn.
fn body<'a: 'n, 'n>(
    node: &mut Elements<'a>,
    fields: u64,
    shared_names: Option<&'n [Cow<[u8]>]>,
) -> Result<Vec<Cow<'n, [u8]>>> {
    let mut words = Vec::new();
    for field in 0..fields as usize {
        words.push(shared_names.map_or_else(|| text(node), |names| Ok((*names[field]).into()))?);
        words.push(text(node)?);
    }
    ensure(fields > 0 && node.unsigned()? == entry_elements(fields, shared_names.is_some()))?;
    Ok(words)
}

fn text<'a: 'n, 'n>(node: &mut Elements<'a>) -> Result<Cow<'n, [u8]>> {
    Ok(match node.element()? {
        Element::Bytes(bytes) => bytes.into(),
        integer => integer.to_vec().into(),
    })
}
