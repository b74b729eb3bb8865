"""Opens an ONNX graph, and frees the batch size of one that was exported for a single row."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import import_extra
from offenv.policies.row_check import TRIAL_SCALES, rows_agree

if TYPE_CHECKING:
    from onnx import GraphProto, TensorProto
    from onnxruntime import InferenceSession

_TYPES = {"double": np.float64, "float16": np.float16, "int64": np.int64, "int32": np.int32}


def open_session(model: str | bytes) -> "InferenceSession":
    runtime = import_extra("onnxruntime", "onnx", "An ONNX policy")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def element_type(tensor: Any) -> type[np.number]:
    """Gives the NumPy type of one of a session's inputs."""
    return _TYPES.get(tensor.type.removeprefix("tensor(").rstrip(")"), np.float32)


def count_weights(path: Path) -> int:
    graph = import_extra("onnx", "onnx", f"Running {path}").load(path, load_external_data=False).graph
    return sum(math.prod(tensor.dims) for tensor in _constants(graph).values())


def batched_session(
    path: Path, single: "InferenceSession", action: str, fed: Mapping[str, str]
) -> "InferenceSession | None":
    """Gives a session of the same graph that takes any number of rows, if one agrees with `single`.

    `fed` names the output that feeds each input of recurrent state.
    """
    shapes = {each.name: each.shape for each in single.get_inputs()}
    rows_first = dict.fromkeys(shapes, 0)
    layers_first = {name: int(name in fed and len(shape) == 3) for name, shape in shapes.items()}
    for axes in (layers_first, rows_first) if layers_first != rows_first else (rows_first,):
        outputs = {action: 0} | {output: axes[name] for name, output in fed.items()}
        for reshapes in (False, True):
            with suppress(Exception):  # the runtime's errors share no other class
                batched = open_session(_with_free_batch(path, axes, reshapes))
                if _agree(single, batched, axes, outputs):
                    return batched
    return None


def _with_free_batch(path: Path, axes: Mapping[str, int], reshapes: bool) -> bytes:
    model = import_extra("onnx", "onnx", f"Running {path}").load(path)
    for each in model.graph.input:
        if each.name in axes:
            each.type.tensor_type.shape.dim[axes[each.name]].dim_param = "batch"
    # The optimiser would trust the shapes that were noted for one row.
    del model.graph.value_info[:]
    for each in model.graph.output:
        each.type.tensor_type.ClearField("shape")
    if reshapes:
        _keep_rows_in_reshapes(model.graph)
    return model.SerializeToString()


def _keep_rows_in_reshapes(graph: "GraphProto") -> None:
    """Turns each reshape to a constant (1, ...) into one to (0, ...), where ONNX keeps the input's size."""
    arrays, constants = import_extra("onnx.numpy_helper", "onnx", "An ONNX policy"), _constants(graph)
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in constants:
            shape = arrays.to_array(constants[node.input[1]]).tolist()
            if shape[:1] == [1]:
                node.input[1] = f"{node.output[0]}/batch_shape"
                graph.initializer.append(arrays.from_array(np.array([0, *shape[1:]]), node.input[1]))
                del node.attribute[:]  # its only one, allowzero, would make that 0 a size


def _constants(graph: "GraphProto") -> dict[str, "TensorProto"]:
    inline = {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    return inline | {tensor.name: tensor for tensor in graph.initializer}


def _agree(
    single: "InferenceSession",
    batched: "InferenceSession",
    inputs: Mapping[str, int],
    outputs: Mapping[str, int],
) -> bool:
    """Checks a batch against its rows. `inputs` and `outputs` give each tensor's batch axis."""
    rng = np.random.default_rng(0)
    rows = [{each.name: _trial(each, scale, rng) for each in single.get_inputs()} for scale in TRIAL_SCALES]
    batch = {name: np.concatenate([row[name] for row in rows], axis) for name, axis in inputs.items()}
    together = batched.run([*outputs], batch)
    apart = zip(*(single.run([*outputs], row) for row in rows), strict=True)
    return all(
        rows_agree(np.moveaxis(np.asarray(whole), axis, 0), np.array(pieces))
        for axis, whole, pieces in zip(outputs.values(), together, apart, strict=True)
    )


def _trial(tensor: Any, scale: float, rng: np.random.Generator) -> Array:
    kind = element_type(tensor)
    if issubclass(kind, np.integer):  # it may index a table
        return rng.integers(2, size=tensor.shape).astype(kind)
    return rng.normal(0, scale, tensor.shape).astype(kind)
