//! Cuts text into statements, and drops the comments.

use std::borrow::Cow;

use memchr::{memchr2, memchr3, memmem};

/// Where a piece of text begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// An index into the assembler's files.
    pub file: u32,
    /// Counted from 1.
    pub line: u32,
}

pub struct Line<'a> {
    pub origin: Origin,
    /// Its position in the text.
    pub start: usize,
    /// The line as it is written.
    pub raw: &'a str,
    /// The line without comments. Blanks stand for those in its midst, so columns stay true.
    pub code: Cow<'a, str>,
    /// Where a `/*` that is never closed begins.
    pub open_comment: Option<usize>,
}

#[derive(Clone)]
pub struct Lines<'a> {
    pub text: &'a str,
    /// Where the next line begins, in the text and in its file.
    pub at: usize,
    pub origin: Origin,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str, origin: Origin) -> Self {
        Self { text, at: 0, origin }
    }

    /// The text up to the next line end, which it passes.
    #[inline]
    pub fn physical_line(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let len = memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
        let line_end = if rest.as_bytes()[len..].starts_with(b"\r\n") { 2 } else { 1 };
        self.at = self.text.len().min(self.at + len + line_end);
        self.origin.line += 1;
        &rest[..len]
    }

    /// Handles the lines that have strings, divisions or block comments.
    fn strip_comments(&mut self, line: &mut Line<'a>) {
        let mut code = String::new();
        let mut rest = line.raw;
        loop {
            let bytes = rest.as_bytes();
            let mut at = 0;
            let comment = loop {
                match bytes[at.min(bytes.len())..] {
                    [] => break bytes.len(),
                    [b';', ..] | [b'/', b'/' | b'*', ..] => break at,
                    [b'\'', _, b'\'', ..] => at += 3,
                    [b'"', ..] => {
                        at += 1;
                        while bytes.get(at).is_some_and(|&byte| byte != b'"') {
                            at += 1 + usize::from(bytes[at] == b'\\');
                        }
                        at += 1;
                    }
                    _ => at += 1,
                }
            };
            if !bytes[comment..].starts_with(b"/*") {
                line.code = if code.is_empty() {
                    rest[..comment].into()
                } else {
                    (code + &rest[..comment]).into()
                };
                return;
            }
            code += &rest[..comment];
            let opened_at = code.len();
            let mut inside = &rest[comment + 2..];
            let close = loop {
                match memmem::find(inside.as_bytes(), b"*/") {
                    Some(close) => break close,
                    None if self.at < self.text.len() => inside = self.physical_line(),
                    None => {
                        (line.code, line.open_comment) = (code.into(), Some(opened_at));
                        return;
                    }
                }
            };
            code.extend(std::iter::repeat_n(' ', close + 4));
            rest = &inside[close + 2..];
            // After a comment of several lines, a statement that starts on the last is reported there.
            if self.origin.line > line.origin.line + 1 && code.trim().is_empty() {
                (line.origin.line, line.raw) = (self.origin.line - 1, inside);
                line.start = inside.as_ptr() as usize - self.text.as_ptr() as usize;
                code = " ".repeat(close + 2);
            }
        }
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    #[inline]
    fn next(&mut self) -> Option<Line<'a>> {
        if self.at >= self.text.len() {
            return None;
        }
        let (origin, start, raw) = (self.origin, self.at, self.physical_line());
        let mut line = Line { origin, start, raw, code: raw.into(), open_comment: None };
        if let Some(at) = memchr3(b';', b'/', b'"', raw.as_bytes()) {
            match raw.as_bytes()[at..] {
                [b'/', b'/', ..] => line.code = raw[..at].into(),
                [b';', ..] if !raw[..at].ends_with('\'') => line.code = raw[..at].into(),
                _ if raw.trim_start().starts_with('#') => {}
                _ => self.strip_comments(&mut line),
            }
        }
        Some(line)
    }
}
