//! Commands encoded once, with blanks to patch ids into.
//!
//! A template is written like an inline request, with a lone `;` between commands:
//! `MULTI ; HSET {key} field {value} ; EXEC`. All of its commands together are one operation.
//! These may stand anywhere in a word:
//!
//! - `{id}`: twelve digits, drawn anew for each occurrence
//! - `{key}`: short for `key:{id}`
//! - `{value}`: filler of the load's value size

use anyhow::Result;
use memchr::memmem;

use super::ids::Digits;

/// The length of a `{key}`.
pub const KEY_BYTES: usize = 16;

const BLANK: &str = "\0\0\0\0\0\0\0\0";

/// What `{key}` becomes.
pub fn key(id: u32) -> String {
    format!("key:{id:012}")
}

pub struct Template {
    bytes: Vec<u8>,
    blanks: Vec<usize>,
    commands: usize,
}

impl Template {
    pub fn parse(text: &str, value_bytes: usize) -> Result<Self> {
        let value = "v".repeat(value_bytes);
        let id = format!("0000{BLANK}");
        let expand = |word| -> Result<_> {
            let word = String::from_utf8(word)?;
            Ok(word.replace("{key}", "key:{id}").replace("{id}", &id).replace("{value}", &value))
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
        Self { blanks: memmem::find_iter(&bytes, BLANK).collect(), bytes, commands }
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

    /// The encoded commands, with `ids` in their first blanks.
    pub fn patch(&mut self, ids: &[Digits]) -> &[u8] {
        for (&offset, id) in self.blanks.iter().zip(ids) {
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
}
