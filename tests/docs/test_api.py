"""docs/api.md has all the public names, and no others."""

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


@pytest.mark.parametrize("name", LISTED)
def test_each_listed_member_exists(name):
    assert set(LISTED[name]) - members_of(OWNERS[name]) == set()


@pytest.mark.parametrize("name", WHOLLY_LISTED)
def test_no_public_name_is_left_out(name):
    public = {member for member in members_of(OWNERS[name]) if not member.startswith("_")}
    inherited = members_of(plugins.Protocol) if name == "L2D2C" else set()
    assert public - inherited - set(LISTED[name]) == WHOLLY_LISTED[name]
