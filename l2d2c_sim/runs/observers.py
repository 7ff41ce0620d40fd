"""Everything that watches a run, and the summary that they give together."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from l2d2c_sim.agent.energy import Ledger
from l2d2c_sim.agent.messages import ALIVE, ANNOUNCE, BYE, PROBE
from l2d2c_sim.agent.wire import carries_masks
from l2d2c_sim.core.records import Made, Measured, Note, Observer, QueryStep, Record
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.learning.learner import Learner, Learners, score
from l2d2c_sim.network.faults.schedule import CHURN
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.results.checks.invariants import Invariants
from l2d2c_sim.results.checks.own_invariants import OwnInvariants
from l2d2c_sim.results.metrics.agent_time import AgentTime
from l2d2c_sim.results.metrics.evaluator import Evaluator, Scorer
from l2d2c_sim.results.metrics.failures import Totals, failed_messages, failed_requests
from l2d2c_sim.results.metrics.lifelong import Lifelong
from l2d2c_sim.results.metrics.recovery import Recovery
from l2d2c_sim.results.store.energy_log import EnergyLog
from l2d2c_sim.results.store.evaluation_log import EvaluationLog
from l2d2c_sim.results.store.message_log import MessageLog
from l2d2c_sim.results.store.recorder import Recorder
from l2d2c_sim.results.store.tables import TableStore
from l2d2c_sim.results.store.tensorboard_log import TensorBoardLog

# Past this many messages of one kind, `record.messages: auto` keeps only counts.
MAX_AUTO_ROWS = 500_000

# These look for peers that may well be gone, so it is no failure if they do not arrive.
_UPKEEP = (ALIVE, ANNOUNCE, BYE, PROBE)


class Observers:
    """This joins all observers of a run into one."""

    def __init__(
        self,
        plan: Plan,
        learner: Learner,
        store: TableStore,
        evaluate: Scorer | None = None,
        board: TensorBoardLog | None = None,
    ) -> None:
        scenario = self._scenario = plan.scenario
        self._plan, self._board = plan, board
        wanted = scenario.record.messages
        needed = any(expected.kind == "message" for expected in scenario.expect.events)
        self.keeps_messages = (
            needed or wanted == "all" or (wanted == "auto" and plan.messages <= MAX_AUTO_ROWS)
        )
        step = scenario.agents.iteration_time
        slot = step * scenario.iterations_per_slot
        self.log = MessageLog(store, plan.message_kinds, step, self.keeps_messages, slot)
        self.recorder = Recorder(store, learner.statistics)
        evaluate = evaluate or (lambda mask, *how: partial(score, learner, mask, *how))
        evaluations = self._evaluations = EvaluationLog(
            store, scenario.tasks.total, lambda: self.evaluator.tasks_with_success()
        )
        self.evaluator: Evaluator = Evaluator(scenario, evaluate, learner.one_network, self._evaluated)
        self._energy_log = EnergyLog(store)
        self.ledger = Ledger(plan, self._energy_log.add)
        floors = plan.floors
        self._lifelong = Lifelong(
            scenario.evaluation.watch,
            scenario.iterations_per_slot,
            self.evaluator.returns_of,
            floors,
            evaluations.slot_ended,
        )
        self.recovery = Recovery(plan.schedule.spans(), floors, self.evaluator.earned)
        self._agent_time = AgentTime(
            [plan.start(agent) for agent in range(scenario.agents.count)], floors, plan.adversaries
        )
        rules = {
            agent: kind.adoption_rules(plan, settings) for agent, (kind, settings) in plan.protocols.items()
        }
        backbones = learner.fleet.backbone_of if isinstance(learner, Learners) else ()
        self.invariants = Invariants(
            floors, rules, plan.adversaries, learner.one_network, scenario.memory_of, backbones
        )
        self.log.payload_kinds |= {kind.__name__ for kind in plan.message_kinds if carries_masks(kind)}
        self._not_counted = plan.adversaries | {scenario.agents.count}
        self._expired_of_others = 0
        of_masks: list[Observer] = [self._lifelong, self._agent_time]  # These ignore the frequent queries.
        observers: list[Observer] = [self.recorder, self.evaluator, *of_masks]
        if scenario.faults or scenario.churn:
            observers.append(self.recovery)
        self._own_invariants = OwnInvariants(plan.protocols)
        if self._own_invariants.all:
            observers.append(self._own_invariants)
        if board:
            observers.append(board)
        self._measure = [observer.record for observer in observers]
        self._measure_query = [observer.record for observer in observers if observer not in of_masks]

    def record(self, now: int, agent: int | None, record: Record) -> None:
        """Most figures are about honest agents. Of adversaries and a server, events and measures are kept."""
        self.invariants.record(now, agent, record)
        if self.ledger.batteries:
            self.ledger.record(now, agent, record)
        if agent not in self._not_counted:
            for measure in self._measure_query if type(record) is QueryStep else self._measure:
                measure(now, agent, record)
        elif isinstance(record, Note | Made | Measured):
            self.recorder.record(now, agent, record)
            if self._board:
                self._board.record(now, agent, record)
            if isinstance(record, Note):
                self._expired_of_others += record.kind == "expired"
                if record.fault not in (None, CHURN):  # honest agents may have to recover from it
                    self.recovery.record(now, agent, record)

    def figures(self, end: int, offered: int | None = None) -> dict[str, Any]:
        """Finish the tables, and give what was measured. `offered` is the driver's count of messages."""
        icr, success = self.evaluator.finish(end)
        self._evaluations.flush()
        recorder, counts, steps = self.recorder, self.recorder.counts, self.recorder.query_steps
        recorder.finish()
        self.ledger.finish(end)
        messages = self.log.finish()
        if offered is not None:
            self.invariants.settle(end, offered, messages)
        total = sum(kind["bytes"] for kind in messages.values())
        control = [figures for kind, figures in messages.items() if kind not in self.log.payload_kinds]
        control_bytes = sum(kind["bytes"] for kind in control)
        scheduled = max(end, self._plan.duration) if self._agent_time.ran_out else end
        waits = np.asarray(recorder.query_to_mask) / SECOND
        median, p95 = np.percentile(waits, [50, 95]).tolist() if len(waits) else (None, None)
        return {
            "iterations": recorder.iterations,
            "unfinished_agents": self._agent_time.unfinished,
            "sim_time_s": seconds(end),
            "final_icr": icr["collective"],
            "icr": icr,
            "success": success,
            "mean_training_return": recorder.mean_training_return,
            "return_per_agent_time": self._agent_time.mean(scheduled),
            "lifelong": self._lifelong.figures(),
            "measures": recorder.measures.totals(),
            **self._energy_log.finish(),
            "adoptions": counts["adopt"],
            "queries": {
                "asked": steps["queries"],
                "unanswered": steps["queries"] - steps["answered"],
                "late_replies": steps["late_replies"],
                "expired_requests": counts["expired"] - self._expired_of_others,
            },
            "query_to_mask_s": {"count": len(waits), "median": median, "p95": p95},
            "bytes_total": total,
            "bytes_control": control_bytes,
            "bytes_masks": total - control_bytes,
            "control_messages": sum(kind["carried"] for kind in control),
            "messages": messages,
            "events": dict(sorted(recorder.events.items())),
            "failures": self._failures(messages),
            "payload_kinds": [kind for kind in messages if kind in self.log.payload_kinds],
            "messages_recorded": "all" if self.keeps_messages else "counts",
            "churn": self.recovery.of_churn() if self._scenario.churn else None,
            "fingerprint": recorder.fingerprint(self.log.digest()),
            "expectations": self.invariants.broken() + self._own_invariants.broken(),
        }

    def _evaluated(self, now: int, watch: str, returns: Sequence[float], success: Sequence[float]) -> None:
        self._evaluations.checkpoint(now, watch, returns, success)
        if self._board:
            reported = np.nan_to_num(success)[self.evaluator.tasks_with_success()]
            self._board.checkpoint(now, watch, math.fsum(returns), reported.mean() if len(reported) else None)

    def _failures(self, totals: Totals) -> list[str]:
        plan, log = self._plan, self.log
        kinds = [kind.__name__ for kind in plan.message_kinds if kind not in _UPKEEP]
        requests = [kind.__name__ for kind in plan.message_kinds if kind.is_request]
        unasked = {  # A protocol that makes no requests sends its masks unasked.
            kind.__name__
            for protocol, _ in plan.protocols.values()
            if not any(kind.is_request for kind in protocol.messages)
            for kind in protocol.messages
        }
        answers = [kind for kind in kinds if kind in log.payload_kinds and kind not in (*requests, *unasked)]
        return [
            *failed_messages(log, totals, kinds),
            *failed_requests(log, totals, requests, answers, self.recorder.events["expired"]),
        ]
