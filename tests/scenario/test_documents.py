"""YAML's meaning, and the line of each key."""

import pytest

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.scenario.documents import parse_value, read_document, to_yaml


def test_scalars_mean_what_yaml_1_2_says():
    text = "[no, on, true, ~, 010, 0o10, 0x10, 1e3, .5, '7', 1:30, 2024-03-01, mine:Env, =]"
    expected = ["no", "on", True, None, 10, 8, 16, 1000.0, 0.5, "7", "1:30", "2024-03-01", "mine:Env", "="]
    assert repr(parse_value(text, "a test")) == repr(expected)
    assert parse_value(to_yaml(expected), "a test") == expected


def test_merges_and_aliases_are_written_out_and_keep_their_lines(tmp_path):
    (path := tmp_path / "s.yaml").write_text(
        "a: &a {x: 1, y: [2]}\nb: &b {x: 3, z: 4}\nc:\n  <<: [*a, *b]\n  z: 5\n"
    )
    data, origins = read_document(path)
    assert data["c"] == {"x": 1, "y": [2], "z": 5}
    assert [origins[key][-1] for key in ("c", "c.y.0", "c.z")] == ["3", "1", "5"]
    data["c"]["y"].append(9)
    assert data["a"]["y"] == read_document(path)[0]["c"]["y"] == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a [*a]", "line 1: nested more than"),
        ("a: &a {<<: *a}", "line 1: nested more than"),
        ("a: 1\nb: *c", "line 2: .*undefined alias"),
        ("a: 1\n<<: 5", "line 2: only a mapping can be merged"),
        ("3: a\n'3': b", "line 2: the key '3' is repeated"),
        ("a: 1\n---\nb: 2", "line 2: .*single document"),
    ],
)
def test_what_is_no_plain_data_is_refused_with_its_line(text, message):
    with pytest.raises(BadInput, match=message):
        parse_value(text, "a test")
