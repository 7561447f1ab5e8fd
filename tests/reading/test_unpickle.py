import collections
import contextlib
import os
import pickle
import pickletools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.reading.limits import Limits, Unreadable
from agent.reading.unpickle import CutOff, loads
from tests.reading.real_snapshots import real_snapshot

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
protocols = st.integers(2, 5)
texts = st.text(st.characters()) | st.just("long" * 100)
plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner) | st.lists(inner, max_size=5).map(tuple) | st.dictionaries(texts, inner),
    max_leaves=15,
)


@seeded
@given(plain_data, protocols)
def test_plain_data_reads_as_pickle_reads_it(value, protocol):
    shared = [value, [value, value], {"again": value}]
    data = pickle.dumps(shared, protocol)
    assert repr(loads(data, Limits())) == repr(loads(pickletools.optimize(data), Limits())) == repr(shared)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_real_snapshot_reads_as_pickle_reads_it(protocol):
    snapshot = real_snapshot("training")
    assert loads(pickle.dumps(snapshot, protocol), Limits()) == snapshot


@pytest.mark.parametrize("protocol", [2, 4])
def test_every_prefix_is_called_cut_off(protocol):
    data = pickle.dumps([{"名前": ("é" * 200, 1.5, 2**70, 70_000, None)}] * 3, protocol)
    for length in range(len(data)):
        with pytest.raises(CutOff):
            loads(data[:length], Limits())


@seeded
@given(st.lists(st.sampled_from([op.code.encode("latin-1") for op in pickletools.opcodes]) | st.binary(max_size=4)))
def test_any_run_of_opcodes_gives_data_or_a_message(pieces):
    with contextlib.suppress(Unreadable):
        loads(b"\x80\x04" + b"".join(pieces) + b".", Limits())


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_code_in_a_pickle_is_named_and_not_run(tmp_path, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(Unreadable, match=r"asks for posix\.mkdir, and only plain data is read"):
        loads(pickle.dumps({"segments": [MakesAFolder()]}, protocol), Limits())
    assert not (tmp_path / "ran").exists()


def test_a_pickled_state_dict_is_called_a_checkpoint():
    with pytest.raises(Unreadable, match="looks like a model checkpoint"):
        loads(pickle.dumps(collections.OrderedDict(weight=1)), Limits())


def test_extras_of_other_tools_do_not_stop_the_reading():
    extras = {"tags": {"a"}, "frozen": frozenset("b"), "raw": b"1", "by_pool": {(0, 0): 1, "kept": 2}}
    assert loads(pickle.dumps(extras), Limits()) == {
        "tags": ["a"],
        "frozen": ["b"],
        "raw": b"1",
        "by_pool": {"kept": 2},
    }


def test_a_second_pickle_is_not_passed_over_in_silence():
    with pytest.raises(Unreadable, match="more data after its first pickle"):
        loads(pickle.dumps({}) * 2, Limits())
