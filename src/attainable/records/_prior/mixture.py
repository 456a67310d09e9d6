"""The mixture model's prior: a small network from a board's features to each kind's parameters. Format version 2."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from attainable._jax.trace_cache import register_result_type
from attainable.records._arrays import NamespaceArray, get_namespace
from attainable.records._history import Histories
from attainable.records._prior.base import PARAMETERS, Prior, StoredPrior, to_row_dict
from attainable.records._prior.features import FEATURES, compute_features

KINDS = ("independent", "search", "learning", "s_curve")
IS_S_CURVE = np.array(KINDS) == "s_curve"
IS_AUTOMATED = np.isin(KINDS, ("independent", "search"))
MIXTURE_PARAMETERS = (*PARAMETERS, "weight", "at_limit", "floor")
HIDDEN_SIZE = 48

# Finite, since a study may hold enqueued trials, or trials of another sampler, that its scores then reveal.
_RULED_OUT_LOG_ODDS = 4.0
_RECORD_LIST_LOG_ODDS, _RECORD_LIST_TREND = 8.0, -0.9
_MAX_S_CURVE_ROOM = 50  # spreads; a more distant bound says nothing of an S-curve's limit


@register_result_type
class Network(NamedTuple):
    """One hidden layer, beside a direct connection. NumPy evaluates it for a fit, and JAX while it is trained."""

    hidden_weights: Float[NamespaceArray, "feature hidden"]
    hidden_bias: Float[NamespaceArray, " hidden"]
    output_weights: Float[NamespaceArray, "hidden+feature kind*parameter"]
    output_bias: Float[NamespaceArray, "kind parameter"]

    def compute_parameters(
        self,
        features: Float[NamespaceArray, "board feature"],
        closeness: Float[NamespaceArray, " board"],
        dropout_scales: Float[NamespaceArray, "#board #hidden"] = 1.0,
    ) -> Float[NamespaceArray, "board kind parameter"]:
        """Return the `MIXTURE_PARAMETERS`. Unlike a matrix product, `vecmat` rounds alike in a batch of any size."""
        xp = get_namespace(features)
        inputs = xp.vecmat(features, self.hidden_weights) + self.hidden_bias
        hidden = inputs * (1 + xp.tanh(0.85 * inputs)) / 2 * dropout_scales  # the sigmoid form of GELU
        outputs = xp.vecmat(xp.concat([hidden, features], axis=-1), self.output_weights)
        # An S-curve's reach is relative to the room, however small the spread is so far.
        room_offsets = -xp.log(xp.where(closeness > 0, closeness + 1 / _MAX_S_CURVE_ROOM, 1))[:, None, None]
        is_offset = np.outer(IS_S_CURVE, np.array(MIXTURE_PARAMETERS) == "reach")
        return self.output_bias + outputs.reshape(-1, *is_offset.shape) + is_offset * room_offsets


@dataclass(frozen=True, eq=False, repr=False)
class MixturePrior(Prior):
    """A prior for the mixture model.

    Attributes:
        ranges: Each feature's lower limit, mean, standard deviation and upper limit. The prior does not extrapolate.
    """

    version = 2
    network: Network
    ranges: Float[np.ndarray, "feature 4"]

    def compute_parameters(self, histories: Histories) -> Float[np.ndarray, "board kind parameter"]:
        """Return the `MIXTURE_PARAMETERS`, with little weight on a kind that the board's source rules out."""
        features = compute_features(histories)
        parameters = self.network.compute_parameters(standardize_features(features, self.ranges), 1 / histories.room)
        logits = parameters[..., MIXTURE_PARAMETERS.index("weight")]
        logits -= _RULED_OUT_LOG_ODDS * ~find_possible_kinds(histories)
        logits -= _RECORD_LIST_LOG_ODDS * np.outer(find_record_lists(features) & ~histories.is_fraction, IS_S_CURVE)
        return parameters

    def compute_learning_parameters(self, histories: Histories) -> Float[np.ndarray, "board parameter"]:
        """Return the mean over the kinds, by their prior weights, with each stride at its kind's median gap."""
        parameters = self.compute_parameters(histories)
        weights = softmax(parameters[..., MIXTURE_PARAMETERS.index("weight")], axis=1)
        reaches = parameters[..., PARAMETERS.index("reach")]
        gaps = 1 / (np.exp(-reaches) + 1 / histories.room[:, None])
        parameters[..., PARAMETERS.index("stride")] -= np.log1p(gaps * ~IS_S_CURVE)
        return np.vecmat(weights, parameters[..., : len(PARAMETERS)])

    @classmethod
    def _from_stored(cls, stored: StoredPrior, **common_fields: Any) -> Self:
        output_shape = (len(KINDS), len(MIXTURE_PARAMETERS))
        network = Network(
            stored.read_array("hidden_weights", (len(FEATURES), HIDDEN_SIZE), FEATURES),
            stored.read_array("hidden_bias", (HIDDEN_SIZE,)),
            stored.read_array("output_weights", (HIDDEN_SIZE + len(FEATURES), int(np.prod(output_shape)))),
            stored.read_array("output_bias", output_shape, KINDS),
        )
        return cls(network=network, ranges=stored.read_array("ranges", (len(FEATURES), 4), FEATURES), **common_fields)

    def _to_stored(self) -> dict[str, Any]:
        return {
            "parameters": list(MIXTURE_PARAMETERS),
            "ranges": to_row_dict(FEATURES, self.ranges),
            "hidden_weights": to_row_dict(FEATURES, self.network.hidden_weights),
            "hidden_bias": self.network.hidden_bias.tolist(),
            "output_weights": self.network.output_weights.tolist(),
            "output_bias": to_row_dict(KINDS, self.network.output_bias),
        }


def find_possible_kinds(histories: Histories) -> Bool[np.ndarray, "board kind"]:
    """Return False for each kind that a board's source rules out. A search tool may be running a random sampler."""
    known_kinds = histories.get_column("kind", object)[:, None]
    is_independent = np.array(KINDS) == "independent"
    return np.select([known_kinds == "independent", known_kinds == "search"], [is_independent, IS_AUTOMATED], True)


def find_record_lists(features: Float[np.ndarray, "board feature"]) -> Bool[np.ndarray, " board"]:
    """Return whether almost every row is a record. Such a list, of race times say, may never approach its bound."""
    return features[:, FEATURES.index("trend")] < _RECORD_LIST_TREND


def standardize_features(
    features: Float[np.ndarray, "board feature"], ranges: Float[np.ndarray, "feature 4"]
) -> Float[np.ndarray, "board feature"]:
    minimum, mean, deviation, maximum = ranges.T
    return (features.clip(minimum, maximum) - mean) / deviation
