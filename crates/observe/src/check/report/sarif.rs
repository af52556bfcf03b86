//! Findings as SARIF 2.1.0, which code review tools read.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::log::Logged;
use super::{Log, Rule, Side};
use crate::check::host::Frame;

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A file below the current folder is named from there, as a repository's tools expect.
fn physical(file: &str, line: u32, column: u32) -> Value {
    let (folder, path) = (std::env::current_dir().unwrap_or_default(), std::path::Path::new(file));
    let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&path, NOT_IN_PATHS));
    let mut location =
        json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}});
    if column != 0 {
        location["region"]["startColumn"] = column.into();
    }
    location
}

/// Brackets would make links, and braces placeholders.
fn message(text: &str) -> Value {
    let text = text.replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn location(side: &Side) -> Value {
    let Side { workgroup, wave, lane, queue, .. } = side;
    let mut location =
        json!({"properties": {"workgroup": workgroup, "wave": wave, "lane": lane, "queue": queue}});
    if let Some(kernel) = &side.kernel {
        location["logicalLocations"] = json!([{"fullyQualifiedName": kernel, "kind": "function"}]);
    }
    if let Some(place) = &side.place {
        location["properties"]["symbol"] = json!(place.symbol);
        location["properties"]["offset"] = json!(place.offset);
        location["properties"]["instruction"] = json!(place.instruction);
        if let Some(line) = place.source.line() {
            location["physicalLocation"] = physical(&line.file, line.line, line.column);
        }
    }
    location
}

fn stack((title, frames): (&str, &[Frame])) -> Value {
    let frame = |frame: &Frame| {
        let mut location = json!({"message": message(&frame.to_string())});
        if let Some((file, line)) = &frame.source {
            location["physicalLocation"] = physical(file, *line, 0);
        }
        json!({"location": location, "module": frame.module.0})
    };
    json!({"message": message(title), "frames": Vec::from_iter(frames.iter().map(frame))})
}

fn result(Logged { finding, count, suppression }: &Logged) -> Value {
    let (allocation, other) = (finding.allocation.as_ref(), finding.other.as_ref());
    let sentences = [finding.message.clone()].into_iter().chain(finding.notes.iter().cloned());
    let text = Vec::from_iter(sentences.chain(allocation.map(|it| it.summary()))).join("; ");
    let stacks = [
        ("submitted by", Some(&finding.side.submitted)),
        (
            "the other was submitted by",
            other.filter(|_| finding.rule == Rule::QueueRace).map(|it| &it.1.submitted),
        ),
        ("allocated by", allocation.map(|it| &it.made)),
        ("freed by", allocation.and_then(|it| it.freed.as_ref())),
    ];
    let stacks = stacks
        .into_iter()
        .filter_map(|(title, frames)| Some((title, &frames.filter(|it| !it.is_empty())?[..])));
    let related = other.map(|(title, side)| {
        let mut location = location(side);
        location["message"] = message(title.trim_end_matches(','));
        location
    });
    let suppression =
        suppression.as_ref().map(|line| json!({"kind": "external", "justification": line}));
    json!({
        "ruleId": finding.rule.name(),
        "ruleIndex": finding.rule as usize,
        "level": "error",
        "message": message(&text),
        "locations": [location(&finding.side)],
        "relatedLocations": Vec::from_iter(related),
        "stacks": Vec::from_iter(stacks.map(stack)),
        "occurrenceCount": count,
        "partialFingerprints": {"wavesmith/v1": finding.fingerprint()},
        "suppressions": Vec::from_iter(suppression),
    })
}

impl Log {
    /// Every finding, the suppressed ones marked as such.
    pub fn sarif(&self) -> String {
        let rule = |&(_, name, description): &_| json!({"id": name, "shortDescription": message(description)});
        let driver = json!({
            "name": "wavesmith",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Vec::from_iter(Rule::ALL.iter().map(rule)),
        });
        let log = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": driver},
                "results": Vec::from_iter(self.logged.iter().map(result)),
                "properties": {"dispatches": self.dispatches, "droppedLanes": self.dropped_lanes},
            }],
        });
        format!("{log:#}\n")
    }
}
