//! Files of GPU code.

mod instruction;
mod listing;

use std::mem::MaybeUninit;
use std::sync::Arc;

use wavesmith_isa::Target;
use wavesmith_object::{CodeObject, code_objects, map_file};

use crate::handle::{Count, counted, create};
use crate::status::*;

/// One of `ROCJITSU_CODE_TARGET_*`. Those that wavesmith lacks give `ROCJITSU_STATUS_ERROR`.
pub type rj_code_target_id_t = i32;
pub const ROCJITSU_CODE_TARGET_GFX90A: rj_code_target_id_t = 0;
pub const ROCJITSU_CODE_TARGET_GFX942: rj_code_target_id_t = 1;
pub const ROCJITSU_CODE_TARGET_GFX950: rj_code_target_id_t = 2;
pub const ROCJITSU_CODE_TARGET_GFX1200: rj_code_target_id_t = 3;
pub const ROCJITSU_CODE_TARGET_GFX1201: rj_code_target_id_t = 4;
pub const ROCJITSU_CODE_TARGET_GFX1250: rj_code_target_id_t = 5;
pub const ROCJITSU_CODE_TARGET_GFX1251: rj_code_target_id_t = 6;
pub const ROCJITSU_CODE_TARGET_GFX1100: rj_code_target_id_t = 7;
pub const ROCJITSU_CODE_TARGET_GFX908: rj_code_target_id_t = 8;
pub const ROCJITSU_CODE_TARGET_GFX1010: rj_code_target_id_t = 9;
pub const ROCJITSU_CODE_TARGET_GFX1030: rj_code_target_id_t = 10;
pub const ROCJITSU_CODE_TARGET_GFX1150: rj_code_target_id_t = 11;
pub const ROCJITSU_CODE_TARGET_RV64I: rj_code_target_id_t = 12;

fn target_with_id(id: rj_code_target_id_t) -> Result<Target> {
    let name = match id {
        ROCJITSU_CODE_TARGET_GFX90A => "gfx90a",
        ROCJITSU_CODE_TARGET_GFX942 => "gfx942",
        ROCJITSU_CODE_TARGET_GFX950 => "gfx950",
        ROCJITSU_CODE_TARGET_GFX1200 => "gfx1200",
        ROCJITSU_CODE_TARGET_GFX1201 => "gfx1201",
        ROCJITSU_CODE_TARGET_GFX1250 => "gfx1250",
        ROCJITSU_CODE_TARGET_GFX1251 => "gfx1251",
        ROCJITSU_CODE_TARGET_GFX1100 => "gfx1100",
        ROCJITSU_CODE_TARGET_GFX908 => "gfx908",
        ROCJITSU_CODE_TARGET_GFX1010 => "gfx1010",
        ROCJITSU_CODE_TARGET_GFX1030 => "gfx1030",
        ROCJITSU_CODE_TARGET_GFX1150 => "gfx1150",
        ROCJITSU_CODE_TARGET_RV64I => "rv64i",
        _ => return fail(ROCJITSU_STATUS_INVALID_ARGUMENT, format!("no target has the id {id}")),
    };
    name.parse().or_status(ROCJITSU_STATUS_ERROR)
}

/// A file that holds code objects.
pub struct rj_code_executable_t {
    count: Count,
    objects: Vec<(Target, Arc<[u8]>)>,
}

counted!(rj_code_executable_t, "rj_code_executable");

/// A code object.
pub struct rj_code_object_t {
    count: Count,
    bytes: Arc<[u8]>,
}

counted!(rj_code_object_t, "rj_code_object");

impl rj_code_executable_t {
    fn objects_for(&self, id: rj_code_target_id_t) -> impl Iterator<Item = &Arc<[u8]>> {
        let wanted = target_with_id(id).ok();
        self.objects
            .iter()
            .filter(move |(target, _)| Some(*target) == wanted)
            .map(|(_, bytes)| bytes)
    }
}

/// Reads a code object, an offload bundle, or a program or library that holds them.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_executable_create(
    path: rj_string_t,
    exec: Option<&mut MaybeUninit<*mut rj_code_executable_t>>,
) -> rj_status_t {
    let invalid = ROCJITSU_STATUS_INVALID_CODE_OBJECT;
    call(|| {
        create(exec, || {
            let (file, mut objects) = (map_file(path.path()?).or_status(invalid)?, Vec::new());
            for entry in code_objects(&file, |id| id.target().is_some()).or_status(invalid)? {
                let target = CodeObject::parse(&entry.bytes).or_status(invalid)?.target();
                objects.push((target, entry.bytes.into()));
            }
            Ok(rj_code_executable_t { count: Count::new(0), objects })
        })
    })
}

/// How many code objects it has for a target.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_executable_num_code_objects(
    exec: Option<&rj_code_executable_t>,
    target: rj_code_target_id_t,
) -> u32 {
    exec.map_or(0, |exec| exec.objects_for(target).count() as u32)
}

/// One of those, with one reference: destroy it and release it.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_executable_get_code_object(
    exec: Option<&rj_code_executable_t>,
    target: rj_code_target_id_t,
    index: u32,
    obj: Option<&mut MaybeUninit<*mut rj_code_object_t>>,
) -> rj_status_t {
    call(|| {
        create(obj, || match required(exec)?.objects_for(target).nth(index as usize) {
            Some(bytes) => Ok(rj_code_object_t { count: Count::new(1), bytes: bytes.clone() }),
            None => {
                fail(ROCJITSU_STATUS_INVALID_ARGUMENT, format!("there is no code object {index}"))
            }
        })
    })
}
