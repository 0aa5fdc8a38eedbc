//! Figures by key prefix, for prefixes that nobody has named.
//!
//! A key counts under its leading segments, up to the first that looks like an id. Not every id
//! does: `user:alice:cart` counts under `user:alice:`. So a prefix with too little of its own is
//! *folded* into its parent, which loses nothing from the totals.

use std::collections::BTreeMap;

use super::Fingerprint;

const MAX_PREFIX_BYTES: usize = 64;
const MAX_SEGMENTS: usize = 4;
/// These end a segment in a key that has no colon.
const OTHER_SEPARATORS: &[u8] = b"/|._-#";
const CAPACITY: std::ops::RangeInclusive<usize> = 32..=512;
/// A prefix is notable with this share of the keys, the memory, the reads or the evictions.
const NOTABLE_SHARE: f64 = 0.01;
/// With this many different keys, a prefix names a kind of key and not one owner.
const VARIED_KEYS: u32 = 8;
/// With this many children folded into it, a prefix is followed by ids.
const SCATTERED_CHILDREN: u32 = 32;

/// Estimates for the keys of one prefix.
#[derive(Clone, Copy, Debug, Default)]
pub struct PrefixFigures {
    pub keys: f64,
    pub bytes: f64,
    pub hits: f64,
    pub misses: f64,
    pub evictions: f64,
    /// A bit for each key that was seen, chosen by its fingerprint.
    seen: u64,
    folded_children: u32,
}

impl PrefixFigures {
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    /// Absent if nothing was read.
    pub fn hit_ratio(&self) -> Option<f64> {
        (self.hits + self.misses > 0.0).then(|| self.hits / (self.hits + self.misses))
    }

    fn add(&mut self, other: &Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        self.hits += other.hits;
        self.misses += other.misses;
        self.evictions += other.evictions;
        self.seen |= other.seen;
    }

    /// Its largest share of any of the measures of `all`.
    fn share_of(&self, all: &Self) -> f64 {
        let measures = |of: &Self| [of.keys, of.bytes, of.hits + of.misses, of.evictions];
        let shares = measures(self).into_iter().zip(measures(all));
        shares.map(|(own, all)| own / all.max(1.0)).fold(0.0, f64::max)
    }

    fn is_varied(&self) -> bool {
        self.seen.count_ones() >= VARIED_KEYS
    }
}

/// Each sample counts under one prefix. The empty one has those that fit no other.
#[derive(Default)]
pub(super) struct Prefixes(BTreeMap<Box<[u8]>, PrefixFigures>);

impl Prefixes {
    /// The figures that a key counts in.
    pub fn of_key(&mut self, key: &[u8], fingerprint: Fingerprint) -> &mut PrefixFigures {
        let mut prefix = prefix_of(key);
        if !self.0.contains_key(prefix) {
            let is_scattered = |ancestor: &&[u8]| {
                let figures = self.0.get(*ancestor).filter(|_| !ancestor.is_empty());
                figures.is_some_and(|of| of.folded_children >= SCATTERED_CHILDREN)
            };
            let mut ancestors = std::iter::successors(parent(prefix), |&child| parent(child));
            match ancestors.find(is_scattered) {
                Some(ancestor) => prefix = ancestor,
                None => _ = self.0.insert(prefix.into(), PrefixFigures::default()),
            }
        }
        let figures = self.0.get_mut(prefix).expect("it was there, or was just added");
        figures.seen |= 1 << (fingerprint.0 % u64::from(u64::BITS));
        figures
    }

    pub fn absorb(&mut self, other: &Self) {
        for (prefix, figures) in &other.0 {
            self.0.entry(prefix.clone()).or_default().add(figures);
        }
    }

    /// Makes room, if there are more prefixes than `capacity`.
    #[inline]
    pub fn prune(&mut self, capacity: usize) {
        let capacity = capacity.clamp(*CAPACITY.start(), *CAPACITY.end());
        if self.0.len() <= capacity {
            return;
        }
        let all = PrefixFigures::sum(self.0.values());
        self.fold(|prefix, of| {
            of.is_varied() || (is_outermost(prefix) && of.share_of(&all) >= NOTABLE_SHARE)
        });
        let mut least_share = 0.25 / capacity as f64;
        while self.0.len() > capacity * 3 / 4 {
            self.fold(|_, of| of.share_of(&all) >= least_share);
            least_share *= 1.5;
        }
    }

    /// The prefixes that are worth showing, with the most memory first.
    pub fn into_ranking(mut self) -> Vec<(Box<[u8]>, PrefixFigures)> {
        let all = PrefixFigures::sum(self.0.values());
        self.fold(|prefix, of| {
            let is_notable = of.share_of(&all) >= NOTABLE_SHARE;
            match is_outermost(prefix) {
                true => is_notable || of.is_varied(),
                false => is_notable && of.is_varied(),
            }
        });
        let mut ranking = Vec::from_iter(self.0);
        ranking.sort_by(|(_, first), (_, second)| second.bytes.total_cmp(&first.bytes));
        ranking
    }

    /// A tree's nodes are about two thirds full.
    pub fn bytes(&self) -> usize {
        let entry_bytes = size_of::<(Box<[u8]>, PrefixFigures)>() * 3 / 2;
        self.0.keys().map(|prefix| entry_bytes + prefix.len()).sum()
    }

    /// Children sort after their parent, so it is judged with all that they have left to it.
    #[cold]
    fn fold(&mut self, is_kept: impl Fn(&[u8], &PrefixFigures) -> bool) {
        let mut unjudged = std::mem::take(&mut self.0);
        while let Some((prefix, figures)) = unjudged.pop_last() {
            match parent(&prefix).filter(|_| !is_kept(&prefix, &figures)) {
                Some(parent) => {
                    let parent = unjudged.entry(parent.into()).or_default();
                    parent.add(&figures);
                    parent.folded_children = parent.folded_children.saturating_add(1);
                }
                None => _ = self.0.insert(prefix, figures),
            }
        }
    }
}

/// The longest prefix that a key can count under.
fn prefix_of(key: &[u8]) -> &[u8] {
    let head = &key[..key.len().min(MAX_PREFIX_BYTES)];
    let is_separator = separator_in(head);
    let (mut end, mut segments, mut digits) = (0, 0, 0);
    for (at, byte) in head.iter().enumerate() {
        digits += usize::from(byte.is_ascii_digit());
        if is_separator(byte) {
            // A short number may come first, as the version in Django's `:1:` does.
            let is_number =
                head[end].is_ascii_digit() && head[..end].iter().any(u8::is_ascii_alphabetic);
            if is_number || (digits >= 3 && 3 * digits >= at - end) || segments == MAX_SEGMENTS {
                break;
            }
            (end, segments, digits) = (at + 1, segments + 1, 0);
        }
    }
    if end > 0 { &head[..end] } else { word_before_number(head) }
}

/// The `user` of `user42`.
fn word_before_number(key: &[u8]) -> &[u8] {
    let (word, rest) = key.split_at(key.iter().take_while(|it| it.is_ascii_alphabetic()).count());
    let number = rest.split(separator_in(key)).next().unwrap_or_default();
    let is_numbered = !number.is_empty() && number.iter().all(u8::is_ascii_digit);
    if word.len() >= 3 && is_numbered { word } else { &[] }
}

fn parent(prefix: &[u8]) -> Option<&[u8]> {
    let last = prefix.split_last()?.1.iter().rposition(separator_in(prefix));
    Some(&prefix[..last.map_or(0, |last| last + 1)])
}

fn is_outermost(prefix: &[u8]) -> bool {
    parent(prefix).is_none_or(<[u8]>::is_empty)
}

#[inline]
fn separator_in(text: &[u8]) -> impl Fn(&u8) -> bool + use<> {
    let has_colon = text.contains(&b':');
    move |byte| if has_colon { *byte == b':' } else { OTHER_SEPARATORS.contains(byte) }
}

#[test]
fn a_prefix_ends_before_the_first_id() {
    for (key, prefix) in [
        ("user:42", "user:"),
        ("user:4:cart", "user:"),
        ("app:v2:rate_limit:10.0.0.1", "app:v2:rate_limit:"),
        ("sess:ab12cd34:data", "sess:"),
        (":1:views.cache_page.GET", ":1:"),
        ("{user:42}:cart", "{user:"),
        ("img/thumbs/9.png", "img/thumbs/"),
        ("session_abc", "session_"),
        ("user4200:cart", "user"),
        ("key17", "key"),
        ("a:b:c:d:e:f", "a:b:c:d:"),
        ("550e8400-e29b-41d4-a716-446655440000", ""),
        ("deadbeef00ff", ""),
        ("plain", ""),
        ("", ""),
    ] {
        assert_eq!(str::from_utf8(prefix_of(key.as_bytes())), Ok(prefix), "{key}");
    }
}
