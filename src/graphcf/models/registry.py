"""Every model that `auto` may blend and `update` may go on with, by name."""

from graphcf.models.baselines import BuyAgain, Popular, Recent
from graphcf.models.filter import Filter
from graphcf.models.learned import LearnedModel
from graphcf.models.lightgcn import LightGCN
from graphcf.models.mf import MF
from graphcf.models.ngcf import NGCF
from graphcf.models.ultragcn import UltraGCN

SINGLE_MODELS: dict[str, type[LearnedModel | Filter | Popular]] = {
    each.name: each for each in (NGCF, LightGCN, UltraGCN, MF, Filter, Popular, Recent, BuyAgain)
}
