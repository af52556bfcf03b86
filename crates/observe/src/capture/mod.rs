//! Saves one dispatch with the memory that it can reach, and sets it up again.

mod format;
mod memory;

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use format::{Error, VERSION, is_capture};
use format::{Header, Item, Reader, Writer, corrupt};
use serde::{Deserialize, Serialize};
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::runtime::Runtime;
use wavesmith_machine::{Device, DispatchInfo, DispatchObserver, Instrument, Observer, Selection};
use wavesmith_memory::MissPolicy;
use wavesmith_object::demangle;

use crate::{Chooser, Record, Sink};

/// What came of capturing a dispatch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Captured {
    /// The kernel's name.
    pub kernel: String,
    /// What `--dispatch` calls it.
    pub number: u64,
    /// How many bytes of memory were saved, or what went wrong.
    pub bytes: Result<u64, String>,
}

pub(crate) struct Capturer {
    chooser: Chooser,
    /// The process that finds this file empty has the first dispatch.
    path: PathBuf,
    is_done: AtomicBool,
    sink: Sink,
}

impl Capturer {
    pub fn new(selection: &Selection, path: PathBuf, sink: Sink) -> Self {
        Self { chooser: Chooser::new(selection), path, is_done: false.into(), sink }
    }
}

impl Instrument for Capturer {}

impl Observer for Capturer {
    fn dispatch_started(self: Arc<Self>, info: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        let number = self.chooser.choose(info).filter(|_| !self.is_done.swap(true, Relaxed))?;
        if let Some(file) = claim(&self.path).transpose() {
            let bytes = file.and_then(|file| save(info, file)).map_err(|error| error.to_string());
            (self.sink)(Record::Captured(Captured {
                kernel: demangle(info.symbol),
                number,
                bytes,
            }));
        }
        None
    }
}

/// The file, unless another process has written it or is doing so.
fn claim(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().write(true).open(path)?;
    file.lock()?;
    Ok((file.metadata()?.len() == 0).then_some(file))
}

fn save(info: &DispatchInfo, file: File) -> io::Result<u64> {
    if info.entry == info.launch.kernel {
        return Err(io::Error::other("it was started by PM4 packets, and has no descriptor"));
    }
    if info.space.policy() == MissPolicy::Passthrough {
        return Err(io::Error::other("with xnack+, all of the process is within a kernel's reach"));
    }
    let (namer, launch) = ((info.namer)(), Launch { dependency: 0, ..*info.launch });
    let header = Header {
        gpu: info.device.for_code(info.shape.context.target).to_string(),
        kernel: info.symbol.into(),
        packet: Packet { command: Command::Dispatch(launch), completion: 0 }
            .encode()
            .to_vec()
            .into(),
        debug_info: namer.debug_info().map(|info| &**info),
    };
    let mut writer = Writer::new(BufWriter::new(file), &header)?;
    let bytes = memory::save(info, namer.metadata().as_ref(), &mut writer)?;
    writer.finish().map(|()| bytes)
}

/// A captured dispatch whose memory is still to be read.
pub struct Replay<'a> {
    /// The GPU that it ran on.
    pub device: Device,
    /// The kernel's symbol.
    pub kernel: String,
    /// What its packet asks for.
    pub launch: Launch,
    header: Header,
    reader: Reader<'a>,
}

impl<'a> Replay<'a> {
    /// Reads the start of a capture.
    pub fn open(file: &'a [u8]) -> Result<Self, Error> {
        let (reader, header) = Reader::new(file)?;
        let packet =
            Packet::decode(header.packet[..].try_into().map_err(corrupt)?).map_err(corrupt)?;
        let Command::Dispatch(launch) = packet.command else {
            return Err(corrupt("its packet is no dispatch"));
        };
        let (device, kernel) = (header.gpu.parse().map_err(corrupt)?, header.kernel.clone());
        Ok(Self { device, kernel, launch, header, reader })
    }

    /// Gives a runtime that has no memory yet that of the dispatch, at the same addresses.
    pub fn restore(mut self, runtime: &mut Runtime) -> Result<(), Error> {
        let (space, mut read_only) = (runtime.space().clone(), Vec::new());
        loop {
            match self.reader.item()? {
                Item::Region { address, size, writable } => {
                    runtime.allocate_at(address, size).map_err(corrupt)?;
                    read_only.extend((!writable).then_some((address, size)));
                }
                Item::Bytes { address, bytes } => space.write(address, &bytes).map_err(corrupt)?,
                Item::End => break,
            }
        }
        read_only.into_iter().for_each(|(address, size)| space.make_read_only(address, size));
        self.header.debug_info.into_iter().for_each(|info| runtime.machine().add_debug_info(info));
        Ok(())
    }
}
