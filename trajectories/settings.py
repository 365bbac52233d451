"""The base of every table in a configuration."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator

from trajectories.errors import InputError, suggest


def tidy(word: Any) -> Any:
    """A key or a keyword as it is meant, whatever its case and the spaces around it."""
    return word.strip().lower() if isinstance(word, str) else word


class Settings(BaseModel):
    """An immutable table that refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True, validate_default=True
    )

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Self:
        """Validate a user's table, or raise an `InputError` that names the first wrong key."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        names = {name.lower(): name for name in cls.model_fields}  # a user's function may have capitals in them
        tidied = {names.get(tidy(key), tidy(key)): value for key, value in table.items()}
        if len(tidied) < len(table):
            raise ValueError(f"one key is given twice, in different spellings, among {', '.join(table)}")
        for key in tidied:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields, _inner_keys(cls))}")
        return tidied

    @field_validator("*", mode="before")
    @classmethod
    def _check_value(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and kind in (int, float):
            raise ValueError("expected a number, not true or false")
        if get_origin(kind) is Literal and isinstance(value, str) and tidy(value) in get_args(kind):
            return tidy(value)
        return value


def _inner_keys(kind: Any) -> list[str]:
    """The dotted keys of the tables within a type, for a user who has left a table's name out."""
    if not (isinstance(kind, type) and issubclass(kind, Settings)):
        return [key for part in get_args(kind) for key in _inner_keys(part)]
    inner = [f"{name}.{key}" for name, field in kind.model_fields.items() for key in _inner_keys(field.annotation)]
    return [*kind.model_fields, *inner]


def explain(error: ValidationError) -> str:
    """The first of pydantic's complaints as one line, led by its dotted key."""
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"])
    if first["type"] == "value_error":
        problem = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        problem = "this key is required"
    elif first["type"] == "model_type":
        problem = f"should be a table of keys, not {first['input']!r}"
    else:
        problem = f"{first['msg'].removeprefix('Input ')}, not {first['input']!r:.80}"
    return f"{key}: {problem}" if key else problem
