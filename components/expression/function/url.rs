//! Parts of URLs, whole or as a request line has them. `url::Url` would allocate, and refuse the latter.

use memchr::{memchr, memchr2};
use percent_encoding::percent_decode;

use super::super::Type::{Field, Text};
use super::{Function, Value, plain};

pub const ALL: &[Function] = &[
    plain("url_path", &[Text], Text, |args, _| Ok(Value::Text(authority_and_path(args[0].text()).1))),
    plain("url_host", &[Text], Text, |args, _| Ok(Value::of_field(host(authority_and_path(args[0].text()).0)))),
    plain("url_param", &[Text, Text], Field, |args, out| {
        let url = until(b'#', args[0].text());
        let query = memchr(b'?', url).map_or(&[][..], |at| &url[at + 1..]);
        for pair in query.split(|&byte| byte == b'&') {
            let name = until(b'=', pair);
            out.clear();
            decode(name, out);
            if out == args[1].text() {
                out.clear();
                decode(pair.get(name.len() + 1..).unwrap_or_default(), out);
                return Ok(Value::of_field(out));
            }
        }
        Ok(Value::Null)
    }),
    plain("url_decode", &[Text], Text, |args, out| {
        out.extend(percent_decode(args[0].text()));
        Ok(Value::Text(out))
    }),
];

fn until(end: u8, text: &[u8]) -> &[u8] {
    &text[..memchr(end, text).unwrap_or(text.len())]
}

/// Decodes as forms are encoded: `+` is a space.
fn decode(text: &[u8], out: &mut Vec<u8>) {
    for (at, word) in text.split(|&byte| byte == b'+').enumerate() {
        out.extend((at > 0).then_some(b' '));
        out.extend(percent_decode(word));
    }
}

fn authority_and_path(url: &[u8]) -> (&[u8], &[u8]) {
    let url = &url[..memchr2(b'?', b'#', url).unwrap_or(url.len())];
    let scheme = until(b'/', url);
    match url[scheme.len()..].strip_prefix(b"//") {
        Some(rest) if scheme.ends_with(b":") => match rest.split_at(until(b'/', rest).len()) {
            (authority, b"") => (authority, b"/"),
            parts => parts,
        },
        _ => (b"", url),
    }
}

fn host(authority: &[u8]) -> &[u8] {
    let host = authority.rsplit(|&byte| byte == b'@').next().unwrap_or_default();
    match memchr(b']', host) {
        Some(end) => &host[..=end],
        None => until(b':', host),
    }
}
