//! The products that we can present.

/// One product. A target's or a family's first row is its default.
pub(super) struct Preset {
    pub name: &'static str,
    pub target: &'static str,
    pub family: &'static str,
    pub product: &'static str,
    /// PCI device id and revision.
    pub pci: (u16, u8),
    /// Compute dies, shader engines in each, and shader arrays in each of those.
    pub shape: (u32, u32, u32),
    pub compute_units: u32,
    /// L1 in KiB and L2 in MiB.
    pub caches: (u32, u32),
    pub vram_gib: u64,
    pub memory_gb_per_second: u32,
    pub clock_mhz: u32,
    pub integrated: bool,
}

macro_rules! presets {
    ($($name:literal $target:literal $family:literal $product:literal $pci:tt $shape:tt
       $compute_units:literal $caches:tt $vram_gib:literal $bandwidth:literal
       $clock_mhz:literal $integrated:literal;)*) => {
        pub(super) static PRESETS: &[Preset] = &[$(Preset {
            name: $name, target: $target, family: $family, product: $product, pci: $pci,
            shape: $shape, compute_units: $compute_units, caches: $caches, vram_gib: $vram_gib,
            memory_gb_per_second: $bandwidth, clock_mhz: $clock_mhz, integrated: $integrated,
        }),*];
    };
}

// An MI250X is two GPUs to software, and its row is one of them.
presets! {
    "mi60"     "gfx906"  "gcn5"    "AMD Instinct MI60"         (0x66a1, 0x02) (1, 4, 1)  64 (16, 4)    32  1024 1800 false;
    "mi25"     "gfx900"  "gcn5"    "AMD Radeon Instinct MI25"  (0x6860, 0x00) (1, 4, 1)  64 (16, 4)    16   484 1500 false;
    "mi100"    "gfx908"  "cdna1"   "AMD Instinct MI100"        (0x738c, 0x01) (1, 8, 1) 120 (16, 8)    32  1229 1502 false;
    "mi250x"   "gfx90a"  "cdna2"   "AMD Instinct MI250X"       (0x7408, 0x00) (1, 8, 1) 110 (16, 8)    64  1638 1700 false;
    "mi210"    "gfx90a"  "cdna2"   "AMD Instinct MI210"        (0x740f, 0x02) (1, 8, 1) 104 (16, 8)    64  1638 1700 false;
    "mi300x"   "gfx942"  "cdna3"   "AMD Instinct MI300X"       (0x74a1, 0x00) (8, 4, 1) 304 (32, 4)   192  5300 2100 false;
    "mi300a"   "gfx942"  "cdna3"   "AMD Instinct MI300A"       (0x74a0, 0x00) (6, 4, 1) 228 (32, 4)   128  5300 2100 true;
    "mi325x"   "gfx942"  "cdna3"   "AMD Instinct MI325X"       (0x74a5, 0x00) (8, 4, 1) 304 (32, 4)   256  6000 2100 false;
    "mi355x"   "gfx950"  "cdna4"   "AMD Instinct MI355X"       (0x75a3, 0x00) (8, 4, 1) 256 (32, 4)   288  8000 2400 false;
    "mi350x"   "gfx950"  "cdna4"   "AMD Instinct MI350X"       (0x75a0, 0x00) (8, 4, 1) 256 (32, 4)   288  8000 2200 false;
    "mi455x"   "gfx1250" "cdna5"   "AMD Instinct MI455X"       (0x75c1, 0x01) (8, 2, 2) 256 (64, 192) 432 19600 2700 false;
    "rx5700xt" "gfx1010" "rdna1"   "AMD Radeon RX 5700 XT"     (0x731f, 0xc1) (1, 2, 2)  40 (16, 4)     8   448 1905 false;
    "rx6900xt" "gfx1030" "rdna2"   "AMD Radeon RX 6900 XT"     (0x73bf, 0xc0) (1, 4, 2)  80 (16, 4)    16   512 2250 false;
    "rx6700xt" "gfx1031" "rdna2"   "AMD Radeon RX 6700 XT"     (0x73df, 0xc1) (1, 2, 2)  40 (16, 3)    12   384 2581 false;
    "rx6600xt" "gfx1032" "rdna2"   "AMD Radeon RX 6600 XT"     (0x73ff, 0xc1) (1, 2, 2)  32 (16, 2)     8   256 2589 false;
    "rx7900xtx" "gfx1100" "rdna3"  "AMD Radeon RX 7900 XTX"    (0x744c, 0xc8) (1, 6, 2)  96 (32, 6)    24   960 2500 false;
    "w7900"    "gfx1100" "rdna3"   "AMD Radeon Pro W7900"      (0x7448, 0x00) (1, 6, 2)  96 (32, 6)    48   864 2495 false;
    "rx7800xt" "gfx1101" "rdna3"   "AMD Radeon RX 7800 XT"     (0x747e, 0xc8) (1, 3, 2)  60 (32, 4)    16   624 2430 false;
    "rx7600"   "gfx1102" "rdna3"   "AMD Radeon RX 7600"        (0x7480, 0xcf) (1, 2, 2)  32 (32, 2)     8   288 2655 false;
    "780m"     "gfx1103" "rdna3"   "AMD Radeon 780M Graphics"  (0x15bf, 0xc1) (1, 1, 2)  12 (32, 2)    16    90 2700 true;
    "8060s"    "gfx1151" "rdna3.5" "AMD Radeon 8060S Graphics" (0x1586, 0xc1) (1, 2, 2)  40 (32, 2)    96   256 2900 true;
    "890m"     "gfx1150" "rdna3.5" "AMD Radeon 890M Graphics"  (0x150e, 0xc1) (1, 1, 2)  16 (32, 2)    16   120 2900 true;
    "rx9070xt" "gfx1201" "rdna4"   "AMD Radeon RX 9070 XT"     (0x7550, 0xc0) (1, 4, 2)  64 (32, 8)    16   640 2970 false;
    "r9700"    "gfx1201" "rdna4"   "AMD Radeon AI PRO R9700"   (0x7551, 0xc0) (1, 4, 2)  64 (32, 8)    32   640 2920 false;
    "rx9060xt" "gfx1200" "rdna4"   "AMD Radeon RX 9060 XT"     (0x7590, 0xc0) (1, 2, 2)  32 (32, 4)    16   320 3130 false;
}
