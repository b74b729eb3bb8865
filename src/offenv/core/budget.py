"""How much simulation each part of an evaluation may spend."""

from dataclasses import dataclass, replace

from offenv.core.protocols import BatchedSimulator

_QUICK_PRICE = 10  # a quick look pays this many times the cost of each simulator step


@dataclass(frozen=True)
class Budget:
    """Allowances in nominal microseconds, which a simulator's `step_cost` turns into numbers of steps.

    The clock is never read, so that one seed gives one result. The sizes trade time for noise, and
    `offenv bench speed` measures what they add up to.
    """

    quick: bool = False  # a first look: a tenth of the steps, no networks, and no doubly robust correction
    max_rollouts: int | None = None  # episodes, in any one run of a policy
    min_rollouts: int | None = None  # episodes behind a value, whatever the allowance
    rollouts: float = 10e6  # each policy in the uncorrected simulator
    rough_rollouts: float = 2.5e6  # in it too, when that only shows how large the correction is
    corrected_rollouts: float = 10e6  # and in the corrected one
    precision: float = 0.0015  # those stop sooner, at a standard error of this share of the return's scale
    rivals: float = 3e6  # and in each model that the interval compares
    closed_loop: float = 1e6  # each logged policy that is checked
    extra_starts: float = 1e6  # resets for the control variate, and for the DICE methods' start term
    start_check: float = 1e6  # the policy again, from the logs' starts
    setup_check: float = 3e6  # each round of the search for set-up mistakes
    identification: float = 80e6  # fitting the simulator's free parameters
    actuator_candidate: float = 1e5  # replaying the logs under one actuator and observer
    repeated_predictions: float = 4e6  # replaying them several times in a random simulator
    validation: float = 1e6  # replaying them over many steps, with and without a stage
    random_actions: float = 1e6  # finding where the simulator terminates
    transition_table: float = 5e6  # sampling a discrete simulator
    contributions: float = 2e6  # each policy again, to see what each fitted parameter does to its return
    sensitivity: float = 4e6  # each policy again, at the ends of each parameter's interval
    tuning: float = 1e5  # each setting that a search tries, in each model
    multi_step_error: float = 1e6
    critic_rollouts: float = 3e6  # these two are `beta-dice`'s
    exploration: float = 2e6

    @classmethod
    def of(cls, quick: bool, max_rollouts: int | None = None, min_rollouts: int | None = None) -> "Budget":
        """Return the default budget, or that of a quick look."""
        budget = cls(quick, max_rollouts, min_rollouts)
        if quick:  # rollout noise is most of a quick look's error, so those rollouts are cut less
            return replace(budget, corrected_rollouts=30e6, identification=150e6, precision=0.005)
        return budget

    def step_cost(self, sim: BatchedSimulator, policy_cost: float = 0.0) -> float:
        """Return what one step of one copy takes from an allowance."""
        return (sim.step_cost + policy_cost) * (_QUICK_PRICE if self.quick else 1) + sim.correction_cost

    def reset_cost(self, sim: BatchedSimulator) -> float:
        """Return what one reset of one copy takes from an allowance."""
        return sim.reset_cost * (_QUICK_PRICE if self.quick else 1)


FULL = Budget()
