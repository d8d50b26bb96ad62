"""The options of an estimator and of its model, as the `Param`s of `pyspark.ml`."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pyspark.ml.param import Param, Params

from tfidf_spark.api.calls import python_call
from tfidf_spark.errors import InputError
from tfidf_spark.messages import in_python
from tfidf_spark.settings import COLUMNS, OPTIONS, RECIPE, TERMS, WEIGHTS, Settings, checked, options_in, require_known

READING = [*options_in(COLUMNS), "task_memory"]
"""A fitted model may differ from its estimator in these."""

FITTING = options_in(RECIPE, TERMS, WEIGHTS)
"""These decide a model's terms and weights."""


@python_call
def _param_value(option: str, given: Any) -> Any:
    value = checked(OPTIONS[option], given)
    return list(value) if isinstance(value, tuple) else value  # `explainParam` cannot print a tuple.


def _column_name(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"features_column must be a column's name, not {value!r}.")
    return value


class TfidfParams(Params):
    """Each option is a Param under its own name, such as `min_df`."""

    features_column = Param(
        Params._dummy(), "features_column", "add this column of MLlib vectors to all the others", _column_name
    )

    if TYPE_CHECKING:

        def __getattr__(self, option: str) -> Param[Any]: ...

    @python_call
    def setParams(self, **options: Any) -> Self:  # noqa: N802  # This is the name in all of pyspark.ml.
        """Set options by name. Whether they combine is checked when they are used, so their order is free."""
        require_known(options, [*READING, *FITTING, "features_column"])
        return self._set(**options)

    def set(self, param: Param[Any], value: Any) -> None:
        """Set one option. The inherited method would turn an InputError into a plain ValueError."""
        self._shouldOwn(param)
        self._set(**{param.name: value})

    @property
    def _features(self) -> str | None:
        return self.getOrDefault(self.features_column) or None

    def _given(self) -> dict[str, Any]:
        return {param.name: value for param, value in self._paramMap.items() if param.name in OPTIONS}

    def _suited_to_features(self, settings: Settings) -> Settings:
        if self._features and settings.split:
            raise InputError("features_column gives one vector for each row. Drop split.")
        return settings


for _name in (*READING, *FITTING):
    _about = in_python(OPTIONS[_name].metadata["help"])
    setattr(TfidfParams, _name, Param(Params._dummy(), _name, _about, partial(_param_value, _name)))
