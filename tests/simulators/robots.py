"""Small MuJoCo models, and plain `mj_step` loops to compare the simulator with."""

import mujoco
import numpy as np

import offenv

ARM = """<mujoco><option timestep="0.005"/>
<default><joint axis="0 1 0" damping="0.2" armature="0.01"/><geom type="capsule" size="0.02"/></default>
<worldbody><body name="upper" pos="0 0 1"><joint name="shoulder"/><geom fromto="0 0 0 0.3 0 0" mass="1"/>
  <body name="fore" pos="0.3 0 0"><joint name="elbow" frictionloss="0.05"/>
    <geom fromto="0 0 0 0.2 0 0" mass="0.5"/><site name="tip" pos="0.2 0 0"/></body></body></worldbody>
<actuator><position name="servo" joint="shoulder" kp="20" kv="0.5" forcerange="-6 6" ctrlrange="-2 2"/>
  <motor name="motor" joint="elbow" gear="2" ctrlrange="-1 1"/></actuator>
<sensor><framepos name="tip" objtype="site" objname="tip"/><jointpos name="angle" joint="elbow"/></sensor>
<keyframe><key name="home" qpos="0.3 0.5"/></keyframe></mujoco>"""

_CORNERS = {"a": "0.15 0.1", "b": "0.15 -0.1", "c": "-0.15 0.1", "d": "-0.15 -0.1"}
_LEGS = "".join(
    f"""<body name="{name}" pos="{at} 0"><joint name="{name}" axis="0 1 0" damping="0.1" armature="0.01"/>
    <geom name="{name}" size="0.02" pos="0 0 -0.2" mass="0.2" friction="2"/></body>"""
    for name, at in _CORNERS.items()
)
WALKER = f"""<mujoco><option timestep="0.004"/><worldbody>
<geom name="floor" type="plane" size="0 0 1" friction="0.6" priority="1"/>
<body name="trunk" pos="0 0 0.22"><freejoint/><geom type="box" size="0.15 0.1 0.03" mass="3"/>
  <geom size="0.04" pos="0.17 0 0" mass="0.3"/><site name="imu" pos="0.05 -0.04 0.02" euler="10 20 70"/>
  {_LEGS}</body></worldbody>
<actuator>{"".join(f'<position joint="{name}" kp="15" ctrlrange="-1 1"/>' for name in _CORNERS)}</actuator>
<sensor><gyro name="gyro" site="imu"/><velocimeter name="speed" site="imu"/>
  <accelerometer name="accel" site="imu"/><gyro name="slow_gyro" site="imu" cutoff="0.2"/>
  <framepos name="place" objtype="site" objname="imu"/><framequat name="turn" objtype="site" objname="imu"/>
  <framezaxis name="up" objtype="site" objname="imu"/><framexaxis name="ahead" objtype="site" objname="imu"/>
  <framelinvel name="linear" objtype="site" objname="imu"/>
  <frameangvel name="angular" objtype="xbody" objname="trunk"/>
  <framepos name="foot" objtype="geom" objname="a" reftype="site" refname="imu"/></sensor></mujoco>"""


def no_reward(obs, action, next_obs):
    return np.zeros(len(obs))


def simulator(folder, xml, **options):
    (path := folder / "model.xml").write_text(xml)
    return offenv.MujocoSimulator(path, **{"reward": no_reward, "substeps": 4} | options)


def actions_for(sim, steps=12, copies=1, seed=0):
    return np.random.default_rng(seed).uniform(-0.8, 0.8, (steps, copies, *sim.action_space.shape))


def played(sim, actions, parameters=None):
    """The observations after each step, `(steps, copies, columns)`."""
    rng, seen = np.random.default_rng(0), []
    state, _ = sim.reset(actions.shape[1], rng, parameters)
    for action in actions:
        state, observation, *_ = sim.step(state, action, rng)
        seen.append(observation)
    return np.array(seen)


def coordinates(data):
    return np.concatenate([data.qpos, data.qvel])


def stepped(model, controls, substeps=4, observe=coordinates, before=None):
    """One copy in a plain loop. `before(model, data)` runs after `ctrl` is set, at each substep."""
    model = mujoco.MjModel.from_xml_string(model) if isinstance(model, str) else model
    data, seen = mujoco.MjData(model), []
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    for ctrl in controls:
        for _ in range(substeps):
            data.ctrl = ctrl
            if before is not None:
                before(model, data)
            mujoco.mj_step(model, data)
        if observe is not coordinates:
            mujoco.mj_forward(model, data)
        seen.append(observe(data))
    return np.array(seen)
