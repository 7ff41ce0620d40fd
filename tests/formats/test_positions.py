"""Tables of positions, as people save them."""

import pytest

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.formats.positions import read_positions
from l2d2c_sim.scenario.radio import Radio


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (tmp_path / "positions.csv").write_text(text, encoding="utf-8")
        return read_positions(Radio(positions=tmp_path / "positions.csv", **keys))

    return read


@pytest.mark.parametrize(
    "text, keys",
    [
        ("time,node,x,y\n0,a,0,0\n2,a,1500,-2.5", {}),
        ("Y;X;Node;Time\n−2,5;1500;a;2\n0;0;a;0\n0;0;a;0", {}),
        ("t_ms id pos_x_km pos_y\n0 a 0 0\n2000 a 1.5 -0.0025", {}),
        ("id,time,agent,x (m),y [m],x_speed\n1,0,a,0,0,7\n2,2,a,1.5 km,-250 cm,7", {}),
        ("time_s,agent,x_m,y_m\n0,a,0,0\n2,a,1500,-2.5", {}),
        ("a,0,0,0\na,2000,1500,-2.5", {"header": ["node", "time", "x", "y"], "time_unit": "ms"}),
        ("date,robot,x,y\n2024-03-01 12:00:00,a,0,0\n2024-03-01 12:00:02,a,1500,-2.5", {}),
    ],
)
def test_each_spelling_gives_the_same_path(read, text, keys):
    assert read(text, **keys)[0] == {"a": [(0, 0, 0), (2 * SECOND, 1500, -2.5)]}


def test_a_height_is_said_to_be_unused(read):
    assert "heights were not used" in " ".join(read("time,node,x,y,z\n0,a,0,0,50\n0,b,0,0,\n0,c,0,0,75")[1])


def test_heights_that_would_part_two_agents_are_refused_unless_they_are_skipped(read):
    text = "time,node,x_km,y,z\n0,drone,0,0,0.5\n0,rover,0,0,0"
    with pytest.raises(BadInput, match="heights differ by 500 m"):
        read(text)
    assert len(read(text, header=["time", "node", "x", "y", "skip"])[0]) == 2


@pytest.mark.parametrize(
    "text, words",
    [
        ("0,a,0,0\n1,a,5,5", "nothing says what the columns"),
        ("time,node,lat,lon\n0,a,52.1,4.3", "latitudes"),
        ("time,node,x_ft,y_ft\n0,a,1,2", "nothing says what the columns"),
        ("time,node,x,y\n0,a,0,0\n0,a,1,0", "line 3: an earlier row puts 'a' elsewhere"),
        ("time,node,x,y\n0,a,nan,0", "line 2: in the x"),
        ("time,node,x,y\n0,a,,0", "has no x"),
        ("time,node,x,y\n0,a,3 s,0", "is no length"),
        ("time,node,x,y\n0,a,1e30,0", "over the limit"),
        ("time,node,x,y\n-1,a,0,0", "negative"),
        ("time;node;x;y\n0;a;-1.250;0", "ambiguous"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)
