"""Writes a model file with fitted values in place of the nominal ones."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.words import listed
from offenv.simulators.mujoco.library import Model, Spec, mujoco
from offenv.simulators.mujoco.model_file import ModelFile, asset_path
from offenv.simulators.mujoco.physics import Physics
from offenv.simulators.mujoco.quantities import ENCODER_OFFSET, LATENCY, LOAD_FRICTION
from offenv.storage.atomic import replacing

# Each field that parameters move, and the list and attribute of an `MjSpec` that it is compiled from.
_SOURCES = {
    "geom_friction": ("geoms", "friction"),
    "pair_friction": ("pairs", "friction"),
    "jnt_actfrcrange": ("joints", "actfrcrange"),
    "dof_armature": ("joints", "armature"),
    "dof_frictionloss": ("joints", "frictionloss"),
    "dof_solimp": ("joints", "solimp_friction"),
    "actuator_gainprm": ("actuators", "gainprm"),
    "actuator_biasprm": ("actuators", "biasprm"),
    "actuator_forcelimited": ("actuators", "forcelimited"),
}
_INERTIAL = {"mass": "body_mass", "inertia": "body_inertia", "ipos": "body_ipos", "iquat": "body_iquat"}


def export(file: ModelFile, physics: Physics, values: Mapping[str, float], path: Path) -> list[str]:
    """Returns a sentence for each thing that the written model lacks."""
    spec, loaded = file.load(quietly=True)
    if any(getattr(loaded, size) != getattr(physics.model, size) for size in ("nbody", "nv", "ngeom", "nu")):
        raise InputError(f"{file.path} has changed since the simulator was made. Make the simulator again.")
    if path.resolve() in {each.resolve() for each in (*_model_files(file.path), *_pin_assets(spec))}:
        raise InputError(f"Writing {path} would replace a part of the source model. Choose another file.")
    fitted = copy.copy(physics.model)
    for name, rows in physics.fields.varied(1, {name: np.array([x]) for name, x in values.items()})[
        0
    ].items():
        if name not in (LATENCY, LOAD_FRICTION, ENCODER_OFFSET):
            getattr(fitted, name)[:] = rows[0]
    _write_into(spec, loaded, fitted)
    spec.compiler.savecompiled = False  # compiled values would be rounded to six figures
    with replacing(path) as output:
        output.write(spec.to_xml().encode())
    return [*_left_out(values, physics), *_not_from_parameters(spec.compile(), fitted)]


def _write_into(spec: Spec, loaded: Model, fitted: Model) -> None:
    for field, (elements, attribute) in _SOURCES.items():
        for element in getattr(spec, elements):
            at = loaded.jnt_dofadr[element.id] if field.startswith("dof_") else element.id
            if np.any((value := getattr(fitted, field)[at]) != getattr(loaded, field)[at]):
                setattr(element, attribute, value.tolist())
    for joint in spec.joints:
        joint.damping[0] = fitted.dof_damping[loaded.jnt_dofadr[joint.id]]
    for actuator in spec.actuators:
        # A damping ratio would be worked out anew from the fitted masses.
        actuator.biasprm[2] = fitted.actuator_biasprm[actuator.id, 2]
        if fitted.actuator_forcelimited[actuator.id]:
            actuator.forcerange = fitted.actuator_forcerange[actuator.id]
    if all(np.array_equal(getattr(fitted, field), getattr(loaded, field)) for field in _INERTIAL.values()):
        return
    spec.compiler.settotalmass = -1
    for body in spec.bodies[1:]:
        body.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
        body.explicitinertial, body.ialt.type = True, mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.fullinertia = np.full(6, np.nan)
        for attribute, field in _INERTIAL.items():
            setattr(body, attribute, getattr(fitted, field)[body.id])


def _pin_assets(spec: Spec) -> list[Path]:
    """Gives each asset its absolute path, so that the model loads from any folder."""
    assets = [*spec.meshes, *spec.hfields, *spec.skins, *spec.textures]
    files = []

    def pinned(asset: object, file: str) -> str:
        if not file:
            return file
        files.append(asset_path(spec, asset, file).resolve())
        return str(files[-1])

    for asset in assets:
        asset.file = pinned(asset, asset.file)
    for texture in spec.textures:
        texture.cubefiles = [pinned(texture, file) for file in texture.cubefiles]
    spec.meshdir, spec.texturedir, spec.strippath = "", "", False
    return files


def _model_files(main: Path) -> set[Path]:
    """The file and those that it includes or attaches, whose paths start from it or from the includer."""
    found, waiting = set(), [main]
    while waiting:
        if (file := waiting.pop().resolve()) in found or not file.is_file():
            continue
        found.add(file)
        try:
            elements = [each for each in ElementTree.parse(file).iter() if each.tag in ("include", "model")]
        except ElementTree.ParseError:  # MuJoCo reads more than strict XML
            continue
        waiting += [
            folder / each.get("file", "") for each in elements for folder in (main.parent, file.parent)
        ]
    return found


def _left_out(values: Mapping[str, float], physics: Physics) -> Iterator[str]:
    def of(group: str) -> str:
        free = physics.fields.free_parameters
        parts = [(name, x) for name, x in values.items() if x and free[name].group == group]
        return listed(
            [f"{name.partition('/')[2]} {x:.3g} {free[name].unit}".strip() for name, x in parts] or [""]
        )

    if latency := values.get(LATENCY):
        yield f"The model file does not hold the latency: delay each command by {1000 * latency:.3g} ms."
    if shares := of(LOAD_FRICTION):
        yield (
            "The model file does not hold friction that grows with load: add to each joint's frictionloss "
            f"this share of the size of its actuator force: {shares}. "
            "Then divide its torque limit by 1 less that share."
        )
    if offsets := of(ENCODER_OFFSET):
        yield f"The model file does not hold the encoder offsets: add them to the joint positions: {offsets}."


def _not_from_parameters(written: Model, fitted: Model) -> Iterator[str]:
    """An environment's model may have been edited in memory, after it was read from its file."""
    names = ("opt.timestep", "opt.gravity", "opt.viscosity", "opt.density", "opt.wind", "opt.iterations")
    names += (
        "body_pos",
        "geom_size",
        "geom_solref",
        "geom_solimp",
        "jnt_stiffness",
        "jnt_range",
        "actuator_gear",
    )

    def field(model: Model, name: str) -> Array:
        return getattr(model.opt if name.startswith("opt.") else model, name.removeprefix("opt."))

    if edited := [name for name in names if not np.allclose(field(written, name), field(fitted, name))]:
        yield f"The model file does not hold the changes made to {listed(edited)} after the model was loaded."
