//! Commands encoded once, with blanks to patch ids into.
//!
//! A template is written like an inline request, with a lone `;` between commands:
//! `MULTI ; HSET {key} field {value} ; EXEC`. All of its commands together are one operation.
//! These may stand anywhere in a word:
//!
//! - `{id}`: twelve digits, drawn anew for each occurrence
//! - `{key}`: short for `key:{id}`
//! - `{same}`: the operation's first `{key}` again
//! - `{member}`: twelve digits that name one of the [members](Template::with_members) of the
//!   latest key, and `{other}`: the next of them
//! - `{value}`: filler of the load's value size

use anyhow::Result;

use super::ids::{Digits, Ids, digits};

/// The length of a `{key}`.
pub const KEY_BYTES: usize = 16;

/// What `{key}` becomes.
pub fn key(id: u32) -> String {
    format!("key:{id:012}")
}

/// Until it is patched, a blank is filled with its number here, which no command's text holds.
#[derive(Clone, Copy, PartialEq, strum::FromRepr)]
#[repr(u8)]
enum Blank {
    Id,
    FirstId,
    Member,
    OtherMember,
}

pub struct Template {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
    blanks: Vec<Blank>,
    commands: usize,
    members: u32,
}

impl Template {
    pub fn parse(text: &str, value_bytes: usize) -> Result<Self> {
        let value = "v".repeat(value_bytes);
        let blank = |blank: Blank| {
            format!("0000{}", char::from(blank as u8).to_string().repeat(size_of::<Digits>()))
        };
        let expand = |word| -> Result<_> {
            Ok(String::from_utf8(word)?
                .replace("{key}", "key:{id}")
                .replace("{id}", &blank(Blank::Id))
                .replace("{same}", &format!("key:{}", blank(Blank::FirstId)))
                .replace("{member}", &blank(Blank::Member))
                .replace("{other}", &blank(Blank::OtherMember))
                .replace("{value}", &value))
        };
        let words = proto::words::split(text.as_bytes())?;
        let words = words.into_iter().map(expand).collect::<Result<Vec<_>>>()?;
        let (mut bytes, mut commands) = (Vec::new(), 0);
        for command in words.split(|word| word == ";") {
            proto::write_request(&mut bytes, command);
            commands += 1;
        }
        Ok(Self::encoded(bytes, commands))
    }

    fn encoded(bytes: Vec<u8>, commands: usize) -> Self {
        let blank_bytes =
            (0..bytes.len()).filter_map(|at| Some((at, Blank::from_repr(bytes[at])?)));
        let (offsets, blanks) = blank_bytes.step_by(size_of::<Digits>()).unzip();
        Self { bytes, offsets, blanks, commands, members: 1 }
    }

    /// Gives each key this many members. A drawn id then stands for a key and one of them.
    pub fn with_members(self, members: u32) -> Self {
        Self { members, ..self }
    }

    pub fn repeat(&self, times: usize) -> Self {
        Self::encoded(self.bytes.repeat(times), self.commands * times)
    }

    pub fn encoded_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn blanks(&self) -> usize {
        self.blanks.len()
    }

    pub fn commands(&self) -> usize {
        self.commands
    }

    /// Appends what one operation's blanks are to hold.
    #[inline]
    pub fn draw(&self, ids: &mut Ids, drawn: &mut Vec<Digits>) {
        let (mut first, mut latest) = (None, 0);
        drawn.extend(self.blanks.iter().map(|blank| {
            digits(match blank {
                Blank::Id => {
                    latest = ids.draw();
                    // A division costs a good part of what the generator spends on a `GET`.
                    let id = if self.members > 1 { latest / self.members } else { latest };
                    first.get_or_insert(id);
                    id
                }
                Blank::FirstId => first.unwrap_or(0),
                Blank::Member => latest % self.members,
                Blank::OtherMember => (latest + 1) % self.members,
            })
        }));
    }

    /// The encoded commands, with `ids` in their first blanks.
    pub fn patch(&mut self, ids: &[Digits]) -> &[u8] {
        for (&offset, id) in self.offsets.iter().zip(ids) {
            self.bytes[offset..][..id.len()].copy_from_slice(id);
        }
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_of_every_repeat_is_patched() {
        let mut template = Template::parse("MULTI ; SET {key} '{value} x'", 3).unwrap().repeat(2);
        let mut expected = Vec::new();
        for key in ["key:000000000007", "key:000012345678"] {
            assert_eq!(key.len(), KEY_BYTES);
            proto::write_request(&mut expected, &["MULTI"]);
            proto::write_request(&mut expected, &["SET", key, "vvv x"]);
        }
        assert_eq!((template.commands(), template.blanks()), (4, 2));
        assert_eq!(template.patch(&[*b"00000007", *b"12345678"]), expected);
    }

    #[test]
    fn one_draw_names_a_key_and_its_members() {
        let template = Template::parse("X {key} {member} {other} {key} {same}", 0).unwrap();
        let mut drawn = Vec::new();
        template.with_members(10).draw(&mut Ids::starting_at(39), &mut drawn);
        assert_eq!(drawn, [3, 9, 0, 4, 3].map(digits));
    }
}
