"""The direction and bound that a name implies, if the whole name is a known metric with known qualifiers."""

import re
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from attainable._tables import split_name
from attainable._tables.array_types import GroupFloats, GroupMask


class Metric(Enum):
    UNKNOWN = auto()
    SCORE = auto()  # `score` or `value`: a result, with no direction
    FRACTION = auto()  # higher is better, up to 1 or 100
    GAIN = auto()  # higher is better
    NEGATED_ERROR = auto()  # higher is better, up to 0
    ERROR = auto()  # lower is better, and cannot be negative
    LOSS = auto()  # lower is better, and can be negative


SIGNS = {Metric.FRACTION: -1, Metric.GAIN: -1, Metric.NEGATED_ERROR: -1, Metric.ERROR: 1, Metric.LOSS: 1}

# These match the words of a name that remain without its qualifiers, joined.
_METRIC_PATTERNS = {
    Metric.SCORE: r"|mark|points|objective|fitness|performance|punktzahl|ergebnis",
    Metric.FRACTION: r"acc(uracy)?\d*|(roc|pr)?auc|auc(roc|pr)|auroc|aupr?c|f(1|measure)|precision|recall|map\d*|m?iou"
    r"|dice|bleu\d?|rouge[12l]?|ndcg\d*|mrr|exactmatch|r(2|²|squared)|mcc|kappa|qwk|ssim|(pearson|spearman)r?"
    r"|success|win",
    Metric.GAIN: r"reward|psnr|elo|loglikelihood",
    Metric.ERROR: r"logloss|crossentropy|brier|((root)?squared(log)?|absolute(percentage)?)?err(or)?s?"
    r"|r?mse|r?msle|mae|s?mape|mase|wer|cer|eer|fid|crps|lpips",
    Metric.LOSS: r"loss|nll|neg(ative)?loglikelihood|perplexity|ppl",
}
_SPLIT_PATTERN = r"train(ing)?|val(id(ation)?)?|test|eval(uation)?|dev|holdout|cv|oof|public|private"
_QUALIFIER_PATTERN = (
    rf"{_SPLIT_PATTERN}|best|final|mean|avg|average|median|macro|micro|weighted|balanced|overall|total|binary"
    r"|categorical|top\d*|percent|pct|rate"
)
_SCORE_WORD_PATTERN = r"scores?|values?|metrics?|result"
_UNBOUNDED_PATTERN = r"nll|(log)?lik(elihood)?|logp|elbo|[abd]ic|waic|energy|log(2|10)?|ln"


@lru_cache(maxsize=1 << 15)
def identify_metric(name: str) -> Metric:
    """The metric that a name such as `metrics.val_auc` or `neg_log_loss` stands for."""
    words = split_name(re.sub(r"(?i)(?<![a-z])top[-_ ]?\d+|@\d+", " top ", name))
    core_words = [word for word in words if not re.fullmatch(f"{_QUALIFIER_PATTERN}|{_SCORE_WORD_PATTERN}", word)]
    if re.match(r"\s*[-−]", name) or not (core_words or any(re.fullmatch(_SCORE_WORD_PATTERN, word) for word in words)):
        return Metric.UNKNOWN
    core = "".join(core_words)
    if re.fullmatch(f"neg(ative|ated)?({_METRIC_PATTERNS[Metric.ERROR]})", core):
        return Metric.NEGATED_ERROR
    return next((metric for metric, pattern in _METRIC_PATTERNS.items() if re.fullmatch(pattern, core)), Metric.UNKNOWN)


def may_name_result(name: str) -> bool:
    """Whether any word of a name is a metric or a data split. A match is listed in errors, but never selected."""
    return any(
        identify_metric(word) is not Metric.UNKNOWN or re.fullmatch(_SPLIT_PATTERN, word) for word in split_name(name)
    )


@lru_cache(maxsize=1 << 15)
def may_be_negative(name: str) -> bool:
    """Whether a name suggests a quantity that 0 does not bound, such as a log-likelihood."""
    return identify_metric(name) is not Metric.ERROR and any(
        re.fullmatch(_UNBOUNDED_PATTERN, word) for word in split_name(name)
    )


def has_fraction_scale(medians: GroupFloats, is_percent: GroupMask) -> GroupMask:
    """Whether "90%" means 0.9 beside values with these medians. `is_percent` is from their cells or their name."""
    return ~is_percent & (np.abs(medians) <= 1)


def is_percent_name(name: str) -> bool:
    return "%" in name or bool({"percent", "pct"} & set(split_name(name)))
