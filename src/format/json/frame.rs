//! Turns a chunk of JSON lines into rows, and cuts out the fields that the topology names.

use crate::format::{Framed, Framer};
use crate::record::{Batch, Row, Span};

const NOT_UTF8: &str = "the line is not UTF-8; set [csv] encoding, as in \"windows-1252\"";

pub(in crate::format) fn frame(framer: &mut Framer, batch: &mut Batch, length: usize) -> Framed {
    let Batch { chunk, arena, rows, cells, stride, layout, .. } = batch;
    let text = &chunk[..length];
    let is_utf8 = |text| simdutf8::basic::from_utf8(text).is_ok();
    let all_utf8 = is_utf8(text);
    // For each field, the last line on which a key spelled it exactly.
    let mut exact_on = vec![u32::MAX; *stride];
    let (mut start, mut line) = (0, 0);
    while start < length {
        let base = cells.len();
        cells.resize(base + *stride, Span::EMPTY);
        let scanned = framer.json.scan(layout, text, start, |member, target| {
            for &(field, exact) in &target.fields {
                if exact {
                    exact_on[field.index()] = line;
                } else if exact_on[field.index()] == line {
                    continue;
                }
                cells[base + field.index()] = match member.plain(text) {
                    Some(range) => Span::of(range.start as u32, range.end as u32),
                    None => Span::stored(arena, |arena| member.unescape(text, arena)),
                };
            }
        });
        let newline = scanned.unwrap_or_else(|fault| {
            fault.at + memchr::memchr(b'\n', &text[fault.at..]).expect("a chunk ends in a newline")
        });
        let raw = text[start..newline].strip_suffix(b"\r").unwrap_or(&text[start..newline]);
        let row = Row { start: start as u32, end: (start + raw.len()) as u32, line, ..Row::default() };
        match scanned {
            Err(_) if raw.trim_ascii().is_empty() => {}
            _ if !framer.fits(row) => {}
            Err(fault) => framer.refuse(row, fault.reason(text, start)),
            Ok(_) if !all_utf8 && !is_utf8(raw) => framer.refuse(row, NOT_UTF8.into()),
            Ok(_) => rows.push(row),
        }
        cells.truncate(rows.len() * *stride);
        (start, line) = (newline + 1, line + 1);
    }
    Framed { bytes: length, lines: line }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::value::RawValue;
    use serde_json::{Map, Value};

    use super::super::grammar::MAX_DEPTH;
    use super::*;
    use crate::format::{Binder, Chunker, CsvOptions, Format};
    use crate::record::FieldTable;
    use crate::{Body, Field, Reason};

    const NAMES: [&str; 4] = ["a", "b", "é\"", "a key longer than sixteen bytes"];

    fn frame_all(text: &[u8]) -> Vec<Result<Vec<String>, Reason>> {
        frame_in_chunks(text, text.len())
    }

    /// For each line that is not blank, the values of `NAMES` or the reason.
    fn frame_in_chunks(text: &[u8], size: usize) -> Vec<Result<Vec<String>, Reason>> {
        let mut fields = FieldTable::default();
        let names = NAMES.map(|name| fields.intern(name));
        fields.named.iter_mut().for_each(|named| named.from_source = true);
        let binder = Binder::new(fields, CsvOptions::default(), Some(Format::Jsonl), 1 << 24);
        let (mut batch, mut framer) = (Batch::new(NAMES.len()), Framer::new(1 << 24));
        batch.layout = binder.bind(&binder.no_header("").unwrap()).unwrap();
        let body = Body::Reader(Box::new(std::io::Cursor::new(text.to_vec())));
        let (mut chunker, mut all) = (Chunker::open("", body, Default::default(), &binder, false).unwrap(), Vec::new());
        loop {
            // The buffer keeps the bytes of earlier chunks past its end, as a worker's does.
            let cut = chunker.next(&mut batch.chunk, size).unwrap();
            framer.frame(&mut batch, cut.length, true);
            let values =
                |row| names.map(|field: Field| String::from_utf8(batch.get(row, field).into()).unwrap()).to_vec();
            let records = batch.rows.iter().zip(0..).map(|(row, index)| (row.line, Ok(values(index))));
            let mut lines: Vec<_> =
                records.chain(framer.faults.drain(..).map(|(row, reason)| (row.line, Err(reason)))).collect();
            lines.sort_by_key(|(line, _)| *line);
            all.extend(lines.into_iter().map(|(_, result)| result));
            if cut.last {
                return all;
            }
        }
    }

    fn space(random: &mut Rng) -> &'static str {
        random.choice(["", "", "", "", "", " ", "\t \r"]).unwrap()
    }

    fn value(random: &mut Rng, depth: u32) -> String {
        let pieces =
            ["x", "abcdefg", "é", "😀", r"\n", r"\\", r#"\""#, r"\/", r"\u00e9", r"\ud83d\uDE00", "}", ",", " ", "!#"];
        match random.u32(0..if depth < 3 { 6 } else { 4 }) {
            0 | 1 => {
                format!("\"{}\"", (0..random.u32(0..6)).map(|_| random.choice(pieces).unwrap()).collect::<String>())
            }
            2 => random.choice(["0", "-0", "17", "-1.50", "2e3", "1.5E-2", "12345678901234567890123"]).unwrap().into(),
            3 => random.choice(["true", "false", "null"]).unwrap().into(),
            4 => format!(
                "[{}{}]",
                (0..random.u32(0..3)).map(|_| value(random, depth + 1)).collect::<Vec<_>>().join(", "),
                space(random)
            ),
            _ => object(random, depth + 1),
        }
    }

    fn object(random: &mut Rng, depth: u32) -> String {
        let keys = ["a", "b", r"\u0062", r#"é\""#, NAMES[3], "a key longer than sixteen bytes too", "other", ""];
        let count = random.u32(0..5);
        let member = |_| {
            let [one, two, three, four] = [(); 4].map(|()| space(random));
            format!("{one}\"{}\"{two}:{three}{}{four}", random.choice(keys).unwrap(), value(random, depth))
        };
        format!("{{{}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
    }

    /// `None` where serde_json has a limit that JSON lacks.
    fn oracle(line: &[u8]) -> Option<Option<Vec<String>>> {
        if let Err(error) = serde_json::from_slice::<Map<String, Value>>(line) {
            return (!error.to_string().contains("out of range")).then_some(None);
        }
        let members: std::collections::HashMap<String, Box<RawValue>> = serde_json::from_slice(line).unwrap();
        let text =
            |raw: &str| serde_json::from_str::<Option<String>>(raw).map_or(raw.into(), Option::unwrap_or_default);
        // A damaged key may have become another spelling of a name.
        let alike = |key: &String| {
            !NAMES.contains(&&**key) && NAMES.map(crate::record::normalize).contains(&crate::record::normalize(key))
        };
        let values = NAMES.map(|name| members.get(name).map(|raw| text(raw.get())).unwrap_or_default());
        (!members.keys().any(alike)).then(|| Some(values.into()))
    }

    #[test]
    fn lines_are_read_or_refused_as_serde_json_does() {
        let (mut random, mut text, mut want) = (Rng::with_seed(3), Vec::new(), Vec::new());
        while want.len() < 10_000 {
            let mut line =
                format!("{}{}{}", space(&mut random), object(&mut random, 0), space(&mut random)).into_bytes();
            let (at, byte) = (random.usize(..line.len()), *random.choice(b"\"\\{}[],:0-.eu \t\x01\xff").unwrap());
            match random.u32(0..8) {
                0 => line[at] = byte,
                1 => line.insert(at, byte),
                2 => drop(line.remove(at)),
                3 => line.truncate(at),
                _ => {}
            }
            if let Some(values) = oracle(&line).filter(|_| !line.trim_ascii().is_empty()) {
                text.extend(line.iter().chain(b"\n"));
                want.push((line, values));
            }
        }
        for size in [1, 7, 16, 63, 64, 65, 1000, 4096, 256 << 10] {
            let got = frame_in_chunks(&text, size);
            assert_eq!(got.len(), want.len());
            for (got, (line, want)) in got.into_iter().zip(&want) {
                assert_eq!(got.ok(), *want, "{} in chunks of {size}", line.escape_ascii());
            }
        }
    }

    #[test]
    fn reasons_name_the_cause() {
        let nested = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
        assert!(frame_all(format!("{}\n", nested(MAX_DEPTH as usize)).as_bytes())[0].is_ok());
        for (line, cause) in [
            (nested(MAX_DEPTH as usize + 1).as_bytes(), "limit of 128 levels"),
            (nested(1_000_000).as_bytes(), "limit of 128 levels"),
            (br#"{"a":"cut"#, "ends inside"),
            (br#"{'a':1}"#, "byte 2: a key in double quotes"),
            (br#"{"a":None}"#, "byte 6: a value must be"),
            (br#"{"a":-Infinity}"#, "no NaN or Infinity"),
            (br#"{"a":007}"#, "leading zero"),
            (br#"{"a":"C:\dir"}"#, "backslash"),
            (br#"{"a":1},"#, "text follows"),
            (b"[1]", "not a JSON object"),
            (b"{\"a\":\"caf\xe9\"}", "[csv] encoding"),
        ] {
            let reason = frame_all(&[line, b"\r\n"].concat()).remove(0).unwrap_err();
            assert!(reason.contains(cause), "{reason}");
        }
    }

    #[test]
    fn more_keys_than_are_remembered_are_still_read() {
        let text: String = (0..30_000).map(|n| format!("{{\"k{n}\":0,\"a\":{n}}}\n")).collect();
        assert!(frame_all(text.as_bytes()).into_iter().zip(0..).all(|(values, n)| values.unwrap()[0] == n.to_string()));
    }
}
