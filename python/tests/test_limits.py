"""Input just past each limit in docs/limits.md is refused, in 1 GB of address space."""

import json
import re
import resource
import struct
import subprocess

import pytest

TARGET = '.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"\n'
LAUNCH = "launch saxpy.s saxpy --threads 1 --grid 1 --block 256"
BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"


def assembly(text):
    return "asm k.s -o k.hsaco", {"k.s": TARGET + text}


def bundle(*numbers):
    return "info k.bundle", {"k.bundle": BUNDLE + struct.pack(f"<{len(numbers)}Q", *numbers)}


def machine(root, links=()):
    text = json.dumps({"vm": {"arch": "cdna2"}, "topology": {"root": root, "links": links}})
    return "run --config m.json -- true", {"m.json": text}


def array(header):
    return f"{LAUNCH} in:a.npy u64:0 f32:1", {"a.npy": b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header}


def saxpy_with(old, new):
    return f"{LAUNCH.replace('saxpy.s', 'k.s')} u64:0 u64:0 f32:1", {"k.s": (old, new)}


MANY_LINKS = [{"pattern": "a.p -> a.q", "for_ranges": [{"var_name": "n", "start": 0, "end": 200_001}]}]

CASES = {
    "macro-nesting": (*assembly(".macro m\nm\n.endm\nm\n"), "100"),
    "inclusions": (*assembly('.include "k.s"\n'), "100"),
    "repetition": (*assembly(".rept 40000000\ns_nop 0\n.endr\n"), "256 MiB"),
    "nested-repetition": (*assembly(".rept 9000\n.rept 9000\ns_nop 0\n.endr\n.endr\n"), "256 MiB"),
    "padding": (*assembly(".space 1073741825\n"), "1 GiB|1073741824|1024 MiB"),
    "expression": (*assembly("s_nop " + "(" * 201 + "0" + ")" * 201), "200"),
    "metadata": (*assembly(".amdgpu_metadata\na: " + "[" * 33 + "]" * 33 + "\n.end_amdgpu_metadata\n"), "32"),
    "messages": (*assembly("nonsense\n" * 20_000), "10000 messages"),
    "stream": ("info /dev/zero", {}, "256 MiB"),
    "bundle-entries": (*bundle(4097), "4096"),
    "object-size": (*bundle(1, 0, (4 << 30) + 1), "4294967296"),
    "config-size": ("run --config m.json -- true", {"m.json": " " * (16 << 20) + "{}"}, "16"),
    "endless-config": ("run --config /dev/zero -- true", {}, "MiB"),
    "endless-suppressions": ("run --check --suppressions /dev/zero -- true", {}, "MiB"),
    "components": (*machine({"name": "a", "type": "soc", "children": [{"name": "c[0:20001]", "type": "xcd"}]}), "20000"),
    "links": (*machine({"name": "soc", "type": "soc", "children": [{"name": "a", "type": "compute_unit"}]}, MANY_LINKS), "200000"),
    "gpus": ("run --gpus 33 -- true", {}, "32"),
    "threads": (f"{LAUNCH.replace('--threads 1', '--threads 1025')} u64:0 u64:0 f32:1", {}, "1024"),
    "npy-nesting": (*array(b"[" * 11), "10 deep"),
    "npy-header": (*array(b" " * 65537), "65536"),
    "structures": (f"{LAUNCH} {'[ ' * 17}", {}, "16 deep"),
    "arguments": (*saxpy_with("kernarg_segment_size: 20", "kernarg_segment_size: 1048580"), "1048576"),
    "grid": (f"{LAUNCH.replace('--grid 1', '--grid 16777216')} u64:0 u64:0 f32:1", {}, "32 bits"),
    "scratch": (*saxpy_with(".amdhsa_accum", ".amdhsa_private_segment_fixed_size 262148\n.amdhsa_accum"), "262144"),
    "buffer": (f"{LAUNCH} out:o.bin:u8:99999999999 u64:0 f32:1", {}, "bytes of memory"),
    "gemm-size": ("gemm --gpu gfx90a --type f16 --size 1073741825,1,1", {}, r"2\^30"),
    "gemm-verification": ("gemm --gpu gfx90a --type f16 --size 8192,8192,8192 --verify", {}, r"2\^37"),
    "gemm-tile": ("gemm --gpu gfx90a --type f16 --tile 8192,16,16", {}, "4096"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


@pytest.mark.parametrize(("command", "files", "limit"), CASES.values(), ids=CASES.keys())
def test_past_the_limit(command, files, limit, examples, tmp_path):
    saxpy = (examples / "saxpy.s").read_text()
    for name, contents in (files | {"saxpy.s": saxpy}).items():
        contents = saxpy.replace(*contents) if isinstance(contents, tuple) else contents
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    before = set(tmp_path.iterdir())
    done = subprocess.run(
        ["wavesmith", *command.split()], cwd=tmp_path, capture_output=True, text=True, preexec_fn=cap_memory, check=False
    )
    assert done.returncode in (1, 2) and re.search(limit, done.stderr), done.stderr[-2000:]
    assert set(tmp_path.iterdir()) == before
