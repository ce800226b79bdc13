"""Training by autograd and torch.optim.Adam."""

import torch

from equations.encoders import ENCODERS, mf
from equations.losses import LOSSES

TABLES = "users", "items"


class Reference:
    def __init__(self, model, s, R, start, steps):
        self.s, self.R, self._encoder, self._steps = s, R, ENCODERS[model], steps
        self.parameters = {
            name: torch.tensor(array, dtype=R.dtype, requires_grad=True)
            for name, array in start.items()
        }
        groups = [
            {"params": [p], "lr": s.lr * (1 if name in TABLES else s.layer_lr_scale)}
            for name, p in self.parameters.items()
        ]
        self.adam = torch.optim.Adam(groups, betas=(0.9, s.beta2))
        self._schedule = torch.optim.lr_scheduler.LambdaLR(self.adam, self._rate)
        self._owed = {name: R.new_zeros(len(p)) for name, p in self.parameters.items()}

    def vectors(self, masks=None):
        return self._encoder(self.s, self.R, self.parameters, masks)

    def step(self, draws, masks, share, lazy):
        """The loss before the step. `lazy` names the tables whose unused rows are skipped."""
        s, vectors = self.s, self.vectors(masks)
        loss, counts = LOSSES[s.objective](s, self.R, *vectors.split(self.R.shape), draws)
        skipped = {}
        for name in lazy:
            (gradient,) = torch.autograd.grad(loss, self.parameters[name], retain_graph=True)
            skipped[name] = (gradient == 0).all(1)
        if s.l2_on.startswith("batch"):
            rows = vectors if s.l2_on == "batch_vectors" else mf(s, self.R, self.parameters)
            loss = loss + s.l2 / 2 * counts @ rows.square().sum(1)
        else:
            loss = loss + self._whole_penalty(s.l2 * (share if s.l2_on == "epoch" else 1), skipped)
        self.adam.zero_grad()
        loss.backward()
        before = {name: [each.clone() for each in self.state(name)] for name in skipped}
        self.adam.step()
        self._schedule.step()
        for name, rows in skipped.items():
            for now, then in zip(self.state(name), before[name], strict=True):
                now[rows] = then[rows]
        return loss.item()

    def state(self, name):
        """A parameter and its two moments."""
        value = self.parameters[name]
        moments = self.adam.state.get(value, {})
        return value.data, *(moments.get(m, 0 * value.data) for m in ("exp_avg", "exp_avg_sq"))

    def _whole_penalty(self, l2, skipped):
        """A row that is skipped pays for the steps that it missed when it is next used."""
        penalty = 0
        for name, value in self.parameters.items():
            owed = self._owed[name] + l2
            self._owed[name] = owed * skipped.get(name, 0)
            penalty = penalty + (owed - self._owed[name]) @ value.square().sum(1) / 2
        return penalty

    def _rate(self, step):
        """Constant, then straight down to zero over the last `lr_decay` of the steps."""
        decaying = self.s.lr_decay * self._steps
        return 1 if step <= self._steps - decaying else (self._steps - step) / decaying
