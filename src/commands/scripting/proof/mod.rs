//! Proving from its text that a script touches only the keys that it is given.
//!
//! Commands are reached through `redis.call` and `redis.pcall` alone. So it is enough that:
//!
//! 1. the script has no indirect way to the globals, and never holds `redis` or those two as values;
//! 2. `KEYS` is only read, and never held as a value;
//! 3. each call names its command literally, and has `KEYS[...]` or an alias wherever that command
//!    takes a key. An alias is a name that is never bound to anything else, anywhere in the script.
//!
//! This works on tokens and ignores scopes. Whatever it does not understand counts against the
//! script, which then merely borrows every shard.

mod tokens;

use std::ops::Range;

use ahash::AHashSet;
use shard::command::{KeyRun, Reach};

use self::tokens::Token::{self, End, Keyword, Name, Symbol, Text};
use crate::catalog::{self, Handler};

/// A longer script is not worth the memory that its tokens take.
const MAX_SOURCE_BYTES: usize = 256 << 10;

pub fn keeps_to_declared_keys(source: &[u8]) -> bool {
    source.len() <= MAX_SOURCE_BYTES && Analysis::new(source).is_some_and(|script| script.holds())
}

struct Analysis<'a> {
    tokens: Vec<Token<'a>>,
    /// For each token, where the next begins, or what follows the closing bracket if it opens one.
    after: Vec<usize>,
    /// Whether the tokens from here on could be the rest of the targets of an assignment.
    continues_targets: Vec<bool>,
    bound_to_keys: AHashSet<&'a [u8]>,
    bound_otherwise: AHashSet<&'a [u8]>,
}

impl<'a> Analysis<'a> {
    fn new(source: &'a [u8]) -> Option<Self> {
        let tokens: Vec<_> = tokens::tokens(source).collect();
        let (mut after, mut open) = (Vec::from_iter(1..=tokens.len()), Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            match token {
                Symbol(b"(" | b"[" | b"{") => open.push(at),
                Symbol(b")" | b"]" | b"}") => after[open.pop()?] = at + 1,
                _ => {}
            }
        }
        let mut this = Self {
            continues_targets: vec![false; tokens.len() + 1],
            tokens,
            after,
            bound_to_keys: AHashSet::new(),
            // These two hold something without the script having said so.
            bound_otherwise: AHashSet::from([&b"self"[..], b"_VERSION"]),
        };
        this.find_targets();
        this.find_bindings();
        Some(this)
    }

    fn at(&self, index: usize) -> Token<'a> {
        self.tokens.get(index).copied().unwrap_or(End)
    }

    fn before(&self, index: usize) -> Token<'a> {
        self.at(index.wrapping_sub(1))
    }

    fn find_targets(&mut self) {
        for at in (0..self.tokens.len()).rev() {
            let rest = self.continues_targets[self.after[at]];
            self.continues_targets[at] = match self.at(at) {
                Symbol(b"=") | Keyword(b"in") => true,
                Symbol(b"," | b"." | b":" | b"(" | b"[" | b"{") | Text(_) => rest,
                Name(_) => rest && matches!(self.before(at), Symbol(b"," | b"." | b":")),
                _ => false,
            };
        }
    }

    /// Whether what ends before `end` may be assigned to.
    fn is_target(&self, end: usize) -> bool {
        matches!(self.at(end), Symbol(b"=" | b",") | Keyword(b"in")) && self.continues_targets[end]
    }

    fn find_bindings(&mut self) {
        let mut at = 0;
        while at < self.tokens.len() {
            match self.at(at) {
                Keyword(b"local") => at = self.bind_locals(at + 1),
                Keyword(b"function") => {
                    // Its name and its parameters.
                    while !matches!(self.at(at), Symbol(b")") | End) {
                        if let Name(name) = self.at(at) {
                            self.bound_otherwise.insert(name);
                        }
                        at += 1;
                    }
                }
                Name(name) if self.is_target(at + 1) => {
                    self.bound_otherwise.insert(name);
                    at += 1;
                }
                _ => at += 1,
            }
        }
    }

    /// Reads `a, b = KEYS[1], 2`, and returns where the names end.
    fn bind_locals(&mut self, mut at: usize) -> usize {
        let mut names = Vec::new();
        while let Name(name) = self.at(at) {
            names.push(name);
            at += 1;
            if self.at(at) != Symbol(b",") {
                break;
            }
            at += 1;
        }
        let mut value = (self.at(at) == Symbol(b"=")).then_some(at + 1);
        for name in names {
            let ends_value = |&end: &usize| match self.at(end) {
                Keyword(word) => word != b"and" && word != b"or",
                next => matches!(next, Symbol(b"," | b";") | Name(_) | End),
            };
            let end = value.and_then(|value| self.end_of_indexed_keys(value)).filter(ends_value);
            let bound =
                if end.is_some() { &mut self.bound_to_keys } else { &mut self.bound_otherwise };
            bound.insert(name);
            value = end.filter(|&end| self.at(end) == Symbol(b",")).map(|comma| comma + 1);
        }
        at
    }

    /// Where `KEYS[...]` ends, if it starts at `at`.
    fn end_of_indexed_keys(&self, at: usize) -> Option<usize> {
        (self.at(at) == Name(b"KEYS") && self.at(at + 1) == Symbol(b"["))
            .then(|| self.after[at + 1])
    }

    fn holds(&self) -> bool {
        self.tokens.iter().enumerate().all(|(at, token)| match token {
            Name(b"_G" | b"load" | b"loadstring") => false,
            Name(b"KEYS") => self.only_reads_keys(at),
            Name(b"redis" | b"server") => match (self.at(at + 1), self.at(at + 2)) {
                (Symbol(b"."), Name(b"call" | b"pcall")) => self.is_confined_call(at + 3),
                (Symbol(b"."), Name(_)) => true,
                _ => false,
            },
            _ => true,
        })
    }

    fn only_reads_keys(&self, at: usize) -> bool {
        match self.end_of_indexed_keys(at) {
            Some(end) => !self.is_target(end),
            None => self.before(at) == Symbol(b"#") || self.unpacks_keys(at.wrapping_sub(2)),
        }
    }

    /// Whether `unpack(KEYS)` starts at `at`, and means what it says.
    fn unpacks_keys(&self, at: usize) -> bool {
        let expected = [Name(b"unpack"), Symbol(b"("), Name(b"KEYS"), Symbol(b")")];
        self.tokens.get(at..).is_some_and(|rest| rest.starts_with(&expected))
            && !matches!(self.before(at), Symbol(b"." | b":"))
            && !self.bound_otherwise.contains(&b"unpack"[..])
    }

    fn is_confined_call(&self, open: usize) -> bool {
        let Some(arguments) = self.arguments(open) else { return false };
        let [Text(name)] = self.tokens[arguments[0].clone()] else { return false };
        let Some(command) = catalog::named(name) else { return false };
        let spec = &command.spec;
        let is_key = |argument: &Range<usize>| self.is_key(argument.clone());
        // A call or `...` in the last place can stand for any number of arguments.
        let has_fixed_count = arguments.last().is_some_and(|last| {
            matches!(
                self.tokens[last.clone()],
                [.., Name(_) | Token::Number | Symbol(b"]")] | [Text(_)]
            )
        });
        command.subcommands.is_empty()
            && matches!(spec.reach, Reach::Keys | Reach::EachKey(_))
            && !(spec.keys.is_empty() && matches!(command.handler, Handler::Data(_)))
            && spec.keys.iter().all(|keys| match keys.run {
                KeyRun::One => arguments.get(keys.first).is_some_and(is_key),
                KeyRun::ToEnd { step, trailing: 0 } if keys.first < arguments.len() => {
                    arguments[keys.first..].iter().step_by(step).all(is_key)
                        && (step == 1 || has_fixed_count)
                }
                _ => false,
            })
    }

    /// Those in the parentheses that open at `open`. There is at least one, perhaps empty.
    fn arguments(&self, open: usize) -> Option<Vec<Range<usize>>> {
        let close = (self.at(open) == Symbol(b"(")).then(|| self.after[open] - 1)?;
        let (mut arguments, mut start, mut at) = (Vec::new(), open + 1, open + 1);
        while at < close {
            match self.at(at) {
                // The commas of its body would be miscounted.
                Keyword(b"function") => return None,
                Symbol(b",") => arguments.push(std::mem::replace(&mut start, at + 1)..at),
                _ => {}
            }
            at = self.after[at];
        }
        arguments.push(start..close.max(start));
        Some(arguments)
    }

    fn is_key(&self, argument: Range<usize>) -> bool {
        match self.tokens[argument.clone()] {
            [Name(name)] => {
                self.bound_to_keys.contains(name) && !self.bound_otherwise.contains(name)
            }
            [_, _, _, _] if self.unpacks_keys(argument.start) => true,
            _ => self.end_of_indexed_keys(argument.start) == Some(argument.end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::keeps_to_declared_keys;

    #[test]
    fn locks_and_rate_limiters_are_proven() {
        for script in [
            "return 1",
            "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end",
            "local a, b = KEYS[1], KEYS[2] local n = redis.call('incr', a) redis.call('set', b, n)",
            "local key = KEYS[1]\nn = server.pcall([[hset]], key, unpack(ARGV))",
            "for i = 1, #KEYS do redis.call('expire', KEYS[i], math.max(1, 2)) end",
            "redis.call('time') redis.call('mset', KEYS[1], 1, KEYS[2], ARGV[1])",
            "return redis.call('del', unpack(KEYS)) -- redis.call('get', 'x')",
            "--[==[ ]] _G ]==] return redis.status_reply('it\\'s redis.call(x)')",
        ] {
            assert!(keeps_to_declared_keys(script.as_bytes()), "{script}");
        }
    }

    #[test]
    fn any_other_way_to_a_key_is_not() {
        for script in [
            "redis.call('get', 'x')",
            "redis.call('get', KEYS[1] .. ':lock')",
            "redis.call('rename', KEYS[1], ARGV[1])",
            "redis.call('del', KEYS[1], unpack(ARGV))",
            "redis.call('mset', KEYS[1], unpack(ARGV))",
            "redis.call(ARGV[1], KEYS[1])",
            "redis.call('get' .. 'del', KEYS[1])",
            "redis.call('dbsize')",
            "redis.call('sort', KEYS[1], 'by', 'w*')",
            "redis.call()",
            "local call = redis.call call('get', 'x')",
            "redis['call']('get', 'x')",
            "_G.redis.call('get', KEYS[1])",
            "KEYS[1] = 'x' redis.call('get', KEYS[1])",
            "KEYS[1], t.a[2] = 'x', 1 redis.call('get', KEYS[1])",
            "table.insert(KEYS, 'x') redis.call('get', KEYS[1])",
            "local KEYS = ARGV redis.call('get', KEYS[1])",
            "local k = KEYS[1] or 'x' redis.call('get', k)",
            "local k = KEYS[1] k = 'x' redis.call('get', k)",
            "local k = KEYS[1] local n, k = 1, 'x' redis.call('get', k)",
            "local k = KEYS[1] for _, k in ipairs(ARGV) do redis.call('get', k) end",
            "local k = KEYS[1] local function f(k) redis.call('get', k) end",
            "local function unpack() return 'x' end redis.call('del', unpack(KEYS))",
            "-- a comment\rredis.call('get', 'x')",
        ] {
            assert!(!keeps_to_declared_keys(script.as_bytes()), "{script}");
        }
    }
}
