//! Numbers as people and spreadsheets write them.

/// What cells say in place of a reading, besides nothing and NaN.
const NO_READING: &str =
    "na n/a n.a. n.a nd null none nil missing unavailable unknown undefined - -- --- ---- --.- – — ?";

/// Whether text that is no number looks like a state, such as `open`, and not like a damaged number.
pub(crate) fn is_word(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && text.len() <= swale_events::limits::WORD_BYTES
}

/// Whether a cell of readings has a weather service's mark for none. Elsewhere in a table `MM` is a month or a unit.
pub(crate) fn is_missing_mark(text: &str, is_among_numbers: bool) -> bool {
    text == "MM" || text == "M" && is_among_numbers
}

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Decimal {
    #[strum(serialize = "point", serialize = ".")]
    Point,
    #[strum(serialize = "comma", serialize = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    /// With the decimal mark that it shows.
    Sure(f64, Option<Decimal>),
    /// Such as `1,234`: `value` if its `mark` is the decimal one, or else `thousands`.
    Doubtful {
        mark: Decimal,
        value: f64,
        thousands: f64,
    },
    NoReading,
    Text,
}

impl Number {
    /// With the unit that follows it, as in `21.5 °C` or `40%`.
    pub(crate) fn with_unit(text: &str) -> (Self, Option<&str>) {
        let whole = Self::of(text);
        let unit_at = || text.find(|sign: char| sign.is_alphabetic() || "%°‰℃℉".contains(sign));
        let Some((digits, unit)) = (whole == Self::Text).then(unit_at).flatten().map(|at| text.split_at(at))
        else {
            return (whole, None);
        };
        let is_apart =
            digits.ends_with(char::is_whitespace) || unit.starts_with(['%', '°', 'º', '‰', '℃', '℉']);
        match Self::of(digits.trim_end()) {
            number if is_apart && number.is_some() && unit.len() <= 16 => (number, Some(unit)),
            _ => (Self::Text, None),
        }
    }

    pub(crate) fn of(text: &str) -> Self {
        Self::plain(text).unwrap_or_else(|| Self::spelled(text))
    }

    /// Reads what nearly every cell is: up to 15 digits, perhaps with a minus sign and one mark between them.
    fn plain(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        if !(1..=15).contains(&digits.len()) {
            return None;
        }
        let (mut whole, mut scale, mut mark) = (0_u64, 1_u64, None);
        for (at, byte) in digits.iter().enumerate() {
            match (byte, mark) {
                (b'0'..=b'9', _) => (whole, scale) = (whole * 10 + u64::from(byte - b'0'), scale * 10),
                (b'.', None) if at > 0 => (mark, scale) = (Some(Decimal::Point), 1),
                (b',', None) if at > 0 => (mark, scale) = (Some(Decimal::Comma), 1),
                _ => return None,
            }
        }
        // Both numbers are exact as floats, so their quotient is the nearest float to the text.
        let whole = if digits.len() < text.len() { -(whole as f64) } else { whole as f64 };
        let value = whole / scale as f64;
        Some(match mark {
            None => Self::Sure(whole, None),
            Some(mark) if scale == 1_000 && digits.len() <= 7 && digits[0] != b'0' => {
                Self::Doubtful { mark, value, thousands: whole }
            }
            _ => Self::Sure(value, mark),
        })
    }

    fn spelled(text: &str) -> Self {
        let word = text.trim_matches(['(', ')', '#', '<', '>']);
        if text.is_empty() || NO_READING.split(' ').any(|known| known.eq_ignore_ascii_case(word)) {
            return Self::NoReading;
        }
        // Climate records mark an estimate, or another instrument's reading, with a footnote.
        if let Some(number) = text.strip_suffix(['*', '#']).and_then(Self::plain) {
            return number;
        }
        match text.parse::<f64>() {
            Ok(value) if value.is_nan() => Self::NoReading,
            Ok(value) if value.is_finite() && !text.contains('.') => Self::Sure(value, None),
            _ => Self::marked(&text.replace('−', "-")).unwrap_or(Self::Text),
        }
    }

    fn marked(text: &str) -> Option<Self> {
        let plain = |text: &str| text.parse::<f64>().ok().filter(|value| value.is_finite());
        let [point, comma] = [('.', ','), (',', '.')].map(|(mark, other)| {
            let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
            let groups: Vec<_> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
            let first = groups[0].trim_start_matches(['-', '+']);
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups[1..]
                    .iter()
                    .all(|group| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit()));
            let dot = if text.contains(mark) { "." } else { "" };
            plain(&format!("{}{dot}{fraction}", groups.concat())).filter(|_| groups.len() == 1 || is_grouped)
        });
        Some(match (point, comma) {
            (Some(point), Some(comma)) if point == comma => Self::Sure(point, None),
            (Some(value), Some(thousands)) if text.contains('.') => {
                Self::Doubtful { mark: Decimal::Point, value, thousands }
            }
            (Some(thousands), Some(value)) => Self::Doubtful { mark: Decimal::Comma, value, thousands },
            (Some(value), None) => Self::Sure(value, Some(Decimal::Point)),
            (None, value) => Self::Sure(value?, Some(Decimal::Comma)),
        })
    }

    pub(crate) fn is_some(self) -> bool {
        matches!(self, Self::Sure(..) | Self::Doubtful { .. })
    }

    pub(crate) fn value(self, decimal: Decimal) -> Option<f64> {
        match self {
            Self::Sure(value, _) => Some(value),
            Self::Doubtful { mark, value, thousands } => {
                Some(if mark == decimal { value } else { thousands })
            }
            Self::NoReading | Self::Text => None,
        }
    }
}

#[test]
fn a_number_is_read_with_either_mark_and_only_a_true_doubt_is_left_open() {
    let both = |text| [Decimal::Point, Decimal::Comma].map(|mark| Number::with_unit(text).0.value(mark));
    for (text, value) in [
        ("21,5", 21.5),
        ("−0,125", -0.125),
        ("1.013,25", 1013.25),
        ("1,013.25", 1013.25),
        ("1 013", 1013.0),
        ("1,5E+02", 150.0),
        ("+.5", 0.5),
        ("40%", 40.0),
        ("3.3 V", 3.3),
    ] {
        assert_eq!(both(text), [Some(value); 2], "{text}");
    }
    assert_eq!(both("1,250"), [Some(1250.0), Some(1.25)]);
    for text in ["inf", "1e999", "1,2,3", "21 5", "<0.5", "0597946B04", "1.2.2026", "12:30", "#DIV/0!"] {
        assert_eq!(Number::with_unit(text).0, Number::Text, "{text}");
    }
    assert_eq!(["", "NAN", "(na)", "#N/A", "unavailable"].map(Number::of), [Number::NoReading; 5]);
}

#[test]
fn the_quick_way_to_read_a_plain_number_agrees_with_the_general_one() {
    let parts = ["", "-", "0", "7", "21", "013", "999", "123456789", ".", ","];
    let texts = (0..100_000).map(|number| {
        format!("{number:05}").bytes().map(|digit| parts[usize::from(digit - b'0')]).collect::<String>()
    });
    let plain: Vec<_> = texts.filter_map(|text| Some((Number::plain(&text)?, text))).collect();
    assert!(plain.len() > 10_000);
    plain.iter().for_each(|(number, text)| assert_eq!(*number, Number::spelled(text), "{text}"));
}
