"""A study's folder: which runs it already holds, and taking in new ones. No finished run is ever removed."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from l2d2c_sim.core.code import UNKNOWN, Checksums, changed
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import not_a_link
from l2d2c_sim.results.store.folder import LOCK, has_checkpoint, holds_anything, is_unfinished
from l2d2c_sim.results.store.tensorboard_log import TENSORBOARD
from l2d2c_sim.studies.cell import KEY_LENGTH, Cell, Destination, damaged_file, files_in, read_receipt
from l2d2c_sim.studies.grid import flat
from l2d2c_sim.studies.manifest import MANIFEST, DamagedManifest, Manifest, read_manifest

RUNS = "runs"
_UNFINISHED = ".unfinished"
_DAMAGED = "damaged"
_OUTDATED = "outdated"


def run_folder(study: Path, name: str) -> Path:
    return not_a_link(not_a_link(study / RUNS) / Path(name).name)


def check_usable(folder: Path, resume: bool) -> None:
    if not holds_anything(folder) or {path.name for path in folder.iterdir()} <= {LOCK, f"{MANIFEST}.part"}:
        return
    if not (folder / MANIFEST).is_file() and not any(folder.glob(f"{RUNS}/*/cell.json")):
        raise BadInput(f"{folder}: the folder is not empty, and holds no study. Use another --out.")
    if not resume:
        raise BadInput(f"{folder}: a study is there already. Go on with --resume, or use another --out.")


def latest_folder(name: str, parent: Path = Path("runs")) -> Path:
    """Find the newest folder that a study of this name got for want of --out."""
    stamped = re.compile(re.escape(name) + r"-\d{8}-\d{6}(-\d+)?")
    begun = [path for path in parent.glob(f"*/{MANIFEST}") if stamped.fullmatch(path.parent.name)]
    if not begun:
        raise BadInput(f"--resume: no study '{name}' is under {parent}/. Name its folder with --out.")
    return max(path.parent for path in begun)


class StudyFolder:
    """Use it under the folder's lock. A run is written aside, and renamed into runs/ when it is whole."""

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        cells: Mapping[str, Cell],
        all_parts: list[str],
        code_now: Callable[[list[str]], Checksums],
    ) -> None:
        self.path, self._manifest, self._cells = path, manifest, cells
        self.notices: list[str] = []
        self._runs = not_a_link(path / RUNS)
        for inner in path / _DAMAGED, path / _OUTDATED, path / _UNFINISHED, *(path / _UNFINISHED).glob("*"):
            not_a_link(inner)
        self._code_now = code_now
        self._code: Checksums = {}  # of every run in the tables
        earlier = self._earlier_manifest()
        present = {run.name[-KEY_LENGTH:]: run.name for run in sorted(self._runs.glob("*-*"))}
        self._names = {key: present.get(key) or f"{cell.name}-{key}" for key, cell in cells.items()}
        self.waiting = [cell for key, cell in cells.items() if key not in present or not self._is_whole(key)]
        self._renew_outdated()
        if earlier is not None:
            self._explain_changes(earlier)
        for part in manifest.parts:
            for group in part.groups:
                group.runs = {seed: self._names[key] for seed, key in group.runs.items()}
        if earlier is not None:
            self._keep_other_parts(earlier, all_parts)
        manifest.write(path)
        self._runs.mkdir(exist_ok=True)
        self._take_over_drafts()
        self.tidy()

    def draft(self, cell: Cell) -> Path:
        """A draft is named for this process too, for a killed one's worker may still be writing."""
        return self.path.absolute() / _UNFINISHED / f"{cell.key}-{os.getpid()}"

    def destination(self, cell: Cell) -> Destination:
        events = not_a_link(self.path.absolute() / TENSORBOARD) / self._names[cell.key]
        return Destination(self.draft(cell), not_a_link(events))

    def other_code(self, cell: Cell) -> str | None:
        """Say why a new run does not belong with the others, if its code was edited while the study ran."""
        receipt = read_receipt(self.draft(cell))
        ran = {name: value for name, value in receipt.code.items() if value != UNKNOWN} if receipt else {}
        if names := changed(ran, ran | self._code):
            return f"{_some(names)} changed while the study ran. Go on with --resume."
        self._code |= ran
        return None

    def accept(self, cell: Cell) -> None:
        draft = self.draft(cell)
        for name in files_in(draft):
            with (draft / name).open("rb+") as stream:
                os.fsync(stream.fileno())
        draft.rename(self._runs / self._names[cell.key])

    def reject(self, cell: Cell, problem: str) -> None:
        """A checkpoint stays, for the cause may pass, as when the system ran out of memory."""
        if not _can_go_on(self.draft(cell)):
            shutil.rmtree(self.draft(cell), ignore_errors=True)
        self._manifest.failures[self._names[cell.key]] = problem
        self._manifest.write(self.path)

    def tidy(self) -> None:
        """Of the runs that were begun, keep those that can go on from a checkpoint."""
        wanted = {run[-KEY_LENGTH:] for _, run in _places(self._manifest) if not (self._runs / run).exists()}
        for draft in (self.path / _UNFINISHED).glob("*"):
            if not (draft.name[:KEY_LENGTH] in wanted and _can_go_on(draft)):
                shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            (self.path / _UNFINISHED).rmdir()

    def _take_over_drafts(self) -> None:
        for cell in self.waiting:
            for draft in (self.path / _UNFINISHED).glob(f"{cell.key}-*"):
                with suppress(OSError):
                    draft.rename(self.draft(cell))

    def _outdated(self, runs: Iterable[str]) -> dict[str, list[str]]:
        """Find the runs whose code has changed since, each with the modules that did."""
        found = {}
        for run in runs:
            ran = receipt.code if (receipt := read_receipt(run_folder(self.path, run))) else {}
            if unseen := [name for name in ran if name not in self._code]:
                self._code |= self._code_now(unseen)
            if names := changed(ran, self._code):
                found[run] = names
        return found

    def _renew_outdated(self) -> None:
        waiting = {cell.key for cell in self.waiting}
        finished = {self._names[key]: cell for key, cell in self._cells.items() if key not in waiting}
        outdated = self._outdated(finished)
        for run in outdated:
            self._set_aside(self._runs / run, _OUTDATED)
            self.waiting.append(finished[run])
        if outdated:
            self.notices.append(
                f"{len(outdated):,} of the finished runs start again, because of a change in the code of "
                f"{_some(name for names in outdated.values() for name in names)}. "
                f"They are now in {self.path / _OUTDATED}."
            )

    def _earlier_manifest(self) -> Manifest | None:
        try:
            return read_manifest(self.path) if (self.path / MANIFEST).exists() else None
        except DamagedManifest:
            if not self._runs.is_dir():
                raise BadInput(f"{self.path / MANIFEST}: no study wrote this. Use another --out.") from None
            kept = self._set_aside(self.path / MANIFEST)
            self.notices.append(f"{MANIFEST} was damaged, and is written anew. The old one is now {kept}.")
            return None

    def _keep_other_parts(self, earlier: Manifest, all_parts: list[str]) -> None:
        """A study that is run part by part must end in one report."""
        manifest, chosen = self._manifest, {part.name for part in self._manifest.parts}
        others = [part for part in earlier.parts if part.name in all_parts and part.name not in chosen]
        for part in list(others):
            runs = (run for group in part.groups for run in group.runs.values())
            if earlier.version != manifest.version or self._outdated(runs):
                others.remove(part)
                self.notices.append(
                    f"The tables leave out {part.name}, whose code has changed. Run that part again."
                )
        if earlier.overrides == manifest.overrides:
            manifest.parts = sorted([*manifest.parts, *others], key=lambda part: all_parts.index(part.name))
            names = {name for part in others for group in part.groups for name in group.runs.values()}
            manifest.failures = {name: text for name, text in earlier.failures.items() if name in names}
        elif others:
            self.notices.append(
                f"The tables leave out {', '.join(part.name for part in others)}, which had another --set. "
                f"Those runs stay in {self._runs}."
            )

    def _is_whole(self, key: str) -> bool:
        run = self._runs / self._names[key]
        if name := damaged_file(run):
            kept = self._set_aside(run)
            self.notices.append(
                f"{run / name} is missing or damaged, so that run starts again. It is now in {kept}."
            )
        return name is None

    def _set_aside(self, path: Path, why: str = _DAMAGED) -> Path:
        (self.path / why).mkdir(exist_ok=True)
        places = (self.path / why / f"{number}-{path.name}" for number in count(1))
        return path.rename(next(place for place in places if not place.exists()))

    def _explain_changes(self, earlier: Manifest) -> None:
        before, waiting = dict(_places(earlier)), {cell.key for cell in self.waiting}
        outdated, changes = set(), set()
        for place, key in _places(self._manifest):
            receipt = read_receipt(self._runs / before[place]) if key in waiting and place in before else None
            if receipt is not None:
                old = dict(flat(receipt.settings)) | receipt.inputs
                new = dict(flat(json.loads(self._cells[key].settings))) | self._cells[key].inputs
                changes |= {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
                outdated.add(receipt.key)
        if outdated:
            self.notices.append(
                f"{len(outdated):,} of the finished runs no longer match, because of a change in "
                f"{_some(changes)}. They stay in {self._runs}, and new runs take their place "
                "in the tables."
            )


def _can_go_on(draft: Path) -> bool:
    return is_unfinished(draft) and has_checkpoint(draft)


def _some(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names))[:8])


def _places(manifest: Manifest) -> Iterator[tuple[tuple[str, str, int], str]]:
    for part in manifest.parts:
        name = part.name if len(manifest.parts) > 1 else ""  # a lone part is named after its file
        for group in part.groups:
            for seed, run in group.runs.items():
                yield (name, group.label, seed), run
