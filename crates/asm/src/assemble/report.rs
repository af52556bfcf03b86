//! Gathers the messages about a file.

use super::lines::{Line, Lines, Origin};
use super::{Assembler, Diagnostic, Place};

/// Past this many messages, the input is hardly assembly.
const MAX_DIAGNOSTICS: usize = 10_000;

impl Assembler<'_> {
    pub(super) fn finish(mut self) -> Vec<Diagnostic> {
        self.diagnostics.sort_by_key(|entry| entry.0);
        self.diagnostics.into_iter().map(|entry| entry.1).collect()
    }

    pub(super) fn place(&self, line: &Line, at: usize) -> Place {
        Place { origin: line.origin, at: at as u32, order: self.outer.1 }
    }

    pub(super) fn push_diagnostic(
        &mut self,
        is_error: bool,
        place: Place,
        text: &str,
        message: String,
        reached_from: Vec<String>,
    ) {
        if self.diagnostics.len() > MAX_DIAGNOSTICS {
            return;
        }
        let is_last = self.diagnostics.len() == MAX_DIAGNOSTICS;
        self.is_stopped |= is_last;
        let diagnostic = Diagnostic {
            is_error: is_error || is_last,
            file: self.files[place.origin.file as usize].path.display().to_string(),
            line: place.origin.line.max(1),
            column: 0,
            message: if is_last {
                format!("giving up after {MAX_DIAGNOSTICS} messages")
            } else {
                message
            },
            excerpt: String::new(),
            excerpt_column: 0,
            reached_from,
        };
        self.diagnostics.push((place.order, diagnostic.point_at(text, place.at as usize)));
    }

    /// Reports trouble in the line that is being read.
    pub(super) fn report(&mut self, is_error: bool, line: &Line, at: usize, message: String) {
        let name = |origin: &Origin| {
            format!("{}:{}", self.files[origin.file as usize].path.display(), origin.line)
        };
        let mut callers = self.expansion.callers.clone();
        callers.dedup();
        let reached_from = callers.iter().rev().take(8).map(name).collect();
        self.push_diagnostic(is_error, self.place(line, at), line.raw, message, reached_from);
    }

    /// Reports an error in a line that was read earlier.
    pub(super) fn report_later(&mut self, place: Place, message: String) {
        let file = &mut self.files[place.origin.file as usize];
        if file.line_starts.is_empty() {
            let mut lines = Lines::new(&file.text, Origin::default());
            file.line_starts = std::iter::from_fn(|| {
                (lines.at < lines.text.len()).then(|| (lines.at, lines.physical_line()).0)
            })
            .collect();
        }
        let start = file
            .line_starts
            .get(place.origin.line.saturating_sub(1) as usize)
            .copied()
            .unwrap_or(file.text.len());
        let text = Lines::new(&file.text[start..], Origin::default()).physical_line().to_owned();
        let is_outer = place.origin == Origin { file: 0, line: place.order };
        let reached_from = (!is_outer && place.order != 0)
            .then(|| format!("{}:{}", self.files[0].path.display(), place.order));
        self.push_diagnostic(true, place, &text, message, reached_from.into_iter().collect());
    }
}
