"""Graphs that declare a batch of one, against ONNX Runtime on each row."""

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box

from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy

SPEC = EnvSpec(Box(-99, 99, (3,)), Box(-1e6, 1e6, (3,)), ("x", "y", "z"))
OBS = np.random.default_rng(1).normal(0, 20, size=(300, 3))


def saved(nodes, folder):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        policy (float[1, 3] obs) => (float[1, 3] action)
        <float[3, 3] w = {{1, 2, 0, -1, 0, 3, 2, 1, -2}}, int64[2] row = {{1, -1}}, float limit = {{100}}>
        {{ {nodes} }}""")
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "policy.onnx")
    return folder / "policy.onnx"


@pytest.mark.parametrize(
    ("nodes", "in_batches"),
    [
        ("action = MatMul(obs, w)", True),
        ("flat = Reshape<allowzero = 1>(obs, row) action = MatMul(flat, w)", True),
        ("mean = ReduceMean(obs) action = Sub(obs, mean)", False),
        ("action = Softmax<axis = 0>(obs)", False),
        # The norm is of the whole batch, and it matters only once it passes the limit.
        ("norm = ReduceL2(obs) over = Max(norm, limit) action = Div(obs, over)", False),
    ],
)
def test_rows_run_together_only_where_that_changes_nothing(nodes, in_batches, tmp_path, monkeypatch):
    path = saved(nodes, tmp_path)
    session = onnxruntime.InferenceSession(path)
    expected = [session.run(None, {"obs": row[None]})[0][0] for row in OBS.astype(np.float32)]
    policy, calls, run = open_policy(path, SPEC), [], onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: calls.append(1) or run(*given))

    assert policy.act(None, OBS, None)[1] == pytest.approx(np.array(expected), abs=1e-4)
    assert len(calls) == (1 if in_batches else len(OBS))
    assert (policy.step_cost < 1) == in_batches
