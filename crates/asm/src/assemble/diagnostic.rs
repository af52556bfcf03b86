//! Messages about the source, each with its place.

use std::fmt;

/// The most characters of a source line that a message shows on either side of the trouble.
const CONTEXT: usize = 100;

/// An error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Whether it stops the file from assembling.
    pub is_error: bool,
    /// The name of the file.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The character in that line, counted from 1.
    pub column: u32,
    /// What is wrong.
    pub message: String,
    /// The line or, if it is very long, the part around the column. In a macro it has the arguments filled in.
    pub excerpt: String,
    /// How many characters of the excerpt come before the column.
    pub excerpt_column: u32,
    /// The `file:line` of each macro call, repetition or inclusion that led here, innermost first.
    pub reached_from: Vec<String>,
}

impl Diagnostic {
    /// Quotes `text`, in which the trouble starts at byte `at`.
    pub(super) fn point_at(mut self, text: &str, at: usize) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(at));
        let count = before.chars().count();
        // Control characters would act on a terminal.
        let shown = |character: char| {
            if character.is_control() && character != '\t' { '\u{fffd}' } else { character }
        };
        self.excerpt = before
            .chars()
            .skip(count.saturating_sub(CONTEXT))
            .chain(after.chars().take(CONTEXT))
            .map(shown)
            .collect();
        (self.column, self.excerpt_column) = (count as u32 + 1, count.min(CONTEXT) as u32);
        self.message = self.message.chars().take(10 * CONTEXT).map(shown).collect();
        if let Some(odd) =
            after.chars().next().filter(|&next| !next.is_ascii() || shown(next) != next)
        {
            self.message += &format!(" (the character here is U+{:04X})", u32::from(odd));
        }
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, message, excerpt, .. } = self;
        let severity = if self.is_error { "error" } else { "warning" };
        let before = excerpt.chars().take(self.excerpt_column as usize);
        let blanks: String =
            before.map(|character| if character == '\t' { '\t' } else { ' ' }).collect();
        write!(f, "{file}:{line}:{column}: {severity}: {message}\n{excerpt}\n{blanks}^")?;
        self.reached_from
            .iter()
            .try_for_each(|place| write!(f, "\n{place}: note: reached from here"))
    }
}

/// Why a file does not assemble: all that was found, in the order of the source.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.0.iter().filter(|diagnostic| diagnostic.is_error).count();
        write!(f, "{errors} error{}", if errors == 1 { "" } else { "s" })?;
        self.0.iter().try_for_each(|diagnostic| write!(f, "\n{diagnostic}"))
    }
}
