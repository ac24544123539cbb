"""The innermost steps of `tiles.py`, in LLVM's vector types.

numba would vectorise such loops itself, but would not keep a tile of results in registers. The
types are portable: LLVM lowers them to whatever the processor has.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES, SQUARE = 16, 8  # columns of a product's tile; rows and columns of a transposed one
_AHEAD = 2 * LANES  # columns of a product that are fetched before their turn
_INT, _BYTE = ir.IntType(32), ir.IntType(8)


def _ints(values: Any) -> Any:
    return ir.VectorType(_INT, len(values))(list(values))


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    one = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(one, empty, _ints([0] * LANES))


def _least(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.icmp_signed("<", x, y), x, y)


def _never_unroll(branch: Any) -> None:
    """Stop LLVM from unrolling a loop, which would need more pointers than there are registers."""
    module = branch.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, hint
    branch.set_metadata("llvm.loop", loop)


class _Matrix:
    """Emits the instructions that read and write a 2-D array."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, builder.bitcast(array.data, _BYTE.as_pointer())
        self.height, self.width = cgutils.unpack_tuple(builder, array.shape)
        self.down, self.across = cgutils.unpack_tuple(builder, array.strides)
        self.scalar, self.size = context.get_value_type(kind.dtype), kind.dtype.bitwidth // 8

    def _at(self, row: Any, column: Any, kind: Any) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(row, self.down), builder.mul(column, self.across))
        return builder.bitcast(builder.gep(self.data, [offset]), kind.as_pointer())

    def load(self, row: Any, column: Any, count: int | None = None) -> Any:
        kind = self.scalar if count is None else ir.VectorType(self.scalar, count)
        return self.builder.load(self._at(row, column, kind), align=self.size)

    def store(self, row: Any, column: Any, vector: Any) -> None:
        self.builder.store(vector, self._at(row, column, vector.type), align=self.size)

    def fetch(self, row: Any, column: Any) -> None:
        builder = self.builder
        kind = ir.FunctionType(ir.VoidType(), [self.data.type, _INT, _INT, _INT])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = self._at(row, column, _BYTE)
        builder.call(prefetch, [place, _INT(0), _INT(3), _INT(1)])


def _matrices(context: Any, builder: Any, signature: Any, values: Any) -> list[_Matrix]:
    return [_Matrix(context, builder, *pair) for pair in zip(signature.args, values, strict=False)]


@intrinsic
def borrowed(typing: Any, array: Any) -> Any:
    """Return a view of an array with no declared layout and no reference count.

    One compiled version of a function then serves arrays of every layout. The caller must keep the
    array alive.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(signature.return_type)(context, builder, arguments[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array.copy(layout="A")(array), emit


@intrinsic
def fetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch a matrix entry into the CPU's cache. An index out of bounds is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _matrices(context, builder, signature, arguments[:1])[0].fetch(*arguments[1:])
        return context.get_dummy_value()

    return numba.void(matrix, numba.intp, numba.intp), emit


@intrinsic(prefer_literal=True)
def product_tile(
    typing: Any, left: Any, right: Any, out: Any, top: Any, first: Any, add: Any, count: Any
) -> Any:
    """Write or add `count` rows of `left @ right` from row `top`, in LANES columns from `first`.

    A tile that would pass the last column is moved back, and adds nothing to the columns before
    `first`. One that would pass the last row repeats that row, and stores it once.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c = _matrices(context, builder, signature, arguments[:3])
        top, first, add, _ = arguments[3:]
        column = _least(builder, first, builder.sub(c.width, top.type(LANES)))
        wanted = [builder.add(top, top.type(i)) for i in range(count.literal_value)]
        rows = [_least(builder, row, builder.sub(c.height, top.type(1))) for row in wanted]
        zeros = ir.VectorType(c.scalar, LANES)(None)
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
        for row in rows:
            c.fetch(row, builder.add(column, column.type(_AHEAD)))
        with cgutils.for_range(builder, a.width) as loop:
            body = builder.block
            line = b.load(loop.index, column, LANES)
            for row, total in zip(rows, totals, strict=True):
                factor = _spread(builder, a.load(row, loop.index))
                term = builder.fmul(factor, line, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        _never_unroll(body.terminator)
        done = _spread(builder, builder.trunc(builder.sub(first, column), _INT))
        fresh = builder.icmp_signed(">=", _ints(range(LANES)), done)
        for row, total in zip(wanted, totals, strict=True):
            with builder.if_then(builder.icmp_signed("<", row, c.height)):
                with builder.if_then(add):
                    old = c.load(row, column, LANES)
                    new = builder.fadd(old, builder.load(total))
                    builder.store(builder.select(fresh, new, old), total)
                c.store(row, column, builder.load(total))
        return context.get_dummy_value()

    if left.dtype == right.dtype == out.dtype and isinstance(count, numba.types.IntegerLiteral):
        return numba.void(left, right, out, numba.intp, numba.intp, numba.boolean, count), emit
    return None


@intrinsic
def transpose_square(typing: Any, matrix: Any, out: Any, top: Any, first: Any) -> Any:
    """Transpose the SQUARE x SQUARE block at (`top`, `first`) into `out`, by interleaving rows."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = _matrices(context, builder, signature, arguments[:2])
        top, first = arguments[2:]
        lines = [source.load(builder.add(top, top.type(i)), first, SQUARE) for i in range(SQUARE)]
        for bit in (1, 2, 4):
            low = [(lane ^ bit) + SQUARE if lane & bit else lane for lane in range(SQUARE)]
            halves = _ints(low), _ints([lane + bit for lane in low])
            lines = [
                builder.shuffle_vector(lines[i & ~bit], lines[i | bit], halves[bool(i & bit)])
                for i in range(SQUARE)
            ]
        for i, line in enumerate(lines):
            target.store(builder.add(first, top.type(i)), top, line)
        return context.get_dummy_value()

    if matrix.dtype == out.dtype:
        return numba.void(matrix, out, numba.intp, numba.intp), emit
    return None


@intrinsic
def scale_lanes(typing: Any, vector: Any, factor: Any, out: Any, first: Any) -> Any:
    """Write LANES entries of `factor * vector`, from `first`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(arguments[1].type, LANES).as_pointer()
        arrays = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2)
        )
        source, target = (builder.bitcast(builder.gep(a.data, arguments[3:]), kind) for a in arrays)
        size = out.dtype.bitwidth // 8
        line = builder.fmul(builder.load(source, align=size), _spread(builder, arguments[1]))
        builder.store(line, target, align=size)
        return context.get_dummy_value()

    if vector.dtype == out.dtype and vector.layout == out.layout == "C":
        return numba.void(vector, out.dtype, out, numba.intp), emit
    return None
