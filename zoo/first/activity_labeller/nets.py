"""Per-reading networks for wearable sensor streams."""

from torch import nn

CHANNELS, ACTIVITIES = 12, 5


def activity_net(width, depth):
    layers = [nn.Linear(CHANNELS, width), nn.LayerNorm(width), nn.ReLU()]
    for _ in range(depth):
        layers += [nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, ACTIVITIES))
