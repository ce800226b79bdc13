"""What the learned models and the filter share: choosing their signals after their own settings."""

from collections.abc import Mapping
from typing import Any

from graphcf.models import blending, groups, validation
from graphcf.models.baselines import best_half_life
from graphcf.models.model import Job
from graphcf.scoring.scorers import Scorer
from graphcf.scoring.signals import SignalSettings, Weighted
from graphcf.training.loop import METRIC


def starting_signals(
    job: Job, held_out: validation.HeldOut, settings: Mapping[str, Any], given: Mapping[str, Any]
) -> SignalSettings:
    """The signals among `settings`, with the half-life of trends chosen if that is open."""
    values = {name: settings[name] for name in SignalSettings.model_fields}
    if held_out.later and "trend_half_life" not in given:
        values["trend_half_life"] = best_half_life(held_out, job.backend)
    return SignalSettings(**values)


def choose_signals(
    job: Job,
    held_out: validation.HeldOut,
    scorer: Scorer,
    settings: Mapping[str, Any],
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """The signals that suit a scorer which was fitted to the held-out data's training part."""
    start = blending.Blend([Weighted(scorer)], starting_signals(job, held_out, settings, given))
    names = blending.open_signals(held_out, given)
    blend, score = blending.best_blend(start, names, held_out, job.backend)
    chosen = job.train.ranks.decided(lambda: groups.flat(blend.signals))
    shown = validation.listed({name: chosen[name] for name in names})
    job.loop.progress.say(f"Chose {shown}: validation {METRIC} {score:.4f}.")
    return chosen
