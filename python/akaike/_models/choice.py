"""Which kind of model a family and a design call for."""

from .._design.design import Design, Observed
from .cox import Cox
from .family import Family
from .glm import Glm
from .mixed import Mixed
from .model import Model


def model_for(family: Family, design: Design, observed: Observed) -> Model:
    return (Cox if family.name == "cox" else Mixed if design.random else Glm)(family, design, observed)
