"""Checks a Triton kernel over many configurations and GPUs, on Dask.

    python sweep.py [SCHEDULER]        without an address, it starts a cluster on this machine
"""

import sys
from itertools import product

import row_sums
from distributed import Client

GPUS = ["gfx942", "gfx950", "gfx1201", "gfx1250"]
BLOCKS = [128, 1024]
WAVES = [1, 4]


def main() -> int:
    trials = list(product(GPUS, BLOCKS, WAVES))
    # Triton has one target at a time in a process, so each worker has one thread.
    with Client(sys.argv[1]) if sys.argv[1:] else local_cluster() as client:
        # Triton reads a kernel's source, so the workers need the file.
        client.upload_file(row_sums.__file__)
        results = client.gather(client.map(row_sums.trial, *zip(*trials)))
    failures = 0
    for (gpu, block, waves), (error, findings) in zip(trials, results):
        has_passed = error < 1e-3 and not findings
        failures += not has_passed
        print(f"{gpu:8} BLOCK={block:<5} num_warps={waves}  {'ok' if has_passed else error}", *findings)
    return 1 if failures else 0


def local_cluster() -> Client:
    return Client(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    sys.exit(main())
