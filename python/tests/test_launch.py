import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import wavesmith


class Foreign:
    """A tensor that has only DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class Unversioned:
    def __init__(self, array):
        self.__dlpack__ = lambda: array.__dlpack__()


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, Unversioned])
def test_arrays_are_changed_in_place(saxpy, wrap):
    x, y = np.arange(1024, dtype=np.float32), np.ones(1024, np.float32)
    saxpy.launch(4, 256, wrap(y), wrap(x), 2)
    assert np.array_equal(y, 2 * x + 1)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
@pytest.mark.parametrize("step", [1, 3, -2])
def test_a_view_reaches_from_its_first_element_to_its_last(kernels, wrap, step):
    view, out = np.arange(200, dtype=np.int32)[90::step][:20], np.zeros(21, np.int32)
    kernels["copy<int>"].launch(1, 20, out, wrap(view), step)
    assert np.array_equal(out[:20], view)
    with pytest.raises(wavesmith.GpuFault):
        kernels["copy<int>"].launch(1, 21, out, wrap(view), step)


def test_small_floats_pass_as_they_are(kernels):
    values = np.linspace(-2, 2, 64).astype(ml_dtypes.bfloat16)
    out = np.zeros_like(values)
    kernels["copy<short>"].launch(1, 64, out, values, 1)
    assert np.array_equal(out, values)


def test_a_fault_has_fields_and_the_next_launch_works(saxpy, examples):
    whole = np.ones(1024, np.float32)
    with pytest.raises(wavesmith.GpuFault, match="offset 4000 of argument 1 `y`") as caught:
        saxpy.launch(4, 256, whole[:1000], np.ones(1024, np.float32), 1.0)
    fault = through_pickle(caught.value)
    assert fault.address == whole.ctypes.data + 4000
    assert (fault.place.workgroup, fault.place.wave, fault.place.lane) == ((3, 0, 0), 3, 40)
    line = (examples / "saxpy.s").read_text().splitlines()[fault.place.line - 1]
    assert line.strip() == fault.place.instruction
    assert np.all(whole[1000:] == 1)
    y = np.zeros(256, np.float32)
    saxpy.launch(1, 256, y, whole[768:], 0.0)
    assert not y.any()


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_read_only_array_stays_as_it_is(saxpy, wrap):
    y = np.ones(256, np.float32)
    y.flags.writeable = False
    with pytest.raises(wavesmith.GpuFault, match="read-only"):
        saxpy.launch(1, 256, wrap(y), y, 1.0)
    assert np.all(y == 1)


def test_a_writable_view_within_a_read_only_one(saxpy):
    whole = np.ones(1024, np.float32)
    saxpy.launch(1, 256, whole[512:768], np.broadcast_to(whole, 1024), 1.0)
    assert whole.sum() == 1024 + 256


def test_an_array_is_out_of_reach_unless_this_launch_has_it(kernels):
    numbers, out = np.array([7, 8], np.int32), np.zeros(2, np.int32)
    table = np.array([numbers.ctypes.data + 4, numbers.ctypes.data], np.uint64)
    kernels["follow"].launch(1, 2, out, table, reachable=[numbers])
    assert list(out) == [8, 7]
    with pytest.raises(wavesmith.GpuFault):
        kernels["follow"].launch(1, 2, out, table)


def test_numbers_take_their_parameters_types(kernels):
    out = np.zeros(7)
    kernels["scalars"].launch(1, 1, out, 3, -4, 0.1, 255, -(2**40), np.float16(1.5), True)
    assert list(out) == [3, -4, 0.1, 255, -(2**40), 1.5, 1]
    kernels["untyped"].launch(1, 1, out, 2.5, 7)
    assert list(out[:2]) == [2.5, 7]
    kernels["structure"].launch(1, 1, (np.int8(2), out, np.float32(0.5)))
    assert out[0] == 2.5


@pytest.mark.parametrize(
    ("position", "value", "error", "text"),
    [
        (0, [1.0], TypeError, "cannot be given a list"),
        (0, np.zeros(7, object), TypeError, "Python objects"),
        (0, np.zeros(7, ">f8"), TypeError, "big-endian"),
        (1, 1e300, OverflowError, "does not fit"),
        (1, np.int32(1), TypeError, "another kind"),
        (1, np.float64(1), wavesmith.InputError, "a value of 4 bytes"),
        (2, 1.5, TypeError, "is an integer"),
        (3, np.zeros(1), TypeError, "is a number"),
        (4, 256, OverflowError, "does not fit"),
        (6, 1.5, TypeError, "needs a type"),
    ],
)
def test_an_unsuitable_argument_is_named(kernels, position, value, error, text):
    arguments = [np.zeros(7), 1.0, 1, 1.0, 1, 1, np.float16(1), True]
    arguments[position] = value
    with pytest.raises(error, match=f"argument {position + 1}.*{text}"):
        kernels["scalars"].launch(1, 1, *arguments)


def test_unsuitable_launches(saxpy, kernels):
    y = np.zeros(256, np.float32)
    with pytest.raises(wavesmith.InputError, match="takes 3 arguments"):
        saxpy.launch(1, 256, y, 1.0)
    with pytest.raises(wavesmith.InputError, match="workgroups of"):
        saxpy.launch(1, 64, y, y, 1.0)
    with pytest.raises(wavesmith.InputError, match="LDS"):
        saxpy.launch(1, 256, y, y, 1.0, lds=1 << 20)
    for grid in [0, (), (1, 1, 1, 1), -1, 2**32]:
        with pytest.raises(ValueError, match="grid must be"):
            saxpy.launch(grid, 256, y, y, 1.0)
    with pytest.raises(KeyError, match="could be any of"):
        kernels["copy"]
    assert "absent" not in kernels


def wait_until_it_spins(flags):
    while not flags[1]:
        time.sleep(0.001)


def test_other_threads_run_during_a_launch(kernels):
    flags = np.zeros(2, np.int32)

    def release():
        wait_until_it_spins(flags)
        flags[0] = 1

    threading.Thread(target=release).start()
    with wavesmith.Session(timeout=120):
        kernels["spin"].launch(1, 1, flags)
    assert flags[0] == 1


def test_ctrl_c_stops_a_kernel_for_good(kernels):
    # A background job starts with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    flags = np.zeros(2, np.int32)
    threading.Thread(target=lambda: (wait_until_it_spins(flags), os.kill(os.getpid(), signal.SIGINT))).start()
    with wavesmith.Session(timeout=120, threads=4):
        with pytest.raises(KeyboardInterrupt):
            kernels["spin"].launch(64, 64, flags)
        counted, out = flags[1], np.zeros(1, np.int32)
        for _ in range(100):
            kernels["copy<int>"].launch(1, 1, out, flags[1:], 0)
        assert out[0] == flags[1] == counted


def test_a_time_out_says_where_the_waves_are(kernels):
    with wavesmith.Session(timeout=0.2), pytest.raises(wavesmith.Timeout, match="spin"):
        kernels["spin"].launch(2, 64, np.zeros(2, np.int32))


def test_variables_last_as_long_as_a_session(kernels):
    out = np.zeros(1, np.int32)
    for _ in range(2):
        with wavesmith.Session(statistics=True) as session:
            for _ in range(3):
                kernels["count"].launch(1, 1, out)
        assert out[0] == 3
        assert [dispatch.waves for dispatch in session.dispatches] == [1, 1, 1]


def scale(kernel, factor):
    y = np.zeros(65536, np.float32)
    kernel.launch(256, 256, y, np.ones_like(y), factor)
    return float(y.mean())


def test_threads_share_a_session(saxpy):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scale, [saxpy] * 40, range(40))) == list(range(40))


def test_threads_enter_one_session_at_once(saxpy):
    session, together = wavesmith.Session(statistics=True), threading.Barrier(4)

    def within(factor):
        with session:
            together.wait()
            return scale(saxpy, factor)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(within, range(4))) == list(range(4))
    assert len(session.dispatches) == 4


def test_an_array_of_structures(saxpy):
    pairs = np.ones(128, [("first", "<f4"), ("second", "<f4")])
    saxpy.launch(1, 256, pairs, pairs.copy(), 2)
    assert pairs.tolist() == [(3, 3)] * 128
    with pytest.raises(TypeError, match="big-endian"):
        saxpy.launch(1, 256, pairs.astype(pairs.dtype.newbyteorder()), pairs, 2)


def test_a_kernel_that_was_stopped_races_with_no_later_one(kernels):
    flags = np.zeros(2, np.int32)
    with wavesmith.Session(check=True, timeout=0.05) as session:
        with pytest.raises(wavesmith.Timeout):
            kernels["count_for_ever"].launch(1, 1)
        kernels["count"].launch(1, 1, flags)
    assert not session.findings


def test_findings_name_the_code_that_is_loaded_now():
    source = (Path(__file__).parents[2] / "examples/saxpy.s").read_text()
    source = source.replace("s_waitcnt vmcnt(0)", "")
    y, lines = np.zeros(256, np.float32), []
    with wavesmith.Session(check=True):
        for name in ["first", "later"]:
            with pytest.raises(wavesmith.FindingsError) as caught:
                code = wavesmith.assemble(source.replace("saxpy", name))
                wavesmith.load(code)[name].launch(1, 256, y, np.ones_like(y), 1.0)
            lines.append(str(caught.value))
            del caught
    assert "first" in lines[0] and "later" in lines[1] and "first" not in lines[1]


def test_a_long_session_keeps_raising_findings():
    source = (Path(__file__).parents[2] / "examples/saxpy.s").read_text()
    source = source.replace("s_waitcnt vmcnt(0)", "")
    y = np.zeros(256, np.float32)
    with wavesmith.Session(check=True) as session:
        for name in map("kernel{}".format, range(120)):
            kernel = wavesmith.load(wavesmith.assemble(source.replace("saxpy", name)))[name]
            with pytest.raises(wavesmith.FindingsError):
                kernel.launch(1, 256, y, np.ones_like(y), 1.0)
    assert len(session.findings) >= 120


def test_a_fault_leaves_no_counts_to_the_next_launch(saxpy):
    y = np.zeros(1024, np.float32)
    with wavesmith.Session(statistics=True, threads=1) as session:
        with pytest.raises(wavesmith.GpuFault):
            saxpy.launch(4, 256, y[:1000], np.ones_like(y), 1.0)
        saxpy.launch(4, 256, y, y, 1.0)
    assert session.dispatches[-1].wave_instructions == 16 * 11


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("session", [nullcontext, wavesmith.Session])
def test_a_forked_child_launches_a_pickled_kernel(saxpy, session):
    with session():
        assert scale(saxpy, 1) == 1
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.starmap(scale, [(saxpy, 2), (saxpy, 3)]) == [2, 3]


def test_thousands_of_modules_come_and_go(saxpy):
    y = np.zeros(256, np.float32)
    for _ in range(3000):
        wavesmith.load(saxpy.code)["saxpy"].launch(1, 256, y, np.ones_like(y), 1.0)
    assert np.all(y == 3000)


def test_a_race_is_found_at_its_line(kernels, tmp_path):
    data = np.arange(128, dtype=np.int32)
    assert kernels["reverse"].check(1, 128, data, 1) == []
    assert list(data) == list(range(127, -1, -1))
    with wavesmith.Session(check=True) as session, pytest.raises(wavesmith.FindingsError) as caught:
        kernels["reverse"].launch(1, 128, data, 0)
    findings = through_pickle(caught.value).findings
    assert findings == session.findings
    race = next(finding for finding in findings if finding.rule == "lds-race")
    with open(race.place.file) as source:
        assert "tile[" in source.readlines()[race.place.line - 1]
    session.save_findings(tmp_path / "report.sarif")
    assert "lds-race" in (tmp_path / "report.sarif").read_text()
    with through_pickle(wavesmith.Session(check=True, suppressions="*:reverse*")):
        kernels["reverse"].launch(1, 128, data, 0)


def test_a_profile_counts_instructions(saxpy, tmp_path):
    y = np.zeros(1024, np.float32)
    profile = through_pickle(saxpy.profile(4, 256, y, y, 1.0))
    # 16 waves of 11 instructions, and a multiply-add for each element.
    (kernel,) = profile.data()["kernels"]
    assert (kernel["wave_instructions"], kernel["flops"]) == (16 * 11, 2 * 1024)
    profile.save(tmp_path / "page.html")
    assert "v_fmac_f32" in (tmp_path / "page.html").read_text()
