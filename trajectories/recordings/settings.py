"""The table `motion.recording`: what a trajectory file leaves open."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from trajectories.recordings.axes import axes_matrix
from trajectories.settings import Settings, tidy
from trajectories.trajectory import RIGID

FormatName = Literal["tum", "openvins", "kitti", "euroc", "tartanair", "airsim", "aria", "matrix", "csv", "simgen"]


class RecordingSettings(Settings):
    """Each key is None until it is given."""

    format: FormatName | None = Field(None, description="Needed where the file's header does not tell")
    columns: tuple[str, ...] | None = Field(
        None, description='In place of the header, such as "time _ x y z qw qx qy qz". Unknown names are skipped'
    )
    axes: str | None = Field(
        None,
        description="Where the sensor's x, y and z point for someone who looks where the camera does. EuRoC's "
        'IMU is close to "up-right-forward"',
    )
    mounting: tuple[tuple[float, ...], ...] | None = Field(
        None, description="In place of axes, the 4x4 camera-to-sensor matrix in metres, such as EuRoC's T_BS"
    )
    left_handed: bool | None = Field(
        None,
        description="For Unity's files, which are \"right-up-forward\" with y up, and Unreal's, of which give the"
        " quaternion and not the angles",
    )
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = Field(None, description="The world's axis that points up")
    rate: float | None = Field(
        None,
        ge=0.01,
        le=100_000,
        description="Rows a second in a file without times, or frames a second if time_unit is frame",
    )
    time_unit: Literal["s", "ms", "us", "ns", "frame"] | None = Field(None, description="Of the times")
    length_unit: Literal["m", "cm", "mm"] | None = Field(None, description="Of the positions")
    angle_unit: Literal["deg", "rad"] | None = Field(None, description="Of yaw, pitch and roll")
    euler: Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"] | None = Field(
        None, description="The sensor's axes that yaw, then pitch, then roll turn about"
    )
    max_gap: float | None = Field(
        None,
        gt=0,
        description="The most seconds between rows that are interpolated. By default 2.5 times the median, and "
        "at least 0.05",
    )

    @field_validator("format", "up", "time_unit", "length_unit", "angle_unit", "euler", "axes", mode="before")
    @classmethod
    def _tidy_word(cls, word: Any) -> Any:
        return tidy(word).removeprefix("+") if isinstance(word, str) else word

    @field_validator("columns", mode="before")
    @classmethod
    def _split_columns(cls, names: Any) -> Any:
        return names.replace(",", " ").split() if isinstance(names, str) else names

    @field_validator("mounting", mode="before")
    @classmethod
    def _check_mounting(cls, rows: Any) -> Any:
        if rows is None:
            return None
        try:
            matrix = np.array(rows, float).reshape(4, 4)
        except (TypeError, ValueError):
            raise ValueError("should be a 4x4 matrix, as four rows of four numbers") from None
        rotation = matrix[:3, :3]
        if not (np.allclose(rotation.T @ rotation, np.eye(3), atol=RIGID) and np.allclose(matrix[3], [0, 0, 0, 1])):
            raise ValueError("should be a rotation beside a position in metres, above the row 0, 0, 0, 1")
        if np.abs(matrix[:3, 3]).max() > 10:
            raise ValueError("puts the camera over 10 m from the sensor. Its last column is in metres")
        return matrix.tolist()

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        if self.axes is not None and self.mounting:
            raise ValueError("give axes or mounting, not both")
        mounting = self.camera_to_sensor()
        mirrored = mounting is not None and np.linalg.det(mounting) < 0
        if mirrored and not self.left_handed:
            raise ValueError(
                "these axes are left-handed, and would mirror the path of a right-handed file. If the file is "
                "left-handed, as Unity's and Unreal's are, set left_handed = true"
            )
        if self.left_handed and not mirrored:
            raise ValueError('left_handed needs left-handed axes, such as "right-up-forward" for Unity')
        if self.euler and self.axes and np.array_equal(axes_matrix(self.axes), axes_matrix("forward-right-up")):
            raise ValueError(
                "in these axes, Unreal's and CARLA's pitch and roll turn against the usual rule. Save quaternions. Or "
                'negate z, leave left_handed out, and set axes = "forward-right-down", up = "-z" and euler = "zyx"'
            )
        return self

    @model_serializer(mode="wrap")
    def _leave_out_the_rest(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None}

    def camera_to_sensor(self) -> np.ndarray | None:
        """The 4x4 matrix that `axes` or `mounting` gives."""
        if self.axes is None and self.mounting is None:
            return None
        matrix = np.array(self.mounting or np.eye(4))
        left, _, right = np.linalg.svd(matrix[:3, :3])  # a calibration's rounded figures are not quite a rotation
        matrix[:3, :3] = left @ right if self.axes is None else axes_matrix(self.axes)
        return matrix
