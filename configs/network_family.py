"""Rules whose log R″ is the log rule's, to some power, plus a small neural network."""

import jax.numpy as jnp
import numpy as np

start = {
    "exponent": -1.0,
    "hidden": {"weights": np.array([-3.0, 1.0, 3.0]), "biases": np.array([1.0, 0.0, 1.0])},
    "output": np.full(3, 0.1),
}


def log_curvature(parameters, x):
    hidden = jnp.tanh(parameters["hidden"]["weights"] * (2 * x - 1) + parameters["hidden"]["biases"])
    return parameters["exponent"] * jnp.log(x * (1 - x)) + parameters["output"] @ hidden
