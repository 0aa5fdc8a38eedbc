//! A whole RDB file: a header, [items](Item), an end mark, and a CRC64 of all that.

use std::borrow::Cow;

use super::foreign::skip_module_settings;
use super::payload::{COMMON_VERSION, FIELD_DEADLINES_VERSION, is_valkeys};
use super::{Error, Foreign, Form, History, Reader, Result, Writer};

pub const HEADER_BYTES: usize = 9;

/// What comes before an item that is not a key. A key starts with its [`Form`].
pub(super) mod opcode {
    pub const SLOT_SIZES: u8 = 244;
    pub const LIBRARY: u8 = 245;
    pub const MODULE_SETTINGS: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// Numbers from here up are opcodes, and no key follows them.
const FIRST_OPCODE: u8 = 240;

pub enum Item<'a> {
    /// The value follows.
    Key {
        key: Cow<'a, [u8]>,
        form: Form,
        deadline: Option<u64>,
        history: History,
    },
    /// A key whose value slotcache has no type for. The rest of the value follows.
    ForeignKey {
        key: Cow<'a, [u8]>,
        kind: Foreign,
    },
    /// The database of the keys that follow.
    Select(u64),
    Aux {
        name: Cow<'a, [u8]>,
        value: Cow<'a, [u8]>,
    },
    /// The code of a library of functions.
    Library(Cow<'a, [u8]>),
    /// What the module of this name keeps apart from keys.
    ModuleSettings(String),
    /// Sizes, for a reader that allocates ahead.
    Hint,
    /// The checksum follows.
    End,
}

/// Whether a file that starts with these bytes is meant to be RDB.
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}

/// Returns the version.
pub fn read_header(input: &mut Reader) -> Result<u16> {
    let header = input.bytes(HEADER_BYTES)?;
    let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"));
    let version = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    let version = version.ok_or(Error::NotRdb)?;
    if header.starts_with(b"VALKEY") == is_valkeys(version) {
        Ok(version)
    } else {
        Err(Error::Version(version))
    }
}

pub fn read_item<'a>(input: &mut Reader<'a>, version: u16) -> Result<Item<'a>> {
    let (mut deadline, mut history) = (None, History::default());
    loop {
        match input.byte()? {
            opcode::DEADLINE_MS => deadline = Some(input.signed(8)?.max(0).cast_unsigned()),
            opcode::DEADLINE_SECONDS => {
                deadline = Some(input.signed(4)?.max(0).cast_unsigned() * 1000);
            }
            opcode::IDLE => history.read_idle(input)?,
            opcode::FREQUENCY => history.frequency = Some(input.byte()?),
            number @ ..FIRST_OPCODE => {
                let key = input.string()?;
                return Ok(match Form::numbered(number, version) {
                    Ok(form) => Item::Key { key, form, deadline, history },
                    Err(_) => {
                        Item::ForeignKey { key, kind: Foreign::read(number, version, input)? }
                    }
                });
            }
            opcode => return read_other(opcode, input),
        }
    }
}

fn read_other<'a>(opcode: u8, input: &mut Reader<'a>) -> Result<Item<'a>> {
    let mut hint = |sizes| (0..sizes).try_for_each(|_| input.length().map(drop));
    Ok(match opcode {
        opcode::DATABASE_SIZES => hint(2).map(|()| Item::Hint)?,
        opcode::SLOT_SIZES => hint(3).map(|()| Item::Hint)?,
        opcode::SELECT => Item::Select(input.length()?),
        opcode::AUX => Item::Aux { name: input.string()?, value: input.string()? },
        opcode::LIBRARY => Item::Library(input.string()?),
        opcode::MODULE_SETTINGS => Item::ModuleSettings(skip_module_settings(input)?),
        opcode::END => Item::End,
        _ => return Err(Error::Unsupported(opcode)),
    })
}

impl Writer<'_> {
    /// The lowest version that will do, so that as many servers as possible can load the file.
    pub fn header(&mut self, has_field_deadlines: bool) {
        let version = if has_field_deadlines { FIELD_DEADLINES_VERSION } else { COMMON_VERSION };
        self.bytes(format!("REDIS{version:04}").as_bytes());
    }

    pub fn aux(&mut self, name: &str, value: impl ToString) {
        self.byte(opcode::AUX);
        self.string(name.as_bytes());
        self.string(value.to_string().as_bytes());
    }

    pub fn library(&mut self, code: &[u8]) {
        self.byte(opcode::LIBRARY);
        self.string(code);
    }

    pub fn select(&mut self, db: usize) {
        self.byte(opcode::SELECT);
        self.length(db as u64);
    }

    /// Of the selected database.
    pub fn sizes(&mut self, keys: usize, expires: usize) {
        self.byte(opcode::DATABASE_SIZES);
        self.length(keys as u64);
        self.length(expires as u64);
    }

    pub fn end(&mut self) {
        self.byte(opcode::END);
    }
}
