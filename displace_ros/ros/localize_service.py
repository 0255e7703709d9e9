"""The `localize` service: the picture goes through the verifier like any other, and its verdict is the answer."""

import time
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from displace_ros import msg, srv
from displace_ros.errors import InputError
from displace_ros.inputs.host_keyframes import picture_parts
from displace_ros.inputs.pairing import Bundle
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.ros import convert
from displace_ros.ros.cameras import Cameras
from displace_ros.ros.stage import StageNode

TIMEOUT_S = 10.0
MAX_OPEN_REQUESTS = 4


class LocalizeService:
    def __init__(self, node: StageNode[Any], recognizer: PlaceRecognizer, cameras: Cameras, publisher: Any) -> None:
        self._node, self._recognizer, self._cameras, self._publisher = node, recognizer, cameras, publisher
        self._numbers = count()
        self._open: dict[int, tuple[float, Future]] = {}
        node.create_service(srv.Localize, "localize", self._on_request, callback_group=ReentrantCallbackGroup())

    async def _on_request(self, request: Any, response: Any) -> Any:
        if len(self._open) >= MAX_OPEN_REQUESTS:
            return srv.Localize.Response(reason=f"busy with {MAX_OPEN_REQUESTS} other requests")
        number, future = next(self._numbers), Future(executor=self._node.executor)
        self._open[number] = time.monotonic() + TIMEOUT_S, future
        self._cameras.tf.read()
        self._node.worker.insist(partial(self._ask, number, request))
        return await future

    def _ask(self, number: int, request: Any) -> None:
        try:
            found = self._recognizer.query(self._cameras.assembler.keyframe(Bundle(picture_parts(request))))
        except InputError as error:
            self._close(number, srv.Localize.Response(reason=f"bad picture: {error}"))
        else:
            self._publisher.publish(convert.candidates_message(replace(found, query=replace(found.query, id=number))))

    def answer(self, verdict: msg.Verdict) -> None:
        response = srv.Localize.Response(
            localized=bool(verdict.map_t_camera), reason=verdict.reason, map_t_base=verdict.map_t_base
        )
        if verdict.map_t_camera:
            response.map_t_camera = verdict.map_t_camera[0]
        self._close(verdict.query.number, response)

    def expire(self) -> None:
        for number, (deadline_s, _) in list(self._open.items()):
            if time.monotonic() > deadline_s:
                self._close(number, srv.Localize.Response(reason="no verdict came; is geometric_verifier running?"))

    def _close(self, number: int, response: Any) -> None:
        if entry := self._open.pop(number, None):
            self._node.resolve(entry[1], response)
