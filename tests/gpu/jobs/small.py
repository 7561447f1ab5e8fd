"""`small.py transformer|convolutions|inference` takes three steps that fit any GPU."""

import sys

import torch
from torch import nn

name = sys.argv[1]
with torch.device("cuda"):
    if name == "convolutions":
        layers = [nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()) for _ in range(8)]
    else:
        layers = [nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(6)]
    model, shape = nn.Sequential(*layers), (32, 64, 128, 128) if name == "convolutions" else (16, 512, 512)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    with torch.autocast("cuda"), torch.set_grad_enabled(name != "inference"):
        loss = model(torch.randn(shape, device="cuda")).float().square().mean()
    if loss.requires_grad:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
