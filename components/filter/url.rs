//! URLs and their queries, read by the rules of Go's `net/url`.
//!
//! The `url` crate follows browsers instead: it allocates, repairs, and needs a base for `/a?b`.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Appends a value in the form that a query takes.
pub fn escape(value: &[u8], out: &mut Vec<u8>) {
    for piece in percent_encode(value, RESERVED) {
        if piece == "%20" { out.push(b'+') } else { out.extend_from_slice(piece.as_bytes()) }
    }
}

/// Appends the meaning of a query's name or value. `None` if an escape is malformed.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    while let Some(at) = text.iter().position(|&byte| byte == b'%' || byte == b'+') {
        let (byte, length) = if text[at] == b'+' { (b' ', 1) } else { (escaped(&text[at..])?, 3) };
        out.extend_from_slice(&text[..at]);
        out.push(byte);
        text = &text[at + length..];
    }
    out.extend_from_slice(text);
    Some(())
}

/// The byte for which the `%XX` at the start of `text` stands.
fn escaped(text: &[u8]) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some((digit(1)? << 4 | digit(2)?) as u8)
}

fn has_sound_escapes(text: &[u8]) -> bool {
    memchr::memchr_iter(b'%', text).all(|at| escaped(&text[at..]).is_some())
}

/// Where the query of a URL lies; it is empty if there is none. `None` if the URL is invalid.
#[inline]
pub fn query(url: &[u8]) -> Option<Range<usize>> {
    // One pass with no branch, which the compiler vectorises, spares most URLs all the others.
    let unusual =
        url.iter().fold(false, |seen, &byte| seen | byte.is_ascii_control() | (byte == b'#') | (byte == b'%'));
    let end = if unusual { memchr(b'#', url).unwrap_or(url.len()) } else { url.len() };
    let mark = memchr(b'?', &url[..end]);
    let path = path(&url[..mark.unwrap_or(end)])?;
    let sound =
        || !url[..end].iter().any(u8::is_ascii_control) && [path, &url[end..]].into_iter().all(has_sound_escapes);
    (!unusual || sound()).then(|| mark.map_or(end, |mark| mark + 1)..end)
}

/// The path, still escaped, of a URL that has no query or fragment. `None` if the rest is invalid.
#[inline]
fn path(url: &[u8]) -> Option<&[u8]> {
    let letters =
        url.iter().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')).count();
    let has_scheme = url.get(letters) == Some(&b':') && url[0].is_ascii_alphabetic();
    let rest = if has_scheme { &url[letters + 1..] } else { url };
    match rest {
        [b'/', b'/', after @ ..] if has_scheme || !after.starts_with(b"/") => {
            let plain =
                after.iter().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-')).count();
            if after.get(plain).is_none_or(|&byte| byte == b'/') {
                return Some(&after[plain..]);
            }
            let (authority, path) = after.split_at(memchr(b'/', after).unwrap_or(after.len()));
            is_authority(authority).then_some(path)
        }
        [b'/', ..] => Some(rest),
        _ if has_scheme => Some(b""),
        _ => memchr2(b':', b'/', rest).is_none_or(|at| rest[at] == b'/').then_some(rest),
    }
}

fn is_authority(authority: &[u8]) -> bool {
    let (user, host) = authority.split_at(memrchr(b'@', authority).map_or(0, |at| at + 1));
    let port = match host {
        [b'[', ..] => memrchr(b']', host).map(|at| &host[at + 1..]),
        _ => Some(&host[memrchr(b':', host).unwrap_or(host.len())..]),
    };
    let is_port = |port: &[u8]| port.is_empty() || (port[0] == b':' && port[1..].iter().all(u8::is_ascii_digit));
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:".contains(&byte);
    port.is_some_and(is_port)
        && user.iter().all(|&byte| plain(byte) || byte == b'%' || byte == b'@')
        && has_sound_escapes(user)
        && host.iter().enumerate().all(|(at, &byte)| match byte {
            b'%' => escaped(&host[at..]).is_some_and(|byte| byte == b'%' || !byte.is_ascii()),
            _ => plain(byte) || !byte.is_ascii() || b"[]<>\"".contains(&byte),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_query_of_a_valid_url() {
        let query = |url: &'static str| query(url.as_bytes()).map(|range| &url[range]);
        for url in ["?q", "a/b:c?q#x?y", "app:%zz?q", "//u:p%41@[::1]:80/a b?q", "http://é.example:?q#\n", "///a b?q"]
        {
            assert_eq!(query(url), Some("q"), "{url}");
        }
        for url in ["", "q=1", "/a#b?q"] {
            assert_eq!(query(url), Some(""), "{url}");
        }
        for url in [":a?q", "1a:b?q", "//a:b?q", "//a b?q", "//[::1?q", "//%41?q", "//a b@c?q", "/%4?q", "?q#%", "?q\t"]
        {
            assert_eq!(query(url), None, "{url}");
        }
    }
}
