import numpy as np

from l2d2c_sim.plugins import L2D2C, Discovery, Invariant, Measured, Message, Note, Send


class ECHO(Message, frozen=True, tag=64):
    task: int


class Echo(Discovery):
    messages = (ECHO,)

    def answer(self, now, asker, query):
        return [Send(ECHO(query.task), [asker])]


class Warm(Invariant):
    def check(self, now, agent, record):
        return f"agent {agent} is cold" if record == Measured("heat", 0) else None


class Meter(L2D2C):
    def slot_ended(self, now, task):
        return [Measured("heat", np.float32(self.standing.claim(task) > 0.87)), Note("cooled", detail=0.5)]


class WarmMeter(Meter):
    invariants = (Warm,)
