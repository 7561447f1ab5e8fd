"""Tells each run's most reserved bytes under each of its limits, or None where it ran out of memory."""

import json
import multiprocessing
import sys
from pathlib import Path

import probe
import torch
import torch._dynamo  # Once, since each fork's optimizer would import it.
import torchvision

MODELS = {
    "ConvNeXtTiny": ("convnext_tiny", 1000),
    "ConvNeXtBase": ("convnext_base", 1000),
    "MnasNet": ("mnasnet1_0", 10),
    "MobeNetV3Small": ("mobilenet_v3_small", 10),
    "MobeNetV3Large": ("mobilenet_v3_large", 10),
    "MobileNetV2": ("mobilenet_v2", 1000),
    "RegNetX400MF": ("regnet_x_400mf", 1000),
    "RegNetY400MF": ("regnet_y_400mf", 1000),
    **{name: (name.lower(), 1000) for name in ("VGG16", "VGG19", "ResNet101", "ResNet152")},
}
built = {key: torchvision.models.get_model(name, num_classes=n).to("meta") for key, (name, n) in MODELS.items()}


def train(run):
    model = built[run["model"]].to_empty(device="cuda")
    optimizer = getattr(torch.optim, run["optimizer"])(model.parameters(), lr=1e-3)
    for _ in range(4):
        if run["zeroes_first"]:
            optimizer.zero_grad()
        images = torch.empty(run["batch"], 3, 86, 86, device="cuda")
        labels = torch.empty(run["batch"], dtype=torch.long, device="cuda")
        scores = model(images)
        loss = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def peak_of(run, limit):
    if limit:
        torch.cuda.set_per_process_memory_fraction(min(limit / torch.cuda.get_device_properties(0).total_memory, 1.0))
    try:
        train(run)
    except RuntimeError as error:
        if "out of memory" not in str(error) and "unable to find an engine" not in str(error):
            raise
        return None
    return torch.cuda.max_memory_reserved()


runs = json.loads(Path(sys.argv[1]).read_text())
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    probe.tell("result", [pool.starmap(peak_of, [(run, limit) for limit, _ in run["ran_out"]], 1) for run in runs])
