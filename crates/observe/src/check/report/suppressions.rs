//! The file that silences known findings: a `RULE:PATTERN` on each line.

use std::str::FromStr;

use wavesmith_machine::{Selection, fits_pattern};

use super::{Finding, Rule, Side};

#[derive(Clone)]
struct Suppression {
    /// A pattern for the names of rules.
    rule: String,
    place: String,
    line: String,
}

/// Findings that are known, and not to be reported.
#[derive(Clone, Default)]
pub struct Suppressions(Vec<Suppression>);

impl FromStr for Suppressions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
        let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let parse = |(line, number)| {
            Suppression::parse(line).map_err(|cause| format!("line {number}: {cause}"))
        };
        lines.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Suppression {
    fn parse(line: &str) -> Result<Self, String> {
        let end =
            line.match_indices('#').map(|it| it.0).find(|&at| line[..at].ends_with([' ', '\t']));
        let parts = line[..end.unwrap_or(line.len())].split_once(':');
        let (rule, place) = parts.map_or(("", ""), |(rule, place)| (rule.trim(), place.trim()));
        if place.is_empty() {
            return Err(format!("expected RULE:PATTERN, not {line:?}"));
        }
        let (rule, names) = (rule.to_lowercase(), Vec::from_iter(Rule::ALL.iter().map(|it| it.1)));
        if !names.iter().any(|name| fits_pattern(&rule, name)) {
            return Err(format!("there is no rule {rule:?}; the rules are {}", names.join(", ")));
        }
        Ok(Self { rule, place: place.into(), line: line.into() })
    }

    fn covers(&self, side: &Side) -> bool {
        let Some(place) = &side.place else { return false };
        let fits = |text: &str| fits_pattern(&self.place, text);
        // A path may be given from any of its folders on.
        let fits_path =
            |path: &str| fits(path) || path.match_indices('/').any(|(at, _)| fits(&path[at + 1..]));
        let functions = place.source.0.iter().filter_map(|line| line.function.as_deref());
        let mut names = functions.chain(side.kernel.as_deref());
        Selection { kernels: vec![self.place.clone()], ..Selection::default() }
            .has_kernel(&place.symbol)
            || fits(&format!("{}+{:#x}", place.symbol, place.offset))
            || names.any(|name| fits(name) || name.split(['<', '(']).next().is_some_and(fits))
            || place
                .source
                .0
                .iter()
                .any(|it| fits_path(&it.file) || fits_path(&format!("{}:{}", it.file, it.line)))
    }
}

impl Suppressions {
    /// The line that silences a finding, if any does.
    pub(super) fn find(&self, finding: &Finding) -> Option<&str> {
        let silences = |it: &&Suppression| {
            fits_pattern(&it.rule, finding.rule.name())
                && finding.sides().any(|side| it.covers(side))
        };
        self.0.iter().find(silences).map(|it| it.line.as_str())
    }
}
