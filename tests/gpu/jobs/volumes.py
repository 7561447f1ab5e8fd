"""Segments volumes with a 3D U-Net in float32. With a batch of 64 it is too large for 80 GB."""

import sys

import torch
from torch import nn


def layers(given, made):
    return [nn.Conv3d(given, made, 3, padding=1), nn.InstanceNorm3d(made), nn.LeakyReLU(inplace=True)]


class Level(nn.Module):
    def __init__(self, given, made, depth):
        super().__init__()
        self.first = nn.Sequential(*layers(given, made), *layers(made, made))
        self.below = None
        if depth:
            up = nn.ConvTranspose3d(2 * made, made, 2, 2)
            self.below = nn.Sequential(nn.MaxPool3d(2), Level(made, 2 * made, depth - 1), up)
            self.last = nn.Sequential(*layers(2 * made, made))

    def forward(self, x):
        x = self.first(x)
        return self.last(torch.cat([x, self.below(x)], 1)) if self.below else x


batch = int(sys.argv[1])
model = nn.Sequential(Level(1, 32, 3), nn.Conv3d(32, 3, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    scans, masks = (
        torch.randn(batch, 1, 96, 96, 96, device="cuda"),
        torch.randint(3, (batch, 96, 96, 96), device="cuda"),
    )
    nn.functional.cross_entropy(model(scans), masks).backward()
    optimizer.step()
    optimizer.zero_grad()
