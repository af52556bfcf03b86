//! Standard output and standard error, and the progress bar that a terminal gets.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use wavesmith_machine::printable;
use wavesmith_tools::Console;

/// Work that is over by then shows no bar.
const PATIENCE: Duration = Duration::from_secs(1);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// The user's standard error.
pub struct Terminal;

impl Console for Terminal {
    /// A program may have closed the pipe that is our standard error, which must not end the run.
    fn say(&self, lines: &str) {
        BAR.suspend(|| _ = io::stderr().write_all(lines.as_bytes()));
    }

    fn progress(&self, done: u64, total: u64) {
        BAR.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    }
}

/// Writes a message in our own name.
pub fn say(text: &str) {
    Terminal.say(&format!("wavesmith: {}\n", text.trim_end()));
}

/// Runs `work`. If it takes long, a terminal shows what it reports to [`Terminal`], or else its time.
pub fn with_progress<T>(title: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (done, news) = mpsc::channel::<()>();
    let draw = move || {
        let mut pause = PATIENCE;
        while news.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let template = match BAR.length() {
                Some(_) => "{msg:.40!} {wide_bar} {percent:>3}% {elapsed}, {eta} left",
                None => "{msg:.40!} {spinner} {elapsed}",
            };
            BAR.set_style(ProgressStyle::with_template(template).expect("it is well formed"));
            if std::mem::replace(&mut pause, REDRAW_INTERVAL) == PATIENCE {
                BAR.set_draw_target(ProgressDrawTarget::stderr());
            }
            BAR.tick();
        }
        BAR.finish_and_clear();
        BAR.set_draw_target(ProgressDrawTarget::hidden());
    };
    BAR.reset();
    BAR.unset_length();
    BAR.set_message(printable(title));
    std::thread::scope(|scope| {
        let _done = done;
        scope.spawn(draw);
        work()
    })
}

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let is_closed = |error: &anyhow::Error| {
        let wrapped = match error.downcast_ref() {
            Some(wavesmith_object::Error::Io(error)) => Some(error),
            _ => error.downcast_ref::<io::Error>(),
        };
        wrapped.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    let mut out = io::BufWriter::new(io::stdout().lock());
    write(&mut out)
        .and_then(|()| Ok(out.flush()?))
        .or_else(|error| if is_closed(&error) { Ok(()) } else { Err(error) })
}

/// Writes text to standard output.
pub fn print(text: &str) -> Result<()> {
    to_stdout(|out| Ok(out.write_all(text.as_bytes())?))
}
