//! The client's side of the protocol: writing requests and reading replies.

use std::io::{self, BufRead, ErrorKind, Read};

const MAX_DEPTH: usize = 64;
const MAX_LINE_BYTES: u64 = 1024 * 1024;

/// Appends one request to `out`.
pub fn write_request(
    out: &mut Vec<u8>,
    args: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
) {
    let header = |out: &mut Vec<u8>, kind, len: usize| {
        out.push(kind);
        out.extend_from_slice(itoa::Buffer::new().format(len).as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    let args = args.into_iter();
    header(out, b'*', args.len());
    for arg in args {
        header(out, b'$', arg.as_ref().len());
        out.extend_from_slice(arg.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}

/// One decoded RESP2 or RESP3 reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Status(String),
    Error(String),
    Integer(i64),
    Double(f64),
    Bulk(Vec<u8>),
    Verbatim(String),
    Array(Vec<Value>),
    Set(Vec<Value>),
    Push(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

impl Value {
    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    /// Blocks until one whole reply has been read.
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        read_nested(input, 0)
    }

    /// The text of a status, bulk or verbatim string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Status(text) | Self::Verbatim(text) => Some(text),
            Self::Bulk(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            _ => None,
        }
    }

    /// The elements of an array or a set.
    pub fn as_slice(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) | Self::Set(items) => Some(items),
            _ => None,
        }
    }
}

fn read_nested(input: &mut impl BufRead, depth: usize) -> io::Result<Value> {
    let mut line = Vec::new();
    if input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let malformed = || {
        let shown = line[..line.len().min(60)].escape_ascii();
        io::Error::new(ErrorKind::InvalidData, format!("not a RESP reply: {shown}"))
    };
    let [kind, body @ .., b'\r', b'\n'] = &line[..] else { return Err(malformed()) };
    let text = || String::from_utf8_lossy(body).into_owned();
    let number = || crate::parse_i64(body).ok_or_else(malformed);
    let len = || u64::try_from(number()?).map_err(|_| malformed());
    let mut child = || read_nested(input, depth + 1);
    Ok(match kind {
        _ if depth > MAX_DEPTH => return Err(malformed()),
        b'_' => Value::Null,
        b'$' | b'*' if body == b"-1" => Value::Null,
        b'+' => Value::Status(text()),
        b'-' => Value::Error(text()),
        b':' => Value::Integer(number()?),
        b',' => Value::Double(text().parse().map_err(|_| malformed())?),
        b'*' => Value::Array((0..len()?).map(|_| child()).collect::<Result<_, _>>()?),
        b'~' => Value::Set((0..len()?).map(|_| child()).collect::<Result<_, _>>()?),
        b'>' => Value::Push((0..len()?).map(|_| child()).collect::<Result<_, _>>()?),
        b'%' => {
            Value::Map((0..len()?).map(|_| Ok((child()?, child()?))).collect::<io::Result<_>>()?)
        }
        b'$' => Value::Bulk(read_payload(input, len()?)?),
        b'=' => {
            let payload = read_payload(input, len()?)?;
            let text = payload.get("txt:".len()..).ok_or_else(malformed)?;
            Value::Verbatim(String::from_utf8_lossy(text).into_owned())
        }
        _ => return Err(malformed()),
    })
}

fn read_payload(input: &mut impl BufRead, len: u64) -> io::Result<Vec<u8>> {
    let mut payload = Vec::new();
    input.take(len).read_to_end(&mut payload)?;
    input.read_exact(&mut [0; 2])?;
    Ok(payload)
}
