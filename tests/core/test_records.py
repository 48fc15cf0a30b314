import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import PasserbyError, UnreadableRecord
from passerby.core.records import Cluster, Crop, decode, encode, evenly_spaced

DOCUMENTED = {"id": "a", "camera": "door", "track": "t", "start": 1, "end": 2.5, "crops": [{"time": 1, "jpeg": b"j"}]}


@given(st.text(min_size=1, max_size=200), st.floats(0, 4e9), st.binary())
def test_a_cluster_survives_its_encoding(camera, time, jpeg):
    cluster = Cluster("id", camera, "track", time, time, (Crop(time, jpeg, (1, 2, 3, 4)),), ("other",))
    assert decode(encode(cluster), Cluster) == cluster


def test_format_1_as_documented_is_read():
    data = msgspec.msgpack.encode({"format": 1, "record": DOCUMENTED})
    assert decode(data, Cluster) == Cluster("a", "door", "t", 1, 2.5, (Crop(1, b"j"),))


@pytest.mark.parametrize("fault", [{"crops": []}, {"end": 0}, {"start": float("nan")}, {"camera": ""}, {"id": 5}])
def test_a_faulty_cluster_is_unreadable(fault):
    with pytest.raises(UnreadableRecord):
        decode(msgspec.msgpack.encode({"format": 1, "record": DOCUMENTED | fault}), Cluster)


def test_a_later_format_stops_the_reader_and_is_not_skipped():
    with pytest.raises(PasserbyError, match="Upgrade") as caught:
        decode(msgspec.msgpack.encode({"format": 2, "record": {}}), Cluster)
    assert not isinstance(caught.value, UnreadableRecord)


@given(st.integers(2, 200), st.integers(2, 64))
def test_spread_keeps_both_ends_and_repeats_nothing(count, most):
    kept = evenly_spaced(range(count), most)
    assert (kept[0], kept[-1], len(set(kept))) == (0, count - 1, min(count, most))
