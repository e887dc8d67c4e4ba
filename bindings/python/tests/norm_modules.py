"""Norms as model libraries write them, and their lookalikes. Stored pickles name this module and its classes."""

import torch
from torch import nn


class OwnNorm(nn.Module):
    """Its result has the wider of the two types."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(0.5, 2, width))
        self.variance_epsilon = 1e-3

    def scaled(self, x):
        return (x.float() / (x.float().square().mean(-1, keepdim=True) + self.variance_epsilon).sqrt()).to(x.dtype)

    def forward(self, x):
        return self.scaled(x) * self.weight


class KeepsInputType(OwnNorm):
    def forward(self, x):
        return super().forward(x).to(x.dtype)


class GivesSingles(OwnNorm):
    def forward(self, x):
        return self.weight * self.scaled(x.float())


class AddsOne(OwnNorm):
    def forward(self, x):
        return self.scaled(x) * (1 + self.weight)


class Centres(OwnNorm):
    def forward(self, x):
        return super().forward(x - x.mean(-1, keepdim=True))


class AddsEpsilonLast(OwnNorm):
    def forward(self, x):
        return x / (x.square().mean(-1, keepdim=True).sqrt() + self.variance_epsilon) * self.weight


class Gated(OwnNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


class ChannelsFirst(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Renamed(nn.RMSNorm):
    pass


class FollowsWeightType(OwnNorm):
    """It branches on a type, as T5's does."""

    def forward(self, hidden_states):
        y = hidden_states * (hidden_states.float().pow(2).mean(-1, keepdim=True) + self.variance_epsilon).rsqrt()
        is_half = self.weight.dtype in (torch.float16, torch.bfloat16)
        return self.weight * (y.to(self.weight.dtype) if is_half else y)


class ChannelsFirstForImages(OwnNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1) if x.ndim == 4 else super().forward(x)


class MayClamp(OwnNorm):
    limit = None

    def forward(self, x):
        return super().forward(x if self.limit is None else x.clamp(-self.limit, self.limit))


class Clamps(MayClamp):
    limit = 1e4


class Written(OwnNorm):
    """Its `forward` is the function `formula` of the input, the weight and epsilon."""

    def forward(self, x):
        return self.formula(x, self.weight, self.variance_epsilon)


def written_as(formula, width=8):
    return type("Written", (Written,), {"formula": staticmethod(formula)})(width)
