"""Trains ViT-L/16 with mixed precision. With a batch of 512 it is too large for 80 GB."""

import sys

import torch
import torchvision

batch = int(sys.argv[1])
with torch.device("cuda"):
    model = torchvision.models.vit_l_16()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    images, labels = torch.randn(batch, 3, 224, 224, device="cuda"), torch.randint(1000, (batch,), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
