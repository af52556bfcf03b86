"""Checks Triton's kernels against NumPy, or times its matrix products. scripts/triton runs this."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import cases
import wavesmith
from launch import launch

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "target" / "triton"
# The part of the other instructions than matrix ones that may leave generated code for a helper.
HELPER_LIMIT = 0.02


def check_one(case: cases.Case, target: str, options: argparse.Namespace) -> tuple[bool, str]:
    """The default engine starts in the interpreter, so the last launch is the one that counts helpers."""
    outcome = launch(case, target, repeat=8, check=options.findings)
    last = outcome.dispatches[-1]
    helpers = last.helper_calls / (last.wave_instructions - outcome.matrix_instructions)
    problems = [
        f"differs on {engine}"
        for engine in options.engines
        if launch(case, target, engine=engine).output != outcome.output
    ]
    if not outcome.error <= case.tolerance:
        problems.append("wrong")
    if helpers >= HELPER_LIMIT and not options.findings:
        problems.append("too many helpers")
    return not problems, f"error {outcome.error:.1e}  helpers {helpers:6.2%}  {', '.join(problems) or 'ok'}"


def check(options: argparse.Namespace) -> bool:
    results = []
    for target in options.targets:
        for name, case in cases.checks(target):
            if re.search(options.only, name):
                try:
                    passed, text = check_one(case(), target, options)
                except wavesmith.Error as error:
                    passed, text = False, str(error)
                print(f"{target:8} {name:24} {text}", flush=True)
                results.append(passed)
    print(f"{sum(results)} of {len(results)} passed")
    return bool(results) and all(results)


def host_peak() -> float:
    """In GFLOP/s."""
    BUILD.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-O2", "-march=native", HERE.parent / "peak.c", "-o", BUILD / "peak"], check=True)
    return float(subprocess.run([BUILD / "peak"], stdout=subprocess.PIPE, check=True).stdout)


def timed_case(name: str, target: str, options: argparse.Namespace) -> cases.Case:
    if name == "attention":
        return cases.attention(options.size, False)
    dtype, tiling = cases.element_type(name, target), cases.Tiling(*options.tiling)
    return cases.matmul(dtype, options.size, options.size, tiling, options.layout == "nt")


def bench(options: argparse.Namespace) -> bool:
    peak = host_peak()
    print(f"GFLOP/s at size {options.size}, and their part of the host's {peak:.0f}\n")
    print("| |", " | ".join(options.only), "|\n|---|" + "--:|" * len(options.only))
    for target in options.targets:
        cells = []
        for name in options.only:
            case = timed_case(name, target, options)
            outcome = launch(case, target, options.repeat, engine=options.engine)
            if not outcome.error <= case.tolerance:
                print(f"{name} on {target} is wrong by {outcome.error:.1e}", file=sys.stderr)
                return False
            rate = 2 * case.products / min(it.run_seconds for it in outcome.dispatches) / 1e9
            cells.append(f"{rate:.0f} ({rate / peak:.0%})")
        print(f"| {target} |", " | ".join(cells), "|", flush=True)
    return True


def main() -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("-t", "--targets", nargs="+", choices=cases.TARGETS, default=cases.TARGETS)
    parser = argparse.ArgumentParser("scripts/triton")
    commands = parser.add_subparsers(required=True)

    checker = commands.add_parser("check", parents=[common], help="compare kernels with NumPy")
    checker.add_argument("-k", "--only", default="", help="a pattern of the names to run")
    checker.add_argument(
        "--engines", nargs="*", default=["avx2", "interpreter"], help="these must give the same bits"
    )
    checker.add_argument("--findings", action="store_true", help="also look for races and missing waits")
    checker.set_defaults(command=check)

    timer = commands.add_parser("bench", parents=[common], help="time products and attention on one thread")
    timer.add_argument("--size", type=int, default=2048)
    timed = ["f16", "bf16", "fp8", "attention"]
    timer.add_argument("-k", "--only", nargs="+", choices=[*timed, "bf8", "int8", "f32"], default=timed)
    timer.add_argument(
        "--layout", choices=["nt", "nn"], default="nt", help="whether B is stored by column or by row"
    )
    tiling = ("ROWS", "COLUMNS", "STEP_BYTES", "WAVES")
    timer.add_argument("--tiling", nargs=4, type=int, metavar=tiling, default=[128, 128, 128, 4])
    timer.add_argument("--engine", default="auto")
    timer.add_argument("--repeat", type=int, default=5, help="the best of so many launches counts")
    timer.set_defaults(command=bench)

    options = parser.parse_args()
    sys.exit(0 if options.command(options) else 1)


if __name__ == "__main__":
    main()
