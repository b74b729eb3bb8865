"""Predicted against real flight time, for the simulator and for offenv."""

from pathlib import Path

import numpy as np

import offenv

try:
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise SystemExit('The picture needs Matplotlib. Run: pip install ".[plot]"') from None


def draw(backtest: offenv.Backtest, path: Path) -> None:
    truth = np.array([backtest.real[name].value for name in backtest.estimates])
    ordered = list(backtest.estimates.values())
    figure = Figure(figsize=(8.4, 4.3), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    panels = (
        (left, "Simulator alone", [each.sim_value for each in ordered], "#c1542e"),
        (right, "offenv", [each.value for each in ordered], "#1f6fb2"),
    )
    right.vlines(
        truth, *np.transpose([each.interval for each in ordered]), color="#1f6fb2", alpha=0.2, lw=1.2
    )
    for axes, title, predicted, colour in panels:
        axes.axline((0, 0), slope=1, color="0.6", lw=1, zorder=0)
        axes.scatter(truth, predicted, color=colour, s=30, alpha=0.85, edgecolors="white", linewidths=0.5)
        axes.set_title(f"{title}: off by {np.abs(predicted - truth).mean():.1f} s on average")
        axes.set(xlabel="Real flight time (s), mean of a policy's flights", xlim=(-1, 21), ylim=(-1, 21))
        axes.set(xticks=range(0, 21, 5), yticks=range(0, 21, 5), aspect="equal")
        axes.spines[["top", "right"]].set_visible(False)
    left.set_ylabel("Predicted flight time (s)")
    partial = path.with_name(f".{path.stem}.partial{path.suffix or '.png'}")
    figure.savefig(partial, dpi=130)
    partial.replace(path)
