"""A link between two network namespaces: a delay, a rate, a queue and random loss for each IP packet.

usage: relay.py NAMESPACE NAMESPACE DELAY_S BIT_S PACKET_LOSS

It makes the device `wire` in each, and prints a line when they are there. Many kernels have no netem.
"""

import ctypes
import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

CLONE_NEWNET, TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x40000000, 0x400454CA, 0x0001, 0x1000
PACKET_BYTES = 1500


def device_in(namespace: str) -> int:
    with open(f"/run/netns/{namespace}") as entry:
        if ctypes.CDLL(None, use_errno=True).setns(entry.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", b"wire", IFF_TUN | IFF_NO_PI))
    return device


class Direction:
    """Its queue holds one bandwidth-delay product, and 64 packets at least."""

    def __init__(self, source: int, target: int, delay: float, rate: float, loss: float) -> None:
        self.source, self.target, self.delay, self.rate, self.loss = source, target, delay, rate, loss
        self.longest_wait = max(2 * delay, 64 * 8 * PACKET_BYTES / rate)
        self.free_at = 0.0
        self.packets: deque[tuple[float, bytes]] = deque()

    def read(self) -> None:
        packet, now = os.read(self.source, 2**16), time.monotonic()
        if random.random() >= self.loss and self.free_at - now < self.longest_wait:
            self.free_at = max(self.free_at, now) + 8 * len(packet) / self.rate
            self.packets.append((self.free_at + self.delay, packet))

    def write(self) -> None:
        while self.packets and self.packets[0][0] <= time.monotonic():
            with suppress(OSError):  # the device is not up yet
                os.write(self.target, self.packets.popleft()[1])


def relay(one: int, other: int, *link: float) -> None:
    directions = {one: Direction(one, other, *link), other: Direction(other, one, *link)}
    while True:
        due = [direction.packets[0][0] for direction in directions.values() if direction.packets]
        wait = max(0.0, min(due) - time.monotonic()) if due else None
        for device in select.select(list(directions), [], [], wait)[0]:
            directions[device].read()
        for direction in directions.values():
            direction.write()


if __name__ == "__main__":
    devices = [device_in(namespace) for namespace in sys.argv[1:3]]
    os.nice(-10)  # it does little, but each wait for a processor would add to the link's delay
    print("ready", flush=True)
    relay(*devices, *map(float, sys.argv[3:]))
