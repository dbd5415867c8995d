"""A fast model's encoder, by token merging: later blocks see one token for like patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.encoder import ENCODER, LAYERS, REVISION, WIDTH, Encoder
from uq_perception.nets.int8 import InputRanges, linears

KEPT_PERCENT = 45
KEY_WIDTH = 96
DETAIL_WIDTH = 96
RANK = 4
TOKEN_SIZES = (0.03, 0.06, 0.15, 1.0)  # the usual root mean square after each of LAYERS
SHARPNESS = 40.0  # of the choice between groups
IMPORTANCE_WEIGHT = 0.35  # against the cosine between two patches
# Steps of a low-discrepancy sequence, so that groups start everywhere alike.
ROW_STEP, COLUMN_STEP = 0.7549, 0.5698


class LowRank(nn.Module):
    """LoRA (Hu et al. 2021): a low-rank change to a linear layer's weights."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features) * layer.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, RANK))
        self.size = float(layer.weight.std()) * layer.in_features**0.5

    def forward(self, inputs: Tensor) -> Tensor:
        return F.linear(F.linear(inputs, self.down), self.size * self.up)


class Shortcut(nn.Module):
    """All that distillation learns, and so everything in shortcut.safetensors."""

    def __init__(self, blocks: nn.ModuleList) -> None:
        super().__init__()
        self.read = nn.Linear(WIDTH, KEY_WIDTH + DETAIL_WIDTH)
        self.importance = nn.Linear(DETAIL_WIDTH, 1)
        self.detail = nn.Linear(WIDTH, DETAIL_WIDTH)
        self.restore = nn.Linear(DETAIL_WIDTH, (len(LAYERS) - 1) * WIDTH)
        for parameter in (*self.restore.parameters(), *self.importance.parameters()):
            nn.init.zeros_(parameter)
        self.changes = nn.ModuleList(map(LowRank, linears(blocks[LAYERS[0] :])))
        self.ranges = InputRanges(blocks)

    def describe(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Returns B x N x KEY_WIDTH unit keys, and how much each patch matters to a planner."""
        both = self.read(F.layer_norm(patches, (WIDTH,)))
        keys, hidden = both.split([KEY_WIDTH, DETAIL_WIDTH], dim=2)
        keys = F.normalize(keys - keys.mean(dim=1, keepdim=True), dim=2)
        return keys, self.importance(hidden.relu())[..., 0]

    def group(self, patches: Tensor, rows: int, columns: int) -> Tensor:
        """Returns B x groups x N: the share of each patch that goes to each group.

        Patches come in a fixed order. Those start a group that matter most, and that are
        least like any before them. The count is fixed, so no shape depends on the picture.
        """
        keys, importance = self.describe(patches)
        down, across = (torch.arange(n, device=keys.device).float() for n in (rows, columns))
        order = (ROW_STEP * down[:, None] + COLUMN_STEP * across).flatten()
        order = order - order.floor()
        similarity = keys @ keys.transpose(1, 2) - 2 * (order >= order[:, None]).float()
        priority = IMPORTANCE_WEIGHT * importance - similarity.amax(dim=2)
        firsts = priority.topk(rows * columns * KEPT_PERCENT // 100, dim=1).indices
        centres = keys.gather(1, firsts[..., None].expand(-1, -1, KEY_WIDTH))
        return (keys @ (SHARPNESS * centres).transpose(1, 2)).softmax(dim=2).transpose(1, 2)


class FastEncoder(Encoder):
    """Gives tokens like `Encoder`'s, for about half the work."""

    def __init__(self, name: str = ENCODER, revision: str = REVISION) -> None:
        super().__init__(name, revision)
        self.shortcut = Shortcut(self.blocks)

    @torch.no_grad()
    def start_keys(self, colours: list[Tensor]) -> None:
        """Starts the keys as the main directions in which the patches of these frames differ."""
        norm = self.blocks[LAYERS[0]].get_submodule("attention_norm")
        early = nn.Sequential(*self.blocks[: LAYERS[0]], norm)
        seen = (
            early(self.embed(c, c.shape[2] // PATCH_PX, c.shape[3] // PATCH_PX)) for c in colours
        )
        centred = torch.cat([one[0, 1:] - one[0, 1:].mean(dim=0) for one in seen])
        directions = torch.linalg.eigh(centred.T @ centred)[1][:, -KEY_WIDTH:].T
        keys = directions * norm.get_parameter("weight")
        self.shortcut.read.weight[:KEY_WIDTH] = keys / keys.norm(dim=1).mean()

    def attach_changes(self) -> None:
        """For training: adds the low-rank changes to their layers' outputs."""
        for layer, change in self._changed():
            layer.register_forward_hook(lambda _, inputs, out, c=change: out + c(inputs[0]))

    @torch.no_grad()
    def fold_changes(self) -> None:
        """For running: adds the low-rank changes to their layers' weights."""
        for layer, change in self._changed():
            layer.weight += change.size * change.up @ change.down

    def _changed(self) -> list[tuple[nn.Linear, LowRank]]:
        return list(zip(linears(self.blocks[LAYERS[0] :]), self.shortcut.changes, strict=True))  # type: ignore[arg-type]

    def taps(self, hidden: Tensor, rows: int, columns: int) -> list[Tensor]:
        for block in self.blocks[: LAYERS[0]]:
            hidden = block(hidden)
        patches = hidden[:, 1:]
        with torch.autocast(hidden.device.type, enabled=False):  # BF16 cannot rank the patches
            shares = self.shortcut.group(patches, rows, columns)
        sizes = shares.sum(dim=2, keepdim=True) + 1e-3
        merged = shares @ patches / sizes
        log_sizes = F.pad(sizes.log(), (0, 0, 1, 0)).transpose(1, 2)[:, None]

        tokens = torch.cat([hidden[:, :1], merged], dim=1)
        deep = [merged]
        for number, block in enumerate(self.blocks[LAYERS[0] :], start=LAYERS[0] + 1):
            tokens = block(tokens, log_sizes)
            deep += [tokens[:, 1:] for tap in LAYERS[1:] if tap == number]

        # Each patch gets its groups' tokens back, and what sets it apart from them.
        start, *spread = (shares.transpose(1, 2) @ torch.cat(deep, dim=2)).split(WIDTH, dim=2)
        own = patches - start
        details = self.shortcut.restore(F.gelu(self.shortcut.detail(own / TOKEN_SIZES[0])))
        parts = zip(spread, details.split(WIDTH, dim=2), TOKEN_SIZES[1:], strict=True)
        return [patches, *(shared + own + size * detail for shared, detail, size in parts)]
