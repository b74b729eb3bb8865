"""What `plan` and `update` start from: a comparison, or earlier trials, live or saved."""

import json
import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.comparison import Comparison
from offenv.core.errors import InputError, one_line
from offenv.core.standings import Batch
from offenv.core.trials import Plan, Trials
from offenv.decisions.outcomes import LARGEST_RETURN
from offenv.decisions.prior import half_widths
from offenv.decisions.standings import GivenRange

Source = Comparison | Trials | Plan | str | PathLike[str]
_Opened = tuple[Comparison, tuple[Batch, ...], GivenRange]

_MOST_POLICIES = 200
_LARGEST_FILE = 200 * 2**20
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, ArithmeticError, RecursionError)
_ADVICE = "Pass what compare or update returned, or the file from offenv compare ... --json > comparison.json"


def open_source(source: Any) -> _Opened:
    """Return the comparison, the outcomes so far, and the range of returns that was given."""
    if isinstance(source, Comparison | Trials | Plan):
        return _parts(source)
    if not isinstance(source, str | PathLike):
        raise InputError(f"The comparison is of type {type(source).__name__}. {_ADVICE}")
    try:
        return _parts(_read(Path(source)))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except _MALFORMED as error:
        problem = f"{type(error).__name__}: {one_line(error)}"
        raise InputError(f"{source} is not a whole comparison, or trials ({problem}). {_ADVICE}") from None


def _read(path: Path) -> Comparison | Trials:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"it is over {_LARGEST_FILE >> 20} MB, which no comparison is. {_ADVICE}")
    if not (content := path.read_bytes()).strip():
        raise InputError(
            "it is empty. A shell empties the file after > before the command reads it, so write to another. "
            "Start again from the comparison, with all the outcomes."
        )
    stored = json.loads(content)
    if "trials" in stored:
        return Trials.from_dict(stored)
    if "pairing" not in stored:
        raise InputError(f"it is neither a comparison nor trials. {_ADVICE}")
    return Comparison.from_dict(stored)


def _parts(source: Comparison | Trials | Plan) -> _Opened:
    if isinstance(source, Comparison):
        return _checked(source), (), (None, None)
    trials = source.trials if isinstance(source, Plan) else source
    for policy, value, terminated in (each for batch in trials.batches for each in batch.outcomes):
        if policy not in trials or not abs(value) < LARGEST_RETURN or terminated not in (None, True, False):
            raise InputError(f"an earlier outcome of {policy!r} is damaged. Start again from the comparison.")
    return _checked(trials.comparison), trials.batches, trials.return_range


def _checked(comparison: Comparison) -> Comparison:
    if not 1 <= len(comparison) <= _MOST_POLICIES:
        raise InputError(
            f"The comparison has {len(comparison):,} policies, and trials take from 1 to {_MOST_POLICIES}. "
            "Compare the most promising ones."
        )
    for name, each in comparison.items():
        low, high = each.interval
        numbers = [each.value, low, high, each.sim_value, each.logs_value, *each.own_returns]
        numbers += [*(each.quantiles or {}).values()]
        usable = all(math.isfinite(x) and abs(x) < LARGEST_RETURN for x in numbers)
        if not (usable and 0 < each.confidence < 1 and 0 <= (each.termination_probability or 0) <= 1):
            raise InputError(
                f"The estimate for {name!r} has an impossible number. Compare the policies again."
            )
    if not np.isfinite(half_widths(comparison)).all():
        raise InputError("The interval of a difference has an impossible number. Compare the policies again.")
    # The evidence is most of a comparison's size, and only its own report needs it.
    slim = {name: replace(each, evidence=None) for name, each in comparison.items()}
    return Comparison(slim, comparison._ranking)
