"""TCP Reno at the level of flows. Every constant is that of a standard, of Linux or of the live backend.

A connection sends in rounds: a window of segments, as fast as its share of the bandwidth lets it, and then
nothing until their acknowledgements begin to come. So its rate is at most a window for each round trip.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.time import MILLISECOND, SECOND
from l2d2c_sim.network.bandwidth import Route

SEGMENT_BYTES = 1448
HEADER_BYTES = 52  # IPv4, and TCP with timestamps
HANDSHAKE_BYTES = 60 + 60 + 52  # SYN, SYN-ACK and ACK
INITIAL_WINDOW = 10  # in segments, by RFC 6928

HANDSHAKE_TIMEOUT = SECOND  # by RFC 6298
TIMEOUT_MARGIN = 200 * MILLISECOND  # Linux's retransmission timeout is a round trip and this much
LONGEST_TIMEOUT = 120 * SECOND

# A message is lost after this many timeouts in a row, which takes a route that loses almost every packet.
MAX_TIMEOUTS = 64

# The live backend sends a greeting ahead of a connection's first message, and closes it after this silence.
GREETING_BYTES = 320
IDLE_CLOSE = 60 * SECOND


def uniforms(draws: Draws, *counters: int) -> Iterator[float]:
    """Draw the numbers that decide which of one message's packets are lost."""
    draws, counter = draws.under(*counters), 0
    while True:
        yield draws.uniform(counter)
        counter += 1


def handshake_time(route: Route, luck: Iterator[float]) -> int | None:
    """Give the time that a new connection takes before it can send, or None if it never can."""
    loss = 1 - (1 - route.packet_loss) * (1 - route.packet_loss_back)
    waited = _timeouts(HANDSHAKE_TIMEOUT, loss, luck)
    return None if waited is None else waited + route.round_trip + _sending(HANDSHAKE_BYTES, route.bandwidth)


def resending_time(route: Route, luck: Iterator[float]) -> int | None:
    """Give the delay that losses add to a message of one segment. Only a timeout can reveal them."""
    return _timeouts(route.round_trip + TIMEOUT_MARGIN, route.packet_loss, luck)


class Connection:
    """What a sender remembers of its connection to one receiver. Windows count segments."""

    __slots__ = (
        "acknowledged",
        "ahead",
        "epoch",
        "flying",
        "losses",
        "opened",
        "queue",
        "threshold",
        "used",
        "window",
    )

    def __init__(self, used: int, epoch: int = 0) -> None:
        self.used = used  # when its latest segment left, or will leave; nothing may leave earlier
        self.opened = self.epoch = epoch  # the network's, then and when both ends were last known to be alive
        self.queue: deque[Any] | None = None  # the carrier's transfers, of which the first is being sent
        self.window = INITIAL_WINDOW
        self.threshold = math.inf  # of slow start
        self.acknowledged = 0  # when the present round ends
        self.flying = self.losses = 0  # the segments sent in it, and those of them that are lost
        self.ahead = 0  # those ahead of the first that is lost

    def next_round(self, now: int, timeout: int) -> None:
        """Take in the acknowledgements of the last round."""
        if self.window < self.threshold:  # a window that the sender does not use does not grow
            self.window = max(self.window, int(min(self.flying + self.ahead, self.threshold)))
        elif self.ahead >= self.window:
            self.window += 1
        if self.losses:
            self.threshold = halved = max(2, self.window // 2)
            self.window = 1 if self.losses == self.flying else halved
        if now - self.used > timeout:  # by RFC 2861
            self.threshold = max(self.threshold, 3 * self.window // 4)
            self.window = min(self.window, INITIAL_WINDOW)
        self.flying = self.losses = self.ahead = 0


class Sending:
    """One message on a connection: call `burst`, send that, call `resume`, and so on until `is_over`."""

    __slots__ = ("_connection", "_luck", "_route", "_size", "_stall", "_timeouts", "missing")

    def __init__(self, connection: Connection, route: Route, size: int, luck: Iterator[float]) -> None:
        self._connection, self._route, self._size, self._luck = connection, route, size, luck
        self.missing = -(-size // SEGMENT_BYTES)  # the segments that are unsent or lost
        self._timeouts = 0
        self._stall = 0  # how long after the burst the sender can go on, if a loss holds it up

    @property
    def is_over(self) -> bool:
        """It has all been sent, or with `missing` segments, it has been given up."""
        return not self.missing or self._timeouts >= MAX_TIMEOUTS

    def begin(self, now: int) -> int:
        """Give the time at which the first burst may start."""
        connection = self._connection
        now = max(now, connection.used)
        is_full = connection.flying >= connection.window and not self._outruns_links()
        return max(now, connection.acknowledged) if is_full else now

    def burst(self, now: int) -> int:
        """Give the bytes that the window now lets out, with their headers."""
        connection, route = self._connection, self._route
        timeout = route.round_trip + TIMEOUT_MARGIN
        if now >= connection.acknowledged:
            connection.next_round(now, timeout)
            first_segment = _sending(SEGMENT_BYTES + HEADER_BYTES, route.bandwidth)
            connection.acknowledged = now + first_segment + route.round_trip
        count = self.missing
        if not self._outruns_links():
            count = min(count, max(1, connection.window - connection.flying))
        lost = list(_lost_among(count, route.packet_loss, self._luck)) if route.packet_loss else []
        is_tail = count == self.missing
        if not connection.losses:
            connection.ahead += lost[0] if lost else count
        connection.flying += count
        connection.losses += len(lost)
        self.missing -= count - len(lost)
        if len(lost) == count or (is_tail and count - 1 in lost):  # no later segment shows the gap
            self._stall = min(timeout << self._timeouts, LONGEST_TIMEOUT)
        else:
            self._stall = route.round_trip if is_tail else 0
        self._timeouts = self._timeouts + 1 if len(lost) == count else 0
        short_by = -self._size % SEGMENT_BYTES if is_tail else 0
        return count * (SEGMENT_BYTES + HEADER_BYTES) - short_by

    def resume(self, now: int) -> int:
        """The burst has left. Give the time at which the next may start."""
        connection = self._connection
        connection.used = max(connection.used, now)
        return max(now + self._stall, connection.acknowledged)

    def unsent(self, of_burst: int) -> int:
        """Count the message's bytes that have yet to leave, if so much is left of the burst."""
        return self.missing * SEGMENT_BYTES + of_burst * SEGMENT_BYTES // (SEGMENT_BYTES + HEADER_BYTES)

    def _outruns_links(self) -> bool:
        """Say whether the window is too large to hold anything back, and will stay so."""
        route = self._route
        window = _sending((self._connection.window - 1) * (SEGMENT_BYTES + HEADER_BYTES), route.bandwidth)
        return not route.packet_loss and window >= route.round_trip


def time_alone(connection: Connection, now: int, route: Route, size: int, luck: Iterator[float]) -> float:
    """Give the time until a message arrives, with no other traffic on its route."""
    sending = Sending(connection, route, size, luck)
    start = left = sending.begin(now)
    while not sending.is_over:
        left = start + _sending(sending.burst(start), route.bandwidth)
        start = sending.resume(left)
    return math.inf if sending.missing else left + route.latency - now


def time_when_new(route: Route, size: int, luck: Iterator[float]) -> float:
    """Give the time that a message takes alone, on a connection that has yet to be opened."""
    opened = handshake_time(route, luck)
    return math.inf if opened is None else time_alone(Connection(opened), 0, route, size, luck)


def _sending(size: int, bandwidth: int) -> int:
    return -(-8 * SECOND * size // bandwidth)


def _timeouts(first: int, loss: float, luck: Iterator[float]) -> int | None:
    """Give the wait until a packet gets through, if each timeout is twice the last."""
    waited = 0
    for tries in range(MAX_TIMEOUTS):
        if not loss or next(luck) >= loss:
            return waited
        waited += min(first << tries, LONGEST_TIMEOUT)
    return None


def _lost_among(count: int, loss: float, luck: Iterator[float]) -> Iterator[int]:
    """Draw which segments are lost. The gaps are geometric, so the others cost no draw."""
    at = -1
    while loss:
        at += 1 + (int(math.log1p(-next(luck)) / math.log1p(-loss)) if loss < 1 else 0)
        if at >= count:
            return
        yield at
