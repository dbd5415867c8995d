"""The blocks of a vision transformer, in the form that TensorRT is known to compile correctly."""

import torch
from torch import Tensor, nn

HEAD_WIDTH = 64
NORM_EPSILON = 1e-6

Weights = dict[str, Tensor]


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """Attention over B x heads x tokens x width. The query must already hold the scale.

    torch exports its own function with a scale on both the query and the key, which TensorRT
    before 10.8 compiles to nonsense (NVIDIA/TensorRT#4333). So an export spells the steps out.
    """
    if not torch.jit.is_tracing():
        return nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
    scores = query @ key.transpose(2, 3)
    return (scores if bias is None else scores + bias).softmax(dim=3) @ value


class Attention(nn.Module):
    """One product makes queries, keys and values, as TensorRT 10.13 can miscompile three."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // HEAD_WIDTH
        self.first: nn.Module = nn.Linear(width, 3 * width)
        self.second: nn.Module = nn.Linear(width, width)

    def forward(self, tokens: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        """`log_sizes`, B x 1 x 1 x N, lets a merged token count as the patches that it holds."""
        parts = self.first(tokens).reshape(tokens.shape[0], -1, 3 * self.heads, HEAD_WIDTH)
        query, key, value = parts.transpose(1, 2).split(self.heads, dim=1)
        answer = attend(query, key, value, log_sizes)
        return self.second(answer.transpose(1, 2).reshape(tokens.shape))


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first: nn.Module = nn.Linear(width, hidden)
        self.second: nn.Module = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.second(nn.functional.gelu(self.first(tokens)))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.attention = Attention(width)
        self.mlp_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.mlp = Mlp(width, 4 * width)

    def forward(self, tokens: Tensor, log_sizes: Tensor | None = None) -> Tensor:
        tokens = tokens + self.attention(self.attention_norm(tokens), log_sizes)
        return tokens + self.mlp(self.mlp_norm(tokens))


def block_weights(published: Weights, prefix: str) -> Weights:
    """Returns a `Block`'s weights from DINOv2's, with every constant factor folded into them."""
    weights: Weights = {}
    for kind in ("weight", "bias"):
        theirs = {
            name.removeprefix(prefix).removesuffix(f".{kind}"): values
            for name, values in published.items()
            if name.startswith(prefix) and name.endswith((kind, "lambda1"))
        }
        shape = (-1, 1) if kind == "weight" else (-1,)
        gain_1, gain_2 = (theirs[f"layer_scale{n}.lambda1"].view(shape) for n in (1, 2))
        query, key, value = (theirs[f"attention.attention.{n}"] for n in ("query", "key", "value"))
        weights |= {
            f"attention_norm.{kind}": theirs["norm1"],
            f"attention.first.{kind}": torch.cat([query * HEAD_WIDTH**-0.5, key, value]),
            f"attention.second.{kind}": gain_1 * theirs["attention.output.dense"],
            f"mlp_norm.{kind}": theirs["norm2"],
            f"mlp.first.{kind}": theirs["mlp.fc1"],
            f"mlp.second.{kind}": gain_2 * theirs["mlp.fc2"],
        }
    return weights
