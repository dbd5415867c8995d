"""Third-party architectures from `transformers`, small and with random weights."""

import torch
import transformers as hub

VIT = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
NECK = {"neck_hidden_sizes": [8, 8, 16, 16], "fusion_hidden_size": 16, "initializer_range": 0.12}


def hub_folder(kind, folder, **changes):
    """The net and its processor, saved as a checkpoint is."""
    if kind == "depth_anything":
        backbone = hub.Dinov2Config(**VIT, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
        options = {"depth_estimation_type": "metric", "max_depth": 80} | changes
        config = hub.DepthAnythingConfig(
            backbone_config=backbone, reassemble_hidden_size=32, **NECK, **options
        )
        processor = hub.DPTImageProcessorPil(
            size={"height": 70, "width": 70}, keep_aspect_ratio=True, ensure_multiple_of=14
        )
    elif kind == "dpt":
        config = hub.DPTConfig(
            **VIT, **NECK, intermediate_size=64, image_size=64, backbone_out_indices=[0, 1, 2, 3]
        )
        processor = hub.DPTImageProcessorPil(size={"height": 64, "width": 64})
    elif kind == "zoedepth":
        backbone = hub.BeitConfig(
            **VIT,
            intermediate_size=64,
            image_size=64,
            out_indices=[1, 2, 3, 4],
            reshape_hidden_states=False,
            use_relative_position_bias=True,
        )
        config = hub.ZoeDepthConfig(
            backbone_config=backbone, bottleneck_features=16, bin_embedding_dim=8, **NECK
        )
        processor = hub.ZoeDepthImageProcessorPil(size={"height": 96, "width": 128})
    else:
        sizes = {"hidden_sizes": [8, 16, 20, 32], "depths": [1] * 4, "decoder_hidden_size": 8}
        config = hub.GLPNConfig(**sizes, initializer_range=0.12)
        processor = hub.GLPNImageProcessorPil()
    torch.manual_seed(0)
    net = hub.AutoModelForDepthEstimation.from_config(config).eval()
    net.save_pretrained(folder)
    processor.save_pretrained(folder)
    return net, processor
