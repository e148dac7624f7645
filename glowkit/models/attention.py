"""Attention whose keys and values can be projected once and used many times."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from glowkit.models.rotary import rotate

Memory = tuple[Tensor, ...]  # Keys, then values: each (batch, head, token, channel).


class Attention(nn.Module):
    """Tokens are (batch, token, channel)."""

    def __init__(self, width: int, head_size: int, context_width: int | None = None) -> None:
        super().__init__()
        self.head_size = head_size
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(context_width or width, width, bias=False)
        self.value = nn.Linear(context_width or width, width, bias=False)
        self.out = nn.Linear(width, width)

    def memorise(self, context: Tensor) -> Memory:
        return tuple(split_heads(part(context), self.head_size) for part in (self.key, self.value))

    def forward(
        self, tokens: Tensor, memory: Memory | None = None, turns: Tensor | None = None
    ) -> Tensor:
        """Among the tokens themselves, unless `memory` is given."""
        queries = split_heads(self.query(tokens), self.head_size)
        keys, values = memory or self.memorise(tokens)
        if turns is not None:
            queries, keys = rotate(queries, turns), rotate(keys, turns)
        return self.out(attend(queries, keys, values))


class SharedAttention(nn.Module):
    """One attention map serves every material; each has its own values and output."""

    def __init__(self, width: int, head_size: int, materials: int) -> None:
        super().__init__()
        self.head_size = head_size
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.values = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(materials))
        self.outs = nn.ModuleList(nn.Linear(width, width) for _ in range(materials))

    def memorise(self, context: Tensor) -> Memory:
        return tuple(
            split_heads(part(context), self.head_size) for part in (self.key, *self.values)
        )

    def forward(self, tokens: Tensor, memory: Memory) -> list[Tensor]:
        queries = split_heads(self.query(tokens), self.head_size)
        keys, *values = memory
        # A call for each, because the fused kernels want values no wider than keys.
        return [out(attend(queries, keys, own)) for out, own in zip(self.outs, values, strict=True)]


def split_heads(tokens: Tensor, head_size: int) -> Tensor:
    return tokens.unflatten(-1, (-1, head_size)).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
