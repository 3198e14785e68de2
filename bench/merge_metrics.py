"""Prints metrics of the last MERGE, by the names that Spark's UI gives them.

A table's history leaves out what Delta counts about skipping, so this asks Spark's own store.
"""

import sys
from typing import Any

from shared_jvm import join


def items(sequence: Any) -> list[Any]:
    """Copies a Scala sequence."""
    return [sequence.apply(i) for i in range(sequence.size())]


def last_merge(names: list[str]) -> list[str]:
    session: Any = join()._jsparkSession
    session.sparkContext().listenerBus().waitUntilEmpty()
    store = session.sharedState().statusStore()
    for execution in reversed(items(store.executionsList())):
        ids = {m.name(): m.accumulatorId() for m in items(execution.metrics())}
        if all(name in ids for name in names):
            pairs = items(store.executionMetrics(execution.executionId()).toList())
            values = {pair._1(): pair._2() for pair in pairs}
            return [values[ids[name]].replace(",", "") for name in names]
    raise LookupError(f"no statement has the metrics {names}")


if __name__ == "__main__":
    print(*last_merge(sys.argv[1:]))
