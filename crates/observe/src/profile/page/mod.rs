//! A profile as one page, which needs no other file.

use std::io::{self, Write};

use serde::Serialize;

use super::report::{Dispatch, Profile};

/// A browser cannot hold a string with many more. The kernels' figures include the rest.
const MAX_DISPATCHES: usize = 200_000;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("common.js"),
    include_str!("table.js"),
    include_str!("roofline.js"),
    include_str!("code.js"),
    include_str!("page.js"),
);

/// Spells `<` as an escape, so that no string in the JSON can end its element or open a comment.
struct WithoutTags<W>(W);

impl<W: Write> Write for WithoutTags<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match bytes.iter().position(|&byte| byte == b'<') {
            Some(0) => self.0.write_all(br"\u003c").map(|()| 1),
            end => self.0.write(&bytes[..end.unwrap_or(bytes.len())]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Profile {
    /// Writes its JSON.
    pub fn write_json(&self, output: impl Write) -> io::Result<()> {
        self.write_data(usize::MAX, output)
    }

    fn write_data(&self, max_dispatches: usize, mut output: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Data<'a> {
            #[serde(flatten)]
            profile: &'a Profile,
            dispatches: &'a [Dispatch],
        }
        let dispatches = &self.dispatches[..self.dispatches.len().min(max_dispatches)];
        serde_json::to_writer(&mut output, &Data { profile: self, dispatches })?;
        writeln!(output)
    }

    /// Writes its page, which holds the same JSON.
    pub fn write_page(&self, mut output: impl Write) -> io::Result<()> {
        let page = TEMPLATE.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
        let (before, after) = page.split_once("/* profile */").expect("the template has a place");
        output.write_all(before.as_bytes())?;
        self.write_data(MAX_DISPATCHES, WithoutTags(&mut output))?;
        output.write_all(after.as_bytes())
    }
}
