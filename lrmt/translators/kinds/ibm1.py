"""IBM Model 1 for one direction."""

from typing import Any, Literal

from lrmt.translators.kinds.phrase import StatisticalSpec


class Ibm1Spec(StatisticalSpec):
    kind: Literal["ibm1"] = "ibm1"

    def model_class(self) -> Any:
        from lrmt.statistical.ibm1 import Ibm1Model

        return Ibm1Model


SPEC = Ibm1Spec
