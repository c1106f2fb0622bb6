"""Reads what `cudasim --order` wrote, and tells which pieces of work a GPU would be free to run at once."""

from collections import defaultdict
from dataclasses import dataclass


def join(*clocks):
    """A clock says, for each stream, up to which place its work is known to be done."""
    return {stream: max(clock.get(stream, 0) for clock in clocks) for stream in set().union(*clocks)}


@dataclass(eq=False)
class Work:
    kind: str  # kernel, copy or message
    name: str
    stream: int
    place: int
    follows: dict  # through its stream, events, and the waits of the host before it was enqueued
    waits: int  # of the host so far

    def overlaps(self, other):
        return self.follows.get(other.stream, 0) < other.place and other.follows.get(self.stream, 0) < self.place

    @property
    def bytes(self):
        return int(self.name.split()[-1])


def read_order(path):
    """All work of one process. What a thread has waited for counts as known to all.

    A thread that enqueues nothing is left out: it writes files.
    """
    work, host, waits = [], {}, 0
    changes = defaultdict(lambda: [(0, {})])  # the clock of each stream, from each place on

    def clock_at(stream, place):
        return join(next(clock for start, clock in reversed(changes[stream]) if start <= place), {stream: place})

    lines = [line.split("\t") for line in path.read_text().splitlines()]
    drivers = {thread for thread, kind, *_ in lines if kind != "host"}
    for thread, kind, *position, detail in lines:
        if thread not in drivers:
            continue
        stream, place = map(int, position)
        if kind == "host":
            waits += place > host.get(stream, 0)
            host = join(host, clock_at(stream, place))
            continue
        awaited = clock_at(*map(int, detail.split())) if kind == "after" else {}
        clock = join(clock_at(stream, place), host, awaited)
        changes[stream].append((place, clock))
        if kind != "after":
            work.append(Work(kind, detail, stream, place, clock, waits))
    return work
