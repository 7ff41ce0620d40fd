"""A run, in a folder or in memory."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.results.store.folder import awaits_replacing, finish_replacing, locked
from l2d2c_sim.results.store.lines import log_lines
from l2d2c_sim.results.store.saved_scenario import SCENARIO
from l2d2c_sim.results.store.summary import SUMMARY, UNFINISHED, Summary, Verdict, read_summary
from l2d2c_sim.results.store.tables import SINCE_FORMAT, empty_table, schema_of
from l2d2c_sim.scenario.documents import read_document
from l2d2c_sim.scenario.loading import portable
from l2d2c_sim.scenario.schema import Scenario

if TYPE_CHECKING:
    import pandas as pd


class RunData:
    """The summary is a dict. Each table is a DataFrame, read when it is first used."""

    def __init__(
        self,
        summary: Summary,
        folder: Path | None,
        buffers: Mapping[str, pa.Buffer] | None = None,
        scenario: Scenario | None = None,
    ) -> None:
        self.summary = summary
        """This is summary.json, as a dict."""
        self.folder = folder
        """This is the run's folder, or None if it was not written."""
        self._buffers, self._scenario = buffers or {}, scenario

    def __repr__(self) -> str:
        summary, place = self.summary, self.folder or "memory"
        what = "Run" if summary["status"] == "complete" else "Unfinished run"
        return f"<{what} of {summary['learner']}, seed {summary['seed']}, in {place}>"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """This is the resolved scenario, as in scenario.yaml."""
        if self.folder:
            return read_document(self.folder / SCENARIO)[0]
        assert self._scenario is not None
        return portable(self._scenario)[0]

    @cached_property
    def training(self) -> "pd.DataFrame":
        """Each iteration of each agent has a row."""
        return self.table("training")

    @cached_property
    def evaluation(self) -> "pd.DataFrame":
        """Each evaluation has a row for each watch and task."""
        return self.table("evaluation")

    @cached_property
    def messages(self) -> "pd.DataFrame":
        """Each message has a row, in order of sending.

        With only counts recorded, this is `message_counts`.
        """
        return self.table("messages").sort_values("sent_s", kind="stable", ignore_index=True)

    @cached_property
    def message_counts(self) -> "pd.DataFrame":
        """Messages are counted by kind and outcome, in bins of one iteration time."""
        return self.table("message_counts")

    @cached_property
    def events(self) -> "pd.DataFrame":
        """Each adoption, fault or other event has a row."""
        return self.table("events")

    @cached_property
    def measures(self) -> "pd.DataFrame":
        """Each `Measured` that a protocol gave has a row."""
        return self.table("measures")

    @cached_property
    def slots(self) -> "pd.DataFrame":
        """This has each watched agent's return on every task, at the end of each of its slots."""
        return self.table("slots")

    @cached_property
    def links(self) -> "pd.DataFrame":
        """Each direction of a link that carried anything has a row."""
        return self.table("links")

    @cached_property
    def nodes(self) -> "pd.DataFrame":
        """Each node has a row. Its `id` and `name` are its id and label in a network file."""
        return self.table("nodes")

    @cached_property
    def loads(self) -> "pd.DataFrame":
        """This has each node's bytes over time.

        It is empty for a run of release 0.1, which did not record them.
        """
        return self.table("loads")

    @cached_property
    def positions(self) -> "pd.DataFrame":
        """Under a radio this has each agent's waypoints, from start to end. Straight lines join them."""
        return self.table("positions")

    @cached_property
    def icr(self) -> "pd.DataFrame":
        """This has a row for each checkpoint, indexed by `time_s`, and a column for each watch."""
        return self.evaluation.pivot_table("mean_return", "time_s", "watch", aggfunc="sum", sort=False)

    @cached_property
    def compositions(self) -> "pd.DataFrame":
        """This has the weights of Eq. 1 after each iteration.

        There is a row for each layer and source task, which is NA for the new mask.
        """
        import pandas as pd

        rows = []
        for event in self.events.query("kind == 'compose'").itertuples():
            layers = json.loads(event.detail)
            sources = layers.pop("sources")
            for layer, weights in layers.items():
                pairs = zip(sources, weights, strict=True)
                rows += [(event.time_s, event.agent, event.task, layer, *pair) for pair in pairs]
        columns = ["time_s", "agent", "task", "layer", "source", "weight"]
        return pd.DataFrame(rows, columns=columns).astype({"source": "Int32"})

    def table(self, name: str, columns: Sequence[str] | None = None, filters: Any = None) -> "pd.DataFrame":
        """Give part of a table, without reading the rest. `filters` are PyArrow's: [("agent", "==", 0)]."""
        import pandas as pd

        frame = self.arrow(name, columns, filters).to_pandas()
        for column in frame.columns.intersection(_OPTIONAL_IDS.get(name, [])):
            frame[column] = frame[column].astype(pd.Int32Dtype())
        frame.attrs["learner"] = self.summary["learner"]
        return frame

    def arrow(self, name: str, columns: Sequence[str] | None = None, filters: Any = None) -> pa.Table:
        """Give the same as `table` does, as a PyArrow table."""
        with self._source(name) as source:
            if name == "evaluation" and self.summary["format"] < 4:  # which has no column of success
                return pq.read_table(source, columns=columns, filters=filters, schema=schema_of(name))
            if filters:
                return pq.read_table(source, columns=columns, filters=filters)
            return pq.ParquetFile(source).read(columns)

    def batches(self, name: str, columns: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Read a table in pieces of at most `rows`, for it may not fit in memory."""
        with self._source(name) as source:
            table = pq.ParquetFile(source, pre_buffer=False)
            yield from table.iter_batches(rows, columns=columns, use_threads=False)

    @contextmanager
    def _source(self, name: str) -> Iterator[Any]:
        source = self.folder / f"{name}.parquet" if self.folder else pa.BufferReader(self._buffers[name])
        if self.summary["format"] < SINCE_FORMAT.get(name, 0):
            source = pa.BufferReader(empty_table(name))
        try:
            yield source
        except (OSError, KeyError, pa.ArrowInvalid) as error:
            raise BadInput(f"{source}: this table is missing or damaged ({error}).") from None

    @property
    def broken(self) -> list[Verdict]:
        """These are the expectations and invariants that did not hold."""
        return [verdict for verdict in self.summary["expectations"] if not verdict["met"]]

    def log(self, *kinds: str) -> list[str]:
        """List messages and events in order of time, a line each: all of them, or those of these kinds.

        The kind `train` adds the iterations.
        """
        return log_lines(self.summary, self.arrow, kinds)


# Ids that some rows lack. Pandas would turn such a column into floats.
_OPTIONAL_IDS = {"messages": ["task"], "events": ["agent", "task", "peer", "fault"]}


def load(folder: str | Path) -> RunData:
    """Open a run folder. One that was stopped with Ctrl-C opens as far as it came, with a warning."""
    folder = Path(folder)
    path = folder / SUMMARY
    if awaits_replacing(folder):
        with locked(folder):
            finish_replacing(folder)
    if not path.is_file() and (folder / UNFINISHED).is_file():
        path = folder / UNFINISHED
        warnings.warn(
            f"{folder}: the run did not finish, and its tables end where it was stopped.", stacklevel=2
        )
    if not path.is_file():
        if (folder / "training.parquet").is_file() and (folder / SCENARIO).is_file():
            raise BadInput(
                f"{folder}: the run did not finish. It was killed or is still going, so its tables cannot be "
                "read. To go on after a kill, give its command again with --resume."
            )
        begun = (folder / SCENARIO).is_file()
        problem = (
            "the run did not finish" if begun else "no run is there" if folder.is_dir() else "no such folder"
        )
        raise BadInput(f"{folder}: {problem}, so there is no summary.json.")
    return RunData(read_summary(path), folder.absolute())
