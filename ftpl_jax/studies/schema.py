"""The top level of a study file. What its tables may say follows from signatures: see `recipes`."""

import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ftpl_jax.simulation.estimators.choice import check_method
from ftpl_jax.simulation.options import Options
from ftpl_jax.studies.faults import StudyError, unknown


@dataclass(frozen=True)
class StudyOptions(Options):
    """The settings above the first table: the arguments of `simulate`, and the precision."""

    key: Annotated[int, Field(ge=0, lt=2**64)] = 0
    precision: Literal["float32", "float64"] = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_method(self.method)


class Study(BaseModel):
    """Keys that are not named here are those of `StudyOptions`."""

    model_config = ConfigDict(extra="allow", strict=True)
    title: str = ""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    problem: dict[str, Any] | None = None
    learners: dict[str, dict[str, Any]] = {}
    game: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        known = [*(field.name for field in fields(StudyOptions)), *type(self).model_fields]
        for key in self.options.keys() - known:
            raise unknown(key, "key", key, known)
        if self.game is None:
            if self.problem is None or not self.learners:
                raise ValueError("it needs a [problem] and at least one [learners.LABEL], or else a [game]")
        elif idle := self.model_fields_set - {"title", "sweep", "game", "key", "precision", "comparator"}:
            raise ValueError(f"a study of a [game] takes no {', '.join(sorted(idle))}")
        return self

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


def read_study(path: Path) -> tuple[Study, str]:
    """The study, and its text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return Study.model_validate(tomllib.loads(text)), text
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text; save it with that encoding") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StudyError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        reasons = "; ".join(map(_explain, error.errors()))
        raise StudyError(f"{path} is not a valid study: {reasons}") from error


def _explain(error: Any) -> str:
    reason = error["msg"].removeprefix("Value error, ").replace("dictionary", "table")
    return f"{'.'.join(map(str, error['loc']))}: {reason}" if error["loc"] else reason
