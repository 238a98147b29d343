//! Kubernetes resource quantities as exact integers.
//!
//! ```
//! use nodelab_quantity::Quantity;
//!
//! assert_eq!("1.5Gi".parse::<Quantity>()?.units(), 1_610_612_736);
//! assert_eq!("250m".parse::<Quantity>()?.millis(), 250);
//! # Ok::<(), nodelab_quantity::ParseError>(())
//! ```

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const MAX_MILLIS: i128 = i64::MAX as i128 * 1000;

/// An amount of a resource, held in thousandths. Finer fractions round up, as in Kubernetes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    millis: i128,
}

/// The error for text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a quantity: {reason}")]
pub struct ParseError {
    text: String,
    reason: &'static str,
}

impl Quantity {
    /// Creates a quantity from whole units: cores, bytes or pods.
    pub const fn from_units(units: i64) -> Self {
        Self {
            millis: units as i128 * 1000,
        }
    }

    /// Creates a quantity from thousandths of a unit, the way CPU is counted.
    pub const fn from_millis(millis: i64) -> Self {
        Self {
            millis: millis as i128,
        }
    }

    /// Returns the amount in whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        saturate(self.millis.signum() * ((self.millis.abs() + 999) / 1000))
    }

    /// Returns the amount in thousandths of a unit, saturating at the range of `i64`.
    pub fn millis(self) -> i64 {
        saturate(self.millis)
    }
}

fn saturate(value: i128) -> i64 {
    i64::try_from(value).unwrap_or(if value < 0 { i64::MIN } else { i64::MAX })
}

/// The powers of two and of ten that a suffix stands for.
fn exponents(suffix: &str) -> Option<(u32, i32)> {
    if let Some((_, power)) = BINARY_SUFFIXES
        .iter()
        .zip(1..)
        .find(|(known, _)| **known == suffix)
    {
        return Some((10 * power, 0));
    }
    let decimal = match suffix {
        "n" => -9,
        "u" => -6,
        "m" => -3,
        "" => 0,
        "k" => 3,
        "M" => 6,
        "G" => 9,
        "T" => 12,
        "P" => 15,
        "E" => 18,
        _ => i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?),
    };
    Some((0, decimal))
}

fn to_millis(whole: &str, fraction: &str, (binary, decimal): (u32, i32)) -> Option<i128> {
    let fraction = fraction.trim_end_matches('0');
    let digits = whole
        .bytes()
        .chain(fraction.bytes())
        .try_fold(0u128, |sum, digit| {
            sum.checked_mul(10)?.checked_add(u128::from(digit - b'0'))
        })?;
    if digits == 0 {
        return Some(0);
    }
    let value = digits.checked_mul(1 << binary)?;
    let power = (decimal + 3).checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let scale = 10u128.checked_pow(power.unsigned_abs());
    let millis = if power >= 0 {
        value.checked_mul(scale?)?
    } else {
        scale.map_or(1, |scale| value.div_ceil(scale))
    };
    i128::try_from(millis)
        .ok()
        .filter(|millis| *millis <= MAX_MILLIS)
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |reason| ParseError {
            text: text.chars().take(64).collect(),
            reason,
        };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(refuse(
                "write a number with an optional suffix, such as 2, 500m or 8Gi",
            ));
        }
        let exponents = exponents(suffix).ok_or_else(|| {
            refuse("the suffix must be one of m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi or Ei")
        })?;
        let millis = to_millis(whole, fraction, exponents)
            .ok_or_else(|| refuse("it is too large or has too many digits"))?;
        Ok(Self {
            millis: if text.starts_with('-') {
                -millis
            } else {
                millis
            },
        })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.millis % 1000 != 0 {
            return write!(f, "{}m", self.millis);
        }
        let mut value = self.millis / 1000;
        let mut suffix = "";
        for larger in BINARY_SUFFIXES {
            if value == 0 || value % 1024 != 0 {
                break;
            }
            value /= 1024;
            suffix = larger;
        }
        write!(f, "{value}{suffix}")
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrText;
        impl de::Visitor<'_> for NumberOrText {
            type Value = Quantity;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 2, 500m or 8Gi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                Ok(Quantity::from_units(number))
            }
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        deserializer.deserialize_any(NumberOrText)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_every_notation_exactly() {
        for (text, millis) in [
            ("2", 2000),
            ("+0.1", 100),
            (".5", 500),
            ("5.", 5000),
            ("1500m", 1500),
            ("100u", 1),
            ("-1.5", -1500),
            ("1k", 1_000_000),
            ("12e3", 12_000_000),
            ("1E-2", 10),
            ("1e-300", 1),
            ("0e300", 0),
            ("1.5Gi", 1_610_612_736_000),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().millis(), millis, "{text}");
        }
        assert_eq!("1Ei".parse::<Quantity>().unwrap().units(), 1 << 60);
        assert_eq!("1E".parse::<Quantity>().unwrap().units(), 10i64.pow(18));
        assert_eq!("1001m".parse::<Quantity>().unwrap().units(), 2);
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in [
            "", "Mi", "--1", ".", "1.2.3", "8GB", "8 Gi", "1K", "1e28E", "1e", "9Ei", "1e99",
        ] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn accepts_bare_numbers_from_json() {
        let read: Vec<Quantity> = serde_json::from_str(r#"[2, 0.5, "8Gi"]"#).unwrap();
        assert_eq!(
            serde_json::to_string(&read).unwrap(),
            r#"["2","500m","8Gi"]"#
        );
    }

    proptest! {
        #[test]
        fn whatever_parses_prints_to_the_same_value(text in "[-+]?[0-9.]{0,45}[eEKMGimn]{0,2}[-0-9]{0,3}") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity.to_string().parse::<Quantity>(), Ok(quantity));
            }
        }

        #[test]
        fn binary_suffixes_multiply(value in 0..1i64 << 20, power in 0..4usize) {
            let quantity: Quantity = format!("{value}{}", BINARY_SUFFIXES[power]).parse().unwrap();
            prop_assert_eq!(quantity.units(), value << (10 * (power + 1)));
        }
    }
}
