//! Reading trace files.

use std::io::Write;

use slotcache_replay::Op;
use slotcache_replay::trace::{Format, TraceFile};
use slotcache_replay::traffic::{Assumptions, Traffic};

use crate::{file, requests, traffic_of};

/// Key, operation, time, size and TTL.
type Row = (String, Op, u64, u32, u64);

const ASSUMED: Assumptions =
    Assumptions { value_bytes: Some(100), ttl_ms: 0, rate: 1, fills: true, keeps_strings: false };

fn rows(traffic: &Traffic) -> anyhow::Result<Vec<Row>> {
    let requests = requests(traffic)?.into_iter();
    Ok(requests.map(|(key, it)| (key, it.op, it.time_ms, it.value_bytes, it.ttl_ms)).collect())
}

fn read_as(format: Option<Format>, contents: impl AsRef<[u8]>) -> anyhow::Result<Vec<Row>> {
    rows(&Traffic::new(vec![Box::new(TraceFile::new(file(contents).path(), format)?)], ASSUMED))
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
        row("b", Op::Delete, 2000, 0, 0),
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
        row("c", Op::Expire, 1000, 0, 2000),
        row("c", Op::Delete, 1000, 0, 0),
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
        (
            "01/02/2026 10:00,a,get,,",
            "the time '01/02/2026 10:00' could have the day or the month first",
        ),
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

#[test]
fn columns_between_spaces_are_read_or_refused_with_the_cause() {
    let expected = [row("1", Op::Fetch, 0, 7454, 0), row("15", Op::Fetch, 1000, 20, 0)];
    for table in
        ["2 1 7454\n3 15 20\n", "  2   1 7454 \r\n3\t15\t20", "time id size\n2 1 7454\n3 15 20\n"]
    {
        assert_eq!(read(table), expected, "{table:?}");
    }
    for unclear in
        ["9 1 7454\n3 15 20\n", "1 7454\n15 20\n", "5 1 0 0\n7 1 0 1\n", "2 get a\n3 get b\n"]
    {
        assert!(refusal(unclear).contains("--columns"), "{unclear:?}");
    }
    let named = TraceFile::new(file("1 x 7454 2\n15 y 20 3\n").path(), None).unwrap();
    let named = Box::new(named.with_titles(Some("key,-,size,time".into())));
    assert_eq!(rows(&Traffic::new(vec![named], ASSUMED)).unwrap(), expected);
    assert_eq!(read("user 17\nthe key of all\n")[1].0, "the key of all");
    assert_eq!(read("id,key\n1,a\n")[0].0, "a");
}

#[test]
fn metas_traces_are_read_whole() {
    let trace = "key,op,size,op_count,key_size\n1,GET_LEASE,0,1,3\n1,SET_LEASE,40,1,3\n\
                 10,GET,70,2,3\n7,GET,5,0,3\n10,DELETE,0,1,3\n";
    let rows = [
        row("1  ", Op::Fetch, 0, 40, 0),
        row("1  ", Op::Write, 1000, 40, 0),
        row("10 ", Op::Fetch, 2000, 70, 0),
        row("10 ", Op::Fetch, 3000, 70, 0),
        row("10 ", Op::Delete, 5000, 0, 0),
    ];
    assert_eq!(read(trace), rows);
    assert!(refusal(format!("{trace}Total,,115,5,15\n")).contains("line 7: there is a count"));
    assert_eq!(read("op_time,key,op,op_count\n5,a,GET,1\n65,a,GET,1\n")[1].2, 60_000);
}

#[test]
fn dates_are_read_unless_they_are_ambiguous() {
    let since_new_year = |dates: &[&str]| {
        let rows: String = dates.iter().map(|date| format!("{date};a\n")).collect();
        Ok::<_, anyhow::Error>(
            read_as(None, format!("time;key\n2026-01-01;a\n{rows}"))?.pop().unwrap().2,
        )
    };
    const HOUR_MS: u64 = 3_600_000;
    for date in [
        "2026/01/31 10:00:00",
        "31 Jan 2026 10:00",
        "31 January 2026 10:00:00.000",
        "Jan 31, 2026 10:00 AM",
        "Sat, 31 Jan 2026 10:00:00 GMT",
        "31/Jan/2026:11:00:00 +0100",
        "31.01.2026 10:00",
        "31/01/2026 10:00",
        "1/31/2026 10:00:00 AM",
        "2026-01-31 10:00:00 UTC",
        "2026-01-31T10:00",
        "2026-01-31T05:00:00-05:00",
    ] {
        assert_eq!(since_new_year(&[date]).unwrap(), (30 * 24 + 10) * HOUR_MS, "{date}");
    }
    assert_eq!(since_new_year(&["31/01/2026", "01/02/2026 00:00"]).unwrap(), 31 * 24 * HOUR_MS);
    assert_eq!(since_new_year(&["02/02/2026"]).unwrap(), 32 * 24 * HOUR_MS);
    for dates in [
        &["01/02/2026"][..],
        &["02/02/2026", "02/03/2026"],
        &["31/01/26"],
        &["2026/02/30"],
        &["10:00"],
    ] {
        assert!(since_new_year(dates).is_err(), "{dates:?}");
    }
}

#[test]
fn a_time_that_may_be_a_spreadsheets_date_needs_a_unit() {
    for table in ["time,key\n46053.4167,a\n", "time;key\n46053,4167;a\n", "ts\tkey\n46053\ta\n"] {
        let refusal = refusal(table);
        assert!(refusal.contains("line 2: the time '46053"), "{refusal}");
        assert!(refusal.contains("spreadsheet's count of days"), "{refusal}");
    }
    assert_eq!(read("time_s,key\n46053.25,a\n46054,a\n")[1].2, 750);
    assert_eq!(read("time,key\n0,a\n46053.25,a\n")[1].2, 46_053_250);
    assert_eq!(read("46053 1 20\n46055 1 20\n")[1].2, 2000);
}

#[test]
fn a_code_fence_is_no_part_of_a_trace() {
    let capture = "1700000000.0 [0 lua] \"GET\" \"a\"\n";
    for trace in ["a\nb\n", "key\na\n", TABLE, "7,k1,2,300,11,add,60\n", "2 1 7454\n", capture] {
        for fenced in [format!("```\n{trace}```\n"), format!("```csv\r\n{trace}```")] {
            assert_eq!(read(&fenced), read(trace), "{fenced}");
        }
    }
}

#[test]
fn traces_are_merged_by_time() {
    let order = |traces: &[&str]| {
        let rows = rows(&traffic_of(traces, ASSUMED)).unwrap();
        rows.iter().map(|row| format!("{}{} ", row.0, row.2 / 1000)).collect::<String>()
    };
    assert_eq!(order(&["time,key\n12,a\n15,a\n", "key;ts\nb;10\nb;13\nb;19\n"]), "b0 a2 b3 a5 b9 ");
    assert_eq!(order(&["a\na\n", "b\nb\nb\n"]), "a0 b0 a1 b1 b2 ");
    assert_eq!(
        order(&["time,key\n1700000000,a\n1700000002,a\n", "time,key\n7,b\n8,b\n"]),
        "a0 b0 b1 a2 "
    );
}

#[test]
fn a_capture_may_end_in_the_middle_of_a_line() {
    let capture =
        "1700000000.0 [0 lua] \"GET\" \"a\"\n".repeat(30) + "1700000000.0 [0 lua] \"SET\" \"a";
    assert_eq!(read(&capture).len(), 30);
    assert!(refusal(capture + "\n").contains("line 31"));
}
