"""Bags whose clocks, publishers, files or types are not the simple case."""

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from offenv import InputError, InputWarning, read_logs

pytestmark = pytest.mark.filterwarnings("error::offenv.InputWarning")
each_bag = pytest.mark.parametrize("ros1", [True, False], ids=["ROS 1", "ROS 2"])
STORES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}
STORES[True].register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
START = 1_700_000_000
COLUMNS = {"observation": "/state/vector/x", "action": "/command/vector/x", "period": 0.1}


def record(path, ros1, messages, odd_topics=()):
    """`messages` are (recorded, topic, stamp, value), in seconds. With no stamp, a message has no header."""
    store = STORES[ros1]

    def make(name, **fields):
        return store.types[name.replace("/", "/msg/")](**fields)

    def message_of(stamp, value):
        if stamp is None:
            return make("std_msgs/Float64", data=value)
        sec, nanosec = divmod(round(stamp * 1e6) * 1000, 10**9)
        time = make("builtin_interfaces/Time", sec=sec, nanosec=nanosec)
        header = make("std_msgs/Header", stamp=time, frame_id="odom", **({"seq": 0} if ros1 else {}))
        if not isinstance(value, dict):
            vector = make("geometry_msgs/Vector3", x=value, y=0, z=0)
            return make("geometry_msgs/Vector3Stamped", header=header, vector=vector)
        ((frame, x),) = value.items()
        pose = make(
            "geometry_msgs/Transform",
            translation=make("geometry_msgs/Vector3", x=x, y=0, z=0),
            rotation=make("geometry_msgs/Quaternion", x=0, y=0, z=0, w=1),
        )
        one = make("geometry_msgs/TransformStamped", header=header, child_frame_id=frame, transform=pose)
        return make("tf2_msgs/TFMessage", transforms=[one])

    path = path.with_suffix(".bag") if ros1 else path
    connections = {}
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9) as writer:
        for topic, kind, definition in odd_topics:
            digest = {"md5sum": "0" * 32} if ros1 else {"rihs01": "RIHS01_" + "0" * 64}
            writer.write(
                writer.add_connection(topic, kind, msgdef=definition, **digest), START * 10**9, b"\0\1\0\0"
            )
        for recorded, topic, stamp, value in sorted(messages, key=lambda each: each[0]):
            message = message_of(stamp, value)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            raw = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__)
            writer.write(connections[topic], START * 10**9 + round(recorded * 1e9), raw)
    return path


def run(steps=range(6), late=lambda t: 0, stamp=lambda t: START + t / 10, stamped_commands=True):
    states = [(t / 10 + late(t), "/state", stamp(t), t) for t in steps]
    return states + [(t / 10 + 0.002, "/command", stamp(t) if stamped_commands else None, -t) for t in steps]


def assert_counts(logs, *lengths):
    assert [each.observations[:-1, 0].tolist() for each in logs] == [list(range(n)) for n in lengths]
    assert all(np.array_equal(each.actions, -each.observations[:-1]) for each in logs)


@each_bag
@pytest.mark.parametrize("stamped_commands", [True, False])
@pytest.mark.parametrize("clock", [START, 0, START + 3600], ids=["the recorder's", "since boot", "ahead"])
def test_even_stamps_that_were_recorded_in_bursts(ros1, stamped_commands, clock, tmp_path):
    messages = run(range(6), lambda t: 0.1 * (t % 3 == 1), lambda t: clock + t / 10, stamped_commands)
    bag = record(tmp_path / "run", ros1, messages)
    columns = COLUMNS | {"action": "/command/vector/x" if stamped_commands else "/command/data"}
    with pytest.warns(InputWarning, match="count from their header stamps"):
        assert_counts(read_logs(bag, **columns), 6)
    (episode,) = read_logs(bag, **columns, time="recorded")
    assert episode.observations[:-1, 0].tolist() == [0, 0, 2, 3, 3, 5]


def test_a_simulator_that_runs_at_half_speed(tmp_path):
    messages = [
        (2 * at, *rest) for at, *rest in run(range(30), stamp=lambda t: t / 10, stamped_commands=False)
    ]
    with pytest.warns(InputWarning, match="header stamps"):
        logs = read_logs(record(tmp_path / "run", True, messages), **COLUMNS | {"action": "/command/data"})
    assert_counts(logs, 30)


def test_stamps_that_are_unset_or_restart_are_not_used(tmp_path):
    assert_counts(read_logs(record(tmp_path / "unset", True, run(stamp=lambda t: 0)), **COLUMNS), 6)
    with pytest.warns(InputWarning, match="count from when they were recorded"):
        bag = record(tmp_path / "reset", True, run(range(20), stamp=lambda t: t % 10 / 10))
        assert_counts(read_logs(bag, **COLUMNS), 20)


@each_bag
def test_transforms_go_by_frame(ros1, tmp_path):
    frames = [(t / 10, "/tf", START + t / 10, {"base": t}) for t in range(6)]
    frames += [(t / 10 + 0.001, "/tf", START + t / 10, {"ball": 100 + t}) for t in range(6)]
    bag = record(tmp_path / "run", ros1, run() + frames)
    (episode,) = read_logs(bag, **COLUMNS | {"observation": "/tf/odom/*/translation/x"})
    assert episode.observations[:-1].tolist() == [[t, 100 + t] for t in range(6)]


@each_bag
def test_one_run_in_several_bags(ros1, tmp_path):
    for name, messages in {
        "a_0": run(range(4)),
        "a_1": run(range(4, 9)),
        "b_commands": [(at + 60, topic, None, u) for at, topic, _, u in run() if topic == "/command"],
        "b_states": [(at + 60, topic, None, x) for at, topic, _, x in run() if topic == "/state"],
    }.items():
        record(tmp_path / name, ros1, messages)
    assert_counts(read_logs(tmp_path, **COLUMNS, include="a_*"), 9)
    assert_counts(
        read_logs(tmp_path, observation="/state/data", action="/command/data", period=0.1, include="b*"), 6
    )


def test_bags_that_each_start_at_the_same_time_stay_apart(tmp_path):
    assert_counts(read_logs([record(tmp_path / name, True, run()) for name in "ab"], **COLUMNS), 6, 6)


@each_bag
def test_only_the_topics_asked_for_are_decoded(ros1, tmp_path):
    odd = [
        ("/short", "acme/msg/Pose", "float64 x\nfloat64 y\n"),
        ("/add/_service_event", "acme/srv/Add_Event", "int64 a\nint64 b\n---\nint64 sum\n"),
    ]
    bag = record(tmp_path / "run", ros1, run(), odd[: 1 if ros1 else 2])
    assert_counts(read_logs(bag, **COLUMNS), 6)
    assert_counts(read_logs(bag, **COLUMNS | {"observation": "*te/vector/x"}), 6)
    with pytest.raises(InputError, match=r"topic '/short'.*cannot be decoded"):
        read_logs(bag, **COLUMNS | {"observation": "/short/x"})
