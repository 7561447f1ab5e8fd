"""A breadth-first walk from one scope, which can pause between any two objects and holds none of them meanwhile."""

import sys
from array import array
from collections import OrderedDict, deque
from collections.abc import Generator
from typing import Any

from .buffers import TENSOR_OBJECT_BYTES, Buffer, TensorReader, array_class, read_array
from .graphs import GraphMeter
from .ledger import ANY_TENSOR, OBJECTS, Entry, Kind
from .references import ATOMS, ITEM, Contents, Layout
from .scopes import Scope

MAX_DEPTH = 24
_MAX_OBJECTS = 120_000
_SAMPLE = 512
_LARGE_ATOM = 4096
_GRAPHS_FOR_A_PATH = 4
_PLAIN_CONTAINERS = frozenset(map(id, (dict, list, tuple, set, frozenset, OrderedDict)))
_MODULE_PARTS = ("._modules", "._parameters", "._buffers")
_GONE = object()
_NOTHING = Contents({}, [])

# What the walk needs before its next step. It is sent whether it got that.
PLAIN, TENSOR, AUTOGRAD = range(3)
Steps = Generator[int, bool, None]


class Visited:
    """What the walks of one census share, so that each object and each storage counts once."""

    def __init__(self, torch: Any, spare_bytes: float) -> None:
        self.ids: set[int] = set()
        self.sampled_classes: set[int] = set()
        self.unread_tensors = 0
        self.is_truncated = False
        self.tensors = TensorReader(torch) if torch else None
        self.graphs = GraphMeter(self.tensors, self.claim, spare_bytes) if self.tensors else None
        self.ndarray = array_class()
        self._layouts: dict[int, Layout] = {}
        self._storages: set[int] = set()

    def layout(self, cls: type) -> Layout:
        return self._layouts.get(id(cls)) or self._layouts.setdefault(id(cls), Layout(cls))

    def claim(self, buffer: Buffer) -> bool:
        is_new = buffer.address not in self._storages
        self._storages.add(buffer.address)
        return is_new

    def is_known(self, obj: object) -> bool:
        return id(obj) in self.ids or id(type(obj)) in self.sampled_classes


class Walk:
    """An object waits as its parent's number and its place there, in flat arrays, and is looked up again if need be."""

    def __init__(self, scope: Scope, visited: Visited) -> None:
        self.name, self.root = scope.name, Entry()
        self._scope = scope
        self._visited = visited
        self._parents, self._depths, self._limits = array("i", [-1]), array("i", [0]), array("i", [_SAMPLE])
        self._weights = array("d", [1])
        self._samples = array("i", [0])  # The sampled item that each object lies in.
        self._places: list[str | int] = [0]
        self._entries = [self.root]
        self._waiting, self._is_done, self._in_module = deque([0]), bytearray(1), bytearray(1)
        self._lengths: dict[int, int] = {}
        self._weighted: dict[int, int] = {}
        self._weighted_storages: dict[int, int] = {}
        self._with_graphs: dict[Entry, list[int]] = {}
        self._objects: dict[int, object] = {}
        self._contents: dict[int, Contents] = {}
        self._anchors: dict[int, object] = {}  # Too deep to look up again, or in a chain whose head moves.

    def let_go(self) -> None:
        self._objects.clear()
        self._contents.clear()
        if self._visited.graphs:
            self._visited.graphs.let_go()

    def steps(self) -> Steps:
        while self._waiting:
            node = self._waiting.popleft()
            self._is_done[node] = True
            yield PLAIN
            if self._is_tensor(node):
                self._visit_tensor(node, may_read=(yield TENSOR))
            else:
                self._visit(node)
            self._anchors.pop(node, None)

    def graph_steps(self) -> Steps:
        """After all the walks, when the weights that graphs also refer to have been counted."""
        for entry, nodes in self._with_graphs.items():
            measured = []
            for node in nodes[-_GRAPHS_FOR_A_PATH:]:
                if not self._visited.graphs or self._visited.graphs.is_spent or not (yield AUTOGRAD):
                    break
                measuring = self._begin_graph(node)
                try:
                    while measuring is not None and (next(measuring) or (yield AUTOGRAD)):
                        pass
                except StopIteration as finished:
                    measured.append(finished.value or self._visited.graphs.sized_so_far)
            if measured:
                self._book_graphs(entry, measured, sum(self._weights[node] for node in nodes))

    @property
    def has_graphs(self) -> bool:
        return bool(self._with_graphs)

    def _begin_graph(self, node: int) -> Any:
        tensors, graphs = self._visited.tensors, self._visited.graphs
        root = tensors.graph_behind(self._object(node)) if tensors and self._is_tensor(node) else None
        return graphs.begin(root) if graphs and root is not None else None

    @staticmethod
    def _book_graphs(entry: Entry, measured: list[tuple[dict[str, float], float]], count: float) -> None:
        # The first graph includes whatever they all share, so the others stand for those that were not measured.
        first, others = measured[0], measured[1:] or measured
        for (totals, nodes), weight in [(first, 1.0), *((one, (count - 1) / len(others)) for one in others)]:
            for pool, total in totals.items():
                tally = entry.tally(Kind(pool, "autograd_graph"))
                tally.bytes += total * weight
                tally.nodes += nodes * weight
                tally.count = count

    def _object(self, node: int) -> Any:
        if node not in self._objects:
            if node in self._anchors or self._depths[node] > MAX_DEPTH:
                return self._anchors.get(node, _GONE)
            around, place = self._read(self._parents[node]), self._places[node]
            if isinstance(place, str):
                self._objects[node] = around.named.get(place, _GONE)
            else:
                self._objects[node] = around.items[place] if place < len(around.items) else _GONE
        return self._objects[node]

    def _is_tensor(self, node: int) -> bool:
        tensors = self._visited.tensors
        return node > 0 and tensors is not None and issubclass(type(self._object(node)), tensors.base)

    def _read(self, node: int) -> Contents:
        if node not in self._contents:
            self._contents[node] = self._read_afresh(node)
        return self._contents[node]

    def _read_afresh(self, node: int) -> Contents:
        for _ in range(3):
            try:
                return self._scope.read() if node == 0 else self._read_object(node)
            except RuntimeError:  # The job changed the container meanwhile.
                continue
        return _NOTHING

    def _read_object(self, node: int) -> Contents:
        obj, limit = self._object(node), self._limits[node]
        layout = self._visited.layout(type(obj))
        if obj is _GONE or layout.is_opaque:
            return _NOTHING
        # Asking the collector about a tensor would read its autograd state.
        contents = layout.read(obj, limit, not self._is_tensor(node), self._lengths.get(node))
        if self._visited.ndarray and issubclass(type(obj), self._visited.ndarray):
            _, owner, items = read_array(obj, limit)
            length = self._visited.ndarray.size.__get__(obj) if items else 0
            return Contents(contents.named | {".base": owner}, items, length / max(len(items), 1), length, 112)
        return contents

    def _visit(self, node: int) -> None:
        contents, entry, weight = self._read(node), self._entries[node], self._weights[node]
        if node and self._visited.ndarray and issubclass(type(self._object(node)), self._visited.ndarray):
            self._book(read_array(self._object(node), 1)[0], node)
        tally = entry.tally(OBJECTS)
        tally.bytes += contents.size * weight
        entry.length += contents.length * weight
        if contents.length:
            self._lengths[node] = contents.length
        self._queue_contents(node, contents)

    def _visit_tensor(self, node: int, may_read: bool) -> None:
        tensors, entry, weight = self._visited.tensors, self._entries[node], self._weights[node]
        if tensors is None or not self._is_tensor(node):
            return
        tensor = self._object(node)
        entry.tally(ANY_TENSOR).count += weight
        if not may_read:
            self._visited.unread_tensors += 1
        else:
            buffers, has_graph = tensors.buffers(tensor), tensors.graph_behind(tensor) is not None
            for buffer in buffers:
                self._book(buffer, node)
            entry.tally(Kind("host", "tensors")).bytes += TENSOR_OBJECT_BYTES * weight
            if has_graph:
                self._with_graphs.setdefault(entry, []).append(node)
        self._queue_contents(node, self._read(node))

    def _book(self, buffer: Buffer | None, node: int) -> None:
        if buffer is None:
            return
        entry, weight = self._entries[node], self._weights[node]
        tally = entry.tally(Kind(buffer.pool, buffer.cause))
        tally.count += weight
        tally.visible_bytes += buffer.visible_bytes * weight
        if self._visited.claim(buffer):
            tally.add_buffer(buffer, weight)
            if weight > 1:
                self._weighted_storages[buffer.address] = node
            return
        first = self._weighted_storages.get(buffer.address)
        if first and self._entries[first] is entry and self._samples[first] != self._samples[node]:
            # Met in two items of a sample, it is one storage that they share, and stands for no others.
            tally.bytes -= buffer.bytes * (self._weights[self._weighted_storages.pop(buffer.address)] - 1)

    def _queue_contents(self, node: int, contents: Contents) -> None:
        entry, weight, limit = self._entries[node], self._weights[node], self._limits[node]
        for label, value in contents.named.items():
            if id(type(value)) not in ATOMS:
                self._queue(node, label, value, label, contents.file, weight, limit)
            elif (size := self._atom_size(value)) >= _LARGE_ATOM:
                entry.child(label, contents.file).tally(OBJECTS).bytes += size * weight
            else:
                entry.tally(OBJECTS).bytes += size * weight
        weight *= contents.item_weight
        # The more items are visited here, the fewer in each of them.
        limit = max(limit // max(len(contents.items), 1), 32 if len(contents.items) <= 64 else 8)
        atoms = {}
        for place, item in enumerate(contents.items):
            if id(type(item)) not in ATOMS:
                self._queue(node, place, item, ITEM, None, weight, limit)
            else:
                atoms[id(item)] = (item, 1) if id(item) in atoms else (item, weight)
        entry.tally(OBJECTS).bytes += sum([self._atom_size(atom) * times for atom, times in atoms.values()])

    def _atom_size(self, atom: object) -> int:
        size = sys.getsizeof(atom)
        if size >= _LARGE_ATOM:
            if id(atom) in self._visited.ids:
                return 0
            self._visited.ids.add(id(atom))
        return 0 if atom is None or atom is True or atom is False else size

    def _queue(
        self, parent: int, place: str | int, obj: object, label: str, file: str | None, weight: float, limit: int
    ) -> None:
        visited, node = self._visited, len(self._parents)
        sample = node if weight > self._weights[parent] else self._samples[parent]
        if id(obj) in visited.ids:
            earlier = self._weighted.get(id(obj))
            if earlier and not self._is_done[earlier] and self._samples[earlier] != sample:
                self._weights[earlier], self._limits[earlier] = 1, _SAMPLE  # The sample's items all share it.
            return
        if _is_empty(obj):
            self._entries[parent].tally(OBJECTS).bytes += 64 * weight
            return
        if node >= self._scope.max_objects or len(visited.ids) >= _MAX_OBJECTS:
            visited.is_truncated = True
            return
        visited.ids.add(id(obj))
        if weight > 1:
            self._weighted[id(obj)] = node
            visited.sampled_classes.add(id(type(obj)))
        depth, above = self._depths[parent] + 1, self._entries[parent]
        # A model's parts come first. Else an optimizer, whose path to them is shorter, would be named for its weights.
        is_module_part = label in _MODULE_PARTS
        (self._waiting.appendleft if is_module_part or self._in_module[parent] else self._waiting.append)(node)
        self._in_module.append(is_module_part)
        self._is_done.append(False)
        self._parents.append(parent)
        self._depths.append(depth)
        self._limits.append(limit)
        self._weights.append(weight)
        self._samples.append(sample)
        self._places.append(sys.intern(place) if isinstance(place, str) else place)
        self._entries.append(above if depth > MAX_DEPTH else above.child(label, file))
        is_link = label.startswith(".") and parent > 0 and type(obj) is type(self._object(parent))
        (self._anchors if is_link or depth > MAX_DEPTH else self._objects)[node] = obj


def _is_empty(obj: Any) -> bool:
    """Most of the containers in a torch module are."""
    return id(type(obj)) in _PLAIN_CONTAINERS and not obj
