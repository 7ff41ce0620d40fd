"""docs/api.md has the real public names, with their real signatures."""

import inspect
import re
from collections import defaultdict

import pytest
from manual import spans_in, tables_of

import l2d2c_sim as l2
from l2d2c_sim import plugins
from l2d2c_sim.learning.policy import MaskPolicy
from l2d2c_sim.results.checks.diff import Difference
from l2d2c_sim.studies.analysis import Study

OWNERS = vars(plugins) | {
    "l2d2c_sim": l2,
    "l2d2c_sim.plugins": plugins,
    "Run": l2.Run,
    "Study": Study,
    "MaskPolicy": MaskPolicy,
    "Difference": Difference,
}
# These have all their public members listed, but for the ones here, which only the simulator uses.
WHOLLY_LISTED = {
    "l2d2c_sim": set(),
    "l2d2c_sim.plugins": set(),
    "Run": {"of", "page"},
    "Study": {"manifest", "about", "page"},
    "MaskPolicy": set(),
    "Difference": set(),
    "Protocol": {"hears_contacts", "message_kinds", "queries_made", "shared_settings"},
    "L2D2C": {"Settings"},
    "Discovery": {"send", "uses_hubs", "asks_neighbours", "shared_settings"},
}

# A table's first heading names the owner, and its first column names the members.
LISTED = defaultdict(list)
for header, rows in tables_of("api.md"):
    LISTED[spans_in(header[0])[0]] += [span for row in rows for span in spans_in(row[0])]


def members_of(owner):
    if inspect.ismodule(owner):
        return set(owner.__all__)
    classes = [each for each in owner.__mro__ if each.__module__.startswith("l2d2c_sim.")]
    declared = {name for each in classes for name in (*vars(each), *inspect.get_annotations(each))}
    source = "".join(map(inspect.getsource, classes))
    assigned = re.findall(r"^ +((?:self\.\w+(?:, )?)+)(?:: [^=\n]+)? = ", source, re.MULTILINE)
    return declared | set(re.findall(r"self\.(\w+)", " ".join(assigned)))


def arguments_of(function):
    """As the manual writes them: without types and `self`, and with dots for a default that is a function."""
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()
    ]
    written = str(inspect.Signature([each for each in parameters if each.name != "self"]))
    return re.sub(r"<function .*?>", "...", written)


@pytest.mark.parametrize("name", LISTED)
def test_each_listed_member_exists_and_takes_those_arguments(name):
    for entry in LISTED[name]:
        member, bracket, arguments = entry.partition("(")
        assert member in members_of(OWNERS[name]), entry
        if bracket:
            assert bracket + arguments == arguments_of(getattr(OWNERS[name], member)), entry


@pytest.mark.parametrize("name", WHOLLY_LISTED)
def test_no_public_name_is_left_out(name):
    public = {member for member in members_of(OWNERS[name]) if not member.startswith("_")}
    inherited = members_of(plugins.Protocol) if name == "L2D2C" else set()
    assert public - inherited - {entry.partition("(")[0] for entry in LISTED[name]} == WHOLLY_LISTED[name]
