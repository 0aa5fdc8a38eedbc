//! `cjson.decode`.

use std::borrow::Cow;

use super::{Options, Switch, begin};
use crate::vm::{Outcome, Raise, Stack};

pub fn decode(stack: &mut Stack) -> Outcome {
    let options = begin(stack)?;
    let whole = stack.text(1)?;
    let mut decoder = Decoder { options, whole, rest: whole, token_start: 0 };
    let first = decoder.token();
    decoder.value(stack, first, 0)?;
    match decoder.token() {
        Token::End => Ok(()),
        other => Err(decoder.unexpected("the end", &other)),
    }
}

#[derive(PartialEq)]
enum Token<'a> {
    Punctuation(u8),
    String(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

struct Decoder<'a> {
    options: Options,
    whole: &'a [u8],
    rest: &'a [u8],
    token_start: usize,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, stack: &mut Stack, token: Token, depth: i32) -> Outcome {
        stack.reserve()?;
        match token {
            Token::String(text) => stack.push_string(text),
            Token::Number(number) => stack.push_number(number),
            Token::Boolean(value) => stack.push_boolean(value),
            Token::Null => stack.push_null(),
            Token::Punctuation(b'[' | b'{') if depth == self.options.decode_depth => {
                return Err(Raise::message(format!(
                    "Found too many nested data structures ({}) at character {}",
                    depth + 1,
                    self.token_start + 1
                )));
            }
            Token::Punctuation(b'[') => self.array(stack, depth + 1)?,
            Token::Punctuation(b'{') => self.object(stack, depth + 1)?,
            other => return Err(self.unexpected("value", &other)),
        }
        Ok(())
    }

    fn array(&mut self, stack: &mut Stack, depth: i32) -> Outcome {
        let (table, mut index) = (stack.push_table(0, 0), 0);
        while let Some(token) = self.item(index == 0, b']', "comma or array end")? {
            index += 1;
            self.value(stack, token, depth)?;
            stack.set_element(table, index);
        }
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack, depth: i32) -> Outcome {
        let (table, mut is_first) = (stack.push_table(0, 0), true);
        while let Some(key) =
            self.item(std::mem::take(&mut is_first), b'}', "comma or object end")?
        {
            let Token::String(key) = key else {
                return Err(self.unexpected("object key string", &key));
            };
            stack.push_string(key);
            let token = match self.token() {
                Token::Punctuation(b':') => self.token(),
                other => return Err(self.unexpected("colon", &other)),
            };
            self.value(stack, token, depth)?;
            stack.set(table)?;
        }
        Ok(())
    }

    /// The first token of a container's next item, or `None` at its `end`.
    fn item(&mut self, is_first: bool, end: u8, expected: &str) -> Outcome<Option<Token<'a>>> {
        match self.token() {
            token if token == Token::Punctuation(end) => Ok(None),
            token if is_first => Ok(Some(token)),
            Token::Punctuation(b',') => Ok(Some(self.token())),
            other => Err(self.unexpected(expected, &other)),
        }
    }

    fn token(&mut self) -> Token<'a> {
        self.rest = self.rest.trim_ascii_start();
        self.token_start = self.whole.len() - self.rest.len();
        let (token, len) = match self.rest {
            [] | [0, ..] => (Token::End, 0),
            [byte @ (b'{' | b'}' | b'[' | b']' | b',' | b':'), ..] => {
                (Token::Punctuation(*byte), 1)
            }
            [b'"', rest @ ..] => {
                self.rest = rest;
                return self.string().map_or_else(Token::Invalid, Token::String);
            }
            rest if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            rest if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            rest if rest.starts_with(b"null") => (Token::Null, 4),
            rest => {
                let is_in_number =
                    |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                let word = &rest[..rest.iter().take_while(is_in_number).count()];
                let why = match word {
                    [b'-' | b'0'..=b'9', ..] => "invalid number",
                    _ => "invalid token",
                };
                (self.number(word).map_or(Token::Invalid(why), Token::Number), word.len())
            }
        };
        self.rest = &self.rest[len..];
        token
    }

    fn number(&self, word: &[u8]) -> Option<f64> {
        let text = str::from_utf8(word).ok().filter(|text| !text.starts_with('.'))?;
        let (sign, digits) = text.strip_prefix('-').map_or((1.0, text), |digits| (-1.0, digits));
        let is_standard = matches!(
            digits.as_bytes(),
            [b'0'] | [b'0', b'.' | b'e' | b'E', ..] | [b'1'..=b'9', ..]
        );
        if !is_standard && self.options.decode_invalid == Switch::Off {
            return None;
        }
        match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
            Some(hex) => u64::from_str_radix(hex, 16).ok().map(|number| sign * number as f64),
            None => text.parse().ok(),
        }
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, &'static str> {
        let mut unescaped = Vec::new();
        loop {
            let len = self.rest.iter().position(|byte| matches!(byte, b'"' | b'\\'));
            let (plain, rest) = self.rest.split_at(len.ok_or("unexpected end of string")?);
            self.rest = &rest[1..];
            if rest[0] == b'"' && unescaped.is_empty() {
                return Ok(Cow::Borrowed(plain));
            }
            unescaped.extend_from_slice(plain);
            if rest[0] == b'"' {
                return Ok(Cow::Owned(unescaped));
            }
            let character = match self.rest.split_off_first() {
                Some(&same @ (b'"' | b'\\' | b'/')) => char::from(same),
                Some(b'b') => '\x08',
                Some(b't') => '\t',
                Some(b'n') => '\n',
                Some(b'f') => '\x0c',
                Some(b'r') => '\r',
                Some(b'u') => self.code_point().ok_or("invalid unicode escape code")?,
                _ => return Err("invalid escape code"),
            };
            unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn code_point(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        char::from_u32(first.into()).or_else(|| {
            self.rest = self.rest.strip_prefix(b"\\u")?;
            char::decode_utf16([first, self.code_unit()?]).next()?.ok()
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        self.rest.split_off(..4)?.iter().try_fold(0, |unit, &digit| {
            char::from(digit).to_digit(16).map(|digit| unit << 4 | digit as u16)
        })
    }

    fn unexpected(&self, expected: &str, token: &Token) -> Raise {
        let found = match token {
            Token::Punctuation(b'{') => "T_OBJ_BEGIN",
            Token::Punctuation(b'}') => "T_OBJ_END",
            Token::Punctuation(b'[') => "T_ARR_BEGIN",
            Token::Punctuation(b']') => "T_ARR_END",
            Token::Punctuation(b':') => "T_COLON",
            Token::Punctuation(_) => "T_COMMA",
            Token::String(_) => "T_STRING",
            Token::Number(_) => "T_NUMBER",
            Token::Boolean(_) => "T_BOOLEAN",
            Token::Null => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(why) => why,
        };
        let at = self.token_start + 1;
        Raise::message(format!("Expected {expected} but found {found} at character {at}"))
    }
}
