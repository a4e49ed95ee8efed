"""What a study file may say."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

_Sweep = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class DomainSpec(BaseModel):
    """Every other key goes to the domain's constructor, which checks it."""

    model_config = ConfigDict(extra="allow", strict=True)
    kind: Literal["box", "ball", "simplex"] = "box"


class DataSpec(_Table):
    file: str
    columns: list[str] = Field(min_length=1)
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8"


class ProblemSpec(_Table):
    name: str | None = None
    loss: str | None = None
    domain: DomainSpec | None = None
    data: DataSpec | None = None
    rounds: int | None = None
    lipschitz: float | None = None

    @model_validator(mode="after")
    def _named_or_described(self) -> Self:
        if self.name is not None and (extra := self.model_fields_set - {"name"}):
            raise ValueError(
                f"a problem of the catalogue takes only its name, not {', '.join(sorted(extra))}"
            )
        if self.name is None and (missing := {"loss", "domain", "data"} - self.model_fields_set):
            raise ValueError(
                f"give name, or else loss, domain and data; missing: {', '.join(sorted(missing))}"
            )
        return self


class OracleSpec(BaseModel):
    """Every other key goes to the oracle's constructor, which checks it."""

    model_config = ConfigDict(extra="allow", strict=True)
    kind: Literal["multistart", "textbook", "grid", "linear", "branch-and-bound", "degraded"] = "multistart"


class LearnerSpec(_Table):
    kind: Literal["ftl", "ftpl", "oftpl"]
    eta: Annotated[list[float | Literal["theory"]], _Sweep, Field(min_length=1)] = ["theory"]
    resample: bool = True
    oracle: OracleSpec | None = None

    @model_validator(mode="after")
    def _leader_has_no_noise(self) -> Self:
        if self.kind == "ftl" and (extra := self.model_fields_set & {"eta", "resample"}):
            raise ValueError(f"ftl has no noise, so it takes no {' or '.join(sorted(extra))}")
        if len(set(self.eta)) < len(self.eta):
            raise ValueError("eta lists a value twice")
        return self


class Study(_Table):
    seeds: int = Field(default=1024, ge=1)
    key: int = Field(default=0, ge=0)
    precision: Literal["float32", "float64"] = "float32"
    problem: ProblemSpec
    learners: dict[str, LearnerSpec] = Field(min_length=1)


def bundled_studies() -> dict[str, Path]:
    return {
        path.stem: path for path in sorted(Path(str(resources.files(__package__)), "bundled").glob("*.toml"))
    }


def locate(study: str) -> Path:
    """A study file's path, or a bundled study's."""
    if Path(study).is_file():
        return Path(study)
    if study not in (bundled := bundled_studies()):
        raise FileNotFoundError(f"{study} is neither a file nor a bundled study ({', '.join(bundled)})")
    return bundled[study]


def read_study(path: Path) -> Study:
    try:
        return Study.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it with that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise ValueError(
            "\n  ".join([f"{path} is not a valid study:", *map(_explain, error.errors())])
        ) from error


def _explain(error: Any) -> str:
    reason = (
        "unknown key" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
    )
    return f"{'.'.join(map(str, error['loc']))}: {reason}"
