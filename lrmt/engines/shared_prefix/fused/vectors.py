"""Vectors of 16 floats for Numba, which has no type for them and none for bfloat16. Addresses are integers.

Numba's cache notices a change only in a kernel's own file: after editing this one, touch its neighbours.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

LANES, VECTOR_BYTES = 16, 64
INT, WORD, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
FLOATS, WORDS, HALVES = (ir.VectorType(kind, LANES) for kind in (FLOAT, WORD, ir.IntType(16)))


class _VectorType(types.Type):
    pass


register_model(_VectorType)(partial(models.PrimitiveModel, be_type=FLOATS))
Vector, Address, Void = _VectorType("Vector"), types.int64, types.void
Emit = Callable[..., Any]


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


PAIRS = ir.VectorType(_BFloat(), 2 * LANES)


def operation(signature: Any) -> Callable[[Emit], Any]:
    """Make a function that emits instructions callable from a kernel, without its first argument."""

    def define(emit: Emit) -> Any:
        @wraps(emit)
        def typed(*_: object) -> tuple[Any, Emit]:
            return signature, lambda _context, builder, _signature, arguments: emit(builder, *arguments)

        return intrinsic(typed)

    return define


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _pointer(builder: Any, address: Any, kind: Any, offset: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, INT(offset)), kind.as_pointer())


def _load(builder: Any, address: Any, kind: Any = FLOATS, offset: int = 0) -> Any:
    return builder.load(_pointer(builder, address, kind, offset), align=2)


def _store(builder: Any, address: Any, value: Any, offset: int = 0) -> None:
    builder.store(value, _pointer(builder, address, value.type, offset), align=2)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(order))(order))


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(FLOATS(ir.Undefined), value, WORD(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def _fma(builder: Any, x: Any, y: Any, z: Any) -> Any:
    return _call(builder, "llvm.fmuladd.v16f32", x, y, z)


def _maximum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


def _rounded(builder: Any, x: Any) -> Any:
    """Bits whose upper halves are the nearest bfloat16."""
    return builder.add(builder.bitcast(x, WORDS), WORDS(0x8000))


def _dot(builder: Any, total: Any, x: Any, y: Any) -> Any:
    """Add to each lane the products of its two bfloat16 in `x` with those in `y`."""
    if "+avx512bf16" in cpu_target.target_context.codegen().magic_tuple()[2]:
        return _call(
            builder, "llvm.x86.avx512bf16.dpbf16ps.512", total, *(builder.bitcast(v, PAIRS) for v in (x, y))
        )
    # The same, slowly, so that the kernels are tested on any CPU.
    for pick, bits in ((builder.shl, 16), (builder.and_, -0x10000)):
        a, b = (builder.bitcast(pick(builder.bitcast(v, WORDS), WORDS(bits)), FLOATS) for v in (x, y))
        total = _fma(builder, a, b, total)
    return total


load = operation(Vector(Address))(lambda builder, address: _load(builder, address))
store = operation(Void(Address, Vector))(lambda builder, address, x: _store(builder, address, x))
load_float = operation(types.float32(Address))(lambda builder, address: _load(builder, address, FLOAT))
store_float = operation(Void(Address, types.float32))(lambda builder, address, x: _store(builder, address, x))
load_int = operation(Address(Address))(lambda builder, address: _load(builder, address, INT))
splat = operation(Vector(types.float32))(_splat)
add = operation(Vector(Vector, Vector))(lambda builder, x, y: builder.fadd(x, y))
subtract = operation(Vector(Vector, Vector))(lambda builder, x, y: builder.fsub(x, y))
multiply = operation(Vector(Vector, Vector))(lambda builder, x, y: builder.fmul(x, y))
divide = operation(Vector(Vector, Vector))(lambda builder, x, y: builder.fdiv(x, y))
maximum = operation(Vector(Vector, Vector))(_maximum)
fma = operation(Vector(Vector, Vector, Vector))(_fma)


@operation(Vector(Address))
def load_bfloat(builder: Any, address: Any) -> Any:
    return builder.bitcast(
        builder.shl(builder.zext(_load(builder, address, HALVES), WORDS), WORDS(16)), FLOATS
    )


@operation(Void(Address, Vector))
def store_bfloat(builder: Any, address: Any, x: Any) -> None:
    _store(builder, address, builder.trunc(builder.lshr(_rounded(builder, x), WORDS(16)), HALVES))


@operation(Vector(Vector, Vector))
def pair_up(builder: Any, x: Any, y: Any) -> Any:
    """Each lane of `x` beside that of `y`, as bfloat16."""
    low, high = builder.lshr(_rounded(builder, x), WORDS(16)), _rounded(builder, y)
    return builder.bitcast(builder.or_(low, builder.and_(high, WORDS(-0x10000))), FLOATS)


@operation(Void(Address, Vector, Vector))
def store_interleaved(builder: Any, address: Any, x: Any, y: Any) -> None:
    """The 32 bfloat16 of `x` and of `y` by turns."""
    x, y = (builder.bitcast(v, ir.VectorType(HALVES.element, 2 * LANES)) for v in (x, y))
    order = [place + side for place in range(2 * LANES) for side in (0, 2 * LANES)]
    _store(builder, address, _shuffle(builder, x, y, order))


@operation(Vector(Vector, Vector, Vector))
def hide_unless_less(builder: Any, scores: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), scores, FLOATS(-float("inf")))


@operation(types.float32(Vector))
def sum_lanes(builder: Any, x: Any) -> Any:
    for half in (8, 4, 2, 1):
        x = builder.fadd(x, _shuffle(builder, x, x, [lane ^ half for lane in range(LANES)]))
    return builder.extract_element(x, WORD(0))


@operation(Vector(Vector))
def exp2(builder: Any, x: Any) -> Any:
    """For x below 127, to a part in 10,000. It is exactly 1 at 0, and exactly 0 from -127 down."""
    x, magic = _maximum(builder, x, FLOATS(-127.0)), FLOATS(1.5 * 2**23)
    whole = builder.fadd(x, magic)  # whose last bits are now the nearest integer
    rest, power = builder.fsub(x, builder.fsub(whole, magic)), FLOATS(0.05500893)
    for coefficient in (0.24221096, 0.69328293, 1.0):
        power = _fma(builder, power, rest, FLOATS(coefficient))
    exponent = builder.shl(builder.bitcast(whole, WORDS), WORDS(23))
    return builder.bitcast(builder.add(builder.bitcast(power, WORDS), exponent), FLOATS)


@operation(Void(Address, Address))
def prefetch(builder: Any, address: Any, num_bytes: Any) -> None:
    """Start reading into the second-level cache. Any address is safe."""
    with cgutils.for_range_slice(builder, address, builder.add(address, num_bytes), INT(64)) as (line, _):
        arguments = [_pointer(builder, line, ir.IntType(8)), WORD(0), WORD(2), WORD(1)]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)


@operation(Address(Address))
def take_ticket(builder: Any, counter: Any) -> Any:
    """The counter's value, which no other thread gets."""
    return builder.atomic_rmw("add", _pointer(builder, counter, INT), INT(1), "monotonic")


def scratch(num_bytes: int) -> Any:
    """An operation that gives the address of so much of the thread's stack."""

    def emit(builder: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.ArrayType(FLOATS, -(-num_bytes // VECTOR_BYTES)))
        return builder.ptrtoint(memory, INT)

    return operation(Address())(emit)


def product(shape: tuple[int, int], a_step: int, b_step: int, c_row: int) -> Any:
    """An operation that multiplies bfloat16 pairs into a tile c of (rows, vectors), kept in registers.

    c[row] = c[row] * scales[row] + the sum over steps of a[row, step] . b[step]. Strides are in bytes.
    With `scales` 0, c is only written. Only `num_rows` rows of a are read.
    """
    rows, vectors = map(range, shape)
    offsets = {(row, vector): row * c_row + vector * VECTOR_BYTES for row in rows for vector in vectors}

    def emit(
        builder: Any, c: Any, a: Any, a_row: Any, num_rows: Any, b: Any, num_steps: Any, scales: Any
    ) -> None:
        tile = {place: cgutils.alloca_once_value(builder, FLOATS(0.0)) for place in offsets}
        with builder.if_then(builder.icmp_signed("!=", scales, INT(0))):
            for (row, vector), offset in offsets.items():
                scale = _splat(builder, _load(builder, scales, FLOAT, 4 * row))
                builder.store(builder.fmul(_load(builder, c, FLOATS, offset), scale), tile[row, vector])
        read = [
            builder.select(builder.icmp_signed("<", INT(row), num_rows), INT(row), INT(0)) for row in rows
        ]
        starts = [builder.add(a, builder.mul(row, a_row)) for row in read]
        with cgutils.for_range(builder, num_steps) as loop:
            along = builder.mul(loop.index, INT(a_step))
            b = builder.add(b, builder.mul(loop.index, INT(b_step)))
            columns = [_load(builder, b, FLOATS, vector * VECTOR_BYTES) for vector in vectors]
            for row, start in enumerate(starts):
                pair = _splat(builder, _load(builder, builder.add(start, along), FLOAT))
                for vector, column in enumerate(columns):
                    total = tile[row, vector]
                    builder.store(_dot(builder, builder.load(total), column, pair), total)
        for place, offset in offsets.items():
            _store(builder, c, builder.load(tile[place]), offset)

    return operation(Void(*[Address] * 7))(emit)
