"""The files that `offenv ground` hands back besides the grounding: a model, ranges and a page."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import offenv
from offenv.cli.outputs import check_grounding, check_own_kind, check_report
from offenv.core import text
from offenv.core.errors import InputError
from offenv.grounding.export import is_export, require_model_file
from offenv.grounding.simulator import GroundedSimulator
from offenv.simulators.open import open_simulator
from offenv.storage.atomic import replacing, writable_target


@dataclass(frozen=True)
class Handover:
    """The fields are named as the flags are, and None is a file that is not wanted."""

    out: Path | None
    export: Path | None
    randomization: Path | None
    report: Path | None

    def check_paths(self, inputs: list[Path]) -> None:
        """Refuse a file that may be an input, or that two flags name."""
        if not (wanted := {flag: path for flag, path in vars(self).items() if path is not None}):
            raise InputError("There is nowhere to save it. Give --out, or a --study that has grounded.")
        if self.out:
            check_grounding(self.out, inputs)
        if self.export:
            check_own_kind(self.export, inputs, "a model that offenv exported", is_export)
        if self.randomization:
            check_own_kind(self.randomization, inputs, "a file of ranges", _holds_ranges)
        check_report(self.report, inputs)
        flags: dict[Path, str] = {}
        for flag, path in wanted.items():
            if (other := flags.setdefault(writable_target(path), flag)) != flag:
                raise InputError(f"--{other} and --{flag} are both {path}. Give each its own file.")

    def check_simulator(self, sim: Any, chosen: Any) -> None:
        """Refuse to fit a simulator that could not give what is asked for."""
        if not (self.export or self.randomization):
            return
        base = open_simulator(sim, chosen)
        if self.export:
            require_model_file(base)
        if self.randomization and not base.free_parameters:
            raise InputError(
                "--randomization needs free parameters, and there are none. Give the simulator "
                "`free_parameters`, or name some with --parameters."
            )

    def write(self, better: GroundedSimulator) -> tuple[list[str], dict[str, Any]]:
        """Write all but the grounding. Return lines that say so, and what `--json` adds."""
        lines, record = [], {}
        if self.export:
            lacks = better.export(self.export)
            lines += [f"The fitted model is in {self.export}", *text.bullets(lacks)]
            record["export"] = {"path": str(self.export), "lacks": lacks}
        if self.randomization:
            ranges = better.randomization()
            rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(ends)}" for name, ends in ranges.items())
            with replacing(self.randomization) as file:
                file.write(f"{{\n{rows}\n}}\n".encode())
            lines.append(f"The ranges for training are in {self.randomization}")
            record["randomization"] = {"path": str(self.randomization), "ranges": ranges}
        if self.report:
            offenv.write_report(better, self.report)
            lines.append(f"The report is in {self.report}")
        return lines, record


def _holds_ranges(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
        return all(isinstance(low + high, float) for low, high in content.values())
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return False
