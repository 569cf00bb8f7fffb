"""The generic types of the intrinsics."""

from __future__ import annotations

import dataclasses

from hansa import _core, _native_types
from hansa._types import Type

_SELECT = "(<{Ks}@CLIENTS,int32@SERVER,T@SERVER,(<T,int32> -> U)> -> {U*}@CLIENTS)"
_REDUCTION = "({T}@CLIENTS -> T@SERVER)"
_SECURE_SUM = "(<{V}@CLIENTS,M> -> V@SERVER)"
_TYPES = {
    "federated_aggregate": "(<{T}@CLIENTS,U,(<U,T> -> U),(<U,U> -> U),(U -> R)> -> R@SERVER)",
    "federated_apply": "(<(T -> U),T@SERVER> -> U@SERVER)",
    "federated_broadcast": "(T@SERVER -> T@CLIENTS)",
    "federated_collect": "({T}@CLIENTS -> T*@SERVER)",
    "federated_eval_at_clients": "(( -> T) -> {T}@CLIENTS)",
    "federated_eval_at_server": "(( -> T) -> T@SERVER)",
    "federated_map": "(<(T -> U),{T}@CLIENTS> -> {U}@CLIENTS)",
    "federated_map_all_equal": "(<(T -> U),T@CLIENTS> -> U@CLIENTS)",
    "federated_max": _REDUCTION,
    "federated_mean": _REDUCTION,
    "federated_min": _REDUCTION,
    "federated_secure_modular_sum": _SECURE_SUM,
    "federated_secure_select": _SELECT,
    "federated_secure_sum": _SECURE_SUM,
    "federated_secure_sum_bitwidth": "(<{V}@CLIENTS,B> -> V@SERVER)",
    "federated_select": _SELECT,
    "federated_sum": _REDUCTION,
    "federated_value_at_clients": "(T -> T@CLIENTS)",
    "federated_value_at_server": "(T -> T@SERVER)",
    "federated_weighted_mean": "(<{T}@CLIENTS,{U}@CLIENTS> -> T@SERVER)",
    "federated_zip_at_clients": "(T -> {U}@CLIENTS)",
    "federated_zip_at_server": "(T -> U@SERVER)",
    "generic_divide": "(<T,T> -> U)",
    "generic_multiply": "(<T,T> -> T)",
    "generic_plus": "(<T,T> -> T)",
    "generic_zero": "T",
    "sequence_map": "(<(T -> U),T*> -> U*)",
    "sequence_reduce": "(<T*,U,(<U,T> -> U)> -> U)",
    "sequence_sum": "(T* -> T)",
}


@dataclasses.dataclass(frozen=True)
class IntrinsicDef:
    """One of the language's built-in functions."""

    uri: str

    @property
    def name(self) -> str:
        return self.uri.upper()

    @property
    def type_signature(self) -> Type:
        """The generic type, of which each use has an instance."""
        return _native_types.from_native(_core.Type.parse(_TYPES[self.uri]))

    def __str__(self) -> str:
        return self.name


FEDERATED_AGGREGATE = IntrinsicDef("federated_aggregate")
FEDERATED_APPLY = IntrinsicDef("federated_apply")
FEDERATED_BROADCAST = IntrinsicDef("federated_broadcast")
FEDERATED_EVAL_AT_CLIENTS = IntrinsicDef("federated_eval_at_clients")
FEDERATED_EVAL_AT_SERVER = IntrinsicDef("federated_eval_at_server")
FEDERATED_MAP = IntrinsicDef("federated_map")
FEDERATED_MAP_ALL_EQUAL = IntrinsicDef("federated_map_all_equal")
FEDERATED_SUM = IntrinsicDef("federated_sum")
FEDERATED_VALUE_AT_CLIENTS = IntrinsicDef("federated_value_at_clients")
FEDERATED_VALUE_AT_SERVER = IntrinsicDef("federated_value_at_server")
FEDERATED_ZIP_AT_CLIENTS = IntrinsicDef("federated_zip_at_clients")
FEDERATED_ZIP_AT_SERVER = IntrinsicDef("federated_zip_at_server")
