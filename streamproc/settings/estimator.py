"""Which estimator runs, and its parameters. The paper's symbol for each is in its help."""

from typing import Literal, Self

from pydantic import Field, model_validator

from streamproc.settings.base import Settings

EstimatorName = Literal["adaptive", "static", "bank"]


class EstimatorSettings(Settings, title="Estimator"):
    estimator: EstimatorName = "adaptive"
    """The paper's `adaptive` or `static` estimator, or the more accurate filter `bank`."""
    sigma_ref: float = Field(0.14, gt=0, le=10)
    """adaptive: the estimate's target standard deviation, relative to the rate. Larger is faster."""
    forgetting: float = Field(0.975, ge=0, le=1)
    """static: the share of its evidence that an ad keeps in each bucket (lambda)."""
    forgetting_min: float | None = Field(None, ge=0, le=1)
    """adaptive: the least forgetting factor (lambda_min). Default: 0.8, or 0 with --as-printed."""
    forgetting_max: float | None = Field(None, ge=0, le=1)
    """adaptive: the greatest forgetting factor (lambda_max). Default: 0.999, or 1 with --as-printed."""
    volume_forgetting: float = Field(0.99, ge=0, le=1)
    """adaptive: the forgetting factor of an ad's impressions per bucket (lambda_I)."""
    volume_prior_impressions: float = Field(0, ge=0, le=1e15)
    """adaptive: impressions with which that average starts (the first alpha_I)."""
    volume_prior_buckets: float = Field(0, ge=0, le=1e15)
    """adaptive: buckets with which that average starts (the first beta_I)."""
    prior_events: float = Field(0.25, ge=0, le=1e15)
    """Events that the prior adds to every ad."""
    prior_impressions: float | None = Field(None, ge=0, le=1e15)
    """Impressions that the prior adds to every ad. Default: as many as fit the shard's rates."""
    as_printed: bool = False
    """Use the paper's equations alone: the prior is only the first alpha and beta, and is forgotten."""
    hour_of_day: bool = True
    """bank: learn each ad's daily cycle, if it has one. Only for buckets of up to 3h."""
    spike_factor: float = Field(2, ge=1)
    """bank: a change by more than this factor is published only in part until a second bucket confirms it."""

    @property
    def forgetting_range(self) -> tuple[float, float]:
        """The bounds of lambda. They coincide for `static`."""
        if self.estimator == "static":
            return self.forgetting, self.forgetting
        least, greatest = (0.0, 1.0) if self.as_printed else (0.8, 0.999)
        return (
            least if self.forgetting_min is None else self.forgetting_min,
            greatest if self.forgetting_max is None else self.forgetting_max,
        )

    @model_validator(mode="after")
    def _parameters_agree(self) -> Self:
        least, greatest = self.forgetting_range
        if least > greatest:
            raise ValueError(f"--forgetting-min ({least:g}) is above --forgetting-max ({greatest:g})")
        if self.prior_impressions is not None and self.prior_events > self.prior_impressions:
            raise ValueError("--prior-events is above --prior-impressions, which is a rate over 1")
        if self.estimator == "bank" and self.as_printed:
            raise ValueError("--as-printed is for the paper's estimators: use --estimator adaptive or static")
        if self.estimator == "bank" and self.prior_events < 1e-6:
            raise ValueError("bank needs a prior: --prior-events must be at least 1e-6")
        return self
