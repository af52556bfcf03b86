//! Output files that appear whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};

enum Sink {
    /// Takes the target's place at the end.
    Draft(NamedTempFile),
    /// A device or a pipe, which cannot be replaced.
    Direct(File),
}

/// A file to write. Nothing is left on disk before the first write, or without a commit.
pub struct OutputFile {
    path: PathBuf,
    /// The regular file that `path` leads to, or `None` for a device or a pipe.
    target: Option<PathBuf>,
    sink: Option<Sink>,
}

/// The most links that are followed, as in Linux.
const MAX_LINKS: usize = 40;

fn resolve(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = Path::new(".").join(path);
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let folder = folder.canonicalize()?;
        // `/dev/stdout` and its kin name an open stream, which others may write to as well.
        if folder.starts_with("/proc") {
            return path.metadata().map(|_| None);
        }
        match path.symlink_metadata() {
            Ok(existing) if existing.is_symlink() => path = folder.join(path.read_link()?),
            Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() => return Ok(None),
            _ => return Ok(Some(folder.join(name))),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn draft(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    // The umask narrows this, as for any new file.
    let draft =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Ok(existing) = target.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(draft)
}

impl OutputFile {
    /// Checks now, before any long work, that `path` can be written.
    pub fn create(path: &Path) -> Result<Self> {
        let check = || {
            let target = resolve(path)?;
            target.as_deref().map(draft).transpose().map(|_| target)
        };
        let target = check().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.into(), target, sink: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if committing would replace a file that the output is made from.
    pub fn spare(&self, input: &Path) -> Result<()> {
        let is_input = self.target.is_some() && self.target == input.canonicalize().ok();
        anyhow::ensure!(!is_input, "the output would replace the source, {}", input.display());
        Ok(())
    }

    /// Whether committing both would lose one.
    pub fn replaces_same(&self, other: &Self) -> bool {
        self.target.is_some() && self.target == other.target
    }

    fn open(&mut self) -> io::Result<&mut File> {
        let sink = match (self.sink.take(), &self.target) {
            (Some(sink), _) => sink,
            (None, Some(target)) => Sink::Draft(draft(target)?),
            (None, None) => Sink::Direct(File::options().append(true).open(&self.path)?),
        };
        Ok(match self.sink.insert(sink) {
            Sink::Draft(draft) => draft.as_file_mut(),
            Sink::Direct(file) => file,
        })
    }

    /// Where another process can write a draft, for [`adopt`](Self::adopt).
    pub fn path_for_others(&self) -> Result<PathBuf> {
        let target = self.target.as_ref();
        let target =
            target.with_context(|| format!("{} is not a regular file", self.path.display()))?;
        Ok(target.with_added_extension(format!("{}.partial", std::process::id())))
    }

    /// Puts such a draft in place.
    pub fn adopt(self, draft: TempPath) -> Result<()> {
        let target = self.target.as_ref().unwrap_or(&self.path);
        draft.persist(target).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Puts what was written in place.
    pub fn commit(mut self) -> Result<()> {
        let context = format!("cannot write {}", self.path.display());
        self.open().context(context.clone())?;
        if let (Some(Sink::Draft(draft)), Some(target)) = (self.sink, self.target) {
            draft.persist(target).context(context)?;
        }
        Ok(())
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.open()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open()?.flush()
    }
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
    let mut out = io::stdout().lock();
    write(&mut out)
        .and_then(|()| Ok(out.flush()?))
        .or_else(|error| if is_closed(&error) { Ok(()) } else { Err(error) })
}

/// Writes a message. A program may have closed the pipe that is our standard error, which
/// must not end the run.
pub fn say(text: &str) {
    _ = io::stderr().write_all(format!("wavesmith: {}\n", text.trim_end()).as_bytes());
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;

    fn write_through(link: &Path) -> Result<()> {
        let mut output = OutputFile::create(link)?;
        output.write_all(b"new")?;
        output.commit()
    }

    #[test]
    fn a_link_is_followed_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let [link, target] = ["link", "target"].map(|name| folder.path().join(name));
        symlink("target", &link).unwrap();
        write_through(&link).unwrap();
        assert!(link.is_symlink());
        assert_eq!(std::fs::read(target).unwrap(), b"new");
    }

    #[test]
    fn an_open_stream_is_appended_to_and_a_closed_one_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let [open, closed, log] = ["open", "closed", "log"].map(|name| folder.path().join(name));
        let mut stream = File::create(&log).unwrap();
        stream.write_all(b"old ").unwrap();
        symlink(format!("/proc/self/fd/{}", stream.as_raw_fd()), &open).unwrap();
        symlink("/proc/self/fd/999999", &closed).unwrap();
        write_through(&open).unwrap();
        assert_eq!(std::fs::read(log).unwrap(), b"old new");
        assert!(write_through(&closed).is_err() && closed.is_symlink());
    }
}
