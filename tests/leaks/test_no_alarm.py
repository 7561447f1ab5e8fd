import pytest

from agent.leaks.diagnosis import diagnose
from agent.leaks.no_alarm import (
    could_be_bounded,
    is_echo_of_a_device,
    level_if_just_filled,
    level_when_full,
    level_while_heap_settles,
)
from agent.model.census import Heap
from agent.model.quantities import Threshold
from tests.leaks.made_up import MIB, SECONDS, growth_of, put


def buffer(bound, each=MIB):
    return lambda census, clock: put(census, "job .replay", clock, each, bound=bound)


def test_a_bound_that_will_fit_gives_the_level_to_expect():
    evidence = growth_of(buffer(1000))
    assert could_be_bounded(evidence)
    assert 1400 * MIB < level_when_full(evidence) < 1600 * MIB


@pytest.mark.parametrize("fill", [buffer(None), buffer(4000), buffer(1000, MIB // 2)], ids=["none", "large", "half"])
def test_growth_stands_without_a_bound_that_fits_and_explains_it(fill):
    assert level_when_full(growth_of(fill)) is None


def test_whether_a_bound_fits_goes_by_the_users_threshold():
    evidence = growth_of(buffer(3000))
    assert level_when_full(evidence) is None
    assert level_when_full(evidence._replace(threshold=None))
    assert level_when_full(growth_of(buffer(1000))._replace(threshold=Threshold(1000 * MIB, False))) is None
    assert "will hold about 2.9 GiB when full" in diagnose(evidence).findings[0]["summary"]


def test_a_buffer_that_was_full_by_the_time_of_the_looks_is_waited_out_but_hides_no_leak():
    def full(census, clock):
        put(census, "job .replay", 100, MIB, bound=100)

    def beside_a_leak(census, clock):
        full(census, clock), put(census, "job .kept", clock, MIB)

    assert level_if_just_filled(growth_of(full)) == 515 * MIB
    assert level_if_just_filled(growth_of(lambda census, _: put(census, "job .replay", 40, MIB, bound=40)))
    assert not level_if_just_filled(growth_of(lambda census, _: put(census, "job .replay", 20, MIB, bound=20)))
    assert level_if_just_filled(growth_of(beside_a_leak)) is None


def test_what_was_not_seen_to_grow_is_not_to_be_cleared():
    evidence = growth_of(buffer(None))
    assert "clear()" in diagnose(evidence).findings[0]["advice"]
    assert "meant to be so large" in diagnose(evidence._replace(trend=None)).findings[0]["advice"]


def test_each_of_several_buffers_has_its_own_bound():
    def per_environment(census, clock):
        put(census, "job .frames [*]", clock, MIB, bound=50)
        census.root.below["job"].below[".frames"].length = 8

    assert 800 * MIB < level_when_full(growth_of(per_environment)) < 900 * MIB


def test_a_bound_says_nothing_of_what_grows_inside_its_items():
    def lists_in_a_deque(census, clock):
        put(census, "job .episodes [*]", clock, MIB)
        episodes = census.root.below["job"].below[".episodes"]
        episodes.length, episodes.max_length = 4, 1000

    assert level_when_full(growth_of(lists_in_a_deque)) is None


def settles_at(in_use, idle, fill=None, limit=4096):
    """For 100 MiB of growth in free space alone. The sizes are in MiB, and those of the last look."""
    heaps = [Heap(SECONDS - ago, in_use * MIB, (in_use + idle - ago) * MIB) for ago in (20, 10, 0)]
    evidence = growth_of(fill, heaps=heaps, limit=limit * MIB)
    diagnosis = diagnose(evidence)
    assert diagnosis.findings[0]["cause"] == "heap_fragmentation"
    level = level_while_heap_settles(evidence, diagnosis)
    return level and (level - evidence.pool["own"]) / MIB


def test_a_heap_that_settles_is_looked_at_again_when_its_growth_has_tripled_or_it_is_half_empty():
    assert (settles_at(in_use=390, idle=110), settles_at(in_use=300, idle=200)) == (200, 100)


def test_free_space_is_reported_in_a_heap_that_is_half_empty_or_short_of_room_or_pinned():
    assert settles_at(in_use=200, idle=300) is None
    assert settles_at(in_use=390, idle=110, limit=1024) is None
    assert settles_at(390, 110, fill=lambda census, clock: put(census, "job .scores", 100 * clock, 4)) is None


@pytest.mark.parametrize("name", ["Tensor", "Result"])
def test_what_a_full_cache_took_in_during_a_look_pins_no_heap(name):
    assert settles_at(390, 110, fill=lambda census, clock: put(census, f"unreachable {name} [*]", clock, 4)) == 200


@pytest.mark.parametrize(("bound", "level"), [(100, 200), (10**6, None)])
def test_a_cache_that_is_nearly_full_pins_no_heap_but_one_that_is_far_from_full_does(bound, level):
    def fill(census, clock):
        put(census, "job .cache", clock, 4)
        cache = census.root.below["job"].below[".cache"]
        cache.length, cache.max_length = 80 + clock / SECONDS * 20, bound

    assert settles_at(390, 110, fill=fill) == level


def test_memory_in_use_is_never_taken_for_a_heap_that_settles():
    evidence = growth_of(in_use=1)
    assert level_while_heap_settles(evidence, diagnose(evidence)) is None


def is_echo(fill, device_seconds_left=100, device_rate=10 * MIB):
    evidence = growth_of(fill)._replace(pools={"cuda:0": {"own": 0, "used": 0, "limit": device_seconds_left * MIB}})
    evidence.trend.growth["seconds_to_limit"] = 1  # As beside a neighbour that is loading.
    device = {"bytes_per_second": device_rate, "seconds_to_limit": device_seconds_left}
    return is_echo_of_a_device(evidence, diagnose(evidence), {"host": evidence.trend.growth, "cuda:0": device})


def test_the_hosts_side_of_a_devices_leak_is_no_second_leak():
    def graph(census, clock):
        for pool in ("host", "cuda:0"):
            put(census, "job .total", clock, MIB, "autograd_graph", pool)

    assert (is_echo(graph), is_echo(None)) == (True, True)
    assert not is_echo(graph, device_seconds_left=10**6)


@pytest.mark.parametrize(("path", "expected"), [("unreachable Tensor [*]", True), ("job .scores", False)])
def test_holes_around_tensors_that_no_variable_has_belong_to_the_devices_leak(path, expected):
    def fill(census, clock):
        put(census, path, 100 * clock, 4)
        census.tensor_objects = 100 * clock * path.startswith("unreachable")

    evidence = growth_of(fill, in_use=0, idle=1, multiplying={"torch.Tensor": 100})
    diagnosis, device = diagnose(evidence), {"bytes_per_second": 10 * MIB, "seconds_to_limit": 100}
    assert diagnosis.findings[0]["cause"] == "heap_fragmentation" and diagnosis.findings[0]["holder"]
    assert is_echo_of_a_device(evidence, diagnosis, {"host": evidence.trend.growth, "cuda:0": device}) == expected


def test_a_leak_of_the_hosts_own_is_told_beside_a_devices():
    assert not is_echo(buffer(None))
    assert not is_echo(None, device_rate=MIB // 2)


@pytest.mark.parametrize("was_interrupted", [True, False])
def test_beside_a_growing_cache_the_host_is_told_only_if_it_was_looked_into(was_interrupted):
    evidence = growth_of(was_interrupted=was_interrupted)
    growths = {"host": evidence.trend.growth, "cuda:0": {"bytes_per_second": 10 * MIB}}
    assert is_echo_of_a_device(evidence, diagnose(evidence), growths) == was_interrupted


@pytest.mark.full
def test_a_real_heap_with_more_and_more_holes_is_reported_only_once_it_is_half_empty(jobs):
    job = jobs.run("""
        import agent, ctypes, probe, time
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        in_use, size, due = bytearray(b"x") * 100 * 2**20, 60_000, time.monotonic()
        def make_holes():
            global size, due
            size, due = size + 32, due + 0.1
            for block in [ctypes.c_void_p(libc.malloc(size)) for _ in range(8)]:
                ctypes.memset(block, 1, size)
                libc.realloc(block, 16)  # What it gives back is too small for the next.
            time.sleep(max(due - time.monotonic(), 0))
        agent.start(interval=0.05, growth_window=3, cooldown=1)
        probe.until(lambda: probe.incidents("growth"), make_holes)
    """)
    incident = job.incidents("growth")[0]
    assert incident["findings"][0]["cause"] == "heap_fragmentation"
    assert incident["pools"]["host"]["own"] > 200 * MIB


@pytest.mark.parametrize(("start", "holder"), [(0, "job.table"), (10_000, None)])
def test_a_rising_peak_is_not_put_down_to_what_barely_grows(start, holder):
    evidence = growth_of(lambda census, clock: put(census, "job .table", start + clock, 10))
    peaks = evidence.trend.growth | {"of": "peak"}
    found = diagnose(evidence._replace(trend=evidence.trend._replace(growth=peaks, peaks=peaks, parts={}))).findings[0]
    assert (found["cause"], found["holder"]) == ("step_too_large", holder)


def test_holes_around_several_lists_of_which_one_fills_the_device_are_no_second_leak():
    def fill(census, clock):
        for name, each in {"features": MIB, "labels": 4, "logits": 4}.items():
            put(census, f"job .collected .{name}", clock, each, pool="cuda:0")

    evidence = growth_of(fill, in_use=0, idle=1)._replace(pools={"cuda:0": {"own": 0, "used": 0, "limit": 100 * MIB}})
    diagnosis, device = diagnose(evidence), {"bytes_per_second": MIB, "seconds_to_limit": 100}
    assert diagnosis.findings[0]["holder"] == "job.collected.{features,labels,logits}"
    assert is_echo_of_a_device(evidence, diagnosis, {"host": evidence.trend.growth, "cuda:0": device})
