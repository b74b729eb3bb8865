"""A guess at the mapping of a table's columns, from their names and their rates."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from offenv.logs.columns import LIKE_ENVIRONMENT, LIKE_EPISODE, LIKE_TIME
from offenv.logs.names import plain
from offenv.logs.time_units import PER_SECOND

# Tried in this order, on the whole of a column's name.
_LIKE = {
    "time": LIKE_TIME,
    "episode": LIKE_EPISODE,
    "reward": r"(next\.)?rew(ards?)?",
    "terminated": r"termina(ted|ls?|tions?)|crash(ed)?|f[ae]ll(en)?",
    "truncated": r"truncat(ed|ions?)|timeouts?",
    "success": r"(is_|next\.)?success(ful)?",
    "policy": r"policy|controller",
    "unused": rf"next[_.].*|.*(index|seq|step|effort\d*|timestamp.*)|.*header.*|dones?|recorded|"
    rf"(infos?|metadata)/.*|{LIKE_ENVIRONMENT}",
}
# Kinds of column that may be the action. Those of the kinds that are not chosen count as observed.
_ACTION_LIKE = {
    "named": r".*action.*",
    "target": r"(.*[_/.])?(target|desired|des)([_/.\d].*)?",
    "drive": r".*(ctrl|control|thrust|pwm|setpoint|_req|(motor|joint|torque|tau)s?_(cmd|command)).*|u_?\d*",
    "command": r".*(cmd|command).*",  # often a joystick's, which the policy observes
    "torque": r".*(torque|tau).*",  # often measured
}
VECTORS = ("observation", "action")
_CONTROL_STEPS = (1e-3, 1.0)  # seconds


def role_of(name: str) -> str | None:
    """The role that a column's name suggests, unless it is a part of the observation or the action."""
    return next((role for role, like in _LIKE.items() if re.fullmatch(like, plain(name))), None)


def guess_columns(available: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Any column that holds numbers and has no other role is taken for a part of the observation."""
    guess: dict[str, list[str]] = {}
    numeric = []
    for each in available:
        if (role := role_of(each["name"])) is None and each["numbers"]:
            numeric.append(each["name"])
        elif role not in (None, "unused"):
            guess.setdefault(role, [each["name"]])
    action = _likeliest_action(numeric)
    vectors = {"observation": [name for name in numeric if name not in action], "action": action}
    return {role: names for role, names in vectors.items() if names} | guess


def _likeliest_action(names: Sequence[str]) -> list[str]:
    kinds: dict[str, list[str]] = {kind: [] for kind in _ACTION_LIKE}
    for name in names:
        if kind := next((k for k, like in _ACTION_LIKE.items() if re.fullmatch(like, plain(name))), None):
            kinds[kind].append(name)
    if len(kinds["drive"]) >= len(kinds["target"]):  # then the target is more likely a goal
        kinds["target"] = []
    return next(filter(None, kinds.values()), [])


def guess_time_unit(rate: float) -> str | None:
    """The unit in which rows that seem to come at `rate` Hz would be a control step apart."""
    if rate > 0.6:  # seconds, or a count of steps
        return None
    units = (unit for unit in ("ms", "us", "ns") if _CONTROL_STEPS[0] <= 1 / rate / PER_SECOND[unit])
    return next((unit for unit in units if 1 / rate / PER_SECOND[unit] <= _CONTROL_STEPS[1]), None)
