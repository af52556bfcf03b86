//! A turn is what a time-out or an interrupt has to wait for, so slow work must get less of one.

use wavesmith_machine::packet::{Command, Packet};
use wavesmith_machine::runtime::{Config, Runtime};
use wavesmith_machine::{Device, EngineKind, Options, Reg};
use wavesmith_object::CodeObject;

/// How often an endless loop of products has gone round when its wave first yields.
fn rounds_in_a_turn(options: &Options) -> u32 {
    let source = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"
        .p2align 8
        k: s_mov_b32 s3, 0
        again:
           v_mfma_f32_16x16x16_f16 v[4:7], v[0:1], v[2:3], v[4:7]
           s_add_u32 s3, s3, 1
           s_cmp_lg_u32 s3, 0
           s_cbranch_scc1 again
           ds_write_b128 v0, v[4:7]
           s_endpgm
        .rodata
        .p2align 6
        .amdhsa_kernel k
        .amdhsa_next_free_vgpr 8
        .amdhsa_next_free_sgpr 8
        .amdhsa_accum_offset 8
        .end_amdhsa_kernel";
    let object = wavesmith_asm::assemble(source, &Default::default()).unwrap().object;
    let object = CodeObject::parse(&object).unwrap();
    let mut runtime = Runtime::stepped(Device::for_target(object.target()), options).unwrap();
    let module = runtime.load(&object).unwrap();
    let launch = runtime.prepare(&module, "k", &Config::new([1; 3], [64, 1, 1]), &[]).unwrap();
    let packet = Packet { command: Command::Dispatch(launch), completion: 0 };
    runtime.create_stream().unwrap().submit(runtime.machine(), &packet).unwrap();
    let mut rounds = 0;
    for _ in 0..10 {
        assert!(runtime.machine().step());
        runtime.machine().for_each_workgroup(|_, it| rounds = it.wave(0).register(Reg::sgpr(3))[0]);
        if rounds != 0 {
            return rounds;
        }
    }
    panic!("the wave has not run")
}

#[test]
fn the_interpreter_and_exact_products_yield_sooner() {
    let compiled = rounds_in_a_turn(&Options::default());
    let interpreted = Options { engine: EngineKind::Interpreter, ..Options::default() };
    assert!(rounds_in_a_turn(&interpreted) < compiled / 4);
    assert!(
        rounds_in_a_turn(&Options { exact_matrices: true, ..Options::default() }) < compiled / 100
    );
}
