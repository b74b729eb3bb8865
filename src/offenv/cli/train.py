"""`offenv train`: PPO on the grounded simulator, and an estimate of the policy that it gives."""

from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import offenv
from offenv.cli.outputs import check_own_kind, check_report
from offenv.cli.request import Grounded, Inputs
from offenv.cli.shared import takes
from offenv.cli.terminal import finish, show, working
from offenv.core.diagnostics import Diagnostic, verdict_of, worst_first
from offenv.core.errors import InputError, import_extra, warn
from offenv.core.metrics import MetricEstimate
from offenv.core.options import Options, check_options
from offenv.core.results import Estimate
from offenv.core.words import counted
from offenv.storage.atomic import replacing, writable_target

app = typer.Typer()

_COPIES, _MOST_STEPS = 128, 10**9


@app.command()
@takes(Inputs, Options)
def train(
    inputs: Inputs,
    trained: Annotated[
        Path | None, typer.Option("--out", "--trained", "-o", metavar="policy.zip", help="The file to write.")
    ] = None,
    steps: Annotated[int, typer.Option(help="To train for, over all the copies.")] = 500_000,
    copies: Annotated[
        int | None, typer.Option(help=f"To step at once.  [default: {_COPIES}, or a quarter of max_batch]")
    ] = None,
    penalty: Annotated[float, typer.Option(help="Reward taken off for each unit of disagreement.")] = 0.0,
    grounded: Grounded = None,
    # Not called `report`, which in a study is the page of its estimates.
    page: Annotated[
        Path | None, typer.Option("--report", metavar="out.html", help="Also write a report to this file.")
    ] = None,
) -> None:
    """Train a PPO policy on the grounded simulator, save it, and estimate its real return."""
    with working():
        from offenv.grounding.training.vector_env import check_settings

        options = check_options(inputs.options)
        check_settings(1 if copies is None else copies, None, penalty, "copies")
        if not 1 <= steps <= _MOST_STEPS:
            raise InputError(f"steps is {steps}. Give a whole number from 1 to {_MOST_STEPS:,}.")
        if options["method"] not in ("auto", "grounded"):
            raise InputError(
                f"method is {options['method']!r}, which uses no grounded simulator. Leave it out."
            )
        import_extra("stable_baselines3", "sb3", "Training")
        path = _checked_outputs(trained, page, [*inputs.paths(), *([Path(grounded)] if grounded else [])])
        sim, logs = inputs.simulator(), inputs.read_logs()
        better, horizon = _ground(sim, logs, grounded, copies or 1, options)
        record = _train(better, path, steps, copies, penalty, horizon, options)
        policy = offenv.load_policy(path, allow_pickle=True, normalization=False)
        estimate = _optimistic(offenv.evaluate(policy, sim, logs, grounded=better, **inputs.options), record)
    text = f"The policy is in {path}. To use it, give --policy {path} --allow-pickle.\n\n{estimate}"
    show(text, {**estimate.to_dict(), "training": record}, inputs.as_json)
    finish(estimate, page, [estimate])


def _checked_outputs(trained: Path | None, page: Path | None, inputs: list[Path]) -> Path:
    from offenv.grounding.training.ppo import is_trained_here

    if trained is None:
        raise InputError("There is no file to write. Give --out policy.zip, or a study's [train] trained.")
    if (path := Path(trained)).suffix.lower() != ".zip":
        raise InputError(f"{path} is to hold a Stable-Baselines3 model. Give a name that ends in .zip.")
    check_own_kind(path, inputs, "a policy from offenv train", is_trained_here)
    check_report(page, inputs)
    if page is not None and writable_target(page) == writable_target(path):
        raise InputError(f"The policy and the report are both to be {path}. Choose two files.")
    return path


def _ground(
    sim: Any, logs: Any, grounded: Path | None, copies: int, options: dict[str, Any]
) -> tuple[Any, int]:
    """Return the grounded simulator and an episode's steps. What would fail later is refused first."""
    from offenv.grounding.saved import Saved
    from offenv.grounding.training.copies import check_copies
    from offenv.grounding.training.ppo import check_actions
    from offenv.grounding.training.sb3_env import check_spaces
    from offenv.simulators.open import open_simulator
    from offenv.simulators.waiting import resting
    from offenv.study import Study

    base = (
        open_simulator(sim, options["parameters"])
        if grounded is None
        else Saved.read(grounded).open(sim, grounded)
    )
    spec = base.spec
    check_copies(copies, base.max_batch)
    check_spaces(spec.observation_space if spec.parts is None else spec.parts._tree, spec.action_space)
    check_actions(spec.action_space)

    def rest(obs: Any) -> Any:
        return resting(spec.action_space, len(obs if spec.parts is None else next(iter(obs.values()))))

    horizon = Study({None: rest}, sim, logs, options, grounded).objective.steps
    if grounded is None:
        return offenv.ground(sim, logs, seed=options["seed"], parameters=options["parameters"]), horizon
    better = offenv.GroundedSimulator.load(grounded, sim)
    for each in better.diagnostics:
        if each.severity != "note":
            warn(f"{each.message} Until then, do not rely on this grounded simulator.")
    return better, horizon


def _train(
    better: Any,
    path: Path,
    steps: int,
    copies: int | None,
    penalty: float,
    horizon: int,
    options: dict[str, Any],
) -> dict[str, Any]:
    from offenv.grounding.training.ppo import train_ppo
    from offenv.grounding.training.relay import MOST_SPARES

    copies = copies or min(_COPIES, max(better.max_batch // (1 + MOST_SPARES), 1))
    env = better.as_sb3_env(copies, horizon, penalty)
    try:
        model = train_ppo(env, steps, options["gamma"], horizon, options["seed"])
    finally:
        env.close()  # the estimate needs the simulator, which may have only one State alive
    with replacing(path) as file:
        model.save(cast(BufferedIOBase, file))
    return {"path": str(path), "steps": model.num_timesteps, "copies": copies, "penalty": penalty}


def _optimistic(estimate: Estimate, record: dict[str, Any]) -> Estimate:
    penalised = f", with a penalty of {record['penalty']:g} on disagreement" if record["penalty"] else ""
    warning = Diagnostic(
        "trained-on-model",
        f"This estimate is optimistic. The policy was trained on the model that made it (PPO, "
        f"{counted(record['steps'], 'step')}{penalised}), and so has learnt to use that model's faults. The "
        "interval does not allow for this. Try the policy on the real system with care, and evaluate it "
        "again with those episodes in the logs.",
    )
    found = worst_first([warning, *estimate.diagnostics])
    reasons = tuple(each.message for each in found if each is warning or each.message in estimate.reasons)
    conditions = tuple(replace(each, metrics=_at_best_weak(each.metrics)) for each in estimate.conditions)
    estimate = replace(estimate, metrics=_at_best_weak(estimate.metrics), conditions=conditions)
    return replace(estimate, diagnostics=found, reasons=reasons, verdict=verdict_of(found))


def _at_best_weak(metrics: dict[str, MetricEstimate]) -> dict[str, MetricEstimate]:
    return {
        name: replace(each, verdict="weak") if each.verdict == "supported" else each
        for name, each in metrics.items()
    }
