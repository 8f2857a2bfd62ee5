//! Zones, and what their abbreviations mean.

/// The zone in which a time was written.
#[derive(Clone, Copy)]
pub struct Zone<'a> {
    /// Seconds east of UTC. `None` if it has only a name, and that could mean anything.
    pub offset: Option<i32>,
    /// Empty if it has none.
    pub name: &'a [u8],
}

impl<'a> Zone<'a> {
    pub const UTC: Zone<'static> = Zone { offset: Some(0), name: b"" };

    /// The zone whose name starts `text`.
    pub fn named(text: &'a [u8]) -> Option<Zone<'a>> {
        let prefix = if text.starts_with(b"GMT") { 3 } else { 0 };
        if let [sign @ (b'+' | b'-'), rest @ ..] = &text[prefix..]
            && let digits @ (1 | 2 | 4) = rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
        {
            let number = super::integer(&rest[..digits])? as i32;
            let (hours, minutes) = if digits == 4 { (number / 100, number % 100) } else { (number, 0) };
            let seconds = (hours * 60 + minutes) * if *sign == b'-' { -60 } else { 60 };
            return (hours < 24 && minutes < 60)
                .then(|| Zone { offset: Some(seconds), name: &text[..prefix + 1 + digits] });
        }
        let capitals = text.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        let length = match text {
            [b'U', b'T', b'C', ..] | [b'G', b'M', b'T', ..] => 3,
            [b'C', b'h', b'S', b'T', ..] | [b'M', b'e', b'S', b'T', ..] | [b'W', b'I', b'T', b'A', ..] => 4,
            _ if capitals == 3 || (matches!(capitals, 4 | 5) && text[capitals - 1] == b'T') => capitals,
            _ => return None,
        };
        let name = &text[..length];
        Some(Zone { offset: hours(name).map(|hours| hours * 3600), name })
    }
}

/// The American zones as RFC 5322 defines them, and those common ones that have a single meaning.
fn hours(name: &[u8]) -> Option<i32> {
    Some(match name {
        b"HST" => -10,
        b"AKST" => -9,
        b"PST" | b"AKDT" => -8,
        b"MST" | b"PDT" => -7,
        b"CST" | b"MDT" => -6,
        b"EST" | b"CDT" => -5,
        b"EDT" => -4,
        b"UTC" | b"GMT" | b"WET" => 0,
        b"CET" | b"WEST" => 1,
        b"EET" | b"CEST" | b"SAST" => 2,
        b"EEST" => 3,
        b"HKT" | b"AWST" => 8,
        b"JST" | b"KST" => 9,
        b"AEST" => 10,
        b"AEDT" => 11,
        b"NZST" => 12,
        b"NZDT" => 13,
        _ => return None,
    })
}
