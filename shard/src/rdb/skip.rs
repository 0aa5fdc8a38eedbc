//! Finding where a value ends without building it, so that another thread can.

use super::decode::text_score;
use super::{Form, Reader, Result, stream};

const TIME_BYTES: usize = 8;

pub fn skip(form: Form, input: &mut Reader) -> Result {
    let strings = |input: &mut Reader, count| (0..count).try_for_each(|_| input.skip_string());
    if matches!(form, Form::HashWithDeadlines | Form::HashListpackWithDeadlines) {
        input.bytes(TIME_BYTES)?;
    }
    // Whether an element starts with a number, then its strings, then its raw bytes.
    let (has_number, string_count, raw_bytes) = match form {
        Form::String
        | Form::ListZiplist
        | Form::SetIntset
        | Form::SetListpack
        | Form::ZsetZiplist
        | Form::ZsetListpack
        | Form::HashZipmap
        | Form::HashZiplist
        | Form::HashListpack
        | Form::HashListpackWithDeadlines => return input.skip_string(),
        Form::Stream
        | Form::StreamWithCounters
        | Form::StreamWithActiveTimes
        | Form::StreamWithProducers
        | Form::StreamWithNacks => return stream::read(form, input).map(drop),
        Form::ZsetWithTextScores => {
            return (0..input.length()?)
                .try_for_each(|_| input.skip_string().and_then(|()| text_score(input).map(drop)));
        }
        Form::List | Form::ListZiplists | Form::Set => (false, 1, 0),
        Form::ListListpacks => (true, 1, 0),
        Form::Zset => (false, 1, size_of::<f64>()),
        Form::Hash => (false, 2, 0),
        Form::HashWithDeadlines => (true, 2, 0),
        Form::ValkeyHashWithDeadlines => (false, 2, TIME_BYTES),
    };
    for _ in 0..input.length()? {
        if has_number {
            input.length()?;
        }
        strings(input, string_count)?;
        input.bytes(raw_bytes)?;
    }
    Ok(())
}
