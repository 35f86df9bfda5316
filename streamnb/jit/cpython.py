"""Python's own objects, read from compiled code through the interpreter's C API, at a fifth of what bytecode costs.

An object is its address, as `id` gives it, and 0 is none. Only a kernel that holds the GIL may use these. They keep
the C API's names and rules: https://docs.python.org/3/c-api/. Where a reference is new, the caller must `Py_DecRef` it,
and after a failure it must call nothing else before `raise_error`.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

Object = int

_TYPE_AT = object.__basicsize__ - 8  # an object's type is the last word of its head


def _function(name: str, arguments: int, result: Any = types.intp) -> Any:
    return types.ExternalFunction(name, result(*[types.intp] * arguments))


def _constant(symbol: str) -> Any:
    """By its symbol, since a cached kernel outlives the addresses of the process that compiled it."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        return builder.ptrtoint(
            context.get_python_api(builder).get_c_object(symbol), context.get_value_type(types.intp)
        )

    return intrinsic(lambda _: (types.intp(), generate))


# These give a borrowed reference.
PyList_GetItem = _function("PyList_GetItem", 2)
PyDict_GetItemWithError = _function("PyDict_GetItemWithError", 2)
PyTuple_GetItem = _function("PyTuple_GetItem", 2)
PyErr_Occurred = _function("PyErr_Occurred", 0)

# These give a new one.
PyObject_CallOneArg = _function("PyObject_CallOneArg", 2)
PyObject_GetItem = _function("PyObject_GetItem", 2)

Py_IncRef = _function("Py_IncRef", 1, types.void)
Py_DecRef = _function("Py_DecRef", 1, types.void)
PyErr_Clear = _function("PyErr_Clear", 0, types.void)
PyFloat_AsDouble = _function("PyFloat_AsDouble", 1, types.float64)
PyList_SetItem = _function("PyList_SetItem", 3, types.intc)  # takes over the reference to the item
PyLong_AsDouble = _function("PyLong_AsDouble", 1, types.float64)
PyObject_IsInstance = _function("PyObject_IsInstance", 2, types.intc)
PySequence_Contains = _function("PySequence_Contains", 2, types.intc)
PyTuple_Size = _function("PyTuple_Size", 1)
PyUnicode_AsUCS4 = _function("PyUnicode_AsUCS4", 4)
PyUnicode_GetLength = _function("PyUnicode_GetLength", 1)
PyUnicode_ReadChar = _function("PyUnicode_ReadChar", 2, types.uint32)

none = _constant("_Py_NoneStruct")
bool_type = _constant("PyBool_Type")
dict_type, float_type = _constant("PyDict_Type"), _constant("PyFloat_Type")
int_type, str_type = _constant("PyLong_Type"), _constant("PyUnicode_Type")


@intrinsic  # type: ignore[untyped-decorator]
def type_of(_: Any, thing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = arguments[0].type
        return builder.load(builder.inttoptr(builder.add(arguments[0], word(_TYPE_AT)), word.as_pointer()))

    return types.intp(types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def raise_error(_: Any) -> Any:
    """Leave the kernel with the exception that a call into Python has set."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        context.call_conv.return_exc(builder)
        builder.position_at_end(builder.append_basic_block("unreached"))
        return context.get_dummy_value()

    return types.void(), generate
