//! From rocRoller's settings to the generator's options.

use anyhow::{Result, ensure};
use wavesmith_gemm::{
    DataType, LoadPath, Mapping, Options, Padding, Problem, SCALE_BLOCK, Scale, StreamK,
};
use wavesmith_isa::Target;
use wavesmith_machine::Device;

use super::Unsupported;
use super::settings::Settings;

/// The target when none is named. rocRoller would take the machine's GPU.
const USUAL_TARGET: &str = "gfx942";

/// Settings that ask for matrices that were rearranged on the host, or for clusters.
const UNSUPPORTED: [&str; 11] = [
    "pretileA",
    "pretileB",
    "pretileScale",
    "scalePreTileA",
    "scalePreTileB",
    "scaleShuffleTileA",
    "scaleShuffleTileB",
    "scaleSkipPermlane",
    "workgroup_cluster_size_x",
    "workgroup_cluster_size_y",
    "workgroup_cluster_size_z",
];

const LOADS: [(&str, LoadPath); 6] = [
    ("BufferToVGPR", LoadPath::Registers),
    ("GlobalToVGPR", LoadPath::Registers),
    ("BufferToLDSViaVGPR", LoadPath::Lds),
    ("GlobalToLDSViaVGPR", LoadPath::Lds),
    ("BufferToLDS", LoadPath::Direct),
    ("TDMToLDS", LoadPath::Tensor),
];

const STORES: [(&str, bool); 4] = [
    ("VGPRToGlobalMemoryWithBuffer", false),
    ("VGPRToGlobalMemoryWithGlobal", false),
    ("VGPRToGlobalMemoryViaLDSWithBuffer", true),
    ("VGPRToGlobalMemoryViaLDSWithGlobal", true),
];

const SCALES: [(&str, Scale); 3] =
    [("None", Scale::None), ("SingleScale", Scale::Single), ("Separate", Scale::Block)];

const STREAM_K: [(&str, StreamK); 4] = [
    ("None", StreamK::None),
    ("Standard", StreamK::Standard),
    ("TwoTile", StreamK::TwoTile),
    ("TwoTileDPFirst", StreamK::TwoTileWholeFirst),
];

/// `read` of the settings for A and for B.
fn both<T>(stem: &str, read: impl Fn(&str) -> Result<T>) -> Result<[T; 2]> {
    Ok([read(&format!("{stem}_A"))?, read(&format!("{stem}_B"))?])
}

fn check_support(settings: &Settings, input: DataType) -> Result<()> {
    let allow = |name: &str, values: &[&str]| {
        let text = settings.text(name);
        let is_allowed = values.iter().any(|value| value.eq_ignore_ascii_case(text));
        ensure!(is_allowed, Unsupported(format!("{name} = {text} is not supported")));
        Ok(())
    };
    UNSUPPORTED.iter().try_for_each(|name| allow(name, &["", "0", "false", "None"]))?;
    allow("wave_b", &["-1", "1"])?;
    allow("scaleBlockSize", &["-1", "0", &SCALE_BLOCK.to_string()])?;
    both("scaleType", |name| allow(name, &["None", "E8M0"]))?;
    let accumulator = input.accumulator();
    let message =
        format!("products of {input} are summed in {accumulator}, which type_acc must be");
    ensure!(settings.get::<DataType>("type_acc")? == accumulator, Unsupported(message));
    Ok(())
}

/// The kernel that they describe.
pub fn options(settings: &Settings) -> Result<Options> {
    let target: Target = match settings.text("ArchString") {
        "gfxunknown" => USUAL_TARGET.parse()?,
        _ => settings.get::<Device>("ArchString")?.target,
    };
    let inputs = both("type", |name| settings.get::<DataType>(name))?;
    check_support(settings, inputs[0])?;
    let (lanes, width) =
        (target.default_wave_size().lanes(), settings.get::<u32>("workgroup_size_x")?);
    ensure!(width.is_multiple_of(lanes), "workgroup_size_x must be a multiple of {lanes}");
    let instruction = match ["wave_m", "wave_n", "wave_k"].map(|name| settings.positive(name)) {
        [Ok(None), Ok(None), Ok(None)] => None,
        _ => Some([settings.get("wave_m")?, settings.get("wave_n")?, settings.get("wave_k")?]),
    };
    let band = settings.positive("workgroupMappingValue")?.unwrap_or(8);
    let mappings = [("-1", Mapping::None), ("0", Mapping::M(band)), ("1", Mapping::N(band))];
    let xccs = settings.positive("workgroupRemapXCCValue")?.unwrap_or(8);
    let padding = |name: &str| match settings.text(name).contains('-') {
        true => Ok(Some(Padding::Auto)),
        false => settings.get(name).map(Some),
    };
    let transposes = both("trans", |name| settings.choice(name, &[("N", "N"), ("T", "T")]))?;
    Ok(Options {
        inputs,
        results: [settings.get("type_C")?, settings.get("type_D")?],
        layout: transposes.concat().parse().map_err(anyhow::Error::msg)?,
        scales: both("scale", |name| settings.choice(name, &SCALES))?,
        tile: Some([settings.get("mac_m")?, settings.get("mac_n")?, settings.get("mac_k")?]),
        instruction,
        waves: Some([width / lanes, settings.get("workgroup_size_y")?]),
        loads: both("load", |name| settings.choice(name, &LOADS).map(Some))?,
        padding: both("padLDS", padding)?,
        prefetch: if settings.is_on("prefetch") { None } else { Some(0) },
        store_via_lds: settings.choice("store", &STORES)?,
        mapping: settings.choice("workgroupMappingDim", &mappings)?,
        xccs: Some(if settings.is_on("workgroupRemapXCC") { xccs } else { 1 }),
        stream_k: settings.choice("streamK", &STREAM_K)?,
        ..Options::new(target, inputs[0])
    })
}

/// The product that they describe.
pub fn problem(settings: &Settings) -> Result<Problem> {
    const SCALE_BIAS: f64 = 127.0;
    let scale = |name: &str| {
        let code = settings.get::<f64>(name)?.log2() + SCALE_BIAS;
        ensure!(
            code.fract() == 0.0 && (0.0..255.0).contains(&code),
            "{name} must be a power of two"
        );
        Ok(code as u8)
    };
    Ok(Problem {
        alpha: settings.get("alpha")?,
        beta: settings.get("beta")?,
        single_scales: both("scaleValue", scale)?,
        workgroups: settings.positive("numWGs")?,
        ..Problem::new([settings.get("M")?, settings.get("N")?, settings.get("K")?])
    })
}
