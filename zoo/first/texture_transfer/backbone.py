"""A three-stage convolutional classifier."""

from torch import nn


def stage(inputs, outputs, stride):
    conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(conv, nn.GroupNorm(4, outputs), nn.ReLU())


class TextureNet(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.early = nn.Sequential(stage(3, 24, 1), stage(24, 48, 2))
        self.late = stage(48, 96, 2)
        self.fc = nn.Linear(96, classes)

    def forward(self, x):
        return self.fc(self.late(self.early(x)).mean(dim=(2, 3)))
