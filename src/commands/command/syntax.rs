//! Turns a command's syntax line into the tree of arguments that `COMMAND DOCS` gives.
//!
//! `WORD` is a token and `word` a value. `[a]` is optional, `<a>` is a group, `a | b` is a choice,
//! and both `a [a ...]` and `[a ...]` repeat.

use std::iter::Peekable;

#[derive(Debug, PartialEq)]
pub struct Argument {
    /// The word that introduces it.
    pub token: Option<&'static str>,
    pub shape: Shape,
    pub optional: bool,
    pub multiple: bool,
    /// Each repeat starts with the token again.
    pub repeats_token: bool,
}

#[derive(Debug, PartialEq)]
pub enum Shape {
    /// Nothing follows the token.
    Token,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

impl Argument {
    fn new(token: Option<&'static str>, shape: Shape) -> Self {
        Self { token, shape, optional: false, multiple: false, repeats_token: false }
    }

    pub fn name(&self) -> String {
        match &self.shape {
            Shape::Token => self.token.unwrap_or_default().to_lowercase(),
            Shape::Value(name) => (*name).to_owned(),
            Shape::OneOf(parts) | Shape::Block(parts) => {
                parts.iter().map(Self::name).collect::<Vec<_>>().join("-")
            }
        }
    }

    fn is_plain(&self) -> bool {
        self.token.is_none() && !self.optional && !self.multiple
    }
}

pub fn parse(syntax: &'static str) -> Vec<Argument> {
    let is_mark = |c| "[]<>|".contains(c);
    let pieces = syntax.split_whitespace().flat_map(|word| word.split_inclusive(is_mark));
    let words = pieces.flat_map(|piece| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
        [word, mark]
    });
    choice(&mut words.filter(|word| !word.is_empty()).peekable()).0
}

/// Reads to the end of the enclosing brackets. Also says whether their content ends with `...`.
fn choice(words: &mut Peekable<impl Iterator<Item = &'static str>>) -> (Vec<Argument>, bool) {
    let mut alternatives = Vec::new();
    loop {
        let parts = sequence(words);
        let repeats = words.next_if_eq(&"...").is_some();
        let is_last = words.next() != Some("|");
        if is_last && alternatives.is_empty() {
            return (parts, repeats);
        }
        alternatives.push(combine(parts));
        if is_last {
            return (vec![Argument::new(None, Shape::OneOf(alternatives))], repeats);
        }
    }
}

fn sequence(words: &mut Peekable<impl Iterator<Item = &'static str>>) -> Vec<Argument> {
    let mut parts = Vec::new();
    while let Some(word) = words.next_if(|word| !matches!(*word, "]" | ">" | "|" | "...")) {
        let part = match word {
            "[" | "<" => {
                let (inner, repeats) = choice(words);
                let is_echo = repeats && parts.ends_with(&inner);
                if is_echo {
                    parts.truncate(parts.len() - inner.len());
                }
                let mut group = combine(inner);
                group.optional |= word == "[" && !is_echo;
                group.multiple |= repeats;
                group.repeats_token |= repeats && group.token.is_some();
                group
            }
            _ if word.contains(char::is_lowercase) => Argument::new(None, Shape::Value(word)),
            _ => Argument::new(Some(word), Shape::Token),
        };
        parts.push(part);
    }
    parts
}

/// One argument that stands for `parts` in a row.
fn combine(mut parts: Vec<Argument>) -> Argument {
    let has_token =
        matches!(&parts[..], [first, _, ..] if first.shape == Shape::Token && !first.optional);
    let token = if has_token { parts.remove(0).token } else { None };
    match &parts[..] {
        [_] if token.is_none() => parts.remove(0),
        [only] if only.is_plain() => Argument { token, ..parts.remove(0) },
        _ => Argument::new(token, Shape::Block(parts)),
    }
}
