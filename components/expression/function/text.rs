//! Text, and lists of it. Positions count UTF-8 characters from 1; other bytes pass through.

use memchr::memmem;

use super::super::Type::{Bool, List, Number, Text};
use super::super::convert::Refusal;
use super::super::list;
use super::{Function, Outcome, Value, nth, plain};

/// The longest text that a function may build from short arguments.
const MAX_LENGTH: usize = 64 << 20;

pub const ALL: &[Function] = &[
    plain("||", &[Text], Text, |args, out| join(texts(args), b"", out)).repeating(),
    plain("concat", &[Text], Text, |args, out| join(texts(args), b"", out)).repeating().taking_nulls(),
    plain("concat_ws", &[Text, Text], Text, |args, out| match args[0] {
        Value::Text(separator) => join(texts(&args[1..]), separator, out),
        _ => Ok(Value::Null),
    })
    .repeating()
    .taking_nulls(),
    plain("lower", &[Text], Text, |args, out| recase(args, out, <[u8]>::make_ascii_lowercase, char::to_lowercase)),
    plain("upper", &[Text], Text, |args, out| recase(args, out, <[u8]>::make_ascii_uppercase, char::to_uppercase)),
    plain("length, len", &[Text], Number, |args, _| Ok(length(args[0].text()).into())),
    plain("strlen", &[Text], Number, |args, _| Ok((args[0].text().len() as i64).into())),
    plain("trim", &[Text, Text], Text, |args, _| trim(args, true, true)).optional(1),
    plain("ltrim", &[Text, Text], Text, |args, _| trim(args, true, false)).optional(1),
    plain("rtrim", &[Text, Text], Text, |args, _| trim(args, false, true)).optional(1),
    plain("substr, substring", &[Text, Number, Number], Text, substr).optional(1),
    plain("left", &[Text, Number], Text, |args, _| {
        let (text, count) = (args[0].text(), args[1].integer()?);
        Ok(Value::Text(&text[..offset(text, if count < 0 { length(text) + count } else { count })]))
    }),
    plain("right", &[Text, Number], Text, |args, _| {
        let (text, count) = (args[0].text(), args[1].integer()?);
        Ok(Value::Text(&text[offset(text, if count < 0 { count.saturating_neg() } else { length(text) - count })..]))
    }),
    plain("lpad", &[Text, Number, Text], Text, |args, out| pad(args, out, true)),
    plain("rpad", &[Text, Number, Text], Text, |args, out| pad(args, out, false)),
    plain("repeat", &[Text, Number], Text, |args, out| {
        let count = args[1].integer()?.clamp(0, MAX_LENGTH as i64 + 1) as usize;
        join(std::iter::repeat_n(args[0].text(), count), b"", out)
    }),
    plain("reverse", &[Text], Text, |args, out| join(characters(args[0].text()).rev(), b"", out)),
    plain("replace", &[Text, Text, Text], Text, |args, out| match args[1].text() {
        b"" => Ok(args[0]),
        old => join(split(args[0].text(), old), args[2].text(), out),
    }),
    plain("contains", &[Text, Text], Bool, |args, _| Ok(Value::Bool(find(args).is_some()))),
    plain("starts_with", &[Text, Text], Bool, |args, _| Ok(Value::Bool(args[0].text().starts_with(args[1].text())))),
    plain("ends_with", &[Text, Text], Bool, |args, _| Ok(Value::Bool(args[0].text().ends_with(args[1].text())))),
    plain("strpos, instr", &[Text, Text], Number, |args, _| {
        Ok(find(args).map_or(0, |at| length(&args[0].text()[..at]) + 1).into())
    }),
    plain("split_part", &[Text, Text, Number], Text, |args, _| {
        Ok(Value::Text(nth(|| split(args[0].text(), args[1].text()), args[2].integer()?).unwrap_or_default()))
    }),
    plain("string_split, str_split, split", &[Text, Text], List, |args, out| {
        split(args[0].text(), args[1].text()).for_each(|item| list::push(out, item));
        Ok(Value::List(out))
    }),
    plain("length, len", &[List], Number, |args, _| Ok((list::items(args[0].list()).count() as i64).into())),
    plain("list_extract", &[List, Number], Text, |args, _| {
        Ok(nth(|| list::items(args[0].list()), args[1].integer()?).map_or(Value::Null, Value::Text))
    }),
    plain("list_contains", &[List, Text], Bool, |args, _| {
        Ok(Value::Bool(list::items(args[0].list()).any(|item| item == args[1].text())))
    }),
    plain("array_to_string", &[List, Text], Text, |args, out| join(list::items(args[0].list()), args[1].text(), out)),
];

/// Appends to a result, unless it grows past the limit.
pub fn append(out: &mut Vec<u8>, text: &[u8]) -> Result<(), Refusal> {
    if out.len() + text.len() > MAX_LENGTH {
        return Err("the result would be longer than the limit of 64 MiB");
    }
    out.extend_from_slice(text);
    Ok(())
}

fn texts<'a>(args: &[Value<'a>]) -> impl Iterator<Item = &'a [u8]> {
    args.iter().filter(|arg| !arg.is_null()).map(Value::text)
}

fn join<'a, 'b>(parts: impl Iterator<Item = &'b [u8]>, separator: &[u8], out: &'a mut Vec<u8>) -> Outcome<'a> {
    for (at, part) in parts.enumerate() {
        if at > 0 {
            append(out, separator)?;
        }
        append(out, part)?;
    }
    Ok(Value::Text(out))
}

fn characters(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    text.chunk_by(|_, next| next & 0xC0 == 0x80)
}

fn length(text: &[u8]) -> i64 {
    (if text.is_ascii() { text.len() } else { characters(text).count() }) as i64
}

/// How many bytes the first `count` characters take.
fn offset(text: &[u8], count: i64) -> usize {
    let count = count.clamp(0, text.len() as i64) as usize;
    if text.is_ascii() { count } else { characters(text).take(count).map(<[u8]>::len).sum() }
}

fn find(args: &[Value]) -> Option<usize> {
    memmem::find(args[0].text(), args[1].text())
}

/// The parts between separators. An empty separator stands between all characters.
fn split<'a>(text: &'a [u8], separator: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = match separator {
            [] => characters(text).next().map(<[u8]>::len).filter(|&end| end < text.len()),
            [byte] => memchr::memchr(*byte, text),
            _ => memmem::find(text, separator),
        };
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

fn recase<'a, I: Iterator<Item = char>>(
    args: &[Value],
    out: &'a mut Vec<u8>,
    ascii: impl Fn(&mut [u8]),
    unicode: impl Fn(char) -> I,
) -> Outcome<'a> {
    let text = args[0].text();
    if text.is_ascii() {
        out.extend_from_slice(text);
        ascii(out);
        return Ok(Value::Text(out));
    }
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars().flat_map(&unicode) {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        out.extend_from_slice(chunk.invalid());
    }
    Ok(Value::Text(out))
}

fn trim<'a>(args: &[Value<'a>], start: bool, end: bool) -> Outcome<'a> {
    let unwanted = |character: &&[u8]| match args.get(1) {
        Some(set) => characters(set.text()).any(|member| member == *character),
        // Unicode's space separators, which leave out tabs and line ends.
        None => str::from_utf8(character).is_ok_and(|text| {
            text.starts_with(|c: char| c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}'))
        }),
    };
    let mut text = args[0].text();
    if start {
        text = &text[characters(text).take_while(unwanted).map(<[u8]>::len).sum()..];
    }
    if end {
        text = &text[..text.len() - characters(text).rev().take_while(unwanted).map(<[u8]>::len).sum::<usize>()];
    }
    Ok(Value::Text(text))
}

fn substr<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    let (text, position) = (args[0].text(), args[1].integer()?);
    let start = if position < 0 { length(text) + position } else { position - 1 };
    let end = args.get(2).map_or(Ok(i64::MAX), |count| count.integer().map(|count| start.saturating_add(count)))?;
    Ok(Value::Text(&text[offset(text, start.min(end))..offset(text, start.max(end))]))
}

fn pad<'a>(args: &[Value<'a>], out: &'a mut Vec<u8>, in_front: bool) -> Outcome<'a> {
    let (text, width, padding) = (args[0].text(), args[1].integer()?, args[2].text());
    let missing = width.saturating_sub(length(text));
    if missing <= 0 {
        return Ok(Value::Text(&text[..offset(text, width)]));
    }
    if padding.is_empty() {
        return Err("the padding is empty");
    }
    let filler = characters(padding).cycle().take(missing as usize);
    if in_front { join(filler.chain([text]), b"", out) } else { join([text].into_iter().chain(filler), b"", out) }
}
