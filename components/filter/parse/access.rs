//! The access logs of web servers and load balancers.

use memchr::{memchr_iter, memrchr};

use super::line::{Line, first_space};

pub const COMBINED: &[&str] =
    &["ip", "user", "time", "method", "url", "protocol", "status", "bytes", "referer", "agent"];

/// Reads the combined format or, if `common` allows, the common one, which ends after `bytes`.
/// Whatever a server appends to either is ignored.
#[inline]
pub fn combined(line: &mut Line, common: bool) -> Option<()> {
    const TIME: usize = "[02/Jan/2006:15:04:05 -0700]".len();
    line.give_word()?;
    line.word()?;
    // A client chooses its user name, spaces and brackets included, but cannot put a bare quote in it.
    let rest = line.rest();
    let request = match rest.first_chunk::<{ TIME + 4 }>() {
        Some([b'-', b' ', b'[', time @ .., b']', b' ', b'"'])
            if !time.iter().fold(false, |any, &byte| any | (byte == b'"')) =>
        {
            TIME + 3
        }
        _ => memchr_iter(b'"', rest).find(|&at| rest[..at].ends_with(b"] "))?,
    };
    let user = line.take(request.checked_sub(TIME + 2)?)?;
    line.give(user);
    let time = line.rest().starts_with(b"[").then(|| line.take(TIME))??;
    line.give_time(time.start + 1..time.end - 1, |times, text| times.access.parse(text))?;
    request_line(line)?;
    line.give_number()?;
    line.give_number()?;
    if common && !line.rest().starts_with(b"\"") {
        return Some(());
    }
    line.give_quoted()?;
    line.give_quoted()
}

/// Gives `method`, `url` and `protocol`. What is not a request, as from a scanner, is all `url`.
#[inline(always)]
fn request_line(line: &mut Line) -> Option<()> {
    let range = line.quoted()?;
    let request = &line.text[range.clone()];
    let is_method = |&end: &usize| request[..end].iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'-');
    let method = first_space(request).filter(is_method);
    let url = method.map_or(0, |end| end + 1);
    let is_protocol = |&at: &usize| matches!(&request[at + 1..], [b'H', b'T', b'T', b'P', b'/', ..] | b"-" | b"- ");
    let last_space = match request {
        [.., b' ', b'H', b'T', b'T', b'P', b'/', b'0'..=b'9', b'.', b'0'..=b'9'] => Some(request.len() - 9),
        _ => memrchr(b' ', request.trim_ascii_end()),
    };
    let protocol = last_space.filter(|&at| method.is_some() && at >= url).filter(is_protocol);
    let end = protocol.map_or(request.len(), |_| request.trim_ascii_end().len());
    for part in [0..method.unwrap_or(0), url..protocol.unwrap_or(end), protocol.map_or(end, |at| at + 1)..end] {
        line.give(range.start + part.start..range.start + part.end);
    }
    Some(())
}

pub const ALB: &[&str] = &[
    "type",
    "time",
    "elb",
    "ip",
    "port",
    "target",
    "request_time",
    "target_time",
    "response_time",
    "status",
    "target_status",
    "received_bytes",
    "bytes",
    "method",
    "url",
    "protocol",
    "agent",
    "ssl_cipher",
    "ssl_protocol",
    "target_group",
    "trace_id",
    "domain",
    "certificate",
    "rule_priority",
    "request_start",
    "actions",
    "redirect_url",
    "error_reason",
];

/// Reads a line of an AWS Application Load Balancer. AWS has added fields over the years, so the
/// line may end anywhere after `trace_id`, or go on past the last that is named here.
pub fn alb(line: &mut Line) -> Option<()> {
    line.give_word()?;
    let time = line.word()?;
    line.give_time(time, |times, text| times.standard.parse(text))?;
    line.give_word()?;
    let client = line.word()?;
    let colon = client.start + memrchr(b':', &line.text[client.clone()])?;
    line.give(client.start..colon);
    line.give(colon + 1..client.end);
    (0..4).try_for_each(|_| line.give_word())?;
    (0..4).try_for_each(|_| line.give_number())?;
    request_line(line)?;
    line.give_quoted()?;
    (0..3).try_for_each(|_| line.give_word())?;
    line.give_quoted()?;
    while !line.fields.is_empty() && !line.rest().is_empty() {
        if line.rest().starts_with(b"\"") { line.give_quoted() } else { line.give_word() }?;
    }
    Some(())
}
