//! Kernel descriptors as `.amdhsa_kernel` blocks, after "AMDHSA Kernel Assembler Directives" in
//! LLVM's AMDGPUUsage.

use wavesmith_isa::{Feature, Generation, Target};
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor::*;

use crate::text::Text;

/// What a directive's value is.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// The contents of a field, and how many user SGPRs each unit of it takes.
    Plain(Field, u32),
    UserSgprCount,
    NextFreeVgpr,
    NextFreeSgpr,
    AccumOffset,
    /// Whether to allocate SGPRs for a special register, and how many it then takes with those before.
    Reserve(u32),
}

struct Directive {
    /// The name after `.amdhsa_`.
    name: &'static str,
    meaning: Meaning,
    default: u32,
    exists: fn(Target) -> bool,
}

#[rustfmt::skip]
const DIRECTIVES: &[Directive] = {
    use Generation::*;
    use Meaning::*;
    const fn row(name: &'static str, meaning: Meaning, default: u32, exists: fn(Target) -> bool) -> Directive {
        Directive { name, meaning, default, exists }
    }
    const ALWAYS: fn(Target) -> bool = |_| true;
    const OLD_SCRATCH: fn(Target) -> bool = |target| !target.has(Feature::ArchitectedFlatScratch);
    const PRELOAD: fn(Target) -> bool = |target| target.has(Feature::KernargPreload);
    const UNIFIED: fn(Target) -> bool = |target| target.has(Feature::UnifiedAccumulators);
    const FROM_GFX10: fn(Target) -> bool = |target| target.generation() >= Gfx10;
    const FROM_GFX12: fn(Target) -> bool = |target| target.generation() >= Gfx12;
    const BEFORE_GFX12: fn(Target) -> bool = |target| target.generation() < Gfx12;
    &[
        row("group_segment_fixed_size", Plain(GROUP_SEGMENT_FIXED_SIZE, 0), 0, ALWAYS),
        row("private_segment_fixed_size", Plain(PRIVATE_SEGMENT_FIXED_SIZE, 0), 0, ALWAYS),
        row("kernarg_size", Plain(KERNARG_SIZE, 0), 0, ALWAYS),
        row("user_sgpr_count", UserSgprCount, 0, ALWAYS),
        row("user_sgpr_private_segment_buffer", Plain(SGPR_PRIVATE_SEGMENT_BUFFER, 4), 0, OLD_SCRATCH),
        row("user_sgpr_dispatch_ptr", Plain(SGPR_DISPATCH_PTR, 2), 0, ALWAYS),
        row("user_sgpr_queue_ptr", Plain(SGPR_QUEUE_PTR, 2), 0, ALWAYS),
        row("user_sgpr_kernarg_segment_ptr", Plain(SGPR_KERNARG_SEGMENT_PTR, 2), 0, ALWAYS),
        row("user_sgpr_dispatch_id", Plain(SGPR_DISPATCH_ID, 2), 0, ALWAYS),
        row("user_sgpr_flat_scratch_init", Plain(SGPR_FLAT_SCRATCH_INIT, 2), 0, OLD_SCRATCH),
        row("user_sgpr_kernarg_preload_length", Plain(KERNARG_PRELOAD_LENGTH, 1), 0, PRELOAD),
        row("user_sgpr_kernarg_preload_offset", Plain(KERNARG_PRELOAD_OFFSET, 0), 0, PRELOAD),
        row("user_sgpr_private_segment_size", Plain(SGPR_PRIVATE_SEGMENT_SIZE, 1), 0, ALWAYS),
        row("wavefront_size32", Plain(WAVEFRONT_SIZE32, 0), 1, FROM_GFX10),
        row("uses_dynamic_stack", Plain(USES_DYNAMIC_STACK, 0), 0, ALWAYS),
        row("system_sgpr_private_segment_wavefront_offset", Plain(ENABLE_PRIVATE_SEGMENT, 0), 0, OLD_SCRATCH),
        row("enable_private_segment", Plain(ENABLE_PRIVATE_SEGMENT, 0), 0, |target| !OLD_SCRATCH(target)),
        row("system_sgpr_workgroup_id_x", Plain(SGPR_WORKGROUP_ID_X, 0), 1, ALWAYS),
        row("system_sgpr_workgroup_id_y", Plain(SGPR_WORKGROUP_ID_Y, 0), 0, ALWAYS),
        row("system_sgpr_workgroup_id_z", Plain(SGPR_WORKGROUP_ID_Z, 0), 0, ALWAYS),
        row("system_sgpr_workgroup_info", Plain(SGPR_WORKGROUP_INFO, 0), 0, ALWAYS),
        row("system_vgpr_workitem_id", Plain(VGPR_WORKITEM_ID, 0), 0, ALWAYS),
        row("next_free_vgpr", NextFreeVgpr, 0, ALWAYS),
        row("next_free_sgpr", NextFreeSgpr, 0, ALWAYS),
        row("accum_offset", AccumOffset, 0, UNIFIED),
        row("named_barrier_count", Plain(NAMED_BARRIER_COUNT, 0), 0, |target| target.generation() == Gfx1250),
        row("reserve_vcc", Reserve(2), 1, ALWAYS),
        row("reserve_xnack_mask", Reserve(4), 0, ALWAYS),
        row("reserve_flat_scratch", Reserve(6), 1, OLD_SCRATCH),
        row("float_round_mode_32", Plain(FLOAT_ROUND_MODE_32, 0), 0, ALWAYS),
        row("float_round_mode_16_64", Plain(FLOAT_ROUND_MODE_16_64, 0), 0, ALWAYS),
        row("float_denorm_mode_32", Plain(FLOAT_DENORM_MODE_32, 0), 0, ALWAYS),
        row("float_denorm_mode_16_64", Plain(FLOAT_DENORM_MODE_16_64, 0), 3, ALWAYS),
        row("dx10_clamp", Plain(DX10_CLAMP, 0), 1, BEFORE_GFX12),
        row("ieee_mode", Plain(IEEE_MODE, 0), 1, BEFORE_GFX12),
        row("fp16_overflow", Plain(FP16_OVERFLOW, 0), 0, ALWAYS),
        row("tg_split", Plain(TG_SPLIT, 0), 0, UNIFIED),
        row("workgroup_processor_mode", Plain(WGP_MODE, 0), 1, |target| (Gfx10..=Gfx12).contains(&target.generation())),
        row("memory_ordered", Plain(MEMORY_ORDERED, 0), 1, FROM_GFX10),
        row("forward_progress", Plain(FORWARD_PROGRESS, 0), 1, FROM_GFX10),
        row("shared_vgpr_count", Plain(SHARED_VGPR_COUNT, 0), 0, |target| (Gfx10..=Gfx11).contains(&target.generation())),
        row("inst_pref_size", Plain(INSTRUCTION_PREFETCH_GFX11, 0), 0, |target| target.generation() == Gfx11),
        row("inst_pref_size", Plain(INSTRUCTION_PREFETCH, 0), 0, FROM_GFX12),
        row("round_robin_scheduling", Plain(ROUND_ROBIN_SCHEDULING, 0), 0, FROM_GFX12),
        row("exception_fp_ieee_invalid_op", Plain(EXCEPTION_INVALID_OPERATION, 0), 0, ALWAYS),
        row("exception_fp_denorm_src", Plain(EXCEPTION_DENORMAL_SOURCE, 0), 0, ALWAYS),
        row("exception_fp_ieee_div_zero", Plain(EXCEPTION_DIVISION_BY_ZERO, 0), 0, ALWAYS),
        row("exception_fp_ieee_overflow", Plain(EXCEPTION_OVERFLOW, 0), 0, ALWAYS),
        row("exception_fp_ieee_underflow", Plain(EXCEPTION_UNDERFLOW, 0), 0, ALWAYS),
        row("exception_fp_ieee_inexact", Plain(EXCEPTION_INEXACT, 0), 0, ALWAYS),
        row("exception_int_div_zero", Plain(EXCEPTION_INTEGER_DIVISION_BY_ZERO, 0), 0, ALWAYS),
    ]
};

const PREFIX: &str = ".amdhsa_";
const SGPR_GRANULE: u32 = 8;
/// The SGPRs of VCC, XNACK_MASK and FLAT_SCRATCH together, on gfx9.
const ALL_RESERVED: u32 = 6;

/// One of the directives of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Setting(usize);

impl Setting {
    /// Finds a directive by its lower-case name.
    pub fn find(name: &str, target: Target) -> Result<Self, String> {
        let short = name.strip_prefix(PREFIX).unwrap_or(name);
        let named =
            || DIRECTIVES.iter().enumerate().filter(|(_, directive)| directive.name == short);
        match named().find(|(_, directive)| (directive.exists)(target)) {
            Some((index, _)) if short != name => Ok(Self(index)),
            None if named().next().is_some() => Err(format!("{target} has no {name}")),
            _ => {
                let nearest = DIRECTIVES
                    .iter()
                    .min_by_key(|directive| strsim::osa_distance(short, directive.name));
                let hint = nearest
                    .filter(|near| strsim::osa_distance(short, near.name) <= 3)
                    .map(|near| format!("; did you mean `{PREFIX}{}`?", near.name));
                Err(format!(
                    "`{name}` does not belong in an .amdhsa_kernel block{}",
                    hint.unwrap_or_default()
                ))
            }
        }
    }
}

/// What is wrong with a block, and with which of its settings if one is to blame.
pub type Flaw = (Option<Setting>, String);

fn user_sgpr_count(target: Target) -> Field {
    if target.generation() == Generation::Gfx1250 {
        USER_SGPR_COUNT_GFX1250
    } else {
        USER_SGPR_COUNT
    }
}

/// The descriptor that `settings` describe, but for its entry offset.
pub fn build(
    settings: &[(Setting, i64)],
    target: Target,
    uses_xnack: bool,
) -> Result<KernelDescriptor, Flaw> {
    let mut descriptor = KernelDescriptor::default();
    let mut set = |setting: Option<Setting>, field: Field, value: i64| {
        let fits = (0..1 << field.bits).contains(&value);
        fits.then(|| descriptor.set(field, value as u32))
            .ok_or((setting, "the value is out of range".to_owned()))
    };
    let given = |meaning| {
        settings.iter().find(|(setting, _)| DIRECTIVES[setting.0].meaning == meaning).copied()
    };
    let required =
        |meaning, name| given(meaning).ok_or((None, format!("the block needs {PREFIX}{name}")));
    let within =
        |(setting, value): (Setting, i64), range: std::ops::RangeInclusive<i64>| match range
            .contains(&value)
        {
            true => Ok(value),
            false => Err((
                Some(setting),
                format!("expected a value from {} to {}, not {value}", range.start(), range.end()),
            )),
        };

    let mut implied_user_sgprs = 0;
    let mut reserved = if target.has(Feature::ArchitectedFlatScratch) { ALL_RESERVED } else { 0 };
    for directive in DIRECTIVES.iter().filter(|directive| (directive.exists)(target)) {
        let given = given(directive.meaning);
        let default = if directive.meaning == Meaning::Reserve(4) {
            uses_xnack.into()
        } else {
            directive.default.into()
        };
        match directive.meaning {
            Meaning::Plain(field, sgprs) => {
                let value =
                    given.map_or(Ok(default), |given| within(given, 0..=(1 << field.bits) - 1))?;
                set(None, field, value)?;
                implied_user_sgprs += value * i64::from(sgprs);
            }
            Meaning::Reserve(sgprs)
                if given.map_or(Ok(default), |given| within(given, 0..=1))? != 0 =>
            {
                reserved = reserved.max(sgprs)
            }
            _ => {}
        }
    }
    let count = user_sgpr_count(target);
    let user_sgprs = given(Meaning::UserSgprCount).map_or(Ok(implied_user_sgprs), |given| {
        within(given, implied_user_sgprs..=(1 << count.bits) - 1)
    })?;
    set(None, count, user_sgprs)
        .map_err(|_| (None, format!("{user_sgprs} user SGPRs are too many")))?;

    let sgprs = required(Meaning::NextFreeSgpr, "next_free_sgpr")?;
    if target.generation() == Generation::Gfx9 {
        let preloads =
            given(Meaning::Plain(KERNARG_PRELOAD_LENGTH, 1)).is_some_and(|length| length.1 != 0);
        let used = within(sgprs, 0..=target.addressable_sgprs().into())?.max(if preloads {
            user_sgprs
        } else {
            0
        });
        set(
            Some(sgprs.0),
            GRANULATED_SGPR_COUNT,
            ((used + i64::from(reserved)).max(1) - 1) / i64::from(SGPR_GRANULE),
        )?;
    }
    let vgprs = required(Meaning::NextFreeVgpr, "next_free_vgpr")?;
    let file = target.addressable_vgprs() << u32::from(target.has(Feature::UnifiedAccumulators));
    let used = within(vgprs, 0..=file.into())?.max(1) as u32;
    if target.has(Feature::UnifiedAccumulators) {
        let offset = required(Meaning::AccumOffset, "accum_offset")?;
        if within(offset, 4..=used.next_multiple_of(4).min(256).into())? % 4 != 0 {
            return Err((Some(offset.0), "the offset must be a multiple of 4".into()));
        }
        set(Some(offset.0), ACCUM_OFFSET, offset.1 / 4 - 1)?;
    }
    descriptor.set(
        GRANULATED_VGPR_COUNT,
        used.div_ceil(target.vgpr_granule(descriptor.wave_size(target))) - 1,
    );
    Ok(descriptor)
}

/// Writes the lines of a block, each after `indent`, and tells whether they say all there is.
pub fn print(out: &mut Text, indent: &str, descriptor: &KernelDescriptor, target: Target) -> bool {
    let mut settings = Vec::new();
    for (index, directive) in
        DIRECTIVES.iter().enumerate().filter(|(_, directive)| (directive.exists)(target))
    {
        let value = match directive.meaning {
            Meaning::Plain(field, _) => descriptor.get(field),
            Meaning::UserSgprCount => descriptor.user_sgprs(target),
            Meaning::NextFreeVgpr => descriptor.vgprs(target),
            Meaning::NextFreeSgpr => {
                let asked = descriptor.sgprs(target).map_or(u32::MAX, |all| all - ALL_RESERVED);
                asked.min(target.addressable_sgprs())
            }
            Meaning::AccumOffset => descriptor.first_accumulator(),
            // The defaults reserve everything.
            Meaning::Reserve(_) => continue,
        };
        out.put(indent).put(PREFIX).put(directive.name).put(" ").decimal(value).put("\n");
        settings.push((Setting(index), value.into()));
    }
    build(&settings, target, false).is_ok_and(|mut rebuilt| {
        rebuilt.set_entry_offset(descriptor.entry_offset());
        rebuilt == *descriptor
    })
}
