//! Each GPU's PCI device in sysfs, which rocm-smi, amd-smi and tinygrad read.

use std::io;
use std::path::{Path, PathBuf};

use crate::files::{link, write_file};
use crate::{Gpus, ip_blocks};

pub const VENDOR: u32 = 0x1002;
/// No host has a domain with this number, so our addresses hide none of its devices.
pub const DOMAIN: u32 = 0x1002;
/// Above every version that a runtime has a workaround for, or that RCCL refuses.
pub const FIRMWARE_VERSION: u32 = 1023;
const CLASS_ACCELERATOR: u32 = 0x12_0000;

impl Gpus {
    pub(crate) fn pci_bus(&self, index: u32) -> u32 {
        index + 3
    }

    fn pci_address(&self, index: u32) -> String {
        format!("{DOMAIN:04x}:{:02x}:00.0", self.pci_bus(index))
    }

    /// Relative to `/sys`.
    pub(crate) fn pci_folder(&self, index: u32) -> PathBuf {
        format!("devices/pci{DOMAIN:04x}:00/{}", self.pci_address(index)).into()
    }

    pub(crate) fn write_pci_device(&self, sys: &Path, index: u32) -> io::Result<()> {
        let (device, address) = (&self.device, self.pci_address(index));
        let (place, id) = (self.pci_folder(index), device.pci_device);
        let folder = sys.join(&place);
        for (file, text) in [
            ("vendor", format!("{VENDOR:#06x}")),
            ("device", format!("{id:#06x}")),
            ("subsystem_vendor", format!("{VENDOR:#06x}")),
            ("subsystem_device", format!("{id:#06x}")),
            ("revision", format!("{:#04x}", device.pci_revision)),
            ("class", format!("{CLASS_ACCELERATOR:#08x}")),
            (
                "uevent",
                format!("DRIVER=amdgpu\nPCI_ID={VENDOR:04X}:{id:04X}\nPCI_SLOT_NAME={address}"),
            ),
            ("fw_version/mec_fw_version", format!("{FIRMWARE_VERSION:#010x}")),
            ("fw_version/sdma_fw_version", format!("{FIRMWARE_VERSION:#010x}")),
            ("numa_node", "0".into()),
            ("product_name", device.product.clone()),
            ("unique_id", format!("{:016x}", self.unique_id(index))),
            ("mem_info_vram_total", device.vram_bytes.to_string()),
            ("mem_info_vis_vram_total", device.vram_bytes.to_string()),
        ] {
            write_file(&folder.join(file), &(text + "\n"))?;
        }
        self.write_vram_used(sys, index, 0)?;
        for (id, (major, minor, revision)) in ip_blocks::of(device.target) {
            for (file, number) in [("major", major), ("minor", minor), ("revision", revision)] {
                let path = folder.join(format!("ip_discovery/die/0/{id}/0/{file}"));
                write_file(&path, &format!("{number}\n"))?;
            }
        }

        link(&sys.join("bus/pci/devices").join(&address), &Path::new("../../..").join(&place))?;
        let minor = self.render_minor(index);
        for node in [format!("card{}", Self::card_of(minor)), format!("renderD{minor}")] {
            let within = Path::new("drm").join(&node);
            link(&folder.join(&within).join("device"), &Path::new("../../..").join(&address))?;
            link(&sys.join("class/drm").join(node), &Path::new("../..").join(&place).join(within))?;
        }
        Ok(())
    }
}
