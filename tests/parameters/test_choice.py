"""The option `parameters`, and how a saved grounding keeps it."""

import pytest
from grounding.stored_groundings import CASES, FOLDER
from parameters.machines import HORIZON, Pendulum, Rigid, hold, logs_of, mean_return, push, windy

import offenv
from offenv.bench.machines import Ledge, Walker
from offenv.bench.task import Task

HEAVY, WINDY = logs_of(Pendulum(gravity=13.0)), logs_of(Pendulum(wind=1.5))
WIND = {"wind": (0, -3, 3)}


def quickly(sim, logs=HEAVY, **options):
    return offenv.evaluate(hold, sim, logs, horizon=HORIZON, quick=True, **options)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "windy.npz"
    (better := offenv.ground(windy, WINDY, parameters=WIND)).save(path)
    return better, path


@pytest.mark.parametrize(
    ("chosen", "names"),
    [
        (None, ["gravity", "torque", "inertia", "damping", "damping/forward", "damping/back"]),
        ({}, []),
        (["gravity"], ["gravity"]),
        ({"gravity": None, "damping": None}, ["gravity", "damping", "damping/forward", "damping/back"]),
    ],
)
def test_only_what_is_chosen_is_fitted(chosen, names):
    found = quickly(Pendulum(), parameters=chosen).parameters
    assert list(found) == names
    assert not names or found["gravity"].value == pytest.approx(13, rel=0.01)


def test_a_given_range_bounds_the_fit():
    found = quickly(Pendulum(), parameters={"gravity": (10.5, 9, 12)}).parameters["gravity"]
    assert (found.nominal, found.unit) == (10.5, "1/s^2") and 11.5 < found.value <= 12


def test_a_backtest_fits_each_fold():
    policies = {"hold": hold, "push": push}
    logs = Task(None, Pendulum(wind=1.5), None, policies, HORIZON).logs(12, 0)
    result = offenv.backtest(policies, windy, logs, horizon=HORIZON, quick=True, parameters=WIND)
    assert [each.parameters["wind"].value for each in result.estimates.values()] == pytest.approx(
        [1.5] * 2, 0.01
    )


class Unsynced(Pendulum):
    sync = None


@pytest.mark.parametrize(
    ("sim", "options", "message"),
    [
        (Pendulum(), {"method": "simulator"}, "'simulator' fits no parameters"),
        (Pendulum(), {"method": "beta-dice"}, "'beta-dice' fits no parameters"),
        (Unsynced(), {}, "Fitting `parameters` needs a simulator that can be set"),
        (offenv.RecordedSimulator(WINDY), {}, "no parameters to fit"),
        (Rigid(), {}, "no free parameter 'gravity'"),
        (Pendulum(), {"parameters": ["gravty"]}, "Did you mean 'gravity'"),
        (Pendulum(), {"parameters": "gravity"}, "Give a list of names"),
        (Pendulum(), {"parameters": {"gravity": (4, 10, 25)}}, "in that order"),
    ],
)
def test_a_choice_that_cannot_be_fitted_is_refused(sim, options, message):
    with pytest.raises(offenv.InputError, match=message):
        quickly(sim, **{"parameters": ["gravity"]} | options)


def test_a_choice_for_discrete_observations_is_refused():
    logs = Task(None, Ledge(0.1), None, {"walker": Walker(2, 0.4)}, 10).logs(3, 0)
    chosen = {"slip": (0.05, 0, 0.5)}
    with pytest.raises(offenv.InputError, match="Discrete"):
        offenv.ground(lambda slip: Ledge(slip), logs, parameters=chosen)
    with pytest.raises(offenv.InputError, match="Discrete"):
        offenv.evaluate(Walker(2, 0.1), lambda slip: Ledge(slip), logs, horizon=10, parameters=chosen)


def test_a_loaded_grounding_has_its_parameters(saved):
    better, path = saved
    loaded = offenv.GroundedSimulator.load(path, windy)
    assert (loaded.parameters, loaded.evidence) == (better.parameters, better.evidence)
    assert mean_return(loaded, hold) == pytest.approx(mean_return(Pendulum(wind=1.5), hold), rel=0.01)


@pytest.mark.parametrize("chosen", [None, {"wind": offenv.Parameter(0.0, -3.0, 3.0)}])
def test_a_reused_grounding_has_its_parameters(saved, chosen):
    for grounded in saved:
        estimate = quickly(windy, WINDY, grounded=grounded, parameters=chosen)
        assert estimate.parameters == saved[0].parameters
        assert estimate.value == pytest.approx(mean_return(Pendulum(wind=1.5), hold), rel=0.03)


@pytest.mark.parametrize("chosen", [{}, ["gravity"], {"wind": (0, -1, 1)}])
def test_another_choice_than_the_groundings_is_refused(saved, chosen):
    with pytest.raises(offenv.InputError, match=r"grounded with wind = \(0, -3, 3\), but `parameters` asks"):
        quickly(windy, WINDY, grounded=saved[1], parameters=chosen)


def test_a_simulator_that_lacks_the_fitted_parameters_is_refused(saved, tmp_path):
    offenv.ground(Pendulum(), HEAVY).save(declared := tmp_path / "heavy.npz")
    for path, logs, message in [
        (saved[1], WINDY, "no free parameter 'wind'"),
        (declared, HEAVY, "'gravity'"),
    ]:
        message = f"(?s){path.name}.*{message}"
        with pytest.raises(offenv.InputError, match=message):
            offenv.GroundedSimulator.load(path, Rigid())
        with pytest.raises(offenv.InputError, match=message):
            quickly(Rigid(), logs, grounded=path)


def test_a_grounding_of_an_older_format_has_no_parameters():
    loaded = offenv.GroundedSimulator.load(FOLDER / "v2-network.npz", CASES["v2-network"][0].simulator)
    assert loaded.parameters == loaded.randomization() == {} and str(loaded) == repr(loaded)
