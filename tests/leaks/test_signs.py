"""The signs that are read from the running job, and from its source."""

import collections
import linecache
import sys
import types

import numpy
import pytest

from agent.census import counts
from agent.findings.evidence import ProcessFacts
from agent.leaks.causes.torch_holds import SIGNS
from agent.leaks.process_facts import with_source_lines

# A line that shows the sign, and one like it that does not.
SOURCES = {
    "create_graph": ("loss.backward(f(x), create_graph=True)", "torch.autograd.grad(y, x, create_graph=True)"),
    "pack_hook": ("with saved_tensors_hooks(pack, unpack): pass", "torch.save(model)  # saved_tensors_hooks(a, b)"),
    "tensor_hook": ("h.register_hook(lambda g: g * h)", "h.register_hook(lambda g: g * 2)"),
    "autocast": (
        "with autocast():  # Once.\n    for x in xs: f(x)",
        "for x in xs:\n    with autocast():\n        f(x)",
    ),
    "cycle": ("for x in cycle(loader): pass", "lifecycle(loader)"),
    "traced_constants": ("torch.jit.trace(f, x)", "print('#', 'torch.jit.trace(f, x)')"),
    "torchscript": ("torch.jit.load(path)", '"""torch.jit.load(path)"""'),
    "collectives": ("_functional_collectives.all_reduce(x)", "dist.all_reduce(x)"),
    "history": ("_record_memory_history(stacks=s)", "_record_memory_history(stacks=s, max_entries=9)"),
    "profiler": ("with torch.profiler.profile(): pass", "def profile(user): Trainer(profiler=None)"),
    "parquet": ("pq.ParquetFile(path)", "pq.ParquetFile(path, pre_buffer=False)"),
    "cufft": ("torch.fft.rfft(x)", "numpy.fft.rfft(x)"),
}


@pytest.mark.parametrize("name", SIGNS)
def test_a_sign_is_found_on_its_line_and_not_in_what_resembles_it(name, tmp_path):
    path, found = tmp_path / "train.py", []
    for source in SOURCES[name]:
        path.write_text(f'"""Two\nlines."""\n{source}\n')
        found.append(with_source_lines(ProcessFacts(), [str(path), "/gone.py"]).lines.get(name))
    assert found == [(str(path), 3), None]


def test_a_notebooks_cell_is_searched_too(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, ["x = 1\n", "y.backward(create_graph=True)\n"], "<cell>"))
    assert with_source_lines(ProcessFacts(), ["<cell>"]).lines == {"create_graph": ("<cell>", 2)}


class Hostile(list):
    def __len__(self):
        raise AssertionError("the job's code ran")

    __iter__ = __getattribute__ = __len__


def test_instances_are_counted_whoever_holds_them():
    name = f"{__name__}.Hostile"
    before = counts.instances()[name]
    kept = [Hostile() for _ in range(7)]
    assert counts.instances()[name] - before == len(kept)


def test_a_librarys_containers_are_measured_without_running_their_code(monkeypatch):
    library = types.ModuleType("library")
    library.__file__ = "/site-packages/library.py"
    library.direct, library.Registry = Hostile(), type("Registry", (), {"__module__": "library", "all": {}})
    library.engine = types.SimpleNamespace(cache=types.SimpleNamespace(entries=collections.deque()))
    monkeypatch.setitem(sys.modules, "library", library)
    library.table = numpy.ones(3)
    before = counts.items_in_libraries()["library"]
    list.append(library.direct, 1)
    library.Registry.all.update(a=1, b=2)
    library.engine.cache.entries.extend(range(4))
    library.table = numpy.ones(11)
    assert counts.items_in_libraries()["library"] - before == 15


@pytest.mark.parametrize(
    "source",
    [
        "self.session = torch.profiler.profile()\nthread.start()\nself.session.start()",
        "trace = profile(\n)\ntrace.__enter__()",
        "def make(): return profile()\nprof = make()\nprof.start()",
        "timer = Timer()\ntimer.start()\nsession = profile()\nretry_session.start",
    ],
)
def test_a_profilers_line_is_where_it_is_started_or_else_where_it_is_made(source):
    assert source.count("\n", 0, SIGNS["profiler"][1](source).start("at")) + 1 == 3
