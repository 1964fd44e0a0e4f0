"""Map and fold over the parts of a data set: at once on threads, or as a dask graph."""

import operator
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .threads import thread_map
from .windows import Region

Chunks = tuple[tuple[int, ...], ...]


class Parts:
    """A list of values. If `graph` is given, `items` are the keys of the values in it.

    The functions that are mapped run on one thread, and must not change their arguments.
    """

    def __init__(self, items: Iterable[Any], graph: dict[Any, Any] | None = None) -> None:
        self.items, self.graph = list(items), graph

    @classmethod
    def of_delayed(cls, values: Sequence[Any]) -> "Parts":
        """The parts that a dask collection's `to_delayed` gives."""
        return cls([value.key for value in values], dict(values[0].dask))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_lazy(self) -> bool:
        return self.graph is not None

    def lazy(self) -> "Parts":
        """The same values in a graph, which holds each of them once."""
        if self.is_lazy:
            return self
        from dask.task_spec import DataNode

        keys = _keys("data", len(self))
        return Parts(keys, {k: DataNode(k, v) for k, v in zip(keys, self.items, strict=True)})

    def map(
        self, function: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> "Parts":
        """`function(part, [each[k],] *shared)`. A shared `Parts` stands for its one value."""
        inputs = [value if isinstance(value, Parts) else Parts([value]) for value in shared]
        extras = [()] * len(self) if each is None else [(extra,) for extra in each]
        if not any(parts.is_lazy for parts in (self, *inputs)):
            values = [parts.items[0] for parts in inputs]
            pairs = zip(self.items, extras, strict=True)
            calls = [partial(function, item, *extra, *values) for item, extra in pairs]
            return Parts(thread_map(operator.call, calls))
        from dask.task_spec import DataNode, Task, TaskRef

        own, *inputs = (parts.lazy() for parts in (self, *inputs))
        graph, keys = Parts.join([own, *inputs]).graph or {}, _keys(function, len(self))
        references = [TaskRef(parts.items[0]) for parts in inputs]
        for key, part, extra in zip(keys, own.items, extras, strict=True):
            constants = (DataNode(None, value) for value in extra)
            graph[key] = Task(key, function, TaskRef(part), *constants, *references)
        return Parts(keys, graph)

    def fold(self, function: Callable[[list[Any]], Any], width: int = 2) -> "Parts":
        """Combine into one value. In a graph, `function` gets up to `width` values at a time."""
        if self.graph is None:
            return Parts([function(self.items)])
        from dask.task_spec import List, Task, TaskRef

        graph, keys = dict(self.graph), self.items
        while True:
            groups = [keys[k : k + width] for k in range(0, len(keys), width)]
            keys = _keys(function, len(groups))
            for key, group in zip(keys, groups, strict=True):
                graph[key] = Task(key, function, List(*map(TaskRef, group)))
            if len(keys) == 1:
                return Parts(keys, graph)

    @staticmethod
    def join(lists: Sequence["Parts"]) -> "Parts":
        if not any(parts.is_lazy for parts in lists):
            return Parts(item for parts in lists for item in parts.items)
        lists, graph = [parts.lazy() for parts in lists], {}
        for parts in lists:
            graph.update(parts.graph or {})
        return Parts((key for parts in lists for key in parts.items), graph)

    @staticmethod
    def zip(lists: Sequence["Parts"]) -> "Parts":
        """Lazy lists of the parts that correspond."""
        from dask.task_spec import List, Task, TaskRef

        graph, keys = Parts.join(lists).graph or {}, _keys("zip", len(lists[0]))
        for key, *group in zip(keys, *(parts.items for parts in lists), strict=True):
            graph[key] = Task(key, list, List(*map(TaskRef, group)))
        return Parts(keys, graph)

    def again(self) -> "Parts":
        """The same values computed afresh, so that dask need not hold them between two passes."""
        if self.graph is None:
            return self
        from .repeat import repeated

        return Parts(*repeated(self.graph, self.items, uuid.uuid4().hex))

    def compute(self) -> list[Any]:
        if self.graph is None:
            return self.items
        from dask.delayed import Delayed

        whole = self.fold(list, len(self))
        return Delayed(whole.items[0], whole.graph).compute()

    def value(self) -> Any:
        return self.compute()[0]

    def to_array(self, chunks: Chunks, dtype: DTypeLike, task_bytes: float = 0) -> Any:
        """A dask array whose blocks, in C order, are these parts.

        `task_bytes` is the most that one task allocates, which limits the threads that stream it.
        """
        import dask.array as da
        from dask.task_spec import Alias

        from .footprint import declared

        parts, name = self.lazy(), f"estimate-{uuid.uuid4().hex}"
        graph = dict(parts.graph or {})
        blocks = product(*(range(len(sizes)) for sizes in chunks))
        for index, key in zip(blocks, parts.items, strict=True):
            graph[name, *index] = Alias((name, *index), key)
        with declared(task_bytes):
            return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def regions(chunks: Chunks) -> list[Region]:
    """Each block's slices, in C order."""
    return list(
        product(*([slice(*ends) for ends in pairwise([0, *accumulate(c)])] for c in chunks))
    )


def apply_to(
    values: Parts, function: Callable[..., Any], each: Sequence[Any], *shared: Any
) -> Parts:
    """`function(value, item, *shared)` for each item, with the one value of `values`."""
    return Parts(values.items * len(each), values.graph).map(function, *shared, each=each)


def add(values: list[Any]) -> Any:
    """A fold that sums arrays, or equally nested lists of them."""
    if isinstance(values[0], list):
        return [add(list(group)) for group in zip(*values, strict=True)]
    return sum(values[1:], values[0])


def _keys(label: Any, count: int) -> list[tuple[str, int]]:
    name = f"{getattr(label, '__name__', label).strip('_')}-{uuid.uuid4().hex}"
    return [(name, k) for k in range(count)]
