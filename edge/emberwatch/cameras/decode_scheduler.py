"""Orders the decoding of all live streams, earliest deadline first, when more have packets than there are cores.

With equal shares of an overloaded processor, every camera would decode a part of its backlog and none would reach its
latest frame. Instead, one camera per core is admitted to the full rate, and the others fall back to their key frames.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from emberwatch.cameras.source import DecodePriority
from emberwatch.core.cpu import get_core_count

_MAX_FRAME_GAP_S = 2.8  # the deadline of a stream that is not admitted; `too_slow` allows 3.2 s in standby
# How long other streams may be overdue before they preempt an admitted one. An alarm may last for hours,
# so it must not delay them beyond the limit of `too_slow`.
_PRECEDENCE_S = {DecodePriority.WAKE_UP: 0.0, DecodePriority.ALARM: 0.0, DecodePriority.CANDIDATE: 2.0}
# After this, a candidate preempts every stream for one frame, because a verdict of the verifier waits for a frame.
_MAX_CANDIDATE_FRAME_GAP_S = 0.45
_SLOT_TIMEOUT_S = 2.0  # a decoder that hangs in one packet loses its slot


class DecodeClient:
    """One stream's state in `scheduler`. Only the stream's decoding thread calls its methods."""

    def __init__(self, scheduler: "DecodeScheduler") -> None:
        self.rank = DecodePriority.NORMAL, -math.inf  # the priority, and when it was set: the latest ranks highest
        self.request_s = scheduler.clock()
        self.frame_s = self.request_s - _MAX_FRAME_GAP_S  # when it last decoded a frame; the first is due at once
        self.deadline_s = self.expiry_s = math.inf
        self.is_deferred = False  # whether its latest wait for a slot timed out
        self.has_waited = False  # for other streams, during its latest request
        self._scheduler = scheduler

    @property
    def is_throttled(self) -> bool:
        """See `CapturedFrame.is_throttled`."""
        return self.rank[0] == DecodePriority.WAKE_UP and (self.has_waited or not self._scheduler.is_admitted(self))

    @contextmanager
    def request_slot(self, priority: DecodePriority) -> Iterator[None]:
        """Compete for a slot at `priority` within the block, which must not wait for packets."""
        self.request_s, self.has_waited = self._scheduler.clock(), False
        if priority != self.rank[0]:
            self.rank = priority, self.request_s
        try:
            yield
        finally:
            self._scheduler.release_slot(self)

    def wait_for_slot(self, timeout_s: float) -> bool:
        """Return True once the stream may decode one packet, or False after `timeout_s`."""
        self.is_deferred = not self._scheduler.wait_for_slot(self, timeout_s)
        return not self.is_deferred

    def record_frame(self) -> None:
        """Record that a packet gave a frame, which postpones the deadline."""
        self.frame_s = self._scheduler.clock()


class DecodeScheduler:
    """Lets the `slot_count` requests with the earliest deadlines decode. Preemption happens between packets."""

    def __init__(self, slot_count: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._slot_count = slot_count
        self._condition = threading.Condition()
        self._clients: list[DecodeClient] = []

    @contextmanager
    def register_client(self) -> Iterator[DecodeClient]:
        """Yield the client of one connection."""
        with self._condition:
            self._clients.append(client := DecodeClient(self))
        try:
            yield client
        finally:
            with self._condition:
                self._clients.remove(client)

    def wait_for_slot(self, client: DecodeClient, timeout_s: float) -> bool:
        """See `DecodeClient.wait_for_slot`."""
        with self._condition:
            previous_deadline_s = client.deadline_s
            client.deadline_s, client.expiry_s = self._compute_deadline_s(client), math.inf
            if client.deadline_s > previous_deadline_s:
                self._condition.notify_all()
            if not (has_slot := self._has_slot(client)):
                client.has_waited = True
                has_slot = self._condition.wait_for(lambda: self._has_slot(client), timeout_s)
            client.expiry_s = self.clock() + _SLOT_TIMEOUT_S
            return has_slot

    def release_slot(self, client: DecodeClient) -> None:
        """End the request of `client`."""
        with self._condition:
            client.deadline_s = math.inf
            self._condition.notify_all()

    def is_admitted(self, client: DecodeClient) -> bool:
        """Return whether `client` is among the `slot_count` clients that rank highest, requesting or not."""
        with self._condition:
            return sum(other.rank > client.rank for other in self._clients) < self._slot_count

    def _compute_deadline_s(self, client: DecodeClient) -> float:
        priority, deadline_s = client.rank[0], client.frame_s + _MAX_FRAME_GAP_S
        if priority not in _PRECEDENCE_S or not self.is_admitted(client):
            return deadline_s
        if priority == DecodePriority.CANDIDATE and client.request_s - client.frame_s > _MAX_CANDIDATE_FRAME_GAP_S:
            return -math.inf
        return min(deadline_s, client.request_s - _PRECEDENCE_S[priority])

    def _has_slot(self, client: DecodeClient) -> bool:
        now_s = self.clock()
        earlier_count = sum(other.deadline_s < client.deadline_s and other.expiry_s > now_s for other in self._clients)
        return earlier_count < self._slot_count


@cache
def get_decode_scheduler() -> DecodeScheduler:
    """Return the scheduler of this process, which has one slot per core."""
    return DecodeScheduler(get_core_count())
