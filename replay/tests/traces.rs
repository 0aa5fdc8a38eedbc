//! Reading trace files.

use std::io::Write;

use slotcache_replay::trace::{Format, TraceFile};
use slotcache_replay::{Defaults, Op, Source};

/// Key, operation, time, size and TTL.
type Row = (String, Op, u64, u32, u64);

fn read_as(format: Option<Format>, contents: impl AsRef<[u8]>) -> anyhow::Result<Vec<Row>> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(contents.as_ref())?;
    let trace = TraceFile::new(file.path(), format, Defaults { rate: 1, ..Defaults::default() })?;
    let mut rows = Vec::new();
    for chunk in trace.open(&|_| ())? {
        rows.extend(chunk?.iter().map(|(key, request)| {
            let key = String::from_utf8_lossy(key).into_owned();
            (key, request.op, request.time_ms, request.value_bytes, request.ttl_ms)
        }));
    }
    Ok(rows)
}

fn read(contents: impl AsRef<[u8]>) -> Vec<Row> {
    read_as(None, contents).unwrap()
}

fn refusal(contents: impl AsRef<[u8]>) -> String {
    format!("{:#}", read_as(None, contents).unwrap_err())
}

fn row(key: &str, op: Op, time_ms: u64, bytes: u32, ttl_ms: u64) -> Row {
    (key.into(), op, time_ms, bytes, ttl_ms)
}

const TABLE: &str = "time,key,op,size,ttl\n10,a,set,1200,60\n11.5,a,get,,\n12,b,del,,\n";

fn table_rows() -> Vec<Row> {
    vec![
        row("a", Op::Write, 0, 1200, 60_000),
        row("a", Op::Fetch, 1500, 1200, 60_000),
        row("b", Op::Delete, 2000, 100, 0),
    ]
}

#[test]
fn a_list_of_keys_is_read_at_the_default_rate() {
    let rows = [row("a", Op::Fetch, 0, 100, 0), row("key", Op::Fetch, 1000, 100, 0)];
    for list in ["a\nkey", "a\r\n\r\nkey \r\n", "a\rkey\r", "\u{feff}a\nkey\n", "Key\na\nkey\n"] {
        assert_eq!(read(list), rows, "{list:?}");
    }
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    for table in [
        TABLE.into(),
        TABLE.replace(',', "\t"),
        TABLE.replace('\n', ",,\r\n"),
        TABLE.replace(',', " , "),
        TABLE.replace("1200", "\"1,200\""),
        format!("sep=;\n{}", TABLE.replace(',', ";").replace('.', ",")),
        format!("\u{feff}Monday's trace,,,,\n,,,,\n{TABLE},,,,\ntime,key,op,size,ttl\n"),
        TABLE.replace("time,key,op,size,ttl", "Timestamp,\"Key\",Operation,Value size,TTL (s)"),
        TABLE.replace("1200", "1200.0").replace("ttl", "ttl_ms").replace("60", "60000"),
        "key,ts,op,size,ttl,note\na,2026-01-31 23:59:59,SET,1200,60,\"two\nlines\"\n\
         a,2026-02-01T01:00:00.5+01:00,GET\nb,1769904001000,DEL\n"
            .into(),
    ] {
        assert_eq!(read(&table), table_rows(), "{table}");
    }
    let utf16 = format!("\u{feff}{TABLE}");
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), table_rows());
}

#[test]
fn compressed_traces_are_read_and_truncated_ones_refused() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(TABLE.as_bytes()).unwrap();
    let xz = liblzma::encode_all(TABLE.as_bytes(), 1);
    for packed in [gzip.finish(), xz, zstd::encode_all(TABLE.as_bytes(), 1)] {
        let packed = packed.unwrap();
        assert_eq!(read(&packed), table_rows());
        assert!(refusal(&packed[..packed.len() - 9]).contains("cannot read on from line"));
    }
}

#[test]
fn twitter_reads_take_the_size_and_ttl_of_the_last_write() {
    let trace = "7,k1,2,300,11,add,60\n8,k1,2,0,11,gets,0\n8,k,2,3,40,12,get,0\n";
    let rows = [
        row("k1", Op::Write, 0, 300, 60_000),
        row("k1", Op::Fetch, 1000, 300, 60_000),
        row("k2", Op::Fetch, 1000, 40, 0),
    ];
    assert_eq!(read(trace), rows);
}

#[test]
fn monitor_output_follows_the_command_table() {
    let trace = r#"OK
1700000000.000000 [0 127.0.0.1:5000] "SET" "a b" "x\x00\"" "ex" "9"
1700000000.250000 [0 [::1]:5000] "ping"
1700000000.500000 [0 lua] "mget" "a b" "c"
1700000001.000000 [0 unix:/run/s] "PEXPIREAT" "c" "1700000003000"
1700000001.000000 [0 127.0.0.1:5000] "unlink" "c"
"#;
    let rows = [
        row("a b", Op::Write, 0, 3, 9000),
        row("a b", Op::Fetch, 500, 3, 9000),
        row("c", Op::Fetch, 500, 100, 0),
        row("c", Op::Expire, 1000, 100, 2000),
        row("c", Op::Delete, 1000, 100, 2000),
    ];
    assert_eq!(read(trace), rows);
}

#[test]
fn a_bad_line_is_reported_by_number() {
    for (line, complaint) in [
        ("13,a,fetch,,", "the operation 'fetch'"),
        ("13,a,set,-1,", "the size '-1'"),
        ("13,a,set,1e99,", "the size '1e99'"),
        ("13,a,set,12.000,", "'12.000' could be thousands"),
        ("13,a,set,n/a,", "'n/a' is not a plain number"),
        ("01/02/2026 10:00,a,get,,", "the time '01/02/2026 10:00'"),
        ("13,,get,,", "the key is missing"),
        ("13,a,get,,,7", "found 6 fields where 5 are expected"),
    ] {
        let refusal = refusal(format!("{TABLE}\n{line}\n").replace('\n', "\r\n"));
        assert!(refusal.contains(&format!("line 6: {complaint}")), "{refusal}");
    }
    assert!(refusal(format!("{TABLE}13,\"a\n14,b\n")).contains("quote on line 5 is never closed"));
    assert!(refusal("key;size\na;1,200\n").contains("line 2: '1,200' could be thousands"));
}

#[test]
fn what_is_not_a_trace_is_refused() {
    assert!(refusal("").contains("no requests"));
    assert!(refusal("key,size\n").contains("no requests"));
    assert!(refusal("PK\x03\x04\0\0").contains("NUL"));
    assert!(refusal("key,size,bytes\na,1,2\n").contains("'bytes' repeats"));
    assert!(refusal("1,a\n2,b\n").contains("--format keys"));
    assert_eq!(read_as(Some(Format::Keys), "1,a\n").unwrap(), [row("1,a", Op::Fetch, 0, 100, 0)]);
}
