//! Passing ioctl arguments between the program and the driver, as the kernel does.

use std::fmt;

use bytemuck::{Pod, bytes_of, bytes_of_mut};
use rustix::io::Errno;
use wavesmith_memory::{AddressSpace, MissPolicy};

use crate::{drm, kfd};

/// Why an ioctl failed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The real driver would refuse too.
    #[error(transparent)]
    Refused(#[from] Errno),
    /// The real driver has this feature, and we do not.
    #[error("{0} is not modelled")]
    Unmodelled(String),
    /// The machine cannot serve such a queue.
    #[error("{0}")]
    Queue(String),
}

impl Error {
    /// What the program is told.
    pub fn errno(&self) -> Errno {
        match self {
            Self::Refused(errno) => *errno,
            Self::Unmodelled(_) => Errno::NOTTY,
            Self::Queue(_) => Errno::INVAL,
        }
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

pub const INVALID: Error = Error::Refused(Errno::INVAL);

/// An ioctl's request code.
#[derive(Clone, Copy)]
pub struct Request(pub u32);

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number();
        let (device, name) = match self.family() {
            Self::KFD => ("KFD", kfd::abi::name(number)),
            _ => ("DRM", drm::abi::name(number)),
        };
        write!(f, "{device} ioctl {number:#04x} ({})", name.unwrap_or("unknown"))
    }
}

impl Request {
    pub(crate) const KFD: u8 = b'K';
    pub(crate) const DRM: u8 = b'd';

    /// Whether it is of a family that a GPU's devices take.
    pub fn is_for_gpus(self) -> bool {
        matches!(self.family(), Self::KFD | Self::DRM)
    }

    pub(crate) fn number(self) -> u8 {
        self.0 as u8
    }

    pub(crate) fn family(self) -> u8 {
        (self.0 >> 8) as u8
    }

    fn size(self) -> usize {
        (self.0 >> 16 & 0x3fff) as usize
    }

    fn has_output(self) -> bool {
        self.0 >> 31 != 0
    }
}

/// The calling program's memory. A bad pointer is `EFAULT`, never a crash.
pub struct UserMemory(AddressSpace);

impl Default for UserMemory {
    fn default() -> Self {
        Self(AddressSpace::new(MissPolicy::Passthrough))
    }
}

impl UserMemory {
    pub fn read<T: Pod>(&self, address: u64, items: &mut [T]) -> Result {
        Ok(self.0.read(address, bytemuck::cast_slice_mut(items)).map_err(|_| Errno::FAULT)?)
    }

    pub fn write<T: Pod>(&self, address: u64, items: &[T]) -> Result {
        Ok(self.0.write(address, bytemuck::cast_slice(items)).map_err(|_| Errno::FAULT)?)
    }

    /// Reads an array whose length the caller chose, up to a limit.
    pub fn read_vec<T: Pod>(&self, address: u64, count: u32, limit: u32) -> Result<Vec<T>> {
        if count > limit {
            return Err(INVALID);
        }
        let mut items = vec![T::zeroed(); count as usize];
        self.read(address, &mut items).map(|()| items)
    }
}

/// One ioctl in progress.
pub struct Call<'a> {
    pub request: Request,
    pub argument: u64,
    pub user: &'a UserMemory,
}

impl Call<'_> {
    /// Copies the argument in, lets `handler` work on it, and copies it out. Structures grow at
    /// their end from one version to the next, so only the part that both sides know is copied.
    pub fn with<T: Pod>(&self, handler: impl FnOnce(&mut T) -> Result) -> Result {
        let mut arguments = T::zeroed();
        let shared = size_of::<T>().min(self.request.size());
        self.user.read(self.argument, &mut bytes_of_mut(&mut arguments)[..shared])?;
        let result = handler(&mut arguments);
        if self.request.has_output() {
            self.user.write(self.argument, &bytes_of(&arguments)[..shared])?;
        }
        result
    }

    /// Like [`Self::with`], for a handler that cannot fail.
    pub fn answer<T: Pod>(&self, handler: impl FnOnce(&mut T)) -> Result {
        self.with(|arguments| {
            handler(arguments);
            Ok(())
        })
    }
}

/// Declares C structures that ioctls pass.
macro_rules! structures {
    ($($(#[$note:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$note])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

/// Declares ioctl numbers, and `name`, which finds the name of one.
macro_rules! numbers {
    ($($name:ident = $number:literal),* $(,)?) => {
        $(pub const $name: u8 = $number;)*

        pub fn name(number: u8) -> Option<&'static str> {
            match number {
                $($name => Some(stringify!($name)),)*
                _ => None,
            }
        }
    };
}

pub(crate) use {numbers, structures};
