"""Writing an ONNX graph from a model's weights, with its dense layers in int8."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from hafiza.core.int8 import Floats, to_int8

FUSED = "com.microsoft"
_BLOCK = 128
Scale = Literal["text", "token", "block"]


class Graph:
    """It reads one text at a time, so there is no padding to mask and no other text to sway a scale."""

    def __init__(self, weights: Path, *, quantize: bool) -> None:
        self._weights: Any = safe_open(weights, "np")
        self._quantize = quantize
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def weight(self, name: str) -> Floats:
        return np.asarray(self._weights.get_tensor(name), np.float32)

    def tokens(self, width: int) -> str:
        """The input: each token's row of the word table."""
        self._inputs.append(helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, "length", width]))
        return "tokens"

    def constant(self, array: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def first(self, x: str, count: str, *axes: int) -> str:
        """The start of `x` along each axis. `count` holds a length for each."""
        starts, along = self.constant(np.zeros(len(axes), np.int64)), self.constant(np.array(axes, np.int64))
        return self.node("Slice", x, starts, count, along)

    def linear(self, x: str, matrix: Floats, bias: Floats | None = None, *, scale: Scale = "text") -> str:
        """A dense layer. In int8, `x` has one scale for each `scale`: the finer, the slower."""
        added = "" if bias is None else self.constant(bias)
        if not self._quantize:
            product = self.node("MatMul", x, self.constant(matrix.T))
            return self.node("Add", product, added) if added else product
        outputs, inputs = matrix.shape
        if scale == "block" and inputs % _BLOCK == 0:
            codes, steps = to_int8(matrix.reshape(outputs, -1, _BLOCK))
            operands = x, self.constant(codes.view(np.uint8) ^ 128), self.constant(steps), "", "", added
            layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
            return self.node("MatMulNBits", *operands, domain=FUSED, **layout)
        if scale == "token":
            peaks = self.node("ReduceMax", self.node("Abs", x), axes=[-1])
            product = self.node("Mul", self.linear(self.node("Div", x, peaks), matrix), peaks)
            return self.node("Add", product, added) if added else product
        codes, steps = to_int8(matrix)
        weights = self.constant(codes.T), self.constant(steps)
        return self.node("DynamicQuantizeMatMul", x, *weights, "", added, domain=FUSED)

    def save(self, output: str, file: Path) -> None:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", self._inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=9), file)
