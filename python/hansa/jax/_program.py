"""A function of JAX's as a flat list of primitives, with its calls inlined."""

from __future__ import annotations

import dataclasses
import pathlib
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.export
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval
from numpy.typing import NDArray

from hansa.jax._sizes import Shape, is_symbolic

KEY = np.dtype(np.uint64)
"""A random key is one element, with its first word in the high half, so any primitive moves it."""

# The parameter that holds each one's body. JAX has applied the custom rules by now.
_CALLS = {"custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr", "call": "call_jaxpr"}
_CALLS |= {"closed_call": "call_jaxpr", "custom_vjp_call_jaxpr": "fun_jaxpr"}
_CALLS |= dict.fromkeys(["jit", "pjit", "remat2", "checkpoint", "composite"], "jaxpr")
_BODIES = {"scan": ["jaxpr"], "while": ["cond_jaxpr", "body_jaxpr"]}
_LIBRARIES = (
    pathlib.Path(jax.__file__).parent,
    pathlib.Path(__file__).parents[1],
    pathlib.Path(sysconfig.get_path("stdlib")),
)


@dataclasses.dataclass(eq=False)
class Var:
    """An input, a constant or a step's result."""

    shape: Shape
    dtype: np.dtype[Any]
    constant: NDArray[Any] | None = None
    maker: Step | None = None
    # Of a random key, such as "key<fry>".
    key_kind: str | None = None

    @property
    def is_batched(self) -> bool:
        return any(map(is_symbolic, self.shape))


@dataclasses.dataclass(eq=False)
class Step:
    name: str
    inputs: list[Var]
    params: dict[str, Any]
    # Its own, and then those of the calls around it.
    tracebacks: tuple[Any, ...]
    has_effects: bool
    bodies: list[Program]
    outputs: list[Var] = dataclasses.field(default_factory=list)

    def users_line(self) -> str | None:
        """As "FILE:NUMBER". A line in an installed package counts only if there is no other."""
        frames = [frame for one in self.tracebacks if one is not None for frame in one.frames]
        places = [(pathlib.Path(frame.file_name), frame.line_num) for frame in frames]
        own = [
            f"{path}:{line}"
            for path, line in places
            if not any(map(path.is_relative_to, _LIBRARIES)) and not path.name.startswith("<frozen")
        ]
        return min(own, key=lambda line: "-packages/" in line, default=None)


@dataclasses.dataclass(frozen=True)
class Program:
    inputs: list[Var]
    steps: list[Step]
    outputs: list[Var]
    # Whether the user has given a part of it a gradient that its steps do not have.
    has_own_gradient: bool = False

    def cut(self, inputs: Iterable[Var], outputs: Iterable[Var]) -> Program:
        """The steps that lead from some of its values to others, and those with effects."""
        given, wanted = list(inputs), list(outputs)
        known = set(given)
        needed, steps = set(wanted) - known, []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs) or step.has_effects:
                steps.append(step)
                needed.update(var for var in step.inputs if var not in known)
        return Program(given, steps[::-1], wanted, self.has_own_gradient)


def is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def _var(aval: Any) -> Var:
    # A token or a reference has neither, and the primitive that makes one is refused.
    shape, dtype = getattr(aval, "shape", ()), getattr(aval, "dtype", np.bool_)
    shape = tuple(size if is_symbolic(size) else int(size) for size in shape)
    if is_key(dtype):
        return Var(shape, KEY, key_kind=str(dtype))
    return Var(shape, np.dtype(np.bool_ if dtype == jax.dtypes.float0 else dtype))


def _constant(aval: Any, value: Any) -> Var:
    var = _var(aval)
    if var.key_kind:
        words = np.asarray(jax.random.key_data(value), KEY)
        value = words[..., 0] << KEY.type(32) | words[..., 1]
    var.constant = np.asarray(value).astype(var.dtype, copy=False)
    return var


def _is_jaxs_own(body: Any) -> bool:
    return pathlib.Path(body.jaxpr.debug_info.func_filename or "").is_relative_to(_LIBRARIES[0])


def has_own_gradient(jaxpr: Any) -> bool:
    """JAX's own functions have such rules too, but theirs are the true derivatives."""
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name.startswith("custom_") and name in _CALLS and not _is_jaxs_own(params[_CALLS[name]]):
            return True
        parts = [x for one in params.values() for x in (one if type(one) is tuple else [one])]
        inner = [x for x in parts if isinstance(x, (core.Jaxpr, core.ClosedJaxpr))]
        if any(has_own_gradient(getattr(x, "jaxpr", x)) for x in inner):
            return True
    return False


def _inlined_body(equation: Any) -> tuple[Any, int]:
    """The body that stands for it, if any, and how many inputs come before that body's."""
    name, params = equation.primitive.name, equation.params
    # A choice between forms of one function, of which the default uses no special call.
    if name == "cond" and (platforms := params.get("branches_platforms")):
        fits = [index for index, own in enumerate(platforms) if own is None or "cpu" in own]
        return params["branches"][fits[-1]] if fits else None, 1
    return params[_CALLS[name]] if name in _CALLS else None, 0


def _inline(
    closed: Any, arguments: Sequence[Var], steps: list[Step], around: tuple[Any, ...]
) -> list[Var]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    found = dict(zip(jaxpr.invars, arguments, strict=True))
    found |= {x: _constant(x.aval, c) for x, c in zip(jaxpr.constvars, constants, strict=True)}

    def read(atom: Any) -> Var:
        return _constant(atom.aval, atom.val) if isinstance(atom, core.Literal) else found[atom]

    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        inputs = list(map(read, equation.invars))
        tracebacks = (equation.source_info.traceback, *around)
        body, skipped = _inlined_body(equation)
        if body is not None:
            first = len(steps)
            outputs = _inline(body, inputs[skipped:], steps, tracebacks)
            if name == "custom_jvp_call" and body.jaxpr.debug_info.func_name in ("relu", "relu6"):
                # Their rules give no gradient at a corner.
                for corner in steps[first:]:
                    corner.params = {**corner.params, "share_of_ties": 0.0}
        else:
            inner = (
                params["branches"] if name == "cond" else [params[x] for x in _BODIES.get(name, ())]
            )
            bodies = [_flatten(one, tracebacks) for one in inner]
            step = Step(name, inputs, params, tracebacks, bool(equation.effects), bodies)
            outputs = [dataclasses.replace(_var(x.aval), maker=step) for x in equation.outvars]
            step.outputs = outputs
            steps.append(step)
        found.update(zip(equation.outvars, outputs, strict=True))
    return list(map(read, jaxpr.outvars))


def _flatten(closed: Any, around: tuple[Any, ...] = ()) -> Program:
    inputs = [_var(aval) for aval in closed.in_avals]
    steps: list[Step] = []
    outputs = _inline(closed, inputs, steps, around)
    return Program(inputs, steps, outputs).cut(inputs, outputs)


def capture(function: Callable[..., Any], *specs: Any) -> tuple[Program, Any]:
    """Traces it on pytrees of `jax.ShapeDtypeStruct`. Also gives such a pytree for the result."""
    try:
        closed, result = jax.make_jaxpr(function, return_shape=True)(*specs)
    except Exception as error:
        # Older versions do not export that class.
        is_inconclusive = type(error).__name__ == "InconclusiveDimensionOperation"
        if not is_inconclusive and not (isinstance(error, TypeError) and "_DimExpr" in str(error)):
            raise
        raise ValueError(
            "Python reads a size that varies, such as the batch's; write x.shape[0] for len(x), "
            f"and use it in shapes and arithmetic only. JAX says: {str(error).splitlines()[0]}"
        ) from error
    # This also drops what a loop computes for nobody.
    live, _ = partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    program = _flatten(core.ClosedJaxpr(live, closed.consts))
    return dataclasses.replace(program, has_own_gradient=has_own_gradient(live)), result
