//! The search for options that work, near ones that do not.

use crate::plan::MatrixInstruction;
use crate::{DataType, LoadPath, Mapping, Options, Scale};

/// A tile with its longest side halved, as long as it stays a multiple of `unit`.
pub fn halved(mut tile: [u32; 3], unit: [u32; 3]) -> Option<[u32; 3]> {
    // The depth costs only LDS, so it counts double.
    let length = |axis: &usize| u64::from(tile[*axis]) << (axis / 2);
    let axis = (0..3).filter(|&axis| tile[axis] >= 2 * unit[axis]).max_by_key(length)?;
    tile[axis] = (tile[axis] / 2).next_multiple_of(unit[axis]);
    Some(tile)
}

/// The first that `works` of: one option changed, a smaller tile, and more and more defaults.
pub fn find(asked: &Options, works: impl Fn(&Options) -> bool) -> Option<Options> {
    let options = with_instruction(asked)?;
    let unit = MatrixInstruction::choose(&options).ok()?.shape();
    let changed = |change: &dyn Fn(&mut Options)| {
        let mut changed = options.clone();
        change(&mut changed);
        changed
    };
    let fitted = options.tile.map(|tile| {
        std::array::from_fn(|axis| (tile[axis].min(4096) / unit[axis]).max(1) * unit[axis])
    });
    let defaults: [&dyn Fn(&mut Options); _] = [
        &|it| it.tile = fitted,
        &|it| {
            it.results = it.results.map(|ty| {
                if it.inputs[0].results().contains(&ty) {
                    ty
                } else {
                    it.inputs[0].default_result()
                }
            })
        },
        &|it| it.padding[0] = None,
        &|it| it.padding[1] = None,
        &|it| it.padding = [None; 2],
        &|it| it.prefetch = it.prefetch.map(|prefetch| prefetch.min(2)),
        &|it| it.prefetch = it.prefetch.map(|prefetch| prefetch.min(1)),
        &|it| it.loads[0] = it.loads[0].and(Some(LoadPath::Lds)),
        &|it| it.loads[1] = it.loads[1].and(Some(LoadPath::Lds)),
        &|it| it.loads = it.loads.map(|path| path.and(Some(LoadPath::Lds))),
        &|it| (it.workgroup, it.waves) = (None, None),
        &|it| it.store_via_lds = false,
        &|it| it.mapping = if it.mapping == Mapping::None { it.mapping } else { Mapping::M(8) },
        &|it| it.xccs = None,
        &|it| it.name = "gemm".into(),
    ];
    let single = defaults.into_iter().map(changed);
    let smaller = std::iter::successors(fitted, |&tile| halved(tile, unit));
    let smaller = smaller.map(|tile| changed(&|it| it.tile = Some(tile)));
    let several = (2..=defaults.len())
        .map(|count| changed(&|it| defaults[..count].iter().for_each(|f| f(it))));
    let all = changed(&|it| {
        defaults.iter().for_each(|change| change(it));
        it.tile = None;
    });
    let mut tried = vec![asked.clone()];
    let mut candidates =
        [options.clone()].into_iter().chain(single).chain(smaller).chain(several).chain([all]);
    candidates.find(|candidate| {
        let is_new = !tried.contains(candidate);
        tried.push(candidate.clone());
        is_new && works(candidate)
    })
}

/// The options with the nearest types, scales and shape that the target has an instruction for.
fn with_instruction(asked: &Options) -> Option<Options> {
    let [a, _] = asked.inputs;
    let mut others = DataType::INPUTS;
    others.sort_by_key(|it| {
        (it.accumulator() == DataType::Int32, it.bits() < a.bits(), it.bits().abs_diff(a.bits()))
    });
    let inputs = [asked.inputs, [a; 2]].into_iter().chain(others.map(|it| [it; 2]));
    let choices = inputs.flat_map(|inputs| [(inputs, asked.scales), (inputs, [Scale::None; 2])]);
    choices.into_iter().find_map(|(inputs, scales)| {
        let all = MatrixInstruction::all(asked.target, inputs, scales != [Scale::None; 2]);
        let distance = |shape: &[u32; 3]| {
            asked
                .instruction
                .map(|wanted| (wanted[0].abs_diff(shape[0]), wanted[2].abs_diff(shape[2])))
        };
        let shape = all.iter().map(MatrixInstruction::shape).min_by_key(distance)?;
        let results = if inputs[0].results() == a.results() {
            asked.results
        } else {
            [inputs[0].default_result(); 2]
        };
        Some(Options {
            inputs,
            scales,
            results,
            instruction: asked.instruction.and(Some(shape)),
            ..asked.clone()
        })
    })
}
