"""An ONNX file as a policy, through ONNX Runtime."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, one_line
from offenv.core.parts import leaves
from offenv.core.spec import EnvSpec
from offenv.core.words import listed
from offenv.policies.adapter import Adapter, Steps
from offenv.policies.cost import network_cost
from offenv.policies.onnx_graph import batched_session, count_weights, element_type, open_session
from offenv.policies.wrappers import flat

_IN_OR_OUT = r"^(in|out|input|output|new|next|prev)_|[_.]?(in|out|input|output|new|next|prev|0|n)$"


class OnnxPolicy(Adapter):
    """Inputs other than the observation are recurrent state: zero at first, and then fed from an output."""

    def __init__(self, path: Path) -> None:
        for package in ("onnxruntime", "onnx"):
            import_extra(package, "onnx", f"Running {path}")
        try:
            self._session, self._weights = open_session(str(path)), count_weights(path)
        except Exception as error:  # its errors share no other class
            raise InputError(
                f"{path} is not a whole ONNX model ({one_line(error)}). Export it again."
            ) from None
        self._path, self._inputs = path, {each.name: each for each in self._session.get_inputs()}
        self._whole_path = path.resolve()
        self._outputs = {each.name: each for each in self._session.get_outputs()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, and a model's weights may be in files beside it."""
        return type(self), (self._whole_path,)

    def bind(self, spec: EnvSpec) -> Steps:
        seen = self._observation_inputs(spec)
        action = next(
            (n for n in self._outputs if re.search(r"(^|_)act(ions?)?($|_)", n)), next(iter(self._outputs))
        )
        fed = self._fed_from([name for name in self._inputs if name not in seen], action)
        batch = (self._inputs[seen[0]].shape or [1])[0]
        if isinstance(batch, int) and batch != 1:
            raise InputError(
                f"{self._path} has a fixed batch size of {batch}. Export it with 1, or a dynamic one."
            )
        batched = (
            batched_session(self._whole_path, self._session, action, fed) if batch == 1 else self._session
        )
        session, by_row = batched or self._session, batched is None

        def run(state: dict[str, Array], parts: list[Array]) -> tuple[dict[str, Array], Array]:
            feed = {name: self._shaped(name, part) for name, part in zip(seen, parts, strict=True)}
            chosen, *following = map(np.asarray, session.run([action, *fed.values()], feed | state))
            if (
                isinstance(spec.action_space, Discrete)
                and chosen.shape[-1:] == (spec.action_space.n,)
                and chosen.dtype.kind == "f"
                and chosen.ndim > 1
            ):
                chosen = spec.action_space.start + chosen.argmax(axis=-1)
            rows = len(parts[0])
            return dict(zip(fed, following, strict=True)), chosen.reshape(
                rows, *(n for n in chosen.shape[1:] if n > 1)
            )

        def reset(n: int) -> Any:
            rows = 1 if by_row else n
            zeros = {each.name: _zeros(each, rows) for each in session.get_inputs() if each.name in fed}
            return [zeros] * n if by_row else zeros

        def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Array]:
            by_key = isinstance(obs, Mapping) and seen[0] in leaves(obs)
            if by_key:
                parts = [leaves(obs)[name] for name in seen]
            elif isinstance(obs, np.ndarray) and obs.ndim == 4:
                parts = [obs]  # images keep their shape
            else:
                parts = [flat(spec, obs)]
            if not by_row:
                return run(memory or {}, parts)
            states = memory or [{}] * len(parts[0])
            rows = [run(state, [part[row : row + 1] for part in parts]) for row, state in enumerate(states)]
            return [state for state, _ in rows] if fed else None, np.concatenate([each for _, each in rows])

        cost = network_cost(self._weights, by_row=by_row)
        return Steps(act, reset, step_cost=cost) if fed else Steps(act, step_cost=cost)

    def _observation_inputs(self, spec: EnvSpec) -> list[str]:
        if keys := [name for name in self._inputs if spec.parts and name in spec.parts.keys]:
            return keys
        name = next((name for name in self._inputs if "obs" in name.lower()), next(iter(self._inputs)))
        shape, width = self._inputs[name].shape[1:], int(np.prod(spec.observation_space.shape or 1))
        if all(isinstance(size, int) for size in shape) and (takes := int(np.prod(shape))) != width:
            raise InputError(
                f"{self._path} takes {takes} numbers as {name!r}, and the simulator observes {width}. If it "
                "expects past observations or actions, wrap it in offenv.with_history."
            )
        return [name]

    def _fed_from(self, states: list[str], action: str) -> dict[str, str]:
        """The output for each state input: named alike but for `in` and `out`, or the next of its shape."""

        def form(tensor: Any) -> list[int | None]:
            return [size if isinstance(size, int) and size > 1 else None for size in tensor.shape]

        spare, fed = [name for name in self._outputs if name != action], {}
        for name in states:
            alike = [each for each in spare if form(self._outputs[each]) == form(self._inputs[name])]
            named = [each for each in spare if re.sub(_IN_OR_OUT, "", each) == re.sub(_IN_OR_OUT, "", name)]
            if not (named or (alike and any(form(self._inputs[name])))):
                raise InputError(
                    f"{self._path} has the inputs {listed([*map(repr, self._inputs)])}, and no output feeds "
                    f"{name!r}. Export it with the observation as its only input, besides recurrent state."
                )
            fed[name] = (named or alike)[0]
            spare.remove(fed[name])
        return fed

    def _shaped(self, name: str, values: Array) -> Array:
        sizes = [size if isinstance(size, int) else 1 for size in self._inputs[name].shape[1:]]
        known = values.size == len(values) * np.prod(sizes)
        if known and values.ndim == 4 and len(sizes) == 3 and tuple(sizes) != values.shape[1:]:
            raise InputError(
                f"{self._path} takes images of shape {tuple(sizes)} as {name!r}, and is given "
                f"{values.shape[1:]}. Check with_images' channels_first, and the camera's size."
            )
        return (values.reshape(len(values), *sizes) if known else values).astype(
            element_type(self._inputs[name])
        )


def _zeros(tensor: Any, n: int) -> Array:
    return np.zeros([size if isinstance(size, int) else n for size in tensor.shape], element_type(tensor))
