"""Loads a model file with the changes that the user's options ask for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.errors import InputError, one_line, warn
from offenv.core.words import counted, suggestion
from offenv.simulators.mujoco.actuators import actuators_of
from offenv.simulators.mujoco.library import Model, Spec, mujoco
from offenv.simulators.mujoco.options import one_each
from offenv.simulators.mujoco.robot import Robot

_NAMED_OPTIONS = {
    "integrator": mujoco.mjtIntegrator,
    "solver": mujoco.mjtSolver,
    "cone": mujoco.mjtCone,
    "jacobian": mujoco.mjtJacobian,
}


@dataclass(frozen=True)
class ModelFile:
    """A recipe for the model, since an `MjSpec` cannot be pickled."""

    path: Path
    options: Mapping[str, Any]
    kp: Any = None
    kd: Any = None

    def load(self, *, quietly: bool = False) -> tuple[Spec, Model]:
        try:
            spec = mujoco.MjSpec.from_file(str(self.path))
            _set_options(spec, self.options)
            _drop_missing_textures(spec)
            if (colliding := _drop_missing_meshes(spec, self.path)) and not quietly:
                warn(
                    f"{self.path.name} lacks the mesh files of {counted(colliding, 'collision geom')}, which "
                    "will touch nothing. If their contacts matter, supply the files."
                )
            model = spec.compile()
            servos = self.kp is not None or self.kd is not None
            if servos:
                _make_servos(spec, model, self.kp, self.kd)
            # MuJoCo's shortcut for a lone body fixes its centre of mass, which is to be a free parameter.
            carrier = Robot(model).carrier
            simple = carrier is not None and model.body_simple[carrier] == 1
            if simple:
                next(body for body in spec.bodies if body.id == carrier).simple = False
            return spec, spec.compile() if servos or simple else model
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load {self.path}: {one_line(error)}. Check the file.") from None


def asset_path(spec: Spec, asset: Any, file: str) -> Path:
    folder = asset.compiler.texturedir if isinstance(asset, mujoco.MjsTexture) else asset.compiler.meshdir
    return Path(spec.modelfiledir, folder, Path(file).name if spec.strippath else file)


def _set_options(spec: Spec, options: Mapping[str, Any]) -> None:
    known = [name for name in dir(spec.option) if not name.startswith("_")]
    for name, value in options.items():
        if name not in known:
            raise InputError(f"MuJoCo has no option {name!r}. {suggestion(str(name), known)}")
        if name in _NAMED_OPTIONS and isinstance(value, str):
            members = _NAMED_OPTIONS[name].__members__
            choices = {key.partition("_")[2].lower(): int(member) for key, member in members.items()}
            if value.lower() not in choices:
                raise InputError(f"The option {name} is {value!r}. Choose from {', '.join(choices)}.")
            value = choices[value.lower()]
        try:
            setattr(spec.option, name, value)
        except TypeError:
            example = np.asarray(getattr(spec.option, name)).tolist()
            raise InputError(f"The option {name} is {value!r}. Give a value like {example}.") from None
    if not spec.option.timestep > 0:
        raise InputError(f"The option timestep is {spec.option.timestep:g}. Give seconds, above zero.")


def _is_missing(spec: Spec, asset: Any, file: str) -> bool:
    return bool(file) and not asset_path(spec, asset, file).is_file()


def _drop_missing_textures(spec: Spec) -> None:
    for texture in spec.textures:
        if any(_is_missing(spec, texture, file) for file in (texture.file, *texture.cubefiles)):
            for material in spec.materials:
                material.textures = ["" if name == texture.name else name for name in material.textures]
            spec.delete(texture)


def _drop_missing_meshes(spec: Spec, path: Path) -> int:
    """Their geoms become points, so that names and numbers stay. It counts those that could collide."""
    missing = {mesh.name: mesh for mesh in spec.meshes if _is_missing(spec, mesh, mesh.file)}
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    colliding = 0
    for geom in spec.geoms:
        if geom.meshname not in missing:
            continue
        if _gives_mass(geom):
            mesh = missing[geom.meshname]
            raise InputError(
                f"{path} takes the mass of body {geom.parent.name!r} from a missing mesh, "
                f"{asset_path(spec, mesh, mesh.file)}. Put the file there, or give the body an <inertial>."
            )
        colliding += bool(geom.contype or geom.conaffinity or geom.name in paired)
        for pair in spec.pairs:
            if geom.name in (pair.geomname1, pair.geomname2):
                spec.delete(pair)
        geom.type, geom.meshname, geom.size = mujoco.mjtGeom.mjGEOM_SPHERE, "", [1e-6, 0, 0]
        geom.contype = geom.conaffinity = geom.mass = 0
    for mesh in missing.values():
        spec.delete(mesh)
    return colliding


def _gives_mass(geom: Any) -> bool:
    source, (first, last) = int(geom.compiler.inertiafromgeom), geom.compiler.inertiagrouprange
    sources = mujoco.mjtInertiaFromGeom
    from_geoms = source == int(sources.mjINERTIAFROMGEOM_TRUE) or (
        source == int(sources.mjINERTIAFROMGEOM_AUTO) and not geom.parent.explicitinertial
    )
    has_mass = geom.density != 0 if np.isnan(geom.mass) else geom.mass != 0
    moves = any(body.joints for body in _lineage(geom.parent))
    return bool(from_geoms and has_mass and moves and first <= geom.group <= last)


def _lineage(body: Any) -> Iterator[Any]:
    while body is not None:
        yield body
        body = body.parent


def _make_servos(spec: Spec, model: Model, kp: Any, kd: Any) -> None:
    """Each actuator then takes a joint position, and gives kp (target - position) - kd velocity."""
    if kp is None:
        raise InputError("kd is given without kp. Give both, to make the motors follow joint targets.")
    count, actuators = len(spec.actuators), {each.index: each for each in actuators_of(model)}
    stiffness, damping = one_each("kp", kp, count), one_each("kd", 0 if kd is None else kd, count)
    if (stiffness <= 0).any() or (damping < 0).any():
        raise InputError(f"kp is {kp!r} and kd is {kd!r}. Give kp above zero, and kd of zero or more.")
    for index, element in enumerate(spec.actuators):
        own = actuators.get(index)
        if not (
            own and own.joint is not None and own.gain and own.is_motor and not model.actuator_actnum[index]
        ):
            raise InputError(
                f"kp and kd are for torque motors on hinges or slides, and {element.name or index!r} "
                "is not one. Leave them out and set the gains in the model, or give control=."
            )
        limits = np.array([-np.inf, np.inf])
        if own.full_force is not None:
            limits = np.sort(own.gain * model.actuator_ctrlrange[own.control])
        if own.force_limit is not None:
            limits = np.clip(limits, *model.actuator_forcerange[index])
        if np.isfinite(limits).all():
            element.forcelimited, element.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, limits
        element.ctrllimited, element.ctrlrange = mujoco.mjtLimited.mjLIMITED_FALSE, [0, 0]
        element.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        element.gainprm[0] = stiffness[index] / own.gear
        element.biasprm[:3] = 0, -stiffness[index] / own.gear**2, -damping[index] / own.gear**2
