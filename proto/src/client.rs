//! A blocking client over any stream.

use std::io::{self, BufReader, Read, Write};
use std::str::FromStr;

use crate::{Value, write_request};

/// Queued requests go out by themselves once they are this long.
const QUEUE_BYTES: usize = 64 << 10;

pub struct Client<S> {
    stream: BufReader<S>,
    queued: Vec<u8>,
}

impl<S: Read + Write> Client<S> {
    pub fn new(stream: S) -> Self {
        Self { stream: BufReader::new(stream), queued: Vec::new() }
    }

    pub fn into_stream(self) -> S {
        self.stream.into_inner()
    }

    /// Adds a request to those that the next [`flush`](Self::flush) sends.
    pub fn queue(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<()> {
        write_request(&mut self.queued, args);
        if self.queued.len() < QUEUE_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.get_mut().write_all(self.queued.drain(..).as_slice())
    }

    /// Sends bytes as they are, after the queued requests.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.flush()?;
        self.stream.get_mut().write_all(bytes)
    }

    pub fn receive(&mut self) -> io::Result<Value> {
        Value::read(&mut self.stream)
            .map_err(|error| io::Error::new(error.kind(), format!("no reply: {error}")))
    }

    /// An error reply is an error, with a text that is safe to print.
    pub fn receive_success(&mut self) -> io::Result<Value> {
        match self.receive()? {
            Value::Error(error) => {
                let error = error.replace(char::is_control, "?");
                Err(io::Error::other(format!("the server answered: {error}")))
            }
            reply => Ok(reply),
        }
    }

    /// Runs one command. An error reply is an error.
    pub fn call(&mut self, args: &[&str]) -> io::Result<Value> {
        self.queue(args)?;
        self.flush()?;
        self.receive_success()
    }

    pub fn log_in(&mut self, user: Option<&str>, password: &str) -> io::Result<()> {
        let words = [Some("AUTH"), user, Some(password)];
        self.call(&Vec::from_iter(words.into_iter().flatten())).map(drop)
    }

    /// The text of `INFO`, to look into with [`Fields::of_lines`].
    pub fn info(&mut self) -> io::Result<String> {
        let text = self.call(&["INFO"])?.as_str().map(str::to_owned);
        text.ok_or_else(|| io::Error::other("INFO gave no text"))
    }
}

/// Named values, as `INFO` writes them.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    text: &'a str,
    between_fields: char,
    after_name: char,
}

impl<'a> Fields<'a> {
    /// A `name:value` on each line.
    pub fn of_lines(text: &'a str) -> Self {
        Self { text, between_fields: '\n', after_name: ':' }
    }

    /// A `name=value,name=value` list, which is what some lines hold.
    pub fn of_list(text: &'a str) -> Self {
        Self { text, between_fields: ',', after_name: '=' }
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.text.split(self.between_fields).filter_map(move |field| {
            field.split_once(self.after_name).map(|(name, value)| (name, value.trim()))
        })
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.iter().find(|field| field.0 == name).map(|field| field.1)
    }

    pub fn get<T: FromStr>(self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }
}
