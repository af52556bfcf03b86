//! Output that cannot go half wrong: files that appear whole or not at all, and notes.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD, OFlags, linkat};
use tempfile::{Builder, TempPath};

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed or full.
pub fn note(line: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "{line}");
}

/// The umask narrows this, as for any new file.
const NEW_FILE_MODE: u32 = 0o666;

/// An open file that takes the target's place at the end, or a device or a pipe.
struct Sink {
    file: File,
    /// A draft has a name only where the file system has no files without one.
    name: Option<TempPath>,
}

/// A file to write. Nothing is left on disk without a commit, even by a process that is killed.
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

fn draft(target: &Path) -> io::Result<Sink> {
    let (folder, flags) = (target.parent().unwrap_or(target), OFlags::TMPFILE.bits() as i32);
    let draft =
        match File::options().write(true).mode(NEW_FILE_MODE).custom_flags(flags).open(folder) {
            Ok(file) => Sink { file, name: None },
            Err(_) => {
                let mode = Permissions::from_mode(NEW_FILE_MODE);
                let (file, name) =
                    Builder::new().permissions(mode).tempfile_in(folder)?.into_parts();
                Sink { file, name: Some(name) }
            }
        };
    if let Ok(existing) = target.metadata() {
        draft.file.set_permissions(existing.permissions())?;
    }
    Ok(draft)
}

fn path_of(file: &File, process: impl std::fmt::Display) -> PathBuf {
    format!("/proc/{process}/fd/{}", file.as_raw_fd()).into()
}

impl Sink {
    fn replace(self, target: &Path) -> io::Result<()> {
        let link = |to: &Path| {
            Ok(linkat(CWD, path_of(&self.file, "self"), CWD, to, AtFlags::SYMLINK_FOLLOW)?)
        };
        let name = match self.name {
            Some(name) => name,
            None if link(target).is_ok() => return Ok(()),
            None => {
                Builder::new().make_in(target.parent().unwrap_or(target), link)?.into_temp_path()
            }
        };
        Ok(name.persist(target)?)
    }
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

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open(&mut self) -> io::Result<&mut File> {
        let sink = match (self.sink.take(), &self.target) {
            (Some(sink), _) => sink,
            (None, Some(target)) => draft(target)?,
            (None, None) => {
                Sink { file: File::options().append(true).open(&self.path)?, name: None }
            }
        };
        Ok(&mut self.sink.insert(sink).file)
    }

    /// For the context of an error.
    pub fn trouble(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// A path by which other processes can write the draft.
    pub fn share(&mut self) -> Result<PathBuf> {
        ensure!(self.target.is_some(), "{} is not a regular file", self.path.display());
        let trouble = self.trouble();
        Ok(path_of(self.open().context(trouble)?, std::process::id()))
    }

    /// Puts what was written in place.
    pub fn commit(mut self) -> Result<()> {
        let trouble = self.trouble();
        self.open().context(trouble.clone())?;
        self.sink.zip(self.target).map_or(Ok(()), |(draft, to)| draft.replace(&to)).context(trouble)
    }

    /// Writes all that the file is to hold, and puts it in place.
    pub fn commit_bytes(mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).with_context(|| self.trouble())?;
        self.commit()
    }
}

/// The files of one command, of which none may replace another, or a source.
#[derive(Default)]
pub struct Outputs {
    targets: Vec<PathBuf>,
    sources: Vec<PathBuf>,
}

impl Outputs {
    /// Like [`OutputFile::create`].
    pub fn create(&mut self, path: &Path) -> Result<OutputFile> {
        let file = OutputFile::create(path)?;
        if let Some(target) = &file.target {
            ensure!(!self.targets.contains(target), "{} is named for two results", path.display());
            self.targets.push(target.clone());
            self.sources.iter().try_for_each(|source| self.have_spared(source))?;
        }
        Ok(file)
    }

    /// Likewise, if there is a path.
    pub fn optional(&mut self, path: Option<&Path>) -> Result<Option<OutputFile>> {
        path.map(|path| self.create(path)).transpose()
    }

    /// Fails if any of the files so far would replace `source`.
    pub fn have_spared(&self, source: &Path) -> Result<()> {
        let is_target = source.canonicalize().is_ok_and(|it| self.targets.contains(&it));
        ensure!(!is_target, "the output would replace the source, {}", source.display());
        Ok(())
    }

    /// Likewise, and has later files fail if they would.
    pub fn spare(&mut self, source: &Path) -> Result<()> {
        self.sources.push(source.into());
        self.have_spared(source)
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn write_through(link: &Path) -> Result<()> {
        OutputFile::create(link)?.commit_bytes(b"new")
    }

    #[test]
    fn a_draft_has_no_name_that_a_kill_could_leave_behind() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        for (text, files_before) in [("first", 0), ("second", 1)] {
            let mut output = OutputFile::create(&path).unwrap();
            output.write_all(text.as_bytes()).unwrap();
            assert_eq!(folder.path().read_dir().unwrap().count(), files_before);
            output.commit().unwrap();
            assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
        }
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
