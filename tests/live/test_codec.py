import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st

from l2d2c_sim.agent import messages as m
from l2d2c_sim.agent.wire import frame, measure
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.live.addresses import Address, read_peers
from l2d2c_sim.live.codec import Codec
from l2d2c_sim.live.limits import Refusal
from l2d2c_sim.plugins import IDQ, MR, MTR, NOMASK, QR

PLAN = small.plan({"learner.hidden": [1]})
CODEC = Codec(PLAN, make_learner(PLAN.scenario, "cpu"))
seeded = settings(max_examples=200, derandomize=True, deadline=None)

number, agent, task, performance = (
    st.integers(0, 2**63 - 1),
    st.integers(0, 2),
    st.integers(0, 1),
    st.floats(-1e9, 1e9),
)


def some(item, most=2):
    return st.lists(item, max_size=most).map(tuple)


messages = st.one_of(
    st.builds(IDQ, number, number, task, performance, some(agent)),
    st.builds(QR, number, number, task, agent, performance),
    st.builds(
        MTR,
        number,
        task,
        st.builds(Mask, st.builds(Handle, agent, number, st.just("scores")), performance, performance),
    ),
    *(st.builds(kind, number, task) for kind in (MR, NOMASK)),
    *(st.builds(kind) for kind in (m.JOIN, m.BYE, m.PROBE, m.ALIVE)),
    st.builds(m.TABLE, some(agent), some(agent)),
    st.builds(m.ANNOUNCE, agent),
    st.builds(m.ABOUT, number, st.binary()),
    st.builds(m.CLAIM, number, some(st.tuples(task, performance)), st.booleans()),
    st.builds(m.DIRECTORY, some(st.builds(m.ListedClaim, task, agent, performance, number)), st.booleans()),
)


@seeded
@given(messages)
def test_a_message_comes_back_as_it_was_and_has_its_simulated_size(message):
    data = CODEC.encode(message)
    assert CODEC.decode(data[4:]) == message
    assert len(data) == CODEC.size(message) == 4 + int.from_bytes(data[:4], "big")


@seeded
@given(messages, st.integers(0, 40), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_frame_is_refused_or_is_a_sound_message(message, at, junk, cut):
    body = CODEC.encode(message)[4:]
    try:
        decoded = CODEC.decode(body[:at] + junk + body[at + cut :])
    except Refusal:
        return
    assert getattr(decoded, "task", 0) in (0, 1)
    assert CODEC.decode(CODEC.encode(decoded)[4:]) == decoded


@pytest.mark.parametrize(
    "body", [b"", b"\x91" * 100_000, b"\x93\x03\x00\xdd\xff\xff\xff\xff", b"\x91\x63", b"\x80\x04K\x01."]
)
def test_what_is_no_message_is_refused(body):
    with pytest.raises(Refusal):
        CODEC.decode(body)


@pytest.mark.parametrize("size", [0, 255, 256, 65_535, 65_536])
def test_a_transfers_size_needs_no_copy_of_its_mask(size):
    transfer = MTR(1, 2, Mask(Handle(3, 4), 0.5, None))
    assert measure(transfer, lambda mask: size)[1] == len(
        frame(MTR(1, 2, Mask(Handle(3, 4), 0.5, bytes(size))))
    )


def test_the_frame_of_version_1():
    assert frame(IDQ(0, 5, 3, 0.5)).hex() == "0000000f9601000503cb3fe000000000000090"


@pytest.mark.parametrize(
    "text",
    ["0 a.example:7\n2 [::1]:8", "\ufeffOur peers\r\nID;Host;Port\r\n0;A.example;7\r\n\r\n2;[::1];8\r\n"],
)
def test_a_peers_file(tmp_path, text):
    (tmp_path / "peers").write_bytes(text.encode())
    assert read_peers(tmp_path / "peers", 3) == {0: Address("a.example", 7), 2: Address("::1", 8)}
    with pytest.raises(BadInput, match="there is no agent 2"):
        read_peers(tmp_path / "peers", 2)
