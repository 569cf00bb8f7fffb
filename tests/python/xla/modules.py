"""XLA computations in the form that TFF writes, built field by field."""

import itertools

import hansa

F32, S32, TUPLE = 11, 4, 13
URL = b"type.googleapis.com/xla.HloModuleProto"


def _varint(number):
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


def message(*fields):
    """Each field is its number, and a value or a list of them."""
    parts = []
    for number, values in fields:
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def array(element, *dims):
    return message((2, element), (3, list(dims)), (5, message((1, [*range(len(dims))][::-1]))))


def tuple_of(*shapes):
    return message((2, TUPLE), (4, list(shapes)))


class Module:
    """Its one parameter is a tuple. A value is its id and its shape."""

    def __init__(self, *shapes):
        self._ids = itertools.count(2)
        self._instructions = []
        self._parameter = tuple_of(*shapes)
        whole = self.add("parameter", self._parameter)
        self.arguments = [
            self.add("get-tuple-element", shape, whole, extra=[(13, at)])
            for at, shape in enumerate(shapes)
        ]

    def add(self, opcode, shape, *operands, extra=()):
        number = next(self._ids)
        fields = [(1, f"v{number}"), (2, opcode), (3, shape), (35, number), *extra]
        self._instructions.append(message(*fields, (36, [value for value, _ in operands])))
        return number, shape

    def tuple(self, *values):
        return self.add("tuple", tuple_of(*(shape for _, shape in values)), *values)

    def finish(self, root):
        signature = message((1, self._parameter), (2, root[1]), (3, "p"))
        entry = message((1, "main"), (2, self._instructions), (4, signature), (5, 1), (6, root[0]))
        return message((1, "module"), (2, "main"), (3, entry), (4, signature), (6, 1))


def _binding(numbers):
    if isinstance(numbers, int):
        return message((2, message((1, numbers))))
    return message((1, message((1, [_binding(part) for part in numbers]))))


def computation(signature, module, parameter, result):
    """The bindings are the numbers of the module's tensors, in lists for structs."""
    bindings = [] if parameter is None else [(2, _binding(parameter))]
    xla = message((1, message((1, URL), (2, module))), *bindings, (3, _binding(result)))
    return message((1, hansa.types.serialize_type(signature).SerializeToString()), (12, xla))
