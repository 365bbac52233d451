"""The base of this package's tables of settings."""

from typing import Any

from pydantic import BaseModel, ValidationError

from trajectories.errors import InputError


class Checked(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A table whose constructor raises `InputError` for a wrong key or value."""

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, one['loc']))}: {one['msg'].removeprefix('Value error, ')}".removeprefix(": ")
                for one in error.errors()
            )
            raise InputError(f"{type(self).__name__}: {'; '.join(problems)}.") from None

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]  # so that `model_validate` does not call it
