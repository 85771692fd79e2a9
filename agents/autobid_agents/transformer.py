"""The causal transformer over (return, state, action) tokens that DT and GAVE share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from autobid_agents.spec import DataSpec

type KVCache = tuple[Tensor, Tensor]
"""A layer's keys and values."""


class TransformerLayer(nn.Module):
    def __init__(self, hidden_size: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.qkv_projection = nn.Sequential(
            nn.LayerNorm(hidden_size), nn.Linear(hidden_size, 3 * hidden_size)
        )
        self.output_projection = nn.Linear(hidden_size, hidden_size)
        self.mlp = nn.Sequential(
            nn.LayerNorm(hidden_size),
            nn.Linear(hidden_size, 4 * hidden_size),
            nn.ReLU(),
            nn.Linear(4 * hidden_size, hidden_size),
        )

    def forward(
        self, tokens: Tensor, attention_mask: Tensor, past_cache: KVCache | None
    ) -> tuple[Tensor, KVCache]:
        """Apply the layer. `attention_mask` has shape (tokens, cached tokens + tokens)."""
        qkv = self.qkv_projection(tokens).unflatten(-1, (3, self.num_heads, -1))
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind()
        if past_cache:
            keys = torch.cat([past_cache[0], keys], 2)
            values = torch.cat([past_cache[1], values], 2)
        attended = scaled_dot_product_attention(queries, keys, values, attention_mask)
        tokens = tokens + self.output_projection(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens), (keys, values)


class TransformerOutput(NamedTuple):
    """Features of shape (batch, steps, hidden_size), each attending to all earlier steps."""

    policy_features: Tensor
    """Attends to the step's return and state."""
    state_features: Tensor
    """Attends to the step's state, and to its return unless `mask_returns` is set."""
    action_features: Tensor
    """Attends to the same tokens as `state_features`, and to the step's action."""
    kv_cache: list[KVCache]


class Transformer(nn.Module):
    """Inputs have shape (batch, steps, size).

    With `mask_returns`, only return tokens attend to return tokens.
    """

    attention_mask: Tensor

    def __init__(
        self,
        spec: DataSpec,
        context_length: int,
        hidden_size: int,
        num_layers: int,
        num_heads: int,
        mask_returns: bool,
    ) -> None:
        super().__init__()
        sizes = len(spec.normalizers["to_go"].mean), spec.observation_size, spec.action_size
        self.mask_returns = mask_returns
        self.embed = nn.ModuleList(nn.Linear(size, hidden_size) for size in sizes)
        self.position_embedding = nn.Parameter(0.1 * torch.randn(context_length, hidden_size))
        self.layers = nn.ModuleList(
            TransformerLayer(hidden_size, num_heads) for _ in range(num_layers)
        )
        self.norm = nn.LayerNorm(hidden_size)
        positions = torch.arange(3 * context_length)
        attention_mask, is_return = positions[:, None] >= positions, positions % 3 == 0
        if mask_returns:
            attention_mask = torch.where(
                is_return[:, None], positions[:, None] + 1 >= positions, attention_mask & ~is_return
            )
        self.register_buffer("attention_mask", attention_mask, persistent=False)

    def forward(self, returns: Tensor, states: Tensor, actions: Tensor) -> TransformerOutput:
        embeddings = [
            embed(x) for embed, x in zip(self.embed, (returns, states, actions), strict=True)
        ]
        if self.mask_returns:  # the return token predicts the action, so it needs the state too
            embeddings[0] = embeddings[0] + embeddings[1]
        tokens = (torch.stack(embeddings, 2) + self.position_embedding[:, None]).flatten(1, 2)
        outputs, kv_cache = self._apply_layers(
            tokens, self.attention_mask, [None] * len(self.layers)
        )
        return_features, state_features, action_features = torch.unflatten(
            outputs, 1, (-1, 3)
        ).unbind(2)
        return TransformerOutput(
            return_features if self.mask_returns else state_features,
            state_features,
            action_features,
            kv_cache,
        )

    def encode_alternative_actions(self, actions: Tensor, kv_cache: list[KVCache]) -> Tensor:
        """Return each step's `action_features` with only that step's action replaced.

        Each new token attends to itself, and to `kv_cache` up to its own step's state.
        """
        cache_mask = self.attention_mask[1::3]
        self_mask = torch.eye(len(cache_mask), dtype=torch.bool, device=actions.device)
        tokens = self.embed[2](actions) + self.position_embedding
        return self._apply_layers(tokens, torch.cat([cache_mask, self_mask], 1), [*kv_cache])[0]

    def _apply_layers(
        self, tokens: Tensor, attention_mask: Tensor, past_cache: list[KVCache | None]
    ) -> tuple[Tensor, list[KVCache]]:
        kv_cache = []
        for layer, layer_past in zip(self.layers, past_cache, strict=True):
            tokens, layer_cache = layer(tokens, attention_mask, layer_past)
            kv_cache.append(layer_cache)
        return self.norm(tokens), kv_cache
