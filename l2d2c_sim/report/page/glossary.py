"""The words of the reports: the terms that a page explains where they stand, and the names of the figures."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from l2d2c_sim.core.wording import watch_name
from l2d2c_sim.scenario.names import PROTOCOL
from l2d2c_sim.scenario.plugins import declared


class Term(NamedTuple):
    """`pattern` finds it in a text, where the name and its plural would not do. An abbreviation is
    found only in capitals."""

    name: str
    meaning: str
    pattern: str = ""

    @property
    def is_abbreviation(self) -> bool:
        return self.name.isupper()


TERMS = (
    Term("ICR", "instant cumulative return, the sum over all tasks of the mean evaluation return"),
    Term("PA", "performance advantage, an ICR over the baseline’s at the same time"),
    Term("TA", "time advantage, the baseline’s time to reach a level of ICR over this group’s"),
    # A protocol says what its own kinds of message mean.
    *(
        Term(kind.__name__, kind.meaning)
        for name in PROTOCOL.built_in
        for kind in declared(PROTOCOL.find(name))
    ),
    Term("JOIN", "a newcomer’s first message"),
    Term("TABLE", "the list of peers that answers a newcomer"),
    Term("ANNOUNCE", "the news that a peer has joined"),
    Term("BYE", "an agent’s notice that it is leaving"),
    Term("PROBE", "a question whether an offline peer is back"),
    Term("ALIVE", "a peer’s answer that it is back"),
    Term("CLAIM", "an agent’s report of its performance to its hub"),
    Term("ABOUT", "a description of a mask that a hub lists, such as its task’s embedding"),
    Term("DIRECTORY", "the claims that one hub passes to another"),
    Term("GRADIENT", "a worker’s gradient for one minibatch"),
    Term("RESEND", "a request for a gradient that has not come"),
    Term("TRAJECTORY", "an actor’s rollout, sent to the central learner"),
    Term("WEIGHTS", "the central learner’s weights, sent to an actor"),
    # Learning.
    Term("surrogate", "a stand-in that draws its returns from curves fitted to a real learner"),
    Term("mask", "what an agent learns for one task, a choice among the weights of a fixed network"),
    Term("return", "the sum of the rewards in one episode"),
    Term("iteration", "one batch of experience, and the update from it"),
    Term("slot", "a stretch of iterations that an agent spends on one task"),
    Term("floor", "the mean return of random actions"),
    Term(
        "best return",
        "what a task states, or else 1 on the CT-graph and MiniGrid (where steps cost a little)",
    ),
    Term("collective", "all agents together, with the best mask that any online agent holds for each task"),
    Term("adoption", "an agent takes a peer’s mask in place of its own", r"adopt(ions?|ed|s)?"),
    Term(
        "agent-time", "each agent’s time from its start to its finish, counted at the floor while it is down"
    ),
    Term("forgetting", "how far an agent’s return on earlier tasks ends below its best"),
    Term("backward transfer", "the change in the return on a task after the agent last trained on it"),
    Term(
        "zero-shot forward transfer",
        "the return above the floor on a task before the agent first trains on it, if it has a policy for it",
    ),
    Term(
        "score",
        "a return on a scale from the task’s floor (0) to its best (1), if every best is known",
        r"(training|final|mean) scores?|score in the first slot",
    ),
    Term("success", "the share of episodes in which the task said that its goal was reached"),
    Term("adversary", "an agent that lies about its masks or spoils them", r"adversar(y|ies)|liars?"),
    # The network.
    Term("hub", "an agent that keeps a directory of who knows which task, or a node that joins many others"),
    Term("control", "every message that carries no mask, weights or experience", r"control (byte|message)s?"),
    Term("churn", "agents that crash and come back at random, or as a trace says"),
    Term("partition", "a fault that splits the network into sides that cannot reach each other"),
    Term("fingerprint", "a hash of every message, event and performance, which equal runs share"),
    # Statistics.
    Term("IQM", "interquartile mean, the mean of the middle half of the values"),
    Term("p95", "the 95th percentile, which one value in 20 exceeds"),
    Term(
        "interval",
        "the 95% Student-t confidence interval of a mean over seeds",
        r"(95%|its|their) intervals?",
    ),
    Term("arm", "one of the named sets of settings that a study compares"),
    Term("group", "the runs of a study that differ only in their seed", r"(?-i:Groups?)"),
    Term("baseline", "the group that others are compared with, seed by seed"),
)

_PATTERNS = {
    term: re.compile(
        rf"(?<![\w.])(?:{term.pattern or f'{term.name}s?'})(?!\w|\.\w)",
        0 if term.is_abbreviation else re.IGNORECASE,
    )
    for term in TERMS
}


def terms_in(texts: Iterable[str]) -> list[Term]:
    """Find the terms, in the order of the table.

    Part of a key or of a file's name, such as `protocol.hubs`, is no term.
    """
    text = "\n".join(dict.fromkeys(texts))
    return [term for term, pattern in _PATTERNS.items() if pattern.search(text)]


# These name the columns of a study's results.csv.
_NAMES = {
    "window.mean_training_return": "Training return",
    "window.return_per_agent_time": "Return per agent-time",
    "window.control_bytes_per_agent": "Control bytes an agent",
    "window.bytes_per_agent": "All bytes an agent",
    "window.start_s": "Start of the window (s)",
    "window.end_s": "End of the window (s)",
    "mean_training_return": "Training return",
    "return_per_agent_time": "Return per agent-time",
    "window.training_score": "Training score",
    "first_slot_score": "Score in the first slot",
    "success": "Final success",
    "final_icr": "Final ICR",
    "energy_j": "Energy of all agents (J)",
    "return_per_joule": "Return for each joule",
    "adoptions": "Masks adopted",
    "batch": "Agents trained at once",
    "sim_time_s": "Simulated time (s)",
    "control_per_query": "Control messages a query",
    "bytes_control": "Control bytes",
    "bytes_masks": "Mask bytes",
    "bytes_total": "All bytes",
    "busiest_node_bytes": "Bytes of the busiest node",
    "queries.asked": "Queries asked",
    "queries.unanswered": "Unanswered queries",
    "queries.late_replies": "Late replies",
    "queries.expired_requests": "Expired requests",
    "query_to_mask_s.count": "Queries that led to a mask",
    "query_to_mask_s.median": "Query to mask, median (s)",
    "query_to_mask_s.p95": "Query to mask, p95 (s)",
    "topology.nodes": "Nodes",
    "topology.links": "Links",
    "churn.crashes": "Crashes from churn",
    "churn.recovered": "Crashes recovered from",
    "churn.median_recovery_s": "Median recovery from a crash (s)",
}
_FAMILIES = {
    r"window\.icr\.(?P<watch>.+)": "Mean ICR, {watch}",
    r"icr\.(?P<watch>.+)": "Final ICR, {watch}",
    r"score\.(?P<watch>.+)": "Final score, {watch}",
    r"lifelong\.(?P<watch>\d+)\.forward_transfer": "Zero-shot forward transfer, {watch}",
    r"lifelong\.(?P<watch>\d+)\.(?P<words>.+)": "{words}, {watch}",
    r"measures\.(?P<kind>.+)\.(?P<words>\w+)": "{kind}, {words}",
    r"window\.per_agent\.(?P<kind>.+)": "{kind} sent an agent",
    r"messages\.(?P<kind>.+)\.(?P<words>\w+)": "{kind} {words}",
    r"faults\.(?P<number>\d+)\.at_s": "Start of fault {number} (s)",
    r"faults\.(?P<number>\d+)\.ended_s": "End of fault {number} (s)",
    r"faults\.(?P<number>\d+)\.(?P<words>.+)_s": "{words} after fault {number} (s)",
    r"adversaries\.(?P<number>\d+)": "Id of adversary {number}",
    r"energy\.(?P<words>.+)_j": "{words} energy (J)",
    r"(?P<words>.+)_s": "{words} (s)",
    r"(?s:(?P<words>.*))": "{words}",
}


def metric_name(metric: str) -> str:
    if metric in _NAMES:
        return _NAMES[metric]
    found = next(found for pattern in _FAMILIES if (found := re.fullmatch(pattern, metric)))
    parts = found.groupdict()
    parts |= {
        "watch": watch_name(parts.get("watch", "")),
        "words": re.sub("[._]", " ", parts.get("words", "")),
    }
    name = _FAMILIES[found.re.pattern].format(**parts)
    return name if "kind" in parts else name[:1].upper() + name[1:]
