//! The symbols of loaded code objects, kept once for all their kernels and dispatches.

use std::sync::{Arc, Mutex};

use wavesmith_memory::AddressSpace;
use wavesmith_object::LoadedImage;

use crate::machine::lock;

/// Each image, with the code epoch in which it was last read. The newest come last.
#[derive(Default)]
pub(crate) struct Images(Mutex<Vec<(u64, Arc<LoadedImage>)>>);

impl Images {
    /// The loaded code object that `address` is in.
    pub fn at(&self, space: &AddressSpace, address: u64) -> Option<Arc<LoadedImage>> {
        let (epoch, mut known) = (space.code_epoch(), lock(&self.0));
        let place = known.iter().rposition(|(_, image)| image.range().contains(&address));
        if let Some((_, image)) = place.map(|place| &known[place]).filter(|it| it.0 == epoch) {
            return Some(image.clone());
        }
        // Most epochs end with the unmapping of data, and leave the code as it was.
        let (old, fresh) = (place.map(|place| known.remove(place).1), read(space, address)?);
        let image = old.filter(|old| **old == fresh).unwrap_or_else(|| Arc::new(fresh));
        known.retain(|(seen, image)| *seen == epoch || Arc::strong_count(image) > 1);
        known.push((epoch, image.clone()));
        Some(image)
    }
}

fn read(space: &AddressSpace, address: u64) -> Option<LoadedImage> {
    let region = space.region(address)?;
    // Under a sparse policy every read succeeds, but an image has no holes.
    let is_mapped = |at| region.span.contains(at) || space.region(at).is_some();
    LoadedImage::find(address, |at, bytes| is_mapped(at) && space.read(at, bytes).is_ok())
        .filter(|image| image.range().contains(&address))
}
