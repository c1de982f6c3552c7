"""Converting SigLIP 2 (Tschannen et al., 2025): a tower for pictures, one for texts, and their tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import safe_open

from cloudindex.arrays import Array
from cloudindex.networks.graph import Graph, integers
from cloudindex.networks.merging import merge, size_bias, sizes_of
from cloudindex.networks.network import TOKENISER_FILE, WEIGHTS_FILE
from cloudindex.networks.transformer import Layout, Transformer
from cloudindex.networks.vocabulary import BLOCK_ROWS, block_name

HEADS, LAYERS = 12, 12
MIDDLE_LAYER = 6
# How many of a picture's 196 tokens each layer's perceptron works on. Merging in the first layers costs
# several times the error that it does later, and in the last ones it saves little. Going on down to 76
# tokens is a tenth faster, and loses about two points of recall where this loses one.
TOKEN_COUNTS = (196, 196, 196, 170, 148, 132, 120, 110, 102, 102, 102, 102)
LAYOUT = Layout(
    attention_norm="layer_norm1",
    query="self_attn.q_proj",
    key="self_attn.k_proj",
    value="self_attn.v_proj",
    attention_output="self_attn.out_proj",
    perceptron_norm="layer_norm2",
    gelu="tanh",
    outliers=True,
)
_TABLE = "text_model.embeddings.token_embedding.weight"


def convert(files: Mapping[str, Path]) -> dict[str, Array]:
    """The parts `image_graph`, `text_graph` and `tokeniser`, and the blocks of the token table."""
    tensors = TensorFile(files[WEIGHTS_FILE])
    return {
        "image_graph": image_graph(tensors),
        "text_graph": text_graph(tensors),
        "tokeniser": np.fromfile(files[TOKENISER_FILE], np.uint8),
        **dict(_table_blocks(files[WEIGHTS_FILE])),
    }


def image_graph(
    tensors: Mapping[str, Array], quantise: bool = True, counts: Sequence[int] = TOKEN_COUNTS
) -> Array:
    """A graph from `patches` (196, 768) and `windows` (k, 196) to `pooled` (k, 768) and `middle` (196, 768).

    A window marks with ones the patches to pool. The network's own vector is that of a window of all ones.
    `middle` holds, for each patch, the direction of the token that it belongs to after the middle layer.
    """
    graph = Graph(quantise)
    transformer = Transformer(graph, tensors, LAYOUT, HEADS)
    kernel, bias = transformer.parameters("vision_model.embeddings.patch_embedding")
    positions = tensors["vision_model.embeddings.position_embedding.weight"]
    tokens = graph.exact_product(
        "patches", kernel.transpose(2, 3, 1, 0).reshape(-1, len(bias)), bias + positions
    )
    members = graph.op("Identity", np.eye(len(positions), dtype=np.float32))
    held = len(positions)
    for depth, count in enumerate(counts):
        layer = f"vision_model.encoder.layers.{depth}"
        update, shares = transformer.attention(tokens, layer, size_bias(graph, sizes_of(graph, members)))
        tokens = graph.op("Add", tokens, update)
        if count < held:
            tokens, members = merge(graph, tokens, members, shares, count)
            held = count
        tokens = graph.op("Add", tokens, transformer.perceptron(tokens, layer))
        if depth + 1 == MIDDLE_LAYER:
            middle = graph.op("MatMul", members, graph.op("LpNormalization", tokens, axis=1))
    pooled = _pooled(transformer, tokens, graph.op("MatMul", "windows", members))
    return graph.finish(["patches", "windows"], {"pooled": pooled, "middle": middle})


def text_graph(tensors: Mapping[str, Array], quantise: bool = True) -> Array:
    """A graph from `tokens` (64, 768), which are rows of the token table, to `pooled` (1, 768)."""
    graph = Graph(quantise)
    transformer = Transformer(graph, tensors, LAYOUT, HEADS)
    tokens = graph.op("Add", "tokens", tensors["text_model.embeddings.position_embedding.weight"])
    for depth in range(LAYERS):
        tokens = transformer.layer(tokens, f"text_model.encoder.layers.{depth}")
    last = transformer.norm(graph.op("Gather", tokens, integers(-1)), "text_model.final_layer_norm")
    weight, bias = transformer.parameters("text_model.head")
    return graph.finish(["tokens"], {"pooled": graph.exact_product(last, weight.T, bias)})


def _pooled(transformer: Transformer, tokens: str, sizes: str) -> str:
    """A vector for each row of `sizes`: one learnt query attends to the tokens, and a perceptron follows.

    That query is constant, so it is folded into the keys' matrix, and tokens are averaged before they
    become values. No product with a full matrix is then made for each token.
    """
    graph, tensors, head = transformer.graph, transformer.tensors, "vision_model.head"
    probe = tensors[f"{head}.probe"].ravel()
    to_query, to_keys, to_values = tensors[f"{head}.attention.in_proj_weight"].reshape(
        3, HEADS, -1, len(probe)
    )
    query_bias, _, value_bias = tensors[f"{head}.attention.in_proj_bias"].reshape(3, HEADS, -1)
    query = (to_query @ probe + query_bias) * query_bias.shape[1] ** -0.5
    to_scores = np.einsum("hd,hdw->hw", query, to_keys)  # The keys' bias would move all scores alike.

    normalised = transformer.norm(tokens, "vision_model.post_layernorm")
    scores = graph.op("MatMul", to_scores[:, None], graph.op("Transpose", normalised))  # (heads, 1, n)
    shares = graph.op("Softmax", graph.op("Add", scores, size_bias(graph, sizes)))  # (heads, k, n)
    averages = graph.op("MatMul", shares, normalised)
    values = graph.exact_product(averages, to_values.swapaxes(1, 2), value_bias[:, None])
    joined = graph.reshape(graph.op("Transpose", values, perm=[1, 0, 2]), -1, len(probe))
    weight, output_bias = transformer.parameters(f"{head}.attention.out_proj")
    attended = graph.exact_product(joined, weight.T, output_bias)
    in_head = replace(transformer, layout=replace(LAYOUT, perceptron_norm="layernorm"))
    return graph.op("Add", attended, in_head.perceptron(attended, head))


def _table_blocks(path: Path) -> Iterator[tuple[str, Array]]:
    """The token table's blocks by name, in half precision. 8 bits would change texts' vectors."""
    with safe_open(path, "numpy") as file:
        rows = file.get_slice(_TABLE).get_shape()[0]
    for start in range(0, rows, BLOCK_ROWS):
        with safe_open(path, "numpy") as file:  # each time, as in `TensorFile`
            block = file.get_slice(_TABLE)[start : min(start + BLOCK_ROWS, rows)]
        yield block_name(start), block.astype(np.float16)


@dataclass(frozen=True, eq=False)
class TensorFile(Mapping[str, Array]):
    """A safetensors file, mapped anew for each tensor. Kept open, all of it would count as memory."""

    path: Path

    def __getitem__(self, name: str) -> Array:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        with safe_open(self.path, "numpy") as file:
            return iter(file.keys())

    def __len__(self) -> int:
        return sum(1 for _ in self)
