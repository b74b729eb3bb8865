"""Which columns of a table hold what."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from offenv.core.errors import InputError
from offenv.logs.names import listed, plain, quoted
from offenv.logs.time_units import UNIT_SUFFIX

Patterns = str | Sequence[str]
Selection = dict[str, list[int]]  # role -> positions in the header

_VECTORS = {
    "observation": r"(?:obs|observations?)(?:_?(\d{1,9}))?",
    "action": r"actions?(?:_?(\d{1,9}))?",
    "next_observation": r"next_(?:obs|observations?)(?:_?(\d{1,9}))?",
}
_SCALARS = {
    "episode": ("episode", "episode_id", "episode_index"),
    "reward": ("reward", "rewards"),
    "terminated": ("terminated", "terminations", "terminal", "terminals"),
    "truncated": ("truncated", "truncations", "timeout", "timeouts"),
    "time": ("time", "times", "_time", "%time"),  # PlotJuggler's `__time`, and rostopic's
    "policy": ("policy",),
    "success": (),
    "started": ("episode_start", "episode_starts", "is_first"),
}
_TIME_WITH_UNIT = rf"time(stamp)?{UNIT_SUFFIX}"
LIKE_TIME = rf"[%_]?(time(_?stamp)?|t|stamp)({UNIT_SUFFIX}|(?<=time)[mun]s)?"
LIKE_ENVIRONMENT = r"env_?(id|idx|index|no|nr|num|number)?"
LIKE_EPISODE = (
    r"(episodes?|ep|run|trial|traj|trajectory|rollout|flight)_?(id|idx|index|name|no|nr|num|number)?"
)


class ColumnMap:
    """The names, lists and globs given for each role. Other roles take their default columns."""

    def __init__(self, options: Mapping[str, Patterns | None]) -> None:
        self.given = {role: as_patterns(role, value) for role, value in options.items() if value is not None}

    def with_defaults(self, defaults: Mapping[str, Sequence[str]]) -> "ColumnMap":
        return ColumnMap({**defaults, **self.given})

    def roles_named(self, names: Sequence[str]) -> int:
        """How many of the observation and the action have a column among `names`: 2 for a header."""
        return sum(bool(self.find(role, names)) for role in ("observation", "action"))

    def fits(self, names: Sequence[str]) -> bool:
        """Whether there is an observation, an action, and a column for every name that was given."""
        return self.roles_named(names) == 2 and all(
            matches(pattern, names) or lists_holding(pattern, names) for pattern in self.patterns
        )

    @property
    def patterns(self) -> list[str]:
        return [pattern for patterns in self.given.values() for pattern in patterns]

    def find(self, role: str, names: Sequence[str]) -> list[int]:
        """The columns that a role would be read from, unchecked: a name that matches nothing is skipped."""
        if role in self.given:
            found = (matches(pattern, names) or lists_holding(pattern, names) for pattern in self.given[role])
            return [column for columns in found for column in columns]
        return list(_numbered(role, names)) if role in _VECTORS else _default_scalar(role, names)

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        """The role of each name that has one, unchecked."""
        roles = {names[at]: role for role in (*_SCALARS, *_VECTORS) for at in self.find(role, names)}
        if "next_observation" not in self.given:
            for at in _twins(self.find("observation", names), names):
                roles[names[at]] = "next_observation"
        return roles

    def select(self, names: Sequence[str]) -> Selection:
        """The columns of each role that the table has."""
        selection = {role: _expand(role, patterns, names) for role, patterns in self.given.items()}
        for role, example in (("observation", "obs"), ("action", "action")):
            if role not in selection:
                selection[role] = _default_vector(role, names)
            if not selection[role]:
                raise InputError(
                    f"no {role} columns ({example}_0, {example}_1, ...) among {listed(names) or 'none'}. "
                    f"Name them with {role}=[...]."
                )
        if "next_observation" not in selection:
            selection["next_observation"] = _default_next(selection["observation"], names)
        for role in _SCALARS:
            if role not in selection:
                selection[role] = _default_scalar(role, names)
        selection = {role: columns for role, columns in selection.items() if columns}
        _check_roles(selection, names)
        if "terminated" not in selection and not self.given.keys() & {"terminated", "truncated"}:
            _refuse_done(names)
        return selection | self._witnesses(selection, names)

    def _witnesses(self, selection: Selection, names: Sequence[str]) -> Selection:
        """Columns that nobody asked for, but that would show two episodes being read as one."""
        used = {column for columns in selection.values() for column in columns}
        spare = ["" if column in used else plain(name) for column, name in enumerate(names)]
        wanted = {"like_episode": ("episode", LIKE_EPISODE), "step": ("time", r"(time_?)?step|t")}
        witnesses = {
            witness: found[:1]
            for witness, (role, regex) in wanted.items()
            if role not in selection and role not in self.given
            if (found := like(regex, spare))
        }
        if copies := like(LIKE_ENVIRONMENT, spare):  # of a vector environment
            witnesses["environment"] = copies[:1]
        return witnesses


def like(regex: str, names: Sequence[str]) -> list[int]:
    return [column for column, name in enumerate(names) if re.fullmatch(regex, plain(name))]


def as_patterns(role: str, value: object) -> list[str]:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, Sequence) or not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError(f"{role}= takes a name, a glob or a list of them, not {value!r}.")
    return list(patterns)


def matches(pattern: str, names: Sequence[str]) -> list[int]:
    """A column of that very name wins, so that `x [m]` is not taken for a glob, nor `X` for `x`."""
    exact = [column for column, name in enumerate(names) if name == pattern]
    if exact:
        return exact
    wanted, names = plain(pattern), [plain(name) for name in names]
    if wanted in names:
        return [column for column, name in enumerate(names) if name == wanted]
    return [column for column, name in enumerate(names) if name and fnmatchcase(name, wanted)]


def lists_holding(pattern: str, names: Sequence[str]) -> list[int]:
    """The columns of which a pattern such as `q_2` or `q_[0-4]` would name a part, if they held lists."""
    whole = re.fullmatch(r"(.+)_[\d\[\]*?!-]+", plain(pattern))
    return [column for column, name in enumerate(names) if plain(name) == whole[1]] if whole else []


def _expand(role: str, patterns: Sequence[str], names: Sequence[str]) -> list[int]:
    columns: list[int] = []
    for pattern in patterns:
        found = matches(pattern, names)
        if not found:
            by_plain = {plain(name): name for name in names}
            close = get_close_matches(plain(pattern), by_plain, n=1, cutoff=0.5)
            hint = f" Did you mean {quoted(by_plain[close[0]])}?" if close else ""
            raise InputError(f"{role}={pattern!r} matches no column.{hint} The columns are {listed(names)}.")
        if len(found) > 1 and plain(names[found[0]]) == plain(pattern):
            raise InputError(f"{len(found)} columns are called {pattern!r}. Rename all but one.")
        numbers = _numbered(role, names) if role in _VECTORS else {}
        columns += sorted(found, key=numbers.__getitem__) if numbers.keys() >= set(found) else found
    return list(dict.fromkeys(columns))


def _numbered(role: str, names: Sequence[str]) -> dict[int, int]:
    """The number in each default name of a role, by column. A name with no number has -1."""
    found = (re.fullmatch(_VECTORS[role], plain(name)) for name in names)
    return {column: int(match[1] or -1) for column, match in enumerate(found) if match}


def _default_vector(role: str, names: Sequence[str]) -> list[int]:
    numbers = _numbered(role, names)
    columns = sorted(numbers, key=numbers.__getitem__)
    if sorted(numbers.values()) not in ([-1], list(range(len(columns)))):
        missing = sorted(set(range(max(numbers.values()) + 1)[: len(columns)]) - set(numbers.values()))
        raise InputError(
            f"the {role} columns {listed([names[column] for column in columns])} should count up from 0, "
            f"but {f'number {missing[0]} is missing' if missing else 'one is there twice'}. "
            f"Correct the header, or list them with {role}=[...]."
        )
    return columns


def _default_next(observation: Sequence[int], names: Sequence[str]) -> list[int]:
    return _twins(observation, names) or _default_vector("next_observation", names)


def _twins(observation: Sequence[int], names: Sequence[str]) -> list[int]:
    """The column `next_x` for each column `x`, if they are all there."""
    by_plain = {plain(name): column for column, name in enumerate(names)}
    twins = [f"next_{plain(names[column])}" for column in observation]
    return [by_plain[twin] for twin in twins] if all(twin in by_plain for twin in twins) else []


def _default_scalar(role: str, names: Sequence[str]) -> list[int]:
    found = _first_present(_SCALARS[role], names)
    return like(_TIME_WITH_UNIT, names)[:1] if role == "time" and not found else found


def _first_present(defaults: Sequence[str], names: Sequence[str]) -> list[int]:
    for default in defaults:
        if found := [column for column, name in enumerate(names) if plain(name) == default]:
            return found
    return []


def _check_roles(selection: Selection, names: Sequence[str]) -> None:
    owners: dict[int, str] = {}
    for role, columns in selection.items():
        if role in _SCALARS and len(columns) > 1:
            found = listed([names[column] for column in columns])
            raise InputError(f"{role} needs one column, but there are {found}. Keep or name just one.")
        for column in columns:
            if names.count(names[column]) > 1:
                raise InputError(f"two columns are called {quoted(names[column])}. Rename one.")
            if role in _VECTORS and owners.setdefault(column, role) != role:
                raise InputError(
                    f"column {quoted(names[column])} matches both {owners[column]} and {role}. "
                    "List the columns by name."
                )


def _refuse_done(names: Sequence[str]) -> None:
    for column in _first_present(("done", "dones"), names):
        raise InputError(
            f"column {quoted(names[column])} could mean terminated or cut off. If it marks true ends, such "
            f"as failures, pass terminated={names[column]!r}. If it marks time limits, pass "
            f"truncated={names[column]!r}."
        )
