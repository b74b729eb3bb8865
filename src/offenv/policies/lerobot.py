"""A LeRobot-style policy: an object with `reset()` and `select_action(batch)`."""

import copy
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from offenv.core.arrays import Array, from_device
from offenv.core.camera import Images
from offenv.core.errors import InputError, import_extra, warn
from offenv.core.spec import EnvSpec
from offenv.core.words import listed
from offenv.policies.adapter import Adapter, Steps
from offenv.policies.camera import BATCH_SIZE, Columns, camera_of, check_batch_size, in_batches, pick, seeing
from offenv.policies.cost import declared_cost, network_cost
from offenv.policies.torch_calls import running

_STATE, _ENVIRONMENT_STATE = "observation.state", "observation.environment_state"
_IMAGE, _IMAGES = "observation.image", "observation.images"
_STEP_COST = 200.0  # nominal microseconds for a row's share of the processors and of copying the memory


class _Pipeline(NamedTuple):
    """Any of the three may keep an episode's state on itself, so they are copied together."""

    preprocessor: Any
    policy: Any
    postprocessor: Any


def from_lerobot(
    policy: Any,
    preprocessor: Any = None,
    postprocessor: Any = None,
    *,
    state: Columns | None = None,
    environment_state: Columns | None = None,
    task: str = "",
    batch_size: int = BATCH_SIZE,
) -> Any:
    """A policy from one with `reset()` and `select_action(batch)`, run as LeRobot's own evaluation runs it.

    Its queue of actions, or its temporal ensemble, works as it does on the robot. The camera `top` is given
    as `observation.images.top`, and a simulator's one unnamed image as `observation.image`.

    Args:
        preprocessor: From `lerobot.policies.factory.make_pre_post_processors`. It normalises the batch.
        postprocessor: Likewise. It turns the actions back into the robot's units.
        state: The columns of `observation.state`, by name or number. By default it has all.
        environment_state: The columns of `observation.environment_state`, if the policy takes that.
        task: The instruction, for a policy that takes one.
        batch_size: The most rows that are rendered and shown to the policy at once, which bounds memory.
    """
    check_batch_size(batch_size)
    if not all(callable(getattr(policy, method, None)) for method in ("reset", "select_action")):
        raise InputError(
            f"The policy is a {type(policy).__name__}. from_lerobot needs reset() and select_action(batch)."
        )
    # LeRobot's older policies normalised by themselves.
    needs_processors = is_from_lerobot(policy) and not hasattr(policy, "normalize_inputs")
    if needs_processors and (preprocessor is None or postprocessor is None):
        raise InputError(
            "LeRobot keeps a policy's normalisation in its processors, and without them it would act on the "
            "wrong numbers. Pass both: from_lerobot(policy, *make_pre_post_processors(policy.config, path))."
        )
    return _LeRobotPolicy(
        _Pipeline(preprocessor, policy, postprocessor), state, environment_state, task, batch_size
    )


def is_from_lerobot(policy: Any) -> bool:
    return any(
        each.__name__ == "PreTrainedPolicy" and each.__module__.startswith("lerobot.")
        for each in type(policy).__mro__
    )


@dataclass(frozen=True, eq=False)
class _LeRobotPolicy(Adapter):
    """The memory of a batch of episodes is a copy of the pipeline, which shares the user's weights."""

    pipeline: _Pipeline
    state: Columns | None
    environment_state: Columns | None
    task: str
    batch_size: int

    def bind(self, spec: EnvSpec) -> Steps:
        torch = import_extra("torch", "torch", "A LeRobot policy")
        features = getattr(getattr(self.pipeline.policy, "config", None), "input_features", None)
        if features is None:
            sees = spec.camera is not None
        else:
            sees = any(key.startswith(_IMAGE) for key in features)
        camera = camera_of(spec) if sees else None
        example = self._batch(
            spec, np.zeros((1, len(spec.observation_names))), camera.example if camera else None
        )
        if features is not None:
            _check_features(example, self.pipeline.policy.config, self.pipeline.preprocessor)

        weights = list(_network(torch, self.pipeline.policy).parameters())
        device = weights[0].device if weights else "cpu"
        cost = declared_cost(self.pipeline.policy) or _STEP_COST + network_cost(
            sum(map(torch.numel, weights))
        )
        shared = {id(each): each for each in _unchanging(torch, self.pipeline)}

        def reset(n: int) -> _Pipeline:
            pipeline = copy.deepcopy(self.pipeline, dict(shared))
            for part in pipeline:
                if hasattr(part, "reset"):
                    part.reset()
            _hold_relative_anchor(pipeline)
            return pipeline

        def act(memory: _Pipeline, arrays: dict[str, Array], rng: np.random.Generator) -> tuple[Any, Any]:
            pipeline = copy.deepcopy(memory, dict(shared))  # the old memory must stay intact
            batch = {key: torch.from_numpy(each).to(device) for key, each in arrays.items()}
            batch["task"] = [self.task] * len(arrays[_STATE])
            with running(_network(torch, pipeline.policy), rng):
                return pipeline, from_device(_select_action(pipeline, batch))

        def view(observation: Array) -> dict[str, Array]:
            return self._batch(spec, observation, camera.render(observation) if camera else None)

        steps = in_batches(Steps(act, reset, step_cost=cost), spec, view, self.batch_size)
        return steps if camera is None else seeing(steps, camera.example)

    def _batch(self, spec: EnvSpec, observation: Array, images: Images | None) -> dict[str, Array]:
        """In LeRobot's form: float32, with images channels first and from 0 to 1."""
        batch = {
            _STATE: pick(spec, observation, spec.observation_names if self.state is None else self.state)
        }
        if self.environment_state is not None:
            batch[_ENVIRONMENT_STATE] = pick(spec, observation, self.environment_state)
        batch = {key: each.astype(np.float32) for key, each in batch.items()}
        if isinstance(images, dict):
            named = {f"{_IMAGES}.{name}": each for name, each in images.items()}
        else:
            named = {} if images is None else {_IMAGE: images}
        for key, each in named.items():
            batch[key] = np.divide(each.transpose(0, 3, 1, 2), 255, dtype=np.float32, order="C")
        return batch


def _select_action(pipeline: _Pipeline, batch: dict[str, Any]) -> Any:
    if pipeline.preprocessor is not None:
        batch = pipeline.preprocessor(batch)
    action = pipeline.policy.select_action(batch)
    if isinstance(action, Mapping):  # with the policy's predictions beside it
        action = action["action"]
    return action if pipeline.postprocessor is None else pipeline.postprocessor(action)


def _hold_relative_anchor(pipeline: _Pipeline) -> None:
    """A chunk of relative actions counts from the state in which it was planned, not from the latest."""
    if bind := getattr(sys.modules.get("lerobot.processor"), "bind_relative_anchor", None):
        bind(pipeline.policy, pipeline.preprocessor)


def _network(torch: Any, policy: Any) -> Any:
    """The policy if it is a module, or else the modules that it holds."""
    if isinstance(policy, torch.nn.Module):
        return policy
    held = getattr(policy, "__dict__", {}).values()
    return torch.nn.ModuleList(each for each in held if isinstance(each, torch.nn.Module))


def _unchanging(torch: Any, pipeline: _Pipeline) -> Iterator[Any]:
    """What is costly to copy and holds nothing of an episode: weights and tokenizers."""
    network = _network(torch, pipeline.policy)
    yield from network.parameters()
    for owner in (*network.modules(), *getattr(pipeline.preprocessor, "steps", ())):
        for value in getattr(owner, "__dict__", {}).values():
            if type(value).__module__.startswith("transformers.") and hasattr(value, "batch_decode"):
                yield value


def _check_features(batch: Mapping[str, Array], config: Any, preprocessor: Any) -> None:
    """Compares a batch with the inputs that the policy's configuration lists."""
    given = {key: each.shape[1:] for key, each in batch.items()}
    for step in getattr(preprocessor, "steps", ()):
        given = {getattr(step, "rename_map", {}).get(key, key): shape for key, shape in given.items()}
    wanted = {key: tuple(each.shape) for key, each in config.input_features.items()}
    sees_some = any(key in given for key in wanted if key.startswith(_IMAGE))
    for key, shape in wanted.items():
        if given.get(key) == shape:
            continue
        found = f"shape {given[key]}" if key in given else f"only {listed([*map(repr, given)])}"
        problem = f"The LeRobot policy takes {key!r} of shape {shape}, and is given {found}."
        if key.startswith(_IMAGE):
            problem += " Name and size the simulator's cameras as in training."
            if not sees_some:
                raise InputError(problem)
            # Some policies resize images and do without a camera. Others take any size, and act wrongly.
            if ".empty_camera" not in key:
                warn(problem)
        elif key == _ENVIRONMENT_STATE:
            raise InputError(f"{problem} Choose its columns with environment_state=.")
        elif key == _STATE and not hasattr(config, "max_state_dim"):  # such a policy pads its state
            raise InputError(f"{problem} Choose its columns with state=.")
