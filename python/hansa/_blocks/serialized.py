"""TFF's protocol buffers, held as their bytes so that Hansa needs no protobuf package."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterator
from typing import Any, TypeVar

from hansa import _core, _foreign, _types
from hansa._types import SequenceType, StructType, Type

_S = TypeVar("_S", bound="Serialized")

# The part of TFF's schema that holds graphs. A field whose inside is left out reads as bytes.
_SCHEMA: dict[str, dict[str, tuple[int, str | None, str | None]]] = {
    "Computation": {
        "type": (1, None, None),
        "tensorflow": (2, "TensorFlow", "computation"),
        **{
            name: (number, None, "computation")
            for number, name in enumerate(
                "intrinsic lambda block reference call struct selection data placement xla"  # noqa: SIM905
                " tensorflow_function literal".split(),
                start=3,
            )
        },
    },
    "TensorFlow": {
        "graph_def": (1, ".google.protobuf.Any", None),
        "parameter": (2, "Binding", None),
        "result": (3, "Binding", None),
        "initialize_op": (4, "string", None),
        "session_token_tensor_name": (6, "string", None),
    },
    "Binding": {
        "struct": (1, "StructBinding", "binding"),
        "tensor": (2, "TensorBinding", "binding"),
        "sequence": (3, "SequenceBinding", "binding"),
    },
    "StructBinding": {"element": (1, "Binding[]", None)},
    "TensorBinding": {"tensor_name": (1, "string", None)},
    "SequenceBinding": {
        "variant_tensor_name": (2, "string", "binding"),
        "graph_def_tensor_name": (3, "string", "binding"),
    },
}


@functools.cache
def _message_classes() -> dict[str, Any]:
    descriptors, any_pb2, factory = (
        importlib.import_module(f"google.protobuf.{name}")
        for name in ("descriptor_pb2", "any_pb2", "message_factory")
    )
    imported = descriptors.FileDescriptorProto.FromString(any_pb2.DESCRIPTOR.serialized_pb)
    file = descriptors.FileDescriptorProto(
        name="hansa/python.proto", package="hansa", syntax="proto3", dependency=[imported.name]
    )
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind, oneof) in fields.items():
            field = message.field.add(name=name, number=number, label="LABEL_OPTIONAL")
            if kind in (None, "string"):
                field.type = field.TYPE_STRING if kind else field.TYPE_BYTES
            elif kind is not None:
                field.type, field.type_name = field.TYPE_MESSAGE, kind.removesuffix("[]")
                if kind.endswith("[]"):
                    field.label = field.LABEL_REPEATED
            if oneof is not None:
                field.oneof_index = 0
                if not message.oneof_decl:
                    message.oneof_decl.add(name=oneof)
    return dict(factory.GetMessages([imported, file]))


def make_binding(spec: Type, tensors: Iterator[str]) -> Any:
    """TFF's `TensorFlow.Binding` message for a value whose leaves are those tensors."""
    binding = _message_classes()["hansa.Binding"]()
    if isinstance(spec, StructType):
        binding.struct.SetInParent()
        binding.struct.element.extend([make_binding(field, tensors) for field in spec])
    elif isinstance(spec, SequenceType):
        binding.sequence.variant_tensor_name = next(tensors)
    else:
        binding.tensor.tensor_name = next(tensors)
    return binding


def _message_name(value: object) -> str | None:
    return getattr(getattr(type(value), "DESCRIPTOR", None), "name", None)


class Serialized(bytes):
    """The bytes of a message, with the two methods that turn a message into bytes and back."""

    _message = ""

    def SerializeToString(self, deterministic: bool = True) -> bytes:  # noqa: N802
        """The bytes, which are always the same for the same message."""
        return bytes(self)

    @classmethod
    def FromString(cls: type[_S], serialized: bytes) -> _S:  # noqa: N802
        """The bytes are checked when they are used."""
        return cls(cls._bytes_of(serialized))

    @classmethod
    def _bytes_of(cls, value: Any) -> bytes:
        """Takes bytes, or a message of TFF's own class."""
        is_other = isinstance(value, Serialized) and not isinstance(value, cls)
        if isinstance(value, (bytes, bytearray, memoryview)) and not is_other:
            return bytes(value)
        if _message_name(value) == cls._message:
            return bytes(value.SerializeToString())
        remedy = "; use serialize_computation, or a building block's .proto"
        raise TypeError(
            f"expected a serialized {cls._message.lower()}, got {type(value).__name__}"
            + (remedy if isinstance(value, _types.TypedObject) and cls._message != "Type" else "")
        )

    def __repr__(self) -> str:
        return f"<serialized {self._message.lower()} of {len(self)} bytes>"

    __str__ = __repr__


class SerializedType(Serialized):
    """TFF's `Type` message."""

    _message = "Type"


class SerializedValue(Serialized):
    """TFF's `Value` message."""

    _message = "Value"


class SerializedComputation(Serialized):
    """TFF's `Computation` message. It is `bytes`, and can be written to a file as it is.

    Wherever one is expected, plain bytes and TFF's own messages do too. Reading its fields takes
    the protobuf package, which comes with TensorFlow.
    """

    _message = "Computation"

    @classmethod
    def from_graph(
        cls,
        type_signature: Type,
        graph_def: Any,
        *,
        parameter: Any = None,
        result: Any,
        initialize_op: str | None = None,
    ) -> SerializedComputation:
        """The computation that a `GraphDef` and its bindings make up.

        The bindings are those of `stamp_parameter_in_graph` and `capture_result_from_graph`.
        """
        adapter = _foreign.adapter_for(graph_def)
        if adapter is None:
            raise TypeError(f"graph_def must be a GraphDef, got {type(graph_def).__name__}")
        packed = adapter.pack_graph_def(graph_def)
        message = _message_classes()["hansa.Computation"]()
        message.type = _core.framework.serialize_type(_types.to_type(type_signature)._native)
        program = message.tensorflow
        program.graph_def.MergeFromString(packed.SerializeToString())
        program.initialize_op = initialize_op or ""
        for name, binding in (("parameter", parameter), ("result", result)):
            if _message_name(binding) == "Binding":
                getattr(program, name).MergeFromString(binding.SerializeToString())
            elif binding is not None or name == "result":
                raise TypeError(f"{name} must be a binding, got {type(binding).__name__}")
        return to_proto(to_native(message))

    def _parsed(self) -> Any:
        return _message_classes()["hansa.Computation"].FromString(bytes(self))

    @property
    def type(self) -> SerializedType:
        """The declared type, for `hansa.types.deserialize_type`."""
        return SerializedType(self._parsed().type)

    @property
    def tensorflow(self) -> Any:
        """A copy of the message with `graph_def`, `parameter`, `result` and `initialize_op`."""
        return self._parsed().tensorflow

    def WhichOneof(self, oneof_group: str) -> str | None:  # noqa: N802
        """For "computation", its kind, such as "tensorflow" or "lambda"."""
        kind: str | None = self._parsed().WhichOneof(oneof_group)
        return kind


def to_proto(native: _core.Expr) -> SerializedComputation:
    return SerializedComputation(_core.framework.serialize(native))


def to_native(proto: object) -> _core.Expr:
    """The expression, which may have free variables."""
    return _core.framework.deserialize_expression(SerializedComputation._bytes_of(proto))
