import pickle
import subprocess

import numpy as np
import pytest
import wavesmith

UNWAITED = "ds_read_b32 v1, v0\nv_mul_f32 v2, v1, v1\ns_endpgm\n"


def test_llvm_reads_what_is_assembled(examples, tmp_path):
    (tmp_path / "k.hsaco").write_bytes(wavesmith.assemble(examples / "saxpy.s"))
    listing = subprocess.check_output(["llvm-objdump-22", "-d", tmp_path / "k.hsaco"], text=True)
    assert "v_fmac_f32_e32 v1, s3, v2" in listing


def test_a_listing_assembles_to_a_kernel_that_works(compiled):
    code = wavesmith.assemble(wavesmith.disassemble(compiled, kernel="untyped"))
    out = np.zeros(2)
    wavesmith.load(code)["untyped"].launch(1, 1, out, 1.5, 2)
    assert list(out) == [1.5, 2]


def test_an_assembly_error_has_its_place():
    with pytest.raises(wavesmith.AssemblyError, match="v_mvo_b32") as caught:
        wavesmith.assemble("s_nop N\n  v_mvo_b32 v0, 1\n", "gfx942", defines={"N": 1})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, error.column) == (2, 3)


def test_bad_input_is_named(tmp_path):
    with pytest.raises(wavesmith.InputError, match="absent.hsaco"):
        wavesmith.load(tmp_path / "absent.hsaco")
    with pytest.raises(wavesmith.InputError):
        wavesmith.load(b"\x7fELF")
    with pytest.raises(wavesmith.InputError, match="gfx9000"):
        wavesmith.assemble("s_endpgm", "gfx9000")
    with pytest.raises(wavesmith.InputError, match="turbo"):
        wavesmith.Session(engine="turbo")


def test_info(kernels):
    assert [argument["size"] for argument in kernels["untyped"].info()["arguments"]] == [8, 4, 4]
    assert wavesmith.gpu("CDNA3").target == "gfx942"
    assert "gfx1250" in [gpu.target for gpu in wavesmith.gpus()]


def test_the_optimiser_adds_the_wait_that_the_check_wants(tmp_path):
    (tmp_path / "k.s").write_text(UNWAITED)
    (complaint,) = wavesmith.check(tmp_path / "k.s", "gfx942")
    assert (complaint.rule, complaint.needs) == ("missing-wait", ["s_waitcnt lgkmcnt(0)"])
    (tmp_path / "k.s").write_text(wavesmith.optimise(UNWAITED, "gfx942", level=0).text)
    assert wavesmith.check(tmp_path / "k.s", "gfx942") == []


def test_a_harmful_pass_fails_verification(examples):
    assert "verify: saxpy" in wavesmith.optimise(examples / "saxpy.s", verify=True).report
    with pytest.raises(wavesmith.VerificationError):
        wavesmith.optimise(examples / "saxpy.s", passes="remove-instruction=v_fmac_f32", verify=True)


def test_rewritten_code_has_nothing_left_to_patch():
    code = wavesmith.gemm(wavesmith.GemmConfig("gfx1250", "fp8", tile=(64, 64, 128))).kernel.code
    rewritten = wavesmith.rewrite(code, verify=True)
    assert rewritten.report["sites"]
    assert not wavesmith.rewrite(rewritten.code).report["sites"]
