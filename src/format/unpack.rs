//! From a source's stored bytes to its text.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::Encoding;

use super::{COMPRESSED, Format, json, strip_any};
use crate::record::Reader;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// The skippable frame with which parallel compressors start.
const ZSTD_SKIP: &[u8] = b"\x50\x2a\x4d\x18";
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// Reads no further than it takes to tell which of `magics` starts the stream, so that a quiet
/// connection does not wait.
fn peek(reader: &mut Reader, magics: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while magics.iter().any(|magic| magic.len() > start.len() && magic.starts_with(&start)) {
        if reader.by_ref().take(1).read_to_end(&mut start)? == 0 {
            break;
        }
    }
    Ok(start)
}

/// Also says whether the stream was compressed.
fn unpack(mut reader: Reader) -> io::Result<(Reader, bool)> {
    let start = peek(&mut reader, &[GZIP, ZSTD, ZSTD_SKIP])?;
    let whole = Rejoined(Cursor::new(start.clone()), reader);
    let buffered = |whole| BufReader::with_capacity(128 << 10, whole);
    Ok(match &start[..] {
        GZIP => (Box::new(super::gzip::Members::new(buffered(whole))), true),
        ZSTD | ZSTD_SKIP => {
            let mut decoder = zstd::Decoder::with_buffer(buffered(whole))?;
            decoder.window_log_max(31)?;
            (Box::new(decoder), true)
        }
        _ => (Box::new(whole), false),
    })
}

/// Decompresses gzip (any number of members) or zstd (any number of frames), found by content.
/// Anything else passes through. A cut or damaged stream is an error when it is read.
pub fn decompress(reader: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    Ok(unpack(Box::new(reader))?.0)
}

/// The peeked bytes and then the rest.
struct Rejoined(Cursor<Vec<u8>>, Reader);

impl Read for Rejoined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => self.1.read(buffer),
            length => Ok(length),
        }
    }
}

/// A source's text.
pub(super) struct Text {
    pub reader: Reader,
    /// If the text is the stored bytes themselves: where in them it starts.
    pub start: Option<u64>,
    pub compressed: bool,
}

impl Text {
    pub fn open(reader: Reader, encoding: Option<&'static Encoding>) -> io::Result<Text> {
        let (mut reader, compressed) = unpack(reader)?;
        let start = peek(&mut reader, &[UTF8_MARK, UTF16_MARKS[0], UTF16_MARKS[1]])?;
        if start == UTF8_MARK {
            return Ok(Text { reader, start: (!compressed).then_some(3), compressed });
        }
        let transcode = encoding.is_some() || UTF16_MARKS.contains(&&start[..]);
        let whole = Rejoined(Cursor::new(start), reader);
        if !transcode {
            return Ok(Text { reader: Box::new(whole), start: (!compressed).then_some(0), compressed });
        }
        let decoder =
            encoding_rs_io::DecodeReaderBytesBuilder::new().encoding(encoding).bom_override(true).build(whole);
        Ok(Text { reader: Box::new(decoder), start: None, compressed })
    }
}

/// Refuses content that is plainly not text, by its first bytes.
pub(super) fn check_text(name: &str, head: &[u8], compressed: bool) -> Result<(), String> {
    const UNPACK: &str = "unpack it, or compress it with gzip or zstd";
    const EXPORT: &str = "export it as CSV";
    const KNOWN: [(&[u8], &str, &str); 9] = [
        (b"PK\x03\x04", "a zip archive or a spreadsheet", "unpack it, or export it as CSV"),
        (b"\xfd7zXZ\0", "xz data", UNPACK),
        (b"BZh91AY&SY", "bzip2 data", UNPACK),
        (b"7z\xbc\xaf", "a 7z archive", UNPACK),
        (b"\x04\x22\x4d\x18", "lz4 data", UNPACK),
        (b"\xd0\xcf\x11\xe0", "an Office document", EXPORT),
        (b"%PDF-", "a PDF document", EXPORT),
        (b"PAR1\x15", "Parquet", "set format = \"parquet\" under [input]"),
        (GZIP, "compressed twice", UNPACK),
    ];
    if let Some((_, what, remedy)) = KNOWN.iter().find(|(magic, ..)| head.starts_with(magic)) {
        return Err(format!("it is {what}, not text; {remedy}"));
    }
    let head = &head[..head.len().min(512)];
    // An array on one line can be longer than any head that is sniffed.
    if Format::of_name(name) == Format::Jsonl && !head.contains(&b'\n') {
        json::check_not_array(head).map_err(|error| error.to_string())?;
    }
    let named_compressed = !compressed && strip_any(name, &COMPRESSED) != name;
    let binary = head.iter().any(|byte| matches!(byte, 0 | 2..=8 | 14..=25)) || head == &GZIP[..1];
    if named_compressed && binary || matches!(head, [0x1f, _, 8, ..] | [_, 0x8b, 8, ..]) {
        return Err("its start is neither text, gzip nor zstd; the file is damaged, so fetch it again".into());
    }
    if head.len() >= 4 && head.iter().filter(|&&byte| byte == 0).count() * 3 > head.len() {
        return Err(
            "it is not text, or it is UTF-16 with no byte-order mark; if so, set [csv] encoding = \"utf-16le\"".into(),
        );
    }
    Ok(())
}
