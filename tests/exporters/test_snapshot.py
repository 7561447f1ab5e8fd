import gc
import gzip
import json

import pytest

from agent.exporters import snapshot as snapshot_format
from agent.exporters.snapshot import FormatError, decode, encode
from tests.exporters.made_up import frame, snapshot_of
from tests.reading.real_snapshots import real_snapshot

ROOMY = 2**30


def without_user_data(trace):
    return [{k: v for k, v in event.items() if k not in ("user_metadata", "compile_context")} for event in trace]


@pytest.mark.parametrize("name", ["training", "two_devices", "fragmented_oom", "bare"])
def test_real_snapshots_come_back_as_they_were(name):
    original = real_snapshot(name)
    data, dropped = encode(original, ROOMY)
    restored = decode(data)
    assert dropped == 0
    assert restored["segments"] == original["segments"]
    assert restored["device_traces"] == [without_user_data(trace) for trace in original["device_traces"]]


def test_a_full_ring_of_a_transformer_is_small():
    snapshot = real_snapshot("training")
    assert len(snapshot["device_traces"][0]) == 20_000
    assert len(encode(snapshot, ROOMY)[0]) < 150_000


@pytest.mark.parametrize("max_bytes", [15_000, 30_000, 60_000])
def test_the_oldest_events_go_when_it_does_not_fit(max_bytes):
    snapshot = real_snapshot("training")
    data, dropped = encode(snapshot, max_bytes)
    assert max_bytes - 5000 < len(data) <= max_bytes
    assert 0 < dropped < 20_000
    assert decode(data)["segments"] == snapshot["segments"]
    assert decode(data)["device_traces"][0] == without_user_data(snapshot["device_traces"][0][dropped:])


def test_no_limit_is_exceeded_even_by_a_byte():
    snapshot = real_snapshot("after")
    results = {limit: encode(snapshot, limit)[0] for limit in range(0, 1500, 3)}
    assert results[0] is None
    assert results[1497] == encode(snapshot, ROOMY)[0]
    assert all(len(data) <= limit for limit, data in results.items() if data)


def test_segments_are_never_cut():
    assert encode(real_snapshot("training"), 1000) == (None, 20_000)


@pytest.mark.parametrize(("bound", "value"), [("MAX_TEXT_BYTES", 300_000), ("MAX_ROWS", 5000)])
def test_nothing_is_written_that_could_not_be_read(monkeypatch, bound, value):
    monkeypatch.setattr(snapshot_format, bound, value)
    data, dropped = encode(real_snapshot("training"), ROOMY)
    assert 0 < len(decode(data)["device_traces"][0]) == 20_000 - dropped < 20_000


def test_environment_values_and_user_data_are_left_out():
    snapshot = real_snapshot("training")
    assert snapshot["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"] == "max_split_size_mb:4321"
    snapshot["device_traces"][0][-1]["user_metadata"] = "secret"
    snapshot["device_traces"][0].append({"action": "annotate", "addr": 1, "size": 0, "user_metadata": "secret"})
    snapshot["external_annotations"] = [{"name": "secret", "stage": "START", "device": 0, "time_us": 1}]
    text = gzip.decompress(encode(snapshot, ROOMY)[0]).decode()
    assert "secret" not in text
    assert "max_split_size_mb" not in text
    assert json.loads(text)["allocator_settings"]["expandable_segments"] is False


def test_numbers_that_a_later_torch_adds_are_kept_and_its_text_is_not():
    expected, snapshot = real_snapshot("after"), real_snapshot("after")
    for each, text in ((expected, {}), (snapshot, {"label": "secret", "labels": ["secret"]})):
        for row in (each["segments"][-1], each["segments"][0]["blocks"][0], each["device_traces"][0][1]):
            row.update(text, later_size=2**40, is_later=False)
    restored = decode(encode(snapshot, ROOMY)[0])
    assert restored["segments"] == expected["segments"]
    assert restored["device_traces"][0] == without_user_data(expected["device_traces"][0])


def test_odd_names_and_a_missing_trace():
    frames = [frame('/a/\udcff"\n日本.py', 3, "\\")]
    restored = decode(encode({"segments": snapshot_of((512, frames))["segments"]}, ROOMY)[0])
    assert restored["segments"][0]["blocks"][0]["frames"] == frames
    assert restored["device_traces"] == []


def test_encoding_leaves_the_collector_next_to_nothing_to_do():
    snapshot = real_snapshot("training")
    gc.collect()
    before = sum(generation["collections"] for generation in gc.get_stats())
    encode(snapshot, ROOMY)
    assert sum(generation["collections"] for generation in gc.get_stats()) - before <= 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b'{"snapshot_format": 2}', mtime=0), "format 2, newer"),
        (gzip.compress(b'{"snapshot_format": 1}', mtime=0), "damaged"),
        (gzip.compress(b"[]", mtime=0), "not a torchmem snapshot"),
        (gzip.compress(b'{"snapshot_format": 1}', mtime=0)[:-9], "cut off"),
        (b"plain", "damaged"),
    ],
    ids=["newer", "no parts", "other JSON", "cut off", "not gzip"],
)
def test_decode_names_what_is_wrong(data, cause):
    with pytest.raises(FormatError, match=cause):
        decode(data)
