"""Ready-made algorithms for federated training and evaluation."""

from hansa.learning.algorithms._baselines import build_baseline
from hansa.learning.algorithms._evaluation import build_evaluation, build_fed_eval
from hansa.learning.algorithms._fed_buff import FedBuffSchedule, build_fed_buff
from hansa.learning.algorithms._kmeans import build_fed_kmeans
from hansa.learning.algorithms._personalization import (
    FineTuning,
    build_personalization_eval_computation,
)
from hansa.learning.algorithms._reconstruction import build_fed_recon, build_fed_recon_eval
from hansa.learning.algorithms._training import (
    build_fed_sgd,
    build_mime_lite_with_optimizer_schedule,
    build_scaffold,
    build_unweighted_fed_avg,
    build_unweighted_fed_prox,
    build_unweighted_mime_lite,
    build_weighted_fed_avg,
    build_weighted_fed_avg_with_optimizer_schedule,
    build_weighted_fed_prox,
    build_weighted_mime_lite,
)

__all__ = [
    "FedBuffSchedule",
    "FineTuning",
    "build_baseline",
    "build_evaluation",
    "build_fed_buff",
    "build_fed_eval",
    "build_fed_kmeans",
    "build_fed_recon",
    "build_fed_recon_eval",
    "build_fed_sgd",
    "build_mime_lite_with_optimizer_schedule",
    "build_personalization_eval_computation",
    "build_scaffold",
    "build_unweighted_fed_avg",
    "build_unweighted_fed_prox",
    "build_unweighted_mime_lite",
    "build_weighted_fed_avg",
    "build_weighted_fed_avg_with_optimizer_schedule",
    "build_weighted_fed_prox",
    "build_weighted_mime_lite",
]
