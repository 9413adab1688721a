//! A condition on a vital, as people write it: `disk>90`, `disk over 90%` or `wifi <= -75`.

use std::cmp::Ordering;

use trimtab_fleet::duration::Span;
use trimtab_protocol::vitals::folded;

use crate::presence::ReceivedReport;

const WORDS: [(&str, &str); 4] = [("over", ">"), ("above", ">"), ("under", "<"), ("below", "<")];

pub struct Comparison<'a> {
    pub vital: &'a str,
    operator: &'a str,
    value: f64,
}

impl<'a> Comparison<'a> {
    /// `word` has no spaces: see [`compact`].
    pub fn parse(word: &'a str) -> Option<Self> {
        let (vital, rest) = word.split_at(word.find(['<', '>', '='])?);
        let (operator, number) = rest.split_at(if rest[1..].starts_with('=') { 2 } else { 1 });
        let value = match number.to_ascii_lowercase().as_str() {
            "yes" | "true" => 1.0,
            "no" | "false" => 0.0,
            _ if let Ok(span) = number.parse::<Span>() => span.get().as_secs_f64(),
            number => number
                .trim_end_matches(['%', '°', 'c'])
                .parse()
                .ok()
                .filter(|value: &f64| value.is_finite())?,
        };
        (!vital.is_empty()).then_some(Self { vital, operator, value })
    }

    pub fn is_met_by(&self, last: &ReceivedReport) -> bool {
        self.holds_for(last.vital(folded(self.vital)))
    }

    /// A device that does not have the vital meets no condition on it.
    fn holds_for(&self, value: Option<f64>) -> bool {
        value.and_then(|value| value.partial_cmp(&self.value)).is_some_and(|order| {
            self.operator.contains(match order {
                Ordering::Less => '<',
                Ordering::Equal => '=',
                Ordering::Greater => '>',
            })
        })
    }
}

/// Makes one word of each comparison in `text`, and leaves the other words alone.
pub fn compact(text: &str) -> String {
    let text = text.replace(" %", "%");
    let (words, mut done): (Vec<_>, Vec<String>) = (text.split_whitespace().collect(), Vec::new());
    let mut rest = &words[..];
    while let [first, others @ ..] = rest {
        let joined = |count: usize| {
            let mut words = rest.get(..count)?.to_vec();
            let operator = WORDS.iter().find(|(word, _)| count == 3 && word.eq_ignore_ascii_case(words[1]));
            operator.into_iter().for_each(|(_, sign)| words[1] = sign);
            let is_split_at_sign =
                |pair: &[&str]| pair[0].ends_with(['<', '>', '=']) || pair[1].starts_with(['<', '>', '=']);
            let word = words.concat();
            (words.windows(2).all(is_split_at_sign) && Comparison::parse(&word).is_some())
                .then(|| (word, &rest[count..]))
        };
        let (word, after) = joined(3).or_else(|| joined(2)).unwrap_or(((*first).into(), others));
        done.push(word);
        rest = after;
    }
    done.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comparison_may_be_written_in_words_or_with_spaces() {
        for (text, expected) in [
            ("disk over 90%", "disk>90%"),
            ("site=north wifi <= -75 kiosk", "site=north wifi<=-75 kiosk"),
            ("Disk > 10 %", "Disk>10%"),
            ("uptime over 1d", "uptime>1d"),
            ("disk:/data >80", "disk:/data>80"),
            ("kiosk disk>90 5", "kiosk disk>90 5"),
            ("is over its limit", "is over its limit"),
        ] {
            assert_eq!(compact(text), expected);
        }
        assert!(Comparison::parse("reboot=yes").unwrap().holds_for(Some(1.0)));
        let holds = |text, value| Comparison::parse(text).unwrap().holds_for(value);
        assert!(holds("disk>=90", Some(90.0)) && !holds("disk>90", Some(90.0)) && !holds("disk<90", None));
    }
}
