"""The types of kernel.h, which explains them."""

from ctypes import Structure, c_double, c_int64, c_void_p

PANEL = 16
KINDS = ("product", "norm", "multiply_add", "attend", "last_rows")
FORMATS = ("float", "int16", "int8")
ACTIVATIONS = (None, "elu", "silu", "gelu")


def _fields(kind: type, names: str) -> tuple[tuple[str, type], ...]:
    return tuple((name, kind) for name in names.split())


class View(Structure):
    """Rows of floats in the scratch memory."""

    _fields_ = _fields(c_int64, "offset column stride width rate")


class Op(Structure):
    """One operation of a program."""

    _fields_ = (
        *_fields(c_int64, "kind"),
        *_fields(View, "out a b c"),
        *_fields(c_int64, "weights scales bias format before after taps dilation state"),
        *_fields(c_int64, "layer layers heads key_heads window"),
        *_fields(c_double, "epsilon"),
    )


class Piece(Structure):
    """One piece of speech in a call."""

    _fields_ = (
        *_fields(c_void_p, "shared own states"),
        *_fields(c_int64, "shared_blocks own_blocks position rows"),
    )
