"""Where a census starts: the job's modules and frames, then libraries, then objects that no variable leads to."""

import functools
import gc
import itertools
import operator
import sys
import types
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from ..exporters.sites import origin
from .frames import linked_frame, stack_of, top_frames, variables_of
from .references import (
    ATOMS,
    Contents,
    attributes,
    class_dict,
    class_name,
    function_name,
    is_agent_module,
    is_job_class,
    module_dict,
    namespace_name,
)

UNREACHED = "unreachable "
LOOP = "a loop over "
_NEWEST_OBJECTS = 40_000
_MAX_YOUNG_OBJECTS = 1_000_000
_MAX_BLOCKS_FOR_OLD_OBJECTS = 2_000_000
_SAMPLE = 256
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, property, classmethod, staticmethod)
_CONTAINERS = (list, dict, set)
_FUNCTIONS_AND_FRAMES = {id(types.FunctionType), id(types.FrameType)}
_LOOPS = {id(types.GeneratorType), id(itertools.cycle)}


class Scope(NamedTuple):
    name: str
    read: Callable[[], Contents]  # Called again after each pause, so that nothing is kept alive across it.
    max_objects: int = 25_000


def module_namespaces() -> list[dict[str, Any]]:
    return [module_dict(module) for module in list(sys.modules.values()) if issubclass(type(module), types.ModuleType)]


def _file(namespace: dict[str, Any]) -> str | None:
    file = namespace.get("__file__")
    return file if type(file) is str else None


def is_jobs(namespace: dict[str, Any]) -> bool:
    file = _file(namespace)
    return namespace.get("__name__") == "__main__" or (file is not None and origin(file) == "job")


def _globals(namespace: dict[str, Any]) -> Contents:
    named = {label: value for label, value in attributes(namespace).items() if not label.startswith(".__")}
    return Contents(named, [], file=_file(namespace))


def _locals(frame: types.FrameType) -> Contents:
    named = {f": {name}": value for name, value in variables_of(frame).items()}
    return Contents(named, [], file=frame.f_code.co_filename)


def _running_locals(thread: int, depth: int, code: types.CodeType) -> Contents:
    stack = stack_of(top_frames().get(thread))
    return _locals(stack[depth]) if depth < len(stack) and stack[depth].f_code is code else Contents({}, [])


def job_scopes(namespaces: list[dict[str, Any]], finished: list[types.FrameType]) -> list[Scope]:
    """Long-lived names come first, since the first name that reaches an object gets it."""
    own = {id(namespace): namespace for namespace in namespaces}
    frames: list[tuple[bool, Scope]] = []
    running = [
        (frame, functools.partial(_running_locals, thread, depth, frame.f_code))
        for thread, top in sorted(top_frames().items(), key=lambda entry: -len(stack_of(entry[1])))
        for depth, frame in enumerate(stack_of(top))
    ]
    for frame, read in [*((frame, functools.partial(_locals, frame)) for frame in finished), *running]:
        in_job = origin(frame.f_code.co_filename) == "job"
        if in_job:
            own.setdefault(id(frame.f_globals), frame.f_globals)
        if not is_agent_module(namespace_name(frame.f_globals)) or in_job:
            frames.append((not in_job, Scope(function_name(frame.f_code, frame.f_globals), read)))
    modules = sorted(own.values(), key=lambda namespace: namespace.get("__name__") != "__main__")
    scopes = [Scope(namespace_name(namespace), functools.partial(_globals, namespace)) for namespace in modules]
    return scopes + [scope for _, scope in sorted(frames, key=operator.itemgetter(0))]


def job_files(namespaces: list[dict[str, Any]]) -> list[str]:
    return [file for namespace in namespaces if (file := _file(namespace))]


def _library_data(namespace: dict[str, Any]) -> Contents:
    """A library's variables and its classes' containers, without its code."""
    named: dict[str, object] = {}
    for label, value in _globals(namespace).named.items():
        cls = type(value)
        if issubclass(cls, type):
            members = class_dict(value)  # type: ignore[arg-type]
            if members.get("__module__") is namespace.get("__name__"):
                for name, member in list(members.items()):
                    if issubclass(type(member), _CONTAINERS) and type(name) is str and not name.startswith("__"):
                        named[f"{label}.{name}"] = member
        elif id(cls) not in ATOMS and not issubclass(cls, _CODE):
            named[label] = value
    return Contents(named, [], file=_file(namespace))


def library_scopes(namespaces: list[dict[str, Any]], is_wanted: Callable[[str], bool]) -> Iterator[Scope]:
    for namespace in namespaces:
        if is_wanted(name := namespace_name(namespace)) and not is_jobs(namespace) and not is_agent_module(name):
            yield Scope(name, functools.partial(_library_data, namespace), max_objects=1500)


def collector_is_idle() -> bool:
    return not gc.isenabled() or not 0 < gc.get_threshold()[0] < 50_000


def _newest(generation: int) -> list[object]:
    """Without tuples, and in one C call: a reference to a tuple that another thread is building breaks that thread."""
    listed: list[object] = []
    kept: list[object] = []
    lists = map(operator.getitem, map(gc.get_objects, [generation]), [slice(-_NEWEST_OBJECTS, None)])
    is_kept = map(operator.is_not, map(type, listed), itertools.repeat(tuple))
    steps: Any = (
        functools.partial(listed.extend, itertools.chain.from_iterable(lists)),
        functools.partial(kept.extend, itertools.compress(listed, is_kept)),
        listed.clear,
    )
    try:
        list(map(operator.call, steps))
        classes = dict(zip(map(id, map(type, kept)), map(type, kept), strict=True))
        wanted = {key for key, cls in classes.items() if is_job_class(cls)} | _FUNCTIONS_AND_FRAMES | _LOOPS
        return list(itertools.compress(kept, map(wanted.__contains__, map(id, map(type, kept)))))
    finally:
        kept.clear()  # It is one of the newest objects itself, and the collector may be off.


def generations_to_scan(deep: bool) -> list[int]:
    """Listing a generation cannot be sliced, so one that may be too large is left out."""
    young = [0] if gc.get_count()[0] < _MAX_YOUNG_OBJECTS and (deep or collector_is_idle()) else []
    return young + ([1, 2] if deep and sys.getallocatedblocks() < _MAX_BLOCKS_FOR_OLD_OBJECTS else [])


def _job_kind(obj: Any) -> str | None:
    cls = type(obj)
    if cls is types.FunctionType or cls is types.FrameType:
        code = obj.__code__ if cls is types.FunctionType else obj.f_code
        return f"{code.co_name}()" if origin(code.co_filename) == "job" else None
    return class_name(cls)


def _loop_scope(iterator: Any) -> Scope | None:
    """What a `for` loop runs over is in no variable, and `itertools.cycle(loader)` keeps every batch."""
    name = "itertools.cycle"
    if type(iterator) is types.GeneratorType:
        frame = linked_frame(iterator, "gi_frame")
        if frame is None or is_agent_module(namespace_name(frame.f_globals)):
            return None
        name = function_name(frame.f_code, frame.f_globals)
    return Scope(LOOP + name, functools.partial(Contents, {"": iterator}, []))


def unreached_scopes(generations: list[int], is_known: Callable[[object], bool]) -> Generator[Scope | None, None, None]:
    """The job's own instances, closures and frames that the walk did not meet (mostly garbage), and loops' iterators.

    It yields None wherever the census may pause.
    """
    kinds: dict[str, list[object]] = {}
    loops: list[Scope] = []
    for generation in generations:
        yield None
        newest = _newest(generation)
        while newest:
            if id(type(newest[-1])) in _LOOPS:
                loops += filter(None, [_loop_scope(newest[-1])])
            elif (kind := _job_kind(newest[-1])) and not is_known(newest[-1]):
                kinds.setdefault(kind, []).append(newest[-1])
            newest.pop()
            if len(newest) % 100 == 0:
                yield None
    while loops:
        yield loops.pop()
    while kinds:
        kind, objects = kinds.popitem()
        sample = objects[:: len(objects) // _SAMPLE + 1]
        contents = Contents({}, sample, len(objects) / len(sample), len(objects))
        del objects
        yield Scope(UNREACHED + kind, functools.partial(Contents._replace, contents))
