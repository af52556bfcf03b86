//! The files by which ROCm discovers its GPUs, after the kernel's `linux/kfd_sysfs.h`.
//!
//! Node 0 is the CPU. Each GPU has a PCIe link to it, and a peer link to every other GPU.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use wavesmith_isa::{Feature, Generation};
use wavesmith_machine::Stepping;

use crate::files::{self, write_file};
use crate::{Gpus, pci, usage};

const CAPABILITY_DOORBELL_2_0: u64 = 0x2000;
const CAPABILITY_ASIC_REVISION_SHIFT: u32 = 22;
const CAPABILITY_SRAM_ECC: u64 = 0x0400_0000;
const CAPABILITY_SVM: u64 = 0x0800_0000;
/// Without this, ROCr 7 fails to shut down and cannot be started again.
const CAPABILITY_DEBUG_FIRMWARE: u64 = 0x2000_0000;
const HEAP_SYSTEM: u64 = 0;
const HEAP_PUBLIC_VRAM: u64 = 1;
const CACHE_DATA_OF_GPU: u64 = 9;
const LINK_PCIE: u64 = 2;
const LINK_ENABLED: u64 = 1;

type Properties = Vec<(&'static str, u64)>;

macro_rules! properties {
    ($($key:ident: $value:expr),* $(,)?) => { vec![$((stringify!($key), $value as u64)),*] };
}

#[derive(Default)]
struct Node {
    gpu_id: u32,
    name: &'static str,
    properties: Properties,
    mem_banks: Vec<Properties>,
    caches: Vec<Properties>,
    io_links: Vec<Properties>,
    p2p_links: Vec<Properties>,
}

impl Gpus {
    /// Writes the files below `root`, at the paths that they have on a host with the GPUs.
    pub fn write_topology(&self, root: &Path) -> io::Result<()> {
        let topology = root.join("sys/devices/virtual/kfd/kfd/topology");
        write_file(&topology.join("generation_id"), "1\n")?;
        write_properties(
            &topology.join("system_properties"),
            &properties! { platform_oem: 0, platform_id: 0, platform_rev: 0 },
        )?;
        let nodes = std::iter::once(cpu(self)).chain((0..self.count).map(|index| gpu(self, index)));
        for (number, node) in nodes.enumerate() {
            node.write(&topology.join(format!("nodes/{number}")))?;
        }
        let sys = root.join("sys");
        fs::create_dir(sys.join(usage::PROCESSES))?;
        files::link(&sys.join("class/kfd"), "../devices/virtual/kfd".as_ref())?;
        (0..self.count).try_for_each(|index| self.write_pci_device(&sys, index))?;
        // Tools list this folder, so the host's entries stay in it.
        for entry in fs::read_dir("/sys/class/drm").into_iter().flatten().flatten() {
            let place = sys.join("class/drm").join(entry.file_name());
            _ = entry.path().canonicalize().and_then(|target| files::link(&place, &target));
        }

        // rocminfo looks for the module, and older versions of it ask lsmod.
        for (file, text) in [
            ("initstate", "live\n"),
            ("refcnt", "0\n"),
            ("coresize", "4096\n"),
            ("parameters/pcie_p2p", "Y\n"),
        ] {
            write_file(&root.join("sys/module/amdgpu").join(file), text)?;
        }
        fs::create_dir(root.join("sys/module/amdgpu/holders"))?;
        let host_modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        write_file(
            &root.join("proc/modules"),
            &format!("amdgpu 4096 0 - Live 0x0\n{host_modules}"),
        )?;

        // Opening one of these is hooked. To everything else it is a character device, open to all.
        let render_nodes =
            (0..self.count).map(|index| format!("dev/dri/renderD{}", self.render_minor(index)));
        render_nodes
            .chain(["dev/kfd".into()])
            .try_for_each(|device| files::link(&root.join(device), "/dev/null".as_ref()))
    }
}

fn cpu(gpus: &Gpus) -> Node {
    let system = rustix::system::sysinfo();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Node {
        properties: properties! { cpu_cores_count: cores, simd_count: 0, cpu_core_id_base: 0 },
        mem_banks: vec![properties! {
            heap_type: HEAP_SYSTEM, size_in_bytes: system.totalram * u64::from(system.mem_unit), flags: 0, width: 64,
        }],
        io_links: (1..=gpus.count).map(|node| link(0, node, 20)).collect(),
        ..Node::default()
    }
}

fn gpu(gpus: &Gpus, index: u32) -> Node {
    let (device, node) = (&gpus.device, index + 1);
    let has_ecc = gpus.sramecc && device.target.has(Feature::SramEcc);
    // Runtimes take a gfx1250 of revision 0 for an A0.
    let is_b0 =
        device.target.generation() == Generation::Gfx1250 && device.stepping == Stepping::B0;
    let revision = u64::from(is_b0) << CAPABILITY_ASIC_REVISION_SHIFT;
    let first_simd = 0x8000_0000 + 0x1000 * index;
    let cache = |level: u32, bytes: u32| {
        properties! {
            processor_id_low: first_simd, level: level, size: bytes >> 10, cache_line_size: 128, type: CACHE_DATA_OF_GPU,
        }
    };
    Node {
        gpu_id: gpus.gpu_id(index),
        name: "ip discovery",
        properties: properties! {
            cpu_cores_count: 0,
            simd_count: device.compute_units * device.simds_per_cu,
            simd_id_base: first_simd,
            max_waves_per_simd: device.waves_per_cu / device.simds_per_cu,
            lds_size_in_kb: device.lds_bytes >> 10,
            gds_size_in_kb: 0,
            num_gws: 64,
            wave_front_size: device.target.default_wave_size().lanes(),
            array_count: device.shader_arrays(),
            simd_arrays_per_engine: device.arrays_per_engine,
            cu_per_simd_array: device.cus_per_array(),
            simd_per_cu: device.simds_per_cu,
            max_slots_scratch_cu: 32,
            gfx_target_version: device.gfx_target_version(),
            vendor_id: pci::VENDOR,
            device_id: device.pci_device,
            location_id: gpus.pci_bus(index) << 8,
            domain: pci::DOMAIN,
            drm_render_minor: gpus.render_minor(index),
            hive_id: 0,
            num_sdma_engines: 2,
            num_sdma_xgmi_engines: 0,
            num_sdma_queues_per_engine: 8,
            num_cp_queues: 24,
            // Waves are never saved to memory, so the runtime need not set much aside for that.
            cwsr_size: 8192,
            ctl_stack_size: 4096,
            max_engine_clk_fcompute: device.clock_mhz,
            local_mem_size: 0,
            fw_version: pci::FIRMWARE_VERSION,
            sdma_fw_version: pci::FIRMWARE_VERSION,
            capability: CAPABILITY_DOORBELL_2_0 | CAPABILITY_SVM | CAPABILITY_DEBUG_FIRMWARE
                | revision | if has_ecc { CAPABILITY_SRAM_ECC } else { 0 },
            debug_prop: 0,
            unique_id: gpus.unique_id(index),
            num_xcc: device.xccs,
        },
        mem_banks: vec![
            properties! { heap_type: HEAP_PUBLIC_VRAM, size_in_bytes: device.vram_bytes, flags: 0, width: 1024, mem_clk_max: 1000 },
        ],
        caches: vec![cache(1, device.l1_bytes), cache(2, device.l2_bytes)],
        io_links: vec![link(node, 0, 20)],
        p2p_links: (1..=gpus.count)
            .filter(|&peer| peer != node)
            .map(|peer| link(node, peer, 40))
            .collect(),
    }
}

fn link(from: u32, to: u32, weight: u32) -> Properties {
    properties! {
        type: LINK_PCIE, node_from: from, node_to: to, weight: weight, min_bandwidth: 312, max_bandwidth: 64000, flags: LINK_ENABLED,
    }
}

impl Node {
    fn write(mut self, folder: &Path) -> io::Result<()> {
        write_file(&folder.join("gpu_id"), &format!("{}\n", self.gpu_id))?;
        write_file(&folder.join("name"), &format!("{}\n", self.name))?;
        for (kind, count_key, items) in [
            ("mem_banks", "mem_banks_count", self.mem_banks),
            ("caches", "caches_count", self.caches),
            ("io_links", "io_links_count", self.io_links),
            ("p2p_links", "p2p_links_count", self.p2p_links),
        ] {
            self.properties.push((count_key, items.len() as u64));
            for (number, item) in items.iter().enumerate() {
                write_properties(&folder.join(format!("{kind}/{number}/properties")), item)?;
            }
        }
        write_properties(&folder.join("properties"), &self.properties)
    }
}

fn write_properties(path: &Path, properties: &Properties) -> io::Result<()> {
    let mut text = String::new();
    for (key, value) in properties {
        _ = writeln!(text, "{key} {value}");
    }
    write_file(path, &text)
}
