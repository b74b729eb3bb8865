"""Finds the robot in a model: its links and joints, where it carries a load, and what it can touch."""

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.mujoco.actuators import actuators_of
from offenv.simulators.mujoco.library import FREE, HINGE, SLIDE, Data, Model, mujoco


class Robot:
    """The kinematic trees that actuators move, or every tree if there are no actuators.

    Attributes:
        start: The model at its first keyframe, or at `qpos0`.
        links: The bodies that move and have mass.
        joints: The hinges and slides, but for those that stand for a planar floating base.
        carrier: The floating base, or else the last link. None if nothing moves.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.actuators, self.start = model, actuators_of(model), _at_start(model)
        driven = self.start.moment_colind[: self.start.moment_rownnz.sum()]
        trees = np.unique(model.dof_treeid[driven] if len(driven) else model.dof_treeid)
        self.bodies = np.flatnonzero(np.isin(model.body_treeid, trees))
        self.links = self.bodies[model.body_mass[self.bodies] > 0]
        roots = model.dof_bodyid[model.tree_dofadr[trees]].tolist()
        bases = [root for root in roots if _floats(model, root, driven)]
        moved = np.setdiff1d(self.bodies, bases)
        self.joints = np.flatnonzero(
            np.isin(model.jnt_type, (HINGE, SLIDE)) & np.isin(model.jnt_bodyid, moved)
        )
        self.carrier = None
        if bases or roots:
            root = max(bases or roots, key=lambda body: model.body_subtreemass[body])
            body = root if bases else _last_link(model, root)
            welded = np.flatnonzero(model.body_weldid == model.body_weldid[body])
            self.carrier = int(welded[model.body_mass[welded].argmax()])

    def joint_name(self, joint: int) -> str:
        return self.model.joint(joint).name or f"joint_{joint}"


def possible_contacts(model: Model, bodies: Array) -> Array:
    """Pairs of geoms, `(pairs, 2)`: one of those bodies', and one of anything else that it can touch."""
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT):
        return np.empty((0, 2), int)
    own = np.flatnonzero(np.isin(model.geom_bodyid, bodies))
    others = np.flatnonzero(~np.isin(model.body_rootid[model.geom_bodyid], model.body_rootid[bodies]))
    kind, affinity = model.geom_contype, model.geom_conaffinity
    first, second = np.nonzero(kind[own, None] & affinity[others] | affinity[own, None] & kind[others])
    listed = np.column_stack([model.pair_geom1, model.pair_geom2])
    listed = np.vstack([listed, listed[:, ::-1]])
    listed = listed[np.isin(listed[:, 0], own) & np.isin(listed[:, 1], others)]
    return np.vstack([listed, np.column_stack([own[first], others[second]])])


def _at_start(model: Model) -> Data:
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_fwdPosition(model, data)
    return data


def _floats(model: Model, root: int, driven: Array) -> bool:
    """It has a free joint, or three or more undriven ones, as a planar walker does."""
    if model.jnt_type[model.body_jntadr[root]] == FREE:
        return True
    return model.body_dofnum[root] >= 3 and root not in model.dof_bodyid[driven]


def _last_link(model: Model, root: int) -> int:
    """The body behind the most joints; or, as with a gripper's fingers, the last that several such share."""
    chains = {root: [root]}
    for body in range(root + 1, model.nbody):
        if (parent := int(model.body_parentid[body])) in chains:
            chains[body] = [*chains[parent], body] if model.body_jntnum[body] else chains[parent]
    longest = max(map(len, chains.values()))
    return max(set.intersection(*(set(chain) for chain in chains.values() if len(chain) == longest)))
