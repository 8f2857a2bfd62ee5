//! Times as Go reads and writes them.
//!
//! A layout is cut into tokens once. They cannot be handed on to `strptime`, which differs in widths,
//! spaces, fractions and defaults; `jiff` does the calendar.

mod layout;
mod parse;
mod print;
mod zone;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

pub use self::layout::Layout;
use self::zone::Zone;

// `jiff::Timestamp` ends a day short of 9999-12-31, which data often uses for "never".
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// A reading of a clock, with the zone that it was given in.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub clock: DateTime,
    zone: Zone<'a>,
}

impl Moment<'_> {
    /// A reading in UTC.
    pub fn utc(clock: DateTime) -> Moment<'static> {
        Moment { clock, zone: Zone::UTC }
    }

    /// The time that long after the start of 1970, in UTC. `None` past the years ±9999.
    #[inline]
    pub fn from_epoch(elapsed: SignedDuration) -> Option<Moment<'static>> {
        EPOCH.checked_add(elapsed).ok().map(Moment::utc)
    }

    /// A time as the host's own zone shows it. `show` gets it, since the zone's name is borrowed.
    pub fn local<T>(time: jiff::Timestamp, show: impl FnOnce(Moment) -> T) -> T {
        let system = jiff::tz::TimeZone::system();
        let info = system.to_offset_info(time);
        let zone = Zone { offset: Some(info.offset().seconds()), name: info.abbreviation().as_bytes() };
        show(Moment { clock: info.offset().to_datetime(time), zone })
    }

    /// The time since the start of 1970. `None` if the zone's offset is unknown.
    #[inline]
    pub fn since_epoch(&self) -> Option<SignedDuration> {
        Some(self.clock.duration_since(EPOCH) - SignedDuration::from_secs(self.zone.offset?.into()))
    }

    /// The same time in UTC.
    #[inline]
    pub fn to_utc(self) -> Option<Moment<'static>> {
        if self.zone.offset == Some(0) {
            Some(Moment::utc(self.clock))
        } else {
            Moment::from_epoch(self.since_epoch()?)
        }
    }
}

/// A decimal integer of 64 bits, with or without a sign.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [sign @ (b'+' | b'-'), digits @ ..] => (*sign == b'-', digits),
        _ => (false, text),
    };
    let digit = |byte: u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    let first = digit(*digits.first()?)?;
    let size = digits[1..].iter().try_fold(first, |size, &byte| size.checked_mul(10)?.checked_add(digit(byte)?))?;
    if negative { 0i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn convert(from: &str, value: &str, to: &str) -> Option<String> {
        let mut text = Vec::new();
        Layout::new(to).print(&Layout::new(from).parse(value.as_bytes())?, &mut text)?;
        String::from_utf8(text).ok()
    }

    #[test]
    fn reads_as_go_does() {
        for (layout, value, time) in [
            ("RFC3339", "9999-12-31T23:59:59,1234567891Z", "9999-12-31T23:59:59.123456789Z"),
            ("15:04", "7:05", "0000-01-01T07:05:00Z"),
            ("jan Jan _2 2006", "jan fEB    9 2024", "2024-02-09T00:00:00Z"),
            ("Monday 06 __2", "sunday 68  60", "2068-02-29T00:00:00Z"),
            ("_2006 3pm", "_1999 12am", "1999-01-01T00:00:00Z"),
            ("05.000 -07", "01.250 -03", "0000-01-01T00:00:01.25-03:00"),
            ("05.999Z070000", "01+053000", "0000-01-01T00:00:01+05:30"),
            ("2006.01.02 MST", "2024.03.01 PST", "2024-03-01T00:00:00-08:00"),
            ("2006 MST", "2024 GMT+3", "2024-01-01T00:00:00+03:00"),
            ("2006 -0700 MST", "2024 +0530 IST", "2024-01-01T00:00:00+05:30"),
        ] {
            assert_eq!(convert(layout, value, "RFC3339Nano").as_deref(), Some(time), "{layout}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_time() {
        for (layout, value) in [
            ("01/02", "1/02"),
            ("01/02", "04/31"),
            ("2006 002", "2023 366"),
            ("01 002", "02 001"),
            ("05.000", "01.25"),
            ("3PM", "1pm"),
            ("-07:00", "Z"),
            ("-0700", "+2500"),
            ("2006 01", "202401"),
            ("MST", "IST"),
        ] {
            assert_eq!(convert(layout, value, "RFC3339"), None, "{value} as {layout}");
        }
    }

    #[test]
    fn writes_as_go_does() {
        let print = |layout| convert("RFC3339", "2009-02-03T16:05:06.0120-03:30", layout).unwrap();
        assert_eq!(print("Mon Month January Janet 1/2/06 _2 __2 002"), "Tue Month February Janet 2/3/09  3  34 034");
        assert_eq!(print("3:4:5 03PM .00 ,9999 5.9 .001"), "4:5:6 04PM .01 ,012 6 .002");
        assert_eq!(print("MST Z07 -07:00:00"), "-0330 -03 -03:30:00");
        assert_eq!(convert("15 MST", "09 IST", "3 MST").unwrap(), "9 IST");
    }

    fn printed(layout: &Layout, time: jiff::Timestamp) -> Vec<u8> {
        let mut text = Vec::new();
        layout.print(&Moment::from_epoch(time.as_duration()).unwrap(), &mut text).unwrap();
        text
    }

    fn time() -> impl Strategy<Value = jiff::Timestamp> {
        (0..250_000_000_000i64, 0..1_000_000_000)
            .prop_map(|(seconds, nanos)| jiff::Timestamp::new(seconds, nanos).unwrap())
    }

    /// A layout that shows every part of a time, in any spelling and order.
    fn whole_layout() -> impl Strategy<Value = String> {
        let parts = [
            "2006",
            "01|1|Jan|January",
            "02|2|_2|002|__2",
            "Mon|Monday",
            "15|03PM|3 pm",
            "04|4",
            "05.000000000|5,999999999",
            "MST|-07|Z0700|-07:00|Z07:00:00",
        ];
        let parts = parts.map(|part| select(part.split('|').collect::<Vec<_>>())).to_vec().prop_shuffle();
        (parts, select(&[" ", "/", " é "][..])).prop_map(|(parts, between)| parts.join(between))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_jiff(time in time()) {
            prop_assert_eq!(printed(&Layout::new("RFC3339Nano"), time), time.to_string().into_bytes());
        }

        #[test]
        fn reads_what_it_writes(layout in whole_layout(), time in time()) {
            let layout = Layout::new(&layout);
            let text = printed(&layout, time);
            prop_assert_eq!(layout.parse(&text).and_then(|read| read.since_epoch()), Some(time.as_duration()));
        }

        #[test]
        fn any_layout_reads_or_refuses_damaged_text(
            layout in "(2006|15|Jan|January|Mon|MST|PM|[-Z]07|:00|[.,][09]{1,12}|[0-6_ ]|.){0,8}",
            time in time(),
            damage in vec(any::<(prop::sample::Index, u8)>(), 0..3),
        ) {
            let layout = Layout::new(&layout);
            let mut text = printed(&layout, time);
            damage.iter().for_each(|(at, byte)| text.insert(at.index(text.len() + 1), *byte));
            // Whatever is read is a real time, and so can be written.
            if let Some(read) = layout.parse(&text) {
                prop_assert!(layout.print(&read, &mut Vec::new()).is_some() || read.since_epoch().is_none());
            }
        }
    }
}
