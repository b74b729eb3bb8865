"""The same episodes in each format, written by the format's own library. Each gives a source and options."""

import json
import struct

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from pyarrow import parquet
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.io import savemat

DT = 0.1


def steps_of(episodes):
    """A row for each step, with the next observation beside it."""
    return [
        {
            "episode": number,
            "obs": episode.observations[t].tolist(),
            "action": episode.actions[t].tolist(),
            "reward": float(episode.rewards[t]),
            "terminated": bool(episode.terminations[t]),
            "next_obs": episode.observations[t + 1].tolist(),
        }
        for number, episode in enumerate(episodes)
        for t in range(len(episode))
    ]


def flat(episodes):
    rows = steps_of(episodes)
    names = {"obs": "observations", "action": "actions", "reward": "rewards", "terminated": "terminals"}
    arrays = {names.get(key, "next_observations"): [row[key] for row in rows] for key in (*names, "next_obs")}
    last = np.concatenate([np.arange(len(each)) == len(each) - 1 for each in episodes])
    return {name: np.array(values) for name, values in arrays.items()} | {"timeouts": last}


def wide(episodes):
    frame = pd.DataFrame(steps_of(episodes))
    parts = [
        pd.DataFrame(frame.pop(name).tolist()).add_prefix(f"{name}_")
        for name in ("obs", "action", "next_obs")
    ]
    return pd.concat([frame, *parts], axis=1)


def tsv(episodes, folder):
    wide(episodes).to_csv(folder / "log.tsv", sep="\t")
    return folder / "log.tsv", {}


def frame_of_lists(episodes, folder):
    return pd.DataFrame(steps_of(episodes)).set_index("episode"), {}


def arrow_table(episodes, folder):
    return pa.table(wide(episodes)), {}


def json_steps(episodes, folder):
    lines = (json.dumps(row) + "\r\n\r\n" for row in steps_of(episodes))
    (folder / "log.jsonl").write_text("".join(lines), "utf-8-sig")
    return folder / "log.jsonl", {}


def json_episodes(episodes, folder):
    names = ("observations", "actions", "rewards", "terminations")
    lines = (json.dumps({name: getattr(each, name).tolist() for name in names}) + "\n" for each in episodes)
    (folder / "log.jsonl").write_text("".join(lines))
    return folder / "log.jsonl", {}


def json_document(episodes, folder):
    (folder / "log.json").write_text(json.dumps({"robot": "slider", "steps": steps_of(episodes)}, indent=1))
    return folder / "log.json", {}


def feather(episodes, folder):
    pd.DataFrame(steps_of(episodes)).to_feather(folder / "log.feather")
    return folder / "log.feather", {}


def gzipped(episodes, folder):
    wide(episodes).to_csv(folder / "log.csv.gz")
    return folder / "log.csv.gz", {}


def matlab(episodes, folder):
    savemat(folder / "log.mat", flat(episodes), do_compression=True)
    return folder / "log.mat", {}


def npz(episodes, folder):
    np.savez_compressed(folder / "log.npz", **flat(episodes), infos=np.array([{}], object))
    return folder / "log.npz", {}


def npz_folder(episodes, folder):
    for number, each in enumerate(episodes):
        arrays = {"obs": each.observations, "action": each.actions, "reward": each.rewards}
        np.savez(folder / f"run{number}.npz", **arrays, terminated=each.terminations)
    np.savez(folder / "weights.npz", layer=np.eye(3))
    return folder, {"exclude": "weights.npz"}


def d4rl(episodes, folder):
    with h5py.File(folder / "log.hdf5", "w") as file:
        file.update(flat(episodes) | {"metadata/algorithm": "SAC", "metadata/policy/fc0": np.eye(3)})
    return folder / "log.hdf5", {}


def robomimic(episodes, folder):
    with h5py.File(folder / "log.hdf5", "w") as file:
        file["mask/train"] = [b"demo_0"]
        for number, each in enumerate(episodes):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"] = len(each)
            demo.update(actions=each.actions, rewards=each.rewards, dones=each.terminations.astype(int))
            for group, seen in (("obs", each.observations[:-1]), ("next_obs", each.observations[1:])):
                demo.update({f"{group}/x": seen[:, :1], f"{group}/v": seen[:, 1:]})
                demo[f"{group}/agentview_image"] = np.zeros((len(each), 4, 4, 3), np.uint8)
    return folder / "log.hdf5", {"observation": ["obs/x", "obs/v"], "terminated": "dones"}


def minari(episodes, folder, data_format="hdf5", keys=None):
    box = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    one = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    space = box if keys is None else gymnasium.spaces.Dict(dict.fromkeys(keys, one))
    storage = MinariStorage.new(folder / "data", space, one, data_format=data_format)
    storage.update_episodes(
        EpisodeBuffer(
            observations=each.observations
            if keys is None
            else {k: each.observations[:, [c]] for c, k in enumerate(keys)},
            actions=each.actions,
            rewards=each.rewards,
            terminations=each.terminations,
            truncations=np.arange(len(each)) == len(each) - 1,
        )
        for each in episodes
    )
    return folder, {}


def minari_arrow(episodes, folder):
    return minari(episodes, folder, "arrow")


def lerobot(episodes, folder, version="v2.1"):
    """It stores no last observation, so each episode gets a closing row."""
    tables = [
        pa.table(
            {
                "observation.state": each.observations.tolist(),
                "action": [*each.actions.tolist(), None],
                "next.reward": [*each.rewards, None],
                "next.done": np.arange(len(each) + 1) == len(each),
                "fell": [*each.terminations.tolist(), None],
                "timestamp": np.float32(DT * np.arange(len(each) + 1)),
                "episode_index": [number] * (len(each) + 1),
            }
        )
        for number, each in enumerate(episodes)
    ]
    files = {f"episode_{number:06d}": table for number, table in enumerate(tables)}
    if version == "v3.0":
        files = {"file-000": pa.concat_tables(tables[:2]), "file-001": pa.concat_tables(tables[2:])}
    for name in ("data/chunk-000", "meta/episodes"):
        (folder / name).mkdir(parents=True)
    for name, table in files.items():
        parquet.write_table(table, folder / "data" / "chunk-000" / f"{name}.parquet")
    parquet.write_table(pa.table({"length": [1]}), folder / "meta" / "episodes" / "file-000.parquet")
    features = {
        "observation.state": {"names": {"motors": ["position", "velocity"]}},
        "observation.images.top": {"dtype": "video"},
    }
    totals = {"total_episodes": len(tables), "total_frames": sum(map(len, tables))}
    (folder / "meta" / "info.json").write_text(
        json.dumps({"codebase_version": version, "features": features} | totals)
    )
    return folder, {"terminated": "fell"}


def lerobot_v3(episodes, folder):
    return lerobot(episodes, folder, "v3.0")


def write_bag(path, messages, kind):
    """`messages` are (seconds, topic, value): a mapping of joints to positions, a flag, or numbers."""
    store = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.ROS2_HUMBLE)

    def make(name, /, **fields):
        return store.types[name](**fields)

    def message_of(value):
        if isinstance(value, bool):
            return make("std_msgs/msg/Bool", data=value)
        if not isinstance(value, dict):
            layout = make("std_msgs/msg/MultiArrayLayout", dim=[], data_offset=0)
            return make("std_msgs/msg/Float64MultiArray", layout=layout, data=np.array(value, float))
        stamp = make("builtin_interfaces/msg/Time", sec=0, nanosec=0)
        header = make(
            "std_msgs/msg/Header", stamp=stamp, frame_id="", **({"seq": 0} if kind == "bag" else {})
        )
        positions, none = np.array([*value.values()], float), np.zeros(0)
        return make(
            "sensor_msgs/msg/JointState",
            header=header,
            name=[*value],
            position=positions,
            velocity=none,
            effort=none,
        )

    if kind == "bag":
        writer, serialize = rosbag1.Writer(path := path.with_suffix(".bag")), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer, serialize = rosbag2.Writer(path, version=9, storage_plugin=plugin), store.serialize_cdr
    connections = {}
    with writer:
        for seconds, topic, value in sorted(messages, key=lambda each: each[0]):
            message = message_of(value)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            nanoseconds = 1_700_000_000 * 10**9 + round(seconds * 1e9)
            writer.write(connections[topic], nanoseconds, serialize(message, message.__msgtype__))
    return path


def write_ulog(path, first):
    """By PX4's specification, since pyulog writes only what it has read."""

    def message(kind, payload):
        return struct.pack("<HB", len(payload), ord(kind)) + payload

    parts = [b"ULog\x01\x125\x01" + struct.pack("<Q", 0), message("B", bytes(40))]
    parts += [message("F", b"vehicle_attitude:uint64_t timestamp;float[2] q;")]
    parts += [message("F", b"actuator_motors:uint64_t timestamp;float[2] control;")]
    parts += [message("A", struct.pack("<BH", 0, 0) + b"vehicle_attitude")]
    parts += [message("A", struct.pack("<BH", 0, 1) + b"actuator_motors")]
    for t in range(8):
        parts.append(message("D", struct.pack("<HQff", 0, 10**6 + 10_000 * t, first + t, 0.5)))
        if t % 2 == 0:
            parts.append(message("D", struct.pack("<HQff", 1, 10**6 + 10_000 * t + 100, -t, 0.25)))
    path.write_bytes(b"".join(parts))
    return path


FORMATS = [tsv, frame_of_lists, arrow_table, json_steps, json_episodes, npz, npz_folder, d4rl, robomimic]
FORMATS += [minari, minari_arrow, lerobot, lerobot_v3, json_document, feather, gzipped, matlab]
