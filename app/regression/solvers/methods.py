"""Every solver, by the `method` that asks for it."""

from collections.abc import Callable

from app.regression.solvers.descent import descend
from app.regression.solvers.objective import Objective, Solved
from app.regression.solvers.robust import resist

SOLVERS: dict[str, Callable[[Objective], Solved]] = {
    "ols": lambda objective: Solved(objective.optimum),
    "gradient_descent": descend,
    "robust": resist,
}
