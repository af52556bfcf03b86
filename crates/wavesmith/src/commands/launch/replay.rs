//! Setting a captured dispatch up again.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use wavesmith_machine::runtime::Runtime;
use wavesmith_machine::{Device, Options};
use wavesmith_object::LoadedImage;
use wavesmith_observe::capture::Replay;
use wavesmith_output::Outputs;

use super::Prepared;
use super::buffers::Buffers;
use super::kernarg::Kernarg;

/// A pointer argument, and the file in which to save what it points to.
#[derive(Clone)]
pub struct Save {
    /// Counted from 1.
    position: usize,
    buffer: Kernarg,
}

impl FromStr for Save {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected ARGUMENT:FILE:TYPE:SHAPE, such as 3:C.npy:f32:64x64";
        let (position, rest) = text.split_once(':').ok_or(expected)?;
        let position = position.parse().ok().filter(|&it| it > 0).ok_or(expected)?;
        Ok(Self { position, buffer: format!("out:{rest}").parse()? })
    }
}

pub fn prepare(
    replay: Replay,
    device: Device,
    options: &Options,
    saves: &[Save],
    outputs: &mut Outputs,
) -> Result<Prepared> {
    let captured = replay.device.target;
    ensure!(device.target == captured, "it was captured on {captured}, not on {}", device.target);
    let (mut runtime, launch, kernel) =
        (Runtime::assisted(device, options)?, replay.launch, replay.kernel.clone());
    replay.restore(&mut runtime)?;

    let read = |address, bytes: &mut [u8]| runtime.space().read(address, bytes).is_ok();
    let metadata = LoadedImage::find(launch.kernel, read).and_then(|image| image.metadata(read));
    let metadata = metadata.and_then(|metadata| metadata.kernel(&kernel).cloned());
    let mut buffers = Buffers::default();
    for &Save { position, ref buffer } in saves {
        let listed = metadata.as_ref().and_then(|metadata| metadata.arguments.as_ref());
        let listed = listed.context("--save needs metadata that lists the kernel's arguments")?;
        let argument = listed.iter().filter(|argument| !argument.is_hidden()).nth(position - 1);
        let pointer = argument.filter(|argument| argument.size == 8);
        let pointer =
            pointer.with_context(|| format!("the kernel has no pointer as argument {position}"))?;
        let address =
            runtime.space().read_array(launch.kernarg.wrapping_add(pointer.offset.into()))?;
        buffers.add_existing(&runtime, position, u64::from_le_bytes(address), buffer, outputs)?;
    }
    Ok(Prepared { runtime, launch, buffers, metadata })
}
