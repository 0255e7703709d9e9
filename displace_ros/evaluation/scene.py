"""A small renderer of textured walls, with exact depth and poses. The world's z is up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from displace_ros.camera import Camera
from displace_ros.evaluation import textures
from displace_ros.geometry import inverse, rigid, transform

Point = tuple[float, float]
Texture = Callable[[int, float, float], np.ndarray]

CAMERA = Camera(480, 360, 340.0, 340.0, 239.5, 179.5)
WALL_HEIGHT_M = 3.0
FORWARD_T_OPTICAL = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), [0, 0, 0])
"""From a camera's optical axes (z ahead, y down) to a robot's (x ahead, z up)."""


@dataclass(frozen=True)
class Light:
    gain: float = 1.0
    tint_bgr: tuple[float, float, float] = (1.0, 1.0, 1.0)
    lamp_reach_m: float = 0.0
    """Where not 0, the light is a lamp on the camera, half as bright at this distance."""
    pools: float = 0.0
    """How unevenly light falls in the world, from 0 to 1."""
    noise: float = 1.5


DAY = Light()
DUSK = Light(gain=0.55, tint_bgr=(0.7, 0.85, 1.15), pools=0.5, noise=3.0)
NIGHT = Light(gain=0.45, tint_bgr=(0.6, 0.9, 1.1), lamp_reach_m=3.5, pools=0.7, noise=4.0)


@dataclass(frozen=True)
class Wall:
    """Stands on the floor. Its texture runs from `start` to `end`, and shows on both sides."""

    start: Point
    end: Point
    seed: int
    texture: Texture = textures.mural
    height_m: float = WALL_HEIGHT_M

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        """The texture at falling sizes, so that a far wall does not shimmer."""
        levels = [self.texture(self.seed, float(np.hypot(*np.subtract(self.end, self.start))), self.height_m)]
        for _ in range(3):
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return levels


def room(corners: Sequence[Point], seed: int, texture: Texture = textures.mural) -> list[Wall]:
    """A closed ring of walls."""
    ends = [*corners[1:], corners[0]]
    return [Wall(a, b, 100 * seed + i, texture) for i, (a, b) in enumerate(zip(corners, ends, strict=True))]


def rectangle(left: float, bottom: float, right: float, top: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def block(seed: int = 0, width_m: float = 18.0, depth_m: float = 12.0) -> tuple[list[Wall], list[Point]]:
    """A street 4 m wide round a block: its walls, and the waypoints of one lap."""
    inner = rectangle(4, 4, width_m - 4, depth_m - 4)[::-1]
    walls = room(rectangle(0, 0, width_m, depth_m), 2 * seed) + room(inner, 2 * seed + 1)
    start = (width_m / 2, 2.0)
    return walls, [start, (width_m - 2, 2), (width_m - 2, depth_m - 2), (2, depth_m - 2), (2, 2), start]


def camera_at(x: float, y: float, yaw_deg: float, roll_deg: float = 0.0, height_m: float = 1.3) -> np.ndarray:
    """Return world_T_camera of a level camera's optical frame."""
    rotation = Rotation.from_euler("ZX", [yaw_deg, roll_deg], degrees=True).as_matrix()
    return np.asarray(rigid(rotation, [x, y, height_m]) @ FORWARD_T_OPTICAL)


def route(waypoints: Sequence[Point], step_m: float, left_m: float = 0.0, roll_deg: float = 0.0) -> list[np.ndarray]:
    """Return world_T_camera every `step_m`, `left_m` beside the waypoints, turning smoothly at them."""
    points = np.array(waypoints, float)
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])

    def at(distance: float) -> np.ndarray:
        return np.array([np.interp(distance, along, axis) for axis in points.T])

    poses = []
    for distance in np.arange(0, along[-1], step_m):
        ahead = at(distance + 1.5) - at(distance - 1.5)
        x, y = at(distance) + left_m * np.array([-ahead[1], ahead[0]]) / np.linalg.norm(ahead)
        poses.append(camera_at(x, y, np.degrees(np.arctan2(ahead[1], ahead[0])), roll_deg))
    return poses


def render(
    walls: Sequence[Wall], world_T_camera: np.ndarray, camera: Camera = CAMERA, light: Light = DAY, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR picture, and the depth along the optical axis in metres (0 for the sky)."""
    origin = world_T_camera[:3, 3].astype(np.float32)
    rays = (world_T_camera[:3, :3].astype(np.float32) @ _rays(camera)).reshape(3, camera.height, camera.width)
    with np.errstate(divide="ignore", invalid="ignore"):
        depth = np.where(rays[2] < 0, -origin[2] / rays[2], np.float32(np.inf))
        image = np.repeat(np.where(rays[2] < 0, np.uint8(110), np.uint8(225))[..., None], 3, axis=2)
        for wall in sorted(
            walls, key=lambda wall: float(np.linalg.norm(np.add(wall.start, wall.end) / 2 - origin[:2]))
        ):
            if (transform(inverse(world_T_camera), np.array([[*wall.start, 1], [*wall.end, 1]]))[:, 2] > -2).any():
                _draw(wall, origin, rays, camera.fx, image, depth)
    depth[np.isinf(depth)] = 0
    return _illuminate(image, depth, origin, rays, light, seed), depth


@lru_cache(maxsize=8)
def _rays(camera: Camera) -> np.ndarray:
    pixels = np.mgrid[: camera.height, : camera.width][::-1].reshape(2, -1).T
    return np.ascontiguousarray(camera.rays(pixels).T, np.float32)


def _draw(wall: Wall, origin: np.ndarray, rays: np.ndarray, focal: float, image: np.ndarray, depth: np.ndarray) -> None:
    (x, y), (dx, dy) = np.subtract(wall.start, origin[:2]).tolist(), np.subtract(wall.end, wall.start).tolist()
    crossing = rays[0] * dy - rays[1] * dx
    distance, across = (x * dy - y * dx) / crossing, (x * rays[1] - y * rays[0]) / crossing
    down = 1 - (origin[2] + distance * rays[2]) / wall.height_m
    hit = (distance > 0.05) & (distance < depth) & (across >= 0) & (across <= 1) & (down >= 0)
    if not hit.any():
        return
    np.copyto(depth, distance, where=hit)
    texels_per_pixel = distance * (textures.TEXELS_PER_M / focal)
    for level, texture in enumerate(wall.pyramid):
        part = hit if level == 0 else hit & (texels_per_pixel > 2 ** (level - 0.5))
        left, top, width, height = cv2.boundingRect(part.view(np.uint8))
        if width:
            box = np.s_[top : top + height, left : left + width]
            u, v = np.clip(across[box], 0, 1) * texture.shape[1] - 0.5, np.clip(down[box], 0, 1) * len(texture) - 0.5
            drawn = cv2.remap(texture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            cv2.copyTo(drawn, part[box].view(np.uint8), image[box])


def _illuminate(
    image: np.ndarray, depth: np.ndarray, origin: np.ndarray, rays: np.ndarray, light: Light, seed: int
) -> np.ndarray:
    gain = np.full(depth.shape, light.gain, np.float32)
    if light.pools:
        x, y, z = origin[:, None, None] + depth * rays
        gain *= 1 + light.pools * np.sin(1.3 * x + z) * np.cos(1.1 * y - z) * (depth > 0)
    if light.lamp_reach_m:
        gain *= np.where(depth > 0, 2 / (1 + (depth / light.lamp_reach_m) ** 2), 0.05)
    noise = np.random.default_rng(seed).standard_normal(depth.shape, np.float32) * light.noise
    lit = cv2.GaussianBlur(image, (3, 3), 0.6) * gain[..., None] * np.array(light.tint_bgr, np.float32)
    return np.asarray(np.clip(lit + noise[..., None], 0, 255), np.uint8)
