"""MuJoCo models as batched simulators. Only `simulator` may be imported where MuJoCo is not installed."""
