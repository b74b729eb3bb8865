"""Writes the fitted model as MJCF, under a comment that says what the file cannot hold."""

import re
import textwrap
from os import PathLike
from pathlib import Path

from offenv.core.errors import InputError
from offenv.core.words import listed
from offenv.grounding.box.model import BoxModel
from offenv.grounding.fit import Model
from offenv.grounding.fitted import fitted_values, other_corrections
from offenv.simulators.checked import CheckedSimulator
from offenv.storage.atomic import replacing, writable_target

_HEADING = "<!-- Fitted to logs by offenv."


def export_model(base: CheckedSimulator, model: Model, path: str | PathLike[str]) -> tuple[str, ...]:
    """Write the file, and return a sentence for each thing that it lacks."""
    require_model_file(base)
    assert base.export_model is not None and isinstance(model, BoxModel)
    target = writable_target(path)
    # The simulator guards its own model's files. Any other input, such as the logs, is no XML file.
    if (
        target.exists()
        and target.stat().st_size
        and target.suffix.lower() != ".xml"
        and not is_export(target)
    ):
        raise InputError(
            f"{path} exists and is not a model, so writing it might replace an input. Choose another file, "
            "or delete that one first."
        )
    lacks = base.export_model(fitted_values(model), path)
    if others := other_corrections(model):
        lacks.append(
            f"The model file does not hold the other corrections: {listed(others)}. Only the grounded "
            "simulator applies them."
        )
    lines = [line for each in lacks for line in textwrap.wrap(each, 100, break_on_hyphens=False)]
    comment = "".join(f"\n     {re.sub('-(?=-)', '- ', line)}" for line in lines)  # XML forbids "--" here
    written = target.read_bytes()
    with replacing(path) as file:
        file.write(f"{_HEADING}{comment} -->\n".encode() + written)
    return tuple(lacks)


def require_model_file(base: CheckedSimulator) -> None:
    if base.export_model is None:
        raise InputError(
            "This simulator has no MuJoCo model file to export. Copy the fitted parameters into its code, "
            "or run the grounded simulator itself."
        )


def is_export(path: Path) -> bool:
    """Whether `export_model` wrote this file."""
    try:
        with path.open("rb") as file:
            return file.read(len(_HEADING)) == _HEADING.encode()
    except OSError:
        return False
