"""Rewrites of building blocks. Each keeps the type and the meaning, and gives (block, changed)."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

from hansa import _arguments, _core, _traced
from hansa._blocks import base, compound
from hansa._blocks.base import ComputationBuildingBlock, checked, checked_name
from hansa._types import FunctionType, StructType

Transformed = tuple[ComputationBuildingBlock, bool]
Transform = Callable[[ComputationBuildingBlock], Transformed]

_passes = _core.framework


def _apply(
    transform: Callable[[_core.Expr], tuple[_core.Expr, bool]], comp: ComputationBuildingBlock
) -> Transformed:
    native, changed = transform(checked(comp)._native)
    return (base.from_native(native, comp.type_signature) if changed else comp), changed


def _rebuilt(comp: ComputationBuildingBlock, children: list[Transformed]) -> Transformed:
    if any(changed for _, changed in children):
        return comp._around([child for child, _ in children]), True
    return comp, False


def transform_postorder(comp: ComputationBuildingBlock, transform: Transform) -> Transformed:
    """Offers each block to `transform`, which gives (block, changed), after those inside it."""
    children = map(transform_postorder, checked(comp).children(), itertools.repeat(transform))
    comp, changed_inside = _rebuilt(comp, list(children))
    comp, changed = transform(comp)
    return comp, changed or changed_inside


def transform_preorder(comp: ComputationBuildingBlock, transform: Transform) -> Transformed:
    """Offers each block before those inside it, and does not look inside one that has changed."""
    comp, changed = transform(checked(comp))
    if changed:
        return comp, True
    return _rebuilt(
        comp, list(map(transform_preorder, comp.children(), itertools.repeat(transform)))
    )


def walk(comp: ComputationBuildingBlock) -> Iterator[ComputationBuildingBlock]:
    """`comp` and every block inside it."""
    pending = [checked(comp)]
    while pending:
        yield (block := pending.pop())
        pending += block.children()


def unique_name_generator(
    comp: ComputationBuildingBlock | None, prefix: str = "_var"
) -> Iterator[str]:
    """`_var1`, `_var2` and so on, without the names that `comp` binds or uses."""
    taken: set[str | None] = set()
    for block in () if comp is None else walk(comp):
        if isinstance(block, compound.Block):
            taken.update(name for name, _ in block.locals)
        elif isinstance(block, compound.Lambda):
            taken.add(block.parameter_name)
        elif isinstance(block, compound.Reference):
            taken.add(block.name)
    names = map((checked_name(prefix) + "{}").format, itertools.count(1))
    return (name for name in names if name not in taken)


def replace_compiled_computations_names_with_unique_names(
    comp: ComputationBuildingBlock,
) -> Transformed:
    """Names the compiled computations 1, 2 and so on, in printed order."""
    return _apply(_passes.replace_compiled_computations_names_with_unique_names, comp)


def uniquify_reference_names(comp: ComputationBuildingBlock) -> Transformed:
    """Renames each later binding of a name to `_var1`, `_var2` and so on."""
    return _apply(_passes.uniquify_reference_names, comp)


def inline_block_locals(
    comp: ComputationBuildingBlock,
    variable_names: Iterable[str] | None = None,
    *,
    duplicate_calls: bool = False,
) -> Transformed:
    """Turns `(let y=f(x) in g(y))` into `g(f(x))`.

    Args:
        comp: The block.
        variable_names: If given, only these locals are inlined.
        duplicate_calls: Inlines a call even if it then runs more or less often, and a value of any
            size. That changes the meaning of random calls.
    """
    names = None if variable_names is None else _arguments.names(variable_names, "variable_names")
    return _apply(lambda expr: _passes.inline_block_locals(expr, names, duplicate_calls), comp)


def replace_called_lambda_with_block(comp: ComputationBuildingBlock) -> Transformed:
    """Turns `(x -> r)(a)` into `(let x=a in r)`."""
    return _apply(_passes.replace_called_lambda_with_block, comp)


def replace_selection_from_tuple_with_element(comp: ComputationBuildingBlock) -> Transformed:
    """Turns `<a,b>[1]` into `b`."""
    return _apply(_passes.replace_selection_from_tuple_with_element, comp)


def remove_unused_block_locals(comp: ComputationBuildingBlock) -> Transformed:
    """Drops the locals that the result does not need."""
    return _apply(_passes.remove_unused_block_locals, comp)


def remove_mapped_or_applied_identity(comp: ComputationBuildingBlock) -> Transformed:
    """Turns `federated_map(<(x -> x),v>)` into `v`, and so for the other maps."""
    return _apply(_passes.remove_mapped_or_applied_identity, comp)


def replace_intrinsics_with_bodies(comp: ComputationBuildingBlock) -> Transformed:
    """Rewrites sums, means, minima, maxima and generic arithmetic with simpler intrinsics."""
    return _apply(_passes.replace_intrinsics_with_bodies, comp)


def replace_secure_intrinsics_with_insecure_bodies(comp: ComputationBuildingBlock) -> Transformed:
    """Rewrites the secure intrinsics with plain ones. The checks of their inputs' range stay."""
    return _apply(_passes.replace_secure_intrinsics_with_insecure_bodies, comp)


def transform_to_call_dominant(comp: ComputationBuildingBlock) -> Transformed:
    """Inlines called lambdas, and binds each other call to a local of one flat block per lambda."""
    return _apply(_passes.to_call_dominant, comp)


def to_call_dominant(comp: ComputationBuildingBlock) -> ComputationBuildingBlock:
    """`transform_to_call_dominant` as TFF 0.87 has it: it gives only the block."""
    return transform_to_call_dominant(comp)[0]


def merge_chained_federated_maps_or_applys(comp: ComputationBuildingBlock) -> Transformed:
    """Gives the call-dominant form, with a map of a map as one map."""
    return _apply(_passes.merge_chained_federated_maps_or_applys, comp)


def fuse_local_computations(comp: ComputationBuildingBlock) -> Transformed:
    """Merges chained maps, and joins the local computations that no intrinsic separates."""
    return _apply(_passes.fuse_local_computations, comp)


def get_curried(fn: object) -> _traced.Value:
    """Turns a function of type `(<A,B> -> R)` into one of type `(A -> (B -> R))`.

    `fn` is a traced value, a computation or a building block.
    """
    function = _traced.convert(fn)
    signature = function.type_signature
    curried = _passes.get_curried(function._native)
    assert isinstance(signature, FunctionType) and isinstance(signature.parameter, StructType)
    like = signature.result
    for field in reversed(list(signature.parameter)):
        like = FunctionType(field, like)
    return _traced.wrap(curried, like)
