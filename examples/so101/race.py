"""Fit the same motions as run.py with `mujoco.sysid`, in several set-ups, and score each in the same way.

python examples/so101/race.py FOLDER so101_new_calib.xml [--split 0] [--seconds 120] [--setups shared ...]
"""

import time

import arm
from baseline import Setup, Toolbox

import offenv
from offenv.bench.summary import markdown

BY_JOINT = ("position_gain", "joint_damping", "dry_friction")
MINOR = ("com_shift_x", "com_shift_y", "com_shift_z", "link_mass", "velocity_gain", "torque_limit")
SETUPS = {
    "from-nominal": Setup(draws=0),
    "shared": Setup(),
    "by-joint": Setup(by_joint=BY_JOINT),
    "by-joint-scipy": Setup("scipy_parallel_fd", by_joint=BY_JOINT),
    "few-by-joint": Setup(by_joint=BY_JOINT, fixed=MINOR),
}


def main() -> None:
    parser = arm.command_line("Fit an SO-101's model with mujoco.sysid, and test it on the other motions.")
    parser.add_argument("--seconds", type=float, default=120, help="of one core, for each set-up")
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS))
    arguments = parser.parse_args()
    if not arguments.seconds > 0:
        parser.error("--seconds must be above zero")
    try:
        toolbox = Toolbox(arguments.model)
        fit, test = arm.split(arm.load(arguments.folder), arguments.split)
    except offenv.InputError as error:
        parser.error(str(error))
    rows, errors = [], {}
    for name in arguments.setups:
        began = time.process_time()
        values = toolbox.fit(fit, SETUPS[name], arguments.seconds)
        cost = {"core-seconds": round(time.process_time() - began)}
        fitted, tested = (arm.score_replays(toolbox.replay(values, each), each) for each in (fit, test))
        print(f"{name}: {fitted.joint_error:.4f} rad RMS on the fitted motions", flush=True)
        rows.append(arm.row(f"mujoco.sysid, {name}", tested) | cost)
        errors[name] = tested.joint_error
    print(f"\nOn {len(test)} other motions\n\n{markdown(rows)}\n")
    print(f"The best on those is {min(errors, key=errors.__getitem__)}")


if __name__ == "__main__":
    main()
