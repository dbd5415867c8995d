"""The whole network, as the graph that `model.graph` describes."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.model.folder import SHORTCUT, WEIGHTS, ModelFolder
from uq_perception.model.manifest import ARCHITECTURE, Manifest
from uq_perception.nets import encoder
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.depth import SHAPES
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.fast_encoder import FastEncoder
from uq_perception.nets.int8 import use_int8
from uq_perception.nets.masks import MaskHead
from uq_perception.nets.methods.registry import Method, method_named
from uq_perception.nets.objects import ObjectHead
from uq_perception.nets.relative import RelativeDepth
from uq_perception.nets.scene import SceneHeads
from uq_perception.uq.interface import PredictiveDistribution

DEPTH_RANGE_M = (0.01, 1e4)  # that a third-party net's output is held to, so that it has a log


def sky_head() -> MaskHead:
    return MaskHead(stride_px=1)


class ThirdPartyDepth(nn.Module):
    """Stands where our decoder would, and passes on the metres of a net that runs before us."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(
        self, tokens: Tensor, colour: Tensor, camera: Tensor, depth_m: Tensor
    ) -> PredictiveDistribution:
        log_depth = (self.scale * depth_m.clamp(*DEPTH_RANGE_M)).log()
        # A clamp may turn NaN into a number, which would hide the fault.
        log_depth = torch.where(depth_m.isnan(), depth_m, log_depth)
        return PredictiveDistribution(log_depth - camera[:, 2].view(-1, 1, 1, 1))


class Heads(nn.Module):
    """Everything that we train, and so everything in weights.safetensors."""

    def __init__(
        self, method: Method, architecture: int = ARCHITECTURE, *, with_objects: bool = False
    ) -> None:
        super().__init__()
        shape = SHAPES[architecture]
        self.depth = method.depth(shape=shape)
        self.errors = ErrorHeads(method, hinted=shape.own_scale)
        self.sky = sky_head()
        self.anomaly = Anomaly(architecture)
        self.scene = SceneHeads() if architecture > 1 else None
        self.objects = ObjectHead() if with_objects else None

    def use_depth_net(self, manifest: Manifest) -> None:
        """Puts the manifest's third-party net, if it has one, where the depth comes from."""
        if manifest.depth_net_relative:
            decoder = self.depth.anchor if isinstance(self.depth, RelativeDepth) else self.depth
            self.depth = RelativeDepth(decoder, manifest.depth_net_relative)
        elif manifest.depth_net_size:
            self.depth = ThirdPartyDepth(manifest.depth_scale or 1.0)

    def forward(
        self, tokens: Tensor, colour: Tensor, camera: Tensor, *third_party: Tensor
    ) -> tuple[Tensor, ...]:
        sky_logit = self.sky(tokens, colour)
        of_the_scene: tuple[Tensor, ...] = ()
        if self.scene:
            camera, orientation = self.scene.orientation.level(tokens, camera)
            of_the_scene = *self.scene(tokens, colour, sky_logit), orientation
        if self.objects:
            of_the_scene += (self.objects(tokens, colour),)
        if isinstance(self.depth, RelativeDepth):
            predicted, agreement = self.depth.align(tokens, colour, camera, *third_party)
            of_the_scene += (agreement,)
        else:
            predicted = self.depth(tokens, colour, camera, *third_party)
        head_output = self.errors(tokens, predicted, camera)
        return (
            predicted.value + camera[:, 2].view(-1, 1, 1, 1),
            head_output.log_scale,
            self.errors.to_unit(head_output.epistemic),
            sky_logit,
            *self.anomaly(tokens, colour),
            *of_the_scene,
        )


class Network(nn.Module):
    def __init__(self, backbone: encoder.Encoder, heads: Heads, *, with_features: bool) -> None:
        super().__init__()
        self.encoder = backbone
        self.heads = heads
        self.with_features = with_features

    def forward(self, image: Tensor, camera: Tensor, *third_party: Tensor) -> tuple[Tensor, ...]:
        """With a third-party depth net, its output takes the place of its input."""
        colour = encoder.normalise(image)
        tokens = self.encoder(colour)
        features = [encoder.deepest(tokens).permute(0, 3, 1, 2)] if self.with_features else []
        return *self.heads(tokens, colour, camera, *third_party), *features


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def load_heads(model: ModelFolder) -> Heads:
    manifest = model.manifest
    method = method_named(manifest.method)
    heads = Heads(method, manifest.architecture, with_objects=bool(manifest.range_weights))
    heads.anomaly.set_prototypes(*(torch.zeros(n, encoder.WIDTH) for n in manifest.prototypes))
    heads.use_depth_net(manifest)
    try:
        heads.load_state_dict(load_file(model.file(WEIGHTS)))
    except RuntimeError:
        raise PerceptionError(
            f"the weights in {model.path} are not those of its manifest's {manifest.method}"
        ) from None
    return heads.eval()


def load_encoder(model: ModelFolder, *, int8: bool = False) -> encoder.Encoder:
    """Loads the model's encoder. Only a fast model's can be had in INT8."""
    manifest = model.manifest
    if not manifest.fast:
        return encoder.Encoder(manifest.encoder, manifest.encoder_revision)
    fast = FastEncoder(manifest.encoder, manifest.encoder_revision)
    fast.shortcut.load_state_dict(load_file(model.file(SHORTCUT)))
    fast.fold_changes()
    if int8:
        use_int8(fast.blocks, fast.shortcut.ranges)
    return fast.requires_grad_(False)


def load_network(model: ModelFolder, *, int8: bool = False) -> Network:
    parts = load_encoder(model, int8=int8), load_heads(model)
    return Network(*parts, with_features=model.manifest.has_features).requires_grad_(False).eval()
