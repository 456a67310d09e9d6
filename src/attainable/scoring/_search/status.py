"""Result codes of a search."""

from enum import IntEnum


class SearchStatus(IntEnum):
    """Why a search ended. The integer values let compiled code return one for each search."""

    CONVERGED = 0
    MAX_STEPS = 1
    STALLED = 2
    DUALITY_GAP = 3
    UNRESOLVED = 4
    DIVERGENT = 5
    OVERFITTED = 6
    INFEASIBLE = 7

    @property
    def code(self) -> str:
        """As JSON spells it."""
        return _DESCRIPTIONS[self][0]

    @property
    def reason(self) -> str:
        """The cause and the remedy, or an empty string for `CONVERGED`."""
        return _DESCRIPTIONS[self][1]


_DESCRIPTIONS = {
    SearchStatus.CONVERGED: ("converged", ""),
    SearchStatus.MAX_STEPS: (
        "max_steps",
        "The optimiser used all of its steps with the gradient above the tolerance. Raise --steps.",
    ),
    SearchStatus.STALLED: (
        "stalled",
        "No step lowered the objective, or it became NaN, with the gradient above the tolerance. Check that the "
        "family and the objective are smooth in the parameters, or raise --restarts.",
    ),
    SearchStatus.DUALITY_GAP: (
        "duality_gap",
        "The multipliers of the constraints did not converge, so a better rule may satisfy them. Relax a constraint.",
    ),
    SearchStatus.UNRESOLVED: (
        "unresolved",
        "R″ changes too abruptly for the quadrature. Make the family smoother, or declare its breakpoints.",
    ),
    SearchStatus.DIVERGENT: (
        "divergent",
        "The rule's expected pay or index is infinite. Use a family whose R″ changes more slowly near 0 and 1.",
    ),
    SearchStatus.OVERFITTED: (
        "overfitted",
        "The error on independent quadrature nodes is over 2% above that on the search's own. The results are from "
        "the independent nodes, but a family with fewer parameters may do better.",
    ),
    SearchStatus.INFEASIBLE: (
        "infeasible",
        "No rule was found within the max loss, the floor on curvature and any other constraints. Relax one of them.",
    ),
}
