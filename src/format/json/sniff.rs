//! Looks at the start of a JSON source: for its first keys, and for JSON that is not in lines.

use std::sync::Arc;

use anyhow::ensure;

use super::Scanner;
use crate::Result;

fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    head.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n") && !line.trim_ascii().is_empty())
}

/// The distinct keys of the first record that has any.
pub(in crate::format) fn first_keys(head: &[u8]) -> Option<Vec<String>> {
    let (mut scanner, layout) = (Scanner::default(), Arc::default());
    lines(head).filter(|line| str::from_utf8(line).is_ok()).find_map(|line| {
        let (mut keys, mut seen) = (Vec::new(), foldhash::HashSet::default());
        scanner.scan(&layout, line, 0, |member, _| keys.push(member.name(line))).ok()?;
        keys.retain(|key| seen.insert(key.clone()));
        (!keys.is_empty()).then_some(keys)
    })
}

/// Refuses an array of records, from any length of its start.
pub(in crate::format) fn check_not_array(head: &[u8]) -> Result<()> {
    let first_item = head.trim_ascii_start().strip_prefix(b"[").map(|items| items.trim_ascii_start().first());
    ensure!(
        !matches!(first_item, Some(None | Some(b'{' | b']'))),
        "it is one JSON array, not an object on each line; convert it, as with: jq -c '.[]'"
    );
    Ok(())
}

/// [`first_keys`], unless the source is JSON of another shape.
pub(in crate::format) fn sniff(head: &[u8]) -> Result<Option<Vec<String>>> {
    check_not_array(head)?;
    let mut lines = lines(head);
    if let Some(first) = lines.next() {
        let cut = Scanner::default().scan(&Arc::default(), first, 0, |_, _| {}).is_err_and(|fault| fault.is_cut(first));
        let goes_on = lines
            .next()
            .is_some_and(|next| matches!(next.trim_ascii_start()[0], b'"' | b',') || next[0].is_ascii_whitespace());
        ensure!(
            !(cut && goes_on),
            "it is pretty-printed JSON, not an object on each line; convert it, as with: jq -c ."
        );
    }
    Ok(first_keys(head))
}
