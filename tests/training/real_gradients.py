"""One batch for each real model, and a digest of its gradients that no layout or name affects.

`python real_gradients.py`, where PyTorch and transformers are installed, stores PyTorch's digests
in `real_gradients.npz`.
"""

from pathlib import Path

import numpy as np

FIXTURE = Path(__file__).with_suffix(".npz")


def batch_for(name):
    rng = np.random.default_rng(0)
    if name == "resnet50":
        return {"pixel_values": rng.standard_normal((1, 3, 224, 224), np.float32)}, np.int64([7])
    ids = rng.integers(1000, 20000, (2, 12), np.int64)
    mask = (np.arange(12) < np.array([[12], [7]])).astype(np.int64)
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    return feeds, rng.standard_normal((2, 12, 384), np.float32)


def digest(weight, gradient):
    """What identifies the weight; then the gradient's norm and length along four directions."""
    w, g = weight.ravel(), gradient.ravel().astype(np.float64)
    scaled = w / (np.abs(w).max() or 1)
    directions = (np.ones_like(w), w, np.sign(w), np.sin(40 * scaled))
    lengths = [g @ d / (np.linalg.norm(d) or 1) for d in directions]
    return [
        w.size,
        np.abs(w).sum(dtype=np.float64),
        w.sum(dtype=np.float64),
        np.linalg.norm(g),
        *lengths,
    ]


def pytorch_digests(name):
    import torch
    import transformers

    feeds, labels = batch_for(name)
    feeds, labels = {key: torch.asarray(x) for key, x in feeds.items()}, torch.asarray(labels)
    if name == "minilm":
        model = transformers.AutoModel.from_pretrained(
            "sentence-transformers/all-MiniLM-L6-v2"
        ).eval()
        loss = torch.nn.functional.mse_loss(model(**feeds).last_hidden_state, labels)
    else:
        model = transformers.AutoModelForImageClassification.from_pretrained(
            "microsoft/resnet-50"
        ).eval()
        # The ONNX file has each batch norm folded into its convolution.
        for layer in [part for part in model.modules() if hasattr(part, "normalization")]:
            layer.convolution = torch.nn.utils.fuse_conv_bn_eval(
                layer.convolution, layer.normalization
            )
            layer.normalization = torch.nn.Identity()
        loss = torch.nn.functional.cross_entropy(model.requires_grad_()(**feeds).logits, labels)
    loss.backward()
    return [
        digest(w.detach().numpy(), w.grad.numpy()) for w in model.parameters() if w.grad is not None
    ]


if __name__ == "__main__":
    np.savez_compressed(FIXTURE, **{name: pytorch_digests(name) for name in ("minilm", "resnet50")})
