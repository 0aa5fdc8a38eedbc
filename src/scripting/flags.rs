//! What a script or a function declares about itself.

use bitflags::bitflags;
use shard::command::{Error, Result};

bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl ScriptFlags {
    pub fn named(name: &str) -> Option<Self> {
        Self::all().iter().find(|flag| flag.names().eq([name]))
    }

    /// As scripts spell them, such as `no-writes`.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-"))
    }

    /// The flags of a script that starts with `#!lua`, and its code.
    pub fn of_script(body: &[u8]) -> Result<(Option<Self>, &[u8])> {
        if !body.starts_with(b"#!") {
            return Ok((None, body));
        }
        let shebang = Shebang::parse(body).ok_or(Error::fixed("ERR Invalid script shebang"))?;
        let refusal = |why: &str, word: &str| Error::new(format!("ERR {why}: {word}"));
        if shebang.engine != "lua" {
            let engine = format!("#!{}", shebang.engine);
            return Err(refusal("Unexpected engine in script shebang", &engine));
        }
        let mut flags = Self::empty();
        for option in &shebang.options {
            let names = option.strip_prefix("flags=");
            let names = names.ok_or_else(|| refusal("Unknown lua shebang option", option))?;
            for name in names.split(',').filter(|_| !names.is_empty()) {
                flags |= Self::named(name)
                    .ok_or_else(|| refusal("Unexpected flag in script shebang", name))?;
            }
        }
        Ok((Some(flags), shebang.code))
    }
}

/// A first line such as `#!lua name=locks`.
pub struct Shebang<'a> {
    pub engine: String,
    pub options: Vec<String>,
    /// The rest of the source. It starts with the line break, so that lines keep their numbers.
    pub code: &'a [u8],
}

impl<'a> Shebang<'a> {
    pub fn parse(source: &'a [u8]) -> Option<Self> {
        let (line, code) = source.split_at(source.iter().position(|&byte| byte == b'\n')?);
        let words = proto::words::split(line).ok()?;
        let mut words = words.iter().map(|word| String::from_utf8_lossy(word).into_owned());
        let engine = words.next()?.strip_prefix("#!")?.to_owned();
        Some(Self { engine, options: words.collect(), code })
    }
}
